"""The distance from rows to the dense boxes of their leaves."""

import numpy as np
from numba import uint32

from .jit import inner, kernel
from .lanes import (
    add,
    four_zeros,
    if_ordered,
    least,
    most,
    multiply,
    read,
    subtract,
    write,
)

# So many values of X stay in the cache while the trees take their turns.
_BLOCK = 2**15


@kernel(
    *("f4[][]", "i4[][]", "f4[][]", "f4[][]", "f4[]", "f4[]", "f4[][]"),
    *("i4[]", "i4[]", "i4[]", "f4[][]"),
)
def distances(
    X, leaves, lower, upper, caps, weights, span, places, starts, members, rows
):
    """See `_dense_boxes.distances`. With no ``places``, all leaves have boxes."""
    n_rows, width = X.shape
    out = np.empty(leaves.shape, np.float32)
    low, high = np.empty(width, np.float32), np.empty(width, np.float32)
    sums = np.empty(4, np.float32)
    step = max(1, _BLOCK // width)
    for first in range(0, n_rows, step):
        for tree in range(leaves.shape[1]):
            _tree_distances(
                X[first : first + step],
                leaves[first : first + step, tree],
                (lower, upper, caps, weights, span, places, starts, members, rows),
                (low, high, sums),
                out[first : first + step, tree],
            )
    return out


@inner
def _tree_distances(X, leaves, boxes, scratch, out):
    lower, upper, caps, weights, span, places, starts, members, rows = boxes
    low, high, sums = scratch
    for row in range(len(X)):
        leaf = leaves[row]
        place = places[leaf] if len(places) else leaf
        if place >= 0:
            box = uint32(place)
            out[row] = _distance((X[row], lower[box], upper[box], caps, weights), sums)
        else:
            own = members[starts[leaf] : starts[leaf + 1]]
            whole = len(low) - len(low) % 4
            for j in range(0, whole, 4):
                _enclose(rows, own, span, low, high, j, four_zeros(low))
            for j in range(whole, len(low)):
                _enclose(rows, own, span, low, high, j, np.float32(0))
            out[row] = _distance((X[row], low, high, caps, weights), sums)


@inner
def _enclose(rows, members, span, low, high, j, zero):
    """Box the ``members`` in as many columns from j on as ``zero`` has lanes."""
    bottom, top = add(zero, np.float32(np.inf)), add(zero, np.float32(-np.inf))
    for member in members:
        values = read(rows[uint32(member)], j, zero)
        bottom, top = least(values, bottom), most(values, top)
    # Ends that saw no value are still the wrong way round, and give way to the span.
    write(low, j, if_ordered(bottom, top, bottom, read(span[0], j, zero)))
    write(high, j, if_ordered(bottom, top, top, read(span[1], j, zero)))


@inner
def _distance(arrays, sums):
    width, zero = len(arrays[0]), four_zeros(sums)
    total, groups, whole = zero, width - width % 16, width - width % 4
    for j in range(0, groups, 16):
        for quarter in range(4):
            total = add(total, _terms(arrays, j + 12 - 4 * quarter, zero))
    for j in range(groups, whole, 4):
        total = add(total, _terms(arrays, j, zero))
    write(sums, 0, total)
    for j in range(whole, width):
        sums[j - whole] += _terms(arrays, j, np.float32(0))
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@inner
def _terms(arrays, j, zero):
    values, low, high, caps, weights = arrays
    value = read(values, j, zero)
    below, above = (
        subtract(read(low, j, zero), value),
        subtract(value, read(high, j, zero)),
    )
    gap = most(most(below, above), zero)  # A missing value counts 0.
    return multiply(least(gap, read(caps, j, zero)), read(weights, j, zero))
