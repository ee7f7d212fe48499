import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import CredalClassifierCV, CredalRandomForestClassifier, unwrap
from credal_sklearn.model_selection import (
    _check,
    _teachers,
    check_intervals,
    cross_val_interval,
)

FOREST = CredalRandomForestClassifier(12, random_state=0)


@pytest.fixture(autouse=True)
def small_teachers(monkeypatch):
    monkeypatch.setattr(_teachers, "_N_ROUNDS", 25)
    monkeypatch.setattr(_teachers, "_N_LANDMARKS", 40)


class Fake(LogisticRegression):
    def predict_interval(self, X):
        return (self.predict_proba(X)[..., None] + [-0.03, 0.03]).clip(0, 1)


@pytest.fixture
def curved(rng):
    X = rng.normal(size=(500, 3))
    return X, rng.random(500) < expit(2 * np.sin(2 * X[:, 0]) + X[:, 1])


def test_out_of_fold_intervals_are_those_of_a_plain_loop(data):
    X, y, _ = data
    y, groups = np.array(["c", "a", "b"])[y], np.arange(200) % 9
    y[0] = "ab"  # One fold's training rows lack this class.
    small = clone(FOREST).set_params(n_estimators=3)
    search = GridSearchCV(small, {"max_depth": [3]}, cv=ShuffleSplit(1, random_state=0))
    model = make_pipeline(StandardScaler(), search)
    found = cross_val_interval(model, X, y, groups=groups, cv=2)
    for train, test in GroupKFold(2).split(X, y, groups):
        forest, scaled = unwrap(clone(model).fit(X[train], y[train]), X[test])
        known = np.isin(np.unique(y), forest.classes_)
        assert_array_equal(found[test][:, known], forest.predict_interval(scaled))
        assert not found[test][:, ~known].any()
    with pytest.raises(ValueError, match="each row exactly once"):
        cross_val_interval(small, X, y, cv=ShuffleSplit(2))


def test_it_passes_a_forest_and_fails_a_fake_and_the_papers_set(curved, monkeypatch):
    good = check_intervals(FOREST, *curved, random_state=0)
    assert good.passed
    assert good.held > 0.8
    assert good.learning_curve["width"][0] > good.learning_curve["width"][-1]
    assert_allclose(good.learning_curve["n_rows"], [100, 200, 400], atol=1)
    assert pd.DataFrame(good.observed).n_rows.sum() == 500
    assert "simulation" in str(good)

    paper = clone(FOREST).set_params(credal_set="prior")
    assert check_intervals(paper, *curved, random_state=0).held < 0.7
    fits, fit = [], Fake.fit
    monkeypatch.setattr(Fake, "fit", lambda *args: fits.append(1) or fit(*args))
    fake = check_intervals(Fake(), *curved, random_state=0)
    assert fake.held < 0.5
    assert "FAIL" in str(fake)
    assert len(fits) == 15


def test_it_fails_on_groups_that_the_estimator_was_not_told_of(rng):
    groups = rng.permutation(np.arange(640) % 80)
    traits = rng.normal(size=(80, 3))
    X = traits[groups] + 0.01 * rng.normal(size=(640, 3))
    y = (rng.random(80) < expit(traits[:, 0]))[groups]
    untold = check_intervals(FOREST, X, y, groups=groups, random_state=0)
    told = check_intervals(
        FOREST, X, y, groups=groups, params={"groups": groups}, random_state=0
    )
    assert (untold.passed, told.passed) == (False, True)
    assert untold.held < told.held - 0.15
    assert told.n_groups == 80


@pytest.mark.parametrize("likeness", [0, 0.7, 1])
def test_drawn_labels_keep_the_probabilities_and_the_likeness(likeness, rng):
    groups = np.arange(12_000) // 4
    own, shared = rng.choice(3, (2, 12_000), p=[0.6, 0.3, 0.1])
    real = np.where(rng.random(12_000) < likeness, shared[groups], own)
    drawn = _teachers.draw_labels(
        np.tile([0.6, 0.3, 0.1], (12_000, 1)), real, groups, rng
    )
    assert_allclose(np.bincount(drawn) / 12_000, [0.6, 0.3, 0.1], atol=0.02)
    agreements = [np.mean(labels[::2] == labels[1::2]) for labels in (real, drawn)]
    assert_allclose(*agreements, atol=0.03)


@pytest.mark.parametrize("n_hits", [0, 7, 40])
def test_the_range_of_a_rate_is_wilsons_and_counts_a_group_once(n_hits):
    hits, groups = (np.arange(40) < n_hits) * 1.0, np.arange(40)
    expected = binomtest(n_hits, 40).proportion_ci(0.99, "wilson")
    for n_copies in 1, 5:
        found = _check._rate_range(hits.repeat(n_copies), groups.repeat(n_copies))
        assert_allclose(found, expected, atol=1e-4)


def test_documents_are_checked_with_a_bar_and_drawn(rng, capsys):
    kinds = rng.integers(2, size=300)
    texts = [f"{'ab'[kind]}x w{i}" for i, kind in enumerate(kinds)]
    y = np.where(rng.random(300) < 0.1 + 0.8 * kinds, "$yes$", "$no")
    model = make_pipeline(CountVectorizer(), Fake(class_weight={"$yes$": 50}))
    check = check_intervals(model, texts, y, random_state=0, verbose=1)
    assert "100%" in capsys.readouterr().err
    assert check.observed["contradicted"].any()
    for ax in None, pyplot.subplots()[1], pyplot.subplots(3)[1]:
        display = check.plot(ax)
        held, observed, curve = display.axes_
        heights = [bar.get_height() for bar in held.patches]
        assert_array_equal(heights, check.held_by_teacher["held"])
        assert observed.lines[-1].get_color() == "tab:red"
        assert not observed.xaxis.label.get_parse_math()
        assert_array_equal(curve.lines[0].get_ydata(), check.learning_curve["width"])


def test_the_verdict_says_what_it_assumes_of_a_frozen_model(curved):
    X, y = curved[0][:150], curved[1][:150]
    frozen = FrozenEstimator(GaussianNB().fit(curved[0][150:], curved[1][150:]))
    check = check_intervals(CredalClassifierCV(frozen), X, y, random_state=0)
    assert "was trained on other rows" in " ".join(str(check).split())
    assert "frozen" not in str(check_intervals(Fake(), X, y, random_state=0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimator": GaussianNB()}, "CredalClassifierCV gives intervals"),
        ({"estimator": FrozenEstimator(Fake().fit([[0], [1]], [0, 1]))}, "frozen"),
        ({"params": {"sample_weight": np.ones(500)}}, "sample_weight"),
        ({"groups": np.arange(500) % 4}, "at least 5 groups"),
        ({"groups": np.arange(9)}, "groups has 9"),
        ({"y": np.zeros(500)}, "2 classes"),
    ],
)
def test_mistakes_are_named(arguments, message, curved):
    usual = {"estimator": Fake(), "X": curved[0], "y": curved[1]}
    with pytest.raises(ValueError, match=message):
        check_intervals(**usual | arguments)
