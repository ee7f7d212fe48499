"""Copies of estimators, ready to be fitted."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .._typing import Estimator, Seed


def seeded_clone(estimator: Estimator, random_state: Seed) -> Estimator:
    """Clone an estimator, and seed those of its parts that have no seed."""
    estimator = clone(estimator)
    if random_state is None:
        return estimator
    is_generator = isinstance(random_state, np.random.RandomState)
    rng = check_random_state(random_state)
    first: Any = rng.randint(2**31 - 1) if is_generator else random_state
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    # Different seeds, or the members of a voting ensemble could come out the same.
    seeds = {name: (first + i) % 2**32 for i, name in enumerate(unseeded)}
    estimator.set_params(**seeds)
    return estimator
