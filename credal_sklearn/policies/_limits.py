"""Fitted thresholds and floors: their tables, and the rounding that they allow for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Bools, Estimator, Floats

# What float32 may do to a score of up to 1; or six decimals, once they sum to 1 again.
_ROUNDING = 3e-6
# With many classes that sum is off by more: by up to this, for each.
_HALF_DIGIT = 5e-7
# More near neighbours than this are a score finer than rounding, and not one value.
_MOST_FORMS = 16
# Nearer than this to 0 or 1, rounding would swamp what an overconfident model tells.
_EDGE = 1e-4

UNROUNDED = (
    " Its limits are finer than a log's rounding, so it must be given the scores "
    "unrounded, and in the precision of the calibration rows."
)


def as_table(policy: Estimator, cells: ArrayLike, per_class: bool = False) -> Any:
    """Shape one value a cell into an axis for any segments, and one for any classes."""
    shape = [len(policy.classes_)] if per_class else []
    shape = shape if policy.segments_ is None else [len(policy.segments_), *shape]
    table = np.reshape(cells, shape)
    return table if shape else table.item()


def by_segment(policy: Estimator, table: Any) -> Floats:
    """Reshape a fitted table to (n_segments, n_classes or 1)."""
    values = np.asarray(table, dtype=float)
    n_segments = len(policy.segments_ or [None])
    if not values.ndim:
        values = values.repeat(n_segments)
    return values.reshape(n_segments, -1)


def broadcast_table(policy: Estimator, table: Any) -> Floats:
    """Broadcast a fitted table to (n_segments, n_classes)."""
    values = by_segment(policy, table)
    return np.broadcast_to(values, (len(values), len(policy.classes_)))


def rounding(scores: Floats, n_classes: int = 2) -> Floats:
    """Bound how far each score may move when it is logged with fewer digits."""
    in_float32 = 2 * np.finfo(np.float32).eps * np.abs(scores)
    in_decimals = max(_ROUNDING, _HALF_DIGIT * (n_classes + 1))
    return np.where(np.isinf(scores), 0, np.maximum(in_float32, in_decimals))


def ends_tie(distinct: Floats) -> Bools:
    """Mark the last score of each run of rising scores that differ only by rounding."""
    sizes = np.abs(distinct[:-1])
    # Small scores, and confidences near 1, differ by their distance from that end.
    apart = np.minimum(2 * rounding(sizes), np.minimum(sizes, np.abs(1 - sizes)) / 100)
    is_last = np.append(np.diff(distinct) > apart, True)
    n_forms = np.diff(np.flatnonzero(is_last), prepend=-1)
    return is_last | np.repeat(n_forms > _MOST_FORMS, n_forms)


def tolerance_above(thresholds: Floats, next_scores: Floats, n_classes: int) -> Floats:
    """Find how far past a threshold a score still ties, short of the next score."""
    with np.errstate(invalid="ignore"):
        room = (next_scores - thresholds) / 2
        # Between neighbouring floats, half of the gap may round to all of it.
        room[(thresholds + room >= next_scores) & np.isfinite(room)] = 0
    return np.fmin(rounding(thresholds, n_classes), room)


def lower_for_rounding(floors: Floats, n_classes: int) -> Floats:
    """Lower a floor to the least probability that ties with it, which is safe."""
    room = np.maximum(_ROUNDING, _HALF_DIGIT * (n_classes * floors + 2))
    return floors - np.where(
        floors_need_full_precision(floors), 0, np.minimum(room, floors)
    )


def threshold_needs_full_precision(
    scores: Floats, threshold: float, tolerance: float
) -> bool:
    """Tell if rounding could carry more than a stray row across the threshold."""
    if not np.isfinite(threshold):
        return False
    is_near = (
        np.abs(scores - (threshold + tolerance)) < rounding(np.array(threshold)) / 2
    )
    return bool(np.count_nonzero(is_near) > max(2, len(scores) / 1000))


def floors_need_full_precision(floors: Floats) -> Bools:
    """Mark the floors that are too near to 0 or 1 to be loosened."""
    distances = np.minimum(floors, 1 - floors)
    return (distances > 0) & (distances < _EDGE)
