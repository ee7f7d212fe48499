from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from credal_sklearn import measures
from credal_sklearn.sets import EnsembleCredalSet, ProbabilityIntervals
from tests.reference import Hull


def total(a, b):
    return measures.total_predictive(ProbabilityIntervals.from_binary(a, b))


def test_total_predictive(rng):
    a, b = np.sort(rng.random((2, 500)), axis=0)
    assert_allclose(total([0, 1, 0], [0, 1, 1]), [0, 0, 1])
    assert_allclose(total(a, b), total(1 - b, 1 - a))
    widening = rng.random(500) * np.minimum(a, 1 - b)
    assert_allclose(total(a - widening, b + widening), total(a, b) + widening)
    shift = rng.random(500) * (0.5 - a)
    assert_allclose(total(a + shift, a + shift), total(a, a) + np.abs(shift))


def test_two_class_formulas(rng):
    a, b = np.sort(rng.random((2, 500)), axis=0)
    credal = ProbabilityIntervals.from_binary(a, b)
    expected = np.minimum(1 - a, b), np.minimum(a, 1 - b), b - a
    assert_allclose(measures.decompose(credal), expected)
    assert_allclose(measures.dominance(credal), np.maximum(a / (1 - a), (1 - b) / b))

    # A class that is impossible changes nothing: the extension agrees with the paper.
    bounds = (np.pad(ends, [(0, 0), (0, 1)]) for ends in (credal.lower, credal.upper))
    assert_allclose(measures.decompose(ProbabilityIntervals(*bounds)), expected)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize(
    "name",
    [
        "total_predictive",
        "epistemic_predictive",
        "upper_entropy",
        "generalized_hartley",
    ],
)
def test_range_and_monotonicity(name, n_classes, rng):
    probas = rng.dirichlet(np.full(n_classes, 0.5), (100, 6))
    nested = [EnsembleCredalSet(probas, delta=d) for d in (1, 1.5, 3, np.inf)]
    nested.append(ProbabilityIntervals(nested[-1].lower, nested[-1].upper))
    values = np.array([getattr(measures, name)(credal) for credal in nested])
    assert np.diff(values, axis=0).min() > -1e-6
    assert values.min() >= 0
    assert values.max() <= (1 if "predictive" in name else np.log2(n_classes)) + 1e-12


@pytest.mark.parametrize("n_classes", [2, 4])
def test_single_distributions(n_classes, rng):
    points = rng.dirichlet(np.ones(n_classes), 50)
    for credal in (
        ProbabilityIntervals(points, points),
        EnsembleCredalSet(points[:, None]),
    ):
        assert_allclose(measures.upper_entropy(credal), measures.entropy(credal))
        assert_allclose(measures.lower_entropy(credal), measures.entropy(credal))
        assert not measures.generalized_hartley(credal).any()


def joint_and_marginals(measure, joint):
    """A measure of the hull of (n, V, A, B) points, and the sum over its marginals."""
    parts = joint.reshape(*joint.shape[:2], -1), joint.sum(axis=3), joint.sum(axis=2)
    whole, first, second = (measure(Hull(points)) for points in parts)
    return whole, first + second


def test_upper_entropy_is_subadditive(rng):
    joint = rng.dirichlet(np.ones(6), (100, 4)).reshape(100, 4, 2, 3)
    whole, parts = joint_and_marginals(measures.upper_entropy, joint)
    assert (whole <= parts + 1e-6).all()


def test_hartley_is_subadditive_on_belief_functions(rng):
    # Three masses, each free to move among three random outcomes.
    masses, outcomes = rng.dirichlet(np.ones(3), 50), rng.integers(6, size=(50, 3, 3))
    choices = np.array(list(product(range(3), repeat=3)))
    placed = np.eye(6)[outcomes[:, range(3), choices]]
    joint = np.einsum("nm,nvmk->nvk", masses, placed).reshape(50, 27, 2, 3)
    whole, parts = joint_and_marginals(measures.generalized_hartley, joint)
    assert (whole <= parts + 1e-9).all()


def test_hartley_is_not_subadditive_on_every_set():
    # Two fair coins whose dependence is unknown.
    joint = np.array([[np.eye(2), 1 - np.eye(2)]]) / 2
    whole, parts = joint_and_marginals(measures.generalized_hartley, joint)
    assert_allclose([whole, parts], [[4 - 2 * np.log2(3)], [0]])
