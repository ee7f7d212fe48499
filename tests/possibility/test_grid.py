import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from credal_sklearn.possibility import (
    BernoulliPossibility,
    GaussianPossibility,
    GridPossibility,
)

GAPPED = GridPossibility([0, 0.1, 0.2, 0.3, 0.4, 0.5], [0.5, 1, 0, 0.8, 0, 0.2])


def on_grid(function, *grid):
    points = np.linspace(*grid)
    return GridPossibility(points, function(points))


def test_update_agrees_with_the_closed_form():
    p, coin = np.linspace(0, 1, 1001), BernoulliPossibility(7, 3)
    f = GridPossibility(p).update(xlogy(7, p) + xlogy(3, 1 - p))
    assert repr(f) == "<GridPossibility: 1001 points from 0 to 1, mode 0.7>"
    assert_allclose(f.values, coin(p), atol=1e-12)
    assert_allclose(f.cut(0.15), coin.cut(0.15), atol=1e-5)
    assert f.precision == pytest.approx(coin.precision, rel=1e-3)
    for event in (0.2, 0.5555), (0.4444, 0.9), (0.8, np.inf), (-1, 2):
        assert f.possibility(*event) == pytest.approx(
            coin.possibility(*event), abs=1e-5
        )
        assert f.necessity(*event) == pytest.approx(coin.necessity(*event), abs=1e-5)


def test_a_million_observations_do_not_underflow():
    p = np.linspace(0, 1, 101)
    f = GridPossibility(p).update(xlogy(7e5, p) + xlogy(3e5, 1 - p))
    assert f.precision == pytest.approx(1e6 / 0.21, rel=1e-3)
    assert f(0.3) == 0
    assert f.update(xlogy(3e5, p) + xlogy(7e5, 1 - p)).mode == 0.5


def test_jumps():
    assert_allclose(GAPPED([-1, 0.05, 0.15, 0.1 + 0.2]), [0, 0.5**0.5, 0, 0.8])
    assert GAPPED.cut(0.6) == pytest.approx((0.1 * np.log2(1.2), 0.3))
    assert GAPPED.possibility(0.11, 0.29) == 0
    assert GAPPED.necessity(0, 0.3) == pytest.approx(0.8)
    assert GAPPED.necessity(0, 0.1) == pytest.approx(0.2)
    assert GAPPED.necessity(0, 0.5) == 1
    assert (GAPPED + GAPPED)(0.8) == pytest.approx(0.16)


def test_modes_and_precision():
    twin = GridPossibility([-1, 0, 1], [0.5, 0.1, 0.5])
    assert_allclose(twin.modes, [-1, 1])
    assert twin.cut(1) == (-1, 1)
    assert GridPossibility(np.arange(9)).variance == np.inf
    for ends in (0, 3), (-3, 0):
        half = on_grid(GaussianPossibility(0, 4), *ends, 7)
        assert half.precision == pytest.approx(4)


def test_sum_of_laplace_and_gaussian():
    total = on_grid(lambda x: np.exp(-abs(x)), -4, 4, 81) + on_grid(
        GaussianPossibility(0, 1), -4, 4, 81
    )
    assert_allclose(total.log([0.5, 2]), [-0.125, -1.5])


def test_arithmetic_agrees_with_the_closed_form():
    f, g = GaussianPossibility(1, 4), GaussianPossibility(2, 1)
    exact = 1 - 2 * f + g
    total = 1 - 2 * on_grid(f, -3, 5, 401) + on_grid(g, -5, 8, 326)
    x = np.linspace(-3, 5, 17)
    assert_allclose(total(x), exact(x), atol=1e-3)
    assert total.mode == pytest.approx(exact.mode)
    assert total.precision == pytest.approx(exact.precision, rel=0.02)


def test_sum_on_uneven_grids_against_a_dense_search(rng):
    f, g = (GridPossibility(np.sort(rng.random(m)), rng.random(m)) for m in (6, 9))
    total, x = f + g, np.linspace(0, 1, 50001)
    inner = total.points[1:-1]
    assert_allclose(total(inner), [(f(x) * g(z - x)).max() for z in inner], atol=5e-3)
    assert total.mode == pytest.approx(f.mode + g.mode)


@pytest.mark.parametrize(
    ("n", "expected"),
    [(5, [0.670320, 0.904837, 0.082085]), (10, [1, 0.818731, 0.006738])],
)
def test_law_of_large_numbers(n, expected):
    twin = on_grid(lambda x: np.exp(-2 * (abs(x) - 1) ** 2), -3, 3, 121)
    assert_allclose(twin.mean_of(n)([0, 0.5, 1.5]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "expected"), [(1, 0.487589), (4, 0.551626), (100, 0.596252)]
)
def test_central_limit_theorem(n, expected):
    skewed = on_grid(lambda x: np.exp(1 + x - np.exp(x)), -2, 2, 201)
    assert (n**0.5 * skewed.mean_of(n))(1) == pytest.approx(expected, abs=1e-6)
    limit = GaussianPossibility(0, skewed.precision)
    assert limit(1) == pytest.approx(0.606531, abs=1e-4)


@pytest.mark.parametrize(
    ("n", "expected"), [(4, 0.898143), (25, 0.889367), (100, 0.886049)]
)
def test_limit_of_the_map(n, expected):
    x = on_grid(lambda x: x / 2 * np.exp(1 - x / 2), 0, 4, 201)
    assert (n**0.5 * (x.mean_of(n) - 2))(1) == pytest.approx(expected, abs=1e-6)
    score = (x - 2) / 4
    limit = GaussianPossibility(0, (1 / 4) ** 2 * score.precision)
    assert limit(1) == pytest.approx(0.882497, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GridPossibility([1, 0]), "increasing order"),
        (lambda: GridPossibility([0, 1], [1, 1.5]), r"lie in \[0, 1\]"),
        (lambda: GridPossibility([0, 1], [1, -0.5]), r"lie in \[0, 1\]"),
        (lambda: GridPossibility([0, 1], 0), "all 0"),
        (lambda: GridPossibility([0, 1], [1]), "values must have shape"),
        (lambda: GridPossibility([0, 1], [0, 1]).update([0, -np.inf]), "impossible"),
        (lambda: GridPossibility([0, 1]).update([0, np.nan]), "NaN"),
        (lambda: GridPossibility([0, 1]).update([0]), "one value for each"),
        (lambda: GAPPED.precision, "too coarse"),
        (lambda: GAPPED * [1, 2], "single number"),
        (lambda: GAPPED.mean_of(0), "at least 1"),
        (lambda: GAPPED + GridPossibility(np.arange(20_001)), "at most 20,000"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
