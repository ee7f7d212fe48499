"""Second opinions: two smooth classifiers, which err in other places than trees do.

Both are ridge regressions on the class indicators, because those give each training
row's leave-one-out prediction in closed form.
"""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_random_state

from ._utils.arrays import blocks, dot
from ._utils.rows import count_rows
from ._utils.typing import Data, Floats, Ints, Seed

_MAX_COLUMNS = 256
_N_LANDMARKS = 200
_CLIP = 5.0  # standard deviations
_KERNEL_PENALTY = 0.03


class Opinions(TypedDict):
    """The two regressions, as they are stored in a fitted scorer."""

    columns: Ints  # (d,): the columns of X in use
    mean: Floats  # (d,)
    scale: Floats  # (d,)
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
    # A wide table is usually a sparse one, whose fullest columns say the most.
    filled = np.asarray((table != 0).sum(axis=0)).ravel()
    columns = np.sort(np.argsort(-filled, kind="stable")[:_MAX_COLUMNS])
    used = np.flatnonzero(weights)
    sample = check_random_state(random_state).permutation(used)[:10_000]
    values = np.ma.masked_invalid(_dense(table[sample], columns))
    spread = values.std(axis=0).filled(0)
    varies = values.max(axis=0).filled(0) > values.min(axis=0).filled(0)
    model = Opinions(
        columns=columns,
        mean=values.mean(axis=0).filled(0),
        scale=np.where(varies, spread, np.inf),
        landmarks=np.empty(0),
        coefs=[],
    )
    model["landmarks"] = _standardize(model, table[sample[:_N_LANDMARKS]])

    weights = weights / weights[used].mean()
    targets = (truth[:, None] == np.arange(n_classes)).astype(float)
    sizes = len(columns) + 1, len(model["landmarks"]) + 1
    penalties = len(columns), _KERNEL_PENALTY
    grams = [
        np.diag([p] * (n - 1) + [1e-2]) for n, p in zip(sizes, penalties, strict=True)
    ]
    moments = [np.zeros((n, n_classes)) for n in sizes]
    for rows, which, basis in _bases(model, table):
        weighted = basis.T * weights[rows]
        grams[which] += weighted @ basis
        moments[which] += weighted @ targets[rows]
    inverses = [np.linalg.inv(gram) for gram in grams]
    model["coefs"] = [a @ b for a, b in zip(inverses, moments, strict=True)]

    scores = np.empty((len(truth), 2, n_classes))
    for rows, which, basis in _bases(model, table):
        leverage = (weights[rows] * dot(basis @ inverses[which], basis))[:, None]
        fitted = basis @ model["coefs"][which]
        scores[rows, which] = (fitted - leverage * targets[rows]) / (1 - leverage)
    return model, scores


def predict_opinions(model: Opinions | None, X: Data) -> Floats:
    """The class scores of both regressions, of shape (n, 2, K)."""
    if model is None:
        return np.empty((count_rows(X), 0, 0))
    table = _as_table(X)
    scores = np.empty((table.shape[0], 2, model["coefs"][0].shape[1]))
    for rows, which, basis in _bases(model, table):
        scores[rows, which] = _times(basis, model["coefs"][which])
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


def _dense(table: Any, columns: Ints) -> Floats:
    values = table[:, columns]
    return (values.toarray() if sparse.issparse(values) else values).astype(
        float, order="C"
    )


def _standardize(model: Opinions, table: Any) -> Floats:
    centered = np.nan_to_num(
        _dense(table, model["columns"]) - model["mean"], posinf=1e38, neginf=-1e38
    )
    return np.clip(centered / model["scale"], -_CLIP, _CLIP)


def _times(rows: Floats, matrix: Floats) -> Floats:
    """``rows @ matrix`` row by row, so that rounding does not depend on the batch."""
    return np.matmul(rows[:, None, :], matrix)[:, 0]


def _bases(model: Opinions, table: Any) -> Iterator[tuple[slice, int, Floats]]:
    """For each block of rows, the inputs of the linear and of the kernel regression."""
    landmarks = model["landmarks"]
    for rows in blocks(table.shape[0], _MAX_COLUMNS):
        values = _standardize(model, table[rows])
        squares = dot(values, values)[:, None] + dot(landmarks, landmarks)
        distances = squares - 2 * _times(values, landmarks.T)
        similarities = np.exp(-distances / (2 * values.shape[1]))
        for which, basis in enumerate((values, similarities)):
            yield rows, which, np.column_stack([basis, np.ones(len(basis))])
