"""A stack's logistic regression."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from ..._inputs.validation import check_weights
from ..._typing import Floats, Labels
from .scaling import robust_scaling, squash, thin


class Linear(ClassifierMixin, BaseEstimator):
    """Logistic regression, on columns whose tails are drawn in."""

    def __init__(self, n_indicators: int = 0) -> None:
        self.n_indicators = n_indicators

    def fit(self, X: Any, y: Labels, sample_weight: Floats | None = None) -> Self:
        if sparse.issparse(X):  # Centring would fill it.
            largest = abs(X).max(axis=0).toarray().ravel().astype(float)
            self.scaling_: Any = 1 / np.where(largest > 0, largest, np.inf)
        else:
            self.scaling_ = robust_scaling(thin(X), self.n_indicators)
        weights = check_weights(sample_weight, len(y))
        self.estimator_ = LogisticRegression(max_iter=5000, tol=3e-4)
        self.estimator_.fit(self._place(X), y, sample_weight=weights / weights.mean())
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Any) -> Floats:
        # The estimator's own method would spend its time checking the table again.
        logits = self._place(X) @ self.estimator_.coef_.T + self.estimator_.intercept_
        if len(self.classes_) == 2:
            return np.hstack([1 - expit(logits), expit(logits)])
        return softmax(logits, axis=1)

    def _place(self, X: Any) -> Any:
        if sparse.issparse(X):
            return X.multiply(self.scaling_).tocsr()
        return squash(self.scaling_, X)
