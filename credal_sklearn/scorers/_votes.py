"""What a classifier's own output says about its chance of being right."""

import numpy as np

from .._inputs.rows import row_chunks
from .._numeric.arrays import blocks, dot
from .._numeric.sums import mix_rows
from .._trees.draws import count_draws, has_out_of_bag_rows
from .._trees.leaves import LeafTable
from .._trees.walk import BYTES_PER_TREE, find_all_leaves, read_trees
from .._typing import Data, Floats, Ints
from ..ensemble import CredalStackingClassifier
from ..measures import dominance
from ..predictions import Batch
from ..sets import WidenedCredalSet
from ._error_model import HeldOutVotes, against_rival
from ._forest import Forest

# Keeps the odds of a unanimous vote finite, and alike for few and for many trees.
_OFFSET = 0.02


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
    probas, trust = read_trees(forest.ensemble).proportions, 1.0
    if forest.is_credal:
        probas = forest.step._leaf_probas
        trust = 1.0 if forest.step.likelihoods_ is None else forest.step.likelihoods_
    rows = np.flatnonzero(~draws.all(axis=1))
    columns, votes = [], []
    for chunk in row_chunks(len(rows), 2 * BYTES_PER_TREE * leaves.shape[1]):
        reached, unseen = leaves[rows[chunk]], draws[rows[chunk]] == 0
        shares = unseen / unseen.sum(axis=1, keepdims=True)
        columns.append(mix_rows(probas, reached, shares * trust).argmax(axis=1))
        votes.append(_tree_features(forest, table, reached, shares, columns[-1]))
    return rows, np.concatenate(columns), np.concatenate(votes)


def _log_odds(probas: Floats, columns: Ints, offset: float = _OFFSET) -> Floats:
    """The predicted class against its strongest rival, and against all: (n, 2)."""
    own, rival = against_rival(probas, columns)
    others = np.column_stack([np.maximum(rival, 0), np.maximum(1 - own, 0)])
    return np.log((own[:, None] + offset) / (others + offset))


def _tree_features(
    forest: Forest, table: LeafTable, leaves: Ints, shares: Floats, columns: Ints
) -> Floats:
    """Odds from the raw, the smoothed and the pooled leaves, and the leaves' size."""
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
