"""Finding the rows that SMOTE and its kin made up.

They put each new row on the line between two real rows of one class, and append the new
rows class by class. Such a row is no evidence, and is far easier than a real one.
"""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from .._utils.typing import Floats, Ints

_MIN_ROWS = 20
_CHANCE = 0.01
# So many rows are tried, each against the lines through so many near real rows.
_N_PROBES, _N_NEAR = 9, 1000
# An angle of about 0.001, since the values are in single precision.
_STRAIGHT = -1 + 1e-6


def trace_synthetic(codes: Ints, truth: Ints) -> Ints:
    """Map each synthetic row to the nearest real row of its class, others to itself.

    ``codes`` are from `code_columns`, and ``truth`` has the classes, numbered from 0.
    """
    originals, values = np.arange(len(truth)), codes.view(np.float32)
    starts = np.flatnonzero(np.diff(truth, prepend=-1))
    ends, tried = np.r_[starts[1:], len(truth)], set()
    for start, end in zip(starts[::-1], ends[::-1], strict=True):
        if end - start < _MIN_ROWS or truth[start] in tried:
            break
        tried.add(truth[start])
        rows = np.flatnonzero(truth == truth[start])
        own = values[rows][:, np.isfinite(values[rows]).all(axis=0)].astype(float)
        n_real = _count_real(own, least=np.searchsorted(rows, start))
        if n_real is None:
            continue
        real, new = _scale_interpolated_columns(own[:n_real], own[n_real:])
        if real.shape[1] > 1 and _lie_between(new, real):
            originals[rows[n_real:]] = rows[pairwise_distances_argmin(new, real)]
    return originals


def _count_real(values: Floats, least: int) -> int | None:
    """Count the leading rows whose range the others never leave, unless by chance."""
    extremes = np.c_[values == values.min(axis=0), values == values.max(axis=0)]
    holders = np.unique(extremes.argmax(axis=0)[extremes.sum(axis=0) == 1])
    n_real = max(least, holders.max(initial=1) + 1)
    is_chance = (n_real / len(values)) ** len(holders) > _CHANCE
    return None if is_chance or len(values) - n_real < _MIN_ROWS else int(n_real)


def _scale_interpolated_columns(real: Floats, new: Floats) -> tuple[Floats, Floats]:
    """Standardise the columns, but for categories and those cut to whole numbers."""
    is_kept = (new % 1).any(axis=0) & (np.ptp(real, axis=0) > 0)
    is_kept &= [not np.isin(*pair).all() for pair in zip(new.T, real.T, strict=True)]
    real, new = real[:, is_kept], new[:, is_kept]
    mean, scale = real.mean(axis=0), real.std(axis=0)
    return (real - mean) / scale, (new - mean) / scale


def _lie_between(new: Floats, real: Floats) -> bool:
    """Tell if most new rows have two real ones in exactly opposite directions."""
    n_found = 0
    for row in new[np.linspace(0, len(new) - 1, _N_PROBES).astype(int)]:
        distances = np.linalg.norm(real - row, axis=1)
        near = np.argsort(distances)[:_N_NEAR]
        directions = (real[near] - row) / distances[near, None].clip(1e-12)
        n_found += (directions @ directions.T).min() < _STRAIGHT
    return 2 * n_found > _N_PROBES
