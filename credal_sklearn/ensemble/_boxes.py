"""The leaves' boxes, as they are stored in a fitted model."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from .._utils.typing import Bools, Floats, Ints

# In standard deviations: the most that one feature counts, and what a missing value
# counts in a column that had none.
CAP = 10.0
MISSING = 1.0


class Lists(TypedDict):
    """The rows of the leaves that keep no box."""

    places: Ints  # (leaves,): the leaf's row in ``lower`` and ``upper``, or -1
    starts: Ints  # (leaves + 1,): where the leaf's part of ``members`` starts
    members: Ints  # places in ``rows``
    rows: Any  # (n, d), float32: the training rows


class Boxes(TypedDict):
    """All that the distance needs."""

    lower: Any  # (boxes, d), float32; sparse if the training rows were
    upper: Any
    caps: Floats  # (d,): the gap past which a feature counts no more
    weights: Floats  # (d,): turn capped gaps into their mean, in standard deviations
    complete: Bools  # (d,): no training value was missing
    origin: Floats  # (leaves,): the zero row's distance; empty for dense boxes
    span: Floats  # (2, d): the least and the greatest training value
    lists: Lists | None  # None if each leaf has its box


def capped_gaps(values: Floats, lower: Floats, upper: Floats, caps: Floats) -> Floats:
    """Measure each value's capped distance to its interval; overwrites ``lower``."""
    gaps = np.minimum(np.maximum(lower, values, out=lower), upper, out=lower)
    with np.errstate(over="ignore"):  # An infinite gap is capped like any other.
        gaps -= values
    return np.minimum(np.abs(gaps, out=gaps), caps, out=gaps)


def join_ranges(starts: Ints, sizes: Ints) -> Ints:
    """Concatenate the ranges that have these starts and sizes."""
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def uneven_blocks(sizes: Ints, limit: int) -> Iterator[slice]:
    """Cut items of the given sizes into runs of about ``limit`` in all."""
    ends, start = sizes.cumsum(), 0
    while start < len(sizes):
        before = ends[start] - sizes[start]
        stop = max(int(np.searchsorted(ends, before + limit, "right")), start + 1)
        yield slice(start, stop)
        start = stop
