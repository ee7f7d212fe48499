"""The logarithmic pool of the members' probabilities, and how far it is known."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..._utils.arrays import blocks, dot
from ..._utils.typing import Bools, Floats, Ints
from ...sets import CredalSet
from ...sets._intervals import BinaryLogOddsIntervals, PooledLogOddsIntervals

# Added to each probability, over the number of classes, so that no member has a veto.
_FLOOR = 0.005
# Members' last bits depend on the batch and the processor. Rounding to this keeps equal
# rows tied, and so on one side of a threshold.
_STEP = 2.0**-20
# The prior's precisions: of the weights around their mean, of their sum around 1, and
# of the biases. The second keeps the pool finite when no member errs.
_SPREAD_PRECISION = 10.0
_SUM_PRECISION = 5.0
_BIAS_PRECISION = 20.0


def log_scores(proba: Floats) -> Floats:
    """Turn a member's (n, K) probabilities into the scores that are pooled."""
    return np.rint(np.log(proba + _FLOOR / proba.shape[1]) / _STEP) * _STEP


def fit_pool(
    scores: Floats, truth: Ints, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fit the best pool of (n, K, M) held-out scores, and its Gaussian spread.

    That is M weights, K biases, and the covariance of the positive weights and biases.
    """
    counts = np.bincount(truth, weights, scores.shape[1]) + 1
    informed = _is_informed(scores, truth, weights)
    scores = scores if informed.all() else np.ascontiguousarray(scores[..., informed])
    n_rows, n_classes, n_members = scores.shape
    rows, flat = np.arange(n_rows), scores.reshape(n_rows * n_classes, n_members)
    prior_mode, precision = _prior(n_members, counts / counts.sum())

    def loss(theta: Floats) -> tuple[float, Floats]:
        logits = (flat @ theta[:n_members]).reshape(n_rows, -1) + theta[n_members:]
        logs = log_softmax(logits, axis=1)
        residuals = np.exp(logs)
        residuals[rows, truth] -= 1
        residuals *= weights[:, None]
        pull = precision @ (theta - prior_mode)
        value = pull @ (theta - prior_mode) / 2 - weights @ logs[rows, truth]
        return value, pull + np.r_[residuals.ravel() @ flat, residuals.sum(axis=0)]

    bounds = [(0, None)] * n_members + [(None, None)] * n_classes
    options = {"ftol": 1e-14, "gtol": 1e-7, "maxcor": 30}
    theta = minimize(loss, prior_mode, jac=True, bounds=bounds, options=options).x
    member_weights, biases = np.split(theta, [n_members])
    hessian = precision + _information(scores, member_weights, biases, weights)
    free = np.r_[member_weights > 0, np.ones(n_classes, dtype=bool)]
    all_weights = np.zeros(len(informed))
    all_weights[informed] = member_weights
    return all_weights, biases, np.linalg.inv(hessian[np.ix_(free, free)])


def pool_logits(scores: Floats, weights: Floats, biases: Floats) -> Floats:
    """Compute the (n, K) logits from the scores of the members of positive weight."""
    return dot(scores, weights[weights > 0]) + biases


def pool_sets(
    logits: Floats, scores: Floats, covariance: Floats, alpha: float
) -> CredalSet:
    """Collect the predictions of all pools of possibility ``alpha`` or more."""
    shape = -2 * np.log(alpha) * covariance
    if logits.shape[1] > 2:
        return PooledLogOddsIntervals(logits, scores, shape)
    gaps = np.column_stack(
        [scores[:, 1] - scores[:, 0], np.tile([-1, 1], (len(logits), 1))]
    )
    radius = np.sqrt(np.maximum(dot(dot(gaps[:, None], shape), gaps), 0))
    middle = logits[:, 1] - logits[:, 0]
    return BinaryLogOddsIntervals(middle - radius, middle, middle + radius)


def _is_informed(scores: Floats, truth: Ints, weights: Floats) -> Bools:
    """Tell if each member favours the true classes by a standard error over chance.

    The data could hardly object to a weight for one that says nothing.
    """
    shares = np.bincount(truth, weights, scores.shape[1]) / weights.sum()
    usual = np.tensordot(weights, scores, 1) / weights.sum()
    leads = scores[np.arange(len(truth)), truth] - usual[truth]
    leads -= shares @ scores - shares @ usual
    return weights @ leads > np.sqrt(weights**2 @ leads**2) + 1e-9 * weights.sum()


def _prior(n_members: int, shares: Floats) -> tuple[Floats, Floats]:
    """Give the prior's mode and precision, for the weights and the biases.

    Each member knows the classes' shares, which should count once. So the biases are
    expected near (1 - the weights' sum) × the shares' logarithms.
    """
    logs, equal = np.log(shares) - np.log(shares).mean(), 1 / max(n_members, 1)
    precision = block_diag(
        _SPREAD_PRECISION * (np.eye(n_members) - equal) + _SUM_PRECISION,
        _BIAS_PRECISION * np.eye(len(shares)),
    )
    shear = np.eye(len(precision))
    shear[n_members:, :n_members] = logs[:, None]
    mode = np.r_[np.full(n_members, equal), logs * (n_members == 0)]
    return mode, shear.T @ precision @ shear


def _information(
    scores: Floats, member_weights: Floats, biases: Floats, weights: Floats
) -> Floats:
    """Compute the log-loss's Hessian: the covariance of scores and indicators."""
    n_rows, n_classes, n_members = scores.shape
    total = np.zeros((n_members + n_classes,) * 2)
    for rows in blocks(n_rows, n_classes * (n_members + 1)):
        proba = softmax(scores[rows] @ member_weights + biases, axis=1)
        mass = proba * weights[rows, None]
        centered = scores[rows] - proba[:, None, :] @ scores[rows]
        weighted = centered * mass[:, :, None]
        cross = weighted.sum(axis=0)
        total += np.block(
            [
                [np.tensordot(weighted, centered, ([0, 1], [0, 1])), cross.T],
                [cross, np.diag(mass.sum(axis=0)) - mass.T @ proba],
            ]
        )
    return total
