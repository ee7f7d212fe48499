"""Which rows to answer. Any rule keeps the bounds; this one tries to answer the most.

An account has *faults*: wrong answers for a risk, and missed rows for a recall. Its aim
allows some faults for each answer, or for each row of the class, which thus *earn*
them. Its *slack* is what it has earned less its faults, and is a debt if negative.

A row is answered if its chance of a fault is under a *price*. One price for good days
and bad answers more rows than one rate of faults would. It is the highest price at
which the forecasts of a long past would have broken even, plus a share of the slack.
"""

from copy import copy
from typing import Self

import numpy as np

from ..._utils.typing import Bools, Floats, Ints
from .forecast import N_BINS, RECENT, Forecast, fading

_N_PRICES = 400
_LEAST_PRICE_DIVISOR = 50  # The least is the rate of faults aimed for, over this.
_PRICE_STEPS = np.linspace(0, 1, _N_PRICES)
# In rows routed. Slack is spent slowly, over this many or the whole stream so far,
# because audits are noisy, and a threshold that swings answers fewer rows. Debts are
# repaid faster.
_SPEND_OVER, _REPAY_OVER, _PAST = 40_000, 10_000, 100_000
# No slack buys a batch that is expected to have more faults than these multiples of
# what its answers earn, and of what its rows of a class earn. The latter vary more by
# day.
_MOST_OVER_RISK, _MOST_OVER_INCOME = 1.5, 3.0
# As shares of the reserve: how near the line counts as debt, the slack that is built up
# again after a loss, and the most that is saved.
_MARGIN, _CUSHION, _MOST_SLACK = 0.1, 0.2, 2
_BLIND = 1000  # After this many rows with no label, some are answered to get one.
# The audit rises with the root of the chance that answers have this many times the
# faults allowed, up to so many times its usual share, but to no more than that share.
_SUSPECT, _AUDIT_RISE, _MOST_AUDIT = 1.3, 6.0, 0.5


class Steering:
    """One account's forecast, and what its price is set from. Methods rebind arrays.

    It starts from labelled rows: their ``scores``, and their ``outcomes``, which are
    being wrong for a ``risk``, and being of the class for a ``recall``. Only rows that
    ``count`` can become faults.
    """

    def __init__(
        self,
        scores: Floats,
        outcomes: Bools,
        count: Bools,
        reserve: float,
        clock: int,
        *,
        risk: float | None = None,
        recall: float | None = None,
    ) -> None:
        # Each answer earns `risk` faults, and each row of the class `miss_rate`.
        self.risk = risk or 0.0
        self.miss_rate = 0.0 if recall is None else 1 - recall
        if recall is None:
            scores, outcomes, count = scores[count], outcomes[count], count[count]
        usual_rate = self.risk or self.miss_rate * max(outcomes.mean(), 1 / len(scores))
        self.forecast = Forecast(scores, outcomes, usual_rate, clock)
        # By bin, the share of all rows that fall there and count.
        self.exposed = _shares(self.forecast.bins(scores), count)
        self.reserve, self.forgone = reserve, 0.0
        # The rows of a fading past, those of them that count by their chance of a
        # fault, and the faults that the class's rows among them earned.
        self.n_past, self.past, self.earned = 0.0, np.zeros(_N_PRICES), 0.0
        self._remember(len(scores), self.forecast.usual)
        # The rows of its segment so far, and their number when a label last came.
        self.clock = self.last_heard = clock

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), forecast=copy(self.forecast))
        return twin

    def opens_at_first(self, scores: Floats) -> Bools:
        """Mark the scores that are answered before any row has been routed."""
        return self.forecast.bins(scores) < self._n_open_bins(self.forecast.usual, 0, 0)

    def decide(
        self, scores: Floats, count: Bools, room: tuple[float, float], audit: float
    ) -> tuple[Bools, Bools, float]:
        """Mark the rows to answer, and those to probe; give the chance of an audit.

        ``room`` is how far the bound is under its line, and the estimated faults under
        those allowed.
        """
        forecast, n_rows = self.forecast, len(scores)
        bins, faults = (
            forecast.bins(scores),
            forecast.errors_at(self.clock + n_rows / 2),
        )
        seen = slice(None) if self.miss_rate else count
        if n_seen := len(bins[seen]):
            forecast.see(bins[seen])
            old = fading(n_seen, RECENT)
            self.exposed = old * self.exposed + (1 - old) * _shares(
                bins[seen], count[seen]
            )
            self._remember(n_seen, faults)
        n_open = self._n_open_bins(faults, self._spendable(*room), n_rows)
        probes = self._probes(bins)
        self.clock += n_rows
        return bins < n_open, probes, self._audit(n_open, audit)

    def learn(
        self,
        scores: Floats,
        outcomes: Bools,
        count: Bools,
        turns: Ints,
        is_probe: Bools,
    ) -> None:
        """Take labels; ``turns`` has what the clock showed for each row."""
        seen = np.ones_like(count) if self.miss_rate else count
        if seen.any():
            bins = self.forecast.bins(scores[seen])
            self.forecast.learn(bins, outcomes[seen], int(turns[seen].max()))
            if not is_probe[seen].all():
                self.last_heard = self.clock

    @property
    def _prices(self) -> Floats:
        """The prices to choose from, evenly in logarithms from near 0 up to 1."""
        least = self.forecast.risk / _LEAST_PRICE_DIVISOR
        return least * (_LEAST_PRICE_DIVISOR / self.forecast.risk) ** _PRICE_STEPS

    def _income(self, faults: Floats) -> float:
        """Forecast the faults that a row earns whether it is answered or not."""
        return self.miss_rate * float(self.forecast.shares @ faults)

    def _remember(self, n_rows: int, faults: Floats) -> None:
        old = fading(n_rows, _PAST)
        by_price = np.bincount(
            self._prices.searchsorted(faults), self.exposed, _N_PRICES
        )
        self.past = old * self.past + n_rows * by_price
        self.n_past = old * self.n_past + n_rows
        self.earned = old * self.earned + n_rows * self._income(faults)

    def _spendable(self, under_line: float, under_aim: float) -> float:
        """Find the faults that may be spent, and forgo for good those beyond a cap.

        The reserve is for the bound's margin, not for more faults. Without the cap, a
        good year would pay for a bad one.
        """
        slack = min(under_line - _MARGIN * self.reserve, under_aim)
        self.forgone = max(self.forgone, slack - _MOST_SLACK * self.reserve)
        return slack - self.forgone

    def _n_open_bins(self, faults: Floats, slack: float, n_rows: int) -> int:
        """Count the bins to answer, from the safest on, with ``slack`` to spare."""
        risk, shares, prices = self.risk, self.exposed, self._prices
        # A day with few rows of the class may spend what a usual day earns.
        income = max(self._income(faults), self.earned / self.n_past)
        cushion = _CUSHION * self.reserve
        slowly = (slack - cushion) / max(_SPEND_OVER, self.clock, n_rows)
        quickly = slack / max(_REPAY_OVER, n_rows)
        spent = (np.cumsum(self.past * (prices - risk)) - self.earned) / self.n_past
        n_prices = _n_within(spent, min(slowly, quickly))
        price = prices[n_prices - 1] if n_prices else 0
        over_aim = np.cumsum(shares * (faults - _MOST_OVER_RISK * risk))
        net_faults = np.cumsum(shares * (faults - risk))
        n_under_price = int(np.count_nonzero(faults <= price))
        n_near_aim = _n_within(over_aim, _MOST_OVER_INCOME * income)
        n_affordable = _n_within(net_faults, income + quickly)
        n_bins = min(n_under_price, n_near_aim, n_affordable)
        # Rows within the risk earn slack, so they are answered even in debt.
        return max(n_bins, int(np.count_nonzero(faults <= risk)))

    def _audit(self, n_open: int, audit: float) -> float:
        """Raise the audit while the open bins may have far more faults than allowed."""
        if not (self.risk and n_open):
            return audit
        shares = self.exposed[:n_open]
        suspicion = self.forecast.chance_above(
            shares, _SUSPECT * self.risk * shares.sum()
        )
        return max(audit, min(audit * _AUDIT_RISE * suspicion**0.5, _MOST_AUDIT))

    def _probes(self, bins: Ints) -> Bools:
        """Pick safe rows to answer under a full audit, while no labels come back.

        Only so can a recovery be seen. They grow as the root of the wait.
        """
        if self.clock - self.last_heard < _BLIND:
            return np.zeros(len(bins), dtype=bool)
        waited = self.clock - self.last_heard + np.arange(len(bins) + 1)
        is_due = np.diff(np.floor(2 * np.sqrt(waited))) > 0
        return is_due & (bins < self.forecast.n_safe_bins())


def _shares(bins: Ints, count: Bools) -> Floats:
    return np.bincount(bins, count, N_BINS) / len(bins)


def _n_within(totals: Floats, limit: float) -> int:
    """Find the longest run from the start whose total is within the limit."""
    within = np.flatnonzero(totals <= limit)
    return int(within[-1]) + 1 if len(within) else 0
