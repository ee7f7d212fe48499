"""A stack's own trees: extra trees, gradient boosting, and the forest for novelty."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.preprocessing import TargetEncoder

from .._crossfit import Sample, cross_fit
from .._trees.draws import count_draws
from .._trees.leaves import forest_proba
from .._trees.novelty import learn_novelty, novelty_of
from .._trees.walk import find_all_leaves, find_leaves, read_trees
from .._utils.arrays import blocks
from .._utils.metadata import Metadata
from .._utils.splits import Splits, stratified_folds
from .._utils.sums import mix_rows
from .._utils.typing import Estimator, Floats, Ints, Labels, Seed
from .._utils.validation import check_weights

N_TREES = 100
# A column of more categories is shown to the boosting by its class frequencies alone.
_MAX_NATIVE_LEVELS = 32
_MIN_ROWS_TO_STOP_EARLY = 5000


class ExtraTrees(ClassifierMixin, BaseEstimator):
    """Extra trees, each grown on all the rows."""

    def __init__(self, *, n_jobs: int | None = None, random_state: Seed = None) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Labels, sample_weight: Floats | None = None) -> Self:
        return self._grow(X, y, sample_weight, bootstrap=False)

    def fit_held_out(self, X: Any, y: Labels, sample_weight: Floats | None) -> Floats:
        """Fit, and give each row's probabilities by bagged trees that did not draw it.

        The bags stand in for folds: their trees are not kept.
        """
        self._grow(X, y, sample_weight, bootstrap=True)
        leaves = find_all_leaves(self.estimator_, X)
        table = read_trees(self.estimator_).proportions
        unseen = np.asarray(count_draws(self.estimator_, leaves)) == 0
        proba = np.empty((len(y), len(self.classes_)))
        for rows in blocks(*leaves.shape):
            shares = unseen[rows] / np.maximum(unseen[rows].sum(axis=1)[:, None], 1)
            proba[rows] = mix_rows(table, leaves[rows], shares)
        del self.estimator_, table, leaves  # One forest at a time.
        self.fit(X, y, sample_weight)
        return proba

    def predict_proba(self, X: Any) -> Floats:
        return forest_proba(self.estimator_, X)

    def _grow(self, X: Any, y: Labels, weights: Floats | None, bootstrap: bool) -> Self:
        self.estimator_ = ExtraTreesClassifier(
            N_TREES,
            max_features=max(1, int(min(X.shape[1] / 2, 3 * np.sqrt(X.shape[1])))),
            min_samples_leaf=_leaf_size(len(y)),
            bootstrap=bootstrap,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        ).fit(X, y, weights)
        self.estimator_.set_params(n_jobs=None)  # It is the rows that are shared out.
        self.classes_ = self.estimator_.classes_
        return self


class NoveltyForest(BaseEstimator):
    """A random forest that only measures how far rows lie from its leaves' boxes."""

    def __init__(
        self, share: float, *, n_jobs: int | None = None, random_state: Seed = None
    ) -> None:
        self.share = share
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Labels, splits: Splits | None = None) -> Self:
        """Find the usual distance on the splits, or else out of bag."""
        forest = RandomForestClassifier(
            N_TREES,
            min_samples_leaf=_leaf_size(len(y)),
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        ).fit(X, y)
        self._boxes, self.threshold_, self.scale_ = learn_novelty(
            forest, X, y, np.ones(len(y), bool), self.share, splits
        )
        self.estimator_ = forest.set_params(n_jobs=None)
        return self

    def novelty(self, X: Any) -> Floats:
        leaves = find_leaves(self.estimator_, X)
        return novelty_of(self.estimator_, self._boxes, X, leaves)


def _schedule(n_rows: int, n_classes: int) -> tuple[int, float]:
    """The most rounds of boosting, and their step, for a tree to every 12 rows."""
    trees_a_round = 1 if n_classes == 2 else n_classes
    n_rounds = int(np.clip(max(60, n_rows // 12) // trees_a_round, 25, 1000))
    return n_rounds, max(0.06, 1.2 / n_rounds**0.5)


def _leaf_size(n_rows: int) -> int:
    """Larger leaves keep the trees of a long table small."""
    return 1 + min(n_rows // 20_000, 4)


class Boosting(ClassifierMixin, BaseEstimator):
    """Gradient boosting that grows with the data; the last columns are categories."""

    def __init__(self, n_codes: int = 0, *, random_state: Seed = None) -> None:
        self.n_codes = n_codes
        self.random_state = random_state

    def fit(self, X: Floats, y: Labels, sample_weight: Floats | None = None) -> Self:
        self.classes_, truth = np.unique(y, return_inverse=True)
        weights = check_weights(sample_weight, len(y))
        weights = weights / weights.mean()
        is_code = np.arange(X.shape[1]) >= X.shape[1] - self.n_codes
        has_many = is_code & (X >= _MAX_NATIVE_LEVELS).any(axis=0)
        # A column with no value in these rows cannot be cut into bins.
        self.kept_ = np.flatnonzero(~has_many & ~np.isnan(X).all(axis=0))
        self.encoded_ = np.flatnonzero(has_many)
        table = np.hstack([X[:, self.kept_], self._fit_encoder(X, truth)])
        categorical = np.zeros(table.shape[1], dtype=bool)
        categorical[: len(self.kept_)] = is_code[self.kept_]

        n_rounds, learning_rate = _schedule(len(y), len(self.classes_))
        stop_early = len(y) >= _MIN_ROWS_TO_STOP_EARLY
        self.estimator_ = HistGradientBoostingClassifier(
            learning_rate=learning_rate,
            max_iter=n_rounds,
            max_leaf_nodes=int(np.clip(np.sqrt(len(y)) / 4.5, 8, 31)),
            min_samples_leaf=10,
            l2_regularization=1.0,
            max_features=0.3,
            max_bins=255 if stop_early else 63,
            categorical_features=categorical if categorical.any() else None,
            early_stopping=stop_early,
            n_iter_no_change=20,
            random_state=self.random_state,
        )
        train: Any = slice(None)
        watched = {}
        if stop_early:  # Its own split refuses a class of one row.
            train, test = stratified_folds(truth, 12, self.random_state)[0]
            watched = {"X_val": table[test], "y_val": truth[test]}
            if sample_weight is not None:
                watched["sample_weight_val"] = weights[test]
        given = None if sample_weight is None else weights[train]
        self.estimator_.fit(table[train], truth[train], given, **watched)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        table = X[:, self.kept_]
        if self.encoded_.size:
            table = np.hstack([table, self.encoder_.transform(X[:, self.encoded_])])
        return self.estimator_.predict_proba(table)

    def _fit_encoder(self, X: Floats, truth: Ints) -> Floats:
        """Class frequencies for the categories, each row's from other rows."""
        if not self.encoded_.size:
            return np.empty((len(X), 0), dtype=X.dtype)

        def fit(sample: Sample) -> Estimator:
            encoder = TargetEncoder(smooth=10.0).set_output(transform="default")
            return encoder.fit(sample.X, sample.y)

        sample = Sample(X[:, self.encoded_], truth, Metadata(len(X)), seed=None)
        self.encoder_ = fit(sample)
        frequencies = self.encoder_.transform(sample.X)
        # Unlike the encoder's own folds, these leave every class in every fit.
        splits = stratified_folds(truth, 5, self.random_state)
        for fold in cross_fit(fit, lambda e, s: e.transform(s.X), sample, splits):
            frequencies[fold.rows] = fold.output
        return frequencies
