"""The columns of an array, or of a pandas, polars or pyarrow table, read alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from .._inputs.columns import header
from .._inputs.rows import take_columns
from .._inputs.segments import as_segments
from .._typing import Data


class Column(NamedTuple):
    """One column, still in the container that it came in."""

    name: Any  # Its position, in an array.
    values: Any

    @property
    def dtype(self) -> str:
        """What the container calls its type, in lower case."""
        values = self.values
        return str(values.dtype if hasattr(values, "dtype") else values.type).lower()

    @property
    def is_category(self) -> bool:
        """Whether the user has declared it one."""
        return self.dtype.startswith(("categor", "enum", "dictionary"))

    @property
    def is_text(self) -> bool:
        """Whether its type is one for text alone."""
        return self.dtype.startswith(("str", "large_str", "<u", ">u"))

    def cells(self) -> list[Any]:
        """Each value as text or a number, or None if it is missing."""
        return as_segments(self._objects(), f"Column {self.name!r}").tolist()

    def array(self) -> NDArray[Any]:
        """Numbers and times as NumPy holds them; else objects, with None for a gap."""
        if not self.is_category:
            values = np.asarray(self.values)
            if values.dtype.kind in "biufcmM":
                return values
        cells = (None if _is_missing(cell) else cell for cell in self._objects())
        return np.fromiter(cells, object, len(self.values))

    def _objects(self) -> Any:
        """The values, as the container itself converts them.

        NumPy would make floats of whole numbers, and of intervals' ends, in just those
        batches that have a missing value.
        """
        values = self.values
        if isinstance(values, np.ndarray):
            return values if values.dtype.kind in "mM" else values.tolist()
        if hasattr(values, "to_pylist"):  # pyarrow
            return values.to_pylist()
        return (values.astype(object) if hasattr(values, "iloc") else values).to_list()


def _is_missing(cell: Any) -> bool:
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")


def as_table(X: Data) -> Data:
    """A data frame as it is; anything else as a checked matrix."""
    if hasattr(X, "columns") and min(X.shape):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and is_matrix(X):
        return X  # The check would pass, and take longer than a row's prediction.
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


def is_matrix(table: Data) -> bool:
    """Whether a result of `as_table` is a dense or sparse matrix of numbers."""
    return not hasattr(table, "columns") and table.dtype.kind in "biuf"


def has_plain_numbers(table: Data) -> bool:
    """Whether it is a pandas frame with a NumPy type of real numbers in each column."""
    return hasattr(table, "iloc") and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes
    )


def read_columns(table: Data) -> list[Column]:
    """The columns of a dense result of `as_table`."""
    names = header(table) or range(table.shape[1])
    return [Column(name, take_columns(table, j)) for j, name in enumerate(names)]  # type: ignore[arg-type]
