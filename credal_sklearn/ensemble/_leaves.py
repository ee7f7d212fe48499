"""Counting the training rows in each leaf, and estimating its probabilities."""

from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from joblib import parallel_config

from .._utils.arrays import mix_rows
from .._utils.ensembles import drawn_rows, is_stock_forest
from .._utils.typing import Data, Estimator, Floats, Ints
from ..possibility._bernoulli import bernoulli_cut
from ._walk import find_all_leaves, find_leaves, read_trees, walk_kernels


class LeafTable(TypedDict):
    """What a fitted model stores of the leaves. `walk.Trees` derives the rest."""

    layout: list[int]  # of the trees that this and all other tables of leaves describe
    evidence: Any  # (leaves,); None if it was not recorded


def read_leaves(ensemble: Estimator, X: Data) -> LeafTable:
    """Tabulate the leaves; X is what the trees were fitted on, if that is at hand."""
    layout = read_trees(ensemble).layout
    return LeafTable(layout=layout, evidence=leaf_evidence(ensemble, X))


def forest_proba(model: Estimator, X: Data) -> Floats:
    """Call ``predict_proba`` on a chunk of X, compiled if it is a stock forest."""
    if not is_stock_forest(model):
        return model.predict_proba(X)
    if walk_kernels(read_trees(model), X):
        return plain_proba(model, find_leaves(model, X))
    with parallel_config(backend="sequential"):  # Threads add trees in any order.
        return model.predict_proba(X)


def plain_proba(ensemble: Estimator, leaves: Ints) -> Floats:
    """Add up a plain ensemble's probabilities, in the order that it uses itself."""
    n_trees = leaves.shape[1]
    return (
        mix_rows(read_trees(ensemble).proportions, leaves, np.ones(n_trees)) / n_trees
    )


def smooth(proportions: Floats, evidence: Floats, smoothing: float) -> Floats:
    """Apply Laplace's correction, (n_k + s) / (n + K s), to each leaf and class."""
    total = evidence[:, None] + proportions.shape[1] * smoothing
    return (proportions * evidence[:, None] + smoothing) / total


def dirichlet_bounds(proportions: Floats, evidence: Floats, smoothing: float) -> Floats:
    """Bound each leaf by the imprecise Dirichlet model, of shape (2, leaves, K)."""
    strength = proportions.shape[1] * smoothing
    counts = proportions * evidence[:, None]
    return np.stack([counts, counts + strength]) / (evidence[:, None] + strength)


def possibilistic_bounds(proportions: Floats, evidence: Floats, alpha: float) -> Floats:
    """Compute the α-cut of each class against the rest, of shape (2, leaves, K)."""
    # As complex numbers, the pairs are made distinct by one flat sort.
    pairs, inverse = np.unique(
        proportions + 1j * evidence[:, None], return_inverse=True
    )
    share, total = np.clip(pairs.real, 0, 1), pairs.imag
    cuts = np.stack(bernoulli_cut(share * total, (1 - share) * total, alpha))
    return cuts.take(inverse.reshape(proportions.shape), axis=1)


def tally_draws(samples: list[Ints], n_rows: int) -> Ints:
    """Count how often each row occurs in each of the `drawn_rows`, of shape (n, M)."""
    draws = np.empty((n_rows, len(samples)), dtype=np.int32, order="F")
    for column, drawn in enumerate(samples):
        draws[:, column] = np.bincount(drawn, minlength=n_rows)
    return draws


def count_draws(ensemble: Estimator, leaves: Ints) -> Ints | None:
    """Count how often each tree drew each row, of shape (n, M).

    None unless the draws are known, and these are the training rows in their order: the
    rows that a tree drew must then fill each of its leaves.
    """
    samples = drawn_rows(ensemble)
    if len(samples) != leaves.shape[1] or max(map(np.max, samples)) >= len(leaves):
        return None
    draws = tally_draws(samples, len(leaves))
    n_rows, in_bag = _at_leaves(ensemble, "n_node_samples"), draws > 0
    copies = draws[in_bag] if _holds_copies(ensemble, samples) else None
    filled = np.bincount(leaves[in_bag], copies, minlength=len(n_rows))
    return draws if (filled >= n_rows).all() else None


def has_out_of_bag_rows(draws: Ints) -> bool:
    """Tell if the rows that are out of bag are a fair sample of all.

    Weights act through the draw, so a heavy row is in every tree.
    """
    rates = draws.mean(axis=1)
    heavy = rates > 2.5 + 4 / np.sqrt(draws.shape[1])  # Out of bag once in 20, or less.
    return not draws.all() and rates[heavy].sum() <= 0.05 * rates.sum()


def leaf_evidence(ensemble: Estimator, X: Data) -> Floats:
    """Count the rows behind each leaf, whatever their weights.

    A row that chance drew twice counts twice, as in the paper. Where weights decide the
    draw, each row counts once. X is read only if the trees' own counts will not do.
    """
    sizes = _at_leaves(ensemble, "n_node_samples")
    samples = drawn_rows(ensemble) if ensemble.bootstrap else []
    if not samples:
        return sizes
    totals = np.zeros(max(map(np.max, samples)) + 1)
    for drawn in samples:
        totals += np.bincount(drawn, minlength=len(totals))

    def recount(once: bool, otherwise: Floats) -> Floats:
        leaves = find_all_leaves(ensemble, X)
        if (draws := count_draws(ensemble, leaves)) is None:
            return otherwise
        counts = draws > 0 if once else draws
        return np.bincount(leaves.ravel(), counts.ravel()).astype(float)

    if _is_uneven(totals):
        has_copies = _holds_copies(ensemble, samples)
        return recount(True, np.ones(len(sizes))) if has_copies else sizes
    if _weighs_by_draws_alone(ensemble, samples):
        evidence = _at_leaves(ensemble, "weighted_n_node_samples")
    else:
        evidence = recount(False, sizes)
    return evidence * _deflation(ensemble.max_samples, len(samples[-1]), totals)


def _at_leaves(ensemble: Estimator, attribute: str) -> Floats:
    """Select the leaves' entries from one of the trees' arrays of nodes."""
    trees = (member.tree_ for member in ensemble.estimators_)
    values = [getattr(tree, attribute)[tree.children_left < 0] for tree in trees]
    return np.concatenate(values, dtype=float)


def _holds_copies(ensemble: Estimator, samples: list[Ints]) -> bool:
    """Tell if the trees got a row for each draw, as under metadata routing."""
    trees = ensemble.estimators_[-len(samples) :]
    pairs = zip(trees, samples, strict=True)
    return all(tree.tree_.n_node_samples[0] == len(drawn) for tree, drawn in pairs)


def _is_uneven(totals: Floats) -> bool:
    """Tell if some rows were drawn more often than chance allows: a χ² test at 8σ.

    A fitted ensemble does not tell its weights, so they are read off their effect.
    """
    n_rows, mean = len(totals), totals.mean()
    excess = ((totals - mean) ** 2).sum() / mean - n_rows
    return bool(excess > 8 * np.sqrt(n_rows * (2 + 1 / mean)) + 20)


def _weighs_by_draws_alone(ensemble: Estimator, samples: list[Ints]) -> bool:
    """Tell if the trees' counts are free of class weights and row weights."""
    trees = ensemble.estimators_[-1 if ensemble.warm_start else 0 :]
    return (
        getattr(ensemble, "class_weight", None) != "balanced_subsample"
        and trees[0].class_weight is None
        and all(t.tree_.weighted_n_node_samples[0] == len(samples[-1]) for t in trees)
    )


def _deflation(fraction: float | None, n_draws: int, totals: Floats) -> float:
    """Undo the extra draws that large weights cause with a fractional max_samples.

    scikit-learn takes that fraction of the weights' sum, not of the rows.
    """
    if fraction is None or isinstance(fraction, Integral):
        return 1.0
    # The last rows may never have been drawn, so there may be a few more.
    if n_draws <= fraction * (len(totals) + 30 / totals.mean()) + 1:
        return 1.0
    return max(int(fraction * len(totals)), 1) / n_draws
