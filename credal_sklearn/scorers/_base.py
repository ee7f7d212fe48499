"""What the scorers share: fitting a classifier, and out-of-fold values."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .._metadata import Metadata, make_router, route
from .._rows import as_indexable, take_rows
from .._splits import make_splits
from .._typing import Data, Estimator, Floats, Labels, Seed
from .._validation import atomic_fit, check_target
from .._wrappers import copy_input_attributes, copy_input_tags, seeded_clone
from ..ensemble import CredalRandomForestClassifier
from ._walk import count_rows_seen


def or_default(estimator: Estimator | None) -> Estimator:
    """The classifier that an ``estimator`` parameter stands for."""
    return CredalRandomForestClassifier() if estimator is None else estimator


def fit_classifier(
    estimator: Estimator | None, X: Data, y: Labels, metadata: Metadata, seed: Seed
) -> Estimator:
    """Fit a copy of the classifier; a frozen one stays as it is."""
    estimator = or_default(estimator)
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"estimator must be a classifier with predict_proba; got {estimator!r}. "
            "CalibratedClassifierCV gives probabilities to a classifier without them."
        )
    return seeded_clone(estimator, seed).fit(X, y, **metadata.estimator)


class BaseScorer(TransformerMixin, BaseEstimator, ABC):
    """A transformer that scores the predictions of the classifier ``estimator_``."""

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        cv: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    @abstractmethod
    def _learn(self, X: Data, y: Labels, metadata: Metadata) -> None:
        """Learn what the scores need beyond ``estimator_``, which is fitted."""

    @abstractmethod
    def _labels_and_scores(self, X: Data) -> tuple[Labels, Floats]:
        """The classifier's labels and the (n, columns) scores, from one pass."""

    @abstractmethod
    def _column_names(self) -> list[str]:
        """The names of the scores."""

    def _check_parameters(self, y: Labels) -> None:
        """Refuse bad parameters before anything is fitted."""

    def _learns_beside(self, model: Estimator) -> bool:
        """Whether `_learn` looks at the rows, given a model that is already fitted."""
        return True

    def _attach(self, model: Estimator, X: Data, y: Labels, metadata: Metadata) -> Self:
        """Fit this scorer around a model that is already fitted."""
        self.estimator_ = model
        copy_input_attributes(model, self)
        self._learn(X, y, metadata)
        return self

    def _fit(self, X: Data, y: Labels, metadata: Metadata) -> Self:
        model = fit_classifier(self.estimator, X, y, metadata, self.random_state)
        return self._attach(model, X, y, metadata)

    def _check_inputs(
        self, X: Data, y: ArrayLike, weights: ArrayLike | None, params: dict[str, Any]
    ) -> tuple[Data, Labels, Metadata]:
        y, X = check_target(self, y), as_indexable(X)
        check_consistent_length(X, y)
        self._check_parameters(y)
        return X, y, route(self, len(y), weights, params)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier, unless it is frozen, and what the scores need.

        Parameters
        ----------
        X : array-like
            Whatever the classifier takes.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
        **params : dict
            ``groups`` for ``cv``, and parameters for the classifier's ``fit``.

        Returns
        -------
        self
        """
        return self._fit(*self._check_inputs(X, y, sample_weight, params))

    def transform(self, X: Data) -> Floats:
        """Score each row; higher means less certain.

        Parameters
        ----------
        X : array-like

        Returns
        -------
        ndarray of shape (n_rows, n_scores)
        """
        check_is_fitted(self)
        return self._labels_and_scores(X)[1]

    @atomic_fit
    def fit_transform(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Floats:
        """Fit, and score the training rows: out of fold, if ``cv`` is set.

        A model is over-confident on the rows that it was fitted on, so set ``cv``
        when a later step learns from these scores. The parameters are `fit`'s.

        Returns
        -------
        ndarray of shape (n_rows, n_scores)
        """
        X, y, metadata = self._check_inputs(X, y, sample_weight, params)
        if self.cv is None:
            return self._fit(X, y, metadata)._labels_and_scores(X)[1]
        splits = make_splits(self.cv, X, y, metadata.splitter, self.random_state)
        tested = np.bincount(
            np.concatenate([test for _, test in splits]), minlength=len(y)
        )
        if not isinstance(self.cv, Integral) and (tested != 1).any():
            raise ValueError(
                f"cv must hold out each row exactly once; got {self.cv!r}."
            )
        self._fit(X, y, metadata)
        if count_rows_seen(self.estimator_, X):
            raise ValueError(
                "cv cannot give out-of-fold values: the frozen trees were grown on "
                "these rows. Unfreeze the model, or give it other rows."
            )
        scores = np.empty((len(y), len(self._column_names())))
        for train, test in splits:
            fold = clone(self)
            if not hasattr(self.cv, "split"):  # A list of splits fits all rows only.
                fold.set_params(cv=None)
            fold._fit(take_rows(X, train), y[train], metadata.take(train))
            scores[test] = fold._labels_and_scores(take_rows(X, test))[1]
        if (alone := np.flatnonzero(tested == 0)).size:  # The only rows of a class
            scores[alone] = self._labels_and_scores(take_rows(X, alone))[1]
        return scores

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Labels:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the columns seen in `fit`.

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != getattr(self, "n_features_in_", len(given)):
                raise ValueError(
                    "input_features should have length equal to the number of "
                    f"features, {self.n_features_in_}; got {len(given)}."
                )
        return np.array(self._column_names(), dtype=object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata to the classifier and the splitter."""
        return make_router(self, self.estimator, self.cv)

    def __sklearn_tags__(self) -> Tags:
        tags = copy_input_tags(or_default(self.estimator), super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags
