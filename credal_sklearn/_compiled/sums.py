"""Sums over an ensemble's members, in the order of `_numeric.sums`."""

from numba import uint64

from .jit import inner
from .lanes import add, load, member_of, multiply, subtract

# What `ImprecisePrior.for_kernels` gives: the likelihoods, the extra weights, the base
# weight, the bits of a key that name its member, and a network for the keys.
PRIOR = "f8[]", "f8[]", "f8", "i8", "u4[]"
# See `sets._prior`.
ROUNDING = 2e-15


@inner
def dot(left, right):
    """`ordered_dot` of numbers, or of each lane, with the numbers ``right``."""
    a = b = c = d = subtract(load(left, 0), load(left, 0))
    n_sums = 16 // right.itemsize
    whole = len(right) - len(right) % (4 * n_sums)
    for start in range(0, len(right), n_sums):
        j = start ^ (3 * n_sums) if start < whole else start
        a, b = _add_term(a, left, right, j), _add_term(b, left, right, j + 1)
        if n_sums == 4:
            c, d = _add_term(c, left, right, j + 2), _add_term(d, left, right, j + 3)
    return add(add(a, b), add(c, d))


@inner
def _add_term(total, left, right, j):
    if j < len(right):
        return add(total, multiply(load(left, j), right[uint64(j)]))
    return total


@inner
def extra_sums(keys, values, likelihoods, extra, mask):
    """Σ w l values and Σ w l, for the extra weights w of the first keys' members."""
    terms = keys, values, likelihoods, extra, mask
    even = odd = even_weight = odd_weight = 0.0
    whole = len(extra) - len(extra) % 8
    for e in range(0, whole, 8):
        even, even_weight = _add_four(even, even_weight, terms, e)
        odd, odd_weight = _add_four(odd, odd_weight, terms, e + 1)
    for e in range(whole, len(extra)):
        term, weight = _term(terms, e)
        if e % 2:
            odd, odd_weight = odd + term, odd_weight + weight
        else:
            even, even_weight = even + term, even_weight + weight
    return even + odd, even_weight + odd_weight


@inner
def _add_four(total, weight, terms, e):
    (a, p), (b, q) = _term(terms, e), _term(terms, e + 2)
    (c, r), (d, s) = _term(terms, e + 4), _term(terms, e + 6)
    return total + d + c + b + a, weight + ((p + q) + (r + s))


@inner
def _term(terms, e):
    keys, values, likelihoods, extra, mask = terms
    member = member_of(keys[uint64(e)], mask)
    weight = likelihoods[member] * extra[uint64(e)]
    return weight * values[member], weight
