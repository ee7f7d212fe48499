"""One pass through any classifier. This is where a row gets its label."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier

from .._base import BaseCredalClassifier
from .._inputs.rows import Arrays, map_chunks
from .._inputs.validation import as_column, as_labels, encode_labels
from .._numeric.arrays import as_probabilities
from .._numeric.lazy import lazy
from .._trees.leaves import forest_proba, plain_proba
from .._trees.members import has_leaves
from .._trees.walk import BYTES_PER_TREE, find_leaves
from .._typing import Data, Estimator, Floats, Ints, Labels
from ..sets import CredalSet, ProbabilityIntervals
from ._models import (
    BaseSelective,
    classifier_layers,
    inherits,
    passes_labels_on,
    predicts_most_probable,
)
from ._predictions import most_probable


class Batch:
    """What a fitted classifier makes of some rows, as a scorer receives it.

    Each part is computed when it is first read, and all share one pass over the rows.

    Parameters
    ----------
    classifier : estimator
        A fitted classifier, out of any Pipeline or search.
    X : array-like
        The rows, as ``classifier`` takes them.

    See Also
    --------
    credal_sklearn.scorers.BaseScorer : Turns a batch into scores.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from credal_sklearn.predictions import Batch
    >>> bayes = GaussianNB().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> batch = Batch(bayes, [[0], [9]])
    >>> batch.columns, batch.proba.round()
    (array([0, 1]), array([[1., 0.], [0., 1.]]))
    """

    def __init__(self, classifier: Estimator, X: Data) -> None:
        self.classifier = classifier
        self.X = X

    @lazy
    def credal(self) -> CredalSet:
        """The credal sets; single distributions for an ordinary classifier."""
        step = self.classifier
        if inherits(step, "predict_credal", BaseCredalClassifier):
            return step._build_sets(*self._summary)
        if hasattr(step, "predict_credal"):
            return step.predict_credal(self.X)
        return ProbabilityIntervals._from_points(self.proba)

    @lazy
    def proba(self) -> Floats:
        """The probabilities, of shape (n_rows, n_classes)."""
        step = self.classifier
        if inherits(step, "predict_proba", BaseCredalClassifier):
            return self.credal.center
        if "_leaves" in vars(self) and inherits(
            step, "predict_proba", RandomForestClassifier, BaggingClassifier
        ):
            return plain_proba(step, self._leaves)
        proba = np.array(forest_proba(step, self.X), dtype=float)
        with np.errstate(invalid="ignore"):
            proba /= proba.sum(axis=1, keepdims=True)
        name = f"{type(step).__name__}.predict_proba"
        return as_probabilities(proba, name, ("n_rows", "n_classes"))

    @lazy
    def columns(self) -> Ints:
        """The place of each row's label in the classifier's ``classes_``."""
        if predicts_most_probable(self.classifier):
            return most_probable(self.proba)
        return _ask_for_labels(self.classifier, self.X, self.classifier)

    @lazy
    def _summary(self) -> Arrays:
        """What a credal classifier builds its sets from."""
        return self.classifier._summarize_sets(self.X)

    @lazy
    def _leaves(self) -> Ints:
        """Where the rows end in the trees of a plain ensemble."""
        return find_leaves(self.classifier, self.X)


def classes_of(step: Estimator) -> Labels:
    """A classifier's classes, in a form that NumPy and scikit-learn both take."""
    classes = step.classes_
    is_plain = isinstance(classes, np.ndarray) and classes.dtype.kind in "biufU"
    return classes if is_plain else as_labels(classes, "classes_")


def _ask_for_labels(model: Estimator, X: Data, step: Estimator) -> Ints:
    name = f"{type(model).__name__}.predict"
    given = np.asarray(model.predict(X))
    # XGBoost's multi:softprob marks the class in a column each, if there are two.
    if len(step.classes_) > 1 and given.shape[1:] == (len(step.classes_),):
        return given.argmax(axis=1)
    # CatBoost gives a column of labels.
    labels = as_labels(as_column(given, name), name)
    columns = encode_labels(labels, classes_of(step), name)
    if (columns < 0).any():
        raise ValueError(
            f"{name} gave {labels[columns < 0][:1].tolist()[0]!r}, which is not among "
            "its classes_."
        )
    return columns


def map_batches(
    model: Estimator, X: Data, function: Callable[[Batch], Arrays]
) -> tuple[Labels, Arrays]:
    """The model's classes, and ``function`` of its batches, joined over chunks of X."""
    *wrappers, (step, X) = classifier_layers(model, X)
    # The outermost wrapper with a rule of its own is obeyed, unless it may abstain.
    given: Arrays = ()
    for wrapper, rows in reversed(wrappers):
        if isinstance(wrapper, BaseSelective):
            break
        if not passes_labels_on(wrapper):
            given = (_ask_for_labels(wrapper, rows, step),)

    def run(X: Data, *columns: Ints) -> Arrays:
        batch = Batch(step, X)
        if columns:
            (batch.columns,) = columns
        return function(batch)

    if isinstance(step, BaseCredalClassifier):
        arrays = step._map_chunks(run, X, *given)
    else:
        n_trees = len(step.estimators_) if has_leaves(step) else 0
        row_bytes = 2 * BYTES_PER_TREE * n_trees + 256 * len(step.classes_)
        n_jobs = step.n_jobs if n_trees else None
        arrays = map_chunks(run, X, *given, row_bytes=row_bytes, n_jobs=n_jobs)
    return classes_of(step), arrays
