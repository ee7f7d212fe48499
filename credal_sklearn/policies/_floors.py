"""The probability below which a class is ruled out, so that few true ones are.

`Recall`, `Conformal` and `Shortlist` all take an order statistic of the probability
that the calibration rows gave to their true class.
"""

from math import ceil, floor
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from .._utils.caller import warn_caller
from .._utils.text import first_few, quote
from .._utils.typing import Floats, Ints
from ._promises import least_rows, share_confidence, warn_of_unknown_labels
from ._rows import Calibration

_NEVER = -1.0  # The probability of a label that the model does not know.


class Floors(NamedTuple):
    """For each cell, the least probability that keeps a class, and its rows."""

    floors: Floats  # 0 keeps it everywhere
    sizes: Ints
    caveats: list[str]


def rank_of_floor(n_rows: int, level: float, confidence: float | None) -> int:
    """Which of the rising values has at least ``level`` at or above it; 0 if none."""
    if confidence is None:
        return min(floor(round((n_rows + 1) * (1 - level), 9)), n_rows)
    rank = max(int(binom.ppf(1 - confidence, n_rows, 1 - level)), 0)
    return min(rank + int(binom.cdf(rank, n_rows, 1 - level) <= 1 - confidence), n_rows)


def fit_floors(
    rows: Calibration,
    levels: Floats,
    confidence: float | None,
    *,
    per_class: bool,
    promise: str,
    what: str = "calibration rows",
) -> Floors:
    """Floors that keep the true class for ``levels`` of each cell; NaN asks nothing."""
    found = rows.predictions
    own = np.asarray(found.proba)[np.arange(len(rows)), rows.truth]
    own[rows.truth < 0] = _NEVER
    cells = rows.cells(rows.truth if per_class else None)
    bound = [
        (i, cell) for i, cell in enumerate(cells) if not np.isnan(levels[cell.column])
    ]
    if per_class:
        warn_of_unknown_labels(rows, "nothing is promised for such rows")
    each = None
    if confidence is not None:
        rates = [1 - levels[cell.column] for _, cell in bound]
        each = share_confidence(confidence, [cell.size for _, cell in bound], rates)

    floors, short = np.zeros(len(cells)), []
    for place, cell in bound:
        level = levels[cell.column]
        if rank := rank_of_floor(cell.size, level, each):
            floors[place] = np.partition(own[cell.rows], rank - 1)[rank - 1]
            continue
        needed = ceil(round(level / (1 - level), 9))
        if confidence is not None:
            needed = least_rows(1 - level, confidence ** (1 / len(bound)))
        name = f" of class {quote(found.classes[cell.column])}" * per_class
        short.append(f"{cell.size} {what}{name}{cell.where}, and it takes {needed}")
    if short:
        ruled_out = "that class is never" if per_class else "no class is"
        warn_caller(
            f"Too few rows for {promise}, so {ruled_out} ruled out there: there are "
            f"{first_few(short, '; ')}."
        )

    caveats = []
    # A list of all the classes is safe only if the truth is among them.
    if not per_class and (floors[rows.segments[rows.truth < 0]] <= 0).any():
        warn_of_unknown_labels(
            rows, f"no list can hold it, so {promise} may be out of reach"
        )
        caveats = ["Some calibration rows have a label that no list can hold."]
    return Floors(floors.clip(0), np.array([cell.size for cell in cells]), caveats)
