"""A wrapper for classifiers that want their labels to be 0, 1, 2 and so on."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from .inputs import copy_input_attributes
from .typing import Data, Estimator, Floats, Labels


def has_gaps(y: Labels) -> bool:
    """Whether the labels count from 0 up, with some numbers left out."""
    return y.dtype.kind in "iuf" and y.min() >= 0 and y.max() >= len(np.unique(y))


class ConsecutiveLabels(ClassifierMixin, BaseEstimator):
    """Show a classifier the rank of each label, and give the labels back."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: Labels, **params: Any) -> Self:
        self.classes_, ranks = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X, ranks, **params)
        copy_input_attributes(self.estimator_, self, X)
        return self

    def predict(self, X: Data) -> Labels:
        return self.classes_[np.ravel(self.estimator_.predict(X)).astype(int)]

    def predict_proba(self, X: Data) -> Floats:
        return self.estimator_.predict_proba(X)
