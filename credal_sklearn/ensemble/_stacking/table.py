"""Tables as users hold them, turned into numbers for the default members."""

import re
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import check_array

from ..._utils.rows import take_columns
from ..._utils.segments import as_segments
from ..._utils.typing import Data

_MAX_LEVELS = 32  # Indicators for one column; rarer categories share the last.
_MAX_INDICATORS = 512
# What a CSV reader turns into booleans and numbers, if a batch holds nothing else.
_TRUTHS = {
    spell(str(truth)): truth
    for truth in (False, True)
    for spell in (str.lower, str.upper, str.title)
}
_NUMBER = re.compile(r"[+-]?\d+\.?\d*")


class TableEncoder(BaseEstimator):
    """Give a float32 table: indicators of categories, numbers, codes of categories.

    A column is categorical if its dtype says so, or if it holds text. Missing is a
    category of its own. An unseen category has no indicator, and the code NaN. Sparse
    input holds numbers only, and stays sparse.
    """

    def fit(self, X: Data) -> Self:
        X = _as_table(X)
        self.sparse_ = sparse.issparse(X)
        self.categorical_ = np.zeros(X.shape[1], dtype=bool)
        if not _is_plain(X):
            self.categorical_[:] = [_is_categorical(column) for column in _columns(X)]
        self.n_indicators_, self.n_codes_ = 0, int(self.categorical_.sum())
        if self.n_codes_:
            self.codes_ = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan
            ).set_output(transform="default")
            codes = self.codes_.fit_transform(self._split(X)[1])
            levels = int(np.clip(_MAX_INDICATORS // self.n_codes_, 4, _MAX_LEVELS))
            self.indicators_ = OneHotEncoder(
                handle_unknown="ignore", max_categories=levels, dtype=np.float32
            ).set_output(transform="default")
            self.n_indicators_ = (
                self.indicators_.fit(codes).transform(codes[:1]).shape[1]
            )
        return self

    def transform(self, X: Data) -> Any:
        X = _as_table(X)
        if _is_plain(X) and not self.n_codes_:
            return self._check_numbers(X)
        X = _as_table(X.toarray()) if sparse.issparse(X) else X
        numbers, texts = self._split(X)
        numbers = self._check_numbers(numbers)
        if not self.n_codes_:
            return numbers
        codes = self.codes_.transform(texts)
        self._check_unseen(X, np.isnan(codes))
        indicators = self.indicators_.transform(codes).toarray()
        return np.hstack([indicators, numbers, codes], dtype=np.float32)

    def row_bytes(self) -> int:
        """The working memory that encoding a row takes."""
        width = self.n_indicators_ + len(self.categorical_)
        return 0 if self.sparse_ else 16 * width

    def _split(self, X: Data) -> tuple[NDArray[Any], NDArray[Any]]:
        """The numeric columns as floats, and the others as text."""
        numbers = np.empty((X.shape[0], X.shape[1] - self.n_codes_), order="F")
        texts = np.empty((X.shape[0], self.n_codes_), dtype=object, order="F")
        places = {False: iter(numbers.T), True: iter(texts.T)}
        names = getattr(X, "columns", range(X.shape[1]))
        for name, column, kind in zip(
            names, _columns(X), self.categorical_, strict=True
        ):
            values = np.asarray(column)
            try:
                next(places[kind])[:] = (_as_text if kind else _as_numbers)(values)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"Column {name!r} must hold numbers, or else be text or "
                    f"categorical in fit: {error}"
                ) from error
        return numbers, texts

    def _check_unseen(self, X: Data, unseen: NDArray[Any]) -> None:
        names = getattr(X, "columns", range(X.shape[1]))
        for place in np.flatnonzero(unseen.any(axis=0)):
            j = int(np.flatnonzero(self.categorical_)[place])
            values = np.asarray(take_columns(X, j))[unseen[:, place]]  # type: ignore[arg-type]
            if values.dtype.kind in "iuf":
                _refuse_parsed(names[j], self.codes_.categories_[place], values)

    def _check_numbers(self, X: Data) -> Any:
        with np.errstate(over="ignore"):  # It is refused as too large for float32.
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


def _as_table(X: Data) -> Data:
    """A data frame as it is; anything else as a checked matrix."""
    if hasattr(X, "columns") and min(X.shape):
        return X
    # In an array made from a list, one text would turn all the numbers into text.
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)
    table = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_2d=False
    )
    if table.ndim != 2:
        raise ValueError(
            "The default members and novelty need a 2D table; got a 1D array. Reshape "
            "your data if it is one column, or vectorise it first if it is documents."
        )
    return table


def _is_plain(X: Data) -> bool:
    return not hasattr(X, "columns") and X.dtype.kind in "biuf"


def _columns(X: Data) -> list[Any]:
    return [take_columns(X, j) for j in range(X.shape[1])]  # type: ignore[arg-type]


def _is_categorical(column: Any) -> bool:
    if str(column.dtype).lower().startswith(("categor", "enum", "str")):
        return True
    values = np.asarray(column)
    return values.dtype.kind in "OUT" and any(isinstance(v, str) for v in values)


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def _as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "mMc":
        raise TypeError(f"got {values.dtype}. Turn it into real numbers first.")
    if values.dtype == object:
        values = np.where([_is_missing(value) for value in values], np.nan, values)
    return values.astype(float)


def _as_text(values: NDArray[Any]) -> list[str]:
    def name(value: Any) -> str:
        if value is None:
            return ""
        value = _TRUTHS.get(value, value)
        # One missing value turns a column's whole numbers into floats.
        is_whole = isinstance(value, Real) and float(value).is_integer()
        return str(int(value) if is_whole else value)

    cells = as_segments(values, "it").tolist()
    names = {value: name(value) for value in set(cells)}
    return [names[value] for value in cells]


def _refuse_parsed(name: Any, known: NDArray[Any], unseen: NDArray[Any]) -> None:
    """Refuse numbers that were text in fit, as when a reader drops leading zeros."""
    numbers = set(unseen.tolist())
    for text in known:
        if _NUMBER.fullmatch(text) and float(text) in numbers:
            raise ValueError(
                f"Column {name!r} held text such as {text!r} in fit, and now holds "
                "numbers. Read it as text."
            )
