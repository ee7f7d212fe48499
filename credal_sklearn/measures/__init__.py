"""Measures of uncertainty: from a credal set to one number a row.

Higher means less certain, except for `dominance`. Entropies are in bits. Wherever a
measure is a parameter, it is one of these names, the abbreviation in its summary, or
a function of your own.
"""

from ._baselines import entropy, least_confidence, margin
from ._decomposition import Decomposition, decompose
from ._entropy import entropy_gap, lower_entropy, upper_entropy
from ._hartley import generalized_hartley, generalized_shannon
from ._predictive import (
    aleatoric_predictive,
    dominance,
    epistemic_predictive,
    total_predictive,
)
from ._registry import Measure as Measure
from ._registry import check_measure as check_measure
from ._registry import full_name as full_name
from ._registry import get_measure as get_measure
from ._registry import is_built_in as is_built_in
from ._registry import is_epistemic as is_epistemic
from ._registry import measure_name as measure_name
from ._registry import name_measures as name_measures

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
