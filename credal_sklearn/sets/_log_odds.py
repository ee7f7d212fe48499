"""Credal sets given by bounds on the log-odds between classes."""

from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._utils.typing import Floats
from . import ProbabilityIntervals
from ._base import Rows


class LogOddsIntervals(ProbabilityIntervals):
    """Outer bounds on the probabilities, with the exact degrees of dominance.

    Parameters
    ----------
    logits : ndarray of shape (n_rows, n_classes)
        The logits of the centre.
    radii : ndarray of shape (n_rows, n_classes * (n_classes - 1) / 2)
        How far the log-odds of each pair of classes can move either way, in the
        order of ``combinations``.
    """

    def __init__(self, logits: Floats, radii: Floats) -> None:
        # 1 / p_k is the sum over all classes j of the odds of j against k.
        columns = np.ascontiguousarray(logits.T)
        least, most = np.ones_like(columns), np.ones_like(columns)
        pairs = combinations(range(len(columns)), 2)
        with np.errstate(over="ignore"):
            for (j, k), radius in zip(pairs, radii.T, strict=True):
                for own, rival in (j, k), (k, j):
                    log_odds = columns[rival] - columns[own]
                    least[own] += np.exp(log_odds - radius)
                    most[own] += np.exp(log_odds + radius)
        super().__init__(1 / most.T, 1 / least.T, softmax(logits, axis=1))
        self._logits, self._radii = logits, radii
        # Measures select rows for every pair of classes; they need not copy the radii.
        self._rows = np.arange(len(logits))

    def lower_ratio(
        self, first: ArrayLike, second: ArrayLike, ceiling: ArrayLike = np.inf
    ) -> Floats:
        """See `CredalSet.lower_ratio`; it is the least odds between the classes."""
        first, second = self._as_classes(first), self._as_classes(second)
        pair = np.zeros((self.n_classes, self.n_classes), dtype=int)
        pair[np.triu_indices(self.n_classes, 1)] = range(self._radii.shape[1])
        radius = self._radii[self._rows, (pair + pair.T)[first, second]]
        log_odds = self._logits[self._rows, first] - self._logits[self._rows, second]
        with np.errstate(over="ignore"):
            return np.minimum(np.exp(log_odds - radius), ceiling)

    def _subset(self, rows: Rows) -> Self:
        subset = super()._subset(rows)
        subset._rows = self._rows[rows]
        return subset


class BinaryLogOddsIntervals(ProbabilityIntervals):
    """Two-class sets, from the least, central and greatest log-odds of class 1.

    They are valid and tight by construction, which saves checking them.
    """

    def __init__(self, low: Floats, middle: Floats, high: Floats) -> None:
        ends = (-high, low), (-low, high), (-middle, middle)
        with np.errstate(over="ignore"):
            self._hold(*(1 / (1 + np.exp(-np.column_stack(end))) for end in ends))
