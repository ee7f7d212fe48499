"""Predictive uncertainty: how far one class is from dominating all the others."""

import numpy as np

from .._compiled import kernels
from .._utils.arrays import ratio
from .._utils.typing import Floats, Ints
from ..sets import CredalSet, ProbabilityIntervals
from ..sets._base import check_credal, memoized_search
from ..sets._intervals import is_plain_intervals


def dominance(credal: CredalSet) -> Floats:
    """Compute the degree u to which the best class dominates its strongest rival.

    It is the greatest, over classes y, of the least `CredalSet.lower_ratio` of y to
    another class. This is a certainty, from 0 to infinity; to rank rows, use
    `total_predictive`.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        Above 1 where one class is the most probable throughout the set.

    See Also
    --------
    total_predictive : The uncertainty that falls as this rises.

    Notes
    -----
    [1]_ defines it for two classes. The form for more is this project's extension.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.measures import dominance
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> dominance(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0., 1.])
    """
    return _dominance(credal)


def total_predictive(credal: CredalSet) -> Floats:
    """Total predictive uncertainty (TP), 1 / (1 + `dominance`).

    It is below 1/2 exactly when one class is the most probable throughout the set.
    For two classes with bounds [a, b] it is min(1 - a, b).

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0, for a sure class, to 1, for complete ignorance.

    See Also
    --------
    aleatoric_predictive : The part that is noise.
    epistemic_predictive : The part that is ignorance.

    Notes
    -----
    [1]_ defines it for two classes. The form for more is this project's extension.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.measures import total_predictive
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> total_predictive(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1. , 0.5])
    """
    return _total(credal)


def aleatoric_predictive(credal: CredalSet) -> Floats:
    """Aleatoric predictive uncertainty (AP): the part that is noise for certain.

    It is `total_predictive` with each ratio of two classes taken at its best case
    instead of its worst. For two classes with bounds [a, b] it is min(a, 1 - b).

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0 to 1/2.

    See Also
    --------
    epistemic_predictive : The rest of the total.
    decompose : The total and both parts.

    Notes
    -----
    [1]_ defines it for two classes. The form for more is this project's extension.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.measures import aleatoric_predictive
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> aleatoric_predictive(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0. , 0.5])
    """
    return _aleatoric(credal)


def epistemic_predictive(credal: CredalSet) -> Floats:
    """Epistemic predictive uncertainty (EP): the part that is ignorance.

    It is `total_predictive` minus `aleatoric_predictive`. For two classes it is the
    width of the interval.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0, for a single distribution, to 1, for complete ignorance.

    See Also
    --------
    aleatoric_predictive : The rest of the total.
    decompose : The total and both parts.

    Notes
    -----
    [1]_ defines it for two classes. The form for more is this project's extension.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.measures import epistemic_predictive
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> epistemic_predictive(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 0.])
    """
    return np.maximum(_total(credal) - _aleatoric(credal), 0)


@memoized_search
def _dominance(credal: CredalSet) -> Floats:
    if credal.n_classes == 1:
        return np.full(len(credal), np.inf)
    if credal.n_classes == 2:
        return ratio(credal.lower, credal.upper[:, ::-1]).max(axis=1)
    if is_plain_intervals(credal):
        if compiled := kernels("intervals", *credal.lower.shape):
            return compiled.dominance(credal.lower, credal.upper)
        return ratio(credal.lower, _greatest_of_others(credal.upper)).max(axis=1)
    ranked = _rank(credal)
    if kernel := credal._kernel("dominance"):
        return kernel(ranked)
    center, last = (
        np.take_along_axis(credal.center, ranked, axis=1),
        credal.n_classes - 1,
    )
    # Each row goes through its own pairs of a class and a rival, one in each turn.
    rows, best = np.arange(len(credal)), np.zeros(len(credal))
    place, rival, degree = np.zeros_like(rows), np.ones_like(rows), best + np.inf
    if isinstance(credal, ProbabilityIntervals):
        # The leader must meet every rival. One turn is left, to settle its degree.
        each, rivals = rows.repeat(last - 1), ranked[:, 1:last]
        ratios = credal._ratios(each, ranked[each, 0], rivals.ravel())
        rival[:], degree = last, ratios.reshape(rivals.shape).min(axis=1)
    while rows.size:
        pair = ranked[rows, place], ranked[rows, rival]
        degree = credal._pair_ratios(rows, *pair, degree, best[rows])
        rival += 1 + (rival + 1 == place)
        # If the next rival cannot lower the degree, nor can the less probable ones.
        pair = ranked[rows, place], ranked[rows, np.minimum(rival, last)]
        done = (rival > last) | (degree <= best[rows])
        done |= credal._sure_ratios(rows, *pair) > degree
        best[rows[done]] = np.maximum(best[rows], degree)[done]
        place, rival[done], degree[done] = place + done, 0, np.inf
        # The centre is in the set, so its ratio to the leader bounds a class's degree.
        hopeful = center[rows, np.minimum(place, last)] > best[rows] * center[rows, 0]
        going = (place <= last) & hopeful
        rows, place, rival, degree = (a[going] for a in (rows, place, rival, degree))
    return best


def _total(credal: CredalSet) -> Floats:
    check_credal(credal)
    if credal.n_classes == 2:
        return credal.upper.min(axis=1)
    return 1 / (1 + _dominance(credal))


@memoized_search
def _aleatoric(credal: CredalSet) -> Floats:
    if credal.n_classes == 1:
        return np.zeros(len(credal))
    if credal.n_classes == 2:
        return credal.lower.min(axis=1)
    threat = _least_threat(credal)
    return threat / (1 + threat)


def _least_threat(credal: CredalSet) -> Floats:
    """Over classes, the least degree to which the strongest rival dominates them."""
    if is_plain_intervals(credal):
        return ratio(_greatest_of_others(credal.lower), credal.upper).min(axis=1)
    ranked = _rank(credal)
    if kernel := credal._kernel("least_threat"):
        return kernel(ranked)
    center, last = (
        np.take_along_axis(credal.center, ranked, axis=1),
        credal.n_classes - 1,
    )
    rows, best = np.arange(len(credal)), np.full(len(credal), np.inf)
    place, rival, threat = np.zeros_like(rows), np.ones_like(rows), np.zeros(len(rows))
    while rows.size:
        pair = ranked[rows, rival], ranked[rows, place]
        threat = np.maximum(
            threat, credal._pair_ratios(rows, *pair, best[rows], threat)
        )
        rival += 1 + (rival + 1 == place)
        bound = ratio(center[rows, np.minimum(rival, last)], center[rows, place])
        done = (rival > last) | (threat >= np.minimum(best[rows], bound))
        best[rows[done]] = np.minimum(best[rows], threat)[done]
        place, rival[done], threat[done] = place + done, 0, 0
        # If the leader is sure to threaten this class more, it does so to all the rest.
        pair = ranked[rows, 0], ranked[rows, np.minimum(place, last)]
        going = (place <= last) & (best[rows] > 0)
        going &= ~done | ~(credal._sure_ratios(rows, *pair) > best[rows])
        rows, place, rival, threat = (a[going] for a in (rows, place, rival, threat))
    return best


def _greatest_of_others(values: Floats) -> Floats:
    """Give each of (n, K) cells the greatest other value in its row."""
    ordered = np.sort(values, axis=1)
    greatest, second = ordered[:, -1:], ordered[:, -2:-1]
    return np.where(values == greatest, second, greatest)


def _rank(credal: CredalSet) -> Ints:
    """Sort the classes of each row, most probable first."""
    return np.argsort(-credal.center, axis=1, kind="stable")
