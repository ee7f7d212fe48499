"""Possibility functions of any shape on the real line."""

from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from .._utils.typing import Floats
from ._base import (
    TIE,
    Arithmetic,
    Possibility,
    check_copies,
    finite,
    log_of_values,
    log_posterior,
    read_only,
)

_MAX_SUMMED_POINTS = 20_000
# A value within this share of a step from a point counts as that point.
_SNAP = 1e-9


class GridPossibility(Possibility, Arithmetic):
    """A possibility function of a real number, given by its values on a grid.

    Its log is linear between the points, and it is 0 beyond them. ``f + g`` and
    ``f - g`` describe the sum and the difference of independent variables, and
    ``a * f + b`` an affine map. Sums and means take time quadratic in the number of
    points, and refuse grids of more than 20,000.

    Parameters
    ----------
    points : array-like of shape (m,)
        At least two numbers, in increasing order.
    values : float or array-like of shape (m,), default=1
        The possibility of each point, in [0, 1]. They are divided by their maximum,
        since a grid can miss the mode. The default is ignorance.

    See Also
    --------
    GaussianPossibility : Exact, and for several dimensions.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import poisson
    >>> from credal_sklearn.possibility import GridPossibility
    >>> rates = np.linspace(0, 20, 2001)
    >>> rate = GridPossibility(rates).update(poisson.logpmf(4, rates))
    >>> rate.mode
    4.0
    >>> rate.cut(0.15)
    (1.25..., 9.25...)
    """

    def __init__(self, points: ArrayLike, values: ArrayLike = 1.0) -> None:
        points = finite(points, "points")
        if points.ndim != 1 or len(points) < 2 or (np.diff(points) <= 0).any():
            raise ValueError("points must be two or more numbers in increasing order.")
        self._points = points
        self._log_values = log_of_values(values, len(points))

    @classmethod
    def _from_log(cls, points: Floats, log_values: Floats) -> Self:
        function = cls(points)
        function._log_values = log_values - log_values.max()
        return function

    @property
    def points(self) -> Floats:
        """The grid, of shape (m,)."""
        return read_only(self._points)

    @property
    def values(self) -> Floats:
        """The possibility of each point, of shape (m,)."""
        return read_only(np.exp(self._log_values))

    @property
    def modes(self) -> Floats:
        """All the points of possibility 1: the variable's expected value."""
        return self._points[self._log_values >= -TIE]

    @property
    def mode(self) -> float:
        """A most possible point; after an update, the MAP estimate."""
        return float(self._points[self._log_values.argmax()])

    @property
    def precision(self) -> float:
        """Minus the second derivative of the log at the mode, as an estimate.

        It comes from a polynomial through the points around the mode whose
        possibility exceeds 0.98, and means something only if the peak is smooth.
        """
        log, peak = self._log_values, self._log_values.argmax()
        if np.count_nonzero(log[max(peak - 2, 0) : peak + 3] >= -TIE) > 2:
            return 0.0
        # Three points would measure the ripple that a sum leaves at the grid's scale.
        low = np.flatnonzero(log < np.log(0.98))
        start = min(low[low < peak].max(initial=0), max(len(log) - 3, 0))
        stop = max(low[low > peak].min(initial=len(log) - 1) + 1, 3)
        near = start + np.flatnonzero(log[start:stop] > -np.inf)
        if len(near) < 3:
            raise ValueError("The grid is too coarse at the mode to give a precision.")
        curve = Polynomial.fit(self._points[near], log[near], 4 if len(near) > 8 else 2)
        return max(0.0, -float(curve.deriv(2)(self.mode)))

    def update(self, log_likelihood: ArrayLike) -> Self:
        """Return the posterior: this function times a likelihood, rescaled.

        Parameters
        ----------
        log_likelihood : array-like of shape (m,)
            The log-likelihood of all the data at each of :attr:`points`, up to a
            constant. ``-inf`` rules a point out.

        Returns
        -------
        GridPossibility
            A new function; this one is unchanged.
        """
        log_values = log_posterior(self._log_values, log_likelihood)
        return self._from_log(self._points, log_values)

    def mean_of(self, n: int) -> Self:
        """Return the function of the mean of ``n`` independent copies.

        The cost grows with ``log(n)``. The result is on the same grid. It is exact
        there if the function is log-concave, and otherwise as good as the grid.

        Parameters
        ----------
        n : int
            The number of copies.

        Returns
        -------
        GridPossibility
            Of ``(x_1 + ... + x_n) / n``.
        """
        check_copies(n)
        if n == 1:
            return self
        mean = self.mean_of(n // 2)
        mean = mean._blend(mean, 1 / 2)
        return mean._blend(self, 1 / n) if n % 2 else mean

    def _blend(self, other: Self, share: float) -> Self:
        """Return ``(1 - share) * self + share * other`` on the same grid."""
        log_values = _log_sum(self * (1 - share), other * share, self._points)
        return self._from_log(self._points, log_values)

    def _sum(self, other: Self) -> Self:
        # Walking along both grids at once keeps detail wherever they have it.
        walk = np.linspace(0, 1, len(self._points) + len(other._points) - 1)
        first, second = (
            np.interp(walk, np.linspace(0, 1, len(grid)), grid)
            for grid in (self._points, other._points)
        )
        points, mode = first + second, self.mode + other.mode
        if np.abs(points - mode).min() > _SNAP * np.diff(points).min():
            points = np.union1d(points, mode)
        return self._from_log(points, _log_sum(self, other, points))

    def _affine(self, scale: Floats, shift: Floats) -> Self:
        if scale.ndim or shift.ndim:
            raise ValueError("A factor or shift must be a single number.")
        order = slice(None, None, 1 if scale > 0 else -1)
        points = scale * self._points + shift
        return self._from_log(points[order], self._log_values[order])

    def _log(self, x: Floats) -> Floats:
        return _Interpolator(self)(x)

    def _cut(self, alpha: float) -> tuple[float, float]:
        return self._cut_start(alpha), 0 - (-self)._cut_start(alpha)

    def _cut_start(self, alpha: float) -> float:
        level = np.log(alpha)
        first = np.argmax(self._log_values >= level - TIE)
        if first == 0 or self._log_values[first - 1] == -np.inf:
            return float(self._points[first])
        step = slice(first - 1, first + 1)
        return float(np.interp(level, self._log_values[step], self._points[step]))

    def _inside(self, low: Floats, high: Floats) -> float:
        between = self._log_values[(low <= self._points) & (self._points <= high)]
        return np.exp(np.append(between, self._log(np.array([low, high]))).max())

    def _outside(self, low: Floats, high: Floats) -> float:
        return max(self._below(low), (-self)._below(-high))

    def _below(self, end: Floats) -> float:
        """Return the supremum strictly below ``end``, where the function may jump."""
        log = _Interpolator(self)
        before = log.values[: int(np.ceil(log.position(end)))]
        if before.size and before[-1] > -np.inf:
            before = np.append(before, log(end))
        return np.exp(before.max(initial=-np.inf))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self._points)} points from "
            f"{self._points[0]:g} to {self._points[-1]:g}, mode {self.mode:g}>"
        )


class _Interpolator:
    """The log of a grid function, where rounding cannot push a point off an edge."""

    def __init__(self, function: GridPossibility) -> None:
        self.points = np.pad(function._points, 1, "reflect", reflect_type="odd")
        self.values = np.pad(function._log_values, 1, constant_values=-np.inf)
        self.indices = np.arange(len(self.points), dtype=float)

    def position(self, x: Floats) -> Floats:
        position = np.interp(x, self.points, self.indices)
        nearest = np.rint(position)
        return np.where(np.abs(position - nearest) < _SNAP, nearest, position)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.interp(self.position(x), self.indices, self.values))


def _log_sum(first: GridPossibility, second: GridPossibility, totals: Floats) -> Floats:
    """Return the supremum over x of ``log first(x) + log second(total - x)``.

    The expression is piecewise linear, so it peaks with a term on its own grid.
    """
    size = max(len(first._points), len(second._points))
    if size > _MAX_SUMMED_POINTS:
        raise ValueError(
            f"Sums and means take grids of at most {_MAX_SUMMED_POINTS:,} points; got "
            f"{size:,}. Make a coarser one: GridPossibility(points, f(points))."
        )
    best = np.full(len(totals), -np.inf)
    for on_grid, other in (first, second), (second, first):
        log_other = _Interpolator(other)
        for point, log in zip(on_grid._points, on_grid._log_values, strict=True):
            np.maximum(best, log + log_other(totals - point), out=best)
    return best
