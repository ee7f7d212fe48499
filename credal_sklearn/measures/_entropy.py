"""The greatest and the least entropy in a credal set."""

import numpy as np

from .._typing import Floats
from ..sets import CredalSet, ProbabilityIntervals
from ._baselines import shannon
from ._max_entropy import max_entropy_point, water_fill
from ._memo import memoized_by_parts
from ._min_entropy import descend_from_corners, enumerate_vertices

MAX_ENUMERATED_CLASSES = 12


def upper_entropy(credal: CredalSet) -> Floats:
    """The greatest entropy in the set (TA, AU).

    It is exact for two classes and for probability intervals, and otherwise within
    1e-6 bits.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits.

    See Also
    --------
    lower_entropy : The least entropy in the set.
    entropy : That of the centre.

    References
    ----------
    .. [1] J. Abellán and S. Moral, "Maximum of entropy for credal sets", International
       Journal of Uncertainty, Fuzziness and Knowledge-Based Systems, 2003.

    Examples
    --------
    >>> from credal_sklearn.measures import upper_entropy
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> upper_entropy(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 1.])
    """
    return _upper(credal)


def lower_entropy(credal: CredalSet) -> Floats:
    """The least entropy in the set (AL).

    It is exact for two classes, and for probability intervals with up to 12. Otherwise
    it is the best of several local minima: an upper estimate, whose miss rate is in
    the manual's results.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits.

    See Also
    --------
    upper_entropy : The greatest entropy in the set.
    entropy_gap : The difference of the two.

    References
    ----------
    .. [1] J. Abellán, G. J. Klir and S. Moral, "Disaggregated total uncertainty measure
       for credal sets", International Journal of General Systems, 2006.

    Examples
    --------
    >>> from credal_sklearn.measures import lower_entropy
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> lower_entropy(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0., 1.])
    """
    return _lower(credal)


def entropy_gap(credal: CredalSet) -> Floats:
    """The range of entropy over the set (ES): `upper_entropy` - `lower_entropy`.

    It ranks errors badly.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits; 0 for a single distribution.

    See Also
    --------
    epistemic_predictive : A measure of ignorance that ranks errors well.

    References
    ----------
    .. [1] J. Abellán, G. J. Klir and S. Moral, "Disaggregated total uncertainty measure
       for credal sets", International Journal of General Systems, 2006.

    Examples
    --------
    >>> from credal_sklearn.measures import entropy_gap
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> entropy_gap(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 0.])
    """
    return np.maximum(_upper(credal) - _lower(credal), 0)


def _binary_entropy(probability: Floats) -> Floats:
    return shannon(np.column_stack([probability, 1 - probability]))


@memoized_by_parts
def _upper(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return _binary_entropy(np.minimum(credal.upper.min(axis=1), 0.5))
    if isinstance(credal, ProbabilityIntervals):
        return shannon(water_fill(credal.lower, credal.upper))
    return shannon(max_entropy_point(credal))


@memoized_by_parts
def _lower(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return _binary_entropy(credal.lower.min(axis=1))
    small = credal.n_classes <= MAX_ENUMERATED_CLASSES
    if small and isinstance(credal, ProbabilityIntervals):
        return enumerate_vertices(credal.lower, credal.upper)
    return descend_from_corners(credal)
