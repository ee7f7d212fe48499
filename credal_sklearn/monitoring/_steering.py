"""Which rows to answer. Any rule keeps the bound; this one tries to answer the most.

A row is answered if its chance of an error is under a *price*. One price for good days
and bad answers more rows than one error rate would. It is the highest price at which
the forecasts of a long past would have broken even, plus a share of the slack.
"""

from copy import copy
from typing import Self

import numpy as np

from .._utils.typing import Bools, Floats, Ints
from ._account import Account
from ._forecast import Forecast, kept

_N_PRICES = 400
# In rows routed. Slack is spent slowly, over this many or the whole stream so far,
# because audits are noisy, and a threshold that swings answers fewer rows. Debts are
# repaid faster.
_SPEND_OVER, _REPAY_OVER, _PAST = 40_000, 10_000, 100_000
_MOST_OVER_RISK = 1.5  # No slack buys a batch whose expected error is higher.
# As shares of the reserve: how near the line counts as debt, the slack that is built up
# again after a loss, and the most that is saved.
_MARGIN, _CUSHION, _MOST_SLACK = 0.1, 0.2, 2
_BLIND = 1000  # After this many rows with no label, some are answered to get one.


class Steering:
    """The forecast, and what the price is set from. Methods rebind their arrays."""

    def __init__(self, scores: Floats, wrong: Bools, account: Account) -> None:
        risk, clock = account.risk, account.n_routed
        self.forecast = Forecast(scores, wrong, risk, clock)
        self.cushion = _CUSHION * account.reserve
        self.prices = np.geomspace(risk / 50, 1, _N_PRICES)
        self.past = len(scores) * self._shares_by_price(self.forecast.usual)
        self.last_heard = clock

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), forecast=copy(self.forecast))
        return twin

    def see(self, bins: Ints, errors: Floats) -> None:
        """Add a batch, and the errors forecast for it, to the past."""
        self.forecast.see(bins)
        found = len(bins) * self._shares_by_price(errors)
        self.past = kept(len(bins), _PAST) * self.past + found

    def n_open_bins(
        self, errors: Floats, slack: float, n_rows: int, n_before: int
    ) -> int:
        """How many bins to answer, from the safest on, with errors to spare."""
        risk, shares = self.forecast.risk, self.forecast.shares
        slowly = (slack - self.cushion) / max(_SPEND_OVER, n_before, n_rows)
        quickly = slack / max(_REPAY_OVER, n_rows)
        spent = np.cumsum(self.past * (self.prices - risk)) / self.past.sum()
        n_prices = _n_within(spent, min(slowly, quickly))
        price = self.prices[n_prices - 1] if n_prices else 0
        n_bins = min(
            int(np.count_nonzero(errors <= price)),
            _n_within(np.cumsum(shares * (errors - _MOST_OVER_RISK * risk)), 0),
            _n_within(np.cumsum(shares * (errors - risk)), quickly),
        )
        # Rows within the risk earn slack, so they are answered even in debt.
        return max(n_bins, int(np.count_nonzero(errors <= risk)))

    def probes(self, bins: Ints, n_before: int) -> Bools:
        """Safe rows to answer under a full audit, while referred rows get no labels.

        Only so can a recovery be seen. They grow as the root of the wait.
        """
        if n_before - self.last_heard < _BLIND:
            return np.zeros(len(bins), dtype=bool)
        waited = n_before - self.last_heard + np.arange(len(bins) + 1)
        is_due = np.diff(np.floor(2 * np.sqrt(waited))) > 0
        return is_due & (bins < self.forecast.n_safe_bins())

    def _shares_by_price(self, errors: Floats) -> Floats:
        places = np.searchsorted(self.prices, errors)
        return np.bincount(places, self.forecast.shares, _N_PRICES)


def spendable(
    under_line: float, under_risk: float, reserve: float, forgone: float
) -> tuple[float, float]:
    """The errors that may be spent, and those that have been forgone for good.

    ``under_line`` is the bound's distance from its line, and ``under_risk`` that of the
    estimated errors from ``risk`` times the answers: the reserve is for the bound's
    margin, not for more errors. Without a cap, a good year would pay for a bad one.
    """
    slack = min(under_line - _MARGIN * reserve, under_risk)
    forgone = max(forgone, slack - _MOST_SLACK * reserve)
    return slack - forgone, forgone


def _n_within(totals: Floats, limit: float) -> int:
    """The length of the longest run from the start whose total is within the limit."""
    within = np.flatnonzero(totals <= limit)
    return int(within[-1]) + 1 if len(within) else 0
