"""The leaves of all trees of an ensemble, numbered as rows of one table."""

import numpy as np

from .._utils.arrays import blocks
from .._utils.rows import map_chunks
from .._utils.typing import Data, Estimator, Floats, Ints
from ..possibility import bernoulli_cut
from .members import FORESTS, apply_trees

# Two copies in the forest's apply, and the leaves' numbers.
BYTES_PER_TREE = 24


def number_leaves(ensemble: Estimator) -> Ints:
    """The table row of each tree's each node, of shape (M, nodes); -1 if no leaf."""
    trees = [member.tree_ for member in ensemble.estimators_]
    is_leaf = np.zeros((len(trees), max(tree.node_count for tree in trees)), bool)
    for row, tree in zip(is_leaf, trees, strict=True):
        row[: tree.node_count] = tree.children_left < 0
    leaf_rows = np.full(is_leaf.shape, -1, dtype=np.int32)
    leaf_rows[is_leaf] = np.arange(is_leaf.sum())
    return leaf_rows


def find_leaves(ensemble: Estimator, leaf_rows: Ints, X: Data) -> Ints:
    """The table row that each row of X reaches in each tree, of shape (n, M)."""
    return number_nodes(apply_trees(ensemble, X), leaf_rows)


def number_nodes(nodes: Ints, leaf_rows: Ints) -> Ints:
    """Translate what `apply_trees` returns into table rows; overwrites ``nodes``."""
    # Looking up tree by tree, and transposing afterwards, both stay in the cache.
    leaves = np.empty(nodes.shape, dtype=np.int32)
    for trees in blocks(len(leaf_rows), len(nodes)):
        starts = np.arange(len(leaf_rows))[trees, None] * leaf_rows.shape[1]
        nodes.T[trees] = leaf_rows.take(nodes.T[trees] + starts)
    for rows in blocks(*nodes.shape):
        leaves[rows] = nodes[rows]
    return leaves


def plain_proba(ensemble: Estimator, nodes: Ints) -> Floats:
    """A plain ensemble's probabilities, added up in the order that it uses."""
    proba = np.zeros((len(nodes), len(ensemble.classes_)))
    for tree, reached in zip(ensemble.estimators_, nodes.T, strict=True):
        proba[:, tree.classes_.astype(int)] += tree.tree_.value[reached, 0]
    return proba / nodes.shape[1]


def find_all_leaves(ensemble: Estimator, leaf_rows: Ints, X: Data) -> Ints:
    """`find_leaves`, for an X of any length."""
    return map_chunks(
        lambda X: (find_leaves(ensemble, leaf_rows, X),),
        X,
        row_bytes=BYTES_PER_TREE * len(leaf_rows),
        n_jobs=ensemble.n_jobs,
    )[0]


def leaf_proportions(ensemble: Estimator) -> Floats:
    """The share of each class in each leaf, of shape (leaves, K)."""
    n_classes = len(ensemble.classes_)
    if isinstance(ensemble, FORESTS) and any(
        tree.n_classes_ != n_classes for tree in ensemble.estimators_
    ):
        raise ValueError(
            "The forest's trees know different classes. With warm_start, every batch "
            "must hold all of them."
        )
    tables = []
    for member in ensemble.estimators_:
        values = member.tree_.value[member.tree_.children_left < 0, 0]
        table = np.zeros((len(values), len(ensemble.classes_)))
        table[:, member.classes_.astype(int)] = values
        tables.append(table)
    return np.vstack(tables)


def at_leaves(ensemble: Estimator, attribute: str) -> Floats:
    """One of the trees' arrays of nodes, for the leaves alone."""
    trees = (member.tree_ for member in ensemble.estimators_)
    values = [getattr(tree, attribute)[tree.children_left < 0] for tree in trees]
    return np.concatenate(values, dtype=float)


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
