import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from credal_sklearn import Predictions
from credal_sklearn.policies import Cost

COST, REVIEW = np.array([[0, 1, 1], [5, 0, 1], [9, 2, 0]]), 0.4


def draw(rng, n_rows):
    logits = 2.5 * rng.normal(size=(n_rows, 3)) - [0, 1, 3]
    return softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(
        axis=1
    )


def tilt(proba, power, factors=1):
    tilted = factors * proba**power
    return tilted / tilted.sum(axis=1, keepdims=True)


def regret(decisions, proba):
    expected = proba @ COST
    paid = np.where(
        decisions.abstained, REVIEW, expected[np.arange(len(proba)), decisions.labels]
    )
    return paid.mean() / np.minimum(expected.min(axis=1), REVIEW).mean()


DISTORTIONS = {
    "true": lambda p: p,
    "flat": lambda p: tilt(p, 0.15),
    "sharp and biased": lambda p: tilt(p, 2, [1, 4, 9]),
    "mixed with the uniform": lambda p: (3 * p + 1) / 6,
    "votes": lambda p: p.round(2),
}


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_it_is_close_to_bayes_rule(rng, distort):
    proba, y = draw(rng, 4000)
    logged = Predictions.from_proba(distort(proba))
    decisions = Cost(COST, abstain_cost=REVIEW).fit(logged, y).decide(logged)
    assert regret(decisions, proba) < 1.03


def test_many_rows_are_thinned_without_bias(rng):
    proba, y = draw(rng, 100_000)
    policy = Cost(abstain_cost=1).fit(Predictions.from_proba(tilt(proba, 0.5)), y)
    assert policy.temperature_ == pytest.approx(0.5, abs=0.02)
    assert np.ptp(policy.bias_) < 0.1


def test_each_segment_gets_its_own_correction(rng):
    proba, y = draw(rng, 6000)
    told = np.r_[tilt(proba[:3000], 0.5), tilt(proba[3000:], 1.5)]
    logged = Predictions.from_proba(told, segments=np.repeat([1, 2], 3000))
    policy = Cost(COST, abstain_cost=REVIEW).fit(logged, y)
    assert_allclose(policy.temperature_, [0.5, 1.5], rtol=0.1)
    assert regret(policy.decide(logged), proba) < 1.02


def test_weights_count_as_repeats_whatever_their_scale(rng):
    proba, y = draw(rng, 2000)
    logged, weights = (
        Predictions.from_proba(proba),
        np.take([0, 1, 4], y) + (proba[:, 0] > 0.3),
    )
    rows = np.repeat(np.arange(2000), weights)
    weighted = Cost(abstain_cost=1).fit(logged, y, sample_weight=1e-6 * weights)
    repeated = Cost(abstain_cost=1).fit(logged[rows], y[rows])
    assert_allclose(weighted.bias_, repeated.bias_, atol=0.03)


@pytest.mark.parametrize(("price", "share"), [(0, 1), (np.inf, 0)])
def test_a_flawless_model_and_extreme_prices(price, share):
    logged = Predictions.from_proba(np.eye(3)[[0, 1, 2] * 30])
    decisions = Cost(abstain_cost=price).fit(logged, logged.labels).decide(logged)
    assert_array_equal(decisions.labels, logged.labels)
    assert decisions.abstained.mean() == share


def test_a_frame_of_prices_is_read_by_its_names(rng):
    proba, y = draw(rng, 50)
    names = np.array(["a", "b", "c"])
    frame = pd.DataFrame(COST, names, names).loc[["c", "a", "b"], ["b", "a", "c"]]
    policy = Cost(frame, abstain_cost=1).fit(
        Predictions.from_proba(proba, names), names[y]
    )
    assert_array_equal(policy.cost_, COST)


def test_an_unknown_label_is_left_out(rng):
    proba, y = draw(rng, 300)
    logged, y[0] = Predictions.from_proba(proba), 7
    with pytest.warns(UserWarning, match="y holds 7.* leaves them out"):
        policy = Cost(abstain_cost=1).fit(logged, y)
    assert_array_equal(policy.bias_, Cost(abstain_cost=1).fit(logged[1:], y[1:]).bias_)
