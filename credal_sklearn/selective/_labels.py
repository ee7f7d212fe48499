"""The label that stands for an abstention."""

from typing import Any

import numpy as np

from .._utils.typing import Bools, Labels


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
    label: Any = "abstain" if labels.dtype.kind in "OUS" else -1
    while label in taken:
        label += "_" if isinstance(label, str) else -1
    return label


def mark_abstentions(labels: Labels, abstained: Bools, abstain_label: Any) -> Labels:
    """Put in the abstain label, in a dtype that keeps it and the classes whole."""
    mark = np.asarray(abstain_label)
    kinds = {labels.dtype.kind, mark.dtype.kind}
    dtype = np.dtype(object)
    if kinds == {"U"} or kinds <= set("biuf"):
        dtype = np.result_type(labels, mark)
    if dtype.kind == "f" and "f" not in kinds:  # uint64 beside a negative number
        dtype = np.dtype(np.int64 if labels.max() < 2**63 else object)
    marked = labels.astype(dtype)
    marked[abstained] = abstain_label
    return marked
