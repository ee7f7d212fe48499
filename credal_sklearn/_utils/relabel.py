"""Showing XGBoost the labels 0 to K-1, which are the only ones that it takes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.utils.metadata_routing import get_routing_for_object

from .frames import copy_input_attributes
from .typing import Data, Estimator, Floats, Labels

_ABOUT_CLASS_ONE = ("recall", "precision", "f1", "average_precision", "jaccard")
# These show their members ranks by themselves, or no labels at all.
_HIDE_LABELS = (
    BaggingClassifier,
    FrozenEstimator,
    OneVsOneClassifier,
    OneVsRestClassifier,
    StackingClassifier,
    VotingClassifier,
)


def with_ranked_labels(model: Estimator, y: Labels) -> Estimator:
    """Wrap an unfitted model in `ConsecutiveLabels`, if XGBoost would refuse ``y``.

    A model with a parameter that names classes is never shown other labels.
    """
    if not _shows_xgboost_labels(model):
        return model
    labels = np.unique(y).tolist()
    if labels == list(range(len(labels))):
        return model
    if _names_classes("", _score_given_labels(clone(model), np.arange(0))):
        return model
    return ConsecutiveLabels(model)


def _shows_xgboost_labels(value: Any) -> bool:
    """Look for an XGBoost classifier among parameters, steps and a grid's options."""
    if isinstance(value, list | tuple):
        return any(map(_shows_xgboost_labels, value))
    if isinstance(value, Mapping):
        return any(map(_shows_xgboost_labels, value.values()))
    if isinstance(value, _HIDE_LABELS) or not hasattr(type(value), "get_params"):
        return False
    libraries = {str(cls.__module__).partition(".")[0] for cls in type(value).__mro__}
    if "xgboost" in libraries:
        return is_classifier(value)
    is_ours = __name__.partition(".")[0] in libraries  # These rank the labels in turn.
    return not is_ours and _shows_xgboost_labels(value.get_params(deep=False))


def _score_given_labels(model: Estimator, classes: Labels) -> Estimator:
    """Make each search in an unfitted model score ``classes``, and not their ranks."""
    for part in [model, *model.get_params().values()]:
        # A tuned threshold takes its scorer apart, and so cannot be given another.
        if (
            isinstance(part, BaseEstimator)
            and not isinstance(part, TunedThresholdClassifierCV | FrozenEstimator)
            and part.get_params(deep=False).get("scoring") is not None
        ):
            part.set_params(scoring=GivenLabelsScorer(part.scoring, classes))
    return model


def _names_classes(name: str, value: Any) -> bool:
    if name.endswith(("class_weight", "sampling_strategy")):
        options = value if isinstance(value, list) else [value]
        return not all(isinstance(option, str | float | None) for option in options)
    if isinstance(value, list | tuple):  # Steps, or the options of a grid.
        return any(_names_classes(name, item) for item in value)
    if name.endswith("pos_label"):
        return value is not None
    if name.endswith("scoring") and not isinstance(value, GivenLabelsScorer | None):
        return not isinstance(value, str) or value in _ABOUT_CLASS_ONE
    if hasattr(type(value), "get_params"):
        value = value.get_params(deep=False)
    return isinstance(value, Mapping) and any(
        _names_classes(str(key), item) for key, item in value.items()
    )


class ConsecutiveLabels(ClassifierMixin, BaseEstimator):
    """Show a classifier the rank of each label, and give the labels back."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: Labels, **params: Any) -> Self:
        self.classes_, ranks = np.unique(y, return_inverse=True)
        self.estimator_ = _score_given_labels(clone(self.estimator), self.classes_)
        for name, pairs in params.items():
            if name.rpartition("__")[2] == "eval_set" and pairs is not None:
                params[name] = [(rows, self._rank(labels)) for rows, labels in pairs]
        self.estimator_.fit(X, ranks, **params)
        copy_input_attributes(self.estimator_, self, X)
        return self

    def _rank(self, labels: Labels) -> Labels:
        """Encode the labels that stop a fit early, unless they are codes already."""
        if set(np.ravel(labels).tolist()) <= set(self.classes_.tolist()):
            return np.searchsorted(self.classes_, labels)
        return labels

    def predict(self, X: Data) -> Labels:
        ranks = np.asarray(self.estimator_.predict(X))
        # Under "multi:softprob", XGBoost gives two classes a column each.
        ranks = ranks.argmax(axis=1) if ranks.shape[1:] == (2,) else ranks.ravel()
        return self.classes_[ranks.astype(int)]

    def predict_proba(self, X: Data) -> Floats:
        return self.estimator_.predict_proba(X)


class _FittedView(ConsecutiveLabels):
    """What a scorer is handed, which may also read the model's own attributes."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "estimator":
            raise AttributeError(name)
        return getattr(self.estimator, name)


class GivenLabelsScorer:
    """Score a model that was shown ranks, as if it had been shown ``classes``."""

    def __init__(self, scoring: Any, classes: Labels) -> None:
        self.scoring = scoring
        self.classes = classes

    def __call__(
        self, model: Estimator, X: Data, ranks: Any, sample_weight: Any = None
    ) -> Any:
        given = _FittedView(model)
        given.estimator_, given.classes_ = model, self.classes[model.classes_]
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        scorer = check_scoring(given, self.scoring)
        return scorer(given, X, self.classes[ranks], **weighted)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(check_scoring(scoring=self.scoring))
