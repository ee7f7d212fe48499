"""Policies as objects inside the selective classifier."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    PossibilisticLogisticRegression,
    SelectiveClassifier,
    decisions,
    measures,
    metrics,
    predict_details,
)
from credal_sklearn.policies import (
    Conformal,
    Cost,
    Coverage,
    Policy,
    Recall,
    Risk,
    RiskMenu,
    Shortlist,
    Threshold,
)
from tests.models import FOREST


class AboveMedian(Policy):
    def calibrate(self, rows):
        self.median_ = np.median(rows.predictions.uncertainty)

    def apply_rule(self, predictions, segments):
        abstained = predictions.uncertainty > self.median_
        return predictions.columns, abstained, predictions.proba > 0.1


POLICIES = [
    Threshold(0.2),
    Coverage(0.8, per_class=True),
    Risk({0: 0.1, 1: 0.2, 2: 0.2}),
    Recall({0: 0.95}),
    Cost([[0, 1, 1], [5, 0, 1], [1, 1, 0]], abstain_cost=0.3),
    Conformal(0.95),
    Shortlist(Risk(0.1), 0.9),
    AboveMedian(),
]


@pytest.fixture
def stopped_clock(monkeypatch):
    """Two certificates that are compared may be made in different seconds."""
    clock = "credal_sklearn.policies._calibration.timestamp"
    monkeypatch.setattr(clock, lambda: "2030-01-07T00:00:00+00:00")


@pytest.mark.parametrize("policy", POLICIES, ids=lambda p: type(p).__name__)
@pytest.mark.usefixtures("stopped_clock")
def test_inside_it_decides_as_on_arrays(population, policy):
    X, y = population
    bayes = FrozenEstimator(GaussianNB().fit(X[:500], y[:500]))
    X_new, X, y = X[2500:2800], X[500:2500], y[500:2500]
    model = SelectiveClassifier(bayes, policy=policy).fit(X, y)
    alone = clone(policy).fit(predict_details(bayes, X), y)
    expected = alone.decide(predict_details(bayes, X_new))
    with config_context(working_memory=0.05):
        found = pickle.loads(pickle.dumps(model)).decide(X_new)
    for field in ("labels", "abstained", "label_sets"):
        assert_array_equal(getattr(found, field), getattr(expected, field))
    assert 0 < found.abstained.sum() < len(found)
    assert_array_equal(
        model.predict(X_new), np.where(found.abstained, -1, found.labels)
    )
    assert_array_equal(model.explain(X_new)["referred"], found.abstained)
    assert json.loads(json.dumps(model.certificate_)) == alone.certificate_
    assert not [name for name in vars(policy) if name.endswith("_")]


@pytest.mark.parametrize(
    ("short", "policy"),
    [
        ({"threshold": 0.2}, Threshold(0.2)),
        ({"coverage": 0.7, "per_class": True}, Coverage(0.7, per_class=True)),
        ({"risk": 0.3, "confidence": 0.8}, Risk(0.3, confidence=0.8)),
        ({"risk": 0.5, "per_class": True}, Risk(0.5, per_class=True)),
    ],
)
@pytest.mark.usefixtures("stopped_clock")
def test_short_forms_are_the_policies(data, short, policy):
    one, other = (
        SelectiveClassifier(GaussianNB(), random_state=0, **options).fit(*data[:2])
        for options in (short, {"policy": policy})
    )
    assert_array_equal(one.threshold_, other.threshold_)
    assert one.policy_ == other.policy_ == next(iter(short))
    assert json.dumps(one.certificate_, allow_nan=False) == json.dumps(
        other.certificate_
    )
    one.fitted_policy_.threshold_ = -np.inf * np.ones_like(one.threshold_)
    assert one.predict_abstention(data[2]).all()


def test_a_search_over_a_policys_parameter(population):
    X, y = population[0][:900], population[1][:900]
    model = SelectiveClassifier(GaussianNB(), policy=Recall(0.5), random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model),
        {"selectiveclassifier__policy__recall": [0.9, 0.6]},
        scoring=metrics.make_selective_scorer("coverage"),
        cv=2,
    )
    assert search.fit(X, y).best_params_ == {"selectiveclassifier__policy__recall": 0.6}


def test_a_promise_about_true_classes_holds_out_a_share_of_each(population):
    X, y = population[0][:1000], np.arange(1000) < 40
    for seed in range(3):
        model = SelectiveClassifier(GaussianNB(), policy=Recall(0.6), random_state=seed)
        assert model.fit(X, y).estimator_.class_count_.tolist() == [624, 26]


def test_a_promise_from_folds_is_not_exact(data):
    model = SelectiveClassifier(GaussianNB(), risk=0.3, cv=5).fit(*data[:2])
    assert (
        model.estimator_.class_count_.sum()
        == model.certificate_["n_calibration"]
        == 200
    )
    assert model.certificate_.get("exact") is False
    assert model.set_params(cv=None).fit(*data[:2]).certificate_["exact"] is True


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("by", ["region", -1, lambda X: X["region"]])
def test_segments_each_get_their_own_threshold(population, by, hold):
    X, y = population
    region = np.where(X[:, 0] > 0.5, "north", "south").tolist()
    region[-1] = "east"
    frame = hold(dict(zip("abcdef", X.T, strict=True)) | {"region": region})
    numbers = make_column_transformer(("passthrough", list("abcdef")))
    model = SelectiveClassifier(
        make_pipeline(numbers, GaussianNB()), coverage=0.6, segment_by=by, cv=2
    )
    abstained = model.fit(frame[:3000], y[:3000]).predict_abstention(frame)
    for name in ("north", "south"):
        assert abstained[np.equal(region, name)].mean() == pytest.approx(0.4, abs=0.04)
    assert abstained[-1]
    assert "segment" in model.explain(frame[-1:])["reason"][0]


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_a_fixed_threshold_knows_every_segment(data, hold):
    X, y, _ = data
    X = np.c_[np.arange(200) % 4, X]
    model = SelectiveClassifier(FOREST, threshold=1, segment_by=0).fit(hold(X), y)
    X[0, 0] = 7
    assert model.predict_abstention(hold(X)).tolist() == [True] + [False] * 199


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "risk"}, "policy must be an instance"),
        ({"policy": RiskMenu([0.1])}, r"Give FrozenEstimator\(menu.choose"),
        ({"policy": Risk(0.1), "risk": 0.1}, "got risk and policy"),
        ({"policy": Risk(0.1), "confidence": 0.99}, "Set .* on the policy"),
        ({"policy": Recall(95)}, "recall"),
        ({"coverage": 0.5, "segment_by": "region"}, "'region', and X has 6 unnamed"),
        ({"coverage": 0.5, "segment_by": 6}, "segment_by must be"),
        ({"coverage": 0.5, "segment_by": lambda X: [1, 2]}, "each of the 200 rows"),
        ({"coverage": 0.5, "cv": [(np.arange(9), np.arange(0))]}, "holds out no rows"),
    ],
)
def test_bad_policies_and_segments_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        SelectiveClassifier(GaussianNB(), **options).fit(*data[:2])


@pytest.mark.parametrize("estimator", [FOREST, PossibilisticLogisticRegression()])
def test_a_class_that_only_the_calibration_rows_have(data, estimator):
    X, y, X_new = data
    y, known = np.r_[y[:-1] + (y[:-1] > 0), 1], [0, 2, 3]
    cv = [(np.arange(120), np.arange(120, 200))]
    model = SelectiveClassifier(estimator, risk=0.4, cv=cv).fit(X, y)
    for method in ("predict_proba", "predict_interval", "predict_set"):
        found = getattr(model, method)(X_new)
        assert_array_equal(found[:, known], getattr(model.estimator_, method)(X_new))
        assert not found[:, 1].any()
    credal, inner = model.predict_credal(X_new), model.estimator_.predict_credal(X_new)
    assert_array_equal(credal.lower, model.predict_interval(X_new)[..., 0])
    assert_allclose(measures.decompose(credal), measures.decompose(inner))
    assert_allclose(
        credal.upper_expectation([1, 9, 2, 3]), inner.upper_expectation([1, 2, 3])
    )
    cost = 3 * np.triu(np.ones((4, 4)), 1) + np.tril(np.ones((4, 4)), -1)
    assert_array_equal(
        model.predict_set(X_new, cost=cost), decisions.maximality(credal, cost)
    )
    assert_array_equal(model.decide(X_new).labels, model.estimator_.predict(X_new))


def test_a_frozen_step_that_knows_more_classes_than_y(data):
    X, y, X_new = data
    bayes = GaussianNB().fit(X, y)
    model = SelectiveClassifier(make_pipeline(FrozenEstimator(bayes)), threshold=1)
    assert_array_equal(
        model.fit(X[y > 0], y[y > 0]).predict(X_new), bayes.predict(X_new)
    )


@pytest.mark.parametrize(
    ("classes", "abstain_label", "mark"),
    [
        (np.array(["2020", "2021", "2022"], "M8[ns]"), "auto", "NaT"),
        (np.array(["2020", "2021", "2022"], "M8[ns]"), "review", "review"),
        (np.array([1, 2, 3], "m8[ns]"), "auto", "NaT"),
        (np.array(["a", "b", "c"], np.dtypes.StringDType()), "auto", "abstain"),
    ],
)
def test_unusual_labels_come_back(data, classes, abstain_label, mark):
    X, y, X_new = data
    model = SelectiveClassifier(FOREST, coverage=0.7, cv=2, random_state=0)
    columns, area = model.fit(X, y).predict(X_new), model.score(X, y)
    labels = (
        model.set_params(abstain_label=abstain_label).fit(X, classes[y]).predict(X_new)
    )
    assert list(labels[columns >= 0]) == list(classes[columns[columns >= 0]])
    assert {str(label) for label in labels[columns < 0]} == {mark}
    assert model.score(X, classes[y]) == area


class Doubling(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize("uncertainty", ["TP", ErrorScorer(cv=2)])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), Doubling(), CredalRandomForestClassifier(4)),
        StackingClassifier([("bayes", GaussianNB())], cv=2),
    ],
)
def test_models_that_hide_what_they_are(data, estimator, uncertainty):
    X, y, X_new = data
    model = SelectiveClassifier(estimator, uncertainty=uncertainty, coverage=0.8, cv=2)
    assert_array_equal(
        model.fit(X, y).decide(X_new).labels, model.estimator_.predict(X_new)
    )


class ByPosition(GaussianNB):
    def fit(self, X, y):
        return super().fit(np.asarray(X), y)

    def _check_X(self, X):
        return np.asarray(X)


def test_columns_are_put_back_for_a_model_that_does_not_check_them(data):
    frame = pd.DataFrame(data[0], columns=list("abcdef"))
    model = SelectiveClassifier(ByPosition(), threshold=0.2).fit(frame, data[1])
    assert_array_equal(model.predict(frame[list("fedcba")]), model.predict(frame))
