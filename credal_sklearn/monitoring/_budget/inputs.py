"""Reading what a budget is given, before anything is changed."""

import json
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..._utils.messages import first_few, quote, warn_caller
from ..._utils.typing import Bools, Ints, Labels
from ..._utils.validation import as_labels, encode_labels, group_segments
from ...policies._matching import locate_segments
from ...predictions import Predictions
from ...predictions._predictions import check_predictions
from .accounts import Terms
from .ids import first_places, name_ids
from .ledger import COLUMNS, NO_LABEL, Rows


def read_predictions(predictions: Predictions, terms: Terms) -> Rows:
    """Turn predictions of the budget's classes, in any order, into rows to route."""
    check_predictions(predictions)
    theirs, ours = predictions.classes.tolist(), terms.classes.tolist()
    if set(theirs) != set(ours):
        raise ValueError(
            f"The budget is for the classes {ours}; got predictions of {theirs}."
        )
    n_rows, refer = len(predictions), predictions.must_refer
    rows: Rows = {name: np.zeros(n_rows, dtype) for name, dtype in COLUMNS.items()}
    rows["truth"][:], rows["score"] = NO_LABEL, predictions.uncertainty
    rows["label"][:] = np.array([*map(ours.index, theirs)])[predictions.columns]
    places = locate_segments(predictions, terms.segments)
    rows["usable"] = places >= 0 if refer is None else (places >= 0) & ~refer
    rows["segment"][:] = None
    if predictions.segments is not None:
        names, codes = group_segments(predictions.segments)
        # A known segment goes by its name in fit: 1.0 is the segment 1.
        known = {name: name for name in terms.segments or []}
        texts = [json.dumps(known.get(name, name)) for name in names]
        rows["segment"] = np.array(texts, dtype=object)[codes]
    rows["class_scores"] = np.zeros((n_rows, 0))
    if terms.protected:
        if predictions.proba is None:
            raise ValueError(
                "recall needs the probability of each class, but these predictions "
                "have no proba."
            )
        columns = [theirs.index(ours[column]) for column in terms.protected]
        rows["class_scores"] = predictions.proba[:, columns]
    return rows


def read_truth(y: Any, classes: Labels, n_rows: int, *, is_warm_start: bool) -> Ints:
    """Find the column of each true label. Only a warm start may have others, as -1."""
    y = [y] if np.ndim(y) == 0 else y
    _check_lengths("predictions" if is_warm_start else "ids", n_rows, "y", len(y))
    if not n_rows:
        return np.zeros(0, dtype=np.intp)
    truth = encode_labels(labels := as_labels(y), classes)
    if len(others := labels[truth < 0]):
        names = first_few([quote(label) for label in np.unique(others).tolist()])
        problem = (
            f"{len(others)} labels are no class of the model's, {classes.tolist()}"
        )
        if not is_warm_start:
            raise ValueError(
                f"{problem}: {names}. Nothing has been changed. If such a label is "
                "right, call write_off for an audited row, and leave a referred one "
                "out."
            )
        warn_caller(f"{problem}, and count as its errors: {names}.")
    return truth


def find_new_rows(
    ids: list[Hashable], rows: Rows, is_known: Bools, known: Rows, retuned_at: int
) -> Ints:
    """Locate the rows that are neither ``known`` nor earlier in the batch.

    An id that comes again must come with the same row, as in a retry.
    """
    first = first_places(ids)
    differs = np.zeros(len(ids), dtype=bool)
    for name in "label", "score", "usable", "segment":
        differs |= rows[name] != rows[name][first]
    if differs.any():
        raise ValueError(
            f"Different rows share the ids {name_ids(ids, differs)}. Give each row a "
            "key of its own."
        )
    if is_known.any():
        # A retry's score may be rounded, and after a retune it is the next model's.
        is_same = np.isclose(known["score"], rows["score"][is_known], 1e-4, 1e-5)
        is_same &= known["label"] == rows["label"][is_known]
        # A row that must now be referred would get its old answer.
        is_same &= known["usable"] == rows["usable"][is_known]
        is_same &= (known["segment"] == rows["segment"][is_known]) | np.equal(
            known["segment"], np.array(None)
        )
        differs[is_known] = ~is_same & (known["position"] >= retuned_at)
    if differs.any():
        raise ValueError(
            f"The ids {name_ids(ids, differs)} were routed before with another label, "
            "score or segment. Nothing has been changed. New rows need new ids, so an "
            "index that restarts in each batch will not do. For a new model, call "
            "retune."
        )
    return np.flatnonzero(~is_known & (first == np.arange(len(ids))))


def find_new_labels(
    ids: list[Hashable], truth: Ints, is_known: Bools, known: Rows
) -> Bools:
    """Mark, among the ``known`` rows, the first of each whose label is news."""
    first, earlier = first_places(ids), np.full(len(ids), NO_LABEL)
    earlier[is_known] = known["truth"]
    is_news = earlier == NO_LABEL
    if (differs := truth != np.where(is_news, truth[first], earlier)).any():
        raise ValueError(
            f"The ids {name_ids(ids, differs)} already have another label. A label "
            "cannot be changed."
        )
    return (is_news & (first == np.arange(len(ids))))[is_known]


def check_one_id_a_row(ids: list[Hashable], n_rows: int) -> None:
    """Refuse more or fewer ids than predictions."""
    _check_lengths("predictions", n_rows, "ids", len(ids))


def _check_lengths(name: str, size: int, other: str, other_size: int) -> None:
    if size != other_size:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {size}, and {other} "
            f"has {other_size}."
        )
