import pickle
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from credal_sklearn import (
    CredalStackingClassifier,
    ErrorScorer,
    SelectiveClassifier,
    metrics,
)
from credal_sklearn.ensemble._stacking import classifier
from credal_sklearn.ensemble._stacking.members import default_members

pytestmark = pytest.mark.usefixtures("small_members")

MEMBERS = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=4))]


def stack(estimators=MEMBERS, **params):
    return CredalStackingClassifier(estimators, random_state=0, **params)


def width(model, X):
    return np.diff(model.predict_interval(X)).mean()


def test_default_beats_a_forest_and_ranks_errors_as_its_confidence_does(population):
    X, y = population
    model = stack(None).fit(X[:400], y[:400])
    forest = RandomForestClassifier(30, random_state=0).fit(X[:400], y[:400])
    X, y = X[400:], y[400:]
    ours = metrics.aurc(y, model.predict(X), model.predict_uncertainty(X))
    confident, plain = (
        metrics.aurc(y, m.predict(X), -m.predict_proba(X).max(axis=1))
        for m in (model, forest)
    )
    assert ours < min(0.9 * plain, 1.05 * confident)


@pytest.mark.parametrize("estimators", [None, MEMBERS])
def test_probabilities_are_the_stated_pool(estimators, data):
    X, y, X_test = data
    model = stack(estimators).fit(X, y)
    members = zip(model.named_estimators_.values(), model.weights_, strict=True)
    odds = np.exp(model.biases_) * np.prod(
        [(m.predict_proba(X_test) + 0.005 / 3) ** w for m, w in members], axis=0
    )
    proba = model.predict_proba(X_test)
    assert_allclose(proba, odds / odds.sum(axis=1, keepdims=True), rtol=1e-5)
    assert_allclose(model.predict_credal(X_test).center, proba)
    assert_allclose(
        model.predict_interval(X_test[7:8])[0], model.predict_interval(X_test)[7]
    )
    assert all(m.score(X, y) > 0.6 for m in model.named_estimators_.values())


def test_intervals_narrow_with_rows_and_with_alpha(population):
    X, y = population
    few, many = (stack().fit(X[:n], y[:n]) for n in (100, 3000))
    assert width(many, X[-300:]) < 0.7 * width(few, X[-300:])
    assert width(few.set_params(alpha=1), X[-300:]) < 1e-12


class Contrary(GaussianNB):
    def predict_proba(self, X):
        return np.roll(super().predict_proba(X), 1, axis=1)


def test_a_member_of_no_weight_is_never_asked(data, monkeypatch):
    X, y, X_test = data
    useless = [("contrary", Contrary()), ("mute", DummyClassifier())]
    model = stack(useless + MEMBERS).fit(X, y)
    assert_array_equal(model.weights_ > 0, [False, False, True, True])
    with pytest.raises(ValueError, match="(?s)NaN.*'contrary'"):
        model.predict(X_test * np.nan)
    monkeypatch.setattr(Contrary, "predict_proba", None)
    assert model.predict_interval(X_test).shape == (60, 3, 2)


@pytest.mark.parametrize(
    ("estimators", "cv"),
    [
        (None, 5),
        ([("nearest", KNeighborsClassifier(1))], 5),
        (
            [("nearest", KNeighborsClassifier(1))],
            KFold(5, shuffle=True, random_state=0),
        ),
    ],
)
def test_copies_do_not_fool_the_pool(estimators, cv, rng):
    X, y = rng.normal(size=(400, 5)), rng.integers(2, size=400)
    rows = rng.integers(120, size=600)
    model = stack(estimators, cv=cv).fit(X[rows], y[rows])
    assert log_loss(y[120:], model.predict_proba(X[120:])) < 0.8


@pytest.mark.parametrize("name", ["relevance_kernel", "linear"])
def test_members_that_add_little_on_average_each_have_their_case(
    name, rng, monkeypatch
):
    if name == "linear":  # Many rare words, each of which says a little.
        X = sparse.csr_array((rng.random((1500, 600)) < 0.03) * 1.0)
        y, n = X @ rng.normal(size=600) > 0, 600
    else:  # Two columns that act together, among idle ones.
        X = rng.normal(size=(1000, 12))
        y, n = X[:, 2] * X[:, 5] > 0, 300

    def errors():
        return 1 - stack(None, cv=2).fit(X[:n], y[:n]).score(X[n:], y[n:])

    def others(*args, **kwargs):
        return {k: v for k, v in default_members(*args, **kwargs).items() if k != name}

    with_it = errors()
    monkeypatch.setattr(classifier, "default_members", others)
    assert with_it < 0.85 * errors()


def test_a_coarse_table_is_learned_from_its_equal_rows(rng):
    X = rng.integers(2, size=(200, 2))
    proba = stack(None).fit(X, X[:, 0] ^ X[:, 1]).predict_proba([[0, 1], [1, 1]])
    assert_allclose(proba, [[0, 1], [1, 0]], atol=0.02)


@pytest.mark.parametrize(
    ("cv", "routing"), [(2, False), (2, True), (GroupKFold(2), True)]
)
def test_groups_bind_every_member_and_the_novelty(cv, routing, rng):
    centres, labels = rng.normal(size=(400, 5)), rng.integers(2, size=400)
    groups = np.repeat(np.arange(60), 4)
    X = centres[groups] + 0.01 * rng.normal(size=(240, 5))
    X[1] = X[0]
    model = stack(None, cv=cv, novelty=0.05)
    with sklearn.config_context(enable_metadata_routing=routing):
        model.fit(X, labels[groups], groups=groups)
    assert log_loss(labels[60:], model.predict_proba(centres[60:])) < 0.8
    assert np.mean(model.predict_credal(centres[60:]).ignorance > 0) < 0.15


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_stack_through_a_selective_classifier(routing, rng):
    groups = np.repeat(np.arange(100), 4)
    X = rng.normal(size=(100, 5))[groups] + 0.01 * rng.normal(size=(400, 5))
    y = rng.integers(2, size=100)[groups]
    model = SelectiveClassifier(
        stack([("nearest", KNeighborsClassifier(1))]),
        coverage=0.5,
        cv=0.25,
        random_state=0,
    )
    assert model.fit(X, y, groups=np.arange(400)).estimator_.weights_[0] > 0.5
    with sklearn.config_context(enable_metadata_routing=routing):
        assert model.fit(X, y, groups=groups).estimator_.weights_[0] < 0.2


def test_verbose_reports_the_folds_and_needs_no_extra(data, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    stack(cv=3).fit(*data[:2])
    assert capsys.readouterr() == ("", "")
    model = stack(cv=3, verbose=1).fit(*data[:2])
    assert capsys.readouterr().err.count("Done   1 tasks") == len(MEMBERS)
    with sklearn.config_context(working_memory=0.01):
        assert len(model.predict(data[0])) == 200


def test_no_cv_means_five_folds(data):
    X, y, _ = data
    assert_array_equal(stack(cv=None).fit(X, y).weights_, stack().fit(X, y).weights_)


def test_splits_may_skip_rows_repeat_them_or_train_on_one_class(data):
    X, y, X_test = data
    folds = list(KFold(3).split(X))
    once, twice = (stack(MEMBERS[:1], cv=cv).fit(X, y) for cv in (folds, 2 * folds))
    assert_allclose(once.predict_interval(X_test), twice.predict_interval(X_test), 1e-5)
    order = np.argsort(y)
    model = stack([("linear", LogisticRegression())], cv=TimeSeriesSplit(3))
    assert model.fit(X[order], y[order]).predict_proba(X_test).shape == (60, 3)


@pytest.mark.parametrize("estimators", [None, MEMBERS])
def test_weights_shape_the_pool_and_add_no_evidence(estimators, data):
    X, y, X_test = data
    weights = np.where(y == 0, 16.0, 1.0) * (np.arange(200) < 150)
    model = stack(estimators, cv=3)
    plain = model.fit(X[:150], y[:150]).predict_proba(X_test)
    weighted = model.fit(X, y, weights).predict_interval(X_test)
    assert model.predict_proba(X_test)[:, 0].mean() > plain[:, 0].mean() + 0.03
    model.fit(X[:150], y[:150], 64 * weights[:150])
    assert_allclose(model.predict_interval(X_test), weighted, atol=1e-6)


def test_routed_weights_reach_those_that_ask(data):
    X, y, _ = data
    with sklearn.config_context(enable_metadata_routing=True):
        members = [
            (name, GaussianNB().set_fit_request(sample_weight=name == "asks"))
            for name in ("asks", "declines")
        ]
        fitted = stack(members).fit(X, y, np.full(200, 2.0)).named_estimators_
    assert fitted.asks.class_count_.sum() == 400
    assert fitted.declines.class_count_.sum() == 200


def test_frozen_members_stay_as_they_are_and_keep_their_classes(population):
    X, y = population
    forest = RandomForestClassifier(10, random_state=0).fit(X[:300], y[:300])
    frozen = [("forest", FrozenEstimator(forest))]
    rows = 300 + np.flatnonzero(y[300:600] < 2)
    for members in frozen, frozen + MEMBERS:
        model = stack(members).fit(X[rows], y[rows])
        kept = model.named_estimators_.forest
        assert_array_equal(kept.predict_proba(X), forest.predict_proba(X))
        assert kept.estimator is not forest  # Its owner may fit it again.
        assert_array_equal(model.classes_, [0, 1, 2])
    with pytest.raises(ValueError, match="'forest' cannot be weighed on these rows"):
        stack(frozen + MEMBERS).fit(X[:300], y[:300])


def test_other_libraries_members_take_text_labels(data):
    lightgbm, catboost, xgboost = map(
        pytest.importorskip, ["lightgbm", "catboost", "xgboost"]
    )
    X, y, _ = data
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    members = [
        ("lightgbm", lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)),
        ("catboost", catboost.CatBoostClassifier(5, depth=3, **quiet)),
        ("xgboost", xgboost.XGBClassifier(n_estimators=5, n_jobs=1)),
    ]
    labels = np.array(["c", "a", "b"])[y]
    assert stack(members, cv=2).fit(X, labels).score(X, labels) > 0.8


def test_catboost_gets_the_frames_text_columns(rng):
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame({"town": rng.choice(["a", "b"], 60), "x": rng.random(60)})
    member = catboost.CatBoostClassifier(
        5, cat_features=("town",), verbose=0, allow_writing_files=False, thread_count=1
    )
    y = frame.town == "a"
    assert stack([("catboost", member)], cv=2).fit(frame, y).score(frame, y) == 1


def test_documents_reach_a_pipeline_untouched():
    texts = [f"{word} film number {i}" for i in range(15) for word in ("good", "bad")]
    member = make_pipeline(CountVectorizer(), MultinomialNB())
    model = stack([("words", member)]).fit(texts, [True, False] * 15)
    assert_array_equal(model.predict(["bad acting", "good plot"]), [False, True])


def test_members_are_searched_replaced_and_dropped(data):
    X, y, _ = data
    model = stack([*MEMBERS, ("scaled", make_pipeline(StandardScaler(), GaussianNB()))])
    grid = {"tree__max_depth": [2], "bayes": ["drop"]}
    best = GridSearchCV(model, grid, cv=2).fit(X, y).best_estimator_
    assert list(best.named_estimators_) == ["tree", "scaled"]
    assert best.named_estimators_.tree.max_depth == 2
    assert model.get_params()["tree__max_depth"] == 4


@pytest.mark.parametrize(
    ("params", "fit_params", "message"),
    [
        ({"estimators": []}, {}, "at least one"),
        ({"estimators": [GaussianNB()]}, {}, r"list of \(name, classifier\)"),
        ({"estimators": MEMBERS * 2}, {}, "names.*'bayes'"),
        ({"estimators": [("cv", GaussianNB())]}, {}, "names.*'cv'"),
        ({"estimators": [("a", GaussianNB)]}, {}, "'a' must be a classifier"),
        ({"estimators": [("svm", LinearSVC())]}, {}, "(?s)predict_proba.*'svm'"),
        ({"estimators": [("counts", MultinomialNB())]}, {}, "(?s)Negative.*'counts'"),
        ({"estimators": [("cold", FrozenEstimator(GaussianNB()))]}, {}, "'cold'"),
        ({"alpha": 0}, {}, "alpha"),
        ({"novelty": 0.5}, {}, "novelty"),
        ({"verbose": -1}, {}, "verbose"),
        ({"cv": 1}, {}, "cv"),
        ({"cv": [(np.arange(9), np.arange(0))]}, {}, "cv must hold out some"),
        ({}, {"groups": np.arange(20)}, "groups has 20"),
        ({}, {"grups": np.arange(200)}, "grups"),
    ],
)
def test_mistakes_are_named_and_change_nothing(params, fit_params, message, data):
    model = stack().set_params(**params)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*data[:2], **fit_params)
    assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.parametrize("estimators", [None, MEMBERS])
def test_novelty_widens_far_rows_only(estimators, population):
    X, y = population
    model = stack(estimators, novelty=0.02, cv=2).fit(X[:300], y[:300])
    assert model.predict_uncertainty(X[-50:] + 20, "epistemic_predictive").min() > 0.99
    assert 0 < np.mean(model.predict_credal(X[-1000:]).ignorance > 0) < 0.06


def test_a_promise_needs_no_other_argument(population):
    X, y = population
    model = SelectiveClassifier(stack(), risk=0.1, random_state=0).fit(
        X[:3000], y[:3000]
    )
    accepted = ~model.predict_abstention(X[3000:])
    assert accepted.mean() > 0.3
    assert np.mean(model.predict(X[3000:])[accepted] != y[3000:][accepted]) < 0.11


@pytest.mark.parametrize("frozen", [False, True])
def test_a_few_errors_do_not_upset_the_stacks_own_ranking(frozen, population):
    X, y = population
    model = FrozenEstimator(stack().fit(X[150:300], y[150:300])) if frozen else stack()
    scorer = ErrorScorer(model, random_state=0).fit(X[:150], y[:150])
    X, y = X[-2000:], y[-2000:]
    error = scorer.transform(X)[:, 0]
    assert spearmanr(error, scorer.estimator_.predict_uncertainty(X)).statistic > 0.96
    assert error.mean() == pytest.approx(1 - scorer.estimator_.score(X, y), abs=0.07)


def test_jobs_and_storage_change_nothing(data, tmp_path):
    X, y, X_test = data
    model = stack(None, novelty=0.05, cv=2).fit(X, y)
    expected = model.predict_interval(X_test)
    with joblib.parallel_config(backend="threading"):
        shared = clone(model).set_params(n_jobs=2).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    stored = skops.io.dumps(model)
    for other in [
        shared,
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored)),
    ]:
        assert_allclose(other.predict_interval(X_test), expected, atol=1e-9)
