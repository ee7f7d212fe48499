"""Random numbers that owe nothing to the data, and depend only on a row's place."""

from secrets import randbits

import numpy as np
from sklearn.utils import check_random_state

from .._utils.typing import Floats, Seed


def own_seed(random_state: Seed) -> list[int]:
    """A seed whose numbers are not those that users get from the same ``random_state``.

    Rows that were simulated, shuffled or audited by those would steer the draws.
    """
    if random_state is None:  # NumPy's global generator may have been seeded.
        return [randbits(32) for _ in range(4)]
    return check_random_state(random_state).randint(2**31 - 1, size=4).tolist()


def draws(seed: list[int], start: int, n_rows: int) -> Floats:
    """Uniform numbers for the rows from ``start`` on, however those are batched."""
    return np.random.Generator(np.random.PCG64(seed).advance(start)).random(n_rows)
