"""Second opinions: two smooth classifiers, which err in other places than trees do.

Both are ridge regressions on the class indicators, because those give each training
row's leave-one-out prediction in closed form.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state

from .._inputs.rows import count_rows
from .._numeric.arrays import blocks, dot
from .._ridge import (
    MAX_COLUMNS,
    Scaling,
    dense_columns,
    fit_ridge,
    fit_scaling,
    fullest_columns,
    standardize,
    times,
    with_intercept,
)
from .._typing import Data, Floats, Ints, Seed

_N_LANDMARKS = 200
_KERNEL_PENALTY = 0.03


class Opinions(Scaling):
    """The two regressions, as they are stored in a fitted scorer."""

    landmarks: Floats  # (L, d): standardised training rows
    coefs: list[Floats]  # (d + 1, K) and (L + 1, K)


def fit_opinions(
    X: Data, truth: Ints, n_classes: int, weights: Floats, random_state: Seed
) -> tuple[Opinions | None, Floats]:
    """Fit both, and return their leave-one-out class scores, of shape (n, 2, K).

    An X that is not a table of numbers gets no second opinion.
    """
    if not _is_numeric(X):
        return None, np.empty((len(truth), 0, n_classes))
    table = _as_table(X)
    used = np.flatnonzero(weights)
    sample = check_random_state(random_state).permutation(used)[:10_000]
    columns = fullest_columns(table)
    scaling = fit_scaling(dense_columns(table[sample], columns), columns)
    landmarks = standardize(scaling, table[sample[:_N_LANDMARKS]])
    model = Opinions(**scaling, landmarks=landmarks, coefs=[])

    weights = weights / weights[used].mean()
    targets = (truth[:, None] == np.arange(n_classes)).astype(float)
    penalties = (
        len(columns) * np.eye(len(columns)),
        _KERNEL_PENALTY * np.eye(len(landmarks)),
    )
    scores = np.empty((len(truth), 2, n_classes))
    for which, penalty in enumerate(penalties):
        bases = partial(_bases, model, table, which)
        coef, scores[:, which] = fit_ridge(bases, targets, weights, penalty)
        model["coefs"].append(coef)
    return model, scores


def predict_opinions(model: Opinions | None, X: Data) -> Floats:
    """The class scores of both regressions, of shape (n, 2, K)."""
    if model is None:
        return np.empty((count_rows(X), 0, 0))
    table = _as_table(X)
    scores = np.empty((table.shape[0], 2, model["coefs"][0].shape[1]))
    for which, coef in enumerate(model["coefs"]):
        for rows, basis in _bases(model, table, which):
            scores[rows, which] = times(with_intercept(basis), coef)
    return scores


def _is_numeric(X: Data) -> bool:
    """Whether X is a table without text, even text that reads as a number."""
    try:
        _as_table(X)
    except (TypeError, ValueError):
        return False
    given = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
    return given.dtype.kind in "biuf" or not any(isinstance(v, str) for v in given.flat)


def _as_table(X: Data) -> Any:
    return check_array(
        X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False
    )


def _bases(model: Opinions, table: Any, which: int) -> Iterator[tuple[slice, Floats]]:
    """For each block of rows, the inputs of the linear (0) or kernel (1) regression."""
    landmarks = model["landmarks"]
    for rows in blocks(table.shape[0], MAX_COLUMNS):
        values = standardize(model, table[rows])
        if which:
            squares = dot(values, values)[:, None] + dot(landmarks, landmarks)
            distances = squares - 2 * times(values, landmarks.T)
            values = np.exp(-distances / (2 * values.shape[1]))
        yield rows, values
