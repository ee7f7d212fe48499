"""Sums whose order of addition is fixed, so that they round alike everywhere.

A threshold is one of the scores, and tied rows sit exactly on it. The last bit of a
score must therefore depend neither on Numba nor on the processor. The order is that of
NumPy's and SciPy's loops for x86-64: 16 bytes of running sums, fed four vectors at a
time, with no fused multiply-add. Where the libraries round otherwise, it is spelt out.
"""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from .._compiled import kernels
from .._typing import Floats, Ints
from .arrays import blocks, dot


def ordered_dot(left: Floats, right: Floats) -> Floats:
    """`dot`, for arrays of one dtype whose last axes are contiguous."""
    return (dot if _libraries_agree() else _spelt_dot)(left, right)


def ordered_sum(terms: Floats) -> Floats:
    """The sum of each row of a contiguous matrix."""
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
    """Whether the libraries' loops, which are faster, round as the spelt ones do."""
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
