"""Gaussian possibility functions, and the Laplace approximation that gives one."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear, minimize

from .._utils.typing import Floats
from ._base import Arithmetic, Possibility, check_copies, finite, read_only

# In a unit vector or a matrix with a unit diagonal, less than this is rounding error.
_ROUNDING = 1e-8

_Loss = Callable[[Floats], float]
_MAX_PARAMETERS = 100


class GaussianPossibility(Possibility, Arithmetic):
    """The function ``exp(-(x - mean) @ precision @ (x - mean) / 2)``.

    ``f + g`` and ``f - g`` describe the sum and the difference of independent
    variables. ``a * f + b`` and ``matrix @ f`` describe affine maps.

    Parameters
    ----------
    mean : float or array-like of shape (d,)
        The most possible value.
    precision : float or array-like of shape (d, d)
        Symmetric and positive semi-definite. A number stands for that multiple of
        the identity. Nothing is known along a direction of precision 0.

    See Also
    --------
    laplace_approximation : Finds the one that is closest to your own function.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    >>> from credal_sklearn.possibility import GaussianPossibility
    >>> GaussianPossibility(0, 0).update([1, 2, 3], precision=4)
    GaussianPossibility(mean=2., precision=12.)

    Here only the sum of two coordinates is known:

    >>> f = GaussianPossibility([1, 2], [[4, 4], [4, 4]])
    >>> [1, 1] @ f
    GaussianPossibility(mean=3., precision=4.)
    >>> f.marginal(0).cut(0.15)
    (-inf, inf)
    """

    def __init__(self, mean: ArrayLike, precision: ArrayLike) -> None:
        mean = finite(mean, "mean")
        if mean.ndim > 1 or mean.size == 0:
            raise ValueError(
                f"mean must be a number or a vector; got shape {mean.shape}."
            )
        self._mean = mean
        self._precision = _check_precision(precision, mean.size)

    @property
    def mode(self) -> Any:
        """The mean, as a float or an array of shape (d,)."""
        return read_only(self._mean)

    @property
    def precision(self) -> Any:
        """The precision, as a float or an array of shape (d, d)."""
        return read_only(self._precision.reshape(2 * self._mean.shape))

    @property
    def variance(self) -> Any:
        """The inverse of the precision; infinite where nothing is known."""
        scale, spread, free = _decompose(self._precision)
        unknown = np.linalg.norm(free, axis=1) > _ROUNDING
        variance = spread @ spread.T / np.outer(scale, scale)
        variance[np.ix_(unknown, unknown)] = np.inf
        return read_only(variance.reshape(2 * self._mean.shape))

    def update(self, observations: ArrayLike, precision: ArrayLike) -> Self:
        """Return the posterior after observing the variable with Gaussian noise.

        For another likelihood, see :func:`laplace_approximation` and
        :meth:`GridPossibility.update`.

        Parameters
        ----------
        observations : array-like of shape (n,), or (n, d) in d dimensions
            Independent observations. A single one may be given bare.
        precision : float or array-like of shape (d, d)
            The precision of each observation.

        Returns
        -------
        GaussianPossibility
            A new function; this one is unchanged.
        """
        offsets = self._offsets(finite(observations, "observations"), "observations")
        offsets = offsets.reshape(-1, self._mean.size)
        noise = _check_precision(precision, self._mean.size)
        total = self._precision + len(offsets) * noise
        scale, spread, _ = _decompose(total)
        move = spread @ (spread.T @ (noise @ offsets.sum(axis=0) / scale)) / scale
        return type(self)(self._mean + move.reshape(self._mean.shape), total)

    def marginal(self, index: Any) -> Self:
        """Return the function of some coordinates: the supremum over the others.

        Parameters
        ----------
        index : int, slice or array-like of int
            The coordinates to keep.

        Returns
        -------
        GaussianPossibility
            Of as many dimensions as ``index`` keeps.
        """
        return np.eye(self._mean.size)[index] @ self

    def mean_of(self, n: int) -> Self:
        """Return the function of the mean of ``n`` independent copies.

        Parameters
        ----------
        n : int
            The number of copies.

        Returns
        -------
        GaussianPossibility
            Of ``(x_1 + ... + x_n) / n``.
        """
        check_copies(n)
        return type(self)(self._mean, n * self._precision)

    def __rmatmul__(self, matrix: ArrayLike) -> Self:
        matrix = finite(matrix, "The matrix")
        if matrix.ndim not in {1, 2} or matrix.shape[-1] != self._mean.size:
            raise ValueError(
                f"The matrix must have {self._mean.size} columns; got shape "
                f"{matrix.shape}."
            )
        precision = _image(self._precision, np.atleast_2d(matrix))
        return type(self)(matrix @ self._mean.ravel(), precision)

    def _sum(self, other: Self) -> Self:
        if other._mean.shape != self._mean.shape:
            raise ValueError(
                f"Cannot add variables of shapes {self._mean.shape} and "
                f"{other._mean.shape}."
            )
        joint = block_diag(self._precision, other._precision)
        adder = np.tile(np.eye(self._mean.size), 2)
        return type(self)(self._mean + other._mean, _image(joint, adder))

    def _affine(self, scale: Floats, shift: Floats) -> Self:
        if not {scale.shape, shift.shape} <= {(), self._mean.shape}:
            raise ValueError(
                f"A factor or shift must have the variable's shape {self._mean.shape}."
            )
        precision = self._precision / np.outer(scale, scale)
        return type(self)(scale * self._mean + shift, precision)

    def _offsets(self, x: Floats, name: str) -> Floats:
        """Return ``x - mean`` with shape (..., d), also in one dimension."""
        if self._mean.ndim == 0:
            return (x - self._mean)[..., np.newaxis]
        if x.shape[-1:] != self._mean.shape:
            raise ValueError(
                f"{name} must have shape (..., {self._mean.size}); got {x.shape}."
            )
        return x - self._mean

    def _log(self, x: Floats) -> Floats:
        offsets = self._offsets(x, "x")
        return np.minimum(-np.vecdot(offsets @ self._precision, offsets) / 2, 0)

    def _marginal_variances(self) -> Floats:
        return np.diag(np.atleast_2d(self.variance)).reshape(self._mean.shape)

    def _cut(self, alpha: float) -> tuple[Any, Any]:
        variances = self._marginal_variances()
        # An unknown coordinate stays unbounded at alpha = 1, where the radius is 0.
        reach = np.sqrt(variances * np.where(variances < np.inf, -2 * np.log(alpha), 1))
        return read_only(self._mean - reach), read_only(self._mean + reach)

    def _inside(self, low: Floats, high: Floats) -> float:
        scale, spread, _ = _decompose(self._precision)
        if spread.size == 0:
            return 1.0
        low, high = (low - self._mean) * scale, (high - self._mean) * scale
        root = spread.T / np.square(spread).sum(axis=0)[:, np.newaxis]
        free = low < high  # The solver takes no side of zero width.
        target = -root[:, ~free] @ low[~free]
        if not free.any():
            return np.exp(-target @ target / 2)
        nearest = lsq_linear(root[:, free], target, (low[free], high[free]), "bvls")
        return np.exp(-nearest.cost)

    def _outside(self, low: Floats, high: Floats) -> float:
        # Outside the box is a union of half-spaces, each about one coordinate.
        margins = np.maximum(np.minimum(self._mean - low, high - self._mean), 0)
        bounded = margins < np.inf
        distances = margins[bounded] ** 2 / self._marginal_variances()[bounded]
        return np.exp(-distances.min(initial=np.inf) / 2)

    def __repr__(self) -> str:
        mean, precision = (
            np.array2string(np.asarray(part), separator=", ", threshold=36)
            for part in (self.mode, self.precision)
        )
        precision = " ".join(precision.split())
        return f"{type(self).__name__}(mean={mean}, precision={precision})"


def _check_precision(precision: ArrayLike, size: int) -> Floats:
    """Return a symmetric positive semi-definite matrix of shape (size, size)."""
    matrix = finite(precision, "precision")
    if matrix.ndim == 0:
        matrix = matrix * np.eye(size)
    if matrix.shape != (size, size):
        raise ValueError(
            f"precision must be a number or have shape {(size, size)}; got "
            f"{matrix.shape}."
        )
    _, unit = _equilibrate(matrix)
    if np.abs(unit - unit.T).max() > _ROUNDING:
        raise ValueError("precision must be symmetric.")
    if np.linalg.eigvalsh(unit)[0] < -_ROUNDING:
        raise ValueError(
            "precision must be positive semi-definite, but is negative in some "
            "direction."
        )
    return (matrix + matrix.T) / 2


def _equilibrate(precision: Floats) -> tuple[Floats, Floats]:
    """Rescale to a unit diagonal, so that the coordinates' units decide no rank."""
    scale = np.sqrt(np.abs(np.diag(precision)))
    scale[scale == 0] = scale[scale > 0].min(initial=1)
    return scale, precision / np.outer(scale, scale)


def _decompose(precision: Floats) -> tuple[Floats, Floats, Floats]:
    """Split a variable into independent known and unknown parts.

    Returns ``scale`` (d,), ``spread`` (d, rank) and ``free`` (d, d - rank), with
    ``(x - mean) * scale = spread @ z + free @ u``. The precision of ``z`` is the
    identity, and nothing is known about ``u``.
    """
    scale, unit = _equilibrate(precision)
    values, vectors = np.linalg.eigh(unit)
    known = values > 10 * len(values) * np.finfo(float).eps * values[-1]
    return scale, vectors[:, known] / np.sqrt(values[known]), vectors[:, ~known]


def _image(precision: Floats, matrix: Floats) -> Floats:
    """Return the precision of ``matrix @ x``, for a matrix of shape (m, d)."""
    scale, spread, free = _decompose(precision)
    rows = matrix / scale
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.matrix_rank(rows / lengths) < len(rows):
        raise ValueError(
            "The matrix must have independent rows: otherwise a combination of the "
            "results is a constant, whose precision is infinite."
        )
    rows /= lengths
    # Only combinations of the results that no free direction moves are known.
    basis, moved, _ = np.linalg.svd(rows @ free)
    known = basis[:, np.count_nonzero(moved > _ROUNDING) :]
    # Rounding error left in a row would pass for knowledge once it is equilibrated.
    known[np.linalg.norm(known, axis=1) < _ROUNDING] = 0
    root = np.linalg.pinv(known.T @ rows @ spread) @ (known / lengths).T
    return root.T @ root


def laplace_approximation(
    log_f: Callable[[Any], float], start: ArrayLike
) -> GaussianPossibility:
    """Find the Gaussian with the same mode and curvature as a function.

    By the Bernstein-von Mises theorem, a posterior tends to this Gaussian as data
    accumulate.

    Parameters
    ----------
    log_f : callable
        The log of the prior plus the log-likelihood, up to a constant. It takes one
        value shaped like ``start``, and may return ``-inf`` or NaN outside its domain.
    start : float or array-like of shape (d,)
        Where the search for a local maximum begins. Derivatives are numerical and
        cost ``4 * d**2`` calls a step, so ``d`` is at most 100.

    Returns
    -------
    GaussianPossibility
        Its mean is the mode, and its precision the curvature there.

    Raises
    ------
    ValueError
        If the search finds no smooth peak inside the function's domain.

    See Also
    --------
    GridPossibility : Keeps the exact shape, in one dimension.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    >>> from scipy.stats import poisson
    >>> from credal_sklearn.possibility import laplace_approximation
    >>> counts = [3, 5, 4, 4]
    >>> rate = laplace_approximation(lambda r: poisson.logpmf(counts, r).sum(), 1.0)
    >>> round(rate.mode, 4), round(rate.variance, 4)
    (4.0, 1.0)
    """
    start = finite(start, "start")
    if start.ndim > 1 or not 1 <= start.size <= _MAX_PARAMETERS:
        raise ValueError(
            f"start must be a number or a vector of 1 to {_MAX_PARAMETERS} numbers; "
            f"got shape {start.shape}."
        )

    def loss(x: Floats) -> float:
        value = np.asarray(log_f(x.reshape(start.shape).copy()[()]), dtype=float)
        if value.size != 1:
            raise ValueError(
                f"log_f must return one number; got shape {value.shape}. Sum the "
                "log-likelihood over the observations."
            )
        return -value.item() if np.isfinite(value) else np.inf

    # The search is expected to step outside the function's domain.
    with np.errstate(all="ignore"):
        if loss(start) == np.inf:
            raise ValueError("log_f must be finite at start.")
        rough = minimize(loss, start.ravel(), method="Nelder-Mead").x
        mode, precision = _polish(loss, rough)
    return GaussianPossibility(mode.reshape(start.shape), precision)


def _polish(loss: _Loss, x: Floats) -> tuple[Floats, Floats]:
    """Run Newton's method from ``x``; return the minimum and the Hessian there."""
    for _ in range(100):
        value = loss(x)
        noise = 100 * np.finfo(float).eps * max(abs(value), 1)
        rise = max(1e-4, 1e4 * noise)
        steps = np.array([_step(loss, x, axis, rise) for axis in np.eye(len(x))])
        fine_slope, fine = _differences(loss, x, steps)
        coarse_slope, coarse = _differences(loss, x, 2 * steps)
        # Richardson's extrapolation cancels the leading error of both derivatives.
        slope, hessian = (8 * fine_slope - coarse_slope) / 6, (16 * fine - coarse) / 12
        if not np.isfinite(hessian).all():
            break
        values, vectors = np.linalg.eigh(hessian)
        move = -vectors @ (slope @ vectors / np.maximum(np.abs(values), noise))
        gain = -slope @ move
        trials = (x + steps * move / 2**halvings for halvings in range(40))
        better = next((trial for trial in trials if loss(trial) < value - noise), None)
        if better is not None:
            x = better
            continue
        quadratic = np.abs(coarse / 4 - fine).max() < rise / 10
        if not (quadratic and gain < rise and values[0] > -rise / 1000):
            break
        curved = values > noise
        values, vectors = values[curved], vectors[:, curved]
        root = vectors * np.sqrt(values) / steps[:, np.newaxis]
        return x - steps * (vectors @ (slope @ vectors / values)), root @ root.T
    raise ValueError(
        "log_f has no smooth peak near start: it may be unbounded, be highest at the "
        "edge of its domain, or not be quadratic at its mode. A GridPossibility needs "
        "no such peak."
    )


def _step(loss: _Loss, x: Floats, axis: Floats, rise: float) -> float:
    """Find a step along ``axis`` whose second difference is about ``rise``.

    A step that the function itself sets suits a parameter in any unit.
    """
    step, centre = 1e-4 * max(abs(float(x @ axis)), 1), loss(x)
    short, long = 0.0, np.inf
    for _ in range(40):
        bend = abs(loss(x + step * axis) + loss(x - step * axis) - 2 * centre)
        if rise / 2 < bend < 2 * rise:
            break
        short, long = (step, long) if bend < rise else (short, step)
        step = min(4 * short, (short + long) / 2) if short else long / 4
    return step


def _differences(loss: _Loss, x: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian, with ``steps`` as the units of length."""
    halves = np.diag(steps / 2)
    slope = np.array([loss(x + half) - loss(x - half) for half in halves])
    hessian = np.empty_like(halves)
    for i, j in combinations_with_replacement(range(len(x)), 2):
        along, across = halves[i] + halves[j], halves[i] - halves[j]
        hessian[i, j] = hessian[j, i] = (loss(x + along) + loss(x - along)) - (
            loss(x + across) + loss(x - across)
        )
    return slope, hessian
