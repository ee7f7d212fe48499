from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from credal_sklearn import measures
from credal_sklearn.sets import EnsembleCredalSet, ProbabilityIntervals
from tests import reference


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", reference.KINDS)
def test_against_vertex_enumeration(kind, n_classes, zeros, rng):
    credal, points = reference.random_sets(kind, n_classes, zeros)
    assert_allclose(credal.lower, [p.min(axis=0) for p in points], rtol=0, atol=1e-12)
    assert_allclose(credal.upper, [p.max(axis=0) for p in points], rtol=0, atol=1e-12)
    assert (credal.lower <= credal.center).all()
    assert (credal.center <= credal.upper).all()
    assert_allclose(credal.center.sum(axis=1), 1)

    f = rng.normal(size=(len(credal), n_classes))
    means = [p @ row for p, row in zip(points, f, strict=True)]
    assert_allclose(credal.lower_expectation(f), [m.min() for m in means], atol=1e-12)
    assert_allclose(credal.upper_expectation(f), [m.max() for m in means], atol=1e-12)
    ratios = np.array([reference.gamma(p, 1, 0) for p in points])
    assert_allclose(credal.lower_ratio(1, 0), ratios, rtol=1e-10, atol=1e-12)
    assert_allclose(credal.lower_ratio(1, 0, 0.5), ratios.clip(0, 0.5), atol=1e-12)


def charnes_cooper(top, bottom, delta):
    """min (w·top) / (w·bottom) as a linear programme in scaled weights."""
    n = len(top)
    limits = [np.c_[np.eye(n), np.full(n, -delta / n)]]
    limits += [np.c_[-np.eye(n), np.full(n, 1 / delta / n)]]
    totals = [np.r_[bottom, 0], np.r_[np.ones(n), -1]]
    tight = {"dual_feasibility_tolerance": 1e-10, "primal_feasibility_tolerance": 1e-10}
    return linprog(
        np.r_[top, 0], np.vstack(limits), np.zeros(2 * n), totals, [1, 0], options=tight
    ).fun


@pytest.mark.parametrize("delta", [1.01, 2, 3, 99, 500])
@pytest.mark.parametrize("n_members", [2, 100, 129])
@pytest.mark.parametrize("tied", [False, True])
def test_large_ensembles_against_linprog(delta, n_members, tied, rng):
    probas = rng.dirichlet([1, 1, 1], (3, n_members))
    likelihoods = rng.uniform(0.01, 1, n_members)
    if tied:
        probas, likelihoods = probas[:, np.arange(n_members) % 2], np.ones(n_members)
    credal = EnsembleCredalSet(probas, likelihoods, delta)
    for row, p in enumerate(probas * likelihoods[:, None]):
        found = (
            credal.lower[row, 0],
            credal.upper[row, 1],
            credal.lower_ratio(2, 0)[row],
        )
        expected = (
            charnes_cooper(p[:, 0], likelihoods, delta),
            -charnes_cooper(-p[:, 1], likelihoods, delta),
            charnes_cooper(p[:, 2], p[:, 0], delta),
        )
        assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize(
    "rows", [3, -1, slice(2, 9, 3), [4, 4, 0], np.arange(12) % 2 == 0, slice(0, 0)]
)
def test_rows_can_be_selected(kind, rows, rng):
    credal, _ = reference.random_sets(kind, 3)
    positions = np.atleast_1d(np.arange(12)[rows])
    subset = credal[rows]
    assert len(subset) == len(positions)
    assert_array_equal(subset.upper, credal.upper[positions])
    assert_array_equal(subset.center, credal.center[positions])
    f = rng.normal(size=(len(subset), 3))
    each = [credal.lower_expectation(g)[i] for g, i in zip(f, positions, strict=True)]
    assert_array_equal(subset.lower_expectation(f), each)


def test_intervals_are_tightened():
    credal = ProbabilityIntervals([[0, 0, 0.5]], [[0.1, 1, 0.6]])
    assert_allclose(credal.lower, [[0, 0.3, 0.5]])
    assert_allclose(credal.upper, [[0.1, 0.5, 0.6]])
    assert repr(credal) == "ProbabilityIntervals(n_rows=1, n_classes=3)"


def test_tiny_probabilities_survive():
    point = [[1e-30, 0.3, 0.7]]
    assert_array_equal(ProbabilityIntervals(point, point).upper, point)


def test_a_set_is_isolated_from_the_callers_arrays():
    probas = np.array([[[0.2, 0.8], [0.6, 0.4]]])
    credal = EnsembleCredalSet(probas)
    probas[:] = 0.5
    assert_allclose(credal.lower, [[0.3, 0.5]])
    with pytest.raises(ValueError, match="read-only"):
        credal.lower[0, 0] = 1


HALF, PAIR = [[0.5, 0.5]], [[[0.5, 0.5], [0.1, 0.9]]]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (ProbabilityIntervals, ([[0.6, 0.1]], [[0.5, 0.9]]), "lower is above upper"),
        (ProbabilityIntervals, ([[0.6, 0.6]], [[1, 1]]), "no distribution: lower"),
        (ProbabilityIntervals, ([[0, 0]], [[0.4, 0.4]]), "no distribution: upper"),
        (ProbabilityIntervals, ([[np.nan, 0]], HALF), "lower contains NaN"),
        (ProbabilityIntervals, (HALF, [[2, 1]]), r"upper must lie in \[0, 1\]"),
        (ProbabilityIntervals, ([0.5, 0.5], HALF), "lower must have shape"),
        (ProbabilityIntervals, (HALF, HALF * 2), "same shape"),
        (ProbabilityIntervals, ([["a", "b"]], HALF), "lower must be an array of num"),
        (ProbabilityIntervals, (HALF, HALF, [[0.4, 0.6]]), "center lies outside"),
        (ProbabilityIntervals, (HALF, HALF, HALF * 2), "center must have the shape"),
        (ProbabilityIntervals.from_binary, ([0, 0], [1]), "same length"),
        (EnsembleCredalSet, (HALF,), "probas must have shape"),
        (EnsembleCredalSet, ([[[0.5, 0.6]]],), "sum to 1"),
        (EnsembleCredalSet, (PAIR, [1]), "for each of the 2 members"),
        (EnsembleCredalSet, (PAIR, [1, -1]), "positive"),
        (EnsembleCredalSet, (PAIR, None, 0.5), "delta must be"),
        (EnsembleCredalSet, (PAIR, None, np.nan), "delta must be"),
        (EnsembleCredalSet(PAIR).lower_expectation, ([1, 2, 3],), "f must have shape"),
        (EnsembleCredalSet(PAIR).lower_ratio, (0, 2), "column number from 0 to 1"),
    ],
)
def test_bad_arrays_are_named(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(*arguments)


def test_only_rows_can_be_selected():
    with pytest.raises(IndexError, match="rows only"):
        EnsembleCredalSet(PAIR)[[[0]]]


@pytest.mark.parametrize("delta", [1e8, 1e20, 1e300])
def test_likelihoods_of_very_different_sizes(delta, rng):
    probas, likelihoods = rng.dirichlet([1, 1, 1], (200, 4)), [1, 1e-12, 1e-25, 1e-40]
    weights = (1 / delta + 4 * (1 - 1 / delta) * np.eye(4)) * likelihoods
    vertices = weights / weights.sum(axis=1, keepdims=True) @ probas
    credal = EnsembleCredalSet(probas, likelihoods, delta)
    assert_allclose(credal.lower, vertices.min(axis=1), atol=1e-12)
    assert_allclose(credal.upper_expectation([0, 1, 0]), vertices[..., 1].max(axis=1))
    assert_allclose(
        credal.lower_ratio(0, 1), (vertices[..., 0] / vertices[..., 1]).min(1)
    )


@pytest.mark.parametrize(("n_members", "delta"), [(1, 2), (9, 1), (9, 1.2), (9, 3)])
def test_skipped_pairs_cannot_matter(n_members, delta, rng, monkeypatch):
    monkeypatch.setenv("CREDAL_SKLEARN_NUMBA", "0")
    sizes = rng.integers(1, 6, (40, n_members))
    counts = rng.multinomial(sizes, rng.dirichlet(np.full(22, 0.2), (40, 1)))
    probas = (counts + 1) / (sizes[..., None] + 22)
    credal = EnsembleCredalSet(probas, rng.uniform(0.5, 1, n_members), delta)
    rows, ratios = np.arange(40), np.full((40, 22, 22), np.nan)
    for pair in permutations(range(22), 2):
        first, second = np.tile(pair, (40, 1)).T
        ratios[:, *pair] = credal.lower_ratio(*pair)  # No ceiling, so no skipping
        assert (credal._sure_ratios(rows, first, second) <= ratios[:, *pair]).all()
    threat = np.nanmax(ratios, axis=1).min(axis=1)
    assert_allclose(measures.dominance(credal), np.nanmin(ratios, axis=2).max(axis=1))
    assert_allclose(measures.aleatoric_predictive(credal), threat / (1 + threat))
