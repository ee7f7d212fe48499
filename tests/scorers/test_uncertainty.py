import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.svm import LinearSVC

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    NoveltyScorer,
    UncertaintyScorer,
)

FOREST = CredalRandomForestClassifier(8, random_state=0)


def width(credal):
    return (credal.upper - credal.lower).max(axis=1)


def test_a_column_for_each_measure_from_one_walk(data, forest_calls):
    X, y, X_new = data
    scorer = UncertaintyScorer(FOREST, measure=["TP", "margin", width, width]).fit(X, y)
    forest_calls.clear()
    columns = scorer.transform(X_new).T
    assert forest_calls == ["apply"]
    assert list(scorer.get_feature_names_out()) == ["TP", "margin", "width", "width_3"]
    for column, measure in zip(columns, scorer.measure, strict=True):
        assert_array_equal(
            column, scorer.estimator_.predict_uncertainty(X_new, measure)
        )


@pytest.mark.parametrize("kind", [UncertaintyScorer, NoveltyScorer, ErrorScorer])
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.usefixtures("two_group_folds")
def test_fit_transform_is_out_of_fold(data, kind, as_list):
    X, y, X_new = data
    groups = np.arange(len(y)) % 7
    splits = list(GroupKFold(3).split(X, y, groups))
    single = kind(FOREST, cv=None if as_list else GroupKFold(3), random_state=0)
    scorer = clone(single).set_params(cv=splits if as_list else GroupKFold(3))
    scores = scorer.fit_transform(X, y, groups=None if as_list else groups)

    def fit(rows):
        return single.fit(X[rows], y[rows], groups=None if as_list else groups[rows])

    for train, test in splits:
        assert_array_equal(scores[test], fit(train).transform(X[test]))
    assert_array_equal(scorer.transform(X_new), fit(slice(None)).transform(X_new))


def test_the_only_row_of_a_class_is_scored_by_the_whole_model(data):
    X, y, _ = data
    scorer = UncertaintyScorer(FOREST, cv=3)
    scores = scorer.fit_transform(X, np.r_[9, y[1:]])
    assert_array_equal(scores[:1], scorer.transform(X[:1]))
    assert scores.mean() > scorer.transform(X).mean()


def test_an_ordinary_classifier_gives_single_distributions(data):
    X, y, X_new = data
    scorer = UncertaintyScorer(LogisticRegression(), measure=["TP", "AP"]).fit(X, y)
    _, second, first = np.sort(scorer.estimator_.predict_proba(X_new)).T
    assert_allclose(scorer.transform(X_new).T, [second / (first + second)] * 2)


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (UncertaintyScorer(LogisticRegression(), measure="EP"), "EP is epistemic"),
        (UncertaintyScorer(LinearSVC()), "classifier with predict_proba"),
        (UncertaintyScorer(measure=[]), "At least one measure"),
        (UncertaintyScorer(measure=["TP", "PT"]), "got 'PT'"),
        (UncertaintyScorer(cv=ShuffleSplit()), "each row exactly once"),
        (UncertaintyScorer(cv=1), "cv, as a number of folds"),
        (UncertaintyScorer(cv=iter(())), "yields no split"),
        (UncertaintyScorer(cv=[([0, 1], [1, 2])]), "does not also train on"),
    ],
)
def test_bad_parameters_are_named(data, scorer, message):
    with pytest.raises(ValueError, match=message):
        scorer.fit_transform(*data[:2])
