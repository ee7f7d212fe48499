"""The posterior of a logistic model: its mode, its curvature and its exact cuts.

A model's parameters are a matrix of shape (K - 1, d + 1). Row k gives the log-odds of
class k + 1 against class 0, and the last column holds the intercepts. Fixing class 0
removes the direction in which a softmax does not change.

Such a feature is collinear with the intercept to within rounding, which would pass for
evidence. The intercept has no prior, so moving the origin changes nothing else.
"""

import warnings
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import safe_sparse_dot

from .._utils.typing import Data, Floats, Ints

_MAX_STEPS = 500


class LogisticObjective:
    """Minus the log of prior times likelihood, as a function of flat parameters."""

    def __init__(self, X: Data, y: Ints, weights: Floats, C: float) -> None:
        ones = np.ones((len(y), 1))
        self.design = (
            sparse.csr_array(sparse.hstack([X, ones]))
            if sparse.issparse(X)
            else np.hstack([X, ones])
        )
        self.y, self.weights = y, weights
        n_free = int(y.max())
        self.shape = (n_free, X.shape[1] + 1)
        # scikit-learn penalises one vector for two classes, and otherwise all K,
        # which then sum to zero.
        self.coupling = (np.eye(n_free) - (n_free > 1) / (n_free + 1)) / C

    def loss(self, theta: Floats) -> float:
        slopes = theta.reshape(self.shape)[:, :-1]
        log_likelihood = self._log_proba(theta)[self.y, np.arange(len(self.y))]
        penalty = np.vdot(slopes, self.coupling @ slopes) / 2
        return float(penalty - self.weights @ log_likelihood)

    def derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the gradient, of shape (p,), and the Hessian, of shape (p, p)."""
        n_free, width = self.shape
        log_proba = self._log_proba(theta)[1:]
        # On separable data, 1 - proba would round to 0.
        proba, rest = np.exp(log_proba), -np.expm1(log_proba)
        residuals = np.where(self.y == 1 + np.arange(n_free)[:, None], -rest, proba)
        gradient = (self.weights * residuals) @ self.design
        gradient[:, :-1] += self.coupling @ theta.reshape(self.shape)[:, :-1]

        hessian = np.empty((n_free, width, n_free, width))
        slopes = np.arange(width - 1)
        for j, k in combinations_with_replacement(range(n_free), 2):
            curvature = self.weights * proba[j] * (rest[j] if j == k else -proba[k])
            block = safe_sparse_dot(
                self.design.T * curvature, self.design, dense_output=True
            )
            block[slopes, slopes] += self.coupling[j, k]
            hessian[j, :, k] = hessian[k, :, j] = block
        return gradient.ravel(), hessian.reshape(theta.size, theta.size)

    def _log_proba(self, theta: Floats) -> Floats:
        """Return an array of shape (K, n), accurate even very close to 0."""
        logits = np.zeros((self.shape[0] + 1, len(self.y)))
        logits[1:] = theta.reshape(self.shape) @ self.design.T
        logits -= logits.max(axis=0)
        return logits - np.logaddexp.reduce(logits, axis=0)


def minimize(
    objective: LogisticObjective, theta: Floats, pinned: Floats | None = None
) -> tuple[Floats, float, Floats, Floats]:
    """Run Newton's method; return the minimiser and the loss, gradient and Hessian.

    With ``pinned``, the search keeps ``pinned @ theta`` at its starting value.
    """
    loss, done = objective.loss(theta), False
    for _ in range(_MAX_STEPS):
        gradient, hessian = objective.derivatives(theta)
        if done:
            break
        step = -_solve(hessian, gradient)
        if pinned is not None:
            direction = _solve(hessian, pinned)
            step -= direction * (pinned @ step) / (pinned @ direction)
        gain = -gradient @ step
        # Convergence is quadratic, so one more full step reaches rounding error.
        done = bool(gain <= 1e-12 * loss)
        for length in 0.5 ** np.arange(60):
            trial = objective.loss(theta + length * step)
            if done or trial < loss - 1e-4 * length * gain:
                theta, loss = theta + length * step, trial
                break
        else:  # Rounding error hides any further progress.
            break
    else:
        _warn("The search for the most possible coefficients did not converge")
    return theta, loss, gradient, hessian


def pair_roots(hessian: Floats, shape: tuple[int, int]) -> Floats:
    """Factor the variance of the log-odds between each pair of classes.

    The result has shape (K (K - 1) / 2, d + 1, d + 1), in the order of
    ``combinations``. For a row x that ends in 1, a pair's log-odds has the variance
    ``|x @ root|²``; unlike ``x @ V @ x``, that cannot cancel on collinear data.
    """
    spread = solve_triangular(_cholesky(hessian), np.eye(len(hessian)), lower=True)
    blocks = [np.zeros(1), *np.hsplit(spread, shape[0])]
    differences = (second - first for first, second in combinations(blocks, 2))
    return np.array([np.transpose(np.linalg.qr(d, mode="r")) for d in differences])


@np.errstate(all="ignore")  # An overflow ends in the warning below.
def profile_reach(
    objective: LogisticObjective, mode: Floats, row: Floats, drop: float, toward: Floats
) -> float:
    """Find how far ``row @ theta`` can rise above its value at the mode.

    The loss may rise by ``drop``. Its least value at each ``row @ theta``, the profile,
    is convex, so Newton's method applies to it too. ``toward`` is the Gaussian
    approximation's answer, as a move from the mode.
    """
    if drop == 0:
        return 0.0
    level = objective.loss(mode) + drop
    theta, move = mode, toward
    for _ in range(_MAX_STEPS):
        # Far outside the cut the loss is nearly piecewise linear, and Newton stalls.
        while objective.loss(theta + move) > level + 3 * drop + 1e-12 * level:
            move = move / 2
        theta, loss, gradient, hessian = minimize(objective, theta + move, row)
        direction = _solve(hessian, row)
        # At a pinned minimum the gradient is the profile's slope times the row.
        move = direction * (level - loss) / (gradient @ direction)
        if not np.isfinite(move).all():
            break
        if abs(level - loss) <= 1e-5 * drop + 1e-12 * level:
            return max(0.0, float(row @ (theta + move - mode)))
    _warn("The search for an end of a profile interval failed, so it is unbounded")
    return np.inf


def _cholesky(hessian: Floats) -> Floats:
    # Collinear features under a weak prior leave the Hessian singular to rounding.
    return cholesky(hessian + np.diag(1e-13 * hessian.diagonal() + 1e-300), lower=True)


def _solve(hessian: Floats, vector: Floats) -> Floats:
    return cho_solve((_cholesky(hessian), True), vector, check_finite=False)


def _warn(problem: str) -> None:
    warnings.warn(
        f"{problem}. Scale the features, or lower C.",
        ConvergenceWarning,
        stacklevel=2,
    )


def find_origin(X: Data) -> Floats:
    """Give the mean of each feature that is far from 0, and 0 for the others."""
    moments = StandardScaler(with_mean=False).fit(X)
    return np.where(
        np.abs(moments.mean_) > 100 * np.sqrt(moments.var_), moments.mean_, 0
    )


def recenter(X: Data, origin: Floats) -> Data:
    """Subtract the origin from X, and keep it sparse if it is."""
    if not origin.any():
        return X
    if not sparse.issparse(X):
        return X - origin
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return sparse.csr_array(X) - ones @ sparse.csr_array(origin[None])


def restore_origin(
    mode: Floats, hessian: Floats, origin: Floats
) -> tuple[Floats, Floats]:
    """Express the (K - 1, d + 1) parameters, and their Hessian, for X as it was."""
    theta = mode.reshape(-1, len(origin) + 1).copy()
    theta[:, -1] -= theta[:, :-1] @ origin
    blocks = hessian.reshape(2 * theta.shape).copy()
    blocks[..., :-1] += blocks[..., -1:] * origin
    blocks[:, :-1] += blocks[:, -1:] * origin[:, None, None]
    return theta, blocks.reshape(hessian.shape)
