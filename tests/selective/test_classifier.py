import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    NoveltyScorer,
    SelectiveClassifier,
    UncertaintyScorer,
    metrics,
)

FOREST = CredalRandomForestClassifier(6, random_state=0)


def test_a_search_over_measures_on_a_frame_with_text_labels(data):
    X, y, X_new = data
    X, X_new = (pd.DataFrame(rows, columns=list("abcdef")) for rows in (X, X_new))
    pipeline = make_pipeline(
        StandardScaler(), SelectiveClassifier(FOREST, coverage=0.8)
    )
    grid = {"selectiveclassifier__uncertainty": ["ES", "TP"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, pd.Series(y).map("k{}".format))
    assert search.best_params_ == {"selectiveclassifier__uncertainty": "TP"}
    assert set(search.predict(X_new)) == {"k0", "k1", "k2", "abstain"}


def test_the_threshold_moves_the_labels_but_not_the_score(data):
    X, y, _ = data
    forest = clone(FOREST).fit(X[:120], y[:120])
    X, y = X[120:], y[120:]
    labels, scores = forest.predict(X), forest.predict_uncertainty(X)
    for threshold in (None, -1, np.sort(scores)[40]):
        model = SelectiveClassifier(FrozenEstimator(forest), threshold=threshold).fit(
            X, y
        )
        abstained = scores > (np.inf if threshold is None else threshold)
        assert_array_equal(model.predict_abstention(X), abstained)
        assert_array_equal(model.predict(X), np.where(abstained, -1, labels))
        assert_array_equal(model.predict_proba(X), forest.predict_proba(X))
        assert model.score(X, y) == metrics.accuracy_rejection_auc(y, labels, scores)
    assert_array_equal(
        model.set_params(abstain_label=None).fit(X, y).predict(X), labels
    )


@pytest.mark.parametrize(
    "estimator", [FOREST, RandomForestClassifier(6, random_state=0)]
)
@pytest.mark.parametrize("scorer", [UncertaintyScorer, NoveltyScorer, ErrorScorer])
def test_one_forest_is_grown_and_walked_once(data, forest_calls, estimator, scorer):
    X, y, X_new = data
    model = SelectiveClassifier(estimator, uncertainty=scorer(), threshold=9)
    model.set_params(random_state=0).fit(X, y)
    assert forest_calls.count("fit") == 1
    forest_calls.clear()
    labels = model.predict(X_new)
    assert len(forest_calls) == 1
    assert_array_equal(labels, model.estimator_.predict(X_new))
    alone = scorer(estimator, random_state=0).fit(X, y).transform(X_new)
    assert_array_equal(model.predict_uncertainty(X_new), alone[:, 0])


def test_users_own_measures_and_transformers(data):
    X, y, X_new = data
    model = SelectiveClassifier(FOREST, uncertainty=lambda q: q.upper[:, 0]).fit(X, y)
    upper = model.estimator_.predict_interval(X_new)[:, 0, 1]
    assert_array_equal(model.predict_uncertainty(X_new), upper)
    projection = PCA(1).set_output(transform="pandas")
    model.set_params(uncertainty=projection, coverage=0.5, cv=2).fit(X, y)
    expected = projection.fit(X).transform(X_new).to_numpy()[:, 0]
    assert_array_equal(model.predict_uncertainty(X_new), expected)


def test_a_classifiers_own_decision_rule_is_kept(data):
    X, y, X_new = data
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.05)
    model = SelectiveClassifier(eager).fit(X, y == 0)
    assert_array_equal(model.predict(X_new), eager.fit(X, y == 0).predict(X_new))


@pytest.mark.parametrize(
    ("classes", "abstain_label", "expected", "kind"),
    [
        (["n", "y"], "needs_review", "needs_review", "U"),
        (["abstain", "go"], "auto", "abstain_", "U"),
        (np.array(["n", "y"], object), "auto", "abstain", "O"),
        ([-1, 1], "auto", -2, "i"),
        ([-2.0, -1.0], "auto", -3, "f"),
        ([False, True], "auto", -1, "i"),
        (np.array([0, 255], np.uint8), "auto", -1, "i"),
        (np.array([0, 2**53 + 1], np.uint64), "auto", -1, "i"),
        (np.array([0, 1], np.int8), 1000, 1000, "i"),
        ([0, 1], 0.5, 0.5, "f"),
        ([0, 1], "review", "review", "O"),
    ],
)
def test_the_abstain_label_comes_back_whole(
    data, classes, abstain_label, expected, kind
):
    X, y, _ = data
    y = np.asarray(classes)[y % 2]
    model = SelectiveClassifier(FOREST, threshold=0.3, abstain_label=abstain_label)
    labels = cross_val_predict(model, X, y, cv=2)
    assert labels.dtype.kind == kind
    assert set(pd.Series(labels).tolist()) == {*y.tolist(), expected}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coverage": 0.8, "risk": 0.1}, "at most one of threshold.*coverage and risk"),
        ({"coverage": 80}, r"coverage must be a number in \(0, 1\]"),
        ({"risk": 0}, "risk must be"),
        ({"abstain_cost": -1}, "abstain_cost must be"),
        ({"threshold": np.nan}, "threshold must be"),
        ({"threshold": [0, 0, 0]}, "threshold must be"),
        ({"threshold": [0, 0], "per_class": True}, "each of the 3 classes"),
        ({"confidence": 1}, "confidence must be"),
        ({"per_class": "yes"}, "per_class must be"),
        ({"abstain_label": 2}, "abstain_label=2 is one of the classes"),
        ({"abstain_label": [9]}, "abstain_label must be"),
        ({"uncertainty": "doubt"}, "uncertainty.* must be one of"),
        ({"uncertainty": PCA(2)}, "must be one column"),
        (
            {"uncertainty": UncertaintyScorer(measure=["TP", "EP"])},
            "must be one column",
        ),
        ({"uncertainty": FunctionTransformer(lambda X: X[:, :1] * np.nan)}, "NaN"),
        ({"estimator": LogisticRegression(), "uncertainty": "EH"}, "is epistemic"),
        ({"coverage": 0.5, "cv": 1.5}, "cv, as a fraction"),
        ({"coverage": 0.5, "cv": 0.999}, "leaves none to train on"),
        ({"coverage": 0.5, "cv": "prefit"}, "cv"),
        ({"risk": 0.5, "cv": [([0], [1, 1])]}, "a row twice"),
        ({"estimator": KNeighborsClassifier(metric="precomputed")}, "square matrix"),
    ],
)
def test_bad_parameters_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        SelectiveClassifier(**{"estimator": FOREST, **options}).fit(*data[:2])


def test_too_many_classes_for_hartley_are_refused_before_any_fit(data, forest_calls):
    with pytest.raises(ValueError, match="at most 12 classes"):
        SelectiveClassifier(uncertainty="EH").fit(data[0], np.arange(200) % 13)
    assert not forest_calls


def test_sets_come_through_an_inner_pipeline(data):
    X, y, X_new = data
    model = SelectiveClassifier(make_pipeline(StandardScaler(), FOREST)).fit(X, y)
    scaler, forest = model.estimator_
    scaled = scaler.transform(X_new)
    assert_array_equal(model.predict_interval(X_new), forest.predict_interval(scaled))
    assert_array_equal(
        model.predict_credal(X_new).lower, forest.predict_credal(scaled).lower
    )
    assert_array_equal(
        model.predict_set(X_new, "maximin"), forest.predict_set(scaled, "maximin")
    )
    assert not hasattr(SelectiveClassifier(LogisticRegression()), "predict_interval")


def test_parameters_act_only_through_fit(data):
    X, y, X_new = data
    model = SelectiveClassifier(FOREST, threshold=0.3).fit(X, y)
    before = model.predict(X_new)
    model.set_params(threshold=None).estimator_.set_params(delta=1)
    assert_array_equal(model.predict(X_new), before)
    with pytest.warns(UserWarning, match="If it marks abstentions"):
        metrics.aurc(y[:60], before, model.predict_uncertainty(X_new))
