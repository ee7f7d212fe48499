"""Total uncertainty as the sum of an aleatoric and an epistemic part."""

from typing import NamedTuple

from .._inputs.validation import check_choice
from .._typing import Floats
from ..sets import CredalSet
from ._entropy import entropy_gap, lower_entropy, upper_entropy
from ._hartley import generalized_hartley, generalized_shannon
from ._predictive import aleatoric_predictive, epistemic_predictive, total_predictive

_KINDS = {
    "predictive": (total_predictive, aleatoric_predictive, epistemic_predictive),
    "hartley": (upper_entropy, generalized_shannon, generalized_hartley),
    "entropy": (upper_entropy, lower_entropy, entropy_gap),
}


class Decomposition(NamedTuple):
    """What `decompose` returns: three arrays with one number a row.

    Parameters
    ----------
    total : ndarray of shape (n_rows,)
        The sum of the other two.
    aleatoric : ndarray of shape (n_rows,)
        Noise, which more data would not remove.
    epistemic : ndarray of shape (n_rows,)
        Ignorance, which more data could remove.

    See Also
    --------
    decompose : Computes the three.

    Examples
    --------
    >>> from credal_sklearn.measures import decompose
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> decompose(ProbabilityIntervals.from_binary([0.25], [0.5])).epistemic
    array([0.25])
    """

    total: Floats
    aleatoric: Floats
    epistemic: Floats


def decompose(credal: CredalSet, kind: str = "predictive") -> Decomposition:
    """Split total uncertainty into noise and ignorance.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.
    kind : {"predictive", "hartley", "entropy"}, default="predictive"
        - "predictive": `total_predictive`, `aleatoric_predictive` and
          `epistemic_predictive`. Only here do all three rank errors well.
        - "hartley": `upper_entropy`, `generalized_shannon` and `generalized_hartley`.
        - "entropy": `upper_entropy`, `lower_entropy` and `entropy_gap`.

    Returns
    -------
    Decomposition
        The total, the aleatoric and the epistemic uncertainty of each row.

    See Also
    --------
    total_predictive : The default total, on its own.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.measures import decompose
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> decompose(ProbabilityIntervals.from_binary([0.1], [0.4]))
    Decomposition(total=array([0.4]), aleatoric=array([0.1]), epistemic=array([0.3]))
    """
    check_choice(kind, "kind", _KINDS)
    total, aleatoric, epistemic = _KINDS[kind]
    ignorance = epistemic(credal)  # First, because it may refuse.
    return Decomposition(total(credal), aleatoric(credal), ignorance)
