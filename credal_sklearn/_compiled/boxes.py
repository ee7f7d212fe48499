"""The distance from rows to the dense boxes of their leaves."""

import numpy as np
from numba import uint32

from .jit import inner, kernel

# So many values of X stay in the cache while the trees take their turns.
_BLOCK = 2**15


@kernel(
    *("f4[][]", "i4[][]", "f4[][]", "f4[][]", "f4[]", "f4[]", "f4[][]"),
    *("i4[]", "i4[]", "i4[]", "f4[][]"),
)
def distances(
    X, leaves, lower, upper, caps, weights, span, places, starts, members, rows
):
    """See `_trees.dense_boxes.distances`. With no ``places``, all leaves have boxes."""
    n_rows, width = X.shape
    out = np.empty(leaves.shape, np.float32)
    low, high = np.empty(width, np.float32), np.empty(width, np.float32)
    terms = np.zeros(width + 3, np.float32)
    step = max(1, _BLOCK // width)
    for first in range(0, n_rows, step):
        for tree in range(leaves.shape[1]):
            _tree_distances(
                X[first : first + step],
                leaves[first : first + step, tree],
                (lower, upper, caps, weights, span, places, starts, members, rows),
                (low, high, terms),
                out[first : first + step, tree],
            )
    return out


@inner
def _tree_distances(X, leaves, boxes, scratch, out):
    lower, upper, caps, weights, span, places, starts, members, rows = boxes
    low, high, terms = scratch
    for row in range(len(X)):
        leaf = leaves[row]
        place = places[leaf] if len(places) else leaf
        if place >= 0:
            box = uint32(place)
            out[row] = _distance(X[row], lower[box], upper[box], caps, weights, terms)
        else:
            _enclose(rows, members[starts[leaf] : starts[leaf + 1]], span, low, high)
            out[row] = _distance(X[row], low, high, caps, weights, terms)


@inner
def _enclose(rows, members, span, low, high):
    for j in range(len(low)):
        low[j], high[j] = np.inf, -np.inf
    for member in members:
        values = rows[member]
        for j in range(len(low)):
            low[j] = values[j] if values[j] < low[j] else low[j]
            high[j] = values[j] if values[j] > high[j] else high[j]
    least, most = span[0], span[1]
    for j in range(len(low)):
        seen = low[j] <= high[j]
        low[j], high[j] = low[j] if seen else least[j], high[j] if seen else most[j]


@inner
def _distance(values, low, high, caps, weights, terms):
    width = len(values)
    # A missing value fails each comparison, and so it counts 0.
    for j in range(width):
        below, above = low[j] - values[j], values[j] - high[j]
        gap = below if below > above else above
        gap = gap if gap > 0 else np.float32(0)
        terms[j] = (gap if gap < caps[j] else caps[j]) * weights[j]
    sums = (np.float32(0), np.float32(0), np.float32(0), np.float32(0))
    whole = width - width % 16
    for j in range(0, whole, 16):
        for quarter in (12, 8, 4, 0):
            sums = _add_four(sums, terms, j + quarter)
    for j in range(whole, width, 4):
        sums = _add_four(sums, terms, j)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@inner
def _add_four(sums, terms, j):
    a, b = terms[uint32(j)], terms[uint32(j + 1)]
    c, d = terms[uint32(j + 2)], terms[uint32(j + 3)]
    return sums[0] + a, sums[1] + b, sums[2] + c, sums[3] + d
