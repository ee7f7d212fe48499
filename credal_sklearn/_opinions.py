"""Second opinions: two smooth classifiers, which err in other places than trees do.

Both are ridge regressions on the class indicators, because those give each training
row's leave-one-out prediction in closed form. The stacked classifier's kernel members
are made of the same parts.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypedDict

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import check_array, check_random_state

from ._utils.arrays import blocks, dot
from ._utils.rows import count_rows
from ._utils.typing import Data, Floats, Ints, Seed

_MAX_COLUMNS = 256
_N_LANDMARKS = 200
_CLIP = 5.0  # standard deviations
_KERNEL_PENALTY = 0.03
_INTERCEPT_PENALTY = 0.01


class Scaling(TypedDict):
    """How a table's columns are standardised."""

    columns: Ints  # (d,): the columns of X in use
    mean: Floats  # (d,)
    scale: Floats  # (d,): infinite for a constant column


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
            scores[rows, which] = _times(_with_intercept(basis), coef)
    return scores


def fit_ridge(
    bases: Callable[[], Iterator[tuple[slice, Floats]]],
    targets: Floats,
    weights: Floats,
    penalty: Floats,
) -> tuple[Floats, Floats]:
    """The (L + 1, K) coefficients, intercepts last, and (n, K) leave-one-out scores.

    ``bases()`` yields blocks of rows and their L inputs; ``penalty`` is (L, L).
    """
    gram = linalg.block_diag(penalty, _INTERCEPT_PENALTY)
    moments = np.zeros((len(gram), targets.shape[1]))
    for rows, basis in bases():
        roots = np.sqrt(weights[rows, None])
        weighted = _with_intercept(basis) * roots
        gram += weighted.T @ weighted
        moments += weighted.T @ (targets[rows] * roots)
    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True)
    coef = linalg.cho_solve((factor, True), moments)

    scores = np.empty(targets.shape)
    for rows, basis in bases():
        basis = _with_intercept(basis)
        whitened = linalg.solve_triangular(factor, basis.T, lower=True).T
        # Under an enormous weight, rounding could take a leverage to 1.
        leverage = np.minimum(weights[rows] * dot(whitened, whitened), 1 - 1e-12)
        fitted = basis @ coef - leverage[:, None] * targets[rows]
        scores[rows] = fitted / (1 - leverage[:, None])
    return coef, scores


def fullest_columns(table: Any) -> Ints:
    """The columns to keep of a wide table, which is usually a sparse one."""
    filled = np.asarray((table != 0).sum(axis=0)).ravel()
    return np.sort(np.argsort(-filled, kind="stable")[:_MAX_COLUMNS])


def fit_scaling(values: Floats, columns: Ints) -> Scaling:
    """The means and spreads of ``values``, which are these columns of a table."""
    known = np.ma.masked_invalid(values)
    varies = known.max(axis=0).filled(0) > known.min(axis=0).filled(0)
    scale = np.where(varies, known.std(axis=0).filled(0), np.inf)
    return Scaling(columns=columns, mean=known.mean(axis=0).filled(0), scale=scale)


def standardize(scaling: Scaling, table: Any, clip: float = _CLIP) -> Floats:
    """Dense standard scores, with 0 for a missing value."""
    values = dense_columns(table, scaling["columns"])
    centered = np.nan_to_num(values - scaling["mean"], posinf=1e38, neginf=-1e38)
    return np.clip(centered / scaling["scale"], -clip, clip)


def dense_columns(table: Any, columns: Ints) -> Floats:
    """Some columns of a dense or sparse table, as an array."""
    values = table[:, columns]
    return (values.toarray() if sparse.issparse(values) else values).astype(
        float, order="C"
    )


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


def _times(rows: Floats, matrix: Floats) -> Floats:
    """``rows @ matrix`` row by row, so that rounding does not depend on the batch."""
    return np.matmul(rows[:, None, :], matrix)[:, 0]


def _with_intercept(basis: Floats) -> Floats:
    return np.column_stack([basis, np.ones(len(basis))])


def _bases(model: Opinions, table: Any, which: int) -> Iterator[tuple[slice, Floats]]:
    """For each block of rows, the inputs of the linear (0) or kernel (1) regression."""
    landmarks = model["landmarks"]
    for rows in blocks(table.shape[0], _MAX_COLUMNS):
        values = standardize(model, table[rows])
        if which:
            squares = dot(values, values)[:, None] + dot(landmarks, landmarks)
            distances = squares - 2 * _times(values, landmarks.T)
            values = np.exp(-distances / (2 * values.shape[1]))
        yield rows, values
