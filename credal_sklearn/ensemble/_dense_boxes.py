"""Boxes around dense training rows, which may have missing values."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._compiled import kernels
from .._utils.arrays import BLOCK_ELEMENTS, blocks, ordered_dot
from .._utils.typing import Bools, Floats, Ints
from ._boxes import MISSING, Boxes, capped_gaps, join_ranges, uneven_blocks

_NO_LISTS = (*[np.empty(0, np.int32)] * 3, np.empty((0, 0), np.float32))


def describe_columns(rows: Floats) -> tuple[Floats, Floats, Bools]:
    """Find each column's range and standard deviation, and whether it is complete."""
    least = np.nan_to_num(np.fmin.reduce(rows), nan=-np.inf)
    most = np.nan_to_num(np.fmax.reduce(rows), nan=np.inf)
    groups = np.array_split(rows, max(1, rows.shape[1] // 8), axis=1)
    spread = [np.ma.masked_invalid(g).astype(float).std(axis=0) for g in groups]
    complete = ~np.isnan(rows.min(axis=0))
    return np.array([least, most]), np.ma.concatenate(spread).filled(0), complete


def count_bytes(rows: Floats, starts: Ints, members: Ints) -> tuple[Ints, int]:
    """Count the bytes of each leaf's box, and of the rows."""
    return np.full(len(starts) - 1, 8 * rows.shape[1]), rows.nbytes


def fill(boxes: Boxes, rows: Floats, starts: Ints, members: Ints, boxed: Bools) -> None:
    """Set the corners of the leaves that are ``boxed``."""
    firsts, sizes = starts[:-1][boxed], np.diff(starts)[boxed]
    shape = len(sizes), rows.shape[1]
    lower, upper = (np.full(shape, np.nan, dtype=np.float32) for _ in range(2))
    filled = np.flatnonzero(sizes)
    for part in uneven_blocks(sizes[filled], 4 * BLOCK_ELEMENTS // shape[1]):
        own = filled[part]
        grouped = rows[members[join_ranges(firsts[own], sizes[own])]]
        cuts = sizes[own].cumsum() - sizes[own]
        lower[own] = np.fmin.reduceat(grouped, cuts)
        upper[own] = np.fmax.reduceat(grouped, cuts)
    for part in blocks(*shape):
        _fill_empty_ranges(boxes, lower[part], upper[part])
    boxes["lower"], boxes["upper"] = lower, upper


def distances(boxes: Boxes, values: Any, leaves: Ints) -> Floats:
    """See `boxes.box_distances`."""
    out = np.empty(leaves.shape, dtype=np.float32)
    compiled = kernels("boxes", len(leaves), leaves.shape[1] * values.shape[1])
    lists = boxes["lists"]
    for rows in blocks(len(leaves), values.shape[1]):
        block = values[rows].toarray() if issparse(values) else values[rows]
        missing = np.isnan(block)
        if compiled:
            out[rows] = compiled.distances(
                *(block, leaves[rows], boxes["lower"], boxes["upper"]),
                *(boxes["caps"], boxes["weights"], boxes["span"]),
                *(
                    (lists["places"], lists["starts"], lists["members"], lists["rows"])
                    if lists
                    else _NO_LISTS
                ),
            )
        else:
            out[rows] = _distances(boxes, block, missing, leaves[rows])
        if missing.any():
            out[rows] += MISSING * (missing & boxes["complete"]).mean(axis=1)[:, None]
    return out


def _distances(boxes: Boxes, values: Floats, missing: Bools, leaves: Ints) -> Floats:
    """Compute `distances` in NumPy for a block; a missing value counts 0."""
    values, caps = _without_missing(boxes, values, missing)
    lists, leaves = boxes["lists"], np.ascontiguousarray(leaves.T)
    places = leaves if lists is None else lists["places"][leaves]
    found = np.empty(leaves.shape, dtype=np.float32)
    for trees in blocks(len(leaves), values.size):
        gaps = capped_gaps(values, *_stored(boxes, places[trees]), caps)
        found[trees] = ordered_dot(gaps, boxes["weights"])
    # Leaves that list their rows are done apart, and in order, so as to box each once.
    pairs = np.flatnonzero(places < 0)
    pairs = pairs[np.argsort(leaves.flat[pairs])]
    for part in blocks(len(pairs), values.shape[1]):
        own, rows = leaves.flat[pairs[part]], pairs[part] % len(values)
        gaps = capped_gaps(values[rows], *_enclose(boxes, own), caps[rows])
        found.flat[pairs[part]] = ordered_dot(gaps, boxes["weights"])
    return found.T


def _without_missing(
    boxes: Boxes, values: Floats, missing: Bools
) -> tuple[Floats, Floats]:
    """Fill in values and caps so that a missing value adds no distance."""
    return np.where(missing, 0, values), np.where(missing, 0, boxes["caps"])


def _corners(boxes: Boxes, leaves: Ints) -> tuple[Floats, Floats]:
    """New arrays of the boxes of ``leaves``, with one more axis for the columns."""
    places = leaves if boxes["lists"] is None else boxes["lists"]["places"][leaves]
    lower, upper = _stored(boxes, places)
    if (listed := places < 0).any():
        lower[listed], upper[listed] = _enclose(boxes, leaves[listed])
    return lower, upper


def _stored(boxes: Boxes, places: Ints) -> tuple[Floats, Floats]:
    """Look up `_corners` at these places in the table; ignore those at -1."""
    if not len(boxes["lower"]):
        shape = (*places.shape, len(boxes["caps"]))
        return np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    return boxes["lower"].take(places, axis=0), boxes["upper"].take(places, axis=0)


def _enclose(boxes: Boxes, leaves: Ints) -> tuple[Floats, Floats]:
    """Compute `_corners` for leaves that list their rows."""
    lists: Any = boxes["lists"]
    own, inverse = np.unique(leaves, return_inverse=True)
    firsts = lists["starts"][own]
    sizes = lists["starts"][own + 1] - firsts
    # With the longest lists first, those that go on are always at the front.
    order = np.argsort(-sizes)
    firsts, sizes = firsts[order], sizes[order]
    low, high = np.full((2, len(own), len(boxes["caps"])), np.nan, dtype=np.float32)
    for turn in range(sizes.max(initial=0)):
        n = np.count_nonzero(sizes > turn)
        rows = lists["rows"].take(lists["members"][firsts[:n] + turn], axis=0)
        np.fmin(low[:n], rows, out=low[:n])
        np.fmax(high[:n], rows, out=high[:n])
    _fill_empty_ranges(boxes, low, high)
    back = np.argsort(order)[inverse]
    return low.take(back, axis=0), high.take(back, axis=0)


def _fill_empty_ranges(boxes: Boxes, lower: Floats, upper: Floats) -> None:
    """Use the whole column's range where a leaf saw no value."""
    unseen = np.isnan(lower)
    if unseen.any():
        np.copyto(lower, boxes["span"][0], where=unseen)
        np.copyto(upper, boxes["span"][1], where=unseen)
