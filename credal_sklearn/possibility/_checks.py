"""Checks of the arguments that all possibility functions share."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._typing import Floats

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
