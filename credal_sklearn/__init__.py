"""Classifiers that know when not to answer."""

import sys

from . import (
    _migrations,
    decisions,
    measures,
    metrics,
    model_selection,
    monitoring,
    plot,
    policies,
    possibility,
    predictions,
    scorers,
    sets,
)
from ._compiled import warm_up
from ._utils.wrappers import unwrap
from .ensemble import (
    CredalClassifierCV,
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    CredalStackingClassifier,
)
from .linear_model import PossibilisticLogisticRegression
from .model_selection import compare_measures
from .predictions import Predictions, predict_details
from .scorers import ErrorScorer, NoveltyScorer, UncertaintyScorer
from .selective import SelectiveClassifier

__version__ = "0.5.0"

__all__ = [
    "CredalClassifierCV",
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


def _set_public_paths() -> None:
    """Make each public name pickle under its public path, so that its file may move."""
    modules = [decisions, measures, metrics, model_selection, monitoring, plot]
    modules += [policies, possibility, predictions, scorers, sets]
    for module in [*modules, sys.modules[__name__]]:  # The shortest path wins.
        for name in module.__all__:
            public = getattr(module, name)
            public.__module__ = module.__name__
            # It is a line of the private module. Python drops it itself from 3.13.1 on.
            if "__firstlineno__" in vars(public):
                del public.__firstlineno__


_set_public_paths()
_migrations.register_old_paths()
