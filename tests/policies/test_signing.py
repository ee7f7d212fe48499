"""What the person who signs a certificate reads in it, and in the warnings."""

import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import (
    CredalClassifierCV,
    CredalRandomForestClassifier,
    Predictions,
    SelectiveClassifier,
    predict_details,
)
from credal_sklearn.policies import Joint, Recall, Risk, RiskMenu, Shortlist
from tests.policies.outside import All
from tests.policies.population import make_population

LOGGED, Y = make_population(3000)
X, y = make_classification(2000, 6, flip_y=0.1, random_state=0)
OLD, NEW = (X[:1000], y[:1000]), (X[1000:], y[1000:])
UNCHECKED = "holds only if they are new"
BOOSTER = HistGradientBoostingClassifier(max_iter=10)


def text(certificate):
    return " ".join(str(certificate).split())


def assert_checked(certificate, is_checked):
    assert certificate["rows_checked"] is is_checked
    assert certificate["exact"]
    for words in certificate["promise"], text(certificate), certificate._repr_html_():
        assert (UNCHECKED in words) is not is_checked


@pytest.mark.parametrize(
    ("model", "is_checked"),
    [
        (LogisticRegression(), False),
        (RandomForestClassifier(10, max_depth=2, random_state=0), False),
        (RandomForestClassifier(10, random_state=0), True),
        (make_pipeline(StandardScaler(), BOOSTER), True),
    ],
)
def test_it_says_if_a_frozen_models_rows_could_not_be_checked(model, is_checked):
    selective = SelectiveClassifier(FrozenEstimator(model.fit(*OLD)), risk=0.3)
    assert_checked(selective.fit(*NEW).certificate_, is_checked)
    policy = Shortlist(Recall(0.97), 0.5).fit(predict_details(model, NEW[0]), NEW[1])
    assert_checked(policy.certificate_, is_checked)
    assert_checked(policy.certificate_["policy"], is_checked)
    for certificate in selective.certificate_, policy.certificate_:
        assert certificate["check_is_partial"] is is_checked
        assert ("can miss a part" in text(certificate)) is is_checked
        assert "only if the calibration rows are all new" in text(certificate)


def test_it_says_that_groups_must_be_new_to_a_model_from_elsewhere():
    groups, forest = np.arange(1000) // 2, CredalRandomForestClassifier(10)
    own = SelectiveClassifier(forest, risk=0.4, random_state=0).fit(*NEW, groups=groups)
    assert own.certificate_["groups_checked"]
    assert "Exact certificate: the promise is proved" in text(own.certificate_)

    frozen = SelectiveClassifier(FrozenEstimator(forest.fit(*OLD)), risk=0.4)
    assert "only if" not in text(frozen.fit(*NEW).certificate_)
    logged = predict_details(forest, NEW[0])
    policy = Shortlist(Risk(0.4), 0.5).fit(logged, NEW[1], groups=groups)
    for certificate in (
        frozen.fit(*NEW, groups=groups).certificate_,
        policy.certificate_,
        policy.certificate_["policy"],
    ):
        assert certificate["groups_checked"] is False
        assert "no row of any calibration group" in certificate["promise"]
        for words in text(certificate), certificate._repr_html_():
            assert "only if the calibration groups are all new" in words


def test_the_rule_names_the_abstentions_on_unfamiliar_rows():
    model = SelectiveClassifier(LogisticRegression(), risk=0.3, random_state=0)
    assert "unfamiliar" not in text(model.fit(X, y).certificate_)
    model.set_params(novelty=0.1, cv=[(np.arange(1000), np.arange(1000, 2000))])
    count = np.sum(model.fit(X, y).predict_familiarity(NEW[0]) <= 0.1)
    assert f"in any case: {count} of the calibration rows" in text(model.certificate_)


def test_a_shortlist_says_which_rows_its_counts_are_of_and_has_no_floor_of_zero():
    with pytest.warns(UserWarning, match="Allow longer lists"):
        policy = Shortlist(Risk(0.1), 0.99, max_size=2).fit(LOGGED, Y)
    assert "In the 1,500 calibration rows that set which" in text(policy.certificate_)
    assert "A list has at most the first 2 classes." in text(policy.certificate_)


def test_rows_that_were_held_out_are_checked_unless_a_part_is_frozen():
    scaler = FrozenEstimator(StandardScaler().fit(OLD[0]))
    columns = make_column_transformer((scaler, [*range(6)]))
    for step, is_checked in (StandardScaler(), True), (scaler, False), (columns, False):
        model = SelectiveClassifier(make_pipeline(step, LogisticRegression()), risk=0.3)
        assert_checked(model.fit(*NEW).certificate_, is_checked)
        assert not model.certificate_["check_is_partial"]


class Wrapper(ClassifierMixin, BaseEstimator):
    """A user's own meta-estimator, whose insides the check does not know."""

    def __init__(self, base):
        self.base = base

    def fit(self, X, y):
        self.classes_ = self.base.classes_
        return self

    def predict(self, X):
        return self.base.predict(X)

    def predict_proba(self, X):
        return self.base.predict_proba(X)


def test_a_frozen_model_that_the_check_cannot_reach_is_unchecked():
    wrapper = Wrapper(FrozenEstimator(BOOSTER.fit(*OLD)))
    for model in wrapper, make_pipeline("passthrough", wrapper):
        selective = SelectiveClassifier(model, risk=0.3).fit(*OLD)
        assert_checked(selective.certificate_, False)
    copier = SelectiveClassifier(CredalClassifierCV(wrapper.base), risk=0.3)
    assert_checked(copier.fit(*NEW).certificate_, True)


def test_a_frozen_model_that_a_booster_starts_from_is_checked():
    start = FrozenEstimator(BOOSTER.fit(*OLD))
    booster = GradientBoostingClassifier(init=start, n_estimators=2)
    model = SelectiveClassifier(booster, risk=0.3)
    assert_checked(model.fit(*NEW).certificate_, True)
    with pytest.raises(ValueError, match="are not new"):
        model.fit(*OLD)


@pytest.mark.parametrize("policy", [Risk(0.2), Joint([Recall(0.8)]), All()], ids=repr)
def test_logged_predictions_are_unchecked_and_dated(policy):
    certificate = policy.fit(LOGGED, Y).certificate_
    assert_checked(certificate, False)
    age = datetime.now(UTC) - datetime.fromisoformat(certificate["calibrated_at"])
    assert timedelta(0) <= age < timedelta(minutes=1)
    assert policy.to_dict()["calibrated_at"] == certificate["calibrated_at"]
    assert text(certificate).endswith(
        f"{certificate['calibrated_at']}; model fingerprint: unknown"
    )


def test_stored_predictions_keep_what_could_be_checked_without_labels():
    for model, is_checked in (GradientBoostingClassifier(), True), (BOOSTER, False):
        found = predict_details(model.fit(*OLD), NEW[0])
        stored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(found))))
        certificate = Risk(0.3).fit(stored, NEW[1]).certificate_
        assert_checked(certificate, is_checked)
        assert certificate["model_fingerprint"] == found.model_fingerprint
        assert_checked(Risk(0.3).fit(stored[1:], NEW[1][1:]).certificate_, False)


def test_a_model_that_was_fitted_again_vouches_for_nothing():
    found = predict_details(BOOSTER.fit(*OLD), NEW[0])
    BOOSTER.fit(*NEW)
    certificate = Risk(0.3).fit(found, NEW[1]).certificate_
    assert_checked(certificate, False)
    assert certificate["model_fingerprint"] is None


@pytest.mark.parametrize("policy", [Risk(0.02), RiskMenu([0.02])], ids=repr)
def test_all_rows_of_the_groups_are_compared_with_the_trees(policy):
    found = predict_details(BOOSTER.fit(*OLD), OLD[0])
    with pytest.raises(ValueError, match="are not new"):
        policy.fit(found, OLD[1], groups=np.arange(1000) // 5)


@pytest.mark.parametrize("class_weight", [{0: 1, 1: 5}, {1: 5}, "balanced"])
def test_a_weighted_booster_with_text_labels(class_weight):
    labels = np.array(["no", "yes"])[y]
    booster = HistGradientBoostingClassifier(max_iter=10, class_weight=class_weight)
    frozen = FrozenEstimator(booster.fit(OLD[0], labels[:1000]))
    model = SelectiveClassifier(frozen, risk=0.3)
    assert_checked(model.fit(NEW[0], labels[1000:]).certificate_, True)
    assert len(pickle.loads(pickle.dumps(predict_details(booster, OLD[0])))) == 1000
    with pytest.raises(ValueError, match="are not new"):
        model.fit(OLD[0], labels[:1000])


def test_a_split_that_is_stratified_by_features_is_named(rng):
    X = rng.integers(3, size=(4000, 3))
    y = X.sum(axis=1) + rng.normal(size=4000) > 3
    strata = X @ [2, 6, 18] + y
    X_old, X_new, y_old, y_new = train_test_split(X, y, stratify=strata, random_state=0)
    frozen = FrozenEstimator(GradientBoostingClassifier().fit(X_old, y_old))
    with pytest.warns(UserWarning, match="or these come from a split that was strat"):
        SelectiveClassifier(frozen, risk=0.3).fit(X_new, y_new)


def test_recall_shows_how_often_each_class_is_given_and_false():
    policy = Recall({2: 0.9}).fit(LOGGED, Y)
    answered, certificate = ~policy.decide(LOGGED).abstained, policy.certificate_
    assert [given["class"] for given in certificate["answers"]] == [0, 1, 2]
    for label, given in enumerate(certificate["answers"]):
        truth = Y[answered & (LOGGED.labels == label)]
        n_rows, n_wrong = len(truth), np.sum(truth != label)
        assert list(given.values()) == [label, n_rows / 3000, n_rows, n_wrong]
        assert (
            f"Answered as {label}: {n_rows / 3000:.1%} of the calibration rows; "
            f"{n_wrong} of those {n_rows:,} answers were false."
        ) in text(certificate)


@pytest.mark.parametrize(
    ("lowest", "shown"), [(0.6487, "0.65"), (0.65, "0.65"), (0.99934, "0.99934")]
)
def test_thresholds_read_as_a_person_would_say_them(lowest, shown):
    sure, right = np.repeat([0.51, lowest], 200), np.arange(400) >= 200
    proba = np.c_[1 - sure, sure]
    for found, words in [
        (Predictions.from_confidence(sure), "its confidence"),
        (Predictions.from_proba(proba), "the probability of its label"),
        (Predictions.from_proba(proba, uncertainty="TP"), "probability of its label"),
    ]:
        promise = Risk(0.05).fit(found, right * 1).certificate_["promise"]
        assert promise.endswith(f"{words} is at least {shown}.")


def test_labels_that_are_always_or_never_answered_are_named():
    with pytest.warns(UserWarning, match="cannot be certified"):
        certificate = Risk({0: 0.15, 1: 0.0001}).fit(LOGGED, Y).certificate_
    assert certificate["promise"].endswith(
        "for the label 0; never for the label 1; always for the label 2."
    )


def schools(error, size, rng):
    """Answers in 25 groups, whose confidence says nothing."""
    found = Predictions.from_confidence(rng.random(25 * size))
    return found, rng.random(25 * size) > error, np.arange(25 * size) // size


def test_warnings_count_groups(rng):
    found, right, groups = schools(0, 400, rng)
    with pytest.warns(UserWarning, match="25 calibration groups.* about 114 groups to"):
        Risk(0.02).fit(found, right, groups=groups)
    with pytest.warns(UserWarning, match=r"few groups.*about \d\d\d groups given to"):
        Recall({0: 0.95}).fit(LOGGED, Y, groups=np.arange(3000) // 120)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_no_rows_can_help_is_called_too_weak(seed):
    found, right, groups = schools(0.06, 800, np.random.default_rng(seed))
    with pytest.warns(UserWarning, match="too weak .* any number of groups"):
        Risk(0.02).fit(found, right, groups=groups)
    with pytest.warns(UserWarning, match="too weak .* any number of rows"):
        Risk(0.02).fit(found, right)


def test_too_few_groups_do_not_hide_that_the_model_is_too_weak(rng):
    X = rng.normal(size=(8000, 2))
    y = (X[:, 0] > 0) ^ (rng.random(8000) < 0.2)
    model = SelectiveClassifier(LogisticRegression(), risk=0.02, random_state=0)
    with (
        pytest.warns(UserWarning, match="there are 25 groups"),
        pytest.warns(UserWarning, match="too weak .* any number of groups"),
    ):
        model.fit(X, y, groups=np.arange(8000) % 25)


def test_one_bad_group_does_not_make_a_model_too_weak(rng):
    found, _, groups = schools(0, 400, rng)
    with pytest.warns(UserWarning, match="25 calibration groups"):
        Risk(0.02).fit(found, groups > 0, groups=groups)
