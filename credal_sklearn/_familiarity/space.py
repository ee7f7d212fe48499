"""Rows as points, such that distances weigh all kinds of columns alike."""

from typing import TypedDict

import numpy as np

from .._ridge import fullest_columns, times
from .._typing import Floats, Ints
from .ranges import ranges_of, usual_ranges
from .reading import UNKNOWN, Rows

_MAX_INDICATORS = 128
_INDICATOR = 0.5  # Two categories then differ as much as two typical numbers.
_CLIP = 100.0
_FAINTEST = 0.25  # What is left of the variance along a direction that has little.


class Axes(TypedDict):
    """The coordinates of a row: its scaled numbers, their gaps, and its categories."""

    numeric: Ints  # (a,): places among the numbers
    center: Floats  # (a,)
    scale: Floats  # (a,)
    gappy: Ints  # (b,): places among the numbers
    indicators: Ints  # (2, e): places among the codes, and a code for each


class Space(Axes):
    """The axes, and a linear map that damps the noise in them."""

    damping: Floats  # (a + b + e, a + b + e)


def fit_space(rows: Rows) -> Space:
    """Choose and scale the axes."""
    numbers = rows.numbers
    whole = ranges_of(numbers, np.arange(numbers.shape[1]), 0)
    varied = np.flatnonzero(whole["spread"] > 0)
    numeric = varied[fullest_columns(np.nan_to_num(numbers[:, varied]))]
    usual = usual_ranges(numbers[:, numeric], numeric)
    width = usual["high"] - usual["low"]
    width = np.where(width > 0, width, (whole["high"] - whole["low"])[numeric])
    gappy = np.flatnonzero(~whole["complete"])
    axes = Axes(
        numeric=numeric,
        center=ranges_of(numbers[:, numeric], numeric, 0.5)["low"],
        # The spread alone would blow up a column that is nearly always the same, and
        # the width alone would flatten one with a long tail.
        scale=np.sqrt(usual["spread"]) * np.sqrt(width),
        gappy=gappy[fullest_columns(np.isnan(numbers[:, gappy]), _MAX_INDICATORS)],
        indicators=_commonest_categories(rows.codes),
    )
    return Space(**axes, damping=_fit_damping(_coordinates(axes, rows)))


def place(space: Space, rows: Rows) -> Floats:
    """The rows' points."""
    return times(_coordinates(space, rows), space["damping"]).astype(np.float32)


def _commonest_categories(codes: Ints) -> Ints:
    counts = np.zeros((codes.shape[1], codes.max(initial=0) + 1), dtype=int)
    rows, columns = np.nonzero(codes != UNKNOWN)
    np.add.at(counts, (columns, codes[rows, columns]), 1)
    # A category of one row, such as a name, brings no two rows together.
    n_kept = min(_MAX_INDICATORS, np.count_nonzero(counts > 1))
    kept = np.argsort(-counts, axis=None, kind="stable")[:n_kept]
    return np.array(np.divmod(kept, counts.shape[1]))


def _coordinates(axes: Axes, rows: Rows) -> Floats:
    with np.errstate(over="ignore"):
        scaled = (rows.numbers[:, axes["numeric"]] - axes["center"]) / axes["scale"]
    columns, codes = axes["indicators"]
    parts = [
        np.arcsinh(np.nan_to_num(scaled).clip(-_CLIP, _CLIP)),
        _INDICATOR * np.isnan(rows.numbers[:, axes["gappy"]]),
        _INDICATOR * (rows.codes[:, columns] == codes),
    ]
    return np.ascontiguousarray(np.hstack(parts))


def _fit_damping(points: Floats) -> Floats:
    """Shrink the directions of little variance, which hold mostly noise."""
    centered = points - points.mean(axis=0)
    if not centered.any():
        return np.eye(points.shape[1])
    variances, directions = np.linalg.eigh(centered.T @ centered)
    variances = variances / variances.mean()
    return directions * np.sqrt((variances + _FAINTEST) / (variances + 1))
