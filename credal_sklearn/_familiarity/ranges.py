"""The usual range of each column of X, for naming the one that makes a row strange.

Ranges are those of X as the user gives it, before any Pipeline renames or rescales it.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from .._tables.counters import is_counter
from .._tables.reader import TableReader
from .._utils.arrays import blocks, dot
from .._utils.frames import as_table
from .._utils.ridge import as_dense
from .._utils.rows import count_rows, take_rows
from .._utils.typing import Bools, Data, Estimator, Floats, Ints
from .used_columns import used_columns

TAIL = 0.01  # The share of values on each side of a usual range.
_MIN_ROWS, _MAX_ROWS = 20, 10_000
_ROUNDING = 1e-7  # A number is the same in single and in double precision.
_HUGE = 1e150  # Its square is still a float.

# For each row, the name of a column or None, and words about it.
Descriptions: TypeAlias = tuple[list[str | None], list[str]]


class Ranges(TypedDict):
    """The columns' ranges, as they are stored in a fitted model; all of shape (c,)."""

    columns: Ints  # the numeric columns that reach the classifier
    low: Floats  # NaN for a column of nothing but gaps
    high: Floats
    spread: Floats
    complete: Bools  # whether a gap is unusual


def fit_ranges(model: Estimator, X: Data) -> Ranges | None:
    """Find where all but the outer hundredths lie; for sparse columns, where all do."""
    X = np.array(X, dtype=object) if isinstance(X, list) else X
    if len(X.shape) != 2 or X.shape[0] < _MIN_ROWS:
        return None
    columns = used_columns(model, X)
    if issparse(X):
        table = X[:, columns].astype(float)
        low, high = min_max_axis(table, axis=0, ignore_nan=True)
        spread = np.sqrt(mean_variance_axis(table, axis=0)[1])
        complete: Any = np.ones(len(columns), dtype=bool)
        return Ranges(
            columns=columns, low=low, high=high, spread=spread, complete=complete
        )
    rows = np.linspace(0, len(X) - 1, min(len(X), _MAX_ROWS)).astype(int)
    table = read_any_numbers(take_rows(X, rows), columns)
    has_numbers = np.array(
        [np.isfinite(v).any() and not is_counter(v) for v in table.T]
    )
    if not has_numbers.any():
        return None
    return usual_ranges(table[:, has_numbers], columns[has_numbers])


def describe_by_ranges(
    ranges: Ranges | None, X: Data, feature_names: Sequence[str] | None
) -> Descriptions:
    """Name each row's most unusual column, and describe it if there are ranges."""
    n_rows = count_rows(X)
    columns: list[str | None] = [None] * n_rows
    if ranges is None:
        return columns, [""] * n_rows
    texts = ["no number in it is unusual alone"] * n_rows
    for row, (place, value) in enumerate(zip(*farthest_values(ranges, X), strict=True)):
        if place >= 0:
            columns[row] = name = name_column(ranges["columns"][place], feature_names)
            texts[row] = f"{name} {describe_number(ranges, place, value)}"
    return columns, texts


def usual_ranges(numbers: Floats, columns: Ints) -> Ranges:
    """Find the ranges, and spreads, of all but the outer hundredths."""
    low, high = quantiles(numbers, TAIL)
    # A column that is nearly always the same has nothing but its tails.
    is_trimmed = (high > low) & np.isfinite(numbers)
    ranges = ranges_of(np.where(is_trimmed, numbers.clip(low, high), numbers), columns)
    ranges["low"], ranges["high"] = low, high
    ranges["complete"] = np.isnan(numbers).mean(axis=0) <= TAIL
    return ranges


def quantiles(numbers: Floats, tail: float) -> Floats:
    """Find where (n, c) numbers' finite values lie, but for ``tail`` on each side."""
    is_finite = np.isfinite(numbers)
    last = np.maximum(is_finite.sum(axis=0), 1) - 1
    ordered = np.sort(np.where(is_finite, numbers, np.nan), axis=0)
    cut = (tail * last).astype(int)
    return np.take_along_axis(ordered, np.array([cut, last - cut]), axis=0)


def ranges_of(numbers: Floats, columns: Ints) -> Ranges:
    """Find the extremes and the spreads of (n, c) numbers' finite values."""
    is_other = ~np.isfinite(numbers)
    counts = np.maximum(len(numbers) - is_other.sum(axis=0), 1)
    offsets = np.where(is_other, np.nan, numbers)
    low, high = np.fmin.reduce(offsets), np.fmax.reduce(offsets)
    # Measured from one of its values, a constant column has a spread of exactly 0.
    offsets.clip(-_HUGE, _HUGE, out=offsets)
    offsets -= low.clip(-_HUGE, _HUGE)
    offsets[is_other] = 0
    offsets -= offsets.sum(axis=0) / counts
    offsets[is_other] = 0
    spread = np.sqrt(dot(offsets.T, offsets.T) / counts)
    complete: Any = ~np.isnan(numbers).any(axis=0)
    return Ranges(columns=columns, low=low, high=high, spread=spread, complete=complete)


def excesses(ranges: Ranges, numbers: Floats) -> Floats:
    """Measure in standard deviations how far (n, c) numbers lie outside their ranges.

    An unusual gap counts one, and any departure from a constant column ten.
    """
    low, high = ranges["low"], ranges["high"]
    with np.errstate(over="ignore"):
        low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
        beyond = np.maximum(low - numbers, numbers - high).clip(0)
        excess = 10.0 * (beyond != 0)
        np.divide(beyond, ranges["spread"], out=excess, where=ranges["spread"] > 0)
    return np.where(np.isnan(numbers), ranges["complete"], excess)


def farthest_values(ranges: Ranges, X: Data) -> tuple[Ints, Floats]:
    """Find the range that each row is farthest from, or -1, and its value there."""
    places, values = np.empty(count_rows(X), dtype=int), np.empty(count_rows(X))
    for rows in blocks(len(places), len(ranges["columns"])):
        table = read_any_numbers(take_rows(X, rows), ranges["columns"])
        excess = excesses(ranges, table)
        worst = excess.argmax(axis=1)
        values[rows] = table[np.arange(len(table)), worst]
        places[rows] = np.where(excess.max(axis=1) > 0, worst, -1)
    return places, values


def name_column(column: int, names: Sequence[str] | None) -> str:
    """Give a column's own name, or the one that scikit-learn would give it."""
    return f"x{column}" if names is None else str(names[column])


def describe_number(ranges: Ranges, place: int, value: float) -> str:
    """Describe a value outside its range, as in "is 400, and usually 20 to 69"."""
    ends = ranges["low"][place], ranges["high"][place]
    # Rounding must not put the value on the edge of its range.
    for digits in range(4, 18):
        shown, low, high = (_format_number(number, digits) for number in (value, *ends))
        if shown not in (low, high):
            break
    return f"is {shown}, and usually {low if low == high else f'{low} to {high}'}"


def _format_number(value: float, digits: int) -> str:
    if np.isnan(value):
        return "missing"
    is_long = 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:,.0f}" if is_long else f"{value:,.{digits}g}"


def read_any_numbers(X: Data, columns: Ints, like: TableReader | None = None) -> Floats:
    """Read some columns as floats, with NaN for all that is no number.

    They are found by their positions, or as the reader ``like`` finds its own.
    """
    table, none = as_table(X), np.arange(0)
    width, names = (like.n_columns, like.names) if like else (table.shape[1], None)
    reader = TableReader(width, names, columns, none, [], is_strict=False)
    return as_dense(reader.read(table).numbers)
