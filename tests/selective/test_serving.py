"""A fitted promise meets rows, scores and thresholds that are not quite its own."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from credal_sklearn import (
    CredalRandomForestClassifier,
    NoveltyScorer,
    Predictions,
    SelectiveClassifier,
    predict_details,
)
from credal_sklearn.policies import Conformal, Threshold

FOREST = CredalRandomForestClassifier(8, random_state=0)


def selective(estimator=FOREST, **options):
    return SelectiveClassifier(estimator, random_state=0, **options)


def logged(model, X, uncertainty):
    return Predictions.from_proba(model.predict_proba(X), uncertainty=uncertainty)


def test_a_measure_of_sets_is_not_that_of_their_centres(data):
    X, y, X_new = data
    model = selective(risk=0.5).fit(X, y)
    with pytest.raises(ValueError, match="of credal sets; .* of plain probabilities"):
        model.fitted_policy_.decide(logged(model, X_new, "total_predictive"))
    found = logged(model, X_new, model.predict_uncertainty(X_new))
    assert_array_equal(
        model.fitted_policy_.decide(found).abstained, model.predict_abstention(X_new)
    )


@pytest.mark.parametrize(
    ("estimator", "measure"), [(FOREST, "margin"), (GaussianNB(), "total_predictive")]
)
def test_logs_serve_where_they_give_the_same_score(estimator, measure, data):
    X, y, X_new = data
    model = selective(estimator, uncertainty=measure, threshold=0.3).fit(X, y)
    decisions = model.fitted_policy_.decide(logged(model, X_new, measure))
    assert_array_equal(decisions.abstained, model.predict_abstention(X_new))


def test_a_changed_threshold_voids_the_certificate(data):
    X, y, X_new = data
    model = selective(risk=0.5).fit(X, y)
    model.fitted_policy_.threshold_ = 0.0
    assert model.predict_abstention(X_new).all()
    for certificate in model.certificate_, model.fitted_policy_.certificate_:
        assert not certificate["exact"]
        assert "threshold has been changed" in json.dumps(certificate)
    with pytest.raises(AttributeError, match="threshold_.*no setter"):
        model.threshold_ = 1.0


def test_thresholds_in_a_series_go_by_name():
    found = Predictions.from_proba([[0.7, 0.3], [0.3, 0.7]], ["bad", "good"])
    policy = Threshold(pd.Series({"good": 0.1, "bad": 0.4}), per_class=True)
    assert policy.fit(found, found.labels).threshold_.tolist() == [0.4, 0.1]


def test_no_row_is_called_strange_because_nothing_was_certified(data):
    X, y, X_new = data
    with pytest.warns(UserWarning, match="cannot be certified"):
        model = selective(uncertainty=NoveltyScorer(), risk=0.001).fit(X, y)
    reasons = set(model.explain(X_new)["reason"])
    assert reasons == {"no threshold could be certified for it"}


def test_lists_of_times_hold_times(data):
    X, y, X_new = data
    times = np.array(["2020", "2021", "2022"], "M8[ns]")
    lists = selective(policy=Conformal()).fit(X, times[y]).explain(X_new)["shortlist"]
    assert {label for labels in lists for label in labels} == set(times)


def test_a_segment_is_read_from_its_column_wherever_that_stands(data):
    X = pd.DataFrame(data[0]).add_prefix("x").assign(x5=np.arange(200) % 2)
    by_name = make_column_transformer(("passthrough", list(X)))
    model = selective(make_pipeline(by_name, FOREST), threshold=0.3, segment_by=5)
    found = predict_details(model.fit(X, data[1]), X.iloc[:, ::-1], uncertainty="TP")
    assert_array_equal(found.segments, X.x5)


def segments_of(values):
    return Predictions.from_proba([[1, 0]] * 2, segments=values).segments.tolist()


@pytest.mark.parametrize(
    "values",
    [
        [date(2020, 1, 1), None],
        [datetime(2020, 1, 1, tzinfo=UTC), pd.NaT],
        pd.Series(pd.to_datetime(["2020-01-01", None])),
        pd.Series(pd.to_datetime(["2020-01-01", None])).astype(object),
        list(np.array(["2020-01-01", "NaT"], "M8[ns]")),
    ],
)
def test_a_date_is_one_segment_whatever_holds_it(values):
    assert segments_of(values) == ["2020-01-01T00:00:00", None]


def test_large_ids_beside_a_missing_one_stay_exact():
    assert segments_of(pd.Series([2**60 + 1, None], dtype="Int64")) == [2**60 + 1, None]


def test_a_segment_with_no_calibration_row_is_named(data):
    X, y, _ = data
    X = np.c_[X, np.arange(200) < 3]
    cv = [(np.arange(100), np.arange(100, 200))]
    with pytest.warns(UserWarning, match="No calibration row is in segment 1"):
        selective(risk=0.6, segment_by=6, cv=cv).fit(X, y)
