"""What `ErrorScorer` learns from: the classifier's votes, and second opinions.

Both are ridge regressions on the class indicators, because those give each training
row's leave-one-out prediction in closed form.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_array, check_random_state

from .._utils.arrays import blocks, dot, mix_rows
from .._utils.ensembles import BYTES_PER_TREE
from .._utils.ridge import (
    MAX_COLUMNS,
    Scaling,
    dense_columns,
    fit_ridge,
    fit_scaling,
    fullest_columns,
    rowwise_matmul,
    standardize,
    with_intercept,
)
from .._utils.rows import count_rows, row_chunks
from .._utils.typing import Data, Floats, Ints, Seed
from ..ensemble import CredalStackingClassifier
from ..ensemble._leaves import LeafTable, count_draws, has_out_of_bag_rows
from ..ensemble._walk import find_all_leaves, read_trees
from ..measures import dominance
from ..predictions import Batch
from ..sets._derived import WidenedCredalSet
from ._base import Forest

# Keeps the odds of a unanimous vote finite, and alike for few and for many trees.
_OFFSET = 0.02

_N_LANDMARKS = 200
_KERNEL_PENALTY = 0.03

# Rows that were predicted without being trained on, their predicted columns, and the
# features of their votes.
HeldOutVotes: TypeAlias = tuple[Ints, Ints, Floats]


def count_votes(batch: Batch, table: LeafTable | None) -> Floats:
    """Describe the votes for each row's label; the first column is a margin."""
    if table is None:
        credal = batch.credal
        credal = credal.inner if isinstance(credal, WidenedCredalSet) else credal
        # Single models tell 0.999 from 0.99999, which votes cannot.
        odds = [_log_odds(credal.center, batch.columns, g) for g in (1e-12, _OFFSET)]
        if isinstance(batch.classifier, CredalStackingClassifier):
            # Its default measure, which also knows how far the members disagree.
            odds.insert(0, np.log(np.clip(dominance(credal), 1e-12, 1e12))[:, None])
        return np.hstack(odds)
    forest = Forest(batch.classifier)
    leaves = forest.leaves(batch, table["layout"])
    features = []
    for rows in blocks(*leaves.shape):
        reached, columns = leaves[rows], batch.columns[rows]
        shares = np.full(reached.shape, 1 / reached.shape[1])
        features.append(_tree_features(forest, table, reached, shares, columns))
    return np.concatenate(features)


def out_of_bag_votes(
    forest: Forest, table: LeafTable | None, X: Data
) -> HeldOutVotes | None:
    """Predict each training row by the trees that did not draw it, if there are any."""
    if table is None or not forest.ensemble.bootstrap:
        return None
    leaves = find_all_leaves(forest.ensemble, X)
    draws = count_draws(forest.ensemble, leaves)
    if draws is None or not has_out_of_bag_rows(draws):
        return None
    rows = np.flatnonzero(~draws.all(axis=1))
    columns, votes = [], []
    for chunk in row_chunks(len(rows), 2 * BYTES_PER_TREE * leaves.shape[1]):
        reached, unseen = leaves[rows[chunk]], draws[rows[chunk]] == 0
        shares = unseen / unseen.sum(axis=1, keepdims=True)
        if forest.is_credal:
            columns.append(forest.step._vote(reached, shares))
        else:
            proportions = read_trees(forest.ensemble).proportions
            columns.append(mix_rows(proportions, reached, shares).argmax(axis=1))
        votes.append(_tree_features(forest, table, reached, shares, columns[-1]))
    return rows, np.concatenate(columns), np.concatenate(votes)


def _log_odds(probas: Floats, columns: Ints, offset: float = _OFFSET) -> Floats:
    """Compare the predicted class with its strongest rival, and with all: (n, 2)."""
    own, rival = against_rival(probas, columns)
    others = np.column_stack([np.maximum(rival, 0), np.maximum(1 - own, 0)])
    return np.log((own[:, None] + offset) / (others + offset))


def _tree_features(
    forest: Forest, table: LeafTable, leaves: Ints, shares: Floats, columns: Ints
) -> Floats:
    """Compute odds from the raw, smoothed and pooled leaves, and the leaves' size."""
    proportions = read_trees(forest.ensemble).proportions
    sizes = table["evidence"][leaves]
    n_classes = proportions.shape[1]
    raw = mix_rows(proportions, leaves, shares)
    weights = shares / (sizes + n_classes)
    smoothed = mix_rows(proportions, leaves, weights * sizes)
    smoothed += weights.sum(axis=1, keepdims=True)
    pooled = mix_rows(proportions, leaves, shares * sizes) / dot(shares, sizes)[:, None]
    return np.column_stack(
        [
            _log_odds(raw, columns),
            _log_odds(smoothed, columns),
            _log_odds(pooled, columns)[:, 0],
            dot(shares, np.log(sizes)),
        ]
    )


class Opinions(Scaling):
    """The two regressions, as they are stored in a fitted scorer."""

    landmarks: Floats  # (L, d): standardised training rows
    coefs: list[Floats]  # (d + 1, K) and (L + 1, K)


def fit_opinions(
    X: Data, truth: Ints, n_classes: int, weights: Floats, random_state: Seed
) -> tuple[Opinions | None, Floats]:
    """Fit both, and return their leave-one-out class scores, of shape (n, 2, K).

    An X that is not a table of numbers gets no second opinion.
    """
    if not _is_numeric(X):
        return None, np.empty((len(truth), 0, n_classes))
    table = _as_table(X)
    used = np.flatnonzero(weights)
    sample = check_random_state(random_state).permutation(used)[:10_000]
    columns = fullest_columns(table)
    scaling = fit_scaling(dense_columns(table[sample], columns), columns)
    landmarks = standardize(scaling, table[sample[:_N_LANDMARKS]])
    model = Opinions(**scaling, landmarks=landmarks, coefs=[])

    weights = weights / weights[used].mean()
    targets = (truth[:, None] == np.arange(n_classes)).astype(float)
    penalties = (
        len(columns) * np.eye(len(columns)),
        _KERNEL_PENALTY * np.eye(len(landmarks)),
    )
    scores = np.empty((len(truth), 2, n_classes))
    for which, penalty in enumerate(penalties):
        bases = partial(_bases, model, table, which)
        coef, scores[:, which] = fit_ridge(bases, targets, weights, penalty)
        model["coefs"].append(coef)
    return model, scores


def predict_opinions(model: Opinions | None, X: Data) -> Floats:
    """Predict the class scores of both regressions, of shape (n, 2, K)."""
    if model is None:
        return np.empty((count_rows(X), 0, 0))
    table = _as_table(X)
    scores = np.empty((table.shape[0], 2, model["coefs"][0].shape[1]))
    for which, coef in enumerate(model["coefs"]):
        for rows, basis in _bases(model, table, which):
            scores[rows, which] = rowwise_matmul(with_intercept(basis), coef)
    return scores


def _is_numeric(X: Data) -> bool:
    """Tell if X is a table without text, even text that reads as a number."""
    try:
        _as_table(X)
    except (TypeError, ValueError):
        return False
    given = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
    return given.dtype.kind in "biuf" or not any(isinstance(v, str) for v in given.flat)


def _as_table(X: Data) -> Any:
    return check_array(
        X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False
    )


def _bases(model: Opinions, table: Any, which: int) -> Iterator[tuple[slice, Floats]]:
    """Yield by block the inputs of the linear (0) or kernel (1) regression."""
    landmarks = model["landmarks"]
    for rows in blocks(table.shape[0], MAX_COLUMNS):
        values = standardize(model, table[rows])
        if which:
            squares = dot(values, values)[:, None] + dot(landmarks, landmarks)
            distances = squares - 2 * rowwise_matmul(values, landmarks.T)
            values = np.exp(-distances / (2 * values.shape[1]))
        yield rows, values


def against_rival(scores: Floats, columns: Ints) -> tuple[Floats, Floats]:
    """Give each row's score in the given column, and its greatest in any other."""
    is_own = np.arange(scores.shape[1]) == columns[:, None]
    return scores[is_own], scores.max(axis=1, where=~is_own, initial=-1.0)
