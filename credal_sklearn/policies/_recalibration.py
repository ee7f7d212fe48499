"""Correcting probabilities by a temperature and a bias for each class."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._typing import Floats, Ints

# A few parameters are known well enough from this many rows.
_ENOUGH_ROWS = 20_000


def choose_floor(proba: Floats) -> float:
    """What a probability of 0 stands for: half the least that the model can tell."""
    return float(np.clip(proba.min(where=proba > 0, initial=1) / 2, 1e-12, 0.005))


def correct(proba: Floats, floor: float, temperature: Floats, bias: Floats) -> Floats:
    """``softmax(log(proba) / temperature + bias)``."""
    return softmax(np.log(np.maximum(proba, floor)) / temperature + bias, axis=1)


def fit_correction(
    proba: Floats,
    truth: Ints,
    weights: Floats,
    floor: float,
    prior: Floats,
    spread: float,
) -> Floats:
    """The most probable logarithm of the temperature, then the biases.

    Each has a normal prior, which decides where rows are few or never wrong.
    """
    rows, weights = _thin(truth, weights, proba.shape[1])
    # Classes go first, since NumPy reduces a short last axis slowly.
    logs = np.log(np.maximum(proba[rows], floor)).T.copy()
    logs -= logs.max(axis=0)
    own, total = (truth[rows], np.arange(len(rows))), max(weights.sum(), 1)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        scaled = logs * np.exp(-parameters[0])
        logits = scaled + parameters[1:, None]
        logits -= logits.max(axis=0)
        residuals = np.exp(logits)
        sums = residuals.sum(axis=0)
        residuals *= weights / sums
        residuals[own] -= weights
        gap = (parameters - prior) / spread
        value = weights @ (np.log(sums) - logits[own]) + gap @ gap / 2
        slopes = np.append(-np.vdot(residuals, scaled), residuals.sum(axis=1))
        return value / total, (slopes + gap / spread) / total

    bounds = [(-10, 10)] + [(None, None)] * proba.shape[1]
    return minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x


def _thin(truth: Ints, weights: Floats, n_classes: int) -> tuple[Ints, Floats]:
    """Sample the large classes, with weights that make up for it."""
    if len(truth) <= _ENOUGH_ROWS:
        return np.arange(len(truth)), weights
    totals = np.bincount(truth, weights, n_classes)
    units = (totals / max(_ENOUGH_ROWS / n_classes, 500))[truth]
    rows = np.flatnonzero(np.random.default_rng(0).random(len(truth)) * units < weights)
    return rows, np.maximum(weights[rows], units[rows])
