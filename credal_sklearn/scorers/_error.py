"""The learned probability that a prediction is wrong, as a column."""

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._metadata import Metadata
from .._predict import unwrap_classifier
from .._rows import take_rows
from .._splits import make_splits
from .._typing import Data, Estimator, Floats, Ints, Labels
from .._validation import check_weights, encode_labels
from ._base import BaseScorer
from ._error_model import Sample, describe, error_probability, fit_error_model
from ._opinions import fit_opinions, predict_opinions
from ._votes import count_votes, out_of_bag_votes, read_leaves
from ._walk import Walker, count_rows_seen


class ErrorScorer(BaseScorer):
    """Turn X into the learned probability that the prediction is wrong.

    A logistic regression learns the classifier's errors from predictions on rows that
    it did not train on: out of bag for bootstrapped trees, on the given rows for a
    frozen model, and otherwise out of fold. With few errors it stays close to its
    prior, which ranks rows by their margin. If the classifier has ``novelty`` set, the
    score of a strange row rises toward that of a blind guess.

    Parameters
    ----------
    estimator : estimator, default=None
        A credal classifier or any classifier with ``predict_proba``, or a Pipeline
        that ends in one. None is a default credal forest. Give a frozen one rows that
        it has not seen or, if it is a bootstrapped forest, all its training rows in
        their order.
    cv : int or splitter, default=None
        If set, `fit_transform` gives out-of-fold values. It also replaces the five
        folds that serve a classifier without out-of-bag predictions.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, and the classifier unless it has a seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted classifier.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    Notes
    -----
    The regression sees the predicted class, the odds and margin of its probability,
    for trees the raw and pooled votes and the leaves' size, and how far two ridge
    regressions on X agree: a linear one, and one on the similarity to 200 training
    rows. The fitted scorer stores those rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from credal_sklearn import ErrorScorer
    >>> X, y = load_iris(return_X_y=True)
    >>> scorer = ErrorScorer(random_state=0).fit(X, y)
    >>> clear, borderline = scorer.transform([X[0], [6.0, 2.8, 5.0, 1.6]])[:, 0]
    >>> bool(clear < 0.01 < 0.1 < borderline)
    True
    """

    def _learn(self, X: Data, y: Labels, metadata: Metadata) -> None:
        step, X_step = unwrap_classifier(self.estimator_, X)
        walker = Walker(step)
        truth = encode_labels(y, step.classes_)
        weights = check_weights(metadata.weights, len(y))
        self._leaves = read_leaves(walker, X_step)
        self._opinions, opinions = fit_opinions(
            X_step, truth, len(step.classes_), weights, self.random_state
        )
        sample = out_of_bag_votes(walker, self._leaves, X_step)
        if sample is None:
            sample = self._held_out_votes(X, y, metadata, step.classes_)
        rows, predicted, votes = sample
        self._error_model = fit_error_model(
            describe(predicted, votes, opinions[rows]),
            predicted,
            predicted != truth[rows],
            weights[rows],
            len(step.classes_),
        )

    def _held_out_votes(
        self, X: Data, y: Labels, metadata: Metadata, classes: Labels
    ) -> Sample:
        if count_rows_seen(self.estimator_, X):
            raise ValueError(
                "ErrorScorer cannot learn errors from the rows that the frozen trees "
                "were grown on, as none is out of bag. Give it other rows."
            )
        if isinstance(self.estimator_, FrozenEstimator):
            return np.arange(len(y)), *_predict_votes(self.estimator_, X, X, classes)
        cv = 5 if self.cv is None else self.cv
        samples = []
        for train, test in make_splits(cv, X, y, metadata.splitter, self.random_state):
            X_train, params = take_rows(X, train), metadata.take(train).estimator
            model = clone(self.estimator_).fit(X_train, y[train], **params)
            samples.append(
                (test, *_predict_votes(model, X_train, take_rows(X, test), classes))
            )
        rows, predicted, votes = map(np.concatenate, zip(*samples, strict=True))
        return rows, predicted, votes

    def _labels_and_scores(self, X: Data) -> tuple[Labels, Floats]:
        step, X = unwrap_classifier(self.estimator_, X)
        walker = Walker(step)

        def score(X: Data) -> tuple[Labels, Floats]:
            walk, votes = count_votes(walker, self._leaves, X)
            features = describe(
                walk.columns, votes, predict_opinions(self._opinions, X)
            )
            error = error_probability(self._error_model, features, walk.columns)
            blind_guess = 1 - 1 / len(step.classes_)
            error += walk.ignorance * np.maximum(blind_guess - error, 0)
            return walk.labels, error[:, None]

        labels, scores = walker.map_chunks(score, X)
        return labels, scores

    def _column_names(self) -> list[str]:
        return ["error_probability"]


def _predict_votes(
    model: Estimator, X_train: Data, X: Data, classes: Labels
) -> tuple[Ints, Floats]:
    """A model's predictions on X, as columns of ``classes``, and its votes."""
    step, X = unwrap_classifier(model, X)
    walker = Walker(step)
    leaves = read_leaves(walker, unwrap_classifier(model, X_train)[1])

    def vote(X: Data) -> tuple[Labels, Floats]:
        walk, votes = count_votes(walker, leaves, X)
        return walk.labels, votes

    labels, votes = walker.map_chunks(vote, X)
    return encode_labels(labels, classes), votes
