"""Classifiers that know when not to answer."""

from ._compiled import warm_up
from ._meta.wrappers import unwrap
from .ensemble import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    CredalStackingClassifier,
)
from .linear_model import PossibilisticLogisticRegression
from .model_selection import compare_measures
from .predictions import Predictions, predict_details
from .scorers import ErrorScorer, NoveltyScorer, UncertaintyScorer
from .selective import SelectiveClassifier

__version__ = "0.3.0"

__all__ = [
    "CredalEnsembleClassifier",
    "CredalRandomForestClassifier",
    "CredalStackingClassifier",
    "ErrorScorer",
    "NoveltyScorer",
    "PossibilisticLogisticRegression",
    "Predictions",
    "SelectiveClassifier",
    "UncertaintyScorer",
    "compare_measures",
    "predict_details",
    "unwrap",
    "warm_up",
]
