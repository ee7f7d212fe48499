"""Which training rows each tree drew, and how much evidence that puts in its leaves."""

from numbers import Integral

import numpy as np

from .._typing import Data, Estimator, Floats, Ints
from .walk import find_all_leaves


def drawn_rows(ensemble: Estimator) -> list[Ints]:
    """The rows that the last trees drew, for as many trees as the ensemble can say.

    A warm-started Bagging keeps its last batch's only, and subclasses may keep none.
    """
    return getattr(ensemble, "estimators_samples_", [])


def tally_draws(samples: list[Ints], n_rows: int) -> Ints:
    """How often each row stands in each of the `drawn_rows`, of shape (n, M)."""
    draws = np.empty((n_rows, len(samples)), dtype=np.int32, order="F")
    for column, drawn in enumerate(samples):
        draws[:, column] = np.bincount(drawn, minlength=n_rows)
    return draws


def count_draws(ensemble: Estimator, leaves: Ints) -> Ints | None:
    """How often each tree drew each row, of shape (n, M).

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
    """Whether the rows that are out of bag can stand for all.

    Weights act through the draw, so a heavy row is in every tree.
    """
    rates = draws.mean(axis=1)
    heavy = rates > 2.5 + 4 / np.sqrt(draws.shape[1])  # Out of bag once in 20, or less.
    return not draws.all() and rates[heavy].sum() <= 0.05 * rates.sum()


def leaf_evidence(ensemble: Estimator, X: Data) -> Floats:
    """The number of rows behind each leaf, whatever their weights.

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
    """One of the trees' arrays of nodes, for the leaves alone."""
    trees = (member.tree_ for member in ensemble.estimators_)
    values = [getattr(tree, attribute)[tree.children_left < 0] for tree in trees]
    return np.concatenate(values, dtype=float)


def _holds_copies(ensemble: Estimator, samples: list[Ints]) -> bool:
    """Whether the trees got a row for each draw, as under metadata routing."""
    trees = ensemble.estimators_[-len(samples) :]
    pairs = zip(trees, samples, strict=True)
    return all(tree.tree_.n_node_samples[0] == len(drawn) for tree, drawn in pairs)


def _is_uneven(totals: Floats) -> bool:
    """Whether some rows were drawn more often than chance allows: a χ² test at 8σ.

    A fitted ensemble does not tell its weights, so they are read off their effect.
    """
    n_rows, mean = len(totals), totals.mean()
    excess = ((totals - mean) ** 2).sum() / mean - n_rows
    return bool(excess > 8 * np.sqrt(n_rows * (2 + 1 / mean)) + 20)


def _weighs_by_draws_alone(ensemble: Estimator, samples: list[Ints]) -> bool:
    """Whether no class weights or row weights are mixed into the trees' counts."""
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
