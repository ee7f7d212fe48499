"""Total uncertainty as the sum of an aleatoric and an epistemic part."""

from typing import NamedTuple

from .._utils.typing import Floats
from .._utils.validation import check_choice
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
    """What `decompose` returns: three arrays with one number a row."""

    total: Floats
    """The sum of the other two."""
    aleatoric: Floats
    """Noise, which more data would not remove."""
    epistemic: Floats
    """Ignorance, which more data could remove."""


def decompose(credal: CredalSet, kind: str = "predictive") -> Decomposition:
    """Split total uncertainty into noise and ignorance.

    Parameters
    ----------
    credal : CredalSet
    kind : {"predictive", "hartley", "entropy"}, default="predictive"
        - "predictive": `total_predictive`, `aleatoric_predictive` and
          `epistemic_predictive`. Only here do all three rank errors well.
        - "hartley": `upper_entropy`, `generalized_shannon` and `generalized_hartley`.
        - "entropy": `upper_entropy`, `lower_entropy` and `entropy_gap`.

    Returns
    -------
    Decomposition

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
