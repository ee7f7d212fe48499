"""Classifiers that know when not to answer."""

from ._wrappers import unwrap
from .ensemble import CredalEnsembleClassifier, CredalRandomForestClassifier
from .linear_model import PossibilisticLogisticRegression
from .model_selection import compare_measures
from .scorers import ErrorScorer, NoveltyScorer, UncertaintyScorer
from .selective import SelectiveClassifier

__version__ = "0.1.0"

__all__ = [
    "CredalEnsembleClassifier",
    "CredalRandomForestClassifier",
    "ErrorScorer",
    "NoveltyScorer",
    "PossibilisticLogisticRegression",
    "SelectiveClassifier",
    "UncertaintyScorer",
    "compare_measures",
    "unwrap",
]
