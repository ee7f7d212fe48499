"""What a ``cv`` parameter stands for: rows to train on, and rows to hold out."""

from math import ceil
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from .._inputs.segments import as_segments, group_segments
from .._inputs.validation import check_number
from .._typing import Data, Ints, Labels, Seed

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


def random_holdout(units: Ints, fraction: float, random_state: Seed) -> Splits:
    """One split that ignores the labels, so the held-out rows are a plain sample.

    Rows that share a unit, which are numbered from 0, stay together.
    """
    check_number(fraction, "cv, as a fraction,", "(0, 1)")
    n_units = int(units.max()) + 1
    n_held_out = ceil(round(fraction * n_units, 9))
    if n_held_out >= n_units:
        what = f"n_samples={n_units}" if n_units == len(units) else f"{n_units} groups"
        raise ValueError(f"Holding out {fraction:g} of {what} leaves none to train on.")
    chosen = check_random_state(random_state).permutation(n_units)[:n_held_out]
    return [_split(len(units), np.flatnonzero(np.isin(units, chosen)))]


def stratified_holdout(y: Labels, fraction: float, random_state: Seed) -> Splits:
    """One split with that fraction of each class, but never the whole of one."""
    check_number(fraction, "cv, as a fraction,", "(0, 1)")
    rows = _shuffle_by_class(y, random_state)
    counts = np.unique(y[rows], return_counts=True)[1]
    shares = np.minimum(np.ceil((fraction * counts).round(9)), counts - 1)
    ranks = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    return [_split(len(y), rows[ranks < np.repeat(shares, counts)])]


def code_groups(groups: ArrayLike, n_rows: int) -> Ints:
    """Number the groups from 0."""
    codes = group_segments(as_segments(groups, "groups"))[1]
    if len(codes) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: y has {n_rows}, and groups has "
            f"{len(codes)}."
        )
    return codes


def one_of_each(units: Ints, order: Ints) -> Ints:
    """For each unit, such as a group, the row of it that comes first in ``order``."""
    return order[np.unique(units[order], return_index=True)[1]]


def _group_folds(codes: Ints, n_folds: int, random_state: Seed) -> Splits:
    if not codes.any():
        raise ValueError("No group can be held out: groups holds only one.")
    folds = check_random_state(random_state).permutation(codes.max() + 1) % n_folds
    return [
        _split(len(codes), np.flatnonzero(folds[codes] == fold))
        for fold in np.unique(folds)
    ]


def make_splits(
    cv: Any, X: Data, y: Labels, split_params: dict[str, Any], random_state: Seed
) -> Splits:
    """Resolve a fraction, a number of folds, a splitter or a list of splits.

    A fraction or a number keeps the rows of a group together.
    """
    groups = split_params.get("groups")
    codes = None if groups is None else code_groups(groups, len(y))
    if isinstance(cv, Integral):
        check_number(cv, "cv, as a number of folds,", "[2, inf)")
        if codes is None:
            return stratified_folds(y, int(cv), random_state)
        return _group_folds(codes, int(cv), random_state)
    if isinstance(cv, Real):
        units = np.arange(len(y)) if codes is None else codes
        return random_holdout(units, float(cv), random_state)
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
