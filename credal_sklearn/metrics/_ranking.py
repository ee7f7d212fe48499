"""Predictions in order of rising uncertainty, with equal scores as one group."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.validation import as_column, as_labels, check_same_kind, check_weights
from .._typing import Bools, Floats, Labels


class Ranking(NamedTuple):
    """For each distinct score, in rising order, the weight of its rows and errors."""

    thresholds: Floats
    rows: Floats
    errors: Floats


def check_lengths(**arrays: Labels) -> None:
    """Require arrays of one length, and not empty."""
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        listed = ", ".join(f"{name} has {n}" for name, n in lengths.items())
        raise ValueError(
            "Found empty input or inconsistent numbers of samples; the lengths must "
            f"be equal and positive, but {listed}."
        )


def rank(wrong: Bools, scores: Floats, weights: Floats) -> Ranking:
    """Group rows by their score; rows of weight 0 do not exist."""
    used = weights > 0
    thresholds, group = np.unique(scores[used], return_inverse=True)
    errors = np.bincount(group, (weights * wrong)[used])
    return Ranking(thresholds, np.bincount(group, weights[used]), errors)


def rank_predictions(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    sample_weight: ArrayLike | None,
) -> Ranking:
    """Check a metric's arguments and `rank` them, the lightest row weighing 1."""
    truth, predicted = as_labels(y_true, "y_true"), as_labels(y_pred, "y_pred")
    scores = as_column(uncertainty, "uncertainty", float)
    check_lengths(y_true=truth, y_pred=predicted, uncertainty=scores)
    check_same_kind(truth, "y_true", predicted, "y_pred")
    if np.isnan(scores).any():
        raise ValueError("uncertainty contains NaN, which has no rank.")
    mark = "abstain" if predicted.dtype.kind in "OU" else -1
    times = predicted.dtype.kind in "mM"  # An array of times cannot hold that mark.
    if not times and (predicted == mark).any() and not (truth == mark).any():
        warnings.warn(
            f"y_pred holds {mark!r}, which is not in y_true and counts as an error. If "
            "it marks abstentions, pass the labels of the model's estimator_ instead.",
            UserWarning,
            stacklevel=3,
        )
    weights = check_weights(sample_weight, len(truth))
    unit = max(weights[weights > 0].min(), 1e-12 * weights.max())
    return rank(truth != predicted, scores, weights / unit)
