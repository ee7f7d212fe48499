"""Fitting a classifier and its uncertainty, and scoring rows that neither has seen."""

import warnings
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._crossfit import Sample, fit_classifier
from .._leaks.frozen import find_leak
from .._utils.metadata import Metadata
from .._utils.rows import take_rows
from .._utils.splits import Splits, make_splits
from .._utils.typing import Data, Estimator, Floats, Ints, Labels, Seed
from .._utils.validation import check_weights, encode_labels
from ..scorers import (
    fit_scorer,
    learns_from_rows,
    or_default,
    predict_with_scorer,
)
from ._policies import Calibration

Pair: TypeAlias = tuple[Estimator, Estimator]

# The refitted model is more certain than those of the folds; with many, only a little.
_N_FOLDS = 10
_RISK_HOLDOUT = 0.3


class Task(NamedTuple):
    """An unfitted classifier and scorer, and what to fit them on."""

    estimator: Estimator | None
    scorer: Estimator
    X: Data
    y: Labels
    metadata: Metadata
    seed: Seed


def fit_pair(task: Task) -> Pair:
    """Fit the classifier, and then the scorer for it."""
    sample = Sample(task.X, task.y, task.metadata, task.seed)
    model = fit_classifier(or_default(task.estimator), sample)
    return model, fit_scorer(task.scorer, model, sample)


def fit_and_hold_out(
    task: Task, cv: Any, classes: Labels, promised: bool, n_jobs: int | None
) -> tuple[Pair, Calibration]:
    """The pair to keep, and held-out scores; ``promised`` if they back a guarantee."""
    splits = _choose_splits(task, cv, promised)
    keep = len(splits) == 1
    # Each fold has a copy of the seed, so that none depends on those before it.
    folds = Parallel(1 if keep else n_jobs)(
        delayed(_run_fold)(task._replace(seed=clone(task.seed, safe=False)), *s, keep)
        for s in splits
    )
    pairs, labels, scores = zip(*folds, strict=True)
    pair = pairs[0] if keep else fit_pair(task)
    rows = np.concatenate([test for _, test in splits])
    if find_leak(pair[0], task.X, task.y, rows):
        problem = (
            "the frozen trees were grown on the calibration rows. Give other rows."
        )
        if promised:
            raise ValueError(f"risk cannot be promised: {problem}")
        warnings.warn(
            f"The threshold is unreliable: {problem}", UserWarning, stacklevel=4
        )
    predicted = np.concatenate(labels)
    return pair, Calibration(
        predicted != task.y[rows],
        np.concatenate(scores),
        check_weights(task.metadata.weights, len(task.y))[rows],
        encode_labels(predicted, classes),
        len(task.y),
    )


def _choose_splits(task: Task, cv: Any, promised: bool) -> Splits:
    estimator, scorer, X, y, metadata, seed = task
    is_frozen = isinstance(estimator, FrozenEstimator)
    if cv is None and is_frozen and not learns_from_rows(scorer, estimator):
        splits: Splits = [(np.arange(len(y)), np.arange(len(y)))]
    else:
        default = _RISK_HOLDOUT if promised else _N_FOLDS
        splits = make_splits(
            default if cv is None else cv, X, y, metadata.splitter, seed
        )
    if not promised:
        return splits
    if len(splits) > 1:
        raise ValueError(
            f"risk cannot be promised with cv={cv!r}: after several splits the model "
            "is refitted, and the guarantee holds only for the model that was "
            "calibrated. Use a fraction or a single split."
        )
    ((train, test),) = splits
    if "groups" in metadata.splitter:  # Rows of one group are not independent.
        test = check_random_state(seed).permutation(test)
        groups = np.asarray(metadata.splitter["groups"])[test]
        test = test[np.unique(groups, return_index=True)[1]]
    return [(train, test)]


def _run_fold(
    task: Task, train: Ints, test: Ints, keep: bool
) -> tuple[Pair | None, Labels, Floats]:
    """Fit on some rows and score others; return the fitted pair only if ``keep``."""
    X, metadata = take_rows(task.X, train), task.metadata.take(train)
    pair = fit_pair(task._replace(X=X, y=task.y[train], metadata=metadata))
    found = predict_with_scorer(*pair, take_rows(task.X, test))
    return pair if keep else None, found.labels, found.uncertainty
