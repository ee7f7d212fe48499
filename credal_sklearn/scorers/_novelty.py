"""The distance from the training data as a column."""

import numpy as np

from .._metadata import Metadata
from .._predict import last_classifier, unwrap_classifier
from .._typing import Data, Estimator, Floats, Labels
from ..ensemble._members import require_leaves
from ..ensemble._novelty import box_training_rows, novelty_of
from ._base import BaseScorer
from ._walk import Walker


class NoveltyScorer(BaseScorer):
    """Turn X into its distance from the training data.

    In each tree, a row is compared with the bounding box of the training rows in its
    leaf. The gap in each feature is counted in standard deviations and capped at 10;
    the score is the mean over features and trees. A missing value counts 0, or 1 in
    a column that had none in training.

    The boxes take 8 bytes for each leaf and feature, and reveal training values.

    Parameters
    ----------
    estimator : estimator, default=None
        A random forest, extra trees or bagged trees, credal or plain, or a Pipeline
        that ends in one. None is a default credal forest. A frozen one needs its
        training rows in `fit`, unless it was fitted with ``novelty``.
    cv : int or splitter, default=None
        If set, `fit_transform` gives out-of-fold values.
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

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from credal_sklearn import NoveltyScorer
    >>> X, y = load_iris(return_X_y=True)
    >>> NoveltyScorer(random_state=0).fit(X, y).transform([X[0], X[0] + 100]).round()
    array([[ 0.],
           [10.]])
    """

    def _learns_beside(self, model: Estimator) -> bool:
        return Walker(last_classifier(model)).boxes is None

    def _learn(self, X: Data, y: Labels, metadata: Metadata) -> None:
        step, X = unwrap_classifier(self.estimator_, X)
        walker = Walker(step)
        require_leaves(walker.ensemble, "NoveltyScorer")
        self._leaf_numbers, self._boxes = walker.number_leaves(), None
        if walker.boxes is None:
            used = (
                np.ones(len(y), bool)
                if metadata.weights is None
                else metadata.weights > 0
            )
            self._boxes, _, _ = box_training_rows(
                walker.ensemble, self._leaf_numbers, X, used
            )

    def _labels_and_scores(self, X: Data) -> tuple[Labels, Floats]:
        step, X = unwrap_classifier(self.estimator_, X)
        walker = Walker(step)

        def score(X: Data) -> tuple[Labels, Floats]:
            walk = walker.walk(X, self._leaf_numbers)
            if self._boxes is None:
                return walk.labels, walk.novelty[:, None]
            novelty = novelty_of(walker.ensemble, self._boxes, X, walk.leaves)
            return walk.labels, novelty[:, None]

        labels, scores = walker.map_chunks(score, X)
        return labels, scores

    def _column_names(self) -> list[str]:
        return ["novelty"]
