"""Finding the rows that SMOTE and its kin made up.

They put each new row on the line through two real rows of one class, and append the new
rows class by class. Such a row is no evidence, and is far easier than a real one.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from .._utils.typing import Floats, Ints

_MIN_ROWS = 20
_CHANCE = 0.01
# So many rows are tried, each against the lines through so many near real rows.
_N_PROBES, _N_NEAR = 13, 1000
# The sines of an angle that passes for straight, and of one that is lost in rounding.
_STRAIGHT, _ROUNDING = 1e-3, 1e-6
# In a plane or on a grid, real rows line up too, but new ones are so many times closer.
_CLOSER = 30


def trace_synthetic(codes: Ints, truth: Ints) -> Ints:
    """Map each synthetic row to the nearest real row of its class, others to itself.

    ``codes`` are from `code_columns`, and ``truth`` has the classes, numbered from 0.
    """
    originals, values = np.arange(len(truth)), codes.view(np.float32)
    starts = np.flatnonzero(np.diff(truth, prepend=-1))
    ends, tried = np.r_[starts[1:], len(truth)], set()
    for start, end in zip(starts[::-1], ends[::-1], strict=True):
        if truth[start] in tried:
            break
        tried.add(truth[start])
        rows = np.flatnonzero(truth == truth[start])
        n_before, length = int(np.searchsorted(rows, start)), end - start
        if length < _MIN_ROWS or (n_before / max(start, 1)) ** length > _CHANCE:
            continue
        own = values[rows][:, np.isfinite(values[rows]).all(axis=0)].astype(float)
        n_real = _count_real(own, least=n_before)
        if n_real is None:
            continue
        real, new = _scale_interpolated_columns(own[:n_real], own[n_real:])
        if real.shape[1] > 1 and _lie_on_lines(new, real):
            search = NearestNeighbors(n_neighbors=1).fit(real)
            originals[rows[n_real:]] = rows[search.kneighbors(new)[1][:, 0]]
    return originals


def _count_real(values: Floats, least: int) -> int | None:
    """Count the leading rows whose range the others never leave, unless by chance.

    Failing that, they are the ``least`` rows that stand before the class's last run.
    """
    extremes = np.c_[values == values.min(axis=0), values == values.max(axis=0)]
    holders = np.unique(extremes.argmax(axis=0)[extremes.sum(axis=0) == 1])
    n_real = max(least, holders.max(initial=1) + 1)
    is_chance = (n_real / len(values)) ** len(holders) > _CHANCE
    if is_chance or len(values) - n_real < _MIN_ROWS:
        return least if least >= _MIN_ROWS else None
    return int(n_real)


def _scale_interpolated_columns(real: Floats, new: Floats) -> tuple[Floats, Floats]:
    """Standardise the columns, but for categories and those cut to whole numbers."""
    is_kept = (new % 1).any(axis=0) & (np.ptp(real, axis=0) > 0)
    for column in np.flatnonzero(is_kept):
        is_kept[column] = not np.isin(new[:, column], real[:, column]).all()
    real, new = real[:, is_kept], new[:, is_kept]
    mean, scale = real.mean(axis=0), real.std(axis=0)
    return (real - mean) / scale, (new - mean) / scale


def _lie_on_lines(new: Floats, real: Floats) -> bool:
    """Tell if most new rows lie on lines through real rows, and few real rows do."""
    bend = np.quantile(_measure_bends(new, real), 0.75)
    return bend < _STRAIGHT and (
        _CLOSER * bend < np.quantile(_measure_bends(real, real), 0.25)
    )


def _measure_bends(rows: Floats, real: Floats) -> Floats:
    """For a few of the rows, find the sine of the straightest angle with real ones."""
    cosines = []
    for row in rows[np.linspace(0, len(rows) - 1, _N_PROBES).astype(int)]:
        near = np.argsort(np.linalg.norm(real - row, axis=1))[:_N_NEAR]
        steps = np.unique(real[near], axis=0) - row
        directions = steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-12)
        cosines.append(np.abs(np.triu(directions @ directions.T, k=1)).max())
    return np.sqrt((1 - np.square(cosines)).clip(_ROUNDING**2))
