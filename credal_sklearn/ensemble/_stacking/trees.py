"""A stack's own trees: extra trees that predict, and those that measure novelty."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier

from ..._meta.splits import Splits
from ..._trees.leaves import forest_proba
from ..._trees.novelty import learn_novelty, novelty_of
from ..._trees.walk import find_leaves
from ..._typing import Floats, Labels, Seed

N_TREES = 100
_MIN_ROWS_TO_KEEP_BAGS = 20_000


class ExtraTrees(ClassifierMixin, BaseEstimator):
    """Extra trees, which can predict their own training rows out of bag."""

    def __init__(self, *, n_jobs: int | None = None, random_state: Seed = None) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Labels, sample_weight: Floats | None = None) -> Self:
        return self._grow(X, y, sample_weight, bootstrap=False)

    def fit_held_out(self, X: Any, y: Labels, sample_weight: Floats | None) -> Floats:
        """Fit, and give each row's probabilities by bagged trees that did not draw it.

        The bags stand in for folds. Only a long table, which can spare a third of its
        rows for each tree, keeps their trees.
        """
        self._grow(X, y, sample_weight, bootstrap=True)
        proba = vars(self.estimator_).pop("oob_decision_function_")  # Not to be stored.
        if len(y) < _MIN_ROWS_TO_KEEP_BAGS:
            del self.estimator_  # One forest at a time.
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
            oob_score=bootstrap,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        ).fit(X, y, weights)
        self.estimator_.set_params(n_jobs=None)  # It is the rows that are shared out.
        self.classes_ = self.estimator_.classes_
        return self


class NoveltyForest(BaseEstimator):
    """Extra trees that only measure how far rows lie from their leaves' boxes."""

    def __init__(
        self, share: float, *, n_jobs: int | None = None, random_state: Seed = None
    ) -> None:
        self.share = share
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Labels, splits: Splits | None = None) -> Self:
        """Find the usual distance on the splits, or else out of bag."""
        forest = ExtraTreesClassifier(
            N_TREES,
            # Ordinary rows fall outside the box of one or two rows nearly as far as
            # strange ones do.
            min_samples_leaf=5,
            bootstrap=True,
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


def _leaf_size(n_rows: int) -> int:
    """Larger leaves keep the trees of a long table small."""
    return 1 + min(n_rows // 20_000, 4)
