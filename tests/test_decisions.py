import numpy as np
import pytest
from numpy.testing import assert_array_equal

from credal_sklearn.decisions import interval_dominance, maximality, maximin
from credal_sklearn.sets import ProbabilityIntervals
from tests import reference

RULES = [maximality, interval_dominance, maximin]


def decide_slowly(points, cost):
    costs = points @ cost  # for each vertex and prediction
    worst, best = costs.max(axis=0), costs.min(axis=0)
    is_cheaper = (costs[:, :, None] < costs[:, None, :] - 1e-12).all(axis=0)
    limit = worst.min() + 1e-12
    return ~is_cheaper.any(axis=0), best <= limit, worst <= limit


@pytest.mark.parametrize("with_cost", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("kind", reference.KINDS)
def test_against_vertex_enumeration(kind, n_classes, with_cost, rng):
    credal, points = reference.random_sets(kind, n_classes, n_rows=30)
    errors = 1 - np.eye(n_classes)
    cost = errors * rng.uniform(1, 4, errors.shape) if with_cost else None
    expected = [decide_slowly(p, cost if with_cost else errors) for p in points]
    for rule, sets in zip(RULES, zip(*expected, strict=True), strict=True):
        assert_array_equal(rule(credal, cost), sets)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("cost", [None, 1e-20 * (1 - np.eye(3))])
def test_ties_and_impossible_classes(rule, cost):
    points = [[0.5, 0.5, 0], [0, 1, 0]]
    kept = rule(ProbabilityIntervals(points, points), cost)
    assert_array_equal(kept, np.array(points) > 0)


@pytest.mark.parametrize("rule", RULES)
def test_bad_costs_are_named(rule):
    credal = ProbabilityIntervals.from_binary(0, 1)
    with pytest.raises(ValueError, match=r"cost must have shape \(2, 2\)"):
        rule(credal, [1, 2])
    with pytest.raises(ValueError, match="cost contains NaN"):
        rule(credal, [[0, np.nan], [1, 0]])


@pytest.mark.parametrize("rule", RULES)
def test_a_huge_cost_makes_no_ties_elsewhere(rule):
    credal = ProbabilityIntervals([[0.9, 0.1, 0]], [[0.9, 0.1, 0]])
    kept = rule(credal, [[0, 1, 1e15], [1, 0, 1e15], [1, 1, 0]])
    assert_array_equal(kept, [[True, False, False]])


def test_equal_costs_are_no_costs():
    credal = reference.Hull([[[0.6, 0.4, 0], [0, 0, 1]]])
    for cost in (None, 5 * (1 - np.eye(3))):
        assert_array_equal(maximality(credal, cost), [[True, False, True]])
