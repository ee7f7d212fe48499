"""The distance from a row to the training rows that share its leaves.

A tree's outer leaves reach to infinity, so a far-away row looks as familiar as any.
The bounding box of a leaf's training rows tells the two apart.

On wide data a box for each leaf would dwarf the trees. Then only the fullest leaves
keep theirs. The others list their rows, which are stored once for all trees, and are
boxed when they are reached. The distances are the same either way.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._inputs.rows import take_columns
from .._typing import Bools, Data, Estimator, Floats, Ints
from . import dense_boxes, sparse_boxes
from .box_table import CAP, Boxes, Lists

# What the boxes may take, as a multiple of the trees' own size. Lists of rows are slow
# to read, so boxes that can all be kept may take more.
_BUDGET, _LEEWAY = 1.7, 1.7


def numeric_columns(ensemble: Estimator) -> Ints:
    """The columns of X that count toward novelty: all but native categorical ones."""
    categorical = getattr(ensemble, "is_categorical_", None)
    if categorical is None:
        return np.arange(ensemble.n_features_in_)
    if categorical.all():
        raise ValueError("Novelty is a distance, and needs a numeric column.")
    return np.flatnonzero(~categorical)


def numeric_values(ensemble: Estimator, X: Data) -> Any:
    """The `numeric_columns` of an X that the trees have accepted, as they see them."""
    if getattr(ensemble, "is_categorical_", None) is not None:
        X = take_columns(X, numeric_columns(ensemble))
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return np.ascontiguousarray(X, dtype=np.float32)
    values = check_array(
        X, accept_sparse="csr", dtype=np.float32, order="C", ensure_all_finite=False
    )
    if sparse.issparse(values):
        values = sparse.csr_array(values)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
    return values


def fit_boxes(
    values: Any, leaves: Ints, in_bag: Bools, n_leaves: int, n_classes: int
) -> Boxes:
    """Box the rows that each tree drew. values: (n, d); leaves, in_bag: (n, M)."""
    kind: Any = sparse_boxes if sparse.issparse(values) else dense_boxes
    seen = np.flatnonzero(in_bag.any(axis=1))
    rows = values[seen]
    starts, members = _list_rows(leaves, in_bag, seen, n_leaves)
    span, spread, complete = kind.describe_columns(rows)
    # Any departure from a constant column reaches the cap, in whatever unit.
    caps = np.clip(np.where(span[1] > span[0], CAP * spread, 0), 1e-30, 1e30)
    boxes = Boxes(
        lower=None,
        upper=None,
        caps=caps.astype(np.float32),
        weights=(CAP / values.shape[1] / caps).astype(np.float32),
        complete=complete,
        origin=np.empty(0),
        span=span,
        lists=None,
    )
    # scikit-learn has two nodes for each leaf, of 64 bytes and the classes' shares.
    budget = _BUDGET * n_leaves * (128 + 16 * n_classes)
    sizes = np.diff(starts)
    costs, row_bytes = kind.count_bytes(rows, starts, members)
    boxed = _choose_boxed(sizes, costs, row_bytes, budget)
    kind.fill(boxes, rows, starts, members, boxed)
    if not boxed.all():
        boxes["lists"] = Lists(
            places=np.where(boxed, boxed.cumsum() - 1, -1).astype(np.int32),
            starts=np.r_[0, np.where(boxed, 0, sizes).cumsum()].astype(members.dtype),
            members=members[np.repeat(~boxed, sizes)],
            rows=rows,
        )
    return boxes


def box_distances(boxes: Boxes, values: Any, leaves: Ints) -> Floats:
    """The distance from each row to its leaf's box in each tree: (n, M), float32."""
    return _kind_for(boxes, values).distances(boxes, values, leaves)


def column_distances(boxes: Boxes, values: Any, leaves: Ints) -> Any:
    """Each column's part of the mean distance: (n, d), and sparse if the boxes are."""
    return _kind_for(boxes, values).column_distances(boxes, values, leaves)


def upgrade_boxes(boxes: Any) -> Boxes | None:
    """Complete the boxes of a model that 0.1.0 stored."""
    if boxes is None or "span" in boxes:
        return boxes
    ends = boxes["lower"].min(axis=0), boxes["upper"].max(axis=0)
    span = np.array([e.toarray().ravel() if sparse.issparse(e) else e for e in ends])
    return boxes | {"span": span, "lists": None}


def _kind_for(boxes: Boxes, values: Any) -> Any:
    if values.shape[1] != len(boxes["caps"]):
        raise ValueError(
            f"X has {values.shape[1]} numeric features, but novelty was fitted on "
            f"{len(boxes['caps'])}."
        )
    return sparse_boxes if sparse.issparse(boxes["lower"]) else dense_boxes


def _list_rows(
    leaves: Ints, in_bag: Bools, seen: Ints, n_leaves: int
) -> tuple[Ints, Ints]:
    """Where each leaf's rows start, and all leaves' rows, as places in ``seen``."""
    starts = np.zeros(n_leaves + 1, dtype=np.int64)
    n_members, done = np.count_nonzero(in_bag), 0
    members = np.empty(n_members, dtype=np.int32 if n_members < 2**31 else np.int64)
    for leaf, drawn in zip(leaves.T, in_bag.T, strict=True):
        rows = np.flatnonzero(drawn[seen])
        reached = leaf[seen[rows]]
        members[done : done + len(rows)] = rows[np.argsort(reached)]
        np.add.at(starts, reached + 1, 1)
        done += len(rows)
    return starts.cumsum(), members


def _choose_boxed(sizes: Ints, costs: Ints, row_bytes: int, budget: float) -> Bools:
    """The leaves that keep a box: all, or else the fullest that the budget allows."""
    # However large the rows are, some boxes are kept: long lists are slow to read.
    spare = max(budget - row_bytes - 4 * sizes.sum() - 8 * len(sizes), row_bytes / 8)
    if costs.sum() <= max(_LEEWAY * budget, row_bytes + spare):
        return np.ones(len(sizes), dtype=bool)
    order = np.argsort(-sizes, kind="stable")
    boxed = np.zeros(len(sizes), dtype=bool)
    boxed[order] = costs[order].cumsum() <= spare
    return boxed & (sizes > 2)  # Two rows are as quick to read as two corners.
