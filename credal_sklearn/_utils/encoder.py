"""Telling numbers from categories, and encoding a table as one matrix of numbers."""

import re
from itertools import compress
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import check_array

from .frames import Column, as_table, has_plain_numbers, is_matrix, read_columns
from .messages import warn_caller
from .storage import VersionedMixin
from .typing import Data, Floats

# What a CSV reader turns into booleans and numbers, if a batch holds nothing else.
_TRUTHS = {
    spell(str(truth)): truth
    for truth in (False, True)
    for spell in (str.lower, str.upper, str.title)
}
_INTERVAL = re.compile(r"([(\[]\S+?)(?:\.0)?(, \S+?)(?:\.0)?([)\]])")
# With more distinct numbers than this to each other value, they look like quantities.
_NUMBERS_TO_A_WORD = 10

_MAX_LEVELS = 32  # Indicators for one column; rarer categories share the last.
_MAX_INDICATORS = 512


def is_word(cell: Any) -> bool:
    """Whether a cell is text that does not read as a number."""
    if isinstance(cell, str):
        try:
            float(cell)
        except ValueError:
            return True
    return False


def refuse_words(X: Data) -> None:
    """Name the first column whose text a forest could not read as numbers."""
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) != 2 or is_matrix(X):
        return
    for column in read_columns(X):
        values = np.asarray(column.values)
        cells = values.tolist() if values.dtype.kind in "OUT" else []
        if column.is_category and values.dtype == object:
            cells = [*map(_name, set(column.cells()) - {None})]  # Intervals, too.
        if words := [*filter(is_word, cells)]:
            raise ValueError(
                f"Column {column.name!r} holds text, and a forest takes numbers: "
                f"could not convert string to float: {words[0]!r}. Use "
                "CredalStackingClassifier, which reads text columns, or put an encoder "
                "such as OneHotEncoder before the forest in a Pipeline."
            )


def is_categorical(column: Column) -> bool:
    """Whether it is declared so, or holds more text than strays among numbers."""
    if column.is_category:
        return True
    values = column.array()
    cells = values.tolist() if values.dtype == object else []
    texts = {cell for cell in cells if isinstance(cell, str)}
    if not texts:
        return column.is_text
    if numbers := {c for c in cells if isinstance(c, Real) and not isinstance(c, bool)}:
        if len(numbers) > _NUMBERS_TO_A_WORD * len(texts):
            return False
        _warn_of_mixture(column, min(texts), "Each value is read as a category")
        return True
    words = set(filter(is_word, texts))
    if len(texts - words) > _NUMBERS_TO_A_WORD * max(len(words), 3):
        others = f", and other text such as {min(words)!r}" if words else ""
        warn_caller(
            f"Column {column.name!r} holds numbers as text{others}. Each value is read "
            "as a category, so their order is lost. If they are quantities, convert "
            "the column to numbers, with NaN for gaps; if codes, to a category dtype."
        )
    return True


def read_numbers(column: Column, is_untyped: bool) -> Floats:
    """The column as floats. If it was untyped in fit, stray text counts as missing.

    Fit cannot know whether such a column has text in the rows that were held out from
    it, so that text must fare as it would have in fit.
    """
    values = column.array()
    if values.dtype.kind in "mMc":
        raise TypeError(
            f"Column {column.name!r} holds {values.dtype}. Turn it into real numbers "
            "or categories first."
        )
    if values.dtype == object and is_untyped:
        words = list(map(is_word, values))
        if any(words):
            _warn_of_mixture(column, min(values[words]), "The text counts as missing")
            values = np.where(words, np.nan, values)
    try:
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {column.name!r} must hold numbers, or else be text or categorical "
            f"in fit: {error}"
        ) from error


def name_categories(column: Column) -> list[str]:
    """Each row's category as text, which is empty for a missing value."""
    cells = column.cells()
    names = {cell: _name(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def find_unseen(column: Column, rows: Any, known: list[str]) -> Floats:
    """The codes of rows whose names are not ``known``: NaN, but for intervals.

    An interval is the same whether its ends are written as whole numbers or as floats.
    """
    cells = np.array(column.cells(), dtype=object)
    if numbers := {cell for cell in cells[rows] if isinstance(cell, Real)}:
        _check_numbers_for_text(column, cells, numbers, known)
    codes = {_with_whole_ends(name): code for code, name in enumerate(known)}
    found = {c: codes.get(_with_whole_ends(_name(c)), np.nan) for c in set(cells[rows])}
    return np.array([found[cell] for cell in cells[rows]])


def _name(cell: Any) -> str:
    if cell is None:
        return ""
    cell = _TRUTHS.get(cell, cell)
    is_whole = isinstance(cell, Real) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)


def _with_whole_ends(name: str) -> str:
    match = _INTERVAL.fullmatch(name)
    return "".join(match.groups()) if match else name


def _check_numbers_for_text(
    column: Column, cells: Any, unseen: set[Any], known: list[str]
) -> None:
    """Object to codes in place of text, and to text that a reader has made numbers."""
    numerals = [name for name in known if not is_word(name)]
    parsed = [n for n in numerals if float(n) in unseen and n != _name(float(n))]
    examples = parsed if numerals else [name for name in known if name]
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not examples:
        if not texts and 2 * len(numerals) < len(known):
            warn_caller(
                f"Column {column.name!r} held mostly words in fit, and now holds only "
                f"numbers, such as the unknown {min(unseen)!r}. If they are codes, "
                "give the same text instead."
            )
        return
    if texts:
        _warn_of_mixture(column, min(texts), "The numbers count as unknown categories")
        return
    raise ValueError(
        f"Column {column.name!r} held text such as {examples[0]!r} in fit, and now "
        f"holds numbers such as {min(unseen)!r}. Give it as the same text, and not as "
        "codes or parsed numbers."
    )


def _warn_of_mixture(column: Column, text: str, reading: str) -> None:
    warn_caller(
        f"Column {column.name!r} holds both numbers and text, such as {text!r}. "
        f"{reading}. Convert the column to numbers, with NaN for gaps, or to a "
        "category dtype."
    )


class TableEncoder(VersionedMixin, BaseEstimator):
    """Give a float32 table: indicators of categories, numbers, codes of categories.

    A column is categorical if its dtype says so, or if it holds text. Missing is a
    category of its own. An unseen category has no indicator, and the code NaN. Sparse
    input holds numbers only, and stays sparse.
    """

    # The columns that came as Python objects, and so may hold stray text.
    untyped_: tuple[int, ...]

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
