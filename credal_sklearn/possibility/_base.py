"""What possibility functions have in common, and the checks of their arguments."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.storage import VersionedMixin
from .._utils.typing import Floats

# Logs of possibilities this close are equal but for rounding.
TIE = 1e-12


def finite(values: ArrayLike, name: str) -> Floats:
    """Return a float copy of ``values``, which must all be finite."""
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but has NaN or infinity.")
    return array


def read_only(array: NDArray[Any]) -> Any:
    """Return a view that cannot be written to, or a float for a single number."""
    if np.ndim(array) == 0:
        return float(array)
    view = array.view()
    view.flags.writeable = False
    return view


def check_alpha(alpha: Any) -> None:
    if not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        raise ValueError(f"alpha must be a number in (0, 1]; got {alpha!r}.")


def check_copies(n: Any) -> None:
    if not (isinstance(n, Integral) and int(n) >= 1):
        raise ValueError(f"n must be a whole number of at least 1; got {n!r}.")


def check_event(
    low: ArrayLike, high: ArrayLike, shape: tuple[int, ...] = ()
) -> tuple[Floats, Floats]:
    """Return the ends of an interval or box, each of the variable's ``shape``."""
    ends = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    if any(end.shape not in {(), shape} for end in ends):
        raise ValueError(
            f"low and high must have the variable's shape {shape}; got "
            f"{ends[0].shape} and {ends[1].shape}."
        )
    low, high = (np.broadcast_to(end, shape) for end in ends)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(
            f"low must be at most high, with a number between; got {low} and {high}."
        )
    return low, high


def log_of_values(values: ArrayLike, size: int) -> Floats:
    """Return the logs of ``size`` possibilities, rescaled to a maximum of 1."""
    values = finite(values, "values")
    if values.shape not in {(), (size,)}:
        raise ValueError(f"values must have shape ({size},); got {values.shape}.")
    if values.min() < 0 or values.max() > 1:
        raise ValueError(
            f"values must lie in [0, 1]; got {values.min()} to {values.max()}."
        )
    if values.max() == 0:
        raise ValueError("values are all 0, but something must be possible.")
    with np.errstate(divide="ignore"):
        return np.log(np.broadcast_to(values / values.max(), size))


def log_posterior(log_prior: Floats, log_likelihood: ArrayLike) -> Floats:
    """Multiply prior and likelihood, and divide by the maximum, all in logs."""
    log_likelihood = np.asarray(log_likelihood, dtype=float)
    if log_likelihood.shape != log_prior.shape:
        raise ValueError(
            f"log_likelihood must have shape {log_prior.shape}, one value for each "
            f"parameter; got {log_likelihood.shape}."
        )
    if not (log_likelihood < np.inf).all():
        raise ValueError("log_likelihood must be bounded, but has NaN or +inf.")
    product = log_prior + log_likelihood
    if product.max() == -np.inf:
        raise ValueError(
            "The data are impossible under every parameter that the prior allows."
        )
    return product - product.max()


class Possibility(VersionedMixin, ABC):
    """A function with values in [0, 1] and a supremum of 1, held as its log."""

    @property
    @abstractmethod
    def mode(self) -> Any:
        """A most possible value; after an update, the MAP estimate."""

    @property
    @abstractmethod
    def precision(self) -> Any:
        """Minus the second derivative of the log at the mode."""

    @property
    def variance(self) -> Any:
        """The inverse of the precision; infinite where nothing is known."""
        precision = self.precision
        return 1 / precision if precision else np.inf

    def __call__(self, x: ArrayLike) -> Any:
        """Return the possibility of each value in ``x``."""
        return np.exp(self.log(x))

    def log(self, x: ArrayLike) -> Any:
        """Return the log of the possibility of each value, without underflow.

        Parameters
        ----------
        x : array-like of shape (...,), or (..., d) in d dimensions
            Values of the variable.

        Returns
        -------
        float or ndarray of shape (...,)
            At most 0, and -inf for a value that is ruled out.
        """
        return self._log(finite(x, "x"))[()]

    def cut(self, alpha: float) -> tuple[Any, Any]:
        """Bound the values whose possibility is at least ``alpha``.

        Parameters
        ----------
        alpha : float in (0, 1]
            0.15 gives about a 95% likelihood interval. 1 bounds the set of modes,
            which is the variable's expected value.

        Returns
        -------
        lower : float, or ndarray of shape (d,) in d dimensions
            The lower end of the smallest interval or box that holds the α-cut.
        upper : float, or ndarray of shape (d,) in d dimensions
            Its upper end.
        """
        check_alpha(alpha)
        return self._cut(alpha)

    def possibility(self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> float:
        """Return how far ``low <= variable <= high`` is from being ruled out.

        Parameters
        ----------
        low, high : float, or array-like of shape (d,) in d dimensions
            The ends of an interval or box; unbounded by default.

        Returns
        -------
        float
            The function's supremum over the event.
        """
        return float(self._inside(*check_event(low, high, np.shape(self.mode))))

    def necessity(self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> float:
        """Return how certain it is that ``low <= variable <= high``.

        Parameters
        ----------
        low, high : float, or array-like of shape (d,) in d dimensions
            The ends of an interval or box; unbounded by default.

        Returns
        -------
        float
            One minus the function's supremum outside the event.
        """
        return 1 - float(self._outside(*check_event(low, high, np.shape(self.mode))))

    @abstractmethod
    def _log(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _cut(self, alpha: float) -> tuple[Any, Any]: ...

    @abstractmethod
    def _inside(self, low: Floats, high: Floats) -> float: ...

    @abstractmethod
    def _outside(self, low: Floats, high: Floats) -> float: ...


class Arithmetic(ABC):
    """Operators for a family that is closed under sums and affine maps."""

    # Otherwise NumPy would apply `array * f` to each element of the array.
    __array_ufunc__ = None

    @abstractmethod
    def _sum(self, other: Self) -> Self: ...

    @abstractmethod
    def _affine(self, scale: Floats, shift: Floats) -> Self: ...

    def __add__(self, other: Self | ArrayLike) -> Self:
        if isinstance(other, type(self)):
            return self._sum(other)
        if isinstance(other, Possibility | Arithmetic):
            raise TypeError(
                f"Cannot add a {type(self).__name__} and a {type(other).__name__}. "
                "Put both on a grid first: GridPossibility(points, f(points))."
            )
        return self._affine(np.ones(()), finite(other, "A shift"))

    def __mul__(self, factor: ArrayLike) -> Self:
        return self._affine(_nonzero(factor), np.zeros(()))

    def __truediv__(self, divisor: ArrayLike) -> Self:
        return self * (1 / _nonzero(divisor))

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Self | ArrayLike) -> Self:
        return -(-self + other)

    def __rsub__(self, other: ArrayLike) -> Self:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


def _nonzero(factor: ArrayLike) -> Floats:
    factor = finite(factor, "A factor")
    if not factor.all():
        raise ValueError("A factor must not be 0: the result would be a constant.")
    return factor
