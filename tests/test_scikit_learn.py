"""The library inside scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from credal_sklearn import (
    CredalEnsembleClassifier,
    ErrorScorer,
    NoveltyScorer,
    PossibilisticLogisticRegression,
    SelectiveClassifier,
    UncertaintyScorer,
    compare_measures,
    unwrap,
)
from credal_sklearn.plot import CredalSetDisplay, RiskCoverageDisplay
from tests.models import FOREST, MODELS, for_each, outputs

CLASSIFIERS = {name: model for name, model in MODELS.items() if is_classifier(model)}


def test_unwrap_goes_through_any_nesting(data):
    X, y, X_new = data
    inner = make_pipeline("passthrough", make_pipeline(FOREST))
    search = GridSearchCV(make_pipeline(StandardScaler(), inner), {}, cv=2)
    with pytest.raises(NotFittedError, match="no best_estimator_"):
        unwrap(search, X_new)
    forest, scaled = unwrap(FrozenEstimator(search.fit(X, y)), X_new)
    assert forest is search.best_estimator_[-1][-1][-1]
    assert_array_equal(scaled, StandardScaler().fit(X).transform(X_new))


@for_each(CLASSIFIERS)
def test_cross_validation_calibration_and_importance(model, data):
    X, y, _ = data
    proba = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    assert np.mean(proba.argmax(axis=1) == y) > 0.6
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.7
    X = np.c_[y, 0 * y]
    result = permutation_importance(
        clone(model).fit(X, y), X, y, n_repeats=1, random_state=0
    )
    assert result.importances_mean[0] > 0.3
    assert result.importances_mean[1] == 0


def test_nested_parameters_in_a_search(data):
    model = SelectiveClassifier(FOREST, uncertainty=UncertaintyScorer())
    grid = {"estimator__alpha": [0.05, 0.5], "uncertainty__measure": ["TP", "AP"]}
    search = GridSearchCV(model, grid, cv=2).fit(*data[:2])
    assert len(set(search.cv_results_["mean_test_score"])) == 4


def test_scorers_as_named_features(data):
    frame = pd.DataFrame(data[0], np.arange(200) + 7, list("abcdef"))
    union = make_union(NoveltyScorer(FOREST, cv=2), ErrorScorer(FOREST))
    features = union.set_output(transform="pandas").fit_transform(frame, data[1])
    assert list(features) == [
        "noveltyscorer__novelty",
        "errorscorer__error_probability",
    ]
    assert features.index.equals(frame.index)


def test_pandas_output_everywhere_changes_nothing(data):
    X, y, X_new = data
    pipeline = make_pipeline(StandardScaler(), FOREST)
    model = SelectiveClassifier(
        pipeline, uncertainty=ErrorScorer(pipeline), coverage=0.8
    )
    expected = outputs(model.set_params(cv=2, random_state=0).fit(X, y), X_new)
    with config_context(transform_output="pandas"):
        assert_allclose(outputs(model.fit(X, y), X_new), expected)


@pytest.mark.parametrize(
    "wrapper", [SelectiveClassifier, UncertaintyScorer, ErrorScorer]
)
def test_tags_come_from_the_wrapped_estimator(wrapper):
    assert get_tags(wrapper()).input_tags.allow_nan
    assert get_tags(wrapper()).input_tags.sparse
    assert not get_tags(wrapper(LogisticRegression())).input_tags.allow_nan


@pytest.mark.parametrize("own_scorer", [False, True])
@pytest.mark.usefixtures("two_group_folds")
def test_weights_and_groups_are_routed(data, rng, own_scorer):
    X, y, X_new = data
    metadata = {"sample_weight": rng.random(200), "groups": np.arange(200) % 6}
    forest = clone(FOREST)
    uncertainty = ErrorScorer(forest if own_scorer else None, random_state=0)
    model = SelectiveClassifier(
        forest, uncertainty=uncertainty, coverage=0.6, cv=GroupKFold(2)
    )
    expected = clone(model).fit(X, y, **metadata)
    assert (
        expected.threshold_
        != clone(model).fit(X, y, groups=metadata["groups"]).threshold_
    )

    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            clone(model).fit(X, y, **metadata)
        for consumer in (forest, uncertainty, model):
            consumer.set_fit_request(sample_weight=True)
        routed = make_pipeline(model).fit(X, y, **metadata)[-1]
    assert routed.threshold_ == expected.threshold_
    assert_array_equal(outputs(routed, X_new), outputs(expected, X_new))


def test_routing_reaches_the_default_forest_and_honours_a_refusal(data, rng):
    X, y, X_new = data
    X, y, weights = X[:60], y[:60], rng.random(60)
    weighted = UncertaintyScorer(random_state=0).fit(X, y, weights).transform(X_new)
    unweighted = UncertaintyScorer(FOREST).fit(X, y).transform(X_new)
    with config_context(enable_metadata_routing=True):
        default = UncertaintyScorer(random_state=0).fit(X, y, weights)
        refusing = UncertaintyScorer(clone(FOREST).set_fit_request(sample_weight=False))
        assert_array_equal(default.transform(X_new), weighted)
        assert_array_equal(refusing.fit(X, y, weights).transform(X_new), unweighted)


@pytest.mark.parametrize("classifier", [FOREST, PossibilisticLogisticRegression()])
def test_a_search_around_a_pipeline(classifier, data, population):
    X, y, X_new = data
    unseen = population[0][-200:], population[1][-200:]
    search = GridSearchCV(make_pipeline(StandardScaler(), classifier), {}, cv=2)
    frozen = FrozenEstimator(search.fit(X, y))
    step, scaled = unwrap(search, X_new)
    names = ["TP", "AP", "EP", "TA", "AL", "ES", "EH", "AD", "margin"]
    expected = np.transpose([step.predict_uncertainty(scaled, name) for name in names])
    scorer = UncertaintyScorer(frozen, measure=names).fit(X, y)
    assert_array_equal(scorer.transform(X_new), expected)

    for uncertainty in ("EP", ErrorScorer()):
        selective = SelectiveClassifier(frozen, uncertainty=uncertainty, coverage=0.5)
        assert 0.2 < selective.fit(*unseen).predict_abstention(X_new).mean() < 0.8
    assert (
        len(RiskCoverageDisplay.from_estimator(search, X, y, measures=names).lines_)
        == 9
    )
    display = CredalSetDisplay.from_estimator(selective, X_new[:4], kind="simplex")
    assert_allclose(display.credal.upper, step.predict_interval(scaled[:4])[..., 1])
    assert len(compare_measures(search, X, y, cv=2).aurc) == 6


def test_the_ensemble_honours_its_estimators_request(data, rng):
    X, y, _ = data
    forest = RandomForestClassifier(3, random_state=0)
    with config_context(enable_metadata_routing=True):
        model = CredalEnsembleClassifier(forest.set_fit_request(sample_weight=False))
        model.fit(X, y, sample_weight=rng.random(200))
    assert_array_equal(model.estimator_.apply(X), forest.fit(X, y).apply(X))


def test_groups_and_weights_reach_nested_parts(data, rng):
    X, y, X_new = data
    groups, weights = np.arange(200) % 8, rng.random(200)
    search = GridSearchCV(FOREST, {}, cv=GroupKFold(2))
    scorer = ErrorScorer(LogisticRegression(), cv=GroupKFold(2), random_state=0)
    pipeline = make_pipeline("passthrough", scorer)
    model = SelectiveClassifier(
        search, uncertainty=pipeline, coverage=0.5, cv=GroupKFold(2)
    )
    expected = clone(scorer).fit(X, y, weights, groups=groups).transform(X_new)[:, 0]
    model.fit(X, y, weights, groups=groups)
    assert_array_equal(model.predict_uncertainty(X_new), expected)

    shared = scorer.set_params(estimator=None)
    model = SelectiveClassifier(LogisticRegression(), uncertainty=shared)
    expected = model.fit(X, y, groups=groups).predict_uncertainty(X_new)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(
            model.fit(X, y, groups=groups).predict_uncertainty(X_new), expected
        )
