"""Checks and arithmetic on arrays, which give a row the same result in any batch.

A threshold is one of the scores, and tied rows sit exactly on it. The last bit of a
score must therefore depend neither on Numba nor on the processor. The order is that of
NumPy's and SciPy's loops for x86-64: 16 bytes of running sums, fed four vectors at a
time, with no fused multiply-add. Where the libraries round otherwise, it is spelt out.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from .._compiled import kernels
from .typing import Floats, Ints

# Wide enough for probabilities that were once held as float32.
TOLERANCE = 1e-6

# The few temporaries of a block this large stay in the processor's cache.
BLOCK_ELEMENTS = 2**17

T = TypeVar("T")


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
    """Check probabilities, and that they sum to 1 along the last axis."""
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


class lazy(Generic[T]):
    """`functools.cached_property`, without the one lock that Python 3.11 shares."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def ordered_dot(left: Floats, right: Floats) -> Floats:
    """Compute `dot` for arrays of one dtype whose last axes are contiguous."""
    return (dot if _libraries_agree() else _spelt_dot)(left, right)


def ordered_sum(terms: Floats) -> Floats:
    """Sum each row of a contiguous matrix, always in the same order."""
    return (_library_sum if _libraries_agree() else _spelt_sum)(terms)


def mix_rows(table: Floats, index: Ints, weights: Floats) -> Floats:
    """Σ_m weights[..., m] × table[index[:, m]], with no (n, M, K) tensor."""
    if compiled := kernels("trees"):
        return compiled.mix_rows(table, index, weights.reshape(-1, index.shape[1]))
    mix = _library_mix if _libraries_agree() else _spelt_mix
    weights = np.broadcast_to(weights, index.shape)
    mixed = np.empty((len(index), table.shape[1]))
    for rows in blocks(*index.shape):
        mixed[rows] = mix(table, index[rows], weights[rows])
    return mixed


def sum_moments(table: Floats, index: Ints) -> Floats:
    """Sum table[index[:, m]] over m, and also its square: of shape (2, n, columns)."""
    if compiled := kernels("trees"):
        return compiled.sum_moments(table, index)
    sums = np.empty((2, len(index), table.shape[1]))
    for rows in blocks(len(index), index.shape[1] * table.shape[1]):
        # Along the first axis NumPy adds one term after another, as the kernel does.
        terms = table.take(index[rows].T, axis=0)
        sums[0, rows] = terms.sum(axis=0)
        sums[1, rows] = np.square(terms, out=terms).sum(axis=0)
    return sums


def _library_sum(terms: Floats) -> Floats:
    return np.einsum("nm->n", terms)


def _library_mix(table: Floats, index: Ints, weights: Floats) -> Floats:
    starts = np.arange(0, index.size + 1, index.shape[1], dtype=index.dtype)
    parts = (weights.ravel(), index.ravel(), starts)
    return csr_array(parts, shape=(len(index), len(table))) @ table


def _spelt_dot(left: Floats, right: Floats) -> Floats:
    sums, groups, rest = _as_vectors(left * right)
    for a, b, c, d in groups:
        sums = sums + d + c + b + a
    return _finish(sums, rest)


def _spelt_sum(terms: Floats) -> Floats:
    sums, groups, rest = _as_vectors(terms)
    for a, b, c, d in groups:
        sums += (a + b) + (c + d)
    return _finish(sums, rest)


def _spelt_mix(table: Floats, index: Ints, weights: Floats) -> Floats:
    mixed = np.zeros((len(index), table.shape[1]))
    for rows, weight in zip(index.T, weights.T, strict=True):
        mixed += weight[:, None] * table.take(rows, axis=0)
    return mixed


def _as_vectors(terms: Floats) -> tuple[Floats, Floats, Floats]:
    """Running sums at zero, the whole groups of four vectors, and the other terms."""
    terms = np.ascontiguousarray(np.moveaxis(terms, -1, 0))
    shape = (16 // terms.itemsize, *terms.shape[1:])
    n_groups = len(terms) // (4 * shape[0])
    groups, rest = np.split(terms, [n_groups * 4 * shape[0]])
    return np.zeros(shape, terms.dtype), groups.reshape(n_groups, 4, *shape), rest


def _finish(sums: Floats, rest: Floats) -> Floats:
    for start in range(0, len(rest), len(sums)):
        vector = rest[start : start + len(sums)]
        sums[: len(vector)] += vector
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    return sums[0]


@cache
def _libraries_agree() -> bool:
    """Tell if the libraries' faster loops round exactly as the explicit ones do."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 32, 55))
    singles = left.astype(np.float32), right.astype(np.float32)
    mixing = left, rng.integers(len(left), size=left.shape), right
    return (
        np.array_equal(dot(left, right), _spelt_dot(left, right))
        and np.array_equal(dot(*singles), _spelt_dot(*singles))
        and np.array_equal(_library_sum(left), _spelt_sum(left))
        and np.array_equal(_library_mix(*mixing), _spelt_mix(*mixing))
    )
