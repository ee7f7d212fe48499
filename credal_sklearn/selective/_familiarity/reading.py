"""The columns that reach the classifier, as numbers and as codes of categories."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import Any, NamedTuple, TypedDict

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from ..._utils.encoder import find_unseen, is_categorical, name_categories, read_numbers
from ..._utils.frames import Column, as_table, column_names, is_matrix, read_columns
from ..._utils.ridge import dense_columns, fullest_columns
from ..._utils.typing import Bools, Data, Estimator, Floats, Ints
from ..._utils.wrappers import nesting, thaw

_MAX_SPARSE_COLUMNS = 1024
_MAX_LEVELS = 1000
UNKNOWN = -1  # The code of a category that is not among the stored levels.


class Layout(TypedDict):
    """What to read of a table."""

    n_columns: int
    names: list[str] | None
    numeric: Ints  # (c,): positions
    untyped: Bools  # (c,): whether it came as Python objects
    categorical: Ints  # (t,): positions
    levels: list[list[str]]  # for each of those, its commonest categories


class Rows(NamedTuple):
    """Rows as they have been read."""

    numbers: Floats  # (n, c)
    codes: Ints  # (n, t)

    def take(self, rows: Ints | Bools) -> "Rows":
        return Rows(self.numbers[rows], self.codes[rows])


def check_table(X: Data) -> Data:
    """X as `as_table` gives it, unless it is no table."""
    shape = X.shape if hasattr(X, "shape") else np.array(X, dtype=object).shape
    if len(shape) != 2:
        raise ValueError(
            f"novelty needs a table of rows and columns; got X of shape {shape}. "
            "Reshape your data if it is one row or column. Turn texts or images into "
            "columns of numbers before they are given as X."
        )
    return as_table(X)


def is_too_wide(table: Data) -> bool:
    """Whether only the fullest of its columns are read."""
    return issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS


def fit_layout(model: Estimator, table: Data) -> Layout:
    """Sort the columns into numbers and categories. Times are neither."""
    numeric, categorical = used_columns(model, table), []
    columns = [] if is_matrix(table) else read_columns(table)
    if is_too_wide(table):
        numeric = numeric[fullest_columns(table[:, numeric], _MAX_SPARSE_COLUMNS)]
    elif columns:
        # Every later row would lie beyond the training rows' dates.
        used = [j for j in numeric if not _holds_times(columns[j])]
        categorical = [j for j in used if is_categorical(columns[j])]
        numeric = np.setdiff1d(used, categorical).astype(int)
    if not len(numeric) + len(categorical):
        raise ValueError("novelty needs a column of numbers or categories; X has none.")
    counts = [Counter(name_categories(columns[j])) for j in categorical]
    return Layout(
        n_columns=table.shape[1],
        names=column_names(table),
        numeric=numeric,
        untyped=np.array(
            [bool(columns) and columns[j].dtype == "object" for j in numeric], bool
        ),
        categorical=np.array(categorical, dtype=int),
        levels=[[name for name, _ in c.most_common(_MAX_LEVELS)] for c in counts],
    )


def read_table(layout: Layout, table: Data) -> Rows:
    """The numbers and the codes of a result of `check_table`."""
    places = _locate(layout, table, layout["numeric"])
    if len(places) == table.shape[1] and hasattr(table, "columns"):
        # Taking a frame's columns one by one would be most of the cost of a row.
        matrix = np.asarray(table)
        table = matrix if is_matrix(matrix) else table
    if is_matrix(table) and not layout["levels"]:
        numbers = dense_columns(table, places)
        return Rows(numbers, np.empty((len(numbers), 0), dtype=int))
    columns = read_columns(table.toarray() if issparse(table) else table)
    numbers = np.empty((table.shape[0], len(layout["numeric"])))
    for place, j in enumerate(places):
        numbers[:, place] = read_numbers(columns[j], layout["untyped"][place])
    return Rows(numbers, _code(layout, table, columns))


def read_codes(layout: Layout, table: Data) -> Ints:
    """The codes alone."""
    return _code(layout, table, read_columns(table) if layout["levels"] else [])


def read_categories(layout: Layout, table: Data) -> list[list[Any]]:
    """The cells of each categorical column, with None for a gap."""
    columns = read_columns(table) if layout["levels"] else []
    places = _locate(layout, table, layout["categorical"])
    return [columns[j].cells() for j in places]


def _code(layout: Layout, table: Data, columns: list[Column]) -> Ints:
    codes = np.empty((table.shape[0], len(layout["levels"])), dtype=np.int16)
    for place, j in enumerate(_locate(layout, table, layout["categorical"])):
        levels = layout["levels"][place]
        code_of = {name: code for code, name in enumerate(levels)}
        codes[:, place] = [code_of.get(n, UNKNOWN) for n in name_categories(columns[j])]
        if (unknown := codes[:, place] == UNKNOWN).any():
            found = find_unseen(columns[j], unknown, levels)
            codes[unknown, place] = np.nan_to_num(found, nan=UNKNOWN)
    return codes


def _locate(layout: Layout, table: Data, columns: Ints) -> Ints:
    """Where these columns of fit now stand. A Pipeline may do without the others."""
    fitted, given = layout["names"], column_names(table)
    if fitted is None or given is None or fitted == given:
        if table.shape[1] != layout["n_columns"]:
            raise ValueError(
                f"X has {table.shape[1]} features, but novelty is expecting "
                f"{layout['n_columns']} features as input."
            )
        return columns
    if missing := [fitted[j] for j in columns if fitted[j] not in given]:
        raise ValueError(f"X lacks the column {missing[0]!r}, which it had in fit.")
    return np.array([given.index(fitted[j]) for j in columns], dtype=int)


def _holds_times(column: Column) -> bool:
    if column.dtype == "object":
        return any(isinstance(v, date | time | timedelta) for v in column.values)
    return column.dtype.startswith(("date", "time", "duration", "period"))


def used_columns(model: Estimator, table: Data) -> Ints:
    """All but those left out by the first step of a Pipeline that can leave any out."""
    pipeline = next((m for m in nesting(model) if isinstance(m, Pipeline)), None)
    step = next(_steps_that_change_columns(pipeline), None)
    if isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if not isinstance(step, ColumnTransformer):
        return np.arange(table.shape[1])
    names, used = column_names(table) or [], np.zeros(table.shape[1], dtype=bool)
    for _, transformer, keys in step.transformers_:
        if transformer != "drop":
            used[_positions(keys, names)] = True
    return np.flatnonzero(used)


def _steps_that_change_columns(step: Estimator) -> Iterator[Estimator]:
    step = thaw(step)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from _steps_that_change_columns(inner)
    elif not isinstance(step, OneToOneFeatureMixin | str | None):
        yield step


def _positions(keys: Any, names: list[str]) -> Any:
    """A ColumnTransformer's choice of columns, which it keeps only as it was given."""
    if isinstance(keys, slice):
        start, stop = keys.start, keys.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return slice(start, stop, keys.step)
    keys = np.atleast_1d(keys).tolist()
    return [names.index(key) if isinstance(key, str) else key for key in keys]
