"""Keeping tied scores on one side of a limit, though a log has rounded them."""

import numpy as np

from .._utils.typing import Bools, Floats

# What float32 may do to a score of up to 1; or six decimals, once they sum to 1 again.
_ROUNDING = 3e-6
# More near neighbours than this are a score finer than rounding, and not one value.
_MOST_FORMS = 16


def rounding(scores: Floats) -> Floats:
    """How far a log may move each score."""
    return _ROUNDING * np.where(np.isinf(scores), 0, np.maximum(np.abs(scores), 1))


def ends_tie(distinct: Floats) -> Bools:
    """Which of these rising scores are the last form of their value."""
    is_last = np.append(np.diff(distinct) > 2 * rounding(distinct[:-1]), True)
    n_forms = np.diff(np.flatnonzero(is_last), prepend=-1)
    return is_last | np.repeat(n_forms > _MOST_FORMS, n_forms)


def tolerance_above(thresholds: Floats, next_scores: Floats) -> Floats:
    """How far past a threshold a score still ties with it: never up to the next one."""
    with np.errstate(invalid="ignore"):
        room = (next_scores - thresholds) / 2
        # Between neighbouring floats, half of the gap may round to all of it.
        room[(thresholds + room >= next_scores) & np.isfinite(room)] = 0
    return np.fmin(rounding(thresholds), room)


def loosen(floors: Floats) -> Floats:
    """The least probability that ties with a floor; lower is always the safe side."""
    return floors - np.minimum(_ROUNDING, floors / 10)


def threshold_is_fine(scores: Floats, threshold: float, tolerance: float) -> bool:
    """Whether rounding could carry more than a stray row across the threshold."""
    if not np.isfinite(threshold):
        return False
    is_near = (
        np.abs(scores - (threshold + tolerance)) < rounding(np.array(threshold)) / 2
    )
    return bool(np.count_nonzero(is_near) > max(2, len(scores) / 1000))


def floor_is_fine(floors: Floats) -> bool:
    """Whether a floor is so low that `loosen` does not cover all rounding."""
    return bool(((floors > 0) & (floors < 10 * _ROUNDING)).any())
