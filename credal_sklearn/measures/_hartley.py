"""The generalised Hartley measure of a set's size, and what it leaves of entropy."""

from itertools import combinations
from math import comb, fsum, log2

import numpy as np

from .._utils.typing import Floats
from ..sets import CredalSet
from ..sets._base import check_credal, memoized_by_parts
from ._entropy import upper_entropy

MAX_CLASSES = 12


def generalized_hartley(credal: CredalSet) -> Floats:
    """Compute the generalised Hartley measure (EH) of epistemic uncertainty.

    It is the sum of m(A) log2 of the size of A over subsets A of the classes, where m
    is the Möbius inverse of the lower probability. For two classes it is the width of
    the interval. The work doubles with each class, so more than 12 are refused.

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
    generalized_shannon : What it leaves of the upper entropy.
    epistemic_predictive : A measure of ignorance for any number of classes.

    References
    ----------
    .. [1] J. Abellán and S. Moral, "A non-specificity measure for convex sets of
       probability distributions", International Journal of Uncertainty, Fuzziness and
       Knowledge-Based Systems, 2000.

    Examples
    --------
    >>> from credal_sklearn.measures import generalized_hartley
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> generalized_hartley(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 0.])
    """
    check_credal(credal)
    check_hartley_size(credal.n_classes)
    return _hartley(credal)


def generalized_shannon(credal: CredalSet) -> Floats:
    """Derived aleatoric uncertainty (AD): `upper_entropy` - `generalized_hartley`.

    It ranks errors badly, and takes at most 12 classes.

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
    aleatoric_predictive : A measure of noise that ranks errors well.

    References
    ----------
    .. [1] J. Abellán, G. J. Klir and S. Moral, "Disaggregated total uncertainty measure
       for credal sets", International Journal of General Systems, 2006.

    Examples
    --------
    >>> from credal_sklearn.measures import generalized_shannon
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> generalized_shannon(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0., 1.])
    """
    hartley = generalized_hartley(credal)
    return upper_entropy(credal) - hartley


def check_hartley_size(n_classes: int) -> None:
    """Refuse a number of classes that has too many subsets."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"The generalised Hartley measure visits all 2**{n_classes} subsets of "
            f"the classes, and takes at most {MAX_CLASSES} classes. Use "
            "epistemic_predictive instead."
        )


def _subset_weight(size: int, n_classes: int) -> float:
    """Weigh a subset's lower probability, with the Möbius sums expanded."""
    others = n_classes - size
    return fsum((-1) ** j * comb(others, j) * log2(size + j) for j in range(others + 1))


@memoized_by_parts
def _hartley(credal: CredalSet) -> Floats:
    n_classes = credal.n_classes
    if n_classes == 2:
        return credal.upper[:, 1] - credal.lower[:, 1]
    total = np.full(len(credal), log2(n_classes))
    for size in range(1, n_classes):
        weight = _subset_weight(size, n_classes)
        for subset in combinations(range(n_classes), size):
            indicator = np.bincount(subset, minlength=n_classes)
            total += weight * credal.lower_expectation(indicator)
    # The terms cancel for a single distribution, but for their rounding.
    return np.where(total > 1e-11, total, 0)
