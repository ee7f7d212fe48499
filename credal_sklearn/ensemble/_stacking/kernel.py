"""A stack's kernel ridge regressions, tuned by leave-one-out."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state

from ..._utils.arrays import blocks, dot
from ..._utils.ridge import N_SCALING, fit_ridge, robust_scaling, squash, standardize
from ..._utils.typing import Floats, Labels, Seed
from ..._utils.validation import check_weights

# The most rows that choose a kernel's constants.
_N_PILOT = 700
_PENALTIES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# The sharpness, penalty and temperature where no row may be left out to choose them.
_UNTUNED = 1.0, 0.3, 6.0
_RELEVANCE_ROUNDS = 3


class Kernel(ClassifierMixin, BaseEstimator):
    """Ridge regression of the class indicators on Gaussian bumps at training rows.

    The bumps' sharpness, the penalty, and the temperature that turns scores into
    probabilities are chosen by leave-one-out, if ``tune``. With ``relevance``, each
    column is first stretched by how much a pilot regression depends on it.
    """

    def __init__(
        self,
        n_indicators: int = 0,
        *,
        n_landmarks: int = 2000,
        sharpnesses: tuple[float, ...] = (0.3, 1.0, 3.0, 10.0),
        relevance: bool = False,
        tune: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.n_indicators = n_indicators
        self.n_landmarks = n_landmarks
        self.sharpnesses = sharpnesses
        self.relevance = relevance
        self.tune = tune
        self.random_state = random_state

    def fit(self, X: Any, y: Labels, sample_weight: Floats | None = None) -> Self:
        self.fit_held_out(X, y, sample_weight)
        return self

    def fit_held_out(self, X: Any, y: Labels, sample_weight: Floats | None) -> Floats:
        """Fit, and give each row's leave-one-out probabilities."""
        self.classes_, truth = np.unique(y, return_inverse=True)
        weights = check_weights(sample_weight, len(y))
        weights = weights / weights.mean()
        targets = (truth[:, None] == np.arange(len(self.classes_))).astype(float)
        order = check_random_state(self.random_state).permutation(len(y))
        pilot = order[:_N_PILOT]

        self.scaling_ = robust_scaling(X[order[:N_SCALING]], self.n_indicators)
        self.stretch_ = np.ones(len(self.scaling_["columns"]))
        self.stretch_ /= _diameter(self._place(X[pilot]))
        for _ in range(_RELEVANCE_ROUNDS * self.relevance):
            self.stretch_ *= _relevance(self._place(X[pilot]), targets[pilot])
            self.stretch_ /= _diameter(self._place(X[pilot]))
        sharpness, penalty, self.temperature_ = _UNTUNED
        if self.tune:
            sharpness, penalty = _choose_constants(
                self._place(X[pilot]), targets[pilot], weights[pilot], self.sharpnesses
            )
        self.stretch_ *= np.sqrt(sharpness)
        self.landmarks_ = self._place(X[order[: self.n_landmarks]])

        def bases() -> Iterator[tuple[slice, Floats]]:
            for rows in blocks(len(y), 128):  # Long blocks keep the products fast.
                yield rows, _bumps(self._place(X[rows]), self.landmarks_)

        roughness = penalty * _bumps(self.landmarks_, self.landmarks_)
        # Landmarks that nearly coincide would make the equations singular.
        roughness.flat[:: len(roughness) + 1] += 1e-13 * len(y) * len(roughness) + 1e-9
        self.coef_, scores = fit_ridge(bases, targets, weights, roughness)
        if self.tune:
            self.temperature_, _ = _fit_temperature(scores, targets, weights)
        return softmax(self.temperature_ * scores, axis=1)

    def predict_proba(self, X: Any) -> Floats:
        scores = np.empty((X.shape[0], len(self.classes_)))
        for rows in blocks(len(scores), max(self.landmarks_.shape) // 2 + 1):
            bumps = _bumps(self._place(X[rows]), self.landmarks_)
            scores[rows] = bumps @ self.coef_[:-1] + self.coef_[-1]
        return softmax(self.temperature_ * scores, axis=1)

    def _place(self, X: Any) -> Floats:
        """Map rows to the space in which distances are measured."""
        scale = squash if self.relevance else standardize
        return scale(self.scaling_, X) * self.stretch_


def _diameter(points: Floats) -> float:
    """Compute the root of the mean squared distance between two rows."""
    return float(np.sqrt(2 * points.var(axis=0).sum())) or 1.0


def _squared_distances(points: Floats, others: Floats) -> Floats:
    """Do as ``euclidean_distances``, whose checks cost ten times the sums for a row."""
    distances = (-2 * points) @ others.T
    distances += dot(points, points)[:, None]
    distances += dot(others, others)
    return distances


def _bumps(points: Floats, landmarks: Floats) -> Floats:
    distances = _squared_distances(points, landmarks)
    # Products of still smaller numbers would be subnormal, and very slow.
    np.minimum(distances, 100, out=distances)
    return np.exp(np.negative(distances, out=distances), out=distances)


def _relevance(points: Floats, targets: Floats) -> Floats:
    """Rate each column by the root mean square slope of a Laplace-kernel regression."""
    # Ten classes tell enough, and each costs a product of matrices.
    targets = targets[:, np.argsort(-targets.sum(axis=0), kind="stable")[:10]]
    distances = np.sqrt(np.maximum(_squared_distances(points, points), 0))
    kernel = np.exp(-distances)
    factor = linalg.cho_factor(kernel + 0.1 * np.eye(len(points)))
    slopes = np.divide(kernel, distances, np.zeros_like(kernel), where=distances > 1e-5)
    squares = np.zeros(points.shape[1])
    for coef in linalg.cho_solve(factor, targets - targets.mean(axis=0)).T:
        gradients = (
            slopes @ (coef[:, None] * points) - (slopes @ coef)[:, None] * points
        )
        squares += (gradients**2).sum(axis=0)
    return np.sqrt(squares / squares.max()) if squares.any() else squares + 1


def _choose_constants(
    points: Floats, targets: Floats, weights: Floats, sharpnesses: tuple[float, ...]
) -> tuple[float, float]:
    """Choose the sharpness and penalty with the least leave-one-out log-loss."""
    distances, shares = _squared_distances(points, points), targets.mean(axis=0)
    losses = {}
    for sharpness in sharpnesses:
        kernel = np.exp(-np.clip(sharpness * distances, 0, 100))
        values, vectors = linalg.eigh(kernel, driver="evd")
        rotated, squares = vectors.T @ (targets - shares), vectors**2
        for penalty in _PENALTIES:
            inverse = 1 / (values[:, None] + penalty)
            scores = targets - vectors @ (inverse * rotated) / (squares @ inverse)
            _, losses[sharpness, penalty] = _fit_temperature(scores, targets, weights)
    return min(losses, key=losses.__getitem__)


def _fit_temperature(
    scores: Floats, targets: Floats, weights: Floats
) -> tuple[float, float]:
    """Find the factor on the scores with the least log-loss, and that loss."""
    gaps = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    own = dot(gaps.T, targets)

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        proba = np.exp(factor * own) / np.exp(factor * gaps).sum(axis=0)
        # The floor forgives a wrong label; the last term decides when none is wrong.
        return factor**2 / 200 - weights @ np.log(proba + 0.002)

    best = minimize_scalar(loss, bounds=(-1, 4.5), options={"xatol": 0.02})
    return float(np.exp(best.x)), float(best.fun)
