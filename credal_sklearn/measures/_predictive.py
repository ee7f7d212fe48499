"""Predictive uncertainty: how far one class is from dominating all the others."""

import numpy as np

from .._utils.arrays import ratio
from .._utils.typing import Floats, Ints
from ..sets import CredalSet
from ._memo import memoized_by_parts


def dominance(credal: CredalSet) -> Floats:
    """The degree u to which the best class dominates its strongest rival.

    It is the greatest, over classes y, of the least `CredalSet.lower_ratio` of y to
    another class. This is a certainty, from 0 to infinity; to rank rows, use
    `total_predictive`.

    Parameters
    ----------
    credal : CredalSet

    Returns
    -------
    ndarray of shape (n_rows,)

    Notes
    -----
    Hüllermeier, Destercke and Shaker (2022) define it for two classes. The form for
    more classes is this project's extension.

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

    Returns
    -------
    ndarray of shape (n_rows,)

    Notes
    -----
    Hüllermeier, Destercke and Shaker (2022) define it for two classes. The form for
    more classes is this project's extension.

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

    Returns
    -------
    ndarray of shape (n_rows,)

    Notes
    -----
    Hüllermeier, Destercke and Shaker (2022) define it for two classes. The form for
    more classes is this project's extension.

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

    Returns
    -------
    ndarray of shape (n_rows,)

    Notes
    -----
    Hüllermeier, Destercke and Shaker (2022) define it for two classes. The form for
    more classes is this project's extension.

    Examples
    --------
    >>> from credal_sklearn.measures import epistemic_predictive
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> epistemic_predictive(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 0.])
    """
    return np.maximum(_total(credal) - _aleatoric(credal), 0)


@memoized_by_parts
def _dominance(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return ratio(credal.lower, credal.upper[:, ::-1]).max(axis=1)
    ranked, center = _rank(credal)
    best = np.zeros(len(credal))
    for place in range(credal.n_classes):
        # The centre is in the set, so its ratio to the leader bounds a class's degree.
        rows = np.flatnonzero(center[:, place] > best * center[:, 0])
        degree = np.full(len(rows), np.inf)
        for rival in range(credal.n_classes):
            if rival != place and rows.size:
                pair = ranked[rows, place], ranked[rows, rival]
                degree = credal[rows].lower_ratio(*pair, ceiling=degree)
                hopeful = degree > best[rows]
                rows, degree = rows[hopeful], degree[hopeful]
        best[rows] = degree
    return best


@memoized_by_parts
def _total(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return credal.upper.min(axis=1)
    return 1 / (1 + _dominance(credal))


@memoized_by_parts
def _aleatoric(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return credal.lower.min(axis=1)
    ranked, center = _rank(credal)
    # Over classes, the least degree to which the strongest rival dominates them.
    best = np.full(len(credal), np.inf)
    for place in range(credal.n_classes):
        threat = np.zeros(len(credal))
        for rival in range(credal.n_classes):
            bound = ratio(center[:, rival], center[:, place])
            rows = np.flatnonzero((threat < best) & (threat < bound))
            if rival != place and rows.size:
                pair = ranked[rows, rival], ranked[rows, place]
                degree = credal[rows].lower_ratio(*pair, ceiling=best[rows])
                threat[rows] = np.maximum(threat[rows], degree)
        best = np.minimum(best, threat)
    return best / (1 + best)


def _rank(credal: CredalSet) -> tuple[Ints, Floats]:
    """The classes of each row, most probable first, and their probabilities."""
    ranked = np.argsort(-credal.center, axis=1, kind="stable")
    return ranked, np.take_along_axis(credal.center, ranked, axis=1)
