"""A table's columns, in whatever container, and their cells as numbers or times."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from .._utils.frames import is_frame
from .._utils.series import (
    as_objects,
    as_plain_arrow,
    has_numpy_times,
    is_missing,
    is_too_long,
)
from .._utils.typing import Data
from .._utils.validation import as_segments

_GAP_WORDS = {"na", "n/a", "nan", "nat", "null", "none", "missing", "unknown", "<na>"}


class Column(NamedTuple):
    """One column of a table."""

    name: Any  # Its position, in an array.
    values: NDArray[Any]  # Numbers or times, or else objects with None for a gap.
    is_category: bool = False  # whether its dtype declares it one
    is_text: bool = False  # whether its dtype is for text alone
    may_hold_text: bool = False

    def cells(self) -> list[Any]:
        """Give each value as text or a number, or None if it is missing."""
        return as_segments(self.values, f"Column {self.name!r}").tolist()

    def distinct(self) -> list[Any]:
        """List the distinct values of a column of objects, but for its gaps."""
        cells = dict.fromkeys(self.values)
        return [cell for cell in cells if cell is not None and not is_gap(cell)]


def read_columns(table: Data, places: Iterable[int] | None = None) -> list[Column]:
    """Split a data frame or a matrix into its columns, or take those at ``places``."""
    places = [*map(int, range(table.shape[1]) if places is None else places)]
    if is_frame(table):
        frame = nw.from_native(as_plain_arrow(table))
        names = frame.columns
        return [_from_series(frame.get_column(names[j])) for j in places]
    if issparse(table):
        return [*map(Column, places, table[:, places].toarray().T)]
    if table.dtype.kind in "biufcmM":
        return [Column(j, table[:, j]) for j in places]
    is_text = table.dtype != object
    return [Column(j, _with_none(table[:, j]), False, is_text, True) for j in places]


def _from_series(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    is_whole = (dtype.is_integer() and not is_too_long(series)) or dtype == nw.Boolean
    if (
        dtype.is_float()
        or has_numpy_times(series)
        or (is_whole and not series.null_count())
    ):
        return Column(series.name, series.to_numpy())
    is_category, is_text = dtype in (nw.Categorical, nw.Enum), dtype == nw.String
    may_hold_text = is_text or dtype in (nw.Object, nw.Unknown)
    return Column(series.name, as_objects(series), is_category, is_text, may_hold_text)


def _with_none(values: NDArray[Any]) -> NDArray[Any]:
    cells = (None if is_missing(cell) else cell for cell in values.tolist())
    return np.fromiter(cells, object, len(values))


def is_nested(column: Column) -> bool:
    """Tell if any cell holds several values."""
    cells = column.values if column.values.dtype == object else ()
    return any(isinstance(c, list | tuple | dict | set | np.ndarray) for c in cells)


def is_gap(cell: Any) -> bool:
    """Tell if a cell is text that marks a gap: a blank, "?", "-", "NA" and the like."""
    if not isinstance(cell, str):
        return False
    return cell.strip().lower() in _GAP_WORDS or not any(map(str.isalnum, cell))


def is_word(cell: Any) -> bool:
    """Tell if a cell is text that does not read as a number."""
    return isinstance(cell, str) and as_number(cell) is None


def as_number(cell: Any) -> float | None:
    """Convert a number or its text; give None for anything else."""
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def as_time(cell: Any) -> datetime | timedelta | None:
    """Convert a time or its ISO text; a time of day becomes the time since midnight."""
    if not isinstance(cell, date | time | timedelta | np.datetime64 | np.timedelta64):
        text = str(cell).strip()  # pandas' periods print as ISO text
        kind = time if text[2:3] == ":" else datetime
        if kind is datetime and text[4:5] != "-" and text[8:9] != "T":
            return None  # Python would also read codes such as "20200101-1234".
        is_month = len(text) == len("2024-12") and text[5:].isdigit()
        try:
            cell = kind.fromisoformat(f"{text}-01" if is_month else text)
        except ValueError:
            return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, time):
        return datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min
    if isinstance(cell, datetime | timedelta):
        return cell
    return datetime.combine(cell, time()) if isinstance(cell, date) else None
