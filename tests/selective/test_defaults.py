"""Settings that are left out get the value that the job needs."""

import json
import re
import threading
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import (
    Predictions,
    SelectiveClassifier,
    UncertaintyScorer,
)
from credal_sklearn.policies import Conformal, Joint, Recall, Risk, Shortlist


class NeverFitted(GaussianNB):
    def fit(self, X, y):
        raise AssertionError("It was fitted.")


UNDATED = {"calibrated_at": None}


def test_a_fitted_model_owns_all_that_it_certified(population):
    X, y = population
    scaler = StandardScaler().fit(X[:500])
    model = LogisticRegression().fit(scaler.transform(X[:500]), y[:500])
    scorer = UncertaintyScorer(GaussianNB()).fit(X[:500], y[:500])
    regions = KMeans(2, random_state=0).fit(X[:500])
    selective = SelectiveClassifier(
        make_pipeline(FrozenEstimator(scaler), FrozenEstimator(model)),
        uncertainty=FrozenEstimator(scorer),
        segment_by=regions.predict,
        risk=0.3,
        random_state=0,
    ).fit(X[500:3000], y[500:3000])
    before = selective.predict(X[3000:])
    for part in scaler, model, scorer, regions:
        part.fit(-X[:300], y[:300])
    assert_array_equal(selective.predict(X[3000:]), before)


def test_a_function_that_reads_a_model_from_outside_has_no_proof(population):
    X, y = population
    regions = KMeans(2, random_state=0).fit(X[:500])

    def locate(model, X):
        return model.predict(X)

    def closure(X):
        return locate(regions, X)

    def caveats(segment_by):
        model = SelectiveClassifier(GaussianNB(), risk=0.3, segment_by=segment_by)
        return model.fit(X, y).certificate_["caveats"]

    for function in closure, lambda X: closure(X), lambda X, m=regions: m.predict(X):
        (caveat,) = caveats(function)
        assert "from outside" in caveat
    assert not caveats(partial(locate, regions))
    assert not caveats(lambda X: norm.cdf(X[:, 0]) > 0.5)  # It has a fit, too.


def test_a_low_count_by_chance_does_not_shrink_the_holdout(rng):
    X = rng.normal(size=(2400, 2))
    y = np.where(np.argsort(np.argsort(-X[:, 0])) < 80, "sick", "well")
    for seed in range(20):
        model = SelectiveClassifier(
            GaussianNB(), policy=Recall({"sick": 0.95}), random_state=seed
        )
        assert model.fit(X, y, groups=np.arange(2400)).decide(X).abstained.mean() < 0.5


@pytest.mark.parametrize("hold", [pa.array, lambda v: pa.chunked_array([v])])
def test_groups_from_pyarrow_are_those_from_numpy(population, hold):
    X, y = population
    groups = np.arange(len(y)) // 2
    model = SelectiveClassifier(GaussianNB(), risk=0.3, random_state=0)
    expected = model.fit(X, y, groups=groups).certificate_ | UNDATED
    assert model.fit(X, y, groups=hold(groups)).certificate_ | UNDATED == expected


def test_a_model_that_cannot_be_copied_has_no_proof(population):
    X, y = population
    model = GaussianNB().fit(X[:500], y[:500])
    model.lock = threading.Lock()
    selective = SelectiveClassifier(FrozenEstimator(model), risk=0.3)
    (caveat,) = selective.fit(X[500:], y[500:]).certificate_["caveats"]
    assert "could not be copied" in caveat


@pytest.mark.parametrize("given", [{"confidence": 0.9}, {"per_class": False}])
def test_a_usual_value_beside_a_policy_is_not_ignored(data, given):
    policy = Risk(0.5)
    with pytest.raises(ValueError, match=f"Set {next(iter(given))} on the policy"):
        SelectiveClassifier(GaussianNB(), policy=policy, **given).fit(*data[:2])


def screening(rng, n_sick, n_well=1500):
    y = np.repeat(["sick", "well"], [n_sick, n_well])
    return rng.normal(size=(len(y), 2)) + 3 * (y == "sick")[:, None], y


def test_the_holdout_is_sized_to_the_promise_and_the_promise_holds(rng):
    X_new, y_new = screening(rng, 4000, 1000)
    model = SelectiveClassifier(GaussianNB(), policy=Recall({"sick": 0.95}))
    missed, answered = [], []
    for _ in range(60):
        found = model.fit(*screening(rng, 151)).decide(X_new)
        missed.append(((found.labels != y_new) & ~found.abstained)[:4000].mean())
        answered.append(1 - found.abstained[4000:].mean())
    assert model.certificate_["n_calibration"][0] == 105
    assert np.mean(np.array(missed) > 0.05) < 0.2
    assert np.mean(answered) > 0.95


def test_the_size_of_a_plain_holdout_owes_nothing_to_its_own_labels(rng):
    X, y = screening(rng, 300)
    policy = Joint([Recall({"sick": 0.95}), Risk(0.2)])
    model = SelectiveClassifier(GaussianNB(), policy=policy, random_state=0)
    n_rows = model.fit(X, y).certificate_["workload"]["n_rows"]
    y[np.random.RandomState(0).permutation(len(y))[:200]] = "sick"
    assert model.fit(X, y).certificate_["workload"]["n_rows"] == n_rows > 0.3 * len(y)


def test_too_few_rows_and_unknown_classes_are_named_before_any_fit(rng):
    X, y = screening(rng, 50)
    model = SelectiveClassifier(NeverFitted(), policy=Recall({"sick": 0.95}))
    with pytest.raises(UserWarning, match="50 rows of class 'sick', and it takes 65"):
        model.fit(X, y)
    for policy in Recall({"typo": 0.9}), Shortlist(Joint([Risk({"typo": 0.1})])):
        with pytest.raises(ValueError, match="'typo', which is not among the classes"):
            model.set_params(policy=policy).fit(X, y)


def test_a_model_that_answers_nothing_says_so_first(data):
    with pytest.warns(UserWarning, match="cannot be certified"):
        model = SelectiveClassifier(GaussianNB(), risk=0.001).fit(*data[:2])
    for text in model.certificate_["promise"], str(model.certificate_):
        assert text.startswith("This model answers nothing")


def test_a_certificate_and_a_rule_say_what_is_handed_over(population):
    X = pd.DataFrame(population[0]).add_prefix("x").assign(shop=[1, 2] * 3000)
    model = SelectiveClassifier(GaussianNB(), risk=0.2, segment_by="shop", cv=0.5)
    certificate = model.fit(X, population[1]).certificate_
    share = sum(certificate["n_accepted"]) / 3000
    text = " ".join(str(certificate).split())
    assert text.startswith(f"Of the 3,000 calibration rows, {share:.1%} were answered")
    assert "The model is GaussianNB." in text
    limit = re.search(r"total_predictive\) is at most (\S+) in segment 1", text)[1]
    assert float(limit) == pytest.approx(model.threshold_[0], abs=0.01)
    assert certificate._repr_html_().startswith("<div><p>Of the 3,000")
    rule = model.fitted_policy_.to_dict()
    assert rule["segment_by"] == "shop"
    assert "strongest rival" in rule["score_definition"]


def test_a_short_form_is_its_policy(data):
    short, full = (
        SelectiveClassifier(GaussianNB(), random_state=0, **options).fit(*data[:2])
        for options in (
            {"risk": 0.6, "per_class": True},
            {"policy": Risk(0.6, per_class=True)},
        )
    )
    assert json.dumps(short.certificate_ | UNDATED) == json.dumps(
        full.certificate_ | UNDATED
    )


def test_a_frozen_policy_brings_its_score(population):
    X, y = population[0][500:], population[1][500:]
    model = GaussianNB().fit(population[0][:500], population[1][:500])
    logged = Predictions.from_proba(model.predict_proba(X))
    policy = Risk(0.2).fit(logged, y)
    selective = SelectiveClassifier(
        FrozenEstimator(model), policy=FrozenEstimator(policy)
    )
    assert_array_equal(
        selective.fit(X, y).predict_abstention(X), policy.decide(logged).abstained
    )
    policy.fit(Predictions.from_proba(logged.proba, uncertainty=logged.uncertainty), y)
    with pytest.raises(ValueError, match="Give that same score as uncertainty"):
        selective.fit(X, y)


@pytest.mark.parametrize("size", [1, 20])
def test_coverage_refits_on_all_rows(size, rng):
    groups = np.arange(1000) // size
    X = rng.normal(size=(1000, 2))[groups] + rng.normal(0, 0.05, (1000, 2))
    y = rng.random(1000) < expit(2 * X[:, 0])
    model = SelectiveClassifier(LogisticRegression(), coverage=0.7, random_state=0)
    model.fit(X, y, groups=groups)
    assert (model.estimator_.coef_ == LogisticRegression().fit(X, y).coef_).all()


@pytest.mark.parametrize("n_columns", [4, 10])
def test_coverage_is_met_with_many_small_classes(n_columns):
    X, y = make_blobs(3000, n_columns, centers=150, cluster_std=1.5, random_state=0)
    model = SelectiveClassifier(
        RandomForestClassifier(15), coverage=0.7, random_state=0
    )
    model.fit(X[:600], y[:600])
    assert 1 - model.predict_abstention(X[600:]).mean() == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize(
    "policy", [Conformal(0.95), Conformal(0.95, confidence=0.8), Shortlist(Risk(0.3))]
)
@pytest.mark.parametrize("least", [0, 0.001])
def test_ties_at_the_floor_are_broken_and_the_lists_still_hold(policy, least, rng):
    # The truth is a neighbour of the label, and has no vote in a third of the errors.
    labels, p = rng.integers(30, size=12_000), expit(rng.normal(1, 2, 12_000))
    y = (labels + (rng.random(12_000) > p) * rng.choice([-1, 1, 2], 12_000)) % 30
    proba, rows = np.full((12_000, 30), float(least)), np.arange(12_000)
    left = 1 - 27 * least
    proba[rows, labels] = left * (1 + p) / 2
    for step in -1, 1:
        proba[rows, (labels + step) % 30] = left * (1 - p) / 4
    logged, held, sizes = Predictions.from_proba(proba), [], []
    for part in np.split(rows[:10_000], 8):
        found = policy.fit(logged[part], y[part]).decide(logged[10_000:])
        counted = found.abstained | isinstance(policy, Conformal)
        held.append(found.label_sets[rows[:2000], y[10_000:]][counted].mean())
        sizes.append(found.label_sets.sum(axis=1)[counted].mean())
    assert np.mean(held) > 0.94
    assert np.mean(sizes) < 10
