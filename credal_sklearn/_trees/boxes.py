"""The distance from a row to the training rows that share its leaves.

A tree's outer leaves reach to infinity, so a far-away row looks as familiar as any.
The bounding box of a leaf's training rows tells the two apart.
"""

from typing import Any, TypedDict

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from .._utils.arrays import blocks, dot
from .._utils.rows import take_columns
from .._utils.typing import Bools, Data, Estimator, Floats, Ints

# In standard deviations: the most that one feature counts, and what a missing value
# counts in a column that had none.
_CAP = 10.0
_MISSING = 1.0


class Boxes(TypedDict):
    """The leaves' boxes, as they are stored in a fitted model."""

    lower: Any  # (leaves, d), float32; sparse if the training rows were
    upper: Any
    caps: Floats  # (d,): the gap past which a feature counts no more
    weights: Floats  # (d,): turn capped gaps into their mean, in standard deviations
    complete: Bools  # (d,): no training value was missing
    origin: Floats  # (leaves,): the zero row's distance; empty for dense boxes


def numeric_values(ensemble: Estimator, X: Data) -> Any:
    """X as the trees see it, without native categorical columns."""
    categorical = getattr(ensemble, "is_categorical_", None)
    if categorical is not None:
        if categorical.all():
            raise ValueError("Novelty is a distance, and needs a numeric column.")
        X = take_columns(X, np.flatnonzero(~categorical))
    values = check_array(
        X, accept_sparse="csr", dtype=np.float32, order="C", ensure_all_finite=False
    )
    if sparse.issparse(values):
        values = sparse.csr_array(values, copy=True)
        values.sum_duplicates()
    return values


def fit_boxes(values: Any, leaves: Ints, in_bag: Bools, n_leaves: int) -> Boxes:
    """Box the rows that each tree drew. values: (n, d); leaves, in_bag: (n, M)."""
    seen = values[in_bag.any(axis=1)]
    n_features = values.shape[1]
    if sparse.issparse(values):
        least, most = min_max_axis(seen, axis=0)
        spread = np.sqrt(mean_variance_axis(seen.astype(float), axis=0)[1])
        complete = np.ones(n_features, dtype=bool)
        lower, upper = _sparse_boxes(values, leaves, in_bag, n_leaves)
    else:
        least, most = np.fmin.reduce(seen), np.fmax.reduce(seen)
        spread = np.ma.masked_invalid(seen).astype(float).std(axis=0).filled(0)
        complete = ~np.isnan(seen).any(axis=0)
        lower, upper = _dense_boxes(values, leaves, in_bag, n_leaves)
        # Where a leaf saw no value, the whole column's range stands in.
        np.copyto(lower, np.nan_to_num(least, nan=-np.inf), where=np.isnan(lower))
        np.copyto(upper, np.nan_to_num(most, nan=np.inf), where=np.isnan(upper))

    # Any departure from a constant column reaches the cap, in whatever unit.
    caps = np.clip(np.where(most > least, _CAP * spread, 0), 1e-30, 1e30)
    boxes = Boxes(
        lower=lower,
        upper=upper,
        caps=caps.astype(np.float32),
        weights=(_CAP / n_features / caps).astype(np.float32),
        complete=complete,
        origin=np.empty(0),
    )
    if sparse.issparse(values):
        gaps = lower.maximum(0) - upper.minimum(0)
        gaps.data = np.minimum(gaps.data, boxes["caps"][gaps.indices])
        boxes["origin"] = gaps.astype(float) @ boxes["weights"]
    return boxes


def box_distances(boxes: Boxes, values: Any, leaves: Ints) -> Floats:
    """The distance from each row to its leaf's box in each tree, of shape (n, M)."""
    distances = np.empty(leaves.shape[::-1], dtype=np.float32)
    if sparse.issparse(boxes["lower"]):
        values = sparse.csr_array(values)
        fill, row_elements = _sparse_distances, values.nnz // len(leaves) + 1
    else:
        fill, row_elements = _dense_distances, values.shape[1]
    with np.errstate(over="ignore"):  # An infinite gap is capped like any other.
        for rows in blocks(len(leaves), row_elements):
            fill(boxes, values[rows], leaves[rows].T, distances[:, rows])
    return np.ascontiguousarray(distances.T)


def _group_starts(sorted_keys: Ints) -> Ints:
    return np.flatnonzero(np.diff(sorted_keys, prepend=-1))


def _dense_boxes(
    values: Floats, leaves: Ints, in_bag: Bools, n_leaves: int
) -> tuple[Floats, Floats]:
    shape = (n_leaves, values.shape[1])
    lower, upper = (np.full(shape, np.nan, dtype=np.float32) for _ in range(2))
    for leaf, drawn in zip(leaves.T, in_bag.T, strict=True):
        rows = np.flatnonzero(drawn)
        rows = rows[np.argsort(leaf[rows])]
        starts, grouped = _group_starts(leaf[rows]), values[rows]
        lower[leaf[rows[starts]]] = np.fmin.reduceat(grouped, starts)
        upper[leaf[rows[starts]]] = np.fmax.reduceat(grouped, starts)
    return lower, upper


def _sparse_boxes(
    values: Any, leaves: Ints, in_bag: Bools, n_leaves: int
) -> tuple[Any, Any]:
    n_features = values.shape[1]
    sizes = np.bincount(leaves[in_bag], minlength=n_leaves)
    cells, lows, highs = [], [], []
    for leaf, drawn in zip(leaves.T, in_bag.T, strict=True):
        entries = values[drawn].tocoo()
        keys = leaf[drawn][entries.row].astype(np.int64) * n_features + entries.col
        order = np.argsort(keys)
        keys, data = keys[order], entries.data[order]
        starts = _group_starts(keys)
        low, high = np.minimum.reduceat(data, starts), np.maximum.reduceat(data, starts)
        has_zero = np.diff(starts, append=len(keys)) < sizes[keys[starts] // n_features]
        cells.append(keys[starts])
        lows.append(np.where(has_zero, np.minimum(low, 0), low))
        highs.append(np.where(has_zero, np.maximum(high, 0), high))
    places = np.divmod(np.concatenate(cells), n_features)
    lower, upper = (
        sparse.csr_array((np.concatenate(ends), places), shape=(n_leaves, n_features))
        for ends in (lows, highs)
    )
    lower.eliminate_zeros()
    upper.eliminate_zeros()
    return lower, upper


def _gaps(values: Floats, lower: Floats, upper: Floats, caps: Floats) -> Floats:
    """The capped distance from each value to its interval; overwrites ``lower``."""
    gaps = np.minimum(np.maximum(lower, values, out=lower), upper, out=lower)
    gaps -= values
    return np.minimum(np.abs(gaps, out=gaps), caps, out=gaps)


def _dense_distances(boxes: Boxes, values: Any, leaves: Ints, out: Floats) -> None:
    if sparse.issparse(values):  # One small block, no wider than the dense boxes.
        values = values.toarray()
    missing = np.isnan(values)
    values, caps = np.where(missing, 0, values), np.where(missing, 0, boxes["caps"])
    for tree, leaf in enumerate(leaves):
        ends = boxes["lower"].take(leaf, axis=0), boxes["upper"].take(leaf, axis=0)
        out[tree] = dot(_gaps(values, *ends, caps), boxes["weights"])
    out += _MISSING * (missing & boxes["complete"]).mean(axis=1)


def _sparse_distances(boxes: Boxes, values: Any, leaves: Ints, out: Floats) -> None:
    """Start from the zero row's distance, and correct it for each stored value."""
    entries = values.tocoo()
    rows, columns, missing = entries.row, entries.col, np.isnan(entries.data)
    caps, weights = boxes["caps"][columns], boxes["weights"][columns].astype(float)
    data, own_caps = np.where(missing, 0, entries.data), np.where(missing, 0, caps)
    out[:] = boxes["origin"][leaves]
    for tree, leaf in enumerate(leaves if entries.nnz else ()):
        lower, upper = (boxes[end][leaf[rows], columns] for end in ("lower", "upper"))
        at_zero = _gaps(np.zeros_like(data), lower.copy(), upper, caps)
        change = weights * _gaps(data, lower, upper, own_caps) - weights * at_zero
        change += missing * (_MISSING / values.shape[1])
        total = boxes["origin"][leaf] + np.bincount(rows, change, len(leaf))
        out[tree] = np.where(total > 1e-12, total, 0)
