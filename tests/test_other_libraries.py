"""Other libraries' real models, through each policy and scorer.

They are large, so ``make test`` skips these tests until ``make libraries`` has
installed them. ``make test-libraries`` installs them and runs this file alone.
"""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    ErrorScorer,
    NoveltyScorer,
    Predictions,
    SelectiveClassifier,
    UncertaintyScorer,
    compare_measures,
    policies,
    predict_details,
)
from credal_sklearn.monitoring import ErrorBudget
from tests.models import FOREST
from tests.predictions.test_fingerprint import assert_fingerprint_follows_the_fit

catboost, lightgbm, skrub, xgboost, ensemble, sampling, imblearn = map(
    pytest.importorskip,
    [
        *("catboost", "lightgbm", "skrub", "xgboost"),
        *("imblearn.ensemble", "imblearn.over_sampling", "imblearn.pipeline"),
    ],
)
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be certified")

NAMES = ["blood pressure", *"bcdef"]
MODELS = {
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    "catboost": catboost.CatBoostClassifier(
        iterations=8, depth=3, verbose=0, thread_count=1, allow_writing_files=False
    ),
    "sampler": imblearn.make_pipeline(
        sampling.RandomOverSampler(random_state=0), FOREST
    ),
    "smote": imblearn.make_pipeline(
        sampling.SMOTE(random_state=0), LogisticRegression()
    ),
    "balanced forest": ensemble.BalancedRandomForestClassifier(5, random_state=0),
    "balanced bootstrap": ensemble.BalancedRandomForestClassifier(
        5, bootstrap=True, random_state=0
    ),
    "balanced bagging": ensemble.BalancedBaggingClassifier(
        n_estimators=3, random_state=0
    ),
    "easy ensemble": ensemble.EasyEnsembleClassifier(
        2, LogisticRegression(), random_state=0
    ),
    "skrub": make_pipeline(skrub.TableVectorizer(), FOREST),
}
POLICIES = [
    policies.Threshold(0.3),
    policies.Coverage(0.8, per_class=True),
    policies.Risk(0.3),
    policies.Recall(0.8),
    policies.Cost(abstain_cost=0.2),
    policies.Conformal(),
    policies.Shortlist(policies.Coverage(0.6), 0.8),
]
FIT, CALIBRATE = np.arange(300), np.arange(300, 600)


def each(names=MODELS):
    return pytest.mark.parametrize("name", names)


def table(population, name, n_classes):
    """A frame with a shuffled index, labels as the model takes them, and new rows."""
    X = pd.DataFrame(population[0][:680], np.arange(680)[::-1], NAMES)
    y = np.minimum(population[1][:600], n_classes - 1)
    if name == "skrub":
        X["kind"] = np.where(X["b"] > 0, "high", "low")
    return X[:600], y if name == "xgboost" else np.array(["z", "a", "m"])[y], X[600:]


@each()
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("frozen", [False, True])
def test_each_policy_and_scorer_agrees_with_the_model_alone(
    population, name, n_classes, frozen
):
    X, y, X_new = table(population, name, n_classes)
    alone = clone(MODELS[name]).fit(X[:300], y[:300])
    labels, proba = np.ravel(alone.predict(X_new)), alone.predict_proba(X_new)
    cases = [(policy, "TP") for policy in POLICIES]
    scorers = [UncertaintyScorer(measure="margin"), ErrorScorer(cv=2)]
    if name in ("sampler", "balanced forest", "skrub") and not frozen:
        scorers.append(NoveltyScorer())
    cases += [(policies.Risk(0.3), scorer) for scorer in scorers]

    for policy, uncertainty in cases:
        model = SelectiveClassifier(
            MODELS[name], policy=policy, uncertainty=uncertainty
        )
        if frozen:
            model.set_params(estimator=FrozenEstimator(alone)).fit(X[300:], y[300:])
        elif policy.needs_calibration:
            model.set_params(cv=[(FIT, CALIBRATE)]).fit(X, y)
        else:
            model.fit(X[:300], y[:300])
        found, decisions = predict_details(model, X_new), model.decide(X_new)
        assert_array_equal(model.classes_, alone.classes_)
        assert_array_equal(found.labels, labels)
        assert_allclose(found.proba, proba, atol=1e-6)
        assert decisions.label_sets.shape == (80, n_classes)
        answered = ~decisions.abstained
        assert answered.shape == (80,)
        assert_array_equal(model.predict(X_new)[answered], decisions.labels[answered])
        # These two choose the label themselves.
        if not isinstance(policy, policies.Cost | policies.Conformal):
            assert_array_equal(decisions.labels[answered], labels[answered])


@each()
def test_folds_names_and_comparisons(population, name):
    X, y, X_new = table(population, name, 3)
    scorer = UncertaintyScorer(MODELS[name], cv=2).set_output(transform="pandas")
    assert scorer.fit_transform(X, y).index.equals(X.index)
    assert scorer.get_feature_names_out(X.columns).tolist() == ["total_predictive"]
    result = compare_measures(MODELS[name], X, y, measures=["TP"], cv=2, random_state=0)
    assert result.aurc["TP"].mean() < 0.25
    model = SelectiveClassifier(MODELS[name], coverage=0.7, cv=2, random_state=0)
    assert 0.4 < 1 - np.mean(model.fit(X, y).explain(X_new)["referred"]) < 0.95


@each(["catboost", "lightgbm", "xgboost", "skrub"])
def test_columns_in_another_order_give_the_same_answer_or_an_error(population, name):
    X, y, X_new = table(population, name, 2)
    scorer = ErrorScorer(cv=2, random_state=0)
    model = SelectiveClassifier(MODELS[name], uncertainty=scorer, threshold=0.1).fit(
        X, y
    )
    reordered = X_new[X_new.columns[::-1]]
    for method in (model.predict, model.predict_proba, model.uncertainty_.transform):
        if name in ("xgboost", "skrub"):
            with pytest.raises(ValueError, match="feature_names mismatch|[Cc]olumns"):
                method(reordered)
        else:
            assert_array_equal(method(reordered), method(X_new))


@each(["catboost", "lightgbm", "xgboost"])
def test_boolean_labels_come_back(population, name):
    X, y, X_new = table(population, "xgboost", 2)
    model = SelectiveClassifier(MODELS[name], risk=0.3, random_state=0).fit(X, y == 1)
    decisions = model.decide(X_new)
    assert decisions.labels.dtype == bool
    assert_array_equal(decisions.labels, model.predict_proba(X_new)[:, 1] > 0.5)


@pytest.mark.parametrize("uncertainty", ["TP", ErrorScorer(cv=2)])
def test_xgboost_when_the_hold_out_takes_a_whole_class(population, uncertainty):
    X, y, X_new = table(population, "xgboost", 3)
    y = np.r_[y[:-1] + (y[:-1] > 0), 1]
    model = SelectiveClassifier(
        MODELS["xgboost"], uncertainty=uncertainty, risk=0.3, cv=[(FIT, CALIBRATE)]
    )
    proba = model.fit(X, y).predict_proba(X_new)
    alone = clone(MODELS["xgboost"]).fit(X[:300], y[:300] - (y[:300] > 0))
    assert_array_equal(proba[:, [0, 2, 3]], alone.predict_proba(X_new))
    assert_array_equal(model.decide(X_new).labels, proba.argmax(axis=1))


@pytest.mark.parametrize(
    "model",
    [
        MODELS["xgboost"],
        make_pipeline("passthrough", MODELS["xgboost"]),
        GridSearchCV(MODELS["xgboost"], {"max_depth": [2]}, cv=2),
        clone(MODELS["xgboost"]).set_params(objective="multi:softprob", num_class=2),
    ],
)
@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_xgboost_is_shown_the_ranks_of_other_labels(population, model, labels):
    X, y, X_new = table(population, "xgboost", 2)
    fitted = SelectiveClassifier(model).fit(X, np.array(labels)[y])
    proba = clone(model).fit(X, y).predict_proba(X_new)
    assert_array_equal(fitted.predict_proba(X_new), proba)
    assert_array_equal(fitted.predict(X_new), np.array(labels)[proba.argmax(axis=1)])


@pytest.mark.parametrize(
    "model",
    [
        imblearn.make_pipeline(
            sampling.RandomOverSampler(sampling_strategy=1.0, random_state=0),
            MODELS["xgboost"],
        ),
        make_pipeline(SelectFromModel(MODELS["xgboost"]), LogisticRegression()),
        GridSearchCV(Pipeline([("m", FOREST)]), {"m": [MODELS["xgboost"]]}, cv=2),
    ],
)
def test_xgboost_deep_inside_another_model(population, model):
    X, y, X_new = table(population, "xgboost", 2)
    proba = SelectiveClassifier(model).fit(X, y + 1).predict_proba(X_new)
    assert_array_equal(proba, clone(model).fit(X, y).predict_proba(X_new))


def test_a_grid_that_names_classes_is_shown_no_ranks(population):
    X, y, _ = table(population, "xgboost", 2)
    steps = [("pick", SelectFromModel(MODELS["xgboost"])), ("m", LogisticRegression())]
    search = GridSearchCV(Pipeline(steps), {"m__class_weight": [None, {1: 9}]}, cv=2)
    with pytest.raises(ValueError, match="Invalid classes"):
        SelectiveClassifier(search).fit(X, y + 1)


@pytest.mark.parametrize(
    "scoring",
    [
        "recall",
        make_scorer(recall_score),
        {"it": make_scorer(recall_score), "a": "roc_auc"},
    ],
)
def test_a_search_scores_the_labels_that_were_given(population, scoring):
    X, y = population[0][:400], np.where(np.arange(400) % 8 == 0, 1, 2)
    refit = "it" if isinstance(scoring, dict) else True
    search = GridSearchCV(MODELS["xgboost"], {"max_depth": [2]}, cv=2)
    model = SelectiveClassifier(clone(search).set_params(scoring=scoring, refit=refit))
    search.set_params(scoring=make_scorer(recall_score, pos_label=0)).fit(X, y - 1)
    assert model.fit(X, y).estimator_.estimator_.best_score_ == search.best_score_ < 0.5


def test_a_searchs_scorer_may_read_the_models_attributes(population):
    X, y = population[0][:100], 1 + np.arange(100) % 2
    search = GridSearchCV(
        MODELS["xgboost"], {"max_depth": [2]}, scoring=lambda m, X, y: m.max_depth, cv=2
    )
    assert SelectiveClassifier(search).fit(X, y).estimator_.estimator_.best_score_ == 2


def test_training_rows_are_refused_though_each_tree_drew_a_sample(population):
    X, y = population[0], population[1] == 0
    booster = lightgbm.LGBMClassifier(subsample=0.6, subsample_freq=1, verbose=-1)
    model = SelectiveClassifier(
        FrozenEstimator(booster.fit(X[:2000], y[:2000])), risk=0.3
    )
    with pytest.raises(ValueError, match="trees were grown on the calibration rows"):
        model.fit(X[:2000], y[:2000])
    assert model.fit(X[2000:4000], y[2000:4000]).certificate_["exact"]


def test_a_tuned_threshold_with_a_scorer_is_shown_no_ranks(population):
    X, y, _ = table(population, "xgboost", 2)
    tuned = TunedThresholdClassifierCV(
        MODELS["xgboost"], scoring=make_scorer(recall_score)
    )
    with pytest.raises(ValueError, match="Invalid classes"):
        SelectiveClassifier(tuned).fit(X, y + 1)


@each(["lightgbm", "xgboost", "catboost"])
def test_a_boosters_training_rows_are_refused_and_fresh_ones_are_not(population, name):
    X, y = population[0], (population[1] == 0).astype(int)
    frozen = FrozenEstimator(clone(MODELS[name]).fit(X[:1000], y[:1000]))
    model = SelectiveClassifier(frozen, risk=0.3)
    with pytest.raises(ValueError, match="trees were grown on the calibration rows"):
        model.fit(X[999::-1], y[999::-1])
    with pytest.raises(ValueError, match="trees were grown on the calibration rows"):
        policies.Risk(0.3).fit(predict_details(frozen, X[:1000]), y[:1000])
    for start in range(1000, 6000, 1000):
        rows = slice(start, start + 1000)
        assert model.fit(X[rows], y[rows]).certificate_["exact"]


@each(["lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize("way", ["groups", "cv", "novelty", "calibrated"])
def test_a_boosters_training_rows_are_refused_though_few_calibrate(
    population, name, way
):
    X, y = population[0][:1000], (population[1][:1000] == 0).astype(int)
    frozen = FrozenEstimator(clone(MODELS[name]).fit(X, y))
    options = {
        "cv": {"cv": 0.3},
        "novelty": {"novelty": 0.05},
        "calibrated": {"estimator": CalibratedClassifierCV(frozen)},
    }
    model = SelectiveClassifier(frozen, risk=0.02).set_params(**options.get(way, {}))
    with pytest.raises(ValueError, match="the calibration rows are not new"):
        model.fit(X, y, groups=np.arange(1000) // 4 if way == "groups" else None)


@pytest.mark.parametrize(
    ("name", "options", "n_classes", "is_checked"),
    [
        ("xgboost", {"multi_strategy": "multi_output_tree"}, 3, False),
        ("xgboost", {"multi_strategy": "multi_output_tree"}, 2, True),
        ("xgboost", {"booster": "gblinear"}, 2, False),
        ("xgboost", {"booster": "dart"}, 3, True),
        ("catboost", {"loss_function": "MultiClass"}, 2, False),
        ("catboost", {}, 3, False),
        ("catboost", {}, 2, True),
        ("lightgbm", {"linear_tree": True}, 3, True),
    ],
)
def test_trees_that_cannot_be_read_count_as_unchecked(
    population, name, options, n_classes, is_checked
):
    X, y, _ = table(population, name, n_classes)
    booster = clone(MODELS[name]).set_params(**options).fit(X[:300], y[:300])
    model = SelectiveClassifier(FrozenEstimator(booster), risk=0.3)
    assert model.fit(X[300:], y[300:]).certificate_["rows_checked"] is is_checked
    stored = pickle.loads(pickle.dumps(predict_details(booster, X[300:])))
    assert stored.model_fingerprint == model.certificate_["model_fingerprint"]


@each(["lightgbm", "xgboost", "catboost", "smote"])
def test_a_fingerprint_survives_storage_and_changes_with_a_refit(population, name):
    X, y, _ = table(population, name, 3)
    assert_fingerprint_follows_the_fit(MODELS[name], X, y)


def test_a_model_that_ranks_the_labels_itself_is_not_wrapped(population):
    X, y, _ = table(population, "lightgbm", 2)
    vote = VotingClassifier([("a", MODELS["xgboost"])], voting="soft")
    assert isinstance(SelectiveClassifier(vote).fit(X, y).estimator_, VotingClassifier)


def test_a_budget_takes_lightgbms_logged_probabilities(population):
    X, y, X_new = table(population, "lightgbm", 2)
    model = clone(MODELS["lightgbm"]).fit(X[:300], y[:300])
    logged = Predictions.from_proba(model.predict_proba(X_new), model.classes_)
    budget = ErrorBudget(0.2, random_state=0)
    budget.fit(predict_details(model, X[300:]), y[300:])
    expected = deepcopy(budget).route(predict_details(model, X_new))
    assert_array_equal(budget.route(logged).abstained, expected.abstained)


def test_xgboost_with_a_column_for_each_of_two_classes(population):
    X, y, X_new = table(population, "xgboost", 2)
    boost = clone(MODELS["xgboost"]).set_params(objective="multi:softprob", num_class=2)
    model = SelectiveClassifier(boost, risk=0.3, cv=[(FIT, CALIBRATE)]).fit(X, y)
    proba = boost.fit(X[:300], y[:300]).predict_proba(X_new)
    decisions = model.decide(X_new)
    assert not decisions.abstained.all()
    assert_array_equal(decisions.labels, proba.argmax(axis=1))


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_a_policy_decides_alike_on_lightgbms_logged_probabilities(population, policy):
    X, y, X_new = table(population, "lightgbm", 2)
    model = SelectiveClassifier(MODELS["lightgbm"], policy=policy, random_state=0)
    proba = model.fit(X, y).estimator_.predict_proba(X_new)
    logged = Predictions.from_proba(proba, model.classes_)
    found, expected = model.fitted_policy_.decide(logged), model.decide(X_new)
    for name in "labels", "abstained", "label_sets":
        assert_array_equal(getattr(found, name), getattr(expected, name))


def test_a_sampler_that_names_classes_is_shown_no_ranks(population):
    X, y, _ = table(population, "xgboost", 2)
    sampler = sampling.RandomOverSampler(sampling_strategy={1: 900})
    model = SelectiveClassifier(imblearn.make_pipeline(sampler, MODELS["xgboost"]))
    with pytest.raises(ValueError, match="Invalid classes"):
        model.fit(X, y + 1)


@each(["balanced forest", "balanced bootstrap", "balanced bagging", "easy ensemble"])
def test_imbalanced_learns_ensembles_become_credal(population, name):
    X, y, X_new = table(population, name, 3)
    model = CredalEnsembleClassifier(MODELS[name], credal_set="prior", smoothing=0)
    model.fit(X, y)
    model.likelihoods_[:] = 1
    assert_allclose(model.predict_proba(X_new), model.estimator_.predict_proba(X_new))


def test_oversampling_before_the_promise_is_warned_about(population):
    X, y = population[0][:1000], population[1][:1000] == 0
    model = SelectiveClassifier(FOREST, risk=0.3, random_state=0)
    with pytest.warns(UserWarning, match="copies of"):
        imblearn.make_pipeline(sampling.RandomOverSampler(), model).fit(X, y)


@pytest.mark.parametrize("sampler", ["SMOTE", "ADASYN", "BorderlineSMOTE"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_synthetic_rows_are_no_evidence(sampler, is_sorted, rng):
    X = pd.DataFrame(rng.normal(size=(3000, 5))).add_prefix("x")
    X["visits"] = rng.poisson(3, 3000)  # The sampler cuts these to whole numbers.
    y = np.searchsorted([2.5, 3.5], X.x0 + rng.logistic(size=3000))
    train = np.argsort(y[:600], kind="stable") if is_sorted else np.arange(600)
    forest = CredalRandomForestClassifier(30, random_state=0)
    model = imblearn.make_pipeline(getattr(sampling, sampler)(random_state=0), forest)
    model.fit(X.iloc[train], y[train])
    assert forest.n_groups_ == pytest.approx(600, abs=20 * is_sorted)
    assert forest.suspect_column_ is None

    X, y = X[600:], y[600:]
    shares = np.bincount(y) / len(y)
    assert_allclose(model.predict_proba(X).mean(axis=0), shares, atol=0.03)
    ours, plain = (
        recall_score(y > 0, m.predict(X) > 0) for m in (model, forest.estimator_)
    )
    assert ours >= plain


@pytest.mark.parametrize(
    ("sampler", "are_grades"), [("SMOTE", False), ("SMOTE", True), ("SVMSMOTE", False)]
)
def test_a_promise_on_synthetic_rows_is_not_exact(sampler, are_grades, rng):
    X = rng.normal(size=(1000, 8))
    y = X[:, 0] + rng.logistic(size=1000) > 2
    X = np.rint(X + 3).clip(1, 5) if are_grades else X
    model = SelectiveClassifier(FOREST, risk=0.4, random_state=0)
    with pytest.warns(UserWarning, match="oversampling"):
        model.fit(*getattr(sampling, sampler)(random_state=0).fit_resample(X, y))
    assert not model.certificate_["exact"]
    assert model.n_groups_ == 1000
