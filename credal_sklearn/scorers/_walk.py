"""One pass through a classifier that keeps what the scorers need."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._predict import last_classifier, predict_with, unwrap_classifier
from .._rows import Arrays, map_chunks
from .._typing import Data, Estimator, Floats, Ints, Labels
from .._validation import encode_labels
from .._wrappers import thaw
from ..ensemble._base import BaseCredalEnsemble
from ..ensemble._leaves import (
    BYTES_PER_TREE,
    count_training_rows,
    number_leaves,
    number_nodes,
)
from ..ensemble._members import apply_trees, has_leaves
from ..ensemble._novelty import ignorance


class Walk(NamedTuple):
    """What a classifier makes of n rows."""

    labels: Labels
    columns: Ints  # of the labels, in classes_
    center: Floats  # (n, K), before any widening
    leaves: Any = None  # (n, M), for trees
    novelty: Any = None  # (n,), if the classifier has novelty set
    ignorance: Floats | float = 0.0


def count_rows_seen(model: Estimator, X: Data) -> int:
    """How many rows at the start of X a frozen forest in ``model`` was grown on.

    Only the training rows in their own order are recognised; otherwise this is 0.
    """
    walker = Walker(last_classifier(model))
    is_frozen = isinstance(model, FrozenEstimator) or (
        walker.is_credal and isinstance(walker.step.estimator_, FrozenEstimator)
    )
    if not (is_frozen and walker.has_leaves):
        return 0
    return count_training_rows(walker.ensemble, unwrap_classifier(model, X)[1])


class Walker:
    """A fitted, unwrapped classifier: credal or plain, made of trees or not."""

    def __init__(self, step: Estimator) -> None:
        self.step = step
        self.is_credal = isinstance(step, BaseCredalEnsemble)
        self.ensemble = thaw(step.estimator_) if self.is_credal else step
        self.has_leaves = has_leaves(self.ensemble)
        self.boxes = step._boxes if self.is_credal else None

    def number_leaves(self) -> Ints:
        """The table rows of the trees' leaves."""
        return self.step._leaf_numbers if self.is_credal else number_leaves(self.step)

    def walk(self, X: Data, numbers: Ints | None) -> Walk:
        """Predict a chunk of X; ``numbers`` are those of `number_leaves`, for trees."""
        step = self.step
        if numbers is None:
            labels, center = predict_with(step, X, [lambda credal: credal.center])
            return Walk(labels, encode_labels(labels, step.classes_), center)
        if self.is_credal:
            leaves, *novelty = step._encode(X)
            center = step._decode(leaves).center
        else:
            nodes = apply_trees(step, X)
            center = self._plain_center(nodes)
            leaves, novelty = number_nodes(nodes, numbers), []
        columns = center.argmax(axis=1)
        walk = Walk(step.classes_[columns], columns, center, leaves)
        if not novelty:
            return walk
        share = ignorance(novelty[0], step.novelty_threshold_, step.novelty_scale_)
        return walk._replace(novelty=novelty[0], ignorance=share)

    def _plain_center(self, nodes: Ints) -> Floats:
        """A plain ensemble's probabilities, added up in the order that it uses."""
        center = np.zeros((len(nodes), len(self.step.classes_)))
        for tree, reached in zip(self.step.estimators_, nodes.T, strict=True):
            center[:, tree.classes_.astype(int)] += tree.tree_.value[reached, 0]
        return center / nodes.shape[1]

    def map_chunks(self, function: Callable[[Data], Arrays], X: Data) -> Arrays:
        """Run ``function`` on chunks of X, with the classifier's jobs."""
        n_trees = len(self.ensemble.estimators_) if self.has_leaves else 0
        return map_chunks(
            function,
            X,
            row_bytes=2 * BYTES_PER_TREE * n_trees + 256 * len(self.step.classes_),
            n_jobs=self.step.n_jobs if self.has_leaves else 1,
            verbose=self.step.verbose if self.is_credal else 0,
        )
