"""A selective classifier's classes, and the label that stands for an abstention."""

from typing import Any

import numpy as np

from .._inputs.validation import encode_labels, is_text
from .._typing import Bools, Labels


def join_classes(known: Labels, labels: Labels) -> Labels:
    """The distinct ``labels`` of y, and those that a frozen part knows beside them."""
    if (encode_labels(known, labels, "classes_") >= 0).all():
        return labels
    return np.union1d(known, labels)


def choose_abstain_label(abstain_label: Any, labels: Labels) -> Any:
    """Resolve ``"auto"``, and refuse a label that is one of the given ``labels``."""
    taken = set(labels.tolist())
    if not (abstain_label is None or np.isscalar(abstain_label)):
        raise ValueError(
            f"abstain_label must be text, a number or None; got {abstain_label!r}."
        )
    if abstain_label != "auto":
        if abstain_label in taken:
            raise ValueError(f"abstain_label={abstain_label!r} is one of the classes.")
        return abstain_label
    if _becomes_number(labels):
        return np.array("NaT", labels.dtype)[()]
    label: Any = "abstain" if is_text(labels) else -1
    while label in taken:
        label += "_" if isinstance(label, str) else -1
    return label


def mark_abstentions(
    labels: Labels, abstained: Bools, abstain_label: Any, classes: Labels
) -> Labels:
    """Put in the abstain label, in a dtype that keeps it and the classes whole."""
    labels, mark = np.asarray(labels, classes.dtype), np.asarray(abstain_label)
    kinds = {labels.dtype.kind, mark.dtype.kind}
    dtype = np.dtype(object)
    if kinds in ({"U"}, {"M"}, {"m"}) or kinds <= set("biuf"):
        dtype = np.result_type(labels, mark)
    if dtype.kind == "f" and "f" not in kinds:  # uint64 beside a negative number
        dtype = np.dtype(np.int64 if classes.max() < 2**63 else object)
    if dtype.kind == "O" and _becomes_number(labels):
        marked = np.fromiter(labels, object, len(labels))
    else:
        marked = labels.astype(dtype)
    marked[abstained] = abstain_label
    return marked


def _becomes_number(labels: Labels) -> bool:
    """Whether these are times finer than Python's, which NumPy turns into integers."""
    return labels.dtype.kind in "mM" and isinstance(labels[0].item(), int)
