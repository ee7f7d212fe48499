import numpy as np
import pytest
from numpy.testing import assert_array_equal

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier
from tests.selective.test_risk_promise import calibrate


@pytest.mark.parametrize(
    ("coverage", "threshold"), [(0.01, 1), (0.3, 2), (0.31, 4), (0.7, 4), (1, np.inf)]
)
def test_coverage_is_at_least_what_was_asked(coverage, threshold):
    scores = [1, 2, 2, 4, 4, 4, 4, 8, 9, 9]
    assert (
        calibrate([0] * 10, [0] * 10, scores, coverage=coverage).threshold_ == threshold
    )


@pytest.mark.parametrize("cost", [0, 0.1, 0.3, 0.6, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_abstain_cost_against_every_threshold(cost, weighted, rng):
    scores = rng.integers(1, 30, size=300) / 30
    wrong, weights = (
        rng.random(300) < scores,
        rng.random(300) if weighted else np.ones(300),
    )
    model = calibrate([0] * 300, 1 * wrong, scores, abstain_cost=cost)
    model.fit(np.c_[[0] * 300, scores], 1 * wrong, weights)

    def total(threshold):
        return weights @ np.where(scores > threshold, cost, wrong)

    assert total(model.threshold_) == pytest.approx(min(map(total, [-1, *scores])))


@pytest.mark.parametrize(
    ("policy", "thresholds"),
    [
        ({"coverage": 0.5}, [2, 6, 4]),
        ({"abstain_cost": 0.3}, [3, np.inf, np.inf]),
        ({"threshold": 3}, [3, 3, 3]),
        ({"threshold": [0, 5, 9]}, [0, 5, 9]),
    ],
)
def test_per_class(policy, thresholds):
    predicted, truth = np.repeat([0, 1], 4), [0, 0, 0, 2, 1, 1, 1, 1]
    scores = np.arange(1, 9)
    model = calibrate(predicted, truth, scores, per_class=True, **policy)
    assert_array_equal(model.threshold_, thresholds)
    abstained = model.predict_abstention(np.c_[predicted, scores])
    assert_array_equal(abstained, scores > np.take(thresholds, predicted))


def test_weights_count_toward_coverage():
    model = calibrate([0] * 4, [0] * 4, [1, 2, 3, 4], coverage=0.5)
    X = np.c_[[0] * 4, [1, 2, 3, 4]]
    assert model.fit(X, [0] * 4, sample_weight=[1, 1, 1, 9]).threshold_ == 4
    model.set_params(cv=[([0, 1], [2, 3])])
    with pytest.raises(ValueError, match="zero for every calibration row"):
        model.fit(X, [0] * 4, sample_weight=[1, 1, 0, 0])


@pytest.mark.parametrize("cv", [None, 0.4])
def test_coverage_holds_on_new_rows(population, cv):
    X, y = population
    shares = []
    for seed in range(4):
        rows = np.arange(500) + 500 * seed
        forest = CredalRandomForestClassifier(10)
        model = SelectiveClassifier(forest, coverage=0.8, cv=cv, random_state=seed)
        shares.append(
            1 - model.fit(X[rows], y[rows]).predict_abstention(X[2000:]).mean()
        )
    assert np.mean(shares) == pytest.approx(0.8, abs=0.03)
