"""What a ``cv`` parameter stands for: rows to train on, and rows to hold out."""

from math import ceil
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from .typing import Data, Ints, Labels, Seed
from .validation import check_number

Splits: TypeAlias = list[tuple[Ints, Ints]]


def _shuffle_by_class(y: Labels, random_state: Seed) -> Ints:
    """The rows that can be held out, grouped by class and shuffled within it.

    The only row of a class is not among them: every model should know every class.
    """
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rows = check_random_state(random_state).permutation(len(y))
    rows = rows[counts[codes[rows]] > 1]
    if not rows.size:
        raise ValueError(
            f"No row can be held out of n_samples={len(y)}: every class has only one."
        )
    return rows[np.argsort(codes[rows], kind="stable")]


def _split(n_rows: int, held_out: Ints) -> tuple[Ints, Ints]:
    return np.delete(np.arange(n_rows), held_out), np.sort(held_out)


def stratified_folds(y: Labels, n_folds: int, random_state: Seed) -> Splits:
    """Shuffled, stratified folds that, unlike scikit-learn's, accept rare classes."""
    rows = _shuffle_by_class(y, random_state)
    return [_split(len(y), rows[i::n_folds]) for i in range(min(n_folds, len(rows)))]


def random_holdout(n_rows: int, fraction: float, random_state: Seed) -> Splits:
    """One split that ignores the labels, so the held-out rows are a plain sample."""
    n_held_out = ceil(round(fraction * n_rows, 9))
    if n_held_out >= n_rows:
        raise ValueError(
            f"Holding out {fraction:g} of n_samples={n_rows} leaves none to train on."
        )
    rows = check_random_state(random_state).permutation(n_rows)
    return [_split(n_rows, rows[:n_held_out])]


def make_splits(
    cv: Any, X: Data, y: Labels, split_params: dict[str, Any], random_state: Seed
) -> Splits:
    """Resolve a fraction, a number of folds, a splitter or a list of splits."""
    if split_params and not hasattr(cv, "split"):
        raise ValueError(
            f"groups needs a splitter such as GroupKFold as cv; got {cv!r}."
        )
    if isinstance(cv, Integral):
        check_number(cv, "cv, as a number of folds,", "[2, inf)")
        return stratified_folds(y, int(cv), random_state)
    if isinstance(cv, Real):
        check_number(cv, "cv, as a fraction,", "(0, 1)")
        return random_holdout(len(y), float(cv), random_state)
    rows = np.arange(len(y))
    splitter = check_cv(cv, y, classifier=True)
    splits = [(rows[a], rows[b]) for a, b in splitter.split(X, y, **split_params)]
    if not splits:
        raise ValueError("cv yields no split. A generator can be used only once.")
    if any(np.intersect1d(train, test).size for train, test in splits):
        raise ValueError("cv must hold out rows that it does not also train on.")
    if any(len(np.unique(test)) < len(test) for _, test in splits):
        raise ValueError("cv must not hold out a row twice in one split.")
    return splits
