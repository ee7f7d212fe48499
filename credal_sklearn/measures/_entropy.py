"""The greatest and the least entropy in a credal set."""

import warnings

import numpy as np
from scipy.special import entr

from .._utils.arrays import blocks, dot, ratio
from .._utils.typing import Floats
from ..sets import CredalSet, ProbabilityIntervals
from ..sets._base import memoized_by_parts
from ._baselines import shannon

MAX_ENUMERATED_CLASSES = 12

_GAP_BITS = 1e-6
_MAX_ROUNDS = 1000
_FLOOR = 1e-30

# How strongly a neighbour is drawn to the best point, against the direction's 1.
_PULL = 0.5


def upper_entropy(credal: CredalSet) -> Floats:
    """Compute the greatest entropy in the set (TA, AU).

    It is exact for two classes and for probability intervals, and otherwise within
    1e-6 bits.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits.

    See Also
    --------
    lower_entropy : The least entropy in the set.
    entropy : That of the centre.

    References
    ----------
    .. [1] J. Abellán and S. Moral, "Maximum of entropy for credal sets", International
       Journal of Uncertainty, Fuzziness and Knowledge-Based Systems, 2003.

    Examples
    --------
    >>> from credal_sklearn.measures import upper_entropy
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> upper_entropy(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 1.])
    """
    return _upper(credal)


def lower_entropy(credal: CredalSet) -> Floats:
    """Compute the least entropy in the set (AL).

    It is exact for two classes, and for probability intervals with up to 12. Otherwise
    it is the best of several local minima: an upper estimate, whose miss rate is in
    the manual's results.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits.

    See Also
    --------
    upper_entropy : The greatest entropy in the set.
    entropy_gap : The difference of the two.

    References
    ----------
    .. [1] J. Abellán, G. J. Klir and S. Moral, "Disaggregated total uncertainty measure
       for credal sets", International Journal of General Systems, 2006.

    Examples
    --------
    >>> from credal_sklearn.measures import lower_entropy
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> lower_entropy(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([0., 1.])
    """
    return _lower(credal)


def entropy_gap(credal: CredalSet) -> Floats:
    """Compute the range of entropy over the set (ES): upper minus lower.

    It ranks errors badly.

    Parameters
    ----------
    credal : CredalSet
        A batch of sets, such as ``predict_credal`` returns.

    Returns
    -------
    ndarray of shape (n_rows,)
        In bits; 0 for a single distribution.

    See Also
    --------
    epistemic_predictive : A measure of ignorance that ranks errors well.

    References
    ----------
    .. [1] J. Abellán, G. J. Klir and S. Moral, "Disaggregated total uncertainty measure
       for credal sets", International Journal of General Systems, 2006.

    Examples
    --------
    >>> from credal_sklearn.measures import entropy_gap
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> entropy_gap(ProbabilityIntervals.from_binary([0, 0.5], [1, 0.5]))
    array([1., 0.])
    """
    return np.maximum(_upper(credal) - _lower(credal), 0)


def _binary_entropy(probability: Floats) -> Floats:
    return shannon(np.column_stack([probability, 1 - probability]))


@memoized_by_parts
def _upper(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return _binary_entropy(np.minimum(credal.upper.min(axis=1), 0.5))
    if isinstance(credal, ProbabilityIntervals):
        return shannon(water_fill(credal.lower, credal.upper))
    return shannon(max_entropy_point(credal))


@memoized_by_parts
def _lower(credal: CredalSet) -> Floats:
    if credal.n_classes == 2:
        return _binary_entropy(credal.lower.min(axis=1))
    small = credal.n_classes <= MAX_ENUMERATED_CLASSES
    if small and isinstance(credal, ProbabilityIntervals):
        return enumerate_vertices(credal.lower, credal.upper)
    return descend_from_corners(credal)


def safe_log(probabilities: Floats) -> Floats:
    """Take a logarithm that stays finite at 0."""
    return np.log(np.maximum(probabilities, _FLOOR))


def water_fill(lower: Floats, upper: Floats) -> Floats:
    """Find the flattest distribution between bounds of shape (n, K).

    It is ``clip(level, lower, upper)``, whose sum is piecewise linear in the level.
    """
    knots = np.hstack([lower, upper])
    order = np.argsort(knots, axis=1, kind="stable")
    knots = np.take_along_axis(knots, order, axis=1)
    n_rising = np.where(order < lower.shape[1], 1.0, -1.0).cumsum(axis=1)[:, :-1]
    gaps = np.diff(knots, axis=1)
    volumes = n_rising * gaps
    spare = 1 - lower.sum(axis=1, keepdims=True) - (volumes.cumsum(axis=1) - volumes)
    climbs = np.where(spare > 0, np.minimum(ratio(spare, n_rising), gaps), 0)
    level = knots[:, :1] + climbs.sum(axis=1, keepdims=True)
    return np.clip(level, lower, upper)


def max_entropy_point(credal: CredalSet) -> Floats:
    """Maximise entropy by corrective Frank-Wolfe steps, to a certified gap.

    The point is a mixture of a few atoms from the set. Each round adds the vertex
    that the gradient favours, then rebalances the mixture by a Newton step: without
    that, the method zigzags when the optimum lies on a face.
    """
    n_rows, n_classes = len(credal), credal.n_classes
    result = credal.center.copy()
    rows = np.arange(n_rows)
    atoms, weights = credal.center[:, None, :].copy(), np.ones((n_rows, 1))
    for _ in range(_MAX_ROUNDS):
        result[rows] = points = _mix(weights, atoms)
        gradient = safe_log(points)
        vertices = credal[rows].minimizer(gradient)
        # Entropy is concave, so its tangent bounds what is left to gain.
        unfinished = dot(gradient, points - vertices) > _GAP_BITS * np.log(2)
        rows, atoms, weights = rows[unfinished], atoms[unfinished], weights[unfinished]
        if not rows.size:
            return result
        if atoms.shape[1] > n_classes + 1:
            atoms, weights = _merge_lightest(atoms, weights)
        atoms = np.concatenate([vertices[unfinished, None], atoms], axis=1)
        weights = np.pad(weights, [(0, 0), (1, 0)])
        weights = _line_search(atoms, weights, np.eye(1, atoms.shape[1]) - weights)
        weights = _line_search(atoms, weights, _newton_direction(atoms, weights))
    warnings.warn(
        f"upper_entropy did not reach a gap of {_GAP_BITS} bits on {rows.size} rows. "
        "Check that the set's minimizer is exact.",
        RuntimeWarning,
        stacklevel=2,
    )
    return result


def _mix(weights: Floats, atoms: Floats) -> Floats:
    """Mix (n, A, K) atoms by (n, A) weights into (n, K) distributions."""
    return np.matmul(weights[:, None, :], atoms)[:, 0]


def _merge_lightest(atoms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Hold the same mixture with one atom fewer."""
    order = np.argsort(weights, axis=1, kind="stable")
    every = np.arange(len(atoms))[:, None]
    atoms, weights = atoms[every, order], weights[every, order]
    weights[:, 1] += weights[:, 0]
    share = weights[:, :1] / np.maximum(weights[:, 1:2], _FLOOR)
    atoms[:, 1] += share * (atoms[:, 0] - atoms[:, 1])
    return atoms[:, 1:], weights[:, 1:]


def _newton_direction(atoms: Floats, weights: Floats) -> Floats:
    """Compute the Newton step on the weights of the atoms in use; it sums to 0."""
    points = _mix(weights, atoms)
    root = np.sqrt(np.maximum(points, _FLOOR))
    edges = (atoms - points[:, None]) / root[:, None] * (weights > 0)[..., None]
    hessian = edges @ edges.transpose(0, 2, 1)
    diagonal = np.einsum("naa->na", hessian)
    diagonal += 1e-9 * diagonal + 1e-18  # The edges are linearly dependent.
    gradient = edges @ (root * safe_log(points))[..., None]
    steps = -np.linalg.solve(hessian, gradient)[..., 0]
    return steps - steps.sum(axis=1, keepdims=True) * weights


def _line_search(atoms: Floats, weights: Floats, direction: Floats) -> Floats:
    """Move the weights along ``direction`` to the most entropy, keeping them ≥ 0."""
    points, shift = _mix(weights, atoms), _mix(direction, atoms)
    limits = ratio(weights, -direction)
    longest = np.minimum(limits.min(axis=1), 4.0)
    step, low, high = np.zeros(len(points)), np.zeros(len(points)), longest
    beyond = dot(shift, safe_log(points + longest[:, None] * shift)) <= 0
    for _ in range(4):  # Newton's method on the slope, kept inside a bracket.
        trial = np.maximum(points + step[:, None] * shift, _FLOOR)
        slope = dot(shift, np.log(trial))
        low, high = np.where(slope < 0, step, low), np.where(slope < 0, high, step)
        step = step - slope / np.maximum(dot(shift, shift / trial), _FLOOR)
        step = np.where((low <= step) & (step <= high), step, (low + high) / 2)
    step = np.where(beyond, longest, step)[:, None]
    weights = np.where(step >= limits, 0, weights + step * direction)
    return weights / weights.sum(axis=1, keepdims=True)


def _subset_sums(values: Floats) -> Floats:
    """Sum (n, K) values over all 2**K subsets; bit k of a column stands for class k."""
    sums = np.zeros((len(values), 1))
    for column in values.T:
        sums = np.hstack([sums, sums + column[:, None]])
    return sums


def enumerate_vertices(lower: Floats, upper: Floats) -> Floats:
    """Find the exact least entropy between reachable bounds of shape (n, K).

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
    """Estimate the least entropy from above, as the best of 4K + 1 local minima.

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
