import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from credal_sklearn import CredalRandomForestClassifier, ErrorScorer
from credal_sklearn.scorers import _error_features as _opinions


@pytest.mark.parametrize(
    "estimator",
    [
        CredalRandomForestClassifier(40),
        CredalRandomForestClassifier(40, credal_set="dirichlet"),
        RandomForestClassifier(40),
        ExtraTreesClassifier(20),
        GaussianNB(),
    ],
)
def test_it_estimates_the_chance_of_an_error_on_new_rows(population, estimator):
    X, y = population
    scorer = ErrorScorer(estimator, random_state=0).fit(X[:1000], y[:1000])
    chance = scorer.transform(X[1000:])[:, 0]
    wrong = scorer.estimator_.predict(X[1000:]) != y[1000:]
    assert chance.mean() == pytest.approx(wrong.mean(), abs=0.025)
    assert roc_auc_score(wrong, chance) > 0.8


def test_it_finds_errors_that_the_margin_cannot(rng):
    X = rng.normal(size=(1500, 2))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 1)
    model = FrozenEstimator(LogisticRegression().fit(X[:500], y[:500]))
    chance = ErrorScorer(model).fit(X[500:1000], y[500:1000]).transform(X[1000:])
    wrong = model.predict(X[1000:]) != y[1000:]
    assert roc_auc_score(wrong, -model.predict_proba(X[1000:]).max(axis=1)) < 0.7
    assert roc_auc_score(wrong, chance[:, 0]) > 0.95


@pytest.mark.parametrize(("bootstrap", "n_forests"), [(True, 1), (False, 6)])
def test_out_of_bag_rows_spare_a_second_forest(
    data, forest_calls, bootstrap, n_forests
):
    forest = CredalRandomForestClassifier(5, bootstrap=bootstrap, credal_set="prior")
    scorer = ErrorScorer(forest).fit(*data[:2])
    assert forest_calls.count("fit") == n_forests
    forest_calls.clear()
    scorer.transform(data[2])
    assert forest_calls == ["apply"]


def test_a_frozen_forest_recognises_its_training_rows(data):
    X, y, X_new = data
    grown = ErrorScorer(RandomForestClassifier(20), random_state=0).fit(X, y)
    frozen = ErrorScorer(FrozenEstimator(grown.estimator_), random_state=0).fit(X, y)
    assert_array_equal(frozen.transform(X_new), grown.transform(X_new))


def test_without_errors_it_follows_the_margin(rng):
    y = np.arange(200) % 2
    X, X_new = rng.normal(size=(200, 8)) + 8 * y[:, None], rng.uniform(0, 8, (300, 8))
    scorer = ErrorScorer(random_state=0).fit(X, y)
    margin = scorer.estimator_.predict_uncertainty(X_new, "margin")
    assert spearmanr(scorer.transform(X_new)[:, 0], margin).statistic > 0.95
    assert scorer.transform(X).max() < 0.02


def test_a_strange_row_is_not_safe(data):
    X, y, X_new = data
    forest = CredalRandomForestClassifier(20, novelty=0.01)
    chance = ErrorScorer(forest, random_state=0).fit(X, y).transform(X_new + 100)
    assert chance.min() > 0.66


def test_second_opinions_are_left_one_out(data, rng):
    X, y, _ = data
    weights = rng.uniform(0.5, 1.5, 40)
    weights /= weights.mean()
    model, scores = _opinions.fit_opinions(X[:40], y[:40], 3, weights, 0)
    for which in range(2):
        ((_, basis),) = _opinions._bases(model, X[:40].astype(np.float32), which)
        basis = np.column_stack([basis, np.ones(40)])
        penalties = [[6] * 6, [0.03] * 40][which] + [0.01]
        for row in range(5):
            others = basis.T * weights * (np.arange(40) != row)
            gram = others @ basis + np.diag(penalties)
            coef = np.linalg.solve(gram, others @ np.eye(3)[y[:40]])
            assert_allclose(scores[row, which], basis[row] @ coef, atol=1e-8)


@pytest.mark.parametrize(
    ("forest", "cv", "message"),
    [
        (RandomForestClassifier(5), 3, "cannot give out-of-fold values"),
        (ExtraTreesClassifier(5), None, "none is out of bag"),
    ],
)
def test_it_does_not_learn_from_rows_that_frozen_trees_saw(data, forest, cv, message):
    scorer = ErrorScorer(FrozenEstimator(forest.fit(*data[:2])), cv=cv)
    with pytest.raises(ValueError, match=message):
        scorer.fit_transform(*data[:2])


@pytest.mark.parametrize("kind", [RandomForestClassifier, CredalRandomForestClassifier])
def test_a_heavy_class_is_never_out_of_bag_and_still_counts(kind):
    X, y = make_classification(5000, 6, weights=[0.95], flip_y=0.02, random_state=0)
    scorer = ErrorScorer(kind(25, class_weight="balanced"), random_state=0)
    chance = scorer.fit(X[:1500], y[:1500]).transform(X[1500:])[:, 0]
    labels = scorer.estimator_.predict(X[1500:])
    wrong = labels != y[1500:]
    for label, tolerance in ((0, 0.012), (1, 0.12)):
        rows = labels == label
        assert chance[rows].mean() == pytest.approx(wrong[rows].mean(), abs=tolerance)
