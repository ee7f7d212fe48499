"""The least entropy in a credal set. Entropy is concave, so a vertex has it."""

import numpy as np
from scipy.special import entr

from .._numeric.arrays import blocks
from .._typing import Floats
from ..sets import CredalSet
from ._baselines import shannon
from ._max_entropy import safe_log

# How strongly a neighbour is drawn to the best point, against the direction's 1.
_PULL = 0.5


def _subset_sums(values: Floats) -> Floats:
    """(n, K) -> (n, 2**K); bit k of a column's number says if it includes class k."""
    sums = np.zeros((len(values), 1))
    for column in values.T:
        sums = np.hstack([sums, sums + column[:, None]])
    return sums


def enumerate_vertices(lower: Floats, upper: Floats) -> Floats:
    """The exact least entropy between reachable bounds of shape (n, K).

    At a vertex some classes are raised to their upper bound, one takes the mass that
    is left, and the rest stay at their lower bound.
    """
    n_rows, n_classes = lower.shape
    least = np.full(n_rows, np.inf)
    for block in blocks(n_rows, 2**n_classes):
        low, high = lower[block], upper[block]
        width = high - low
        spare = 1 - low.sum(axis=1, keepdims=True) - _subset_sums(width)
        nats = entr(low).sum(axis=1, keepdims=True) + _subset_sums(
            entr(high) - entr(low)
        )
        # The bounds of a single distribution may miss a sum of 1 by rounding.
        slack = 1e-13 + np.maximum(-spare[:, :1], 0) + np.maximum(spare[:, -1:], 0)
        fits = (spare >= -slack) & (spare <= width.max(axis=1, keepdims=True) + slack)
        rows, raised = np.nonzero(fits)
        left, base = spare[fits], nats[fits]
        for free in range(n_classes):
            room = width[rows, free]
            valid = (raised >> free & 1 == 0) & (left <= room + slack[rows, 0])
            start = low[rows[valid], free]
            gain = entr(start + np.clip(left[valid], 0, room[valid])) - entr(start)
            np.minimum.at(least[block], rows[valid], base[valid] + gain)
    return np.maximum(least, 0) / np.log(2)


def descend_from_corners(credal: CredalSet) -> Floats:
    """An upper estimate of the least entropy: the best of 4K + 1 local minima.

    Cross-entropy against a point is linear, and bounds entropy from above. So its
    minimiser has less entropy than the point, until a local minimum is reached.
    The starts are the centre, the most and the least of each class, and then the best
    point's neighbours in each of those directions.
    """
    identity = np.eye(credal.n_classes)
    best = _descend(credal, credal.center)
    for pull in (0, _PULL):
        for direction in (*-identity, *identity):
            costs = -safe_log(best)
            costs *= pull / np.maximum(costs.std(axis=1, keepdims=True), 1e-9)
            found = _descend(credal, credal.minimizer(costs + direction))
            best = np.where((shannon(found) < shannon(best))[:, None], found, best)
    return shannon(best)


def _descend(credal: CredalSet, start: Floats) -> Floats:
    points, rows = start.copy(), np.arange(len(credal))
    while rows.size:
        found = credal[rows].minimizer(-safe_log(points[rows]))
        falling = shannon(found) < shannon(points[rows]) - 1e-12
        rows = rows[falling]
        points[rows] = found[falling]
    return points
