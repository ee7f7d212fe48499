"""The usual range of each column of X, for naming the one that makes a row strange.

Ranges are those of X as the user gives it, before any Pipeline renames or rescales it.
"""

from typing import Any, TypedDict

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from .._utils.arrays import blocks
from .._utils.inputs import column_names
from .._utils.rows import count_rows, take_columns, take_rows
from .._utils.typing import Bools, Data, Estimator, Floats, Ints
from .._utils.wrappers import nesting, thaw

_MIN_ROWS, _MAX_ROWS = 20, 10_000
_TAIL = 0.01


class Ranges(TypedDict):
    """The columns' ranges, as they are stored in a fitted model; all of shape (c,)."""

    columns: Ints  # the numeric columns that reach the classifier
    low: Floats
    high: Floats
    spread: Floats
    complete: Bools


def fit_ranges(model: Estimator, X: Data) -> Ranges | None:
    """Where all but the outer hundredths lie; for sparse columns, where all do."""
    X = np.array(X, dtype=object) if isinstance(X, list) else X
    if len(X.shape) != 2 or X.shape[0] < _MIN_ROWS:
        return None
    columns = np.delete(np.arange(X.shape[1]), _dropped_columns(model, X))
    if issparse(X):
        table = X[:, columns].astype(float)
        low, high = min_max_axis(table, axis=0, ignore_nan=True)
        spread = np.sqrt(mean_variance_axis(table, axis=0)[1])
        complete: Any = np.ones(len(columns), dtype=bool)
    else:
        rows = np.linspace(0, len(X) - 1, min(len(X), _MAX_ROWS)).astype(int)
        table = _read_numbers(take_rows(X, rows), columns)
        table[np.isinf(table)] = np.nan
        has_numbers = ~np.isnan(table).all(axis=0)
        if not has_numbers.any():
            return None
        columns, table = columns[has_numbers], table[:, has_numbers]
        low = np.nanquantile(table, _TAIL, axis=0, method="lower")
        high = np.nanquantile(table, 1 - _TAIL, axis=0, method="higher")
        spread, complete = np.nanstd(table, axis=0), ~np.isnan(table).any(axis=0)
    return Ranges(columns=columns, low=low, high=high, spread=spread, complete=complete)


def farthest_values(ranges: Ranges, X: Data) -> tuple[Ints, Floats]:
    """For each row, which of the ranges it is farthest from, or -1, and its value."""
    places, values = np.empty(count_rows(X), dtype=int), np.empty(count_rows(X))
    for rows in blocks(len(places), len(ranges["columns"])):
        table = _read_numbers(take_rows(X, rows), ranges["columns"])
        beyond = np.maximum(ranges["low"] - table, table - ranges["high"])
        # As in novelty, a new gap counts one standard deviation, and any departure
        # from a constant column ten.
        gaps = 10 * np.sign(beyond)
        np.divide(beyond, ranges["spread"], out=gaps, where=ranges["spread"] > 0)
        gaps = np.where(np.isnan(table), ranges["complete"], gaps)
        worst = gaps.argmax(axis=1)
        values[rows] = table[np.arange(len(table)), worst]
        places[rows] = np.where(gaps.max(axis=1) > 0, worst, -1)
    return places, values


def _read_numbers(X: Data, columns: Ints) -> Floats:
    """Some columns as floats; NaN for all of a column that is not of numbers."""
    if issparse(X):
        return X[:, columns].toarray().astype(float)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X[:, columns].astype(float)
    table = np.full((count_rows(X), len(columns)), np.nan)
    for place, column in enumerate(columns):
        values = np.asarray(take_columns(X, np.array([column]))).ravel()
        if values.dtype == object:
            values = np.array(
                [v if isinstance(v, int | float) else np.nan for v in values]
            )
        if values.dtype.kind in "biuf":
            table[:, place] = values
    return table


def _dropped_columns(model: Estimator, X: Data) -> list[int]:
    """Those that a Pipeline's first step leaves out; an identifier is always odd."""
    step = next((m for m in nesting(model) if isinstance(m, Pipeline)), None)
    while isinstance(step, Pipeline):
        step = thaw(step.steps[0][1])
    if isinstance(step, SelectorMixin):
        return np.flatnonzero(~step.get_support()).tolist()
    if not isinstance(step, ColumnTransformer):
        return []
    names, used = column_names(X) or [], np.zeros(X.shape[1], dtype=bool)
    for _, transformer, keys in step.transformers_:
        if not (isinstance(transformer, str) and transformer == "drop"):
            used[_positions(keys, names)] = True
    return np.flatnonzero(~used).tolist()


def _positions(keys: Any, names: list[str]) -> Any:
    """A ColumnTransformer's choice of columns, as an index."""
    if isinstance(keys, slice):
        start, stop = keys.start, keys.stop
        start = names.index(start) if isinstance(start, str) else start
        return slice(start, names.index(stop) + 1 if isinstance(stop, str) else stop)
    keys = np.atleast_1d(keys).tolist()
    return [names.index(key) if isinstance(key, str) else key for key in keys]
