"""A finite population of logged rows, on which every promise can be checked exactly."""

import numpy as np
from scipy.special import softmax

from credal_sklearn import Predictions


def make_population(n_rows=6000, classes=(0, 1, 2), segments=False, decimals=9):
    """Overconfident predictions, of which the last class is rare, and the truth."""
    rng = np.random.default_rng(0)
    north = rng.random(n_rows) < 0.4
    logits = rng.normal(size=(n_rows, 3)) * np.where(north, 1.5, 3)[:, None] - [
        0,
        0,
        2.5,
    ]
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    predictions = Predictions.from_proba(
        softmax(1.5 * logits, axis=1).round(decimals),
        classes,
        segments=np.where(north, "north", "south") if segments else None,
    )
    return predictions, np.asarray(classes)[truth]


def calibrations(policy, predictions, y, n_rows, n_times):
    """The policy's decisions on the population, after each of several samples."""
    for rows in np.random.default_rng(1).integers(len(y), size=(n_times, n_rows)):
        yield policy.fit(predictions[rows], y[rows]).decide(predictions)
