"""How the error falls as uncertain rows are rejected: curves and their areas."""

import warnings
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from .._utils.typing import Bools, Floats, Labels
from .._utils.validation import as_column, as_labels, check_same_kind, check_weights

Curve: TypeAlias = tuple[Floats, Floats, Floats]


class Ranking(NamedTuple):
    """For each distinct score, in rising order, the weight of its rows and errors."""

    thresholds: Floats
    rows: Floats
    errors: Floats


def check_lengths(**arrays: Labels) -> None:
    """Raise a ValueError unless the arrays have the same, positive length."""
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        listed = ", ".join(f"{name} has {n}" for name, n in lengths.items())
        raise ValueError(
            "Found empty input or inconsistent numbers of samples; the lengths must "
            f"be equal and positive, but {listed}."
        )


def rank(wrong: Bools, scores: Floats, weights: Floats) -> Ranking:
    """Group rows by their score, leaving out the rows of weight 0."""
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
    """Validate a metric's arguments, and group the rows by score with `rank`."""
    truth, predicted = as_labels(y_true, "y_true"), as_labels(y_pred, "y_pred")
    scores = as_column(uncertainty, "uncertainty", float)
    check_lengths(y_true=truth, y_pred=predicted, uncertainty=scores)
    check_same_kind(truth, "y_true", predicted, "y_pred")
    if np.isnan(scores).any():
        raise ValueError("uncertainty contains NaN, which has no rank.")
    mark = "abstain" if predicted.dtype.kind in "OU" else -1
    are_times = predicted.dtype.kind in "mM"  # Times cannot be compared with the mark.
    if not are_times and (predicted == mark).any() and not (truth == mark).any():
        warnings.warn(
            f"y_pred holds {mark!r}, which is not in y_true and counts as an error. If "
            "it marks abstentions, pass model.decide(X).labels instead.",
            UserWarning,
            stacklevel=3,
        )
    weights = check_weights(sample_weight, len(truth))
    # The areas average over whole rows, so scale the lightest weight to one row. The
    # floor keeps the sums precise when the weights span many orders of magnitude.
    unit = max(weights[weights > 0].min(), 1e-12 * weights.max())
    return rank(truth != predicted, scores, weights / unit)


def risk_coverage_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> Curve:
    """Compute the error on accepted rows at each threshold of the uncertainty.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        A class for every row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain. Rows with equal scores share their mean error.
    sample_weight : array-like of shape (n_rows,), default=None
        A row counts as many times as it outweighs the lightest one.

    Returns
    -------
    coverage : ndarray of shape (n_distinct_scores,)
        The share of rows with ``uncertainty <= threshold``, rising to 1.
    risk : ndarray of shape (n_distinct_scores,)
        The share of those that are wrong.
    thresholds : ndarray of shape (n_distinct_scores,)
        The distinct scores, rising.

    See Also
    --------
    aurc : The area under it.
    credal_sklearn.plot.RiskCoverageDisplay : Draws it.

    Examples
    --------
    >>> from credal_sklearn.metrics import risk_coverage_curve
    >>> risk_coverage_curve([0, 1, 1, 0], [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.4])
    (array([0.75, 1.  ]), array([0.  , 0.25]), array([0.1, 0.4]))
    """
    thresholds, rows, errors = rank_predictions(
        y_true, y_pred, uncertainty, sample_weight
    )
    accepted = rows.cumsum()
    return accepted / accepted[-1], errors.cumsum() / accepted, thresholds


def accuracy_rejection_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> Curve:
    """Compute the accuracy on accepted rows at each threshold of the uncertainty.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        A class for every row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain. Rows with equal scores share their mean error.
    sample_weight : array-like of shape (n_rows,), default=None
        A row counts as many times as it outweighs the lightest one.

    Returns
    -------
    rejection : ndarray of shape (n_distinct_scores,)
        The share of rows with ``uncertainty > threshold``, rising from 0.
    accuracy : ndarray of shape (n_distinct_scores,)
        The accuracy on the others.
    thresholds : ndarray of shape (n_distinct_scores,)
        The distinct scores, falling.

    See Also
    --------
    accuracy_rejection_auc : The area under it.
    credal_sklearn.plot.AccuracyRejectionDisplay : Draws it.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from credal_sklearn.metrics import accuracy_rejection_curve
    >>> accuracy_rejection_curve([0, 1, 1, 0], [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.4])
    (array([0.  , 0.25]), array([0.75, 1.  ]), array([0.4, 0.1]))
    """
    coverage, risk, thresholds = risk_coverage_curve(
        y_true, y_pred, uncertainty, sample_weight=sample_weight
    )
    return 1 - coverage[::-1], 1 - risk[::-1], thresholds[::-1]


def aurc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the risk-coverage curve; lower is better.

    It is the error rate among the k most certain of n rows, averaged over k.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        A class for every row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain. Rows with equal scores share their mean error.
    sample_weight : array-like of shape (n_rows,), default=None
        A row counts as many times as it outweighs the lightest one.

    Returns
    -------
    float
        Between 0 and 1.

    See Also
    --------
    risk_coverage_curve : The curve.
    augrc : An area that a few confident errors do not dominate.

    Examples
    --------
    >>> from credal_sklearn.metrics import aurc
    >>> aurc([0, 1, 1, 0], [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.4])
    0.0625
    """
    _, rows, errors = rank_predictions(y_true, y_pred, uncertainty, sample_weight)
    rows_before, errors_before = rows.cumsum() - rows, errors.cumsum() - errors
    # The sum of (errors_before + j * rate) / (rows_before + j) over a group's rows j.
    harmonic = digamma(rows_before + rows + 1) - digamma(rows_before + 1)
    sums = errors + (errors_before - rows_before * errors / rows) * harmonic
    return float(np.clip(sums.sum() / rows.sum(), 0, 1).round(15))


def accuracy_rejection_auc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the accuracy-rejection curve; higher is better.

    It is 1 - `aurc`.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        A class for every row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain. Rows with equal scores share their mean error.
    sample_weight : array-like of shape (n_rows,), default=None
        A row counts as many times as it outweighs the lightest one.

    Returns
    -------
    float
        Between 0 and 1.

    See Also
    --------
    accuracy_rejection_curve : The curve.

    Examples
    --------
    >>> from credal_sklearn.metrics import accuracy_rejection_auc
    >>> accuracy_rejection_auc([0, 1, 1, 0], [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.4])
    0.9375
    """
    return 1 - aurc(y_true, y_pred, uncertainty, sample_weight=sample_weight)


def augrc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the generalised risk-coverage curve; lower is better.

    It is the number of errors among the k most certain of n rows, divided by n and
    averaged over k. Unlike `aurc`, the few most certain rows do not dominate it.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        A class for every row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain. Rows with equal scores share their mean error.
    sample_weight : array-like of shape (n_rows,), default=None
        A row counts as many times as it outweighs the lightest one.

    Returns
    -------
    float
        Between 0 and the error rate on all rows.

    See Also
    --------
    aurc : Weighs the most certain rows most.

    Examples
    --------
    >>> from credal_sklearn.metrics import augrc
    >>> augrc([0, 1, 1, 0], [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.4])
    0.0625
    """
    _, rows, errors = rank_predictions(y_true, y_pred, uncertainty, sample_weight)
    # The sum of errors_before + j * rate over a group's rows j.
    sums = rows * (errors.cumsum() - errors) + errors * (rows + 1) / 2
    return float(sums.sum() / rows.sum() ** 2)
