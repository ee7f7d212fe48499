"""The Gaussian that approximates a user's own posterior."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from .._typing import Floats
from ._checks import finite
from ._gaussian import GaussianPossibility

_Loss = Callable[[Floats], float]
_MAX_PARAMETERS = 100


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
