"""A user's own scorer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import SelectiveClassifier, compare_measures
from credal_sklearn.scorers import BaseScorer


class Gini(BaseScorer):
    def score_batch(self, batch):
        return 1 - (batch.proba**2).sum(axis=1)


class FromClassMean(BaseScorer):
    def learn(self, X, y, sample_weight):
        self.means_ = np.array(
            [X[y == k].mean(axis=0) for k in self.estimator_.classes_]
        )

    def score_batch(self, batch):
        return np.abs(batch.X - self.means_[batch.columns]).sum(axis=1)


class WithItsOwnTransform(BaseScorer):
    def learn(self, X, y, sample_weight):
        self.offset_ = len(y)

    def transform(self, X):
        return self.offset_ - self.estimator_.predict_proba(X).max(
            axis=1, keepdims=True
        )


@pytest.mark.parametrize("kind", [Gini, FromClassMean, WithItsOwnTransform])
def test_it_scores_alike_alone_and_sharing_a_model(data, kind):
    X, y, X_new = data
    model = make_pipeline(StandardScaler(), GaussianNB())
    alone = kind(model, cv=2, random_state=0)
    assert alone.fit_transform(X, y).shape == (200, 1)
    assert alone.get_feature_names_out().tolist() == [kind.__name__]
    shared = SelectiveClassifier(model, uncertainty=kind(), coverage=0.8, cv=2).fit(
        X, y
    )
    assert_array_equal(shared.predict_uncertainty(X_new), alone.transform(X_new)[:, 0])
    assert list(compare_measures(model, X, y, measures=[kind()], cv=2).aurc) == [
        kind.__name__
    ]


def test_learn_sees_x_as_the_batches_do(data):
    X, y, _ = data
    scorer = FromClassMean(make_pipeline(StandardScaler(), GaussianNB())).fit(X, y)
    assert_allclose(scorer.means_, scorer.estimator_[-1].theta_)


@pytest.mark.parametrize(
    ("kind", "n_calibration"),
    [(Gini, 200), (FromClassMean, 60), (WithItsOwnTransform, 60)],
)
def test_one_that_learns_is_kept_from_the_calibration_rows(
    population, kind, n_calibration
):
    X, y = population
    frozen = FrozenEstimator(GaussianNB().fit(X[:200], y[:200]))
    model = SelectiveClassifier(frozen, uncertainty=kind(), risk=0.6, random_state=0)
    assert (
        model.fit(X[200:400], y[200:400]).certificate_["n_calibration"] == n_calibration
    )


def test_mistakes_in_a_subclass_are_named(data):
    class Total(BaseScorer):
        def score_batch(self, batch):
            return batch.proba.sum()

    with pytest.raises(
        ValueError, match="Total.score_batch must score each of the 2 rows"
    ):
        Total(GaussianNB()).fit_transform(*data[:2])
    with pytest.raises(NotImplementedError, match="must implement score_batch"):
        BaseScorer(GaussianNB()).fit_transform(*data[:2])


def test_a_subclass_with_its_own_fit_is_told_to_write_learn(data):
    class Old(Gini):
        def fit(self, X, y):
            return self

    for fit in Old().fit_transform, SelectiveClassifier(uncertainty=Old()).fit:
        with pytest.raises(TypeError, match="Old must not define fit. Write learn"):
            fit(*data[:2])


def test_each_column_of_a_users_scorer_gets_a_name(data):
    class Ends(BaseScorer):
        def score_batch(self, batch):
            return np.c_[batch.proba.min(axis=1), batch.proba.max(axis=1)]

    scorer = Ends(GaussianNB()).set_output(transform="pandas")
    assert list(scorer.fit_transform(*data[:2]).columns) == ["Ends0", "Ends1"]
    assert scorer.score_name == "Ends"
