"""Measures of uncertainty: from a credal set to one number a row.

Higher means less certain, except for `dominance`. Entropies are in bits. Wherever a
measure is a parameter, it is one of these names, the abbreviation in its summary, or
a function of your own.
"""

from ._baselines import entropy, least_confidence, margin
from ._entropy import entropy_gap, lower_entropy, upper_entropy
from ._hartley import generalized_hartley, generalized_shannon
from ._predictive import (
    aleatoric_predictive,
    dominance,
    epistemic_predictive,
    total_predictive,
)
from ._registry import Decomposition, decompose

__all__ = [
    "Decomposition",
    "aleatoric_predictive",
    "decompose",
    "dominance",
    "entropy",
    "entropy_gap",
    "epistemic_predictive",
    "generalized_hartley",
    "generalized_shannon",
    "least_confidence",
    "lower_entropy",
    "margin",
    "total_predictive",
    "upper_entropy",
]
