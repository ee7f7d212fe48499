"""Betting that some events have become more frequent than their stated rates.

A bet multiplies its stake by a likelihood ratio at each row. While no event is more
frequent than stated, the total of all bets is a nonnegative supermartingale, and by
Ville's inequality it ever grows a times with probability at most 1 / a. Stakes enter
at every row, so that what a quiet past has lost does not hide a change.
"""

from typing import TypedDict

import numpy as np

from .._utils.typing import Bools, Floats, Ints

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
    """For each event, a bet on each of these rises in its odds."""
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


def play(bets: Bets, hits: Bools, n_before: int) -> tuple[Bets, Floats]:
    """The bets after ``hits`` (n_events, n_rows), and the log capital at each row.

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
