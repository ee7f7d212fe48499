"""Decision rules: from a credal set to the labels that it cannot rule out.

Every rule takes an optional cost matrix, laid out like a confusion matrix:
``cost[i, j]`` is the price of predicting class j when the truth is class i. Without
one, every error costs the same.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ._utils.arrays import as_finite, blocks, dot, ratio
from ._utils.typing import Bools, Floats, Ints
from ._utils.validation import check_choice
from .sets import CredalSet
from .sets._base import check_credal
from .sets._intervals import is_plain_intervals

__all__ = ["interval_dominance", "maximality", "maximin"]

# A relative advantage this small is rounding, and rules no class out.
_TIE = 1e-12


def maximality(credal: CredalSet, cost: ArrayLike | None = None) -> Bools:
    """Keep each class that no other beats under every distribution in the set.

    Where all errors cost the same, that is a `CredalSet.lower_ratio` above 1, which
    leaves aside distributions under which both classes are impossible.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.
    cost : array-like of shape (n_classes, n_classes), default=None
        ``cost[i, j]`` is the price of predicting class j when the truth is i.

    Returns
    -------
    ndarray of bool, of shape (n_rows, n_classes)
        True for the classes that are kept. No row is empty.

    See Also
    --------
    interval_dominance : A more cautious rule.
    maximin : A rule that picks one class.

    Examples
    --------
    >>> from credal_sklearn.decisions import maximality
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> credal = ProbabilityIntervals.from_binary([0.1, 0.4], [0.3, 0.7])
    >>> maximality(credal)
    array([[ True, False],
           [ True,  True]])
    >>> maximality(credal, cost=[[0, 1], [20, 0]])
    array([[False,  True],
           [False,  True]])
    """
    costs = _check_cost(credal, cost)
    return credal._map_parts(
        lambda part: _undominated(part, costs),
        np.empty((len(credal), credal.n_classes), dtype=bool),
        width=credal.n_classes,
    )


def interval_dominance(credal: CredalSet, cost: ArrayLike | None = None) -> Bools:
    """Keep each class whose best case is no worse than every class's worst case.

    It keeps all that `maximality` keeps, and sometimes more.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.
    cost : array-like of shape (n_classes, n_classes), default=None
        ``cost[i, j]`` is the price of predicting class j when the truth is i.

    Returns
    -------
    ndarray of bool, of shape (n_rows, n_classes)
        True for the classes that are kept. No row is empty.

    See Also
    --------
    maximality : Compares classes under each distribution, and so keeps fewer.

    Examples
    --------
    >>> from credal_sklearn.decisions import interval_dominance
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> interval_dominance(ProbabilityIntervals([[0.4, 0.3, 0]], [[0.6, 0.5, 0.2]]))
    array([[ True,  True, False]])
    """
    costs = _check_cost(credal, cost)
    safest = _worst_case(credal, costs).max(axis=1, keepdims=True)
    best_case = credal.upper if costs is None else -_lower_expectations(credal, costs)
    return best_case >= safest - _TIE * np.abs(safest)


def maximin(credal: CredalSet, cost: ArrayLike | None = None) -> Bools:
    """Keep the class with the best worst case; several only if they tie.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.
    cost : array-like of shape (n_classes, n_classes), default=None
        ``cost[i, j]`` is the price of predicting class j when the truth is i.

    Returns
    -------
    ndarray of bool, of shape (n_rows, n_classes)
        True for the classes that are kept. No row is empty.

    See Also
    --------
    maximality : Keeps every class that the set cannot rule out.

    Examples
    --------
    >>> from credal_sklearn.decisions import maximin
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> maximin(ProbabilityIntervals([[0.4, 0.3, 0]], [[0.6, 0.5, 0.2]]))
    array([[ True, False, False]])
    """
    worst_case = _worst_case(credal, _check_cost(credal, cost))
    safest = worst_case.max(axis=1, keepdims=True)
    return worst_case >= safest - _TIE * np.abs(safest)


def get_rule(name: str) -> Callable[[CredalSet, ArrayLike | None], Bools]:
    rules = {rule.__name__: rule for rule in (maximality, interval_dominance, maximin)}
    check_choice(name, "rule", rules)
    return rules[name]


def _check_cost(credal: CredalSet, cost: ArrayLike | None) -> Floats | None:
    """Arrange costs with a row for each prediction; None if all errors cost alike."""
    check_credal(credal)
    if cost is None:
        return None
    cost = as_finite(cost, "cost")
    shape = (credal.n_classes, credal.n_classes)
    if cost.shape != shape:
        raise ValueError(f"cost must have shape {shape}; got {cost.shape}.")
    if cost.max() > 0 and np.array_equal(cost, cost.max() * (1 - np.eye(len(cost)))):
        return None
    return np.ascontiguousarray(cost.T)


def _lower_expectations(credal: CredalSet, functions: Floats) -> Floats:
    return np.column_stack([credal.lower_expectation(f) for f in functions])


def _worst_case(credal: CredalSet, costs: Floats | None) -> Floats:
    """Compute each prediction's least gain: its probability, or minus its cost."""
    return credal.lower if costs is None else _lower_expectations(credal, -costs)


def _undominated(credal: CredalSet, costs: Floats | None) -> Bools:
    if costs is None and is_plain_intervals(credal):
        safest = credal.lower.max(axis=1, keepdims=True).repeat(credal.n_classes, 1)
        return ratio(safest, credal.upper) - 1 <= _TIE
    center = credal.center
    expected = -center if costs is None else dot(center[:, None, :], costs)
    ranked = np.argsort(expected, axis=1, kind="stable")
    kernel = credal._kernel("undominated") if costs is None else None
    kept = np.empty(ranked.shape, dtype=bool)
    by_rank = kernel(ranked, _TIE) if kernel else _eliminate(credal, costs, ranked)
    np.put_along_axis(kept, ranked, by_rank, axis=1)
    return kept


def _eliminate(credal: CredalSet, costs: Floats | None, ranked: Ints) -> Bools:
    # Only a class that is better at the centre can dominate, and dominance is
    # transitive: so all are tried against the leader, and the rest among themselves.
    kept, places = np.ones(ranked.shape, dtype=bool), np.arange(credal.n_classes)

    def play(rows: Ints, strong: Ints, weak: Ints) -> None:
        for part in blocks(len(rows), max(16, credal.n_classes)):
            own, losers = rows[part], weak[part]
            pair = ranked[own, strong[part]], ranked[own, losers]
            beaten = _lead(credal, costs, own, *pair) > _TIE
            kept[own[beaten], losers[beaten]] = False

    rows, weak = np.nonzero(kept & (places > 0))
    play(rows, np.zeros_like(weak), weak)
    all_rows, all_weak = np.nonzero(kept & (kept.cumsum(axis=1) > 2))
    for part in blocks(len(all_rows), credal.n_classes):
        rows, weak = all_rows[part], all_weak[part]
        rivals = kept[rows] & (places > 0) & (places < weak[:, None])
        if costs is None:  # One distribution clears a class of most rivals at once.
            witness = credal._favouring(rows, ranked[rows, weak])
            witness = np.take_along_axis(witness, ranked[rows], axis=1)
            rivals &= witness >= np.take_along_axis(witness, weak[:, None], axis=1)
        pairs, strong = np.nonzero(rivals)
        play(rows[pairs], strong, weak[pairs])
    return kept


def _lead(
    credal: CredalSet, costs: Floats | None, rows: Ints, first: Ints, second: Ints
) -> Floats:
    """Find the least advantage of one class over another; exact only around `_TIE`."""
    if costs is None:
        even = np.ones(len(rows))
        return credal._pair_ratios(rows, first, second, even + 2 * _TIE, even) - 1
    gains = costs[second] - costs[first]
    unit = np.abs(gains).max(axis=1, keepdims=True)
    return credal[rows].lower_expectation(gains / np.where(unit, unit, 1))
