"""A logistic regression for errors, whose prior is the classifier's own margin."""

from typing import TypeAlias, TypedDict

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .._numeric.arrays import dot
from .._typing import Bools, Floats, Ints

# Rows that were predicted without being trained on, their predicted columns, and the
# features of their votes.
HeldOutVotes: TypeAlias = tuple[Ints, Ints, Floats]

# Prior precisions: of the standardised coefficients, and of the shared intercept.
_PENALTY = 2.0
_INTERCEPT_PENALTY = 0.3
# In place of the first, for a margin that has itself been fitted to held-out rows.
_FIRM_PENALTY = 100.0


class ErrorModel(TypedDict):
    """The regression, as it is stored in a fitted scorer."""

    coef: Floats  # (features,)
    intercepts: Floats  # (K,), one for each predicted class


def against_rival(scores: Floats, columns: Ints) -> tuple[Floats, Floats]:
    """Each row's score in the given column, and its greatest in any other."""
    is_own = np.arange(scores.shape[1]) == columns[:, None]
    return scores[is_own], scores.max(axis=1, where=~is_own, initial=-1.0)


def describe(columns: Ints, votes: Floats, opinions: Floats) -> Floats:
    """Join the votes' features to the margins of (n, opinions, K) class scores."""
    pairs = (against_rival(scores, columns) for scores in opinions.transpose(1, 0, 2))
    return np.column_stack([votes, *(own - rival for own, rival in pairs)])


def fit_error_model(
    features: Floats,
    columns: Ints,
    wrong: Bools,
    weights: Floats,
    n_classes: int,
    is_firm: bool = False,
) -> ErrorModel:
    """Fit the log-odds of an error, as a correction to minus the first feature.

    That feature is a log-margin. ``LogisticRegression`` can neither shrink toward it
    nor be fitted when there are no errors.
    """
    # Weights say which rows matter, not how many there are.
    weights = weights * np.count_nonzero(weights) / (weights.sum() or 1)
    mean, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
    standard = (features - mean) / scale
    penalties = np.full(
        1 + n_classes + len(mean), _FIRM_PENALTY if is_firm else _PENALTY
    )
    penalties[0] = _INTERCEPT_PENALTY

    def loss(theta: Floats) -> tuple[float, Floats]:
        shared, by_class, coef = np.split(theta, [1, 1 + n_classes])
        logits = shared + by_class[columns] + standard @ coef - features[:, 0]
        residuals = weights * (expit(logits) - wrong)
        sums = np.bincount(columns, residuals, n_classes)
        gradient = np.concatenate([[sums.sum()], sums, residuals @ standard])
        value = weights @ (np.logaddexp(0, logits) - wrong * logits)
        return value + penalties @ theta**2 / 2, gradient + penalties * theta

    start = np.zeros(len(penalties))
    theta = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-13).x
    shared, by_class, coef = np.split(theta, [1, 1 + n_classes])
    coef = coef / scale
    intercepts = shared + by_class - mean @ coef
    coef[0] -= 1
    return ErrorModel(coef=coef, intercepts=intercepts)


def error_probability(model: ErrorModel, features: Floats, columns: Ints) -> Floats:
    """Apply the regression."""
    return expit(dot(features, model["coef"]) + model["intercepts"][columns])
