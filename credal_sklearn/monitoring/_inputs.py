"""Reading what a budget is given, before anything is changed."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import first_few, quote, warn_caller
from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import as_labels, encode_labels
from ..predictions import Predictions
from ..predictions._predictions import check_predictions
from ._ids import first_places, name_ids
from ._ledger import NO_BIN, NO_LABEL, Ledger


class Rows(NamedTuple):
    """Of shape (n_rows,)."""

    columns: Ints  # of the labels, among the budget's classes
    scores: Floats
    usable: Bools  # whether the row may be answered


def read_rows(predictions: Predictions, classes: Labels) -> Rows:
    """Take predictions of these classes, in any order."""
    check_predictions(predictions)
    theirs, ours = predictions.classes.tolist(), classes.tolist()
    if set(theirs) != set(ours):
        raise ValueError(
            f"The budget is for the classes {ours}; got predictions of {theirs}."
        )
    columns, refer = predictions.columns, predictions.must_refer
    if theirs != ours:
        columns = encode_labels(predictions.classes, classes)[columns]
    usable = np.ones(len(columns), dtype=bool) if refer is None else ~refer
    return Rows(columns, predictions.uncertainty, usable)


def read_truth(y: Any, classes: Labels, name: str, n_rows: int) -> Ints:
    """The column of each true label, or -1; ``name`` is what they belong to."""
    y = [y] if np.ndim(y) == 0 else y
    _check_lengths(name, n_rows, "y", len(y))
    if not n_rows:
        return np.zeros(0, dtype=np.intp)
    truth = encode_labels(labels := as_labels(y), classes)
    if len(others := labels[truth < 0]):
        names = first_few([quote(label) for label in np.unique(others).tolist()])
        warn_caller(
            f"{len(others)} labels are no class of the model's, and count as its "
            f"errors: {names}."
        )
    return truth


def new_rows(ids: list[Hashable], slots: Ints, rows: Rows, ledger: Ledger) -> Ints:
    """The places of the rows that are neither remembered nor earlier in the batch."""
    _check_lengths("predictions", len(rows.columns), "ids", len(ids))
    first, is_known = first_places(ids), slots >= 0
    differs = np.any([values != values[first] for values in rows], axis=0)
    if differs.any():
        raise ValueError(
            f"Different rows share the ids {name_ids(ids, differs)}. Give each row a "
            "key of its own."
        )
    known = slots[is_known]
    # A retry's score may be rounded, or be that of the next model.
    is_like = np.isclose(ledger["score"][known], rows.scores[is_known], 1e-4, 1e-5)
    is_like |= ledger["bin"][known] == NO_BIN
    differs[is_known] = ~is_like | (ledger["label"][known] != rows.columns[is_known])
    if differs.any():
        warn_caller(
            f"The ids {name_ids(ids, differs)} were routed before with another label "
            "or score. They keep their first result, and the bound does not count them "
            "again. New rows need new ids."
        )
    return np.flatnonzero(~is_known & (first == np.arange(len(ids))))


def new_labels(ids: list[Hashable], slots: Ints, truth: Ints, ledger: Ledger) -> Ints:
    """The places of the labels that are news, and are of remembered rows."""
    first, is_known = first_places(ids), slots >= 0
    earlier = np.full(len(ids), NO_LABEL)
    earlier[is_known] = ledger["truth"][slots[is_known]]
    is_news = earlier == NO_LABEL
    if (differs := truth != np.where(is_news, truth[first], earlier)).any():
        raise ValueError(
            f"The ids {name_ids(ids, differs)} already have another label. A label "
            "cannot be changed."
        )
    return np.flatnonzero(is_known & is_news & (first == np.arange(len(ids))))


def _check_lengths(name: str, size: int, other: str, other_size: int) -> None:
    if size != other_size:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {size}, and {other} "
            f"has {other_size}."
        )
