"""Recognising a column that only counts time or rows.

Every later row lies beyond all that such a column has held, and is not strange for it.
"""

import re

import numpy as np
from scipy.stats import rankdata

from .._utils.typing import Floats
from .columns import Column

_MIN_ROWS = 10
# The correlation of a counter's values with their ranks. A sorted normal has 0.977.
_MIN_EVENNESS = 0.99
# The correlation of their ranks with the rows' order. Three equal steps have 0.943.
_MIN_ORDER = 0.94
# Random whole numbers that would repeat so often on average fail to once in 1,000.
_MIN_EXPECTED_REPEATS = 7
# With fewer distinct values, an uneven column is more likely a count of something else.
_MIN_STEPS = 20
_YEARS = 1990, 2100
_UNIX_SECONDS = 1e9, 2.2e9  # from 2001 to 2039


def is_counter(values: Floats) -> bool:
    """Tell if numbers are timestamps, or a running number in order or shuffled."""
    values = values[np.isfinite(values)]
    if len(values) < _MIN_ROWS:
        return False
    if are_timestamps(values):
        return True
    if _are_years_in_order(values):
        return True
    if len(steps := np.diff(np.unique(values))) < 2:
        return False
    order = np.corrcoef(rankdata(values), np.arange(len(values)))[0, 1]
    is_in_order = bool(abs(order) >= _MIN_ORDER)
    # A few rows that repeat are more likely sorted than counted.
    is_in_order &= len(values) >= _MIN_STEPS or len(values) == len(steps) + 1
    if is_even(values):
        return is_in_order or _never_repeats(values)
    # Days with ever more rows, or numbers that jump now and then, still count by ones.
    return is_in_order and len(steps) >= _MIN_STEPS and bool(np.median(steps) == 1)


def are_timestamps(values: Floats) -> bool:
    """Recognise Unix time in any unit, and yyyymm with any of day, hour and so on."""
    values = values[np.isfinite(values)]
    low, high = values.min(), values.max()
    for unit in 1, 1e3, 1e6, 1e9:
        if _UNIX_SECONDS[0] * unit <= low and high <= _UNIX_SECONDS[1] * unit:
            return True
    for unit in 1, 1e2, 1e4, 1e6, 1e8:
        if 195_001 * unit <= low and high <= 210_013 * unit:
            months = values // unit % 100
            return bool(((months >= 1) & (months <= 12)).all())
    return False


def may_be_sorted_measurement(values: Floats) -> bool:
    """Tell if a counter is no timestamp, and repeats or has fractions, as ages do."""
    values = values[np.isfinite(values)]
    repeats = 1 < len(np.unique(values)) < len(values)
    return bool(repeats or (values % 1).any()) and not are_timestamps(values)


def is_even(values: Floats) -> bool:
    """Tell if numbers are spread evenly over their range, or are all the same."""
    values = values[np.isfinite(values)].astype(float)
    if not len(values) or values.min() == values.max():
        return True
    scaled = values / np.abs(values).max()  # Squares of huge values would overflow.
    return bool(np.corrcoef(rankdata(values), scaled)[0, 1] >= _MIN_EVENNESS)


def numbers_in_names(column: Column) -> Floats:
    """Give the numbers of categories such as "batch 17", if all have the same word."""
    cells = [cell for cell in column.cells() if cell is not None]
    parts = {cell: re.fullmatch(r"(\D*)(\d+)", str(cell)) for cell in set(cells)}
    matches = {cell: match for cell, match in parts.items() if match}
    if len(matches) < len(parts) or len({m[1] for m in matches.values()}) != 1:
        return np.empty(0)
    return np.array([float(matches[cell][2]) for cell in cells])


def _are_years_in_order(values: Floats) -> bool:
    """Recognise calendar years, of which a table may hold only one or two."""
    are_years = (_YEARS[0] <= values) & (values <= _YEARS[1]) & (values % 1 == 0)
    return bool(are_years.all() and (np.diff(values) >= 0).all())


def _never_repeats(values: Floats) -> bool:
    """Tell if whole numbers lie so close that chance would have made some equal."""
    with np.errstate(over="ignore"):
        n_expected = len(values) ** 2 / (2 * np.ptp(values) + 2)
    return bool(
        n_expected >= _MIN_EXPECTED_REPEATS
        and (values % 1 == 0).all()
        and len(np.unique(values)) == len(values)
    )
