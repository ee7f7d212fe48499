"""Reading what a budget is given, before anything is changed."""

import json
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..._utils.messages import first_few, quote, warn_caller
from ..._utils.typing import Bools, Floats, Ints, Labels
from ..._utils.validation import as_labels, encode_labels, group_segments
from ...policies._matching import locate_segments
from ...predictions import Predictions
from ...predictions._predictions import check_predictions
from .accounts import Terms
from .ids import first_places, name_ids
from .ledger import COLUMNS, NO_LABEL, Rows, select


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


def find_new_rows(ids: list[Hashable], rows: Rows, is_known: Bools) -> Ints:
    """Locate the rows that are neither known nor earlier in the batch."""
    first = first_places(ids)
    differs = np.zeros(len(ids), dtype=bool)
    for name in "label", "score", "usable", "segment":
        differs |= rows[name] != rows[name][first]
    if differs.any():
        raise ValueError(
            f"Different rows share the ids {name_ids(ids, differs)}. Give each row a "
            "key of its own."
        )
    return np.flatnonzero(~is_known & (first == np.arange(len(ids))))


def check_retries(
    ids: list[Hashable], rows: Rows, known: Rows, model_starts: list[int]
) -> Rows:
    """Refuse ``rows`` that are not the ``known`` rows of their ids, sent again.

    After a retune, the new model may say something else of an old row, but only one
    thing. The result has the known rows for which it now first does, with what it says.
    """

    def matches(label: Ints, score: Floats) -> Bools:
        is_close = np.isclose(score, rows["score"], 1e-4, 1e-5)  # It may be rounded.
        return is_close & (label == rows["label"])

    model = len(model_starts) - 1
    # A row that must now be referred would get its old answer.
    is_same = known["usable"] == rows["usable"]
    is_same &= matches(known["label"], known["score"])
    is_resent = known["resent_by"] > 0
    is_same |= is_resent & matches(known["resent_label"], known["resent_score"])
    is_excused = (known["position"] < model_starts[-1]) & (known["resent_by"] < model)
    differs = ~is_same & ~is_excused
    has_segment = np.not_equal(known["segment"], np.array(None))
    differs |= has_segment & (known["segment"] != rows["segment"])
    if differs.any():
        raise ValueError(
            f"The ids {name_ids(ids, differs)} were routed before with another label, "
            "score or segment. Nothing has been changed. New rows need new ids, so an "
            "index that restarts in each batch will not do. For a new model, call "
            "retune."
        )
    news = {"resent_label": rows["label"], "resent_score": rows["score"]}
    return select(known | news | {"resent_by": np.full(len(ids), model)}, ~is_same)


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
