"""A budget's running totals, its bound, and an outline of their history."""

from math import floor

import numpy as np

from .._utils.typing import Floats, Ints
from ..policies import Certificate
from ._bound import log_losses, most_errors
from ._ledger import Ledger

_N_STRETCHES = 512
HISTORY = ("n_routed", "n_answered", "n_settled", "most_errors")


class Account:
    """All that the certificate rests on. Methods rebind their arrays."""

    def __init__(
        self, risk: float, confidence: float, least_audit: float, reserve: float
    ) -> None:
        self.risk, self.confidence = risk, confidence
        self.least_audit, self.reserve = least_audit, reserve
        self.n_routed = self.n_answered = self.n_settled = self.most_errors = 0
        # Of the settled audits; those that count as errors include the write-offs.
        self.n_audits = self.n_caught = self.n_written_off = 0
        self.losses = log_losses(np.zeros(0), least_audit)
        self.estimate = 0.0  # of the errors among the settled rows
        self.forgone = 0.0
        self.history = np.zeros((1, len(HISTORY)), dtype=np.int64)

    def label(self, ledger: Ledger, slots: Ints, truth: Ints) -> None:
        """Enter true labels, which replace write-offs, even settled ones."""
        replaced = slots[ledger["written_off"][slots]]
        if is_recount := len(replaced) > 0:
            replaced = np.setdiff1d(replaced, ledger.unsettled)
            self._count(ledger, replaced, -1)
        ledger["truth"][slots], ledger["written_off"][slots] = truth, False
        if is_recount:
            self._count(ledger, replaced)

    def _count(self, ledger: Ledger, audits: Ints, sign: int = 1) -> None:
        """Add settled audits to the totals, or take them out again."""
        chances = ledger["chance"][audits[ledger.counts_as_error(audits)]]
        self.n_audits += sign * len(audits)
        self.n_caught += sign * len(chances)
        self.n_written_off += sign * int(ledger["written_off"][audits].sum())
        self.losses = self.losses + sign * log_losses(chances, self.least_audit)
        self.estimate += sign * float((1 / chances).sum())

    def settle(self, ledger: Ledger) -> None:
        """Count the audits up to the first that is still out, and bound the errors."""
        is_out = ledger.is_out(ledger.unsettled)
        n_back = int(is_out.argmax()) if is_out.any() else len(is_out)
        if n_back:
            self._count(ledger, ledger.unsettled[:n_back])
            ledger.unsettled = ledger.unsettled[n_back:]
        self.n_settled = self.n_answered
        if len(ledger.unsettled):
            self.n_settled = int(ledger["n_before"][ledger.unsettled[0]])
        bound = floor(self._bound(self.losses) + 1e-6)  # Rounding must not lower it.
        self.most_errors = min(bound, self.n_settled - self.n_audits + self.n_caught)
        self._record()

    def slack(self, ledger: Ledger, errors: Floats) -> tuple[float, float]:
        """The errors to spare if the audits still out go as ``errors`` forecasts.

        That is the bound's distance from its line, and the estimate's from the risk.
        """
        audits = ledger.unsettled
        is_out, chances = ledger.is_out(audits), ledger["chance"][audits]
        caught = chances[ledger.counts_as_error(audits)]
        by_bin = np.append(errors, self.risk)  # NO_BIN picks the last.
        in_flight = by_bin[ledger["bin"][audits[is_out]]] @ (1 / chances[is_out])
        spare = self.risk * self.n_answered - in_flight
        bound = self._bound(self.losses + log_losses(caught, self.least_audit))
        return spare + self.reserve - bound, spare - self.estimate - (1 / caught).sum()

    def certificate(self, ledger: Ledger) -> Certificate:
        """The bound, in words and as data."""
        n_settled, bound = self.n_settled, self.most_errors
        claim = {
            "statement": (
                f"With {100 * self.confidence:g}% confidence, at most {bound:,} of the "
                f"first {n_settled:,} answers are wrong, whatever the drift."
            ),
            "measure": "errors",
            "bound": bound,
            "confidence": self.confidence,
            "n_rows": self.n_audits,
            "n_failures": self.n_caught,
        }
        n_later = int(ledger["written_off"][ledger.unsettled].sum())
        return Certificate(
            claims=[claim],
            risk=self.risk,
            confidence=self.confidence,
            n_settled=n_settled,
            most_errors=bound,
            reserve=self.reserve,
            overdrawn=bound > self.risk * n_settled + self.reserve,
            n_routed=self.n_routed,
            n_answered=self.n_answered,
            n_pending=len(ledger.pending()),
            n_written_off=self.n_written_off + n_later,
        )

    def _bound(self, losses: Floats) -> float:
        return most_errors(losses, self.least_audit, self.confidence)

    def _record(self) -> None:
        """Keep the latest moment, and the one nearest the line in each stretch."""
        now = [[getattr(self, name) for name in HISTORY]]
        history = np.concatenate([self.history, now])
        if len(history) > 2 * _N_STRETCHES:
            n_routed, _, n_settled, bound = history[1:-1].T
            stride = 1 << (self.n_routed // _N_STRETCHES).bit_length()
            order = np.lexsort((self.risk * n_settled - bound, n_routed // stride))
            worst = np.unique(n_routed[order] // stride, return_index=True)[1]
            history = history[np.r_[0, 1 + order[worst], -1]]
        self.history = history
