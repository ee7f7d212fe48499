"""Credal sets given by bounds on the log-odds between classes."""

from typing import Self

import numpy as np
from scipy.special import softmax

from .._numeric.arrays import blocks, dot
from .._typing import Floats, Ints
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
        self._radii = radii
        self._enclose(logits)

    def _enclose(self, logits: Floats) -> None:
        self._logits, self.n_classes = logits, logits.shape[1]
        # Measures select rows for every pair of classes; they need not copy the radii.
        self._rows = np.arange(len(logits))
        lower, upper = np.empty_like(logits), np.empty_like(logits)
        for rows in blocks(len(logits), self.n_classes**2):
            columns, radii = np.ascontiguousarray(logits[rows].T), self._all_radii(rows)
            # 1 / p_k is the sum over all classes j of the odds of j against k.
            log_odds = columns[:, None] - columns
            with np.errstate(over="ignore"):
                lower[rows] = 1 / np.exp(log_odds + radii).sum(axis=0).T
                upper[rows] = 1 / np.exp(log_odds - radii).sum(axis=0).T
        super().__init__(lower, upper, softmax(logits, axis=1))

    def _all_radii(self, rows: slice) -> Floats:
        """Of shape (n_classes, n_classes, rows), with a diagonal of zeros."""
        pairs = self._radii[rows].T
        radii = np.zeros((self.n_classes, self.n_classes, pairs.shape[1]))
        first, second = np.triu_indices(self.n_classes, 1)
        radii[first, second] = radii[second, first] = pairs
        return radii

    def _radius(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        """The radius of one pair of classes in each of these stored rows."""
        low = np.minimum(first, second).astype(np.intp)
        high = np.maximum(first, second).astype(np.intp)
        pair = low * (2 * self.n_classes - low - 3) // 2 + high - 1
        return self._radii[rows, np.where(low < high, pair, 0)]

    def _ratios(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        """The least odds between the classes."""
        rows = self._rows[rows]
        log_odds = self._logits[rows, first] - self._logits[rows, second]
        with np.errstate(over="ignore"):
            return np.exp(log_odds - self._radius(rows, first, second))

    def _subset(self, rows: Rows) -> Self:
        subset = super()._subset(rows)
        subset._rows = self._rows[rows]
        return subset


class PooledLogOddsIntervals(LogOddsIntervals):
    """The same for ``scores @ weights + biases``, with those two in an ellipsoid.

    Radii are computed where they are needed, so no row holds one for each pair.

    Parameters
    ----------
    logits : ndarray of shape (n_rows, n_classes)
        The logits at the ellipsoid's centre.
    scores : ndarray of shape (n_rows, n_classes, n_weights)
        What the weights multiply.
    shape : ndarray of shape (n_weights + n_classes, n_weights + n_classes)
        The ellipsoid reaches ``sqrt(v @ shape @ v)`` along a vector v.
    """

    def __init__(self, logits: Floats, scores: Floats, shape: Floats) -> None:
        self._scores, size = scores, scores.shape[2]
        self._of_weights, self._of_both = shape[:size, :size], shape[:size, size:]
        self._of_biases = shape[size:, size:]
        self._enclose(logits)

    def _all_radii(self, rows: slice) -> Floats:
        scores = self._scores[rows]
        right = self._of_weights @ scores.transpose(0, 2, 1) + 2 * self._of_both
        products = np.ascontiguousarray(
            (scores @ right + self._of_biases).transpose(1, 2, 0)
        )
        halves = products.diagonal().T - products
        return np.sqrt(np.maximum(halves + halves.transpose(1, 0, 2), 0))

    def _radius(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        gaps = self._scores[rows, first] - self._scores[rows, second]
        both, biases = self._of_both.T, self._of_biases
        right = dot(gaps[:, None], self._of_weights) + 2 * (both[first] - both[second])
        own = biases[first, first] + biases[second, second] - 2 * biases[first, second]
        return np.sqrt(np.maximum(dot(gaps, right) + own, 0))


class BinaryLogOddsIntervals(ProbabilityIntervals):
    """Two-class sets, from the least, central and greatest log-odds of class 1.

    They are valid and tight by construction, which saves checking them.
    """

    def __init__(self, low: Floats, middle: Floats, high: Floats) -> None:
        ends = (-high, low), (-low, high), (-middle, middle)
        with np.errstate(over="ignore"):
            self._hold(*(1 / (1 + np.exp(-np.column_stack(end))) for end in ends))
