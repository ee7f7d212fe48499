"""The table of an ensemble's leaves, and the estimates in them."""

from typing import Any, TypedDict

import numpy as np
from joblib import parallel_config

from .._numeric.sums import mix_rows
from .._typing import Data, Estimator, Floats, Ints
from ..possibility import bernoulli_cut
from .draws import leaf_evidence
from .members import is_stock_forest
from .walk import find_leaves, layout_of, read_trees, walk_kernels


class LeafTable(TypedDict):
    """What a fitted model stores of the leaves. `walk.Trees` derives the rest."""

    layout: list[int]  # of the trees that this and all other tables of leaves describe
    evidence: Any  # (leaves,); None in a classifier that 0.1.0 stored


def read_leaves(ensemble: Estimator, X: Data) -> LeafTable:
    """Tabulate the leaves; X is what the trees were fitted on, if that is at hand."""
    layout = read_trees(ensemble).layout
    return LeafTable(layout=layout, evidence=leaf_evidence(ensemble, X))


def upgrade_leaves(
    leaf_rows: Ints | None, evidence: Floats | None = None
) -> LeafTable | None:
    """The table for a model that 0.1.0 stored, with each node's row in it."""
    if leaf_rows is None:
        return None
    return LeafTable(layout=layout_of(leaf_rows), evidence=evidence)


def forest_proba(model: Estimator, X: Data) -> Floats:
    """Any model's ``predict_proba`` for a chunk of X; compiled for a stock forest."""
    if not is_stock_forest(model):
        return model.predict_proba(X)
    if walk_kernels(read_trees(model), X):
        return plain_proba(model, find_leaves(model, X))
    with parallel_config(backend="sequential"):  # Threads add trees in any order.
        return model.predict_proba(X)


def plain_proba(ensemble: Estimator, leaves: Ints) -> Floats:
    """A plain ensemble's probabilities, added up in the order that it uses."""
    n_trees = leaves.shape[1]
    return (
        mix_rows(read_trees(ensemble).proportions, leaves, np.ones(n_trees)) / n_trees
    )


def smooth(proportions: Floats, evidence: Floats, smoothing: float) -> Floats:
    """(n_k + s) / (n + K s) for each leaf and class."""
    total = evidence[:, None] + proportions.shape[1] * smoothing
    return (proportions * evidence[:, None] + smoothing) / total


def dirichlet_bounds(proportions: Floats, evidence: Floats, smoothing: float) -> Floats:
    """The imprecise Dirichlet model's bounds in each leaf, of shape (2, leaves, K)."""
    strength = proportions.shape[1] * smoothing
    counts = proportions * evidence[:, None]
    return np.stack([counts, counts + strength]) / (evidence[:, None] + strength)


def possibilistic_bounds(proportions: Floats, evidence: Floats, alpha: float) -> Floats:
    """The α-cut for each class against the rest, of shape (2, leaves, K)."""
    # As complex numbers, the pairs are made distinct by one flat sort.
    pairs, inverse = np.unique(
        proportions + 1j * evidence[:, None], return_inverse=True
    )
    share, total = np.clip(pairs.real, 0, 1), pairs.imag
    cuts = np.stack(bernoulli_cut(share * total, (1 - share) * total, alpha))
    return cuts.take(inverse.reshape(proportions.shape), axis=1)
