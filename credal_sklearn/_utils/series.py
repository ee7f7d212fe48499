"""One column of pandas, polars or pyarrow as an array, with its gaps kept as gaps."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray


def as_series(values: Any) -> nw.Series[Any] | None:
    """Wrap a series, or a data frame of one column; give None for anything else."""
    if isinstance(values, np.ndarray | list | tuple):
        return None
    values = as_plain_arrow(values)
    if (pyarrow := get_pyarrow()) and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and wrapped.shape[1] == 1:
        return wrapped[:, 0]
    return wrapped if isinstance(wrapped, nw.Series) else None


def as_array(values: Any, dtype: type | None = None) -> NDArray[Any]:
    """Convert like ``np.asarray``, but give None for each gap in a series.

    NumPy would fill the gaps of pyarrow's categories with a value, and would turn the
    whole numbers beside a gap into floats. Floats keep NaN, and times NaT.
    """
    series = as_series(values)
    if series is None or not (series.null_count() or is_too_long(series)):
        return np.asarray(as_plain_arrow(values), dtype=dtype)
    if dtype is not object and (series.dtype.is_float() or has_numpy_times(series)):
        return np.asarray(series.to_numpy(), dtype=dtype)
    return np.asarray(as_objects(series), dtype=dtype)


def as_objects(series: nw.Series[Any]) -> NDArray[Any]:
    """Give the values as Python objects, with None for each gap."""
    if not (series.implementation.is_pandas_like() and series.null_count()):
        return np.fromiter(series.to_list(), object, len(series))
    # Beside a gap, pandas would turn the ends of intervals into floats.
    cells, filled = np.full(len(series), None), series.drop_nulls()
    cells[~series.is_null().to_numpy()] = np.fromiter(filled.to_list(), object)
    return cells


def is_too_long(series: nw.Series[Any]) -> bool:
    """Tell if it holds integers of 128 bits, which NumPy has no dtype for."""
    return series.dtype in (nw.Int128, nw.UInt128)


def as_plain_arrow(X: Any) -> Any:
    """Convert the forms of Arrow data that pyarrow, pandas or narwhals cannot work on.

    A ``RecordBatch`` becomes a table, and ``string_view`` text, also inside pandas.
    """
    if type(X) is np.ndarray or not (pa := get_pyarrow()):
        return X
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    if isinstance(X, pa.Table) and any(map(_has_views, X.schema.types)):
        return pa.table([*map(as_plain_arrow, X.columns)], X.column_names)
    if isinstance(X, pa.Array | pa.ChunkedArray) and _has_views(X.type):
        if not pa.types.is_dictionary(kind := X.type):
            return X.cast(pa.large_string())
        return X.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    if is_pandas_series(X) and _has_views(X.dtype):
        values = type(X.array)(as_plain_arrow(pa.array(X.array)))
        return type(X)(values, index=X.index, name=X.name)
    if is_pandas_dataframe(X) and any(map(_has_views, X.dtypes.tolist())):
        X = X.copy(deep=False)
        for j in np.flatnonzero([*map(_has_views, X.dtypes)]).tolist():
            X.isetitem(j, as_plain_arrow(X.iloc[:, j]))
    return X


def _has_views(dtype: Any) -> bool:
    """Tell if a type of pyarrow or pandas is ``string_view``, or categories of it."""
    if isinstance(dtype, np.dtype):
        return False
    kind, pa = getattr(dtype, "pyarrow_dtype", dtype), get_pyarrow()
    if isinstance(kind, pa.DictionaryType):
        kind = kind.value_type
    return isinstance(kind, pa.DataType) and str(kind) == "string_view"


def has_numpy_times(series: nw.Series[Any]) -> bool:
    """Tell if it holds durations, or times with no zone, which NumPy has dtypes for."""
    dtype = series.dtype
    return dtype == nw.Duration or (
        isinstance(dtype, nw.Datetime) and not dtype.time_zone
    )


def is_missing(cell: Any) -> bool:
    """Tell if a Python object stands for a gap."""
    if cell is None or isinstance(cell, str | np.ndarray):
        return cell is None
    # NaN and NaT differ from themselves, and pandas' NA will not say.
    is_same = cell == cell
    return not (isinstance(is_same, bool | np.bool_) and is_same)
