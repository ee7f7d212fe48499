"""Widening a pool's intervals by the error that the pool itself cannot see.

The pool knows how uncertain its weights are, but not how far all its members are from
the truth. A calibrated forest gives a second opinion on the same held-out rows, and how
far the two differ on average shows the size of that error. The forest is not kept.
"""

from typing import Any, TypedDict

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestClassifier

from ..._utils.arrays import dot, spread_columns
from ..._utils.columns import Column, is_nested, is_word, name_categories, read_columns
from ..._utils.crossfit import Sample
from ..._utils.frames import is_frame
from ..._utils.typing import Data, Floats, Labels
from ..._utils.validation import check_weights, encode_labels
from ...sets import CredalSet, ProbabilityIntervals
from ...sets._intervals import DEFAULT_ALPHA, alpha_scale, arcsine_bounds
from .._calibrated import calibrate
from .._held_out import hold_out
from .folds import Plan
from .members import leaf_size

_N_TREES = 50
# The half-width, in root mean square gaps between the pool and the forest.
_GAP_FACTOR = 1.15


class Widening(TypedDict):
    """Terms of the squared half-width at the default alpha, on the scale arcsin √p."""

    floor: float
    gap: float  # for a probability of 1/2; it falls toward 0 and 1


def fit_widening(
    sample: Sample, plan: Plan, pooled: Floats, classes: Labels, n_jobs: int | None
) -> Widening:
    """Compare the pool's probabilities for the held-out rows with a forest's."""
    used = np.flatnonzero(check_weights(sample.metadata.weights, len(sample.y)))
    sample = sample.take(used)
    y, weights = sample.y, check_weights(sample.metadata.weights, len(used))
    if (X := _as_tree_input(sample.X)) is None:
        # Of documents and the like, only the pool's opinion is numbers.
        X = np.full((len(y), len(classes)), np.nan)
        X[used.searchsorted(plan.held_out)] = pooled
    forest = RandomForestClassifier(
        _N_TREES,
        min_samples_leaf=leaf_size(len(y)),
        n_jobs=n_jobs,
        random_state=sample.seed,
    ).fit(X, y, weights / weights.mean() if np.ptp(weights) else None)
    splits = [(used.searchsorted(a), used.searchsorted(b)) for a, b in plan.splits]
    held_out = hold_out(forest, X, y, weights, None if plan.by_row else splits)
    calibrated = calibrate(held_out, None, DEFAULT_ALPHA)

    rows, ours, theirs = np.intersect1d(
        used.searchsorted(plan.held_out), held_out.rows, return_indices=True
    )
    columns = encode_labels(forest.classes_, classes)
    second = spread_columns(calibrated.centers[theirs], columns, len(classes))
    cells = np.arange(len(rows)), pooled[ours].argmax(axis=1)
    own, other = pooled[ours][cells], second[cells]
    # Doubtful rows count most: sure ones differ little, and get little of the width.
    mass = weights[rows] * own * (1 - own)
    # `widen` scales the gap by each row's doubt, so here it is per unit of doubt.
    gap = mass @ (_arcsine(own) - _arcsine(other)) ** 2 / (mass @ _doubt(own) or 1)
    return Widening(floor=calibrated.calibration["floor"], gap=_GAP_FACTOR**2 * gap)


def widen(
    credal: CredalSet, scores: Floats, weights: Floats, widening: Widening, alpha: float
) -> ProbabilityIntervals:
    """Add to a pool's own sets the ``widening``, and its members' disagreement.

    ``scores`` are the (n, K, M) log-probabilities of the members with these weights.
    """
    center, shares = credal.center, weights / (weights.sum() or 1)
    angles = _arcsine(np.exp(scores))
    squares = dot((angles - dot(angles, shares)[..., None]) ** 2, shares)
    squares += widening["floor"] + widening["gap"] * _doubt(center)
    own = (_arcsine(credal.upper) - _arcsine(credal.lower)) / 2
    bounds = arcsine_bounds(center, np.sqrt(own**2 + alpha_scale(alpha) * squares))
    return ProbabilityIntervals._from_checked(*bounds, center)


def _as_tree_input(X: Data) -> Any:
    """Convert what a member reads to numbers for trees; None if it is no table.

    The member has accepted X, so nothing is refused. Trees read only the order of a
    column, and ranks keep that for huge and infinite values too.
    """
    if issparse(X):
        return X if np.isfinite(X.sum()) else None
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)
    if not (is_frame(X) or isinstance(X, np.ndarray)) or len(X.shape) < 2:
        return None
    table = X if is_frame(X) else np.asarray(X).reshape(len(X), -1)
    columns = [c for c in read_columns(table) if not is_nested(c)]
    return np.column_stack([*map(_ranks, columns)]) if columns else None


def _ranks(column: Column) -> Floats:
    values = column.values
    if values.dtype.kind not in "biuf":
        names = np.array(name_categories(column), dtype=object)
        is_number = np.array([not is_word(name) for name in names])
        # Numerals go in their order, and other text, such as dates, in the alphabet's.
        if is_number.mean() < 0.5:
            return np.unique(names, return_inverse=True)[1].astype(np.float32)
        values = np.where(is_number, names, np.nan).astype(float)
    return rankdata(values, "dense", nan_policy="omit").astype(np.float32)


def _doubt(proba: Floats) -> Floats:
    """Give 1 for a probability of 1/2, and less toward 0 and 1."""
    return 2 * np.sqrt(proba * (1 - proba))


def _arcsine(proba: Floats) -> Floats:
    return np.arcsin(np.sqrt(np.minimum(proba, 1)))
