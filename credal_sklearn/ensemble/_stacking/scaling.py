"""Columns on one scale, whatever their units and tails."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._numeric.arrays import blocks
from ..._ridge import (
    Scaling,
    dense_columns,
    fit_scaling,
    fullest_columns,
    standardize,
)
from ..._typing import Floats, Labels

N_SCALING = 5000  # The most rows that scale the columns.


def separations(X: Floats, y: Labels, weights: Floats) -> Floats:
    """For each column, the share of its variance that lies between the classes."""
    classes, truth = np.unique(y, return_inverse=True)
    scaling = robust_scaling(thin(X), 0)
    sums, squares = np.zeros((len(classes), X.shape[1])), np.zeros(X.shape[1])
    for rows in blocks(*X.shape):
        values = squash(scaling, X[rows])
        sums += (
            (truth[rows] == np.arange(len(classes))[:, None]) * weights[rows] @ values
        )
        squares += weights[rows] @ values**2
    common = sums.sum(axis=0) ** 2 / weights.sum()
    between = (1 / np.bincount(truth, weights)) @ sums**2 - common
    return between / np.maximum(squares - common, 1e-9 * weights.sum())


def thin(X: Floats) -> Floats:
    """Evenly spaced rows, enough to scale the columns."""
    return X[:: len(X) // N_SCALING + 1]


def robust_scaling(table: Any, n_indicators: int) -> Scaling:
    """Means and spreads that the outer percent of values cannot move."""
    is_sparse = sparse.issparse(table)
    columns = fullest_columns(table) if is_sparse else np.arange(table.shape[1])
    values = dense_columns(table, columns)
    ordered, last = np.sort(values, axis=0), np.isfinite(values).sum(axis=0) - 1
    cut = np.where(last >= 10, last // 100 + 1, 0)
    low, high = np.take_along_axis(ordered, np.array([cut, last - cut]), axis=0)
    # A column that is nearly always the same has nothing but its tails.
    trimmed = np.where(high > low, np.clip(values, low, high), values)
    scaling = fit_scaling(trimmed, columns)
    # Thus a categorical column counts like one number, however many levels it has.
    scaling["scale"][:n_indicators] = 1
    return scaling


def squash(scaling: Scaling, table: Any) -> Floats:
    """Standard scores, which grow only as their logarithm far from the mean."""
    return np.arcsinh(standardize(scaling, table, clip=100.0))
