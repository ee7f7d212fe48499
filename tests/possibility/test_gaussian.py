import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import minimize

from credal_sklearn.possibility import GaussianPossibility, GridPossibility

PLANE = GaussianPossibility([1, 2], [[2, 1], [1, 3]])


def assert_gaussian(f, mean, precision):
    assert np.shape(f.mode) == np.shape(mean)
    assert_allclose(f.mode, mean, atol=1e-12)
    assert_allclose(f.precision, precision, atol=1e-12)


def random_gaussian(rng, rank):
    root = rng.normal(size=(rank, 4))
    return GaussianPossibility(rng.normal(size=4), root.T @ root), root


def test_update():
    prior = GaussianPossibility(0, 1)
    assert_gaussian(prior.update([1, 2, 3], 4), 24 / 13, 13)
    assert_gaussian(prior.update(1, 4).update([2, 3], 4), 24 / 13, 13)
    assert_gaussian(prior.update([], 4), 0, 1)


@pytest.mark.parametrize("rank", [0, 1, 4])
def test_update_is_prior_times_likelihood(rng, rank):
    prior, noise = random_gaussian(rng, rank)[0], random_gaussian(rng, 2)[0].precision
    observations, x = rng.normal(size=(3, 4)), rng.normal(size=(9, 4))
    likelihood = sum(GaussianPossibility(o, noise).log(x) for o in observations)
    gap = prior.update(observations, noise).log(x) - prior.log(x) - likelihood
    assert np.ptp(gap) < 1e-9


def test_arithmetic():
    f, g = GaussianPossibility(1, 4), GaussianPossibility(2, 1)
    assert_gaussian(f + g, 3, 0.8)
    assert_gaussian(f - g, -1, 0.8)
    assert_gaussian(np.float64(2) * f + 1, 3, 1)
    assert_gaussian(5 - f / 2, 4.5, 16)
    assert_gaussian(f.mean_of(3), 1, 12)
    assert_gaussian(sum([f, f, f]) / 3, 1, 12)
    assert_gaussian(f + GaussianPossibility(2, 0), 3, 0)
    assert_gaussian(PLANE * [1, -2] + [1, 0], [2, -4], [[2, -0.5], [-0.5, 0.75]])
    assert_gaussian(PLANE + PLANE, [2, 4], PLANE.precision / 2)


def test_a_sum_knows_only_what_both_terms_know():
    f = GaussianPossibility([0, 0], [[4, 0], [0, 0]])
    assert_gaussian(f + GaussianPossibility([1, 1], 4), [1, 1], [[2, 0], [0, 0]])
    assert_gaussian(f + GaussianPossibility([1, 1], np.ones((2, 2))), [1, 1], 0)
    assert (f + PLANE).variance[0, 0] == pytest.approx(0.25 + 0.6)


@pytest.mark.parametrize("rank", range(5))
@pytest.mark.parametrize("size", range(1, 5))
def test_a_linear_map_takes_the_supremum_over_each_preimage(rng, rank, size):
    f, root = random_gaussian(rng, rank)
    matrix, y = rng.normal(size=(size, 4)), rng.normal(size=size)
    offset = root @ (np.linalg.pinv(matrix) @ y - f.mode)
    slack = root @ null_space(matrix)
    residual = offset - slack @ np.linalg.pinv(slack) @ offset
    assert (matrix @ f).log(y) == pytest.approx(-residual @ residual / 2, abs=1e-8)


def test_variance_marginals_and_cut():
    assert_allclose(PLANE.variance, [[0.6, -0.2], [-0.2, 0.4]])
    assert_gaussian(PLANE.marginal(1), 2, 2.5)
    assert_gaussian(PLANE.marginal([1, 0]), [2, 1], [[3, 1], [1, 2]])
    reach = np.sqrt([0.6, 0.4])
    assert_allclose(PLANE.cut(np.exp(-0.5)), [PLANE.mode - reach, PLANE.mode + reach])


def test_ignorance_in_some_directions():
    f = GaussianPossibility([0, 0, 5], [[1, 1, 0], [1, 1, 0], [0, 0, 4]])
    assert_allclose(np.diag(f.variance), [np.inf, np.inf, 0.25])
    assert_allclose(f.cut(1), [[-np.inf, -np.inf, 5], [np.inf, np.inf, 5]])
    assert f([9, -9, 5]) == 1
    assert f.necessity(-100, 100) == 0
    assert f.necessity(high=[np.inf, np.inf, 6]) == pytest.approx(1 - np.exp(-2))


def test_units_do_not_decide_what_is_known():
    f = PLANE * [1e-9, 1e9]
    assert_allclose(np.diag(f.variance), [0.6e-18, 0.4e18])
    assert f.marginal(1).variance == pytest.approx(0.4e18)


@pytest.mark.parametrize("rank", range(5))
def test_possibility_of_a_box(rng, rank):
    f, _ = random_gaussian(rng, rank)
    low = rng.normal(size=4)
    high = low + np.array([0, 0.3, 1, np.inf])
    bounds = list(zip(low, high, strict=True))
    best = minimize(lambda x: -f.log(x), low, bounds=bounds, tol=1e-13)
    assert np.log(f.possibility(low, high)) == pytest.approx(-best.fun, abs=1e-6)


def test_events_on_the_line():
    f = GaussianPossibility(1, 4)
    assert f.possibility(2, 3) == pytest.approx(f(2))
    assert f.possibility(0, 0) == pytest.approx(f(0))
    assert f.possibility() == f.necessity() == 1
    assert f.necessity(0, 3) == pytest.approx(1 - f(0))
    assert f.necessity(2, 3) == 0


def test_immutable():
    mean = np.zeros(2)
    f = pickle.loads(pickle.dumps(original := GaussianPossibility(mean, 1)))
    mean += 1
    assert not original.mode.any()
    with pytest.raises(ValueError, match="read-only"):
        f.precision[0, 0] = 5
    with pytest.raises(AttributeError):
        f.mode = mean


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianPossibility(0, -1e-30), "positive semi-definite"),
        (lambda: GaussianPossibility([0, 0], [[1, 2], [2, 1]]), "semi-definite"),
        (lambda: GaussianPossibility([0, 0], [[1, 1], [0, 1]]), "symmetric"),
        (lambda: GaussianPossibility([0, 0], [1, 1]), "have shape"),
        (lambda: GaussianPossibility([[0]], 1), "number or a vector"),
        (lambda: GaussianPossibility(0, np.inf), "precision must be finite"),
        (lambda: PLANE([1, 2, 3]), "x must have shape"),
        (lambda: PLANE.update([1, 2], -1), "semi-definite"),
        (lambda: PLANE.mean_of(1.5), "whole number"),
        (lambda: PLANE.marginal([0, 0]), "independent rows"),
        (lambda: [1, 2, 3] @ PLANE, "2 columns"),
        (lambda: 0 * PLANE, "must not be 0"),
        (lambda: PLANE * [1, 2, 3], "variable's shape"),
        (lambda: PLANE + GaussianPossibility(0, 1), "shapes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_families_do_not_mix():
    with pytest.raises(TypeError, match="Put both on a grid"):
        GaussianPossibility(0, 1) + GridPossibility([0, 1])


def test_a_box_with_sides_of_zero_width():
    f = GaussianPossibility([0, 0, 0], [[1, -2, 1], [-2, 4, -2], [1, -2, 1]])
    assert f.possibility([0.8, 1.7, 0.2], [0.8, 1.7, np.inf]) == pytest.approx(1)
    assert f.possibility([1, 1, 2], [1, 1, 2]) == pytest.approx(np.exp(-0.5))
