import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from credal_sklearn import metrics

AREAS = [metrics.accuracy_rejection_auc, metrics.aurc, metrics.augrc]
CURVES = [metrics.accuracy_rejection_curve, metrics.risk_coverage_curve]


@pytest.fixture
def rows(rng):
    return rng.integers(2, size=80), rng.integers(2, size=80), rng.integers(12, size=80)


def test_against_a_plain_loop(rows):
    truth, predicted, scores = rows
    wrong = truth != predicted
    errors = np.cumsum([wrong[scores == score].mean() for score in sorted(scores)])
    risks = errors / np.arange(1, 81)
    expected = 1 - risks.mean(), risks.mean(), errors.mean() / 80
    assert_allclose([area(*rows) for area in AREAS], expected)

    for rejection, accuracy, threshold in zip(*CURVES[0](*rows), strict=True):
        assert rejection == pytest.approx((scores > threshold).mean())
        assert accuracy == pytest.approx(1 - wrong[scores <= threshold].mean())


@pytest.mark.parametrize("metric", AREAS + CURVES)
def test_order_and_weights(metric, rows, rng):
    order, weights = rng.permutation(80), rng.integers(4, size=80)
    assert_allclose(metric(*(r[order] for r in rows)), metric(*rows), rtol=0, atol=0)
    repeated = metric(*(r.repeat(weights) for r in rows))
    for unit in (1, 100, 1 / weights.sum()):
        assert_allclose(
            metric(*rows, sample_weight=weights * unit), repeated, atol=1e-12
        )


def test_equal_scores_share_their_errors(rng):
    truth = rng.permutation(100) % 2
    assert metrics.accuracy_rejection_auc(truth, np.ones(100), np.zeros(100)) == 0.5


def test_series_are_matched_by_position_and_infinity_has_a_rank():
    truth = pd.Series(["a", "b"], index=[1, 0], dtype="category")
    assert metrics.aurc(truth, pd.Series(["a", "a"]), [[0.0], [np.inf]]) == 0.25


@pytest.mark.parametrize("metric", AREAS + CURVES)
@pytest.mark.parametrize(
    ("arguments", "weights", "message"),
    [
        (([0, 1], [0, 1], [0, np.nan]), None, "uncertainty contains NaN"),
        (([0, 1], [0], [0, 1]), None, "y_true has 2, y_pred has 1"),
        (([], [], []), None, "empty"),
        (([0, 1], ["0", "1"], [0, 1]), None, "both hold text or both hold numbers"),
        ((["a", None], ["a", "b"], [0, 1]), None, "y_true contains None"),
        (([0, 1], [0, 1], np.eye(2)), None, "uncertainty should be a 1d array"),
        (([0, 1], [0, 1], [0, 1]), [1, -1], "sample_weight"),
        (([0, 1], [0, 1], [0, 1]), [1], "sample_weight must have shape"),
    ],
)
def test_bad_arrays_are_named(metric, arguments, weights, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments, sample_weight=weights)


def test_a_duration_of_minus_one_is_no_abstention():
    truth, predicted = np.array([[2, 2], [2, -1]], "m8[D]")
    assert metrics.aurc(truth, predicted, [0, 1]) == 0.25
