"""The walk through packed trees, and what is read at their leaves."""

import numpy as np
from numba import uint32, uint64

from .jit import inner, kernel

# So many pairs of a row and a tree go down together.
_PATHS = 256


@kernel("f4[][]", "i4[]", "i4[][]", "b1[]")
def walk(X, roots, nodes, missing_left):
    """The (n, M) leaves that rows reach; see `_trees.walk.Trees.packed`.

    All paths of a tile take a step, and those that have not arrived are kept for the
    next. No step waits for another, and none has a branch to mispredict.
    """
    n_rows, n_trees, width = len(X), len(roots), X.shape[1]
    leaves = np.empty((n_rows, n_trees), np.int32)
    values, cells, fields = X.ravel(), leaves.ravel(), nodes.ravel()
    thresholds = fields.view(np.float32)
    paths = np.empty((2, 3 * _PATHS), np.uint32)
    for first_row in range(0, n_rows, _PATHS):
        rows = min(_PATHS, n_rows - first_row)
        block, out = values[first_row * width :], cells[first_row * n_trees :]
        for first_tree in range(0, n_trees, _PATHS // rows):
            now, then, end = paths[0], paths[1], uint64(0)
            for tree in range(first_tree, min(first_tree + _PATHS // rows, n_trees)):
                for row in range(rows):
                    now[end] = roots[tree]
                    now[end + uint64(1)] = row * width
                    now[end + uint64(2)] = row * n_trees + tree
                    end += uint64(3)
            while end:
                end = _step(
                    now, then, end, block, out, fields, thresholds, missing_left
                )
                now, then = then, now
    return leaves


@inner
def _step(now, then, end, block, out, fields, thresholds, missing_left):
    # Unsigned indices spare the test for negative ones.
    one, two, three = uint64(1), uint64(2), uint64(3)
    path = kept = uint64(0)
    while path < end:
        node, row, cell = uint64(now[path]), now[path + one], now[path + two]
        at = node << two
        value = block[uint64(row) + uint64(uint32(fields[at + one]))]
        side = uint64(value > thresholds[at])
        if value != value:
            side = uint64(not missing_left[node])
        child = fields[at + two + side]
        out[cell] = ~child
        then[kept], then[kept + one], then[kept + two] = child, row, cell
        kept += three * uint64(child >= 0)
        path += three
    return kept


@kernel("f8[][]", "i4[][]", "f8[][]")
def mix_rows(table, index, weights):
    """See `_utils.sums.mix_rows`; ``weights`` has one row, or one for each."""
    n_members, n_classes = index.shape[1], table.shape[1]
    mixed = np.zeros((len(index), n_classes))
    whole = n_members - n_members % 4
    for row in range(len(index)):
        _mix(table, index[row], weights[row % len(weights)], whole, mixed[row])
    return mixed


@inner
def _mix(table, index, weights, whole, out):
    for m in range(0, whole, 4):
        a, b = table[uint32(index[m])], table[uint32(index[m + 1])]
        c, d = table[uint32(index[m + 2])], table[uint32(index[m + 3])]
        p, q, r, s = weights[m], weights[m + 1], weights[m + 2], weights[m + 3]
        for k in range(len(out)):
            out[k] = out[k] + p * a[k] + q * b[k] + r * c[k] + s * d[k]
    for m in range(whole, len(index)):
        for k in range(len(out)):
            out[k] += weights[m] * table[index[m], k]
