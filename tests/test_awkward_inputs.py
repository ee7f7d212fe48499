"""Data as users hold it, given to every estimator."""

import pickle
from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from credal_sklearn import (
    CredalRandomForestClassifier,
    CredalStackingClassifier,
    ErrorScorer,
    NoveltyScorer,
    SelectiveClassifier,
    compare_measures,
)
from tests.models import FOREST, MODELS, TREE_MODELS, for_each, outputs

NAMES = list("abcdef")


@pytest.fixture(scope="module")
def trained(data):
    """For a model, a copy of its fit on the data."""
    fit = cache(lambda model: clone(model).fit(*data[:2]))
    return lambda model: deepcopy(fit(model))


@pytest.fixture(scope="module")
def whole_numbers(data):
    """Rows that every dtype holds exactly, and a function for a model's outputs."""
    X, X_new = (np.round(rows * 8) * [1, 1, 1, 1, 1, 0] for rows in data[::2])
    return X, X_new, cache(lambda model: outputs(clone(model).fit(X, data[1]), X_new))


def shuffled_frame(X):
    return pd.DataFrame(X, np.arange(len(X))[::-1] * 3, NAMES)


@for_each(MODELS)
def test_labels_of_any_type_give_the_same_scores_and_come_back(model, data):
    X, y, X_new = data
    y = y % 2
    text = np.array(["no", "yes"])[y]
    reference = clone(model).fit(X, y)
    expected = outputs(reference, X_new)
    for labels in [
        10 * y + 10,
        2.0 * y - 1,
        y == 1,
        text.tolist(),
        y.astype(object),
        pd.Series(text, index=-np.arange(200), dtype="string"),
        pd.Series(pd.Categorical(text, ["yes", "unused", "no"])),
        pd.Series(y, dtype="Int64"),
        pd.Series(y == 1, dtype="boolean"),
        pl.Series(text),
    ]:
        fitted = clone(model).fit(X, labels)
        assert_array_equal(outputs(fitted, X_new), expected)
        if is_classifier(model):
            given = np.array(sorted(set(labels)))
            assert repr(fitted.classes_.tolist()) == repr(given.tolist())
            columns = reference.predict(X_new)
            kept = columns >= 0
            assert_array_equal(fitted.predict(X_new)[kept], given[columns[kept]])


@for_each(MODELS)
@pytest.mark.parametrize(
    "hold",
    [
        shuffled_frame,
        lambda X: shuffled_frame(X).astype("Float64"),
        lambda X: pl.DataFrame(X, NAMES),
        lambda X: X.astype(np.float32, order="F"),
        lambda X: X.astype(int),
        lambda X: X.astype(object),
        np.ndarray.tolist,
    ],
)
def test_containers_and_dtypes_give_the_same_scores(model, hold, data, whole_numbers):
    X, X_new, expected = whole_numbers
    found = outputs(clone(model).fit(hold(X), data[1]), hold(X_new))
    assert_allclose(found, expected(model), atol=1e-9)


@for_each(MODELS)
@pytest.mark.parametrize("hold", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_rows_are_scored_like_dense_ones(model, hold, data):
    X, y, X_new = data
    fitted, X_new = clone(model).fit(hold(X.clip(0)), y), X_new.clip(0)
    assert_allclose(outputs(fitted, hold(X_new)), outputs(fitted, X_new), atol=1e-6)


@for_each(TREE_MODELS)
def test_missing_values(model, data, rng):
    X, y, _ = data
    X = np.where(rng.random(X.shape) < [0, 0.1, 0.1, 0.5, 0.9, 1], np.nan, X)
    expected = outputs(clone(model).fit(X, y), X)
    assert np.isfinite(expected).all()
    nullable = shuffled_frame(X).astype("Float64")
    assert nullable.iloc[0, -1] is pd.NA
    assert_array_equal(outputs(clone(model).fit(nullable, y), nullable), expected)


@for_each(MODELS)
def test_reordered_columns_are_refused(model, data):
    frame = shuffled_frame(data[0])
    fitted = clone(model).fit(frame, data[1])
    with pytest.raises(ValueError, match="same order"):
        outputs(fitted, frame[NAMES[::-1]])
    assert not hasattr(fitted.fit(*data[:2]), "feature_names_in_")


@for_each(MODELS)
def test_a_class_with_one_row(model, data):
    X, y, X_new = data
    fitted = clone(model).fit(X, np.r_[0, y[1:] + 1])
    assert np.isfinite(outputs(fitted, X_new)).all()
    if is_classifier(model):
        assert fitted.predict_proba(X_new).mean(axis=0).argmin() == 0


@for_each(TREE_MODELS)
def test_one_class_is_certain(model, data):
    fitted = clone(model).fit(data[0], ["only"] * 200)
    assert np.isfinite(outputs(fitted, data[2])).all()
    if is_classifier(model):
        assert set(fitted.predict(data[2])) == {"only"}
        assert_array_equal(fitted.predict_uncertainty(data[2]), 0)


@for_each(MODELS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, X[:, 0]), "continuous"),
        (lambda X, y: (X, np.c_[y, y]), "1d array"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers of samples"),
        (lambda X, y: (X, np.r_[np.nan, y[1:]]), "y contains NaN"),
        (lambda X, y: (X, [np.nan] + ["a"] * 199), "y contains nan"),
        (lambda X, y: (X, pd.Series([None] + ["a"] * 199, dtype="string")), "None"),
        (lambda X, y: (X, y, -np.ones(200)), "sample_weight"),
        (lambda X, y: (X[:, :2] + np.inf, y + 5), "infinity"),
        (lambda X, y: (None, y), "X|array"),
    ],
)
def test_a_failed_fit_changes_nothing(model, spoil, message, data, trained):
    X, y, X_new = data
    fresh, fitted = clone(model), trained(model)
    before = outputs(fitted, X_new)
    for estimator in (fresh, fitted):
        with pytest.raises(ValueError, match=message):
            estimator.fit(*spoil(X, y))
    assert_array_equal(outputs(fitted, X_new), before)
    with pytest.raises(NotFittedError):
        outputs(fresh, X_new)


@for_each(MODELS)
def test_nothing_that_is_passed_in_changes(model, data, rng):
    X, y, weights = data[0].copy(), data[1].copy(), rng.random(200)
    model = clone(model)
    given = X, y, weights, model.get_params(deep=False)
    before = pickle.dumps(given)
    outputs(model.fit(X, y, sample_weight=weights), X)
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("uncertainty", ["TP", NoveltyScorer(), ErrorScorer()])
def test_frames_and_texts_reach_the_pipeline_untouched(uncertainty, data):
    X, y, _ = data
    words = np.array(["red apple", "green pear", "blue plum"])[y]
    frame = shuffled_frame(X).assign(fruit=words)
    encoder = make_column_transformer((OneHotEncoder(), ["fruit"]))
    for first, rows in ((encoder, frame), (CountVectorizer(), words.tolist())):
        pipeline = make_pipeline(first, FOREST)
        model = SelectiveClassifier(
            pipeline, uncertainty=uncertainty, abstain_cost=0.2, cv=2
        )
        assert_array_equal(model.fit(rows, y, np.ones(200)).predict(rows), y)
        assert (
            compare_measures(pipeline, rows, y, measures=uncertainty, cv=2)
            .aurc.popitem()[1]
            .max()
            == 0
        )


def test_the_error_scorer_on_a_model_that_reads_text_itself(data):
    X, y, _ = data
    frame = shuffled_frame(X).assign(kind=pd.Categorical(np.where(y, "1", "0")))
    scorer = ErrorScorer(
        HistGradientBoostingClassifier(max_iter=5), cv=2, random_state=0
    )
    chance = scorer.fit(frame, y).transform(frame)[:, 0]
    assert chance[y == 0].mean() < chance[y != 0].mean()
    unknown = frame[:1].assign(kind=pd.Categorical(["2b"]))
    assert 0 < scorer.transform(unknown)[0, 0] < 1


def test_no_rows_to_hold_out():
    model = SelectiveClassifier(CredalRandomForestClassifier(2), coverage=0.5)
    with pytest.raises(ValueError, match="every class has only one"):
        model.fit([[0], [1]], ["a", "b"])


@pytest.mark.parametrize("labels", [[1, 2], [-1, 1], ["a", "b"]])
def test_class_weights_never_pass_to_another_class(labels, data):
    model = LogisticRegression(class_weight={0: 1, 1: 50, 7: 1})
    for outer in SelectiveClassifier(model), CredalStackingClassifier([("m", model)]):
        with pytest.raises(ValueError, match="not in class_weight"):
            outer.fit(data[0], np.array(labels)[data[1] % 2])


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"town": "category"}),
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).to_numpy(),
        lambda columns: pd.DataFrame(columns).to_numpy().tolist(),
    ],
)
def test_a_forest_names_the_column_of_text(hold):
    columns = {"size": [1.0, 2.0] * 5, "code": ["1", "2"] * 5, "town": ["a", "b"] * 5}
    for model in SelectiveClassifier(), MODELS["extra_trees"], MODELS["bagging"]:
        with pytest.raises(ValueError, match="Column ('town'|2) .*Stacking.*encoder"):
            clone(model).fit(hold(columns), [0, 1] * 5)
