"""What all promises share: levels by class, their confidence, and the certificate."""

from collections.abc import Mapping, Sequence
from math import ceil, log
from typing import Any

import numpy as np

from .._utils.caller import warn_caller
from .._utils.text import first_few, quote
from .._utils.typing import Floats, Labels
from .._utils.validation import check_number
from ._rows import Calibration


def check_levels(levels: Any, name: str) -> None:
    """Require a share, or a dict of them."""
    if not isinstance(levels, Mapping):
        check_number(levels, name, "(0, 1)")
        return
    if not levels:
        raise ValueError(f"{name} must name at least one class; got {levels!r}.")
    for label, level in levels.items():
        check_number(level, f"{name}[{quote(label)}]", "(0, 1)")


def levels_by_class(levels: Any, name: str, classes: Labels) -> Floats:
    """The level of each class; NaN for one that a dict leaves out."""
    if not isinstance(levels, Mapping):
        return np.full(len(classes), float(levels))
    found = np.full(len(classes), np.nan)
    for label, level in levels.items():
        columns = [column for column, known in enumerate(classes) if known == label]
        if not columns:
            raise ValueError(
                f"{name} names {quote(label)}, which is not among the classes "
                f"{plain(classes)}."
            )
        found[columns] = level
    return found


def least_rows(rate: float, confidence: float) -> int:
    """How many rows, with no failure among them, show that failures are that rare."""
    return max(ceil(log(1 - confidence) / log(1 - rate)), 1)


def share_confidence(
    confidence: float, sizes: Sequence[int], rates: Sequence[float]
) -> float:
    """The confidence that each cell needs for a promise to hold in all at once.

    Given their sizes the cells are independent, so confidences multiply. One with too
    few rows can pass no test, and takes no share.
    """
    pairs = zip(sizes, rates, strict=True)
    n_tested = sum(size >= least_rows(rate, confidence) for size, rate in pairs)
    return float(confidence) ** (1 / max(n_tested, 1))


def warn_of_unknown_labels(rows: Calibration, consequence: str) -> None:
    """Name the true labels that are not among the model's classes."""
    if (unknown := np.unique(rows.y[rows.truth < 0])).size:
        warn_caller(
            f"y holds {first_few([quote(label) for label in unknown])}, which is not "
            f"among the classes {plain(rows.predictions.classes)}: {consequence}."
        )


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def write_certificate(
    claim: str, confidence: float | None, rows: Calibration, **figures: Any
) -> dict[str, Any]:
    """The promise in words, what it is for, and its figures, as plain JSON."""
    chance = "On average"
    if confidence is not None:
        chance = f"With probability at least {percent(confidence)}"
    names = rows.segment_names
    where = "" if names is None else f", in each of the {len(names)} segments"
    certificate: dict[str, Any] = {
        "promise": f"{chance} over the draw of the calibration rows{where}, {claim}. "
        "Future rows must be drawn as those were: independently, from one population.",
        "exact": True,
        "classes": rows.predictions.classes,
        "score": rows.predictions.score_name,
        **({} if names is None else {"segments": names}),
        "confidence": confidence,
    }
    if rows.by_group:
        certificate["per_group"] = True
        certificate["promise"] += (
            " A row here is one picked at random from a new group, so a large group "
            "counts no more than a small one."
        )
    return {key: plain(value) for key, value in (certificate | figures).items()}


def plain(value: Any) -> Any:
    """What strict JSON can hold: NaN and -inf become None, and inf becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        value = (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return "inf" if value > 0 else None
    return value if isinstance(value, str | int | float | dict | None) else str(value)
