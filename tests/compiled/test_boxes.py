"""Novelty is one distance, however the boxes are stored and read."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from credal_sklearn import CredalRandomForestClassifier
from credal_sklearn.ensemble import _novelty as boxes
from credal_sklearn.ensemble._novelty import novelty_of


def table(rng, n_columns, form):
    X = rng.normal(size=(260, n_columns)).astype(np.float32)
    X[200:] *= rng.choice([1, 3, 100], size=(60, 1))
    if form == "missing":
        X[rng.random(X.shape) < 0.3] = np.nan
    if form == "sparse":
        X = sparse.csr_array(X * (rng.random(X.shape) < 0.2))
    return X[:200], rng.integers(2, size=200), X[200:]


def fit(X, y, **parameters):
    model = CredalRandomForestClassifier(5, novelty=0.1, random_state=0, **parameters)
    return model.fit(X, y)


def novelty(model, X):
    return novelty_of(model.estimator_, model._boxes, X, model._members(X))


def novelty_by_loops(model, X, rows):
    forest, scale = model.estimator_, model._boxes
    total = np.zeros(len(rows))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        leaves = tree.apply(X[drawn])
        for i, leaf in enumerate(tree.apply(rows)):
            mates = X[drawn][leaves == leaf]
            gaps = np.abs(rows[i] - np.clip(rows[i], mates.min(0), mates.max(0)))
            total[i] += np.minimum(gaps, scale["caps"]) @ scale["weights"]
    return total / len(forest.estimators_)


@pytest.mark.parametrize("form", ["dense", "missing"])
@pytest.mark.parametrize("n_columns", [1, 3, 4, 16, 23, 57, 130])
def test_both_paths_give_the_same_bits(n_columns, form, rng, on_both_paths):
    X, y, rows = table(rng, n_columns, form)
    model = fit(X, y)
    assert_array_equal(*on_both_paths(lambda: novelty(model, rows)))


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("form", ["dense", "missing", "sparse"])
def test_listed_rows_give_the_distances_of_stored_boxes(form, rng, monkeypatch):
    X, y, rows = table(rng, 301, form)
    listed = fit(X, y)
    monkeypatch.setattr(boxes, "_BUDGET", np.inf)
    boxed = fit(X, y)
    assert boxed._boxes["lists"] is None
    assert set(np.sign(listed._boxes["lists"]["places"])) == {-1, 0, 1}
    assert listed.novelty_threshold_ == boxed.novelty_threshold_
    assert_array_equal(novelty(listed, rows), novelty(boxed, rows))
    if form != "missing":
        dense = (a.toarray() if form == "sparse" else a for a in (X, rows))
        assert_allclose(novelty(listed, rows), novelty_by_loops(listed, *dense), 1e-5)


def test_a_model_of_wide_data_stays_small(rng):
    X, y = rng.normal(size=(200, 300)), rng.integers(2, size=200)
    model = CredalRandomForestClassifier(40, novelty=0.1, random_state=0).fit(X, y)
    assert len(pickle.dumps(model)) < 4 * len(pickle.dumps(model.estimator_))
