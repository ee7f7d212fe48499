"""What both monitors do: bet that events are more frequent than their stated rates.

A bet multiplies its stake by a likelihood ratio at each row. While no event is more
frequent than stated, the total of all bets is a nonnegative supermartingale, and by
Ville's inequality it ever grows a times with probability at most 1 / a. Stakes enter
at every row, so that what a quiet past has lost does not hide a change.
"""

from collections.abc import Callable
from math import log
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.arrays import blocks
from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Ints
from .._utils.validation import as_column
from ._locks import locked

# This share of the capital enters at the first row. What is left of the rest after t
# rows is 1 / sqrt(1 + t / _PATIENCE), which never runs out.
_FIRST_STAKE, _PATIENCE = 0.2, 2000


class Bets(TypedDict):
    """All of shape (n_bets,), and in logarithms but for ``events``."""

    events: Ints
    if_hit: Floats
    if_missed: Floats
    growth: Floats  # of a stake that entered at the first row
    stakes: Floats  # their sum, each divided by the growth before it entered


def place_bets(rates: Floats, odds_ratios: list[float]) -> Bets:
    """Make a bet, for each event, on each of these rises in its odds."""
    events = np.repeat(np.arange(len(rates)), len(odds_ratios))
    ratios = np.tile(odds_ratios, len(rates))
    if_missed = -np.log1p((ratios - 1) * rates[events])
    return Bets(
        events=events,
        if_hit=np.log(ratios) + if_missed,
        if_missed=if_missed,
        growth=np.zeros(len(events)),
        stakes=np.full(len(events), -np.inf),
    )


def settle_bets(bets: Bets, hits: Bools, n_before: int) -> tuple[Bets, Floats]:
    """Settle the bets on ``hits`` (n_events, n_rows); give the log capital by row.

    Every sum runs from row to row, so it does not matter how rows are batched.
    """
    rows = n_before + np.arange(hits.shape[1] + 1)
    waiting = (1 - _FIRST_STAKE) / np.sqrt(1 + rows / _PATIENCE)
    waiting[rows == 0] = 1
    entering = np.log(-np.diff(waiting) / len(bets["events"]))

    factors = np.where(
        hits[bets["events"]], bets["if_hit"][:, None], bets["if_missed"][:, None]
    )
    growth = np.column_stack([bets["growth"], factors]).cumsum(axis=1)
    stakes = np.column_stack([bets["stakes"], entering - growth[:, :-1]])
    stakes = np.logaddexp.accumulate(stakes, axis=1)
    worth = np.vstack([np.log(waiting), growth + stakes])[:, 1:]
    top = worth.max(axis=0)
    capital = top + np.log(np.exp(worth - top).cumsum(axis=0)[-1])
    after = bets.copy()
    after["growth"], after["stakes"] = growth[:, -1].copy(), stakes[:, -1].copy()
    return after, capital


_N_STRETCHES = 512
_HIGHEST = log(1e300)


class BaseMonitor(VersionedMixin, BaseEstimator):
    """A sequential test with a state of fixed size."""

    confidence: float
    alarm_at_: int | None = None
    n_seen_ = 0
    evidence_ = 1.0
    _bets: Bets
    _peaks: Floats
    _started_with: dict[str, Any]

    @property
    def alarm_(self) -> bool:
        """Whether the evidence has ever reached the alarm line."""
        return self.alarm_at_ is not None

    @property
    @locked
    def history_(self) -> tuple[Ints, Floats]:
        """The rows seen after each of up to 512 stretches, and its highest evidence."""
        if not self.n_seen_:
            return np.zeros(0, dtype=int), np.zeros(0)
        stride = _stride(self.n_seen_)
        ends = np.arange(stride, self.n_seen_ + stride, stride).clip(max=self.n_seen_)
        return ends, np.exp(self._peaks[: len(ends)].clip(max=_HIGHEST))

    @locked
    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__())  # Other threads may go on meanwhile.

    def _start(self, bets: Bets, capital: float = 1.0) -> None:
        self._bets, self._capital, self._started_with = bets, capital, self.get_params()
        self._peaks = np.full(_N_STRETCHES, -np.inf)
        self.alarm_at_, self.n_seen_, self.evidence_ = None, 0, capital

    def _observe(self, values: Floats, find_hits: Callable[[Floats], Bools]) -> None:
        if self.get_params() != self._started_with:
            raise ValueError(
                f"The monitor started with {self._started_with}, and its evidence "
                "holds for those alone. Start a new one."
            )
        line = -log(1 - self.confidence)
        for rows in blocks(len(values), len(self._bets["events"])):
            n_before = self.n_seen_
            self._bets, evidence = settle_bets(
                self._bets, find_hits(values[rows]), n_before
            )
            evidence += log(self._capital)
            if not self.alarm_ and (evidence >= line).any():
                self.alarm_at_ = n_before + int(np.argmax(evidence >= line))
            self._peaks = _outline(self._peaks, n_before, evidence)
            self.n_seen_ = n_before + len(evidence)
            self.evidence_ = float(np.exp(min(evidence[-1], _HIGHEST)))


def as_stream(values: ArrayLike, name: str, what: str) -> Floats:
    """Read one number or many, and refuse missing ones."""
    try:
        given = np.atleast_1d(values)
        if given.dtype.kind not in "biufO" and given.size:
            raise TypeError(f"got the dtype {given.dtype}.")
        stream = as_column(given, name, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold {what}, none missing: {error}") from error
    if np.isnan(stream).any():
        raise ValueError(f"{name} must hold {what}, none missing; it contains NaN.")
    return stream


def _stride(n_rows: int) -> int:
    """Find the least power of two rows to a stretch at which the history fits."""
    return 1 << (max(n_rows - 1, 0) // _N_STRETCHES).bit_length()


def _outline(peaks: Floats, n_before: int, evidence: Floats) -> Floats:
    stride = _stride(n_before + len(evidence))
    merged = np.full(_N_STRETCHES, -np.inf)
    np.maximum.at(merged, np.arange(_N_STRETCHES) * _stride(n_before) // stride, peaks)
    np.maximum.at(merged, (n_before + np.arange(len(evidence))) // stride, evidence)
    return merged
