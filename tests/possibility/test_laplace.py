import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from credal_sklearn.possibility import BernoulliPossibility, laplace_approximation


@pytest.mark.parametrize("counts", [(7, 3), (7e5, 3e5), (2, 1e6)])
def test_bernoulli(counts):
    exact = BernoulliPossibility(*counts)
    f = laplace_approximation(lambda p: np.dot(counts, np.log([p, 1 - p])), 0.5)
    assert f.mode == pytest.approx(exact.mode, rel=1e-6)
    assert f.precision == pytest.approx(exact.precision, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_normal_mean_and_deviation_in_any_unit(rng, unit):
    data = unit * rng.normal(3, 2, 500)

    def log_f(theta):
        return -np.sum(np.log(theta[1]) + ((data - theta[0]) / theta[1]) ** 2 / 2)

    f = laplace_approximation(log_f, [0, 1])
    assert_allclose(f.mode, [data.mean(), data.std()], rtol=1e-6)
    assert_allclose(f.precision * data.var() / 500, np.diag([1, 2]), atol=1e-4)


@pytest.mark.parametrize("precision", [1e-16, 1, 1e16])
def test_a_mode_at_zero(precision):
    f = laplace_approximation(lambda x: -precision * x**2 / 2, 1)
    assert_allclose([f(0), f.precision], [1, precision])


def test_logistic_model(rng):
    X = rng.normal(size=(200, 8)) * rng.choice([-1, 1], (200, 1))
    f = laplace_approximation(lambda w: log_expit(X @ w).sum(), np.ones(8))
    p = expit(X @ f.mode)
    assert_allclose((1 - p) @ X, 0, atol=1e-6)
    assert_allclose(f.precision, (X.T * p * (1 - p)) @ X, atol=1e-4)


def test_unidentified_parameters_stay_unknown():
    f = laplace_approximation(lambda t: -2 * (t[0] + 3 * t[1] - 1) ** 2, [0, 0, 0])
    assert_allclose(np.diag(f.variance), np.inf)
    known = [1, 3, 0] @ f
    assert (known.mode, known.precision) == pytest.approx((1, 4))


@pytest.mark.parametrize(
    ("log_f", "start", "message"),
    [
        (lambda x: x, 1, "no smooth peak"),
        (lambda x: x**2, 1, "no smooth peak"),
        (lambda x: -abs(x), 1, "no smooth peak"),
        (lambda x: -(x**4), 1, "no smooth peak"),
        (log_expit, 1, "no smooth peak"),
        (BernoulliPossibility(5, 0).log, 0.5, "no smooth peak"),
        (np.log, -1, "finite at start"),
        (lambda x: -(x**2), [1, 2], "one number"),
        (np.sum, np.zeros(101), "1 to 100 numbers"),
    ],
)
def test_bad_input(log_f, start, message):
    with pytest.raises(ValueError, match=message):
        laplace_approximation(log_f, start)
