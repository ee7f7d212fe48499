import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import (
    CredalRandomForestClassifier,
    NoveltyScorer,
    SelectiveClassifier,
)


def test_units_do_not_matter_and_shifts_are_found(data):
    X, y, X_new = data
    X_new = np.vstack([X_new, X_new + 3 * X.std(axis=0) * [1, 1, 0, 0, 0, 0]])
    units = 2.0 ** np.array([20, -8, 0, 5, 10, -3])
    scorer = NoveltyScorer(GaussianNB(), random_state=0)
    scores = scorer.fit(X, y).transform(X_new)
    assert_allclose(scorer.fit(X * units, y).transform(X_new * units), scores, 1e-5)
    assert roc_auc_score(np.arange(120) >= 60, scores[:, 0]) > 0.95


def test_it_goes_on_rising_far_from_the_data(data):
    X, y, X_new = data
    rows = X_new[0] + np.array([[0], [20], [50], [1000], [np.inf]])
    scores = NoveltyScorer().fit(X, y).transform(rows)[:, 0]
    assert (np.diff(scores) > 0).all()
    assert np.isfinite(scores).all()


def test_it_shows_and_obeys_the_kinds_of_columns(rng):
    X = pd.DataFrame({"x": rng.normal(size=99), "shop": rng.choice([1, 9], 99)})
    X = X.assign(id=range(99), day=pd.date_range("2020", periods=99), town="Lund")
    y, new = X["x"] > 0, X[:1].assign(x=0.0, shop=5, id=999)
    scorer = NoveltyScorer(column_kinds={"shop": "category"}).fit(X, y)
    kinds = ["number", "category", "ignore", "datetime", "category"]
    assert scorer.column_kinds_ == dict(zip(X, kinds, strict=True))
    assert scorer.ignored_columns_ == ["id", "day"]
    assert scorer.transform(new) > 8 > scorer.transform(new.assign(shop=9))
    assert scorer.set_params(column_kinds={2: "number"}).fit(X, y).transform(new) > 8


def test_as_an_uncertainty_it_sees_the_columns_before_the_pipeline(data):
    X = pd.DataFrame(data[0]).add_prefix("c")
    keep = make_column_transformer((StandardScaler(), ["c0", "c1", "c2"]))
    scorer = NoveltyScorer(column_kinds={"c2": "ignore"})
    model = SelectiveClassifier(
        make_pipeline(keep, GaussianNB()), uncertainty=scorer, threshold=9
    ).fit(X, data[1])
    assert model.uncertainty_.ignored_columns_ == ["c2", "c3", "c4", "c5"]
    assert model.predict_abstention(X.assign(c1=99.0)).all()
    assert not model.predict_abstention(X.assign(c2=99.0, c3=99.0)).any()


def test_rows_that_are_no_table_are_scored_as_the_classifier_gets_them(data):
    rows = [{"a": a, "b": b} for a, b in data[0][:, :2]]
    model = make_pipeline(DictVectorizer(), LogisticRegression())
    scorer = NoveltyScorer(model).fit(rows, data[1])
    assert scorer.transform([{"a": 99}]) > 9 > scorer.transform(rows).max()


def test_a_wide_sparse_table_stays_small(rng):
    X = sparse.random(200, 20_000, density=0.001, format="csr", random_state=0)
    scorer = NoveltyScorer(random_state=0).fit(X[:150], rng.integers(2, size=150))
    assert len(pickle.dumps(scorer)) < 2e6
    assert scorer.transform(X[150:] * 9).mean() > scorer.transform(X[150:]).mean()


def test_a_frozen_forest_with_novelty_lends_its_score(data):
    X, y, X_new = data
    forest = CredalRandomForestClassifier(5, novelty=0.2, random_state=0).fit(X, y)
    scores = NoveltyScorer(FrozenEstimator(forest)).fit(X[:9], y[:9]).transform(X_new)
    is_widened = forest.predict_credal(X_new).ignorance > 0
    assert is_widened.any()
    assert_array_equal(scores[:, 0] > forest.novelty_threshold_, is_widened)


@pytest.mark.parametrize("hold", [np.asarray, lambda X: X])
def test_an_amount_that_passes_for_a_timestamp_is_strange_in_another_unit(hold):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "b": rng.uniform(1.1e9, 2e9, 200)})
    model = SelectiveClassifier(DummyClassifier(), novelty=0.05, random_state=0)
    model.fit(hold(X), X.a > 0)
    scorer = NoveltyScorer().fit(hold(X), X.a > 0)
    new = hold(pd.DataFrame({"a": 0.5, "b": [1.5e9, 4e9, np.nan, 1.5e12, 1.5e6, 0]}))
    assert model.predict_abstention(new).tolist() == [False] * 3 + [True] * 3
    assert "is 1,500,000,000,000, and usually 1,1" in model.explain(new)["reason"][3]
    scores = scorer.transform(new)[:, 0]
    assert scores[0] == scores[1] == scores[2] < scorer.transform(hold(X)).max()
    assert scores[3:].min() > scorer.transform(hold(X)).max()
