"""Batcher's sorting network, which has no branch that depends on the keys."""

from functools import lru_cache

import numpy as np
from numba import uint64

from .jit import inner
from .lanes import load, order, store

# Writing keys back costs more than comparing them, so most steps work on eight.
_EXCHANGE, _MERGE, _SORT = range(3)


@lru_cache(maxsize=16)
def network(n_keys, n_first):
    """The steps that put the ``n_first`` least keys in order.

    Each layer has its kind, the number of places that follow, and those. The place
    ``n_keys`` must hold infinity, and stands for all that lie beyond.
    """
    places = np.arange(max(8, 1 << (n_keys - 1).bit_length()))
    layers = [(_SORT, places.reshape(-1, 8))]
    for run in 8 << np.arange(len(places).bit_length() - 4):
        # To merge two runs, merge four keys of each, then exchange ever nearer keys.
        eights = places.reshape(-1, 8, run // 4).transpose(0, 2, 1).reshape(-1, 8)
        layers.append((_MERGE, eights[eights[:, 4] < n_keys]))
        for gap in run >> np.arange(3, int(run).bit_length()):
            low = places[
                (places // gap % 2 == 1) & (places % (2 * run) < 2 * run - gap)
            ]
            low = low[(low + gap < n_keys) & (low - low % (2 * run) + run < n_keys)]
            layers.append((_EXCHANGE, np.column_stack([low, low + gap])))
    needed, steps = places < n_first, []
    for kind, groups in reversed(layers):
        groups = groups[(needed & (places < n_keys))[groups].any(axis=1)]
        needed[groups] = True
        steps.append(np.r_[kind, groups.size, np.minimum(groups, n_keys).ravel()])
    return np.concatenate(steps[::-1]).astype(np.uint32)


@inner
def sort(keys, steps):
    """Run a `network` on numbers, or on each lane."""
    end = 0
    while end < len(steps):
        kind, start = steps[end], end + 2
        end = start + steps[end + 1]
        places = steps[start:end]
        if kind == _EXCHANGE:
            for at in range(len(places) // 2):
                low, high = places[2 * at], places[2 * at + 1]
                a, b = order(load(keys, low), load(keys, high))
                store(keys, low, a)
                store(keys, high, b)
        else:
            for at in range(len(places) // 8):
                _order_eight(keys, places, 8 * at, kind)


@inner
def _order_eight(keys, places, at, kind):
    a, b, c, d = _load_four(keys, places, at)
    e, f, g, h = _load_four(keys, places, at + 4)
    if kind == _SORT:
        a, b, c, d = _merge_pairs(*(order(a, b) + order(c, d)))
        e, f, g, h = _merge_pairs(*(order(e, f) + order(g, h)))
    a, c, e, g = _merge_pairs(a, c, e, g)
    b, d, f, h = _merge_pairs(b, d, f, h)
    for j, key in enumerate((a, *order(b, c), *order(d, e), *order(f, g), h)):
        store(keys, places[uint64(at + j)], key)


@inner
def _load_four(keys, places, at):
    a, b = load(keys, places[uint64(at)]), load(keys, places[uint64(at + 1)])
    return a, b, load(keys, places[uint64(at + 2)]), load(keys, places[uint64(at + 3)])


@inner
def _merge_pairs(a, b, c, d):
    (a, c), (b, d) = order(a, c), order(b, d)
    b, c = order(b, c)
    return a, b, c, d
