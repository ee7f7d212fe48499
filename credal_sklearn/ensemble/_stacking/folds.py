"""The members' probabilities for rows that they have not learned from."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._utils.arrays import as_probabilities
from ..._utils.crossfit import Sample, Splits, cross_fit, fit_classifier, make_splits
from ..._utils.typing import Data, Estimator, Floats, Ints, Labels
from ..._utils.validation import as_labels, encode_labels
from ..._utils.wrappers import seeded_clone
from .members import Member

# Held-out rows that settle a handful of weights, and how many of them must lie outside
# the commonest class.
_ENOUGH_ROWS, _ENOUGH_RARER_ROWS = 10_000, 4000


class Plan(NamedTuple):
    """Which rows the members learn from, and which the pool does."""

    train: Ints  # for the members that are kept
    splits: Splits
    held_out: Ints  # the splits' held-out rows, one after another
    evidence: Floats  # of each of those; it adds up to the number of distinct ones
    by_row: bool  # whether leaving out single rows is as good as the splits
    has_groups: bool


def make_plan(
    cv: Any, sample: Sample, weights: Floats, originals: Ints, is_default: bool
) -> Plan:
    """Hold out originals only, and never from a fit on their copies.

    ``cv=None`` holds out all of them, for members that are fitted already. The
    default members learn from no copies, and take no more folds than the pool needs.
    """
    used = np.flatnonzero(weights)
    distinct = np.unique(originals[used])
    train, groups = distinct if is_default else used, sample.metadata.splitter
    by_row = cv is None or (isinstance(cv, Integral) and not groups)
    if cv is None:
        splits = [(used[:0], distinct)]
    elif by_row:
        folds = make_splits(cv, None, sample.y[distinct], {}, sample.seed)
        splits = [(train, distinct[test]) for _, test in folds]
        splits = _first_folds(splits, sample.y) if is_default else splits
    else:
        folds = make_splits(cv, sample.X, sample.y, groups, sample.seed)
        splits = [(a[np.isin(a, train)], b[np.isin(b, distinct)]) for a, b in folds]
    splits = [(a[~np.isin(originals[a], b)], b) for a, b in splits]
    splits = [(a, b) for a, b in splits if b.size and (a.size or cv is None)]
    if not splits:
        raise ValueError(
            "cv must hold out some rows and train on others, not counting copies and "
            "rows of zero weight."
        )
    held_out = np.concatenate([test for _, test in splits])
    turns = np.bincount(held_out)
    evidence = np.bincount(originals, weights)[held_out] / turns[held_out]
    evidence *= np.count_nonzero(turns) / evidence.sum()
    return Plan(train, splits, held_out, evidence, by_row, "groups" in groups)


def _first_folds(splits: Splits, y: Labels) -> Splits:
    """Keep only as many folds as it takes to hold out enough rows."""
    for n_folds in range(1, len(splits)):
        held_out = np.concatenate([test for _, test in splits[:n_folds]])
        rarer = len(held_out) - np.unique(y[held_out], return_counts=True)[1].max()
        if len(held_out) >= _ENOUGH_ROWS and rarer >= _ENOUGH_RARER_ROWS:
            return splits[:n_folds]
    return splits


def fit_member(
    member: Member,
    sample: Sample,
    plan: Plan,
    classes: Labels,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Estimator, Floats]:
    """Fit a member, and predict its probabilities for the plan's held-out rows."""
    estimator = member.estimator
    if isinstance(estimator, FrozenEstimator):
        return estimator, member_proba(estimator, sample.take(plan.held_out).X, classes)
    train = sample.take(plan.train)
    if member.holds_out:
        model = seeded_clone(estimator, train.seed)
        proba = model.fit_held_out(train.X, train.y, train.metadata.weights)
        return model, proba[np.searchsorted(plan.train, plan.held_out)]
    folds = cross_fit(
        partial(_fit_fold, estimator),
        partial(_predict_fold, classes),
        sample,
        plan.splits,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return fit_classifier(estimator, train), np.concatenate(
        [fold.output for fold in folds]
    )


def member_proba(model: Estimator, X: Data, classes: Labels) -> Floats:
    """Predict a member's probabilities, with 0 for the classes it does not know."""
    known = as_probabilities(
        model.predict_proba(X), "predict_proba", ("n_rows", "n_classes")
    )
    proba = np.zeros((len(known), len(classes)))
    proba[:, encode_labels(as_labels(model.classes_), classes)] = known
    return proba


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Name the member under any error's message."""
    try:
        yield
    except Exception as error:
        error.add_note(f"This comes from the stack's member {name!r}.")
        raise


def _fit_fold(estimator: Estimator, train: Sample) -> Any:
    """Fit a member on a fold, or return the only label that the fold has."""
    labels = np.unique(train.y)
    return fit_classifier(estimator, train) if len(labels) > 1 else labels


def _predict_fold(classes: Labels, model: Any, test: Sample) -> Floats:
    if isinstance(model, np.ndarray):
        return np.tile(classes == model, (len(test.y), 1)).astype(float)
    return member_proba(model, test.X, classes)
