import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from credal_sklearn import CredalRandomForestClassifier, NoveltyScorer

FOREST = RandomForestClassifier(12, max_depth=4, random_state=0)


def novelty_slowly(forest, X_train, X):
    spread = np.nanstd(X_train[np.unique(forest.estimators_samples_)], axis=0)
    train_leaves, total = forest.apply(X_train), np.zeros(len(X))
    for i, leaves in enumerate(forest.apply(X)):
        for m, drawn in enumerate(forest.estimators_samples_):
            mates = X_train[drawn][train_leaves[drawn, m] == leaves[m]]
            for j, value in enumerate(X[i]):
                if np.isnan(value):
                    total[i] += not np.isnan(X_train[:, j]).any()
                    continue
                seen = X_train[:, j] if np.isnan(mates[:, j]).all() else mates[:, j]
                gap = max(np.nanmin(seen) - value, value - np.nanmax(seen), 0)
                total[i] += min(gap / spread[j], 10) if spread[j] else 10 * (gap > 0)
    return total / X.shape[1] / len(forest.estimators_)


@pytest.mark.parametrize("forest", [FOREST, ExtraTreesClassifier(4, random_state=0)])
def test_against_a_plain_loop(data, forest, rng):
    X, y, X_new = data
    X, X_new = np.c_[X, np.full(len(X), 3.0)], np.c_[X_new[:12] * 2, [3.0] * 11 + [3.5]]
    X[rng.random(len(X)) < 0.5, 0] = X_new[:3, 0] = X_new[2:5, 1] = np.nan
    X_new[5, 2] = -1e6
    scorer = NoveltyScorer(forest).fit(X, y)
    expected = novelty_slowly(scorer.estimator_, X, X_new)
    assert_allclose(scorer.transform(X_new)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("train_as", [np.array, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("predict_as", [np.array, sparse.coo_array])
def test_sparse_is_like_dense(data, train_as, predict_as):
    X, y, X_new = data
    X, X_new = (np.where(np.abs(rows) > 1, rows, 0) for rows in (X, X_new[:12]))
    X[:, 0] = X_new[0] = 0
    forest = FrozenEstimator(RandomForestClassifier(12, random_state=0).fit(X, y))
    scorer = NoveltyScorer(forest).fit(train_as(X), y)
    expected = novelty_slowly(forest, X, X_new)
    assert_allclose(scorer.transform(predict_as(X_new))[:, 0], expected, atol=1e-5)
    assert_allclose(scorer.transform(predict_as(X_new[:1]))[0], expected[0], atol=1e-5)


def test_a_wide_sparse_table_stays_sparse(rng):
    X = sparse.random(200, 20_000, density=0.001, format="csr", random_state=0)
    scorer = NoveltyScorer(RandomForestClassifier(5, random_state=0)).fit(
        X, rng.integers(2, size=200)
    )
    assert len(pickle.dumps(scorer)) < 3e6  # Dense boxes would take 30 MB.
    assert scorer.transform(X * 9).mean() > scorer.transform(X).mean()


def test_units_do_not_matter_and_shifts_are_found(data):
    X, y, X_new = data
    X_new = np.vstack([X_new, X_new + 3 * X.std(axis=0) * [1, 1, 0, 0, 0, 0]])
    units = 2.0 ** np.array([20, -8, 0, 5, 10, -3])
    scores = NoveltyScorer(FOREST).fit(X, y).transform(X_new)
    rescaled = NoveltyScorer(FOREST).fit(X * units, y).transform(X_new * units)
    assert_allclose(rescaled, scores, rtol=1e-6)
    assert roc_auc_score(np.arange(120) >= 60, scores[:, 0]) > 0.95


def test_a_forest_with_novelty_lends_its_boxes(data):
    X, y, X_new = data
    forest = CredalRandomForestClassifier(5, random_state=0)
    expected = NoveltyScorer(forest).fit(X, y).transform(X_new)
    frozen = FrozenEstimator(forest.set_params(novelty=0.1).fit(X, y))
    assert_array_equal(
        NoveltyScorer(frozen).fit(X[:9], y[:9]).transform(X_new), expected
    )


@pytest.mark.parametrize("forest", [FOREST, CredalRandomForestClassifier(12)])
def test_a_pipeline_whose_training_rows_take_another_form(data, forest):
    X, y, X_new = data
    encoder = make_column_transformer((TargetEncoder(), [0]), remainder="passthrough")
    X, X_new = (np.c_[rows[:, 0].round(), rows] for rows in (X, X_new))
    scorer = NoveltyScorer(make_pipeline(encoder, forest), random_state=0).fit(X, y)
    assert scorer.transform(X_new + 30).min() > 3 * scorer.transform(X_new).max()
