"""The leaves of all trees of an ensemble, numbered as rows of one table."""

from numbers import Integral

import numpy as np

from .._utils.arrays import blocks
from .._utils.rows import count_rows, map_chunks, take_rows
from .._utils.typing import Data, Estimator, Floats, Ints
from ..possibility import bernoulli_cut
from .members import apply_trees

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


def count_draws(ensemble: Estimator, leaves: Ints) -> Ints | None:
    """How often each tree drew each row, of shape (n, M).

    None unless these are the training rows, in their order: the rows that a tree
    drew must then fill each of its leaves.
    """
    draws = np.empty(leaves.shape, dtype=np.int32, order="F")
    for column, drawn in enumerate(ensemble.estimators_samples_):
        if drawn.max() >= len(leaves):
            return None
        draws[:, column] = np.bincount(drawn, minlength=len(leaves))
    n_rows = _at_leaves(ensemble, "n_node_samples")
    filled = np.bincount(leaves[draws > 0], minlength=len(n_rows))
    return draws if (filled >= n_rows).all() else None


def count_training_rows(ensemble: Estimator, X: Data) -> int:
    """How many rows at the start of X the trees were evidently grown on, or 0.

    One tree is asked, and only if it has too many leaves to be filled by chance.
    """
    tree, drawn = ensemble.estimators_[0].tree_, ensemble.estimators_samples_[0]
    if tree.n_leaves < 8 or drawn.max() >= count_rows(X):
        return 0
    (nodes,) = map_chunks(
        lambda X: (apply_trees(ensemble, X)[:, 0],),
        take_rows(X, np.unique(drawn)),
        row_bytes=BYTES_PER_TREE * len(ensemble.estimators_),
    )
    missing = tree.n_node_samples - np.bincount(nodes, minlength=tree.node_count)
    return 0 if (missing[tree.children_left < 0] > 0).any() else int(drawn.max()) + 1


def leaf_proportions(ensemble: Estimator) -> Floats:
    """The share of each class in each leaf, of shape (leaves, K)."""
    tables = []
    for member in ensemble.estimators_:
        values = member.tree_.value[member.tree_.children_left < 0, 0]
        table = np.zeros((len(values), len(ensemble.classes_)))
        table[:, member.classes_.astype(int)] = values
        tables.append(table)
    return np.vstack(tables)


def leaf_evidence(ensemble: Estimator, leaf_rows: Ints, X: Data) -> Floats:
    """The number of drawn rows in each leaf, whatever their weights."""
    if not ensemble.bootstrap:
        return _at_leaves(ensemble, "n_node_samples")
    if (
        getattr(ensemble, "class_weight", None) != "balanced_subsample"
        and ensemble.estimators_[0].class_weight is None
    ):
        return _at_leaves(ensemble, "weighted_n_node_samples")
    # Class weights are mixed into the trees' counts, so the draws are counted again.
    leaves = find_all_leaves(ensemble, leaf_rows, X)
    draws = count_draws(ensemble, leaves)
    if draws is None:
        return _at_leaves(ensemble, "n_node_samples")
    return np.bincount(leaves.ravel(), draws.ravel()).astype(float)


def deflate_evidence(evidence: Floats, ensemble: Estimator, n_rows: int) -> Floats:
    """Undo the extra draws that large weights cause with a fractional max_samples.

    scikit-learn takes that fraction of the weights' sum, not of the rows.
    """
    fraction = ensemble.max_samples
    if fraction is None or isinstance(fraction, Integral):
        return evidence
    draws_per_tree = evidence.sum() / len(ensemble.estimators_)
    return evidence * min(1, max(int(fraction * n_rows), 1) / draws_per_tree)


def _at_leaves(ensemble: Estimator, attribute: str) -> Floats:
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
