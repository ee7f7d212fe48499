"""Slow, obvious versions of the mathematics, and random sets to try them on."""

from itertools import combinations, permutations

import numpy as np
from scipy.optimize import minimize
from scipy.stats import entropy

from credal_sklearn.sets import CredalSet, EnsembleCredalSet, ProbabilityIntervals
from credal_sklearn.sets._derived import WidenedCredalSet


class Hull(CredalSet):
    """A user's own kind of set: the convex hull of (n, V, K) points."""

    def __init__(self, points):
        self.points = np.asarray(points, dtype=float)
        super().__init__(len(self.points), self.points.shape[2])

    def minimizer(self, f):
        best = np.einsum("nvk,nk->nv", self.points, f).argmin(axis=1)
        return self.points[np.arange(len(self)), best]


def box_vertices(lower, upper):
    """The vertices of {lower <= x <= upper, sum(x) = 1}: fill up in every order."""
    vertices = set()
    for order in permutations(range(len(lower))):
        point = np.array(lower, dtype=float)
        for k in order:
            point[k] += max(min(upper[k] - lower[k], 1 - point.sum()), 0)
        vertices.add(tuple(np.where(point < 1e-14, 0, point.round(15))))
    return np.array(sorted(vertices))


def random_probas(rng, shape, zeros):
    probas = rng.dirichlet(np.full(shape[-1], 0.7), shape[:-1])
    if zeros:
        probas[(probas < 0.25) & (probas < probas.max(axis=-1, keepdims=True))] = 0
    return probas / probas.sum(axis=-1, keepdims=True)


KINDS = ["delta=1", "delta=1.3", "delta=2", "delta=7", "delta=inf"]
KINDS += ["intervals", "hull", "widened"]


def random_sets(kind, n_classes, zeros=False, n_rows=12, seed=0):
    """A batch of sets, and for each row points whose convex hull is that set."""
    rng = np.random.default_rng(seed)
    n_members = 5
    probas = random_probas(rng, (n_rows, n_members, n_classes), zeros)
    if kind == "hull":
        return Hull(probas), list(probas)
    if kind == "intervals":
        lower, upper = probas[:, :2].min(axis=1), probas[:, :3].max(axis=1)
        points = [box_vertices(*bounds) for bounds in zip(lower, upper, strict=True)]
        return ProbabilityIntervals(lower, upper), points
    if kind == "widened":
        credal, points = random_sets("delta=2", n_classes, zeros, n_rows, seed)
        shares = rng.random(n_rows) * (np.arange(n_rows) % 3 > 0)
        mixed = [
            np.vstack([(1 - share) * p + share * unit for unit in np.eye(n_classes)])
            for p, share in zip(points, shares, strict=True)
        ]
        return WidenedCredalSet(credal, shares), mixed
    delta = float(kind.removeprefix("delta="))
    likelihoods = rng.uniform(0.1, 1, n_members)
    limits = np.full((n_members, 2), [1 / delta, delta]) / n_members
    weights = box_vertices(*limits.T) * likelihoods
    weights /= weights.sum(axis=1, keepdims=True)
    return EnsembleCredalSet(probas, likelihoods, delta), list(weights @ probas)


def gamma(points, first, second):
    return min((q[first] / q[second] for q in points if q[second]), default=np.inf)


def predictive(points):
    """Dominance, total and aleatoric uncertainty, straight from their definitions."""
    classes = range(points.shape[1])
    table = np.array([[gamma(points, y, z) for z in classes] for y in classes])
    with np.errstate(divide="ignore"):
        worst, best = (
            max(min(ratios[y, z] for z in classes if z != y) for y in classes)
            for ratios in (table, 1 / table.T)
        )
    return worst, 1 / (1 + worst), 1 / (1 + best)


def upper_entropy(points):
    points = np.unique(points.round(14), axis=0)

    def loss(weights):
        logs = np.log2(np.maximum(weights @ points, 1e-300))
        return weights @ points @ logs, points @ logs

    result = minimize(
        loss,
        np.full(len(points), 1 / len(points)),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(points),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    return entropy(result.x @ points, base=2)


def lower_entropy(points):
    return entropy(points, base=2, axis=1).min()


def hartley(points):
    classes = range(points.shape[1])
    subsets = [s for size in classes for s in combinations(classes, size + 1)]
    masses = {}
    for subset in subsets:
        inside = sum(mass for other, mass in masses.items() if set(other) < set(subset))
        masses[subset] = points[:, subset].sum(axis=1).min() - inside
    return sum(mass * np.log2(len(subset)) for subset, mass in masses.items())
