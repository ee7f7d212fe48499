"""A wrapper for classifiers that want their labels to be 0, 1, 2 and so on."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from .._inputs.columns import copy_input_attributes
from .._typing import Data, Estimator, Floats, Labels

_ABOUT_CLASS_ONE = ("recall", "precision", "f1", "average_precision", "jaccard")


def needs_ranks(model: Estimator, y: Labels) -> bool:
    """Whether y would reach XGBoost, which takes no labels but 0 to K-1, unfit for it.

    A model with a parameter that names classes is never shown other labels.
    """
    if not _ends_in_xgboost(model):
        return False
    names_classes = any(
        (
            name.endswith(("class_weight", "sampling_strategy", "pos_label"))
            and not isinstance(value, str | None)
        )
        or (name.endswith("scoring") and value in _ABOUT_CLASS_ONE)
        for name, value in model.get_params().items()
    )
    classes = np.unique(y).tolist()
    return classes != list(range(len(classes))) and not names_classes


def _ends_in_xgboost(model: Estimator) -> bool:
    if isinstance(model, Pipeline):
        return _ends_in_xgboost(model.steps[-1][1])
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in packages:
        return True
    # These pass on no labels, or number them themselves.
    shields = FrozenEstimator, BaggingClassifier, OneVsRestClassifier
    if isinstance(model, shields) or "credal_sklearn" in packages:
        return False
    return hasattr(model, "estimator") and _ends_in_xgboost(model.estimator)


class ConsecutiveLabels(ClassifierMixin, BaseEstimator):
    """Show a classifier the rank of each label, and give the labels back."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: Labels, **params: Any) -> Self:
        self.classes_, ranks = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator)
        for name, pairs in params.items():
            if name.rpartition("__")[2] == "eval_set" and pairs is not None:
                params[name] = [(rows, self._rank(labels)) for rows, labels in pairs]
        self.estimator_.fit(X, ranks, **params)
        copy_input_attributes(self.estimator_, self, X)
        return self

    def _rank(self, labels: Labels) -> Labels:
        """The ranks of labels to stop early by, unless they are ranks already."""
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
