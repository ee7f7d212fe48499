"""Checks, blocks and products for arrays of probabilities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Floats, Ints

# Wide enough for probabilities that were once held as float32.
TOLERANCE = 1e-6

# The few temporaries of a block this large stay in the processor's cache.
BLOCK_ELEMENTS = 2**17


def blocks(n_rows: int, row_elements: int) -> Iterator[slice]:
    """Cut ``n_rows`` rows of ``row_elements`` numbers each into blocks."""
    step = max(1, BLOCK_ELEMENTS // row_elements)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def as_finite(values: ArrayLike, name: str) -> Floats:
    """Copy ``values`` into a float array that holds no NaN or infinity."""
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def as_probabilities(values: ArrayLike, name: str, axes: tuple[str, ...]) -> Floats:
    """Copy ``values`` into an array with the given axes and entries in [0, 1]."""
    array = as_finite(values, name)
    if array.ndim != len(axes) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} must have shape ({', '.join(axes)}); got {array.shape}."
        )
    outside = (array < -TOLERANCE) | (array > 1 + TOLERANCE)
    if outside.any():
        raise ValueError(f"{name} must lie in [0, 1]; got {array[outside][0]:g}.")
    return np.clip(array, 0, 1, out=array)


def as_distributions(values: ArrayLike, name: str, axes: tuple[str, ...]) -> Floats:
    """Like `as_probabilities`, with a last axis that sums to 1."""
    array = as_probabilities(values, name, axes)
    totals = array.sum(axis=-1, keepdims=True)
    errors = np.abs(totals - 1)
    if (errors > 10 * TOLERANCE).any():
        raise ValueError(
            f"{name} must sum to 1 over the classes; found a sum of "
            f"{totals.flat[errors.argmax()]:g}."
        )
    # Dividing by a sum that is off by rounding alone would break ties between rows.
    return np.divide(array, totals, out=array, where=errors > 1e-12)


def spread_columns(values: Floats, columns: Ints, n_classes: int) -> Floats:
    """Put the classes of axis 1 at ``columns`` among more classes, which get 0."""
    spread = np.zeros((len(values), n_classes, *values.shape[2:]), values.dtype)
    spread[:, columns] = values
    return spread


def dot(left: Floats, right: Floats) -> Floats:
    """Sum of products along the last axis.

    Unlike ``@``, it rounds a row in the same way wherever the row stands in a batch.
    """
    return np.einsum("...k,...k->...", left, right)


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, with infinity wherever the denominator is 0."""
    out = np.full(np.shape(numerator), np.inf)
    with np.errstate(over="ignore"):
        return np.divide(numerator, denominator, out=out, where=denominator > 0)
