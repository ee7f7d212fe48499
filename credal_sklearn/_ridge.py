"""Ridge regression with leave-one-out scores in closed form, and its inputs' scale."""

from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np
from scipy import linalg, sparse

from ._numeric.arrays import dot
from ._typing import Floats, Ints

MAX_COLUMNS = 256
_CLIP = 5.0  # standard deviations
_INTERCEPT_PENALTY = 0.01


class Scaling(TypedDict):
    """How a table's columns are standardised."""

    columns: Ints  # (d,): the columns of X in use
    mean: Floats  # (d,)
    scale: Floats  # (d,): infinite for a constant column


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
        weighted = with_intercept(basis) * roots
        gram += weighted.T @ weighted
        moments += weighted.T @ (targets[rows] * roots)
    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True)
    coef = linalg.cho_solve((factor, True), moments)

    scores = np.empty(targets.shape)
    for rows, basis in bases():
        basis = with_intercept(basis)
        whitened = linalg.solve_triangular(factor, basis.T, lower=True).T
        # Under an enormous weight, rounding could take a leverage to 1.
        leverage = np.minimum(weights[rows] * dot(whitened, whitened), 1 - 1e-12)
        fitted = basis @ coef - leverage[:, None] * targets[rows]
        scores[rows] = fitted / (1 - leverage[:, None])
    return coef, scores


def fullest_columns(table: Any, limit: int = MAX_COLUMNS) -> Ints:
    """The columns to keep of a wide table, which is usually a sparse one."""
    filled = np.asarray((table != 0).sum(axis=0)).ravel()
    return np.sort(np.argsort(-filled, kind="stable")[:limit])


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


def times(rows: Floats, matrix: Floats) -> Floats:
    """``rows @ matrix`` row by row, so that rounding does not depend on the batch."""
    return np.matmul(rows[:, None, :], matrix)[:, 0]


def with_intercept(basis: Floats) -> Floats:
    return np.column_stack([basis, np.ones(len(basis))])
