"""Boxes around sparse training rows, whose corners are sparse as well."""

from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import BLOCK_ELEMENTS, blocks
from .._utils.typing import Bools, Floats, Ints
from ._boxes import MISSING, Boxes, Lists, capped_gaps, join_ranges, uneven_blocks


def describe_columns(rows: Any) -> tuple[Floats, Floats, Bools]:
    """Find each column's range and standard deviation, and whether it is complete."""
    n_rows, n_features = rows.shape
    counts, sums, squares = np.zeros((3, n_features))
    parts = list(blocks(rows.nnz, 1))
    for part in parts:
        np.add.at(counts, rows.indices[part], 1.0)
        np.add.at(sums, rows.indices[part], rows.data[part].astype(float))
    mean = sums / n_rows
    for part in parts:
        columns = rows.indices[part]
        np.add.at(squares, columns, (rows.data[part] - mean[columns]) ** 2)
    spread = np.sqrt((squares + (n_rows - counts) * mean**2) / n_rows)
    span = _extremes(rows.indices, rows.data, n_features, n_rows)
    return np.array(span), spread, np.ones(n_features, dtype=bool)


def count_bytes(rows: Any, starts: Ints, members: Ints) -> tuple[Ints, int]:
    """Count the most bytes that each leaf's box can take, and those of the rows."""
    n_corners = 2 if rows.data.min(initial=0) < 0 else 1
    cells = np.minimum(_count_entries(rows, starts, members), rows.shape[1])
    return 8 * n_corners * cells, rows.data.nbytes + rows.indices.nbytes


def fill(boxes: Boxes, rows: Any, starts: Ints, members: Ints, boxed: Bools) -> None:
    """Set the corners of the leaves that are ``boxed``, and the origin of all."""
    sizes, n_features = np.diff(starts), rows.shape[1]
    boxes["origin"] = np.empty(len(sizes))
    lowers: list[Any] = []
    uppers: list[Any] = []
    for part in uneven_blocks(_count_entries(rows, starts, members), BLOCK_ELEMENTS):
        own = rows[members[starts[part.start] : starts[part.stop]]]
        keys = _keys(np.repeat(np.arange(len(sizes[part])), sizes[part]), own)
        cells, inverse = np.unique(keys, return_inverse=True)
        leaf, column = (a.astype(np.int32) for a in np.divmod(cells, n_features))
        lower, upper = (
            sparse.csr_array((end, (leaf, column)), (len(sizes[part]), n_features))
            for end in _extremes(inverse, own.data, len(cells), sizes[part][leaf])
        )
        gaps = lower.maximum(0) - upper.minimum(0)
        gaps.data = np.minimum(gaps.data, boxes["caps"][gaps.indices])
        boxes["origin"][part] = gaps.astype(float) @ boxes["weights"]
        for kept, end in (lowers, lower), (uppers, upper):
            end.eliminate_zeros()
            kept.append(end[np.flatnonzero(boxed[part])])
    boxes["lower"] = sparse.csr_array(sparse.vstack(lowers))
    lowers.clear()  # Only one corner at a time is held twice.
    boxes["upper"] = sparse.csr_array(sparse.vstack(uppers))


def distances(boxes: Boxes, values: Any, leaves: Ints) -> Floats:
    """Start from the zero row's distance, and correct it for each stored value."""
    values, out = sparse.csr_array(values), np.empty(leaves.shape, dtype=np.float32)
    lengths = np.diff(values.indptr)
    for trees in blocks(leaves.shape[1], values.nnz + len(leaves)):
        reached = leaves[:, trees]
        # In the order of the leaves, each box is read or built once.
        order = np.argsort(reached, axis=None)
        rows, columns = np.divmod(order, reached.shape[1])
        ordered = reached[rows, columns]
        work = lengths[rows] + 1 + _listed_entries(boxes["lists"], ordered)
        for part in uneven_blocks(work, BLOCK_ELEMENTS):
            own, leaf = values[rows[part]], ordered[part]
            row = np.repeat(np.arange(len(leaf)), np.diff(own.indptr))
            changes = np.bincount(row, _changes(boxes, own, leaf), len(leaf))
            total = boxes["origin"][leaf] + changes
            out[:, trees][rows[part], columns[part]] = np.where(total > 1e-12, total, 0)
    return out


def _changes(boxes: Boxes, values: Any, leaves: Ints) -> Floats:
    """Find what each stored value adds to a zero row's distance from the leaf."""
    columns, missing = values.indices, np.isnan(values.data)
    caps, weights = boxes["caps"][columns], boxes["weights"][columns].astype(float)
    data, own_caps = np.where(missing, 0, values.data), np.where(missing, 0, caps)
    lower, upper = _corners(boxes, leaves.repeat(np.diff(values.indptr)), columns)
    at_zero = capped_gaps(np.zeros_like(data), lower.copy(), upper, caps)
    change = weights * capped_gaps(data, lower, upper, own_caps) - weights * at_zero
    return change + missing * (MISSING / values.shape[1])


def _corners(boxes: Boxes, leaves: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """Both ends of the box, for pairs of a leaf and a column."""
    lists = boxes["lists"]
    places = leaves if lists is None else lists["places"][leaves]
    lower, upper = np.empty((2, len(leaves)), dtype=np.float32)
    if (boxed := places >= 0).any():
        cells = places[boxed], columns[boxed]
        lower[boxed], upper[boxed] = boxes["lower"][cells], boxes["upper"][cells]
    if lists is not None and (listed := ~boxed).any():
        lower[listed], upper[listed] = _enclose(lists, leaves[listed], columns[listed])
    return lower, upper


def _enclose(lists: Lists, leaves: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """Compute `_corners` for leaves that list their rows."""
    n_features, starts = lists["rows"].shape[1], lists["starts"]
    keys = leaves.astype(np.int64) * n_features + columns
    cells, inverse = np.unique(keys, return_inverse=True)
    leaf = cells // n_features
    own = leaf[np.diff(leaf, prepend=-1) > 0]
    sizes = starts[own + 1] - starts[own]
    rows = lists["rows"][lists["members"][join_ranges(starts[own], sizes)]]
    keys = _keys(own.repeat(sizes), rows)
    found = np.searchsorted(cells[:-1], keys)
    hits = np.flatnonzero(cells[found] == keys)
    n_rows = np.maximum(starts[leaf + 1] - starts[leaf], 1)
    lower, upper = _extremes(found[hits], rows.data[hits], len(cells), n_rows)
    return lower[inverse], upper[inverse]


def _keys(leaves: Ints, rows: Any) -> Ints:
    """Encode the leaf and the column of each stored value as one number."""
    firsts = leaves.astype(np.int64) * rows.shape[1]
    return firsts.repeat(np.diff(rows.indptr)) + rows.indices


def _extremes(
    cells: Ints, data: Floats, n_cells: int, n_rows: Ints | int
) -> tuple[Floats, Floats]:
    """Find each cell's range, which includes 0 if fewer than ``n_rows`` are stored."""
    counts = np.zeros(n_cells, dtype=np.intp)
    np.add.at(counts, cells, 1)
    lower = np.where(counts < n_rows, np.float32(0), np.float32(np.inf))
    upper = 0 - lower
    np.minimum.at(lower, cells, data)
    np.maximum.at(upper, cells, data)
    return lower, upper


def _count_entries(rows: Any, starts: Ints, members: Ints) -> Ints:
    """Count the values that each leaf's rows store."""
    return np.diff(np.r_[0, np.diff(rows.indptr)[members].cumsum()][starts])


def _listed_entries(lists: Lists | None, leaves: Ints) -> Ints | int:
    """About how many values are read to box each of these sorted leaves, once."""
    if lists is None:
        return 0
    sizes = lists["starts"][leaves + 1] - lists["starts"][leaves]
    per_row = lists["rows"].nnz // lists["rows"].shape[0] + 1
    return np.where(
        np.diff(leaves, prepend=-1) > 0, sizes.astype(np.int64) * per_row, 0
    )
