"""A built-in policy's fitted tables, which have only the axes that it needs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Estimator, Floats


def as_table(policy: Estimator, cells: ArrayLike, per_class: bool = False) -> Any:
    """One value a cell, with an axis for any segments, and one for any classes."""
    shape = [len(policy.classes_)] if per_class else []
    shape = shape if policy.segments_ is None else [len(policy.segments_), *shape]
    table = np.reshape(cells, shape)
    return table if shape else table.item()


def by_segment(policy: Estimator, table: Any) -> Floats:
    """A fitted table, with the shape (n_segments, n_classes or 1)."""
    values = np.asarray(table, dtype=float)
    if not values.ndim:
        return np.full((len(policy.segments_ or [None]), 1), values)
    return values.reshape(len(policy.segments_ or [None]), -1)


def in_full(policy: Estimator, table: Any) -> Floats:
    """A fitted table, with the shape (n_segments, n_classes)."""
    values = by_segment(policy, table)
    return np.broadcast_to(values, (len(values), len(policy.classes_)))
