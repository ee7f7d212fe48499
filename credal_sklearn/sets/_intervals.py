"""Credal sets given by bounds on each probability, or on the log-odds."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._compiled import kernels
from .._utils.arrays import (
    TOLERANCE,
    as_distributions,
    as_probabilities,
    blocks,
    dot,
    ratio,
)
from .._utils.typing import Floats, Ints
from ._base import CredalSet, Rows

_AXES = ("n_rows", "n_classes")

# Calibrated intervals aim to hold the truth for nine rows in ten at this ``alpha``; a
# normal error stays within so many standard deviations just as often.
DEFAULT_ALPHA, NORMAL_QUANTILE = 0.15, 1.645

# To tighten a bound by as little as this would only wipe out tiny probabilities.
_ROUNDING = 1e-13


def _refuse(rows: ArrayLike, problem: str) -> None:
    if np.any(rows):
        raise ValueError(f"In row {np.argmax(rows)}, {problem}.")


def _tighten(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Move each bound to the nearest value that some distribution reaches."""
    least = upper - (upper.sum(axis=1, keepdims=True) - 1)
    most = lower + (1 - lower.sum(axis=1, keepdims=True))
    lower = np.where(least > lower + _ROUNDING, least, lower)
    upper = np.where(most < upper - _ROUNDING, most, upper)
    upper = np.clip(upper, 0, 1)
    return np.minimum(lower, upper), upper


class ProbabilityIntervals(CredalSet):
    """All distributions whose probabilities lie between two bounds.

    The bounds are tightened to the values that some distribution reaches.

    Parameters
    ----------
    lower, upper : array-like of shape (n_rows, n_classes)
        Bounds on the probability of each class.
    center : array-like of shape (n_rows, n_classes), default=None
        A best guess inside each set. By default it lies the same fraction of the
        way from ``lower`` to ``upper`` for every class.

    See Also
    --------
    EnsembleCredalSet : Sets given by the members of an ensemble.

    Examples
    --------
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> credal = ProbabilityIntervals([[0.5, 0.1, 0.1]], [[1.0, 0.3, 0.2]])
    >>> credal.upper
    array([[0.8, 0.3, 0.2]])
    >>> credal.upper_expectation([0, 1, 2])
    array([0.7])
    """

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, center: ArrayLike | None = None
    ) -> None:
        lower = as_probabilities(lower, "lower", _AXES)
        upper = as_probabilities(upper, "upper", _AXES)
        if lower.shape != upper.shape:
            raise ValueError(
                "lower and upper must have the same shape; got "
                f"{lower.shape} and {upper.shape}."
            )
        _refuse((lower > upper + TOLERANCE).any(axis=1), "lower is above upper")
        empty = "the bounds hold no distribution"
        _refuse(lower.sum(axis=1) > 1 + TOLERANCE, f"{empty}: lower sums to over 1")
        _refuse(upper.sum(axis=1) < 1 - TOLERANCE, f"{empty}: upper sums to under 1")
        lower, upper = _tighten(lower, upper)

        if center is None:
            width = upper - lower
            share = np.clip(ratio(1 - lower.sum(axis=1), width.sum(axis=1)), 0, 1)
            center = lower + share[:, None] * width
        else:
            center = as_distributions(center, "center", _AXES)
            if center.shape != lower.shape:
                raise ValueError(
                    f"center must have the shape of the bounds, {lower.shape}; "
                    f"got {center.shape}."
                )
            outside = (center < lower - TOLERANCE) | (center > upper + TOLERANCE)
            _refuse(outside.any(axis=1), "center lies outside the bounds")
        self._hold(np.minimum(lower, center), np.maximum(upper, center), center)

    @classmethod
    def from_binary(cls, a: ArrayLike, b: ArrayLike) -> Self:
        """Build two-class sets from bounds on the second class.

        Parameters
        ----------
        a, b : float or array-like of shape (n_rows,)
            The lower and the upper probability of the second class.

        Returns
        -------
        ProbabilityIntervals
            One set for each pair of bounds.

        Examples
        --------
        >>> from credal_sklearn.sets import ProbabilityIntervals
        >>> ProbabilityIntervals.from_binary([0.25], [0.5]).upper
        array([[0.75, 0.5 ]])
        """
        a = as_probabilities(np.atleast_1d(a), "a", _AXES[:1])
        b = as_probabilities(np.atleast_1d(b), "b", _AXES[:1])
        if a.shape != b.shape:
            raise ValueError(
                f"a and b must have the same length; got {len(a)} and {len(b)}."
            )
        return cls(np.column_stack([1 - b, a]), np.column_stack([1 - a, b]))

    @classmethod
    def _from_points(cls, proba: Floats) -> Self:
        """Make sets of one distribution each, from a checked array that is ours."""
        return cls._from_checked(proba, proba, proba)

    @classmethod
    def _from_checked(cls, lower: Floats, upper: Floats, center: Floats) -> Self:
        """Keep arrays that are ours, and are valid and tight by construction."""
        credal = cls.__new__(cls)
        credal._hold(lower, upper, center)
        return credal

    @property
    def lower(self) -> Floats:
        """The least probability of each class, of shape (n_rows, n_classes)."""
        return self._lower

    @property
    def upper(self) -> Floats:
        """The greatest probability of each class, of shape (n_rows, n_classes)."""
        return self._upper

    @property
    def center(self) -> Floats:
        """A distribution inside each set, of shape (n_rows, n_classes)."""
        return self._center

    def minimizer(self, f: Floats) -> Floats:
        """Find in each set a distribution under which ``f`` has the least mean.

        It starts from the lower bounds and fills the cheapest classes first.

        Parameters
        ----------
        f : array-like of shape (n_classes,) or (n_rows, n_classes)
            A value for each class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One distribution for each row.
        """
        order = np.argsort(self._as_function(f), axis=1, kind="stable")
        room = np.take_along_axis(self.upper - self.lower, order, axis=1)
        spare = 1 - self.lower.sum(axis=1, keepdims=True)
        filled = np.clip(spare - (room.cumsum(axis=1) - room), 0, room)
        extra = np.empty_like(filled)
        np.put_along_axis(extra, order, filled, axis=1)
        return self.lower + extra

    def lower_ratio(
        self, first: ArrayLike, second: ArrayLike, ceiling: ArrayLike = np.inf
    ) -> Floats:
        """Find the greatest γ with ``q[first] >= γ * q[second]`` in all of a set.

        Parameters
        ----------
        first, second : int or array-like of shape (n_rows,)
            Column numbers of two different classes.
        ceiling : float or array-like of shape (n_rows,), default=inf
            Larger results are cut to this value.

        Returns
        -------
        ndarray of shape (n_rows,)
            From 0 to ``ceiling``.
        """
        pair = self._as_classes(first), self._as_classes(second)
        return np.minimum(self._ratios(np.arange(len(self)), *pair), ceiling)

    def _pair_ratios(
        self, rows: Ints, first: Ints, second: Ints, ceiling: Floats, floor: Floats
    ) -> Floats:
        return np.minimum(self._ratios(rows, first, second), ceiling)

    def _ratios(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        return ratio(self.lower[rows, first], self.upper[rows, second])

    def _hold(self, lower: Floats, upper: Floats, center: Floats) -> None:
        CredalSet.__init__(self, *lower.shape)
        for values in (lower, upper, center):
            values.flags.writeable = False
        self._lower, self._upper, self._center = lower, upper, center

    def _subset(self, rows: Rows) -> Self:
        subset = copy(self)
        subset._hold(self.lower[rows], self.upper[rows], self.center[rows])
        return subset


def alpha_scale(alpha: float) -> float:
    """Compute the factor on squared half-widths: a Gaussian possibility's α-cut."""
    return float(np.log(alpha) / np.log(DEFAULT_ALPHA))


def arcsine_bounds(center: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
    """Widen each probability on the scale arcsin √p, where a share's noise is even.

    center: (n, K) distributions; half_widths: (n, K), or (n, 1). The lower and the
    upper bounds are tight, and hold the centre.
    """
    center = np.ascontiguousarray(center)  # The layout sets the order of NumPy's sums.
    slopes = np.tan(np.minimum(half_widths, np.pi / 2), out=np.empty(center.shape))
    if compiled := kernels("intervals", *center.shape):
        bounds = compiled.rotate(center, slopes)
        bounds = compiled.tighten_around(bounds, bounds.sum(axis=2), center, _ROUNDING)
        return bounds[0], bounds[1]
    lower, upper = _tighten(*_rotate(center, slopes))
    return np.minimum(lower, center), np.maximum(upper, center)


def _rotate(center: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Compute sin²(θ ± h) from sin²θ and tan h, by the addition formulas."""
    sine, cosine, scale = np.sqrt(center), np.sqrt(1 - center), 1 / (1 + slopes**2)
    lower = np.maximum(sine - slopes * cosine, 0) ** 2 * scale
    upper = 1 - np.maximum(cosine - slopes * sine, 0) ** 2 * scale
    return lower, upper


def is_plain_intervals(credal: CredalSet) -> bool:
    """Tell if each class's bounds are all that limits the sets, unlike in a subclass.

    One class can then be at its least while another is at its greatest.
    """
    return type(credal) is ProbabilityIntervals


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
        """Tabulate the radii as (n_classes, n_classes, rows), with a zero diagonal."""
        pairs = self._radii[rows].T
        radii = np.zeros((self.n_classes, self.n_classes, pairs.shape[1]))
        first, second = np.triu_indices(self.n_classes, 1)
        radii[first, second] = radii[second, first] = pairs
        return radii

    def _radius(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        """Get the radius of one pair of classes in each of these stored rows."""
        low = np.minimum(first, second).astype(np.intp)
        high = np.maximum(first, second).astype(np.intp)
        pair = low * (2 * self.n_classes - low - 3) // 2 + high - 1
        return self._radii[rows, np.where(low < high, pair, 0)]

    def _ratios(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        """Compute the least odds between the classes."""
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
