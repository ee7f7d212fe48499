import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import xlogy

from credal_sklearn.possibility import (
    BernoulliPossibility,
    GaussianPossibility,
)
from credal_sklearn.possibility._bernoulli import bernoulli_cut


def test_seven_of_ten():
    coin = BernoulliPossibility(4, 1).update(3, 2)
    assert repr(coin) == "BernoulliPossibility(successes=7, failures=3)"
    assert coin(0.5) == pytest.approx(0.43918753, abs=1e-8)
    assert coin.mode == 0.7
    assert coin.precision == pytest.approx(47.619048, abs=1e-6)
    assert coin.variance == pytest.approx(0.021)
    assert_allclose(coin.cut(0.14650006), [0.39346097, 0.91544135], atol=1e-8)
    assert coin.cut(1) == (0.7, 0.7)
    assert_allclose(coin([-0.1, 0, 0.7, 1, 1.1]), [0, 0, 1, 0, 0])


@pytest.mark.parametrize("alpha", [1e-30, 0.15, 1])
def test_one_sided_counts(alpha):
    assert_allclose(BernoulliPossibility(5, 0).cut(alpha), [alpha**0.2, 1])
    assert_allclose(BernoulliPossibility(0, 5).cut(alpha), [0, 1 - alpha**0.2])
    assert BernoulliPossibility().cut(alpha) == (0, 1)


def test_ignorance_and_edges():
    assert_allclose(BernoulliPossibility()([0, 0.3, 1, 2]), [1, 1, 1, 0])
    assert BernoulliPossibility().variance == np.inf
    assert BernoulliPossibility().necessity(0, 1) == 1
    assert BernoulliPossibility(5, 0).precision == 5
    assert BernoulliPossibility(5, 0).necessity(0.5, 1) == pytest.approx(31 / 32)


def test_events():
    coin = BernoulliPossibility(7, 3)
    assert coin.possibility(high=0.5) == coin(0.5)
    assert coin.possibility(low=0.5) == 1
    assert coin.possibility(2, 3) == coin.necessity(high=0.5) == 0
    assert coin.necessity(*coin.cut(0.15)) == pytest.approx(0.85)


@pytest.mark.parametrize(("n", "gap"), [(10, 0.1914), (100, 0.0406), (1000, 0.0113)])
def test_bernstein_von_mises(n, gap):
    coin = BernoulliPossibility(0.7 * n, 0.3 * n)
    limit = GaussianPossibility(coin.mode, coin.precision)
    p = np.linspace(0, 1, 20001)
    assert np.abs(coin(p) - limit(p)).max() == pytest.approx(gap, abs=5e-5)


def test_a_million_trials_do_not_underflow():
    coin = BernoulliPossibility(700_000, 300_000)
    assert coin.log(0.5) == pytest.approx(1e5 * np.log(0.43918753))


@pytest.mark.parametrize("alpha", [1e-3, 0.15, 0.9])
def test_cuts_agree_with_a_root_finder(alpha):
    def lower_end(k, m):
        def excess(p):
            mode = k / (k + m)
            return xlogy(k, p / mode) + xlogy(m, (1 - p) / (1 - mode)) - np.log(alpha)

        return brentq(excess, 1e-300, k / (k + m), xtol=1e-15)

    counts = np.array([0.05, 0.5, 1, 7, 2000])
    expected = np.array([[lower_end(k, m) for m in counts] for k in counts])
    lower, upper = bernoulli_cut(counts[:, None], counts, alpha)
    assert_allclose(lower, expected, rtol=0, atol=1e-12)
    assert_allclose(upper, 1 - expected.T, rtol=0, atol=1e-12)
    assert bernoulli_cut(7, 0.5, alpha) == (lower[3, 1], upper[3, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BernoulliPossibility(-1, 2), "must not be negative"),
        (lambda: BernoulliPossibility(5, 2).update(-1), "must not be negative"),
        (lambda: BernoulliPossibility(np.nan, 2), "successes must be finite"),
        (lambda: BernoulliPossibility([1, 2], 2), "single numbers"),
        (lambda: BernoulliPossibility().cut(0), "alpha must be"),
        (lambda: BernoulliPossibility().possibility(1, 0), "at most high"),
        (lambda: BernoulliPossibility().necessity([0, 1]), "variable's shape"),
        (lambda: bernoulli_cut(1, 1, 1.5), "alpha must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
