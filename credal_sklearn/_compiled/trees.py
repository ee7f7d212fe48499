"""The walk through packed trees, and what is read at their leaves."""

import numpy as np
from numba import uint32, uint64

from .jit import inner, kernel
from .lanes import add, four_zeros, multiply, read, write

# So many pairs of a row and a tree go down together, by so many levels at a time.
_PATHS, _LEVELS = 512, 5


@kernel("f4[][]", "u4[]", "u4[][]", "b1[]", "u4")
def walk(X, roots, nodes, missing_left, n_leaves):
    """Find the (n, M) leaves that rows reach; see `ensemble._walk.Trees.packed`.

    All paths of a tile take a few steps, and those that have not arrived are kept for
    the next few. No step waits for another, and none has a branch to mispredict.
    """
    n_rows, n_trees, width = len(X), len(roots), X.shape[1]
    leaves = np.empty((n_rows, n_trees), np.int32)
    values, cells, fields = X.ravel(), leaves.ravel(), nodes.ravel()
    splits = fields, fields.view(np.float32), missing_left
    paths = np.empty((_PATHS, 3), np.uint32)  # A node, a place in X and one in leaves.
    for first_row in range(0, n_rows, _PATHS):
        rows = min(_PATHS, n_rows - first_row)
        block, out = values[first_row * width :], cells[first_row * n_trees :]
        for first_tree in range(0, n_trees, _PATHS // rows):
            end = uint64(0)
            for tree in range(first_tree, min(first_tree + _PATHS // rows, n_trees)):
                for row in range(rows):
                    paths[end, 0], paths[end, 1] = roots[tree], row * width
                    paths[end, 2] = row * n_trees + tree
                    end += uint64(1)
            while end:
                for _ in range(_LEVELS):
                    _step(paths, end, block, splits)
                end = _keep_unfinished(paths, end, out, n_leaves)
    return leaves


@inner
def _step(paths, end, block, splits):
    fields, thresholds, missing_left = splits
    # Unsigned indices spare the test for negative ones.
    for path in range(end):
        node = uint64(paths[path, 0])
        at = node << uint64(2)
        value = block[uint64(paths[path, 1]) + uint64(fields[at + uint64(1)])]
        side = uint64(value > thresholds[at])
        if value != value:
            side = uint64(not missing_left[node])
        paths[path, 0] = fields[at + uint64(2) + side]


@inner
def _keep_unfinished(paths, end, out, n_leaves):
    # This is kept out of `_step`: on some processors, a write to a place that depends
    # on the data holds up all the reads behind it.
    kept = uint64(0)
    for path in range(end):
        node, start, cell = paths[path, 0], paths[path, 1], paths[path, 2]
        out[cell] = node
        paths[kept, 0], paths[kept, 1], paths[kept, 2] = node, start, cell
        kept += uint64(node >= n_leaves)
    return kept


@kernel("f8[][]", "i4[][]", "f8[][]")
def mix_rows(table, index, weights):
    """See `_utils.arrays.mix_rows`; ``weights`` has one row, or one for each."""
    width, cells = table.shape[1], table.ravel()
    mixed = np.empty((len(index), width))
    for row in range(len(index)):
        _mix(cells, index[row], weights[row % len(weights)], mixed[row])
    return mixed


@inner
def _mix(cells, index, weights, out):
    if len(out) < 4:
        for k in range(0, len(out), 2):
            _mix_twice(cells, index, weights, k, min(k + 1, len(out) - 1), 0.0, out)
    else:
        zero, last = four_zeros(cells), len(out) - 4
        for k in range(0, len(out), 8):  # The last fours may overlap those before.
            _mix_twice(cells, index, weights, min(k, last), min(k + 4, last), zero, out)


@inner
def _mix_twice(cells, index, weights, j, k, zero, out):
    """Sum two groups of columns at once, from j and from k, so that neither waits."""
    first = second = zero
    for m in range(len(index)):
        start = uint32(index[m]) * len(out)
        first = add(first, multiply(read(cells, start + j, zero), weights[m]))
        second = add(second, multiply(read(cells, start + k, zero), weights[m]))
    write(out, j, first)
    write(out, k, second)


@kernel("f8[][]", "i4[][]")
def sum_moments(table, index):
    """See `_utils.arrays.sum_moments`."""
    width, cells = table.shape[1], table.ravel()
    sums = np.empty((2, len(index), width))
    for row in range(len(index)):
        out = sums[0, row], sums[1, row]
        if width < 4:
            for k in range(0, width, 2):
                _add_moments(cells, index[row], k, min(k + 1, width - 1), 0.0, out)
        else:
            zero, last = four_zeros(cells), width - 4
            for k in range(0, width, 8):
                _add_moments(
                    cells, index[row], min(k, last), min(k + 4, last), zero, out
                )
    return sums


@inner
def _add_moments(cells, index, j, k, zero, out):
    """Sum the same columns as `_mix_twice` does, and their squares."""
    sums, squares = out
    first = second = first_squares = second_squares = zero
    for m in range(len(index)):
        start = uint32(index[m]) * len(sums)
        a, b = read(cells, start + j, zero), read(cells, start + k, zero)
        first, first_squares = add(first, a), add(first_squares, multiply(a, a))
        second, second_squares = add(second, b), add(second_squares, multiply(b, b))
    write(sums, j, first)
    write(sums, k, second)
    write(squares, j, first_squares)
    write(squares, k, second_squares)
