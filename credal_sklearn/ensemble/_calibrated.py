"""The calibrated credal set: from smoothed leaves to intervals of probability.

The centre is the trees' mean, recalibrated on rows that they did not learn from. The
interval around it is measured to hold the true probability for nine rows in ten; no
proof says so. `benchmarks/intervals.py` shows what each of its terms adds.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import log_softmax

from .._compiled import kernels
from .._utils.arrays import blocks, mix_rows, sum_moments
from .._utils.typing import Floats, Ints
from ..sets import ProbabilityIntervals
from ..sets._intervals import NORMAL_QUANTILE, alpha_scale, arcsine_bounds
from ._held_out import HeldOut
from ._smoothing import Nodes

# The strengths that smoothing="auto" tries, from the strongest down.
_STRENGTHS = (10_000.0, 1000.0, 200.0, 60.0, 20.0, 6.0, 2.0, 0.3, 0.05)
# The "temperature" here multiplies the log-probabilities, so a high one sharpens them.
# The precisions of the priors on the temperature, around 1, and the biases, around 0.
_TEMPERATURE_PRECISION, _BIAS_PRECISION = 2.0, 1.0
# On noise the best temperature is 0 or less, which would reverse the trees' order.
_MIN_TEMPERATURE = 0.02
# Keeps logarithms finite, and the slope of the log-odds, where the trees are unanimous.
_OFFSET = 1e-4
# How many standard deviations go into a half-width: of the trees' probabilities, much
# of which averages out, and of the share of a class among a leaf's rows.
_SPREAD_FACTOR, _LEAF_FACTOR = 0.7, 1.2
# The squared standard errors that each unit of log(leaves in a tree) adds: the trees
# choose their splits on the same rows that then fill the leaves.
_SELECTION_COST = 3.0


class Calibration(TypedDict):
    """What a fitted model stores to turn leaves into intervals."""

    table: Floats  # (leaves, K + 1): probabilities, then the weight of one training row
    temperature: float
    biases: Floats  # (K,)
    # The squared half-width, on the scale arcsin √p, is a sum of three terms.
    spread_weight: float  # multiplies the variance among the trees
    leaf_weight: float  # multiplies the variance of a leaf's share
    floor: float


class Calibrated(NamedTuple):
    """What `calibrate` finds."""

    calibration: Calibration
    strength: float  # of the smoothing
    centers: Floats  # (n, K): for the held-out rows


class _Fit(NamedTuple):
    loss: float
    parameters: Floats  # the temperature, then the biases
    proba: Floats  # (K, n)
    row_losses: Floats  # (n,): each row's weighted part of the loss


def calibrate(held_out: HeldOut, smoothing: float | None, alpha: float) -> Calibrated:
    """Fit the smoothing, the temperature and the biases, and set the widths.

    A ``smoothing`` of None has the strength chosen by the held-out rows' log-loss. A
    tie goes to the weaker: smoothing blurs the order of the surest rows, on which
    abstention depends and to which the log-loss is nearly blind.
    """
    nodes = held_out.nodes
    smooth = Nodes.smooth_toward_parent if smoothing is None else Nodes.smooth_evenly
    best, start = None, np.r_[1.0, np.zeros(nodes.n_classes)]
    for tried in _STRENGTHS if smoothing is None else [smoothing]:
        parts = [
            mix_rows(smooth(votes.nodes, tried), votes.leaves, votes.shares)[:, :-1]
            for votes in held_out.votes
        ]
        means = np.concatenate([np.empty((0, nodes.n_classes)), *parts])
        fit = _fit_temperature(means, held_out, start)
        if best is None or fit.loss < best.loss:
            best = fit
        if fit is best or _is_as_good(fit, best):
            chosen, strength = fit, tried
        start = fit.parameters
    parameters = chosen.parameters
    temperature = float(parameters[0])

    n_trees = nodes.roots.stop
    few_trees = NORMAL_QUANTILE**2 / n_trees  # The Monte Carlo error of their mean.
    level = alpha_scale(alpha)
    # What the rows could not tell even of a constant, and what choosing splits costs.
    floor = NORMAL_QUANTILE**2 / (4 * max(held_out.weights.sum(), 1))
    floor += (
        _SELECTION_COST * np.log(len(nodes.leaves) / n_trees) / (4 * held_out.n_train)
    )
    calibration = Calibration(
        table=smooth(nodes, strength)[nodes.leaves],
        temperature=temperature,
        biases=parameters[1:],
        spread_weight=level * (_SPREAD_FACTOR**2 + few_trees),
        # A temperature under 1 flattens the centre, so a leaf's error moves it less.
        leaf_weight=level * (_LEAF_FACTOR**2 + few_trees) * min(temperature, 1) ** 2,
        floor=level * float(floor),
    )
    return Calibrated(calibration, strength, chosen.proba.T)


def _is_as_good(fit: _Fit, best: _Fit) -> bool:
    """Tell if a fit's loss is within half a standard error of the best one's.

    With a temperature under 1 it is no rival: its leaves are overconfident, and to
    flatten them afterwards would also narrow the intervals.
    """
    differences = fit.row_losses - best.row_losses
    mean = differences.sum() / max(len(differences), 1)
    standard_error = np.linalg.norm(differences - mean)
    return bool(fit.parameters[0] >= 1 and fit.loss - best.loss <= standard_error / 2)


def predict_center(
    calibration: Calibration, leaves: Ints, shares: Floats | None = None
) -> Floats:
    """Compute the (n, K) centres, from all trees or from a weighted vote of them."""
    n_trees, table = leaves.shape[1], calibration["table"]
    if shares is None:  # The same bits as in `predict_sets`.
        means = mix_rows(table, leaves, np.ones(n_trees)) / n_trees
    else:
        means = mix_rows(table, leaves, shares)
    return _recalibrate(calibration, means[:, :-1])


def predict_sets(calibration: Calibration, leaves: Ints) -> ProbabilityIntervals:
    """Build the intervals of rows that reach these (n, M) leaves."""
    lower, upper, center = np.empty((3, len(leaves), len(calibration["biases"])))
    for rows in blocks(len(leaves), 8 * center.shape[1]):  # They stay in the cache.
        moments = sum_moments(calibration["table"], leaves[rows])
        moments /= leaves.shape[1]
        center[rows] = part = _recalibrate(calibration, moments[0, :, :-1])
        half_widths = _half_widths(calibration, moments, part)
        lower[rows], upper[rows] = arcsine_bounds(part, half_widths)
    return ProbabilityIntervals._from_checked(lower, upper, center)


def _half_widths(calibration: Calibration, moments: Floats, center: Floats) -> Floats:
    """Compute the (n, K) half-widths on the scale arcsin √p.

    ``moments`` has the trees' mean of the table's rows, and that of their squares.
    """
    temperature, floor = calibration["temperature"], calibration["floor"]
    spread, leaf = calibration["spread_weight"], calibration["leaf_weight"]
    if compiled := kernels("intervals", *center.shape):
        constants = temperature, spread, leaf, floor, _OFFSET
        return compiled.half_widths(moments, center, *constants)
    means, row_weight = moments[0, :, :-1].copy(), moments[0, :, -1:]
    # The trees' variance, carried to their log-odds, through the temperature, and back
    # from the centre's log-odds to the scale arcsin √p.
    variance = np.maximum(moments[1, :, :-1] - means * means, 0)
    variance *= (temperature / (means * (1 - means) + _OFFSET)) ** 2
    variance *= center * (1 - center) / 4
    # Trees may all agree on a leaf of n rows, whose share still has the variance 1/4n.
    return np.sqrt(spread * variance + floor + leaf / 4 * row_weight)


def _recalibrate(calibration: Calibration, means: Floats) -> Floats:
    logits = calibration["temperature"] * _log(means) + calibration["biases"]
    # SciPy's softmax spends longer on its arguments than on one row.
    proba = np.exp(logits - logits.max(axis=1, keepdims=True))
    return proba / proba.sum(axis=1, keepdims=True)


def _log(means: Floats) -> Floats:
    return np.log(means + _OFFSET)


def _fit_temperature(means: Floats, held_out: HeldOut, start: Floats) -> _Fit:
    """Fit softmax(temperature × log(means) + biases) by Newton's method."""
    truth, weights = held_out.truth, held_out.weights
    # With the classes first, each sum over them adds whole rows of memory.
    logs, n_classes = np.ascontiguousarray(_log(means).T), means.shape[1]
    cells = truth, np.arange(len(truth))
    observed = np.r_[weights @ logs[cells], np.bincount(truth, weights, n_classes)]
    mode = np.r_[1.0, np.zeros(n_classes)]
    precision = np.r_[_TEMPERATURE_PRECISION, np.full(n_classes, _BIAS_PRECISION)]

    def evaluate(parameters: Floats) -> _Fit:
        log_proba = log_softmax(parameters[0] * logs + parameters[1:, None], axis=0)
        row_losses = -weights * log_proba[cells]
        loss = precision @ (parameters - mode) ** 2 / 2 + row_losses.sum()
        return _Fit(float(loss), parameters, np.exp(log_proba), row_losses)

    best = evaluate(start)
    while True:
        proba = best.proba
        mass, mean_log = proba * weights, (proba * logs).sum(axis=0)
        centered = logs - mean_log
        cross, class_mass = (mass * centered).sum(axis=1), mass.sum(axis=1)
        gradient = np.r_[weights @ mean_log, class_mass] - observed
        gradient += precision * (best.parameters - mode)
        hessian = np.diag(precision + np.r_[(mass * centered**2).sum(), class_mass])
        hessian[0, 1:] = hessian[1:, 0] = cross
        hessian[1:, 1:] -= mass @ proba.T
        step = np.linalg.solve(hessian, gradient)
        if step[0] > (room := best.parameters[0] - _MIN_TEMPERATURE):
            rest = np.linalg.solve(hessian[1:, 1:], gradient[1:] - room * cross)
            step = np.r_[room, rest]
        # Halve the step until it lowers the loss, or has nothing left to gain.
        while gradient @ step > 1e-3:
            trial = evaluate(best.parameters - step)
            if trial.loss < best.loss:
                best = trial
                break
            step /= 2
        else:
            return best
