"""A table of any kinds of columns, as one matrix of numbers."""

from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import check_array

from .._typing import Data
from .columns import Column, as_table, has_plain_numbers, is_matrix, read_columns
from .kinds import find_unseen, is_categorical, name_categories, read_numbers

_MAX_LEVELS = 32  # Indicators for one column; rarer categories share the last.
_MAX_INDICATORS = 512


class TableEncoder(BaseEstimator):
    """Give a float32 table: indicators of categories, numbers, codes of categories.

    A column is categorical if its dtype says so, or if it holds text. Missing is a
    category of its own. An unseen category has no indicator, and the code NaN. Sparse
    input holds numbers only, and stays sparse.
    """

    # The columns that came as Python objects, and so may hold stray text.
    untyped_: tuple[int, ...] = ()

    def fit(self, X: Data) -> Self:
        table = as_table(X)
        columns = [] if is_matrix(table) else read_columns(table)
        self.sparse_ = sparse.issparse(table)
        self.categorical_ = np.zeros(table.shape[1], dtype=bool)
        self.categorical_[: len(columns)] = [is_categorical(c) for c in columns]
        self.untyped_ = tuple(j for j, c in enumerate(columns) if c.dtype == "object")
        if isinstance(X, list | tuple):
            self.untyped_ = tuple(range(table.shape[1]))
        self.n_indicators_, self.n_codes_ = 0, int(self.categorical_.sum())
        if self.n_codes_:
            self.codes_ = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan
            ).set_output(transform="default")
            codes = self.codes_.fit_transform(self._names(columns))
            levels = int(np.clip(_MAX_INDICATORS // self.n_codes_, 4, _MAX_LEVELS))
            self.indicators_ = OneHotEncoder(
                handle_unknown="ignore", max_categories=levels, dtype=np.float32
            ).set_output(transform="default")
            self.n_indicators_ = (
                self.indicators_.fit(codes).transform(codes[:1]).shape[1]
            )
        return self

    def transform(self, X: Data) -> Any:
        table = as_table(X)
        if table.shape[1] != len(self.categorical_):
            raise ValueError(
                f"X has {table.shape[1]} columns, and had {len(self.categorical_)} "
                "in fit."
            )
        if is_matrix(table) and not self.n_codes_:
            return self._check_numbers(table)
        if not self.n_codes_ and has_plain_numbers(table):
            return self._check_numbers(np.asfortranarray(table.to_numpy(float)))
        columns = read_columns(table.toarray() if sparse.issparse(table) else table)
        numbers = self._check_numbers(self._numbers(columns))
        if not self.n_codes_:
            return numbers
        codes = self._codes(columns)
        indicators = self.indicators_.transform(codes).toarray()
        return np.hstack([indicators, numbers, codes], dtype=np.float32)

    def row_bytes(self) -> int:
        """The working memory that encoding a row takes."""
        width = self.n_indicators_ + len(self.categorical_)
        return 0 if self.sparse_ else 16 * width

    def _numbers(self, columns: list[Column]) -> NDArray[Any]:
        places = np.flatnonzero(~self.categorical_).tolist()
        numbers = np.empty((len(columns[0].values), len(places)), order="F")
        untyped = set(self.untyped_)
        for place, j in enumerate(places):
            numbers[:, place] = read_numbers(columns[j], j in untyped)
        return numbers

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
