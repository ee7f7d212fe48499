"""Encoding a table of numbers, times and categories as one matrix of numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import check_array

from .columns import (
    Column,
    check_readable,
    count_repeated_categories,
    find_unseen,
    find_zone,
    infer_kind,
    is_word,
    name_categories,
    read_columns,
    read_datetimes,
    read_durations,
    read_numbers,
)
from .counters import is_counter
from .frames import as_table, has_plain_numbers, is_frame, is_matrix
from .ridge import thin
from .storage import VersionedMixin
from .typing import Data, Floats, Ints

_MAX_LEVELS = 32  # Indicators for one column; rarer categories share the last.
_MAX_INDICATORS = 512
# A column is centred if float32 would keep less than this share of its distinct values.
_MIN_KEPT_IN_FLOAT32 = 0.99


@contextmanager
def naming_unreadable_column(X: Data) -> Iterator[None]:
    """If trees refuse X for a column that holds no numbers, name that column."""
    try:
        yield
    except (TypeError, ValueError) as error:
        table = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        is_table = is_frame(table) or (type(table) is np.ndarray and table.ndim == 2)
        for column in read_columns(table) if is_table else []:
            if (found := _describe_unreadable(column)) is not None:
                raise (TypeError if type(error) is TypeError else ValueError)(
                    f"Column {column.name!r} holds {found}, and a forest takes "
                    f"numbers: {error}. Use CredalStackingClassifier, which reads text "
                    f"and dates, or put an encoder before the forest in a Pipeline."
                ) from error
        raise


def _describe_unreadable(column: Column) -> str | None:
    if column.values.dtype.kind in "mM":
        return "dates or durations"
    cells = column.values if column.values.dtype == object else ()
    for cell in cells:
        if is_word(cell):
            return f"text such as {cell!r}"
        if not (cell is None or isinstance(cell, str) or hasattr(cell, "__float__")):
            return f"values of type {type(cell).__name__}"
    return None


class TableEncoder(VersionedMixin, BaseEstimator):
    """Give a float32 table: indicators of categories, numbers, codes of categories.

    Among the numbers, a duration is its seconds, and a time takes three columns: the
    instant, the weekday and the hour. Missing is a category of its own. A category that
    fit saw once or never has the code NaN. Sparse input holds numbers only, and stays
    sparse.
    """

    # Each of these is by the column's position in X.
    untyped_: tuple[int, ...]  # those that may hold stray text
    durations_: tuple[int, ...]
    zones_: dict[int, str | None]  # for each column of times
    # What is taken from each of the numbers, lest float32 erase its last digits.
    offsets_: Floats | None

    def fit(self, X: Data) -> Self:
        table = as_table(X)
        columns = [] if is_matrix(table) else read_columns(table)
        kinds = [*map(infer_kind, columns)]
        for column, kind in zip(columns, kinds, strict=True):
            check_readable(column, kind)
        self.sparse_ = sparse.issparse(table)
        self.categorical_ = np.zeros(table.shape[1], dtype=bool)
        self.categorical_[: len(kinds)] = [kind == "category" for kind in kinds]
        self.untyped_ = tuple(j for j, c in enumerate(columns) if c.may_hold_text)
        if isinstance(X, list | tuple):
            self.untyped_ = tuple(range(table.shape[1]))
        self.durations_ = tuple(j for j, kind in enumerate(kinds) if kind == "duration")
        self.zones_ = {
            j: find_zone(columns[j])
            for j, kind in enumerate(kinds)
            if kind == "datetime"
        }
        self.offsets_ = None
        if not self.sparse_:
            self.offsets_ = _find_offsets(self._numbers(columns) if columns else table)
        self.n_indicators_, self.n_codes_ = 0, int(self.categorical_.sum())
        if self.n_codes_:
            self._fit_categories(columns)
        return self

    def transform(self, X: Data) -> Any:
        table = as_table(X)
        if table.shape[1] != len(self.categorical_):
            raise ValueError(
                f"X has {table.shape[1]} columns, and had {len(self.categorical_)} "
                "in fit."
            )
        if not (self.n_codes_ or self.zones_ or self.durations_):
            if is_matrix(table):
                return self._check_numbers(table)
            if has_plain_numbers(table):
                return self._check_numbers(np.asfortranarray(table.to_numpy(float)))
        columns = read_columns(table.toarray() if sparse.issparse(table) else table)
        numbers = self._check_numbers(self._numbers(columns))
        if not self.n_codes_:
            return numbers
        codes = self._codes(columns)
        indicators = self.indicators_.transform(codes).toarray()
        return np.hstack([indicators, numbers, codes], dtype=np.float32)

    @property
    def n_numbers(self) -> int:
        """The number of columns between the indicators and the codes."""
        return len(self.categorical_) - self.n_codes_ + 2 * len(self.zones_)

    def row_bytes(self) -> int:
        """Estimate the working memory that encoding a row takes."""
        width = self.n_indicators_ + self.n_numbers + self.n_codes_
        return 0 if self.sparse_ else 16 * width

    def timeless_columns(self, encoded: Floats) -> Ints:
        """List a dense table's indicators and numbers, but for times and counters."""
        sources = np.flatnonzero(~self.categorical_)
        is_time = np.isin(sources, list(self.zones_))
        is_time = is_time.repeat(np.where(is_time, 3, 1))
        offsets = np.zeros(len(is_time)) if self.offsets_ is None else self.offsets_
        numbers = [
            self.n_indicators_ + j
            for j in np.flatnonzero(~is_time)
            if not is_counter(encoded[:, self.n_indicators_ + j] + offsets[j : j + 1])
        ]
        return np.array([*range(self.n_indicators_), *numbers], dtype=int)

    def _fit_categories(self, columns: list[Column]) -> None:
        known = [
            sorted(count_repeated_categories(column)) or [""]
            for column in compress(columns, self.categorical_)
        ]
        self.codes_ = OrdinalEncoder(
            categories=known, handle_unknown="use_encoded_value", unknown_value=np.nan
        ).set_output(transform="default")
        codes = self.codes_.fit_transform(self._names(columns))
        levels = int(np.clip(_MAX_INDICATORS // self.n_codes_, 4, _MAX_LEVELS))
        self.indicators_ = OneHotEncoder(
            handle_unknown="ignore", max_categories=levels, dtype=np.float32
        ).set_output(transform="default")
        self.n_indicators_ = self.indicators_.fit(codes).transform(codes[:1]).shape[1]

    def _numbers(self, columns: list[Column]) -> NDArray[Any]:
        rows: list[Floats] = []  # of the transpose
        untyped = set(self.untyped_)
        for j in np.flatnonzero(~self.categorical_).tolist():
            if j in self.zones_:
                rows.extend(read_datetimes(columns[j], self.zones_[j]).T)
            elif j in self.durations_:
                rows.append(read_durations(columns[j]))
            else:
                rows.append(read_numbers(columns[j], j in untyped))
        return np.reshape(rows, (len(rows), len(columns[0].values))).T

    def _names(self, columns: list[Column]) -> NDArray[Any]:
        names = [name_categories(c) for c in compress(columns, self.categorical_)]
        return np.array(names, dtype=object).T

    def _codes(self, columns: list[Column]) -> NDArray[Any]:
        codes = self.codes_.transform(self._names(columns))
        for place, column in enumerate(compress(columns, self.categorical_)):
            if (unseen := np.isnan(codes[:, place])).any():
                known = self.codes_.categories_[place].tolist()
                codes[unseen, place] = find_unseen(column, unseen, known)
        return codes

    def _check_numbers(self, X: Data) -> Any:
        if self.offsets_ is not None:
            X = (X.toarray() if sparse.issparse(X) else X) - self.offsets_
        with np.errstate(over="ignore"):  # It is refused as too large for float32.
            if isinstance(X, np.ndarray) and not self.sparse_:
                table = X.astype(np.float32, copy=False)
                if not np.isinf(table).any():  # All else has been checked.
                    return table
            table = check_array(
                X,
                accept_sparse="csr",
                dtype=np.float32,
                ensure_all_finite=self.sparse_ or "allow-nan",
                ensure_min_features=0,
                input_name="X",
            )
        if self.sparse_:
            table = sparse.csr_array(table)
            # Trees take no wider indices, which SciPy keeps even in a small matrix.
            if max(table.nnz, *table.shape) < 2**31:
                table.indices = table.indices.astype(np.int32, copy=False)
                table.indptr = table.indptr.astype(np.int32, copy=False)
            return table
        return table.toarray() if sparse.issparse(table) else table


def _find_offsets(numbers: Floats) -> Floats | None:
    """Take the median of each column whose values float32 would merge, if any would."""
    offsets = np.zeros(numbers.shape[1])
    for j, values in enumerate(thin(numbers).T):
        distinct = np.unique(values[np.isfinite(values)])
        with np.errstate(over="ignore"):
            rounded = np.unique(distinct.astype(np.float32))
        if len(rounded) < _MIN_KEPT_IN_FLOAT32 * len(distinct):
            offsets[j] = distinct[len(distinct) // 2]
    return offsets if offsets.any() else None
