"""Watching the error among the answered rows."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.validation import atomic_fit, check_number
from ._base import BaseMonitor, as_stream
from ._bets import place_bets
from ._locks import locked

_ODDS_RATIOS = [1.1, 1.3, 1.7, 2.5, 4, 8, 30]


class RiskMonitor(BaseMonitor):
    """Raise an alarm when the error among the answered rows has risen above a risk.

    Look at it after every row, for as long as you like. While each row's chance of
    being wrong is at most ``risk``, the chance of ever seeing an alarm is at most
    ``1 - confidence``. Its state has a fixed size: store it, and go on later.

    Parameters
    ----------
    risk : float
        The promised share of errors. To watch `Recall`, give ``1 - recall``, and update
        with whether each row of that true class was answered wrongly.
    confidence : float, default=0.95
        The probability that a healthy stream never raises an alarm.

    Attributes
    ----------
    alarm_at_ : int or None
        The row that raised the alarm, counted from 0 over all updates. It stays raised.
    evidence_ : float
        The evidence now. The alarm line is ``1 / (1 - confidence)``.
    n_seen_ : int
        The rows of all updates.

    See Also
    --------
    review_queue : Draws the random audit that supplies the labels.
    ErrorBudget : Acts on the audit, and bounds the errors under any drift.
    ShiftMonitor : Needs no labels.
    credal_sklearn.plot.EvidenceDisplay : Draws the evidence.

    Notes
    -----
    Whether and when a row gets its label must not depend on whether it is wrong. A
    random audit does; complaints do not, and nor do the reviewers' labels of referred
    rows. If errors come to light sooner than right answers, as defaults do before
    repayments, wait the same time for every row. Errors that come in clusters, such as
    one customer's, count as more evidence than they are: audit one row of each.

    References
    ----------
    .. [1] A. Podkopaev and A. Ramdas, "Tracking the risk of a deployed model and
       detecting harmful distribution shifts", ICLR, 2022.

    Examples
    --------
    >>> from credal_sklearn.monitoring import RiskMonitor
    >>> monitor = RiskMonitor(0.02)
    >>> monitor.update(([False] * 99 + [True]) * 10).alarm_
    False
    >>> monitor.update(([False] * 9 + [True]) * 30).alarm_
    True
    """

    def __init__(self, risk: float, *, confidence: float = 0.95) -> None:
        self.risk = risk
        self.confidence = confidence

    @locked
    @atomic_fit
    def update(self, wrong: ArrayLike) -> Self:
        """Take the next rows whose labels have arrived, in a batch or one at a time.

        Parameters
        ----------
        wrong : bool or array-like of bool, of shape (n_rows,)
            Whether each answer was wrong.

        Returns
        -------
        self
            The monitor.
        """
        check_number(self.risk, "risk", "(0, 1)")
        check_number(self.confidence, "confidence", "(0, 1)")
        flags = as_stream(wrong, "wrong", "booleans")
        if (odd := flags[(flags != 0) & (flags != 1)]).size:
            raise ValueError(
                f"wrong must hold booleans, such as answers != truth; got {odd[0]:g}."
            )
        if not self.n_seen_:
            self._start(place_bets(np.array([float(self.risk)]), _ODDS_RATIOS))
        self._observe(flags, lambda flags: flags[None] == 1)
        return self
