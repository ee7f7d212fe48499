"""Measures as parameters: names, abbreviations and users' functions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.validation import check_choice
from .._typing import Floats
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
_NAMES = {
    measure.__name__: measure
    for measure in (*_ABBREVIATIONS.values(), least_confidence, margin, entropy)
} | _ABBREVIATIONS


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
    check_choice(measure, f"{name}, unless it is a function,", _NAMES)
    return _NAMES[measure]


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
    """The function that a ``measure`` parameter stands for, with its output checked."""
    return partial(_evaluate, _look_up(measure))


def measure_name(measure: Any) -> str:
    """What to call a measure, or a transformer, in columns, tables and legends."""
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
    """Whether the measure is 0 for every single distribution."""
    return _look_up(measure) in (epistemic_predictive, generalized_hartley, entropy_gap)


def full_name(measure: Measure) -> str:
    """The one name of a measure, however it was given."""
    return measure_name(_look_up(measure))


def is_built_in(measure: Measure) -> bool:
    """Whether the measure is this library's, and not a user's function."""
    return _look_up(measure) in _NAMES.values()
