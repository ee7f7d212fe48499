"""The one loop that fits on some rows and predicts those that were left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from ._inputs.rows import take_rows
from ._meta.cloning import seeded_clone
from ._meta.metadata import Metadata
from ._meta.relabel import ConsecutiveLabels, needs_ranks
from ._meta.splits import Splits
from ._typing import Data, Estimator, Ints, Labels, Seed

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    """Labelled rows, with all else that a fit on them needs."""

    X: Data
    y: Labels
    metadata: Metadata
    seed: Seed
    # Where these rows stand in the sample that they were taken from.
    rows: Any = field(default_factory=lambda: slice(None))

    def take(self, rows: Ints) -> "Sample":
        """Some of the rows, with a copy of the seed: no fold depends on another."""
        X, seed = take_rows(self.X, rows), clone(self.seed, safe=False)
        return Sample(X, self.y[rows], self.metadata.take(rows), seed, rows)


class Fold(NamedTuple, Generic[T]):
    """What one split gave; ``model`` is None unless it was to be kept."""

    model: Any
    rows: Ints
    output: T


def cross_fit(
    fit: Callable[[Sample], Any],
    predict: Callable[[Any, Sample], T],
    sample: Sample,
    splits: Splits,
    *,
    keep: bool = False,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> list[Fold[T]]:
    """``predict(fit(training rows), held-out rows)`` for each split.

    With ``verbose``, joblib reports each split as it is done.
    """
    return list(iter_folds(fit, predict, sample, splits, keep, n_jobs, verbose))


def iter_folds(
    fit: Callable[[Sample], Any],
    predict: Callable[[Any, Sample], T],
    sample: Sample,
    splits: Splits,
    keep: bool = False,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> Iterator[Fold[T]]:
    """The folds of `cross_fit`, as they are done."""
    n_jobs = n_jobs if len(splits) > 1 else 1
    verbose = verbose + 10 if verbose else 0  # Up to 10, joblib skips most folds.
    return Parallel(n_jobs, return_as="generator", verbose=verbose)(
        delayed(_run_fold)(fit, predict, sample, train, test, keep)
        for train, test in splits
    )


def _run_fold(
    fit: Callable[[Sample], Any],
    predict: Callable[[Any, Sample], T],
    sample: Sample,
    train: Ints,
    test: Ints,
    keep: bool,
) -> Fold[T]:
    model = fit(sample.take(train))
    return Fold(model if keep else None, test, predict(model, sample.take(test)))


def held_out_rows(folds: list[Fold[Any]]) -> Ints:
    """The rows that the folds' outputs are for, one after another."""
    return np.concatenate([fold.rows for fold in folds])


def fit_classifier(estimator: Estimator, sample: Sample) -> Estimator:
    """Fit a seeded copy of a classifier; a frozen one stays as it is."""
    model = seeded_clone(estimator, sample.seed)
    try:
        model.fit(sample.X, sample.y, **sample.metadata.estimator)
    except ValueError as error:
        if not needs_ranks(model, error):
            raise
        model = ConsecutiveLabels(seeded_clone(estimator, sample.seed))
        model.fit(sample.X, sample.y, **sample.metadata.estimator)
    # Some learn whether they have probabilities only by being fitted.
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"estimator must be a classifier with predict_proba; got {estimator!r}. "
            "CalibratedClassifierCV gives probabilities to a classifier without them."
        )
    return model
