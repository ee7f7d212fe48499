"""Choosing measures by name: one at a time, or the three of a decomposition."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Floats
from .._utils.validation import check_choice
from ..sets import CredalSet
from ._baselines import entropy, least_confidence, margin
from ._entropy import entropy_gap, lower_entropy, upper_entropy
from ._hartley import check_hartley_size, generalized_hartley, generalized_shannon
from ._predictive import (
    aleatoric_predictive,
    dominance,
    epistemic_predictive,
    total_predictive,
)

Measure: TypeAlias = str | Callable[[CredalSet], ArrayLike]

_ABBREVIATIONS = {
    "TP": total_predictive,
    "AP": aleatoric_predictive,
    "EP": epistemic_predictive,
    "TA": upper_entropy,
    "AU": upper_entropy,
    "AL": lower_entropy,
    "ES": entropy_gap,
    "EH": generalized_hartley,
    "AD": generalized_shannon,
}
MEASURES = {
    measure.__name__: measure
    for measure in (*_ABBREVIATIONS.values(), least_confidence, margin, entropy)
} | _ABBREVIATIONS

_KINDS = {
    "predictive": (total_predictive, aleatoric_predictive, epistemic_predictive),
    "hartley": (upper_entropy, generalized_shannon, generalized_hartley),
    "entropy": (upper_entropy, lower_entropy, entropy_gap),
}


def _look_up(measure: Measure, name: str = "measure") -> Callable[[CredalSet], Any]:
    if measure is dominance or (
        isinstance(measure, str) and measure in ("dominance", "u")
    ):
        raise ValueError(
            f"{name} must rise with uncertainty, and dominance falls. Use "
            "'total_predictive', which is 1 / (1 + dominance)."
        )
    if callable(measure):
        return measure
    check_choice(measure, f"{name}, unless it is a function,", MEASURES)
    return MEASURES[measure]


def _evaluate(function: Callable[[CredalSet], Any], credal: CredalSet) -> Floats:
    scores = np.asarray(function(credal), dtype=float)
    if scores.shape != (len(credal),):
        raise ValueError(
            f"The measure {measure_name(function)} must return one number a row, of "
            f"shape ({len(credal)},); got {scores.shape}."
        )
    if np.isnan(scores).any():
        raise ValueError(f"The measure {measure_name(function)} returned NaN.")
    return scores


def get_measure(measure: Measure) -> Callable[[CredalSet], Floats]:
    """Look up the function for a ``measure`` parameter, and check its output."""
    return partial(_evaluate, _look_up(measure))


def measure_name(measure: Any) -> str:
    """Name a measure, or a transformer, for columns, tables and legends."""
    if isinstance(measure, str):
        return measure
    return getattr(measure, "__name__", type(measure).__name__)


def name_measures(measures: Any) -> dict[str, Any]:
    """Key one measure, or a list of them, by name; a mapping has its own names."""
    if isinstance(measures, Mapping):
        named = {str(name): measure for name, measure in measures.items()}
    else:
        named = {}
        for measure in measures if isinstance(measures, list | tuple) else [measures]:
            name = measure_name(measure)
            named[f"{name}_{len(named)}" if name in named else name] = measure
    if not named:
        raise ValueError("At least one measure is needed; got none.")
    return named


def check_measure(measure: Measure, name: str, n_classes: int) -> None:
    """Refuse, before any fitting, a measure that would fail after it."""
    if _look_up(measure, name) in (generalized_hartley, generalized_shannon):
        check_hartley_size(n_classes)


def is_epistemic(measure: Measure) -> bool:
    """Tell if the measure is 0 for every single distribution."""
    return _look_up(measure) in (epistemic_predictive, generalized_hartley, entropy_gap)


def full_name(measure: Measure) -> str:
    """Give a measure's full name, whether it came as a name, a code or a function."""
    return measure_name(_look_up(measure))


def is_built_in(measure: Measure) -> bool:
    """Tell if the measure is this library's, and not a user's function."""
    return _look_up(measure) in MEASURES.values()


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
