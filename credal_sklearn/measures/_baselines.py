"""The usual scores of a single distribution, applied to a set's centre."""

import numpy as np
from scipy.special import entr

from .._utils.typing import Floats
from ..sets import CredalSet
from ..sets._base import check_credal


def shannon(probabilities: Floats) -> Floats:
    """Entropy in bits along the last axis."""
    return np.einsum("...k->...", entr(probabilities)) / np.log(2)


def least_confidence(credal: CredalSet) -> Floats:
    """Compute one minus the centre's greatest probability.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0, for a sure class, to ``1 - 1 / n_classes``.

    See Also
    --------
    margin : Also reads the runner-up.
    total_predictive : Reads the whole set, not only its centre.

    Examples
    --------
    >>> from credal_sklearn.measures import least_confidence
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> least_confidence(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0.5, 0.5])
    """
    check_credal(credal)
    return 1 - credal.center.max(axis=1)


def margin(credal: CredalSet) -> Floats:
    """Compute one minus the gap between the centre's two greatest probabilities.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0, for a sure class, to 1, for a tie.

    See Also
    --------
    least_confidence : Reads the leading class alone.
    total_predictive : Reads the whole set, not only its centre.

    Examples
    --------
    >>> from credal_sklearn.measures import margin
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> margin(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 1.])
    """
    check_credal(credal)
    ranked = np.sort(credal.center, axis=1)
    return 1 - ranked[:, -1] + ranked[:, -2:-1].sum(axis=1)


def entropy(credal: CredalSet) -> Floats:
    """Compute the Shannon entropy of the centre.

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
    lower_entropy : The least.

    Examples
    --------
    >>> from credal_sklearn.measures import entropy
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> entropy(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 1.])
    """
    check_credal(credal)
    return shannon(credal.center)
