"""The chance that a row is wrong, by its score, from the labels that have come back.

For a recall, an "error" here is any row of the class, whatever its label.

Scores fall into bins by their rank in the warm start. There are three memories:

- the *usual* error of each bin, over a long past;
- the *state* now: a factor on the usual errors, and a floor under them, which is how
  an outage looks. Each stretch of labels reweights a grid of states by Bayes' rule;
- the states of the *recent* past, to which the state falls back as its labels age.

Errors that a floor explains are kept out of the usual ones, so an outage is forgotten
soon after it ends. Nothing here touches the bound. Methods rebind their arrays.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from ..._utils.typing import Bools, Floats, Ints

N_BINS = 48
# The bins are finer at both ends, where a very good or a very poor model is cut.
_RANKS = np.sin(np.linspace(0, np.pi / 2, N_BINS + 1)[1:-1]) ** 2
_FLOORS, _FACTORS = (
    grid.reshape(-1, 1)
    for grid in np.meshgrid(
        np.r_[0, np.geomspace(0.03, 0.8, 6)],
        np.exp(0.2 * np.sinh(np.linspace(-3, 3, 17))),
    )
)
# A low floor is plausible enough to be seen soon; a high one shows soon in any case.
_PRIOR = np.where(_FLOORS, 0.3 * (_FLOORS.clip(0.03) / 0.03) ** -1.5, 1)
_PRIOR /= 1 + (np.log(_FACTORS) / 0.3) ** 2
_PRIOR = _PRIOR.ravel() / _PRIOR.sum()
_SURPRISE = 0.2  # The share of changes that lead to a state unlike the recent ones.
# In rows routed: a stretch with one state, the life of a state and of the recent past,
# and that of the usual errors.
_STRETCH, RECENT, _USUAL = 100, 3000, 300_000
_PRIOR_ERRORS = 0.15  # in each bin, so that a few right answers do not make it perfect


def fading(n_rows: float, memory: float) -> float:
    """Compute the share of a fading memory that is left after some rows."""
    return float(np.exp(-n_rows / memory))


class Forecast:
    """The error in each bin of scores, now and lately."""

    def __init__(self, scores: Floats, wrong: Bools, risk: float, clock: int) -> None:
        self.risk = risk
        self.edges = np.quantile(scores, _RANKS, method="inverted_cdf")
        self.usual_counts = _count(self.bins(scores), wrong)
        self.shares = self.usual_counts[0] / len(scores)
        self.usual = _rising_rates(*self.usual_counts)
        self.recent = self.before = 1.0 * (_PRIOR.max() == _PRIOR)
        self.start = self.clock = clock  # the stretch's first and last labelled rows
        self.counts = np.zeros((2, N_BINS))
        self.state = self.before
        self.errors_now = self.errors_lately = self.usual

    def bins(self, scores: Floats) -> Ints:
        """Bin scores; equal ones share the middle one of the bins that they span."""
        first = np.searchsorted(self.edges, scores, side="left")
        return (first + np.searchsorted(self.edges, scores, side="right")) // 2

    def n_safe_bins(self) -> int:
        """Count the bins usually within the risk, or else those of a tenth of rows."""
        tenth = np.searchsorted(self.shares.cumsum(), 0.1) + 1
        return int(max(np.count_nonzero(self.usual <= self.risk), tenth))

    def errors_at(self, row: float) -> Floats:
        """Forecast the chance of an error in each bin, at this place in the stream."""
        # However late the labels are, they stay the best news that there is.
        fresh = fading(min(row - self.clock, RECENT), RECENT)
        return fresh * self.errors_now + (1 - fresh) * self.errors_lately

    def chance_above(self, shares: Floats, limit: float) -> float:
        """Give the chance that the first bins, with these shares, exceed an error."""
        errors = self._errors_by_state()[1][:, : len(shares)] @ shares
        return float(self.state @ (errors > limit))

    def see(self, bins: Ints) -> None:
        """Follow the shares of the rows that fall in each bin."""
        if len(bins):
            old = fading(len(bins), RECENT)
            found = np.bincount(bins, minlength=N_BINS) / len(bins)
            self.shares = old * self.shares + (1 - old) * found

    def learn(self, bins: Ints, wrong: Bools, last_row: int) -> None:
        """Take labels, the newest of which is of ``last_row``."""
        if last_row >= self.start + _STRETCH:
            self._next_stretch(last_row)
        self.clock = max(self.clock, last_row)
        self.counts = self.counts + _count(bins, wrong)
        scaled, errors = self._errors_by_state()
        # Only the safe rows can show a floor. A bad day for the doubtful ones, whose
        # labels are many, would otherwise be taken for one.
        tested = np.where(np.arange(N_BINS) < self.n_safe_bins(), errors, scaled)
        n_rows, n_wrong = self.counts
        fit = np.log(tested) @ n_wrong + np.log1p(-tested) @ (n_rows - n_wrong)
        fit += np.log(self.before + 1e-12 * _PRIOR)
        state = np.exp(fit - fit.max())
        self.state = state / state.sum()
        self.errors_now, self.errors_lately = self.state @ errors, self.recent @ errors

    def _next_stretch(self, row: int) -> None:
        scaled, errors = self._errors_by_state()
        now = self.state @ errors
        # Labels count towards the usual errors as far as no floor accounts for them.
        weight = (self.state @ ((1 - _FLOORS) * scaled) / now) ** 2
        found = weight * self.counts
        found[0] *= now / self.usual
        n_rows = row - self.start
        self.usual_counts = fading(n_rows, _USUAL) * self.usual_counts + found
        self.usual = _rising_rates(*self.usual_counts)

        old = fading(n_rows, RECENT)
        self.recent = old * self.recent + (1 - old) * self.state
        changed = (1 - _SURPRISE) * self.recent + _SURPRISE * _PRIOR
        self.before = old * self.state + (1 - old) * changed
        self.start, self.counts = row, np.zeros((2, N_BINS))

    def _errors_by_state(self) -> tuple[Floats, Floats]:
        """Give (n_states, n_bins) errors, without the floor and with it."""
        scaled = -np.expm1(_FACTORS * np.log1p(-self.usual))
        return scaled, _FLOORS + (1 - _FLOORS) * scaled


def _count(bins: Ints, wrong: Bools) -> Floats:
    """Count the rows and the errors in each bin, of shape (2, n_bins)."""
    rows = np.bincount(bins, minlength=N_BINS)
    return np.array([rows, np.bincount(bins, wrong, N_BINS)])


def _rising_rates(n_rows: Floats, n_wrong: Floats) -> Floats:
    """Estimate each bin's error, smoothed over its neighbours and rising with score."""
    n_rows, n_wrong = (
        np.convolve(counts, [0.25, 0.5, 0.25], "same") for counts in (n_rows, n_wrong)
    )
    rates = (n_wrong + _PRIOR_ERRORS) / (n_rows + 1)
    return isotonic_regression(rates, weights=n_rows + 1).x.clip(max=0.9)
