"""The distribution of greatest entropy in a credal set."""

import warnings

import numpy as np

from .._numeric.arrays import dot, ratio
from .._typing import Floats
from ..sets import CredalSet

_GAP_BITS = 1e-6
_MAX_ROUNDS = 1000
_FLOOR = 1e-30


def safe_log(probabilities: Floats) -> Floats:
    """A logarithm that stays finite at 0."""
    return np.log(np.maximum(probabilities, _FLOOR))


def water_fill(lower: Floats, upper: Floats) -> Floats:
    """The flattest distribution between bounds of shape (n, K).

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
    """(n, A), (n, A, K) -> (n, K)"""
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
    """The Newton step on the weights of the atoms in use; it sums to 0."""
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
