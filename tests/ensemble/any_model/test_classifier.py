import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from credal_sklearn import (
    CredalClassifierCV,
    CredalEnsembleClassifier,
    CredalStackingClassifier,
    SelectiveClassifier,
    predict_details,
)
from credal_sklearn.ensemble._any_model import intervals


def around(estimator, **params):
    return CredalClassifierCV(estimator, random_state=0, **params)


def stacked(estimator, **params):
    return CredalStackingClassifier([("a", estimator)], random_state=0, **params)


both = pytest.mark.parametrize("make", [around, stacked])


def held(model, X, truth):
    lower, upper = model.predict_interval(X)[:, 1].T
    return np.mean((lower <= truth) & (truth <= upper))


def width(model, X):
    return np.diff(model.predict_interval(X)).mean()


@pytest.fixture
def full_forest(monkeypatch):
    monkeypatch.setattr(intervals, "N_TREES", 50)  # Other tests make do with few.


@pytest.fixture
def curved(rng, full_forest):
    X = rng.normal(size=(1500, 3))
    truth = expit(2 * np.sin(2 * X[:, 0]) + X[:, 1])
    return X, (rng.random(1500) < truth) * 1, truth


@pytest.mark.parametrize("frozen", [False, True])
def test_intervals_hold_around_a_wrong_model(frozen, curved):
    X, y, truth = curved
    linear = LogisticRegression().fit(X[1000:], y[1000:])
    model = around(FrozenEstimator(linear) if frozen else linear).fit(X[:600], y[:600])
    X, truth = X[600:1000], truth[600:1000]
    assert np.mean(np.abs(model.predict_proba(X)[:, 1] - truth) < 0.1) < 0.5
    assert held(model, X, truth) > 0.82
    assert width(model, X) < 0.55


@pytest.mark.parametrize("rows", ["its own fit", "training rows", "new rows"])
def test_ensembles_that_are_not_trees_hold_too(rows, curved):
    X, y, truth = curved
    members = [("linear", LogisticRegression()), ("near", KNeighborsClassifier())]
    ensemble = VotingClassifier(members, voting="soft")
    if rows == "its own fit":
        ensemble = BaggingClassifier(GaussianNB(), 3)
    else:
        ensemble = FrozenEstimator(ensemble.fit(X[:500], y[:500]))
    given = slice(500, 1000) if rows == "new rows" else slice(500)
    model = CredalEnsembleClassifier(ensemble, random_state=0).fit(X[given], y[given])
    assert model.calibration_rows_ == ("new" if rows == "new rows" else "folds")
    assert held(model, X[1000:], truth[1000:]) > 0.8


def test_a_rule_that_a_better_model_misses_is_within_the_interval(rng, full_forest):
    X = rng.normal(size=(1500, 8))
    is_flagged = np.abs(X[:, 0]) < 0.04
    y = is_flagged | (rng.random(1500) < expit(X[:, 1:].sum(axis=1) / 2 - 2))
    model = around(LogisticRegression()).fit(np.c_[X, is_flagged * X[:, 0]], y)
    new = np.c_[np.zeros(50), rng.normal(size=(50, 7)), np.full(50, 0.02)]
    assert model.predict_proba(new)[:, 1].mean() < 0.4
    assert model.predict_interval(new)[:, 1, 1].mean() > 0.7


def test_sets_are_nested_around_the_probabilities(data):
    X, y, X_test = data
    model = around(GaussianNB()).fit(X, y)
    inner = np.stack([model.predict_proba(X_test)] * 2, axis=-1)
    assert_allclose(model.set_params(alpha=1).predict_interval(X_test), inner)
    for alpha in 0.5, 0.15, 0.01:
        outer = model.set_params(alpha=alpha).predict_interval(X_test)
        assert ((outer - inner) * [-1, 1] >= -1e-12).all()
        assert np.diff(outer).mean() > np.diff(inner).mean()
        inner = outer
    assert_array_equal(model.predict_interval(X_test[7:8]), outer[7:8])


@pytest.mark.parametrize("signal", [0, 3])
def test_two_classes_keep_the_models_order(signal, rng):
    """Even far out in naive Bayes' tail, and even if the model knows nothing."""
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 8)) + signal * y[:, None]
    model = around(GaussianNB()).fit(X, y)
    X = X[y == 0]
    order = np.argsort(model.estimator_.predict_proba(X)[:, 1])
    assert (np.diff(model.predict_proba(X)[order, 1]) > 0).all()


@pytest.mark.parametrize("rule", ["none", "weights", "threshold", "copies"])
def test_a_models_own_rule_decides_the_label_but_not_the_probability(rule, rng):
    X = rng.normal(size=(2500, 3))
    y = rng.random(2500) < expit(X[:, 0] - 3)
    rows = np.arange(1500)
    linear = LogisticRegression(class_weight="balanced" if rule == "weights" else None)
    if rule == "threshold":
        linear = FixedThresholdClassifier(linear, threshold=0.1)
    if rule == "copies":
        rows = np.r_[rows, rng.choice(np.flatnonzero(y[rows]), 1200)]
    model = around(make_pipeline(None, linear)).fit(X[rows], y[rows])
    X, proba = X[1500:], model.predict_proba(X[1500:])
    assert proba[:, 1].mean() == pytest.approx(y[:1500].mean(), abs=0.015)
    assert model.keeps_labels_ == (rule != "none")
    expected = proba[:, 1] > 0.5 if rule == "none" else model.estimator_.predict(X)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(predict_details(model, X).labels, expected)


def test_a_stack_undoes_oversampling_but_for_its_labels(rng):
    X = rng.normal(size=(1500, 3))
    y = rng.random(1500) < expit(X[:, 0] - 3)
    rows = np.r_[0:1500, rng.choice(np.flatnonzero(y), 1200)]
    model = stacked(LogisticRegression()).fit(X[rows], y[rows])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.015)
    assert model.predict(X)[y].mean() > 0.5


def test_a_frozen_model_is_copied_and_must_not_have_seen_the_rows(data):
    X, y, X_test = data
    forest = RandomForestClassifier(10, random_state=0).fit(X[:100], y[:100])
    model = around(FrozenEstimator(forest))
    with pytest.raises(ValueError, match="cannot be calibrated on these rows"):
        model.fit(X[:100], y[:100])
    assert not [name for name in vars(model) if name.endswith("_")]
    rows = 100 + np.flatnonzero(y[100:] != 1)
    before = model.fit(X[rows], y[rows]).predict_interval(X_test)
    assert (np.diff(before)[:, 1] > 0).all()  # of the class that the rows lack
    forest.fit(X, y[::-1])
    assert_array_equal(model.predict_interval(X_test), before)


def patients(rng, n_patients, n_visits):
    traits = rng.normal(size=(n_patients, 3))
    groups = np.repeat(np.arange(n_patients), n_visits)
    truth = expit(traits[:, 0])
    y = rng.random(n_patients) < truth
    X = np.c_[traits[groups], 0.01 * rng.normal(size=len(groups))]
    return X, y[groups], truth[groups], groups


@both
@pytest.mark.parametrize("told", ["groups", "routed groups", "splits", "nothing"])
def test_new_patients_are_not_taken_for_known_ones(make, told, rng):
    (X, y, _, groups), (X_new, _, truth, _) = (
        patients(rng, 150, 5),
        patients(rng, 300, 1),
    )
    model = make(KNeighborsClassifier(3))
    if told == "nothing":
        with pytest.warns(UserWarning, match="groups") as caught:
            model.fit(X, y)
        assert len(caught) == 1
        assert model.suspect_column_ in (0, 1, 2)
        assert model.predict_proba(X).max(axis=1).mean() > 0.9
        mixed = model.predict_interval(np.r_[X[:2], X_new[:2]])
        assert_array_equal(mixed[2:], model.predict_interval(X_new[:2]))
    elif told == "splits":
        X = X + 1e-6 * rng.normal(size=X.shape)  # No value gives a patient away.
        order = rng.permutation(len(y))
        X, y, groups = X[order], y[order], groups[order]
        model.set_params(cv=list(GroupKFold().split(X, y, groups))).fit(X, y)
    else:
        with sklearn.config_context(enable_metadata_routing=told != "groups"):
            model.fit(X, y, groups=groups)
        assert (model.n_groups_, model.suspect_column_) == (150, None)
    assert model.predict_proba(X_new).max(axis=1).mean() < 0.75
    # Folds are coarser than the groups in them, and say less of what a row is worth.
    assert held(model, X_new, truth) > (0.65 if told == "splits" else 0.8)


@both
def test_a_slow_series_is_held_out_in_stretches(make, rng):
    def drift(n_columns):
        steps = rng.normal(size=(1200, n_columns))
        return pd.DataFrame(steps).ewm(span=60).mean().ewm(span=20).mean().to_numpy()

    X, y = drift(5), drift(1)[:, 0] > 0
    with pytest.warns(UserWarning, match="groups"):
        model = make(KNeighborsClassifier(3)).fit(X, y)
    assert model.n_groups_ < 100
    assert model.predict_proba(drift(5)).max(axis=1).mean() < 0.75


@both
def test_a_table_of_counts_is_its_expanded_table(make, rng):
    cells = rng.normal(size=(12, 2))
    positives = rng.binomial(80, expit(cells[:, 0]))
    X, y, counts = (
        np.r_[cells, cells],
        np.repeat([1, 0], 12),
        np.r_[positives, 80 - positives],
    )
    with pytest.warns(UserWarning, match="weights_are_counts"):
        model = make(KNeighborsClassifier(60)).fit(X, y, counts)
    rows = np.repeat(np.arange(24), counts)
    expanded = make(KNeighborsClassifier(60)).fit(
        X[rows], y[rows], groups=np.arange(960)
    )
    assert model.weights_are_counts_
    assert_allclose(model.predict_interval(cells), expanded.predict_interval(cells))
    weighted = make(GaussianNB(), weights_are_counts=False).fit(X, y, counts)
    assert width(weighted, cells) > 2 * width(model, cells)


@both
def test_rows_of_no_weight_are_as_good_as_dropped(make, data):
    X, y, X_test = data
    kept = np.arange(200) % 3 > 0
    halves = np.arange(200) % 2 == 0
    models = (make(GaussianNB(), cv=[(h, ~h), (~h, h)]) for h in (halves, halves[kept]))
    assert_allclose(
        next(models).fit(X, y, kept * 1.0).predict_interval(X_test),
        next(models).fit(X[kept], y[kept]).predict_interval(X_test),
        atol=1e-6,
    )


def test_a_rule_that_no_held_out_row_shows_is_kept(rng):
    X = np.c_[rng.normal(size=(1500, 2)), np.arange(1500) < 40]
    y = (rng.random(1500) < 0.08) | (X[:, 2] == 1)
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=0)
    model = around(FrozenEstimator(tree.fit(X[:1000], y[:1000])))
    upper = model.fit(X[1000:], y[1000:]).predict_interval(X[:100])[:, 1, 1]
    assert upper[:40].min() > 0.95
    assert upper[40:].mean() < 0.3
    assert_array_equal(model.predict(X[:100]), X[:100, 2])
    assert_array_equal(model.predict_proba(X), model.predict_credal(X).center)


def test_a_rule_too_rare_for_the_folds_outweighs_a_few_sure_errors():
    """A leaf needs 20 rows, so only the final model can learn the flag."""
    lightgbm = pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(3000, 6)), np.arange(3000) < 20]
    y = (rng.random(3000) < 0.1) | (X[:, 6] == 1)
    model = around(lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)).fit(X, y)
    new = np.c_[rng.normal(size=(600, 6)), np.arange(600) < 300]
    proba = model.predict_proba(new)[:, 1]
    assert model.predict(new[:300]).mean() > 0.9
    assert proba[300:].mean() == pytest.approx(0.1, abs=0.02)
    order = np.argsort(model.estimator_.predict_proba(new)[:, 1])
    assert (np.diff(proba[order]) >= 0).all()


def test_a_frozen_model_that_was_trained_with_weights_keeps_its_labels(rng):
    X = rng.normal(size=(2000, 2))
    y = rng.random(2000) < 1 / (1 + np.exp(3 - X[:, 0]))
    trained = GaussianNB().fit(X[:1000], y[:1000], np.where(y[:1000], 15, 1))
    model = around(FrozenEstimator(trained)).fit(X[1000:], y[1000:])
    assert model.keeps_labels_
    assert_array_equal(model.predict(X), trained.predict(X))
    model.set_params(keep_labels=False).fit(X[1000:], y[1000:])
    assert model.predict(X).mean() < 0.1 * trained.predict(X).mean()


def test_weights_calibrate_a_model_that_takes_none(data):
    X, y, X_test = data
    model = around(KNeighborsClassifier())
    plain = model.fit(X, y).predict_proba(X_test)[:, 0].mean()
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(X, y, np.where(y == 0, 9.5, 1))
    assert model.predict_proba(X_test)[:, 0].mean() > plain + 0.05


def test_weights_reach_a_pipeline_inside_a_search(data):
    X, y, X_test = data
    weights = np.where(y == 0, 9.5, 1)
    pipeline = make_pipeline(FunctionTransformer(), GaussianNB())
    search = GridSearchCV(pipeline, {"gaussiannb__var_smoothing": [1e-9]}, cv=2)
    model = around(search, cv=2).fit(X, y, weights)
    expected = GaussianNB().fit(X, y, weights).predict_proba(X_test)
    assert_allclose(model.estimator_.predict_proba(X_test), expected)


def test_weights_calibrate_a_pipeline_with_a_sampler(data):
    imblearn = pytest.importorskip("imblearn")
    X, y, _ = data
    sampler = imblearn.over_sampling.RandomOverSampler()
    model = around(imblearn.pipeline.make_pipeline(sampler, GaussianNB()), cv=2)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(X, y, np.where(y == 0, 9.5, 1))
    assert model.predict_proba(X)[:, 0].mean() > np.mean(y == 0) + 0.05


def flatten(X):
    return np.reshape(X, (len(X), -1))


def finite(X):
    return np.nan_to_num(X, posinf=9, neginf=-9).clip(-9, 9)


def same(tokens):
    return tokens


@pytest.mark.parametrize(
    "form", ["documents", "tokens", "dicts", "frame", "sparse", "images", "infinite"]
)
def test_the_forest_reads_whatever_the_model_takes(form, rng):
    """The truth is an exclusive or, of which a linear model sees nothing."""
    bits = rng.integers(2, size=(500, 2))
    truth = np.where(bits[:, 0] == bits[:, 1], 0.1, 0.9)
    y = rng.random(500) < truth
    texts = [f"{'ab'[a]}x {'cd'[b]}x" for a, b in bits]
    frame = pd.DataFrame(
        {
            "note": [text[:2] for text in texts],
            "price": np.where(bits[:, 1], "$5.20", "3h 40m"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(bits[:, 1], "D"),
            "leak": y,
        }
    )
    X, step = {
        "documents": (texts, TfidfVectorizer()),
        "tokens": ([t.split() for t in texts], TfidfVectorizer(analyzer=same)),
        "dicts": ([{"a": a, "b": b} for a, b in bits.tolist()], DictVectorizer()),
        "frame": (
            frame,
            make_column_transformer(
                (TfidfVectorizer(), "note"), (OneHotEncoder(), ["price", "day"])
            ),
        ),
        "sparse": (sparse.coo_array(bits), None),
        "images": (bits[:, :, None], FunctionTransformer(flatten)),
        "infinite": (np.where(bits, [1e300, np.inf], 0), FunctionTransformer(finite)),
    }[form]
    model = around(make_pipeline(step, LogisticRegression()), cv=2).fit(X, y)
    if form == "frame":  # The Pipeline drops one column, and finds the rest by name.
        X = X[["day", "price", "note"]]
    lower, upper = model.predict_interval(X)[:, 1].T
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.2
    assert lower[truth < 0.5].max() < 0.2
    assert upper[truth > 0.5].min() > 0.8


class ByLength(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit([[len(row)] for row in X], y)

    def predict_proba(self, X):
        return super().predict_proba([[len(row)] for row in X])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def test_rows_that_hold_no_numbers_are_judged_by_the_models_output(rng):
    sizes = rng.integers(1, 4, 600)
    X, truth = [set(range(size)) for size in sizes], sizes / 4
    model = around(ByLength()).fit(X, (rng.random(600) < truth) * 1)
    assert held(model, X, truth) > 0.6
    assert width(model, X) < 0.3


def test_it_is_searched_stored_and_keeps_a_promise(population):
    X, y = population
    search = GridSearchCV(
        around(GaussianNB(), cv=2), {"estimator__var_smoothing": [1e-3]}, cv=2
    )
    model = search.fit(X[:100], y[:100]).best_estimator_
    stored = skops.io.dumps(model)
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored)),
    ):
        assert_array_equal(
            loaded.predict_interval(X[:9]), model.predict_interval(X[:9])
        )
    selective = SelectiveClassifier(around(GaussianNB()), risk=0.15, random_state=0)
    labels = selective.fit(X[:1500], y[:1500]).predict(X[-1000:])
    assert np.mean(labels >= 0) > 0.3
    assert np.mean((labels != y[-1000:])[labels >= 0]) < 0.17


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"estimator": GaussianNB}, "predict_proba"),
        ({"estimator": FrozenEstimator(GaussianNB())}, "not fitted"),
        ({"alpha": 0}, "alpha"),
        ({"cv": 1}, "cv"),
        ({"weights_are_counts": "yes"}, "weights_are_counts"),
    ],
)
def test_mistakes_are_named_and_change_nothing(params, message, data):
    model = CredalClassifierCV(**{"estimator": GaussianNB()} | params)
    with pytest.raises(ValueError, match=message):
        model.fit(*data[:2])
    assert not [name for name in vars(model) if name.endswith("_")]
