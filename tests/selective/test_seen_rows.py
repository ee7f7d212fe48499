"""No promise on rows that the model has seen, and no alarm on rows that it has not."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    RepeatedKFold,
    ShuffleSplit,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    ErrorScorer,
    PossibilisticLogisticRegression,
    SelectiveClassifier,
    UncertaintyScorer,
)
from credal_sklearn._rows.fingerprints import hash_rows, remember
from credal_sklearn.policies import Conformal, Recall, Risk

X, y = make_classification(2000, 8, n_informative=5, flip_y=0.2, random_state=0)
X, X_FRESH, y, Y_FRESH = X[:1000], X[1000:], y[:1000], y[1000:]
TRAIN = np.random.default_rng(0).permutation(1000)[:750]
PLAIN = RandomForestClassifier(8, random_state=0)
CREDAL = CredalRandomForestClassifier(8, random_state=0)


def promising(estimator, **options):
    options = {"policy": Risk(0.6), "random_state": 0} | options
    return SelectiveClassifier(estimator, **options)


def frozen(model):
    return FrozenEstimator(clone(model).fit(X[TRAIN], y[TRAIN]))


def warm_bagging():
    bagging = BaggingClassifier(n_estimators=4, warm_start=True, random_state=0)
    bagging.fit(X[TRAIN], y[TRAIN]).set_params(n_estimators=7)
    return FrozenEstimator(bagging.fit(X[TRAIN], y[TRAIN]))


def routed_bagging():
    with config_context(enable_metadata_routing=True):
        return frozen(BaggingClassifier(n_estimators=5, random_state=0))


def scaled_anew():
    scaled = StandardScaler().fit_transform(X)
    forest = clone(PLAIN).fit(scaled[TRAIN], y[TRAIN])
    return make_pipeline(StandardScaler(), FrozenEstimator(forest))


TREES = {
    "forest": lambda: frozen(PLAIN),
    "larger leaves": lambda: frozen(
        clone(PLAIN).set_params(n_estimators=32, min_samples_leaf=5)
    ),
    "weighted": lambda: frozen(clone(PLAIN).set_params(class_weight={0: 1, 1: 9})),
    "extra trees": lambda: frozen(ExtraTreesClassifier(4, random_state=0)),
    "one tree": lambda: frozen(DecisionTreeClassifier(random_state=0)),
    "warm bagging": warm_bagging,
    "routed bagging": routed_bagging,
    "last step": lambda: make_pipeline(FunctionTransformer(), frozen(PLAIN)),
    "scaled anew": scaled_anew,
    "pipeline": lambda: frozen(make_pipeline(StandardScaler(), PLAIN)),
    "search": lambda: frozen(GridSearchCV(PLAIN, {}, cv=2)),
    "credal": lambda: CredalEnsembleClassifier(frozen(PLAIN)),
    "calibrated": lambda: CalibratedClassifierCV(frozen(PLAIN)),
    "threshold": lambda: FixedThresholdClassifier(frozen(PLAIN), threshold=0.4),
    "one against the rest": lambda: frozen(OneVsRestClassifier(PLAIN)),
    "selector": lambda: frozen(RFE(PLAIN, n_features_to_select=7)),
    "voting": lambda: frozen(VotingClassifier([("a", PLAIN)], voting="soft")),
}


@pytest.mark.parametrize("make", TREES.values(), ids=TREES)
def test_frozen_trees_know_their_training_rows_in_any_order(make):
    model = promising(make())
    for rows in (slice(None), TRAIN, TRAIN[::-1]):
        with pytest.raises(ValueError, match="risk cannot be promised.* are not new"):
            model.fit(X[rows], y[rows])
    assert model.fit(X_FRESH, Y_FRESH).certificate_["exact"]


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({}, np.arange(750) // 5),
        ({"cv": 0.3}, None),
        ({"cv": ShuffleSplit(1)}, None),
        ({"novelty": 0.05}, None),
    ],
)
def test_a_boosters_training_rows_are_refused_whatever_is_held_out(options, groups):
    model = promising(frozen(HistGradientBoostingClassifier(max_iter=3)), **options)
    with pytest.raises(ValueError, match="are not new"):
        model.fit(X[TRAIN], y[TRAIN], groups=groups)
    model.fit(X_FRESH[TRAIN], Y_FRESH[TRAIN], groups=groups)
    assert model.certificate_["exact"]
    assert model.certificate_["rows_checked"]


def test_a_cv_that_holds_out_only_new_rows_is_fine():
    new = np.delete(np.arange(1000), TRAIN)
    model = promising(frozen(PLAIN), cv=[(TRAIN, new)]).fit(X, y)
    assert model.certificate_["n_calibration"] == 250


def warm_forest():
    forest = clone(CREDAL).set_params(warm_start=True).fit(X[TRAIN], y[TRAIN])
    rest = np.delete(np.arange(1000), TRAIN)
    return FrozenEstimator(forest.set_params(n_estimators=12).fit(X[rest], y[rest]))


def jitter(X):
    return X + 1e-6 * np.random.default_rng(len(X)).normal(size=X.shape)


def behind(step):
    return frozen(make_pipeline(step, CREDAL))


ENCODER = make_column_transformer(
    (make_pipeline(FunctionTransformer(np.round), TargetEncoder()), [0]),
    remainder="passthrough",
)
OURS = {
    "forest": lambda: promising(frozen(CREDAL)),
    "logistic": lambda: promising(frozen(PossibilisticLogisticRegression())),
    "selective": lambda: promising(frozen(SelectiveClassifier(GaussianNB()))),
    "pipeline": lambda: promising(frozen(make_pipeline(StandardScaler(), CREDAL))),
    "bagged": lambda: promising(frozen(BaggingClassifier(CREDAL, 2, random_state=0))),
    "against the rest": lambda: promising(frozen(OneVsRestClassifier(CREDAL))),
    "warm": lambda: promising(warm_forest()),
    "rounded otherwise": lambda: promising(behind(FunctionTransformer(jitter))),
    "encoded otherwise": lambda: promising(behind(ENCODER)),
    "scorer": lambda: promising(GaussianNB(), uncertainty=frozen(ErrorScorer(PLAIN))),
    "its model": lambda: promising(
        GaussianNB(), uncertainty=UncertaintyScorer(frozen(CREDAL))
    ),
    "feature": lambda: promising(
        make_pipeline(make_union(frozen(UncertaintyScorer(GaussianNB()))), GaussianNB())
    ),
    "recall": lambda: promising(frozen(CREDAL), policy=Recall(0.5)),
    "conformal": lambda: promising(frozen(CREDAL), policy=Conformal()),
}


@pytest.mark.parametrize("make", OURS.values(), ids=OURS)
def test_our_own_estimators_know_a_few_of_their_rows(make):
    model, seen = make(), TRAIN[:150]
    with pytest.raises(ValueError, match=r"cannot be promised.*fitted on \d+ of the"):
        model.fit(np.r_[X_FRESH[:450], X[seen]], np.r_[Y_FRESH[:450], y[seen]])
    assert model.fit(X_FRESH, Y_FRESH).certificate_["exact"]


def test_oversampled_training_rows_excuse_no_overlap():
    rows = np.r_[TRAIN, TRAIN[y[TRAIN] == 1].repeat(8)]
    model = promising(FrozenEstimator(clone(CREDAL).fit(X[rows].round(), y[rows])))
    seen = TRAIN[:400]
    with pytest.raises(ValueError, match="are not new"):
        model.fit(np.r_[X_FRESH[:400], X[seen]].round(), np.r_[Y_FRESH[:400], y[seen]])


def test_all_training_rows_are_found_in_data_that_repeats(rng):
    X = rng.integers(9, size=(2000, 3))
    y = X[:, 0] > rng.integers(9, size=2000)
    model = FrozenEstimator(PossibilisticLogisticRegression().fit(X[:300], y[:300]))
    assert promising(model).fit(X[300:], y[300:]).certificate_["exact"]
    with pytest.raises(ValueError, match="all of the frozen .* are among them"):
        promising(model).fit(X[:1500], y[:1500])


def test_a_doubtful_overlap_is_a_caveat():
    model, seen = promising(frozen(CREDAL)), TRAIN[:12]
    with pytest.warns(UserWarning, match="may not be new.* 12 of the 512") as caught:
        model.fit(np.r_[X_FRESH[:500], X[seen]], np.r_[Y_FRESH[:500], y[seen]])
    assert caught[0].filename == __file__
    assert not model.certificate_["exact"]


def test_what_is_remembered_is_bounded_and_enough(rng):
    big = rng.normal(size=(60_000, 2))
    model = PossibilisticLogisticRegression().fit(big, big[:, 0] > 0)
    assert len(model._fingerprints["hashes"]) == 8192
    with pytest.raises(ValueError, match="are not new"):
        promising(FrozenEstimator(model)).fit(big[:200], big[:200, 0] > 0)


def test_a_row_hashes_alike_whatever_holds_it(rng):
    values = rng.integers(-2, 3, (300, 9)).astype(float)
    values[0, 0], values[1, 1] = np.nan, -0.0
    expected = hash_rows(values)
    assert len(set(expected)) == len(np.unique(np.nan_to_num(values, nan=7), axis=0))
    for held in [
        values.astype(np.float32, order="F"),
        values.astype(object),
        values.tolist(),
        values.reshape(300, 3, 3),
        sparse.csc_matrix(values),
        pd.DataFrame(values).astype("Int8"),
        pl.DataFrame(values),
    ]:
        assert_array_equal(hash_rows(held), expected)
    words = {"word": ["a", "b", None, "a"], "size": [1, 1, 1, 1]}
    words["day"] = np.zeros(4, "M8[ms]")
    hashes = hash_rows(pd.DataFrame(words).astype({"word": "category"}))
    assert_array_equal(hashes, hash_rows(pl.DataFrame(words)))
    assert remember(hashes)["counts"].sum() == 4
    assert len(set(hashes)) == len(set(hash_rows([[1], [1, 2], [3], [1]]))) == 3


GROUPS = np.arange(1000) // 5


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "cv", [ShuffleSplit(), ShuffleSplit(1), [(np.arange(502), np.arange(502, 1000))]]
)
def test_a_group_on_both_sides_is_refused(cv, routing):
    with config_context(enable_metadata_routing=routing):
        with pytest.raises(ValueError, match="risk cannot be promised.*on both sides"):
            promising(GaussianNB(), cv=cv).fit(X, y, groups=GROUPS)
        with pytest.warns(UserWarning, match="unreliable.*on both sides"):
            SelectiveClassifier(GaussianNB(), coverage=0.5, cv=cv).fit(
                X, y, groups=GROUPS
            )


class Remembers(GaussianNB):
    def predict_proba(self, X):
        # Real rows carry their group twice; shuffled columns no longer agree.
        assert not set(X[:, 0]) & self.seen_ or (X[:, 0] != X[:, 1]).any()
        return super().predict_proba(X)

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return super().fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("cv", "n_rows", "exact"),
    [(None, 60, True), (0.5, 100, True), (4, 200, False), (GroupKFold(), 200, False)],
)
def test_groups_stay_together_and_count_once(cv, n_rows, exact, routing):
    names = pd.Series(GROUPS, index=-np.arange(1000)).map("patient {}".format)
    with config_context(enable_metadata_routing=routing):
        model = promising(Remembers(), cv=cv).fit(
            np.c_[GROUPS, GROUPS, X], y, groups=names
        )
    assert model.certificate_["n_calibration"] == n_rows
    assert model.certificate_["exact"] is exact


@pytest.mark.parametrize(
    ("groups", "cv", "message"),
    [
        (GROUPS[1:], 2, "groups has 999"),
        (0 * y, 2, "only one"),
        (0 * y, None, "1 groups"),
    ],
)
def test_bad_groups_are_named(groups, cv, message):
    with pytest.raises(ValueError, match=message):
        promising(GaussianNB(), cv=cv).fit(X, y, groups=groups)


def test_repeated_folds_count_each_row_once():
    model = promising(GaussianNB(), cv=RepeatedKFold(n_splits=2, n_repeats=3)).fit(X, y)
    assert model.certificate_["n_calibration"] == 1000
    assert "no proof" in json.dumps(model.certificate_)


RARE = np.flatnonzero(y)[:150]
COPIES = {
    "twice": np.tile(np.arange(500), 2),
    "oversampled": np.r_[np.flatnonzero(y == 0), np.resize(RARE, 500)],
    "a little oversampled": np.r_[np.arange(1000), RARE],
    "a fifth six times": np.r_[np.arange(1000), np.arange(200).repeat(5)],
    "a bootstrap": np.random.default_rng(0).integers(1000, size=1000),
    "drawn with replacement": np.random.default_rng(0).integers(400, size=1000),
}


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("rows", COPIES.values(), ids=COPIES)
def test_copies_of_training_rows_are_counted(rows, cv):
    model = promising(GaussianNB(), cv=cv)
    with pytest.warns(
        UserWarning,
        match=f"{len(rows) - len(set(rows))} of the {len(rows)} rows are copies",
    ):
        model.fit(X[rows], y[rows])
    assert not model.certificate_["exact"]
    assert model.n_groups_ == len(set(rows))
    assert model.certificate_["n_calibration"] <= len(set(rows))
    assert (
        model.set_params(cv=None)
        .fit(X[rows], y[rows], groups=rows)
        .certificate_["exact"]
    )


def test_copies_of_categories_are_counted(rng):
    X, y = rng.integers(4, size=(1000, 8)), np.arange(1000) < 100
    rows = np.r_[np.arange(1000), rng.integers(100, size=800)]
    assert promising(GaussianNB()).fit(X, y).certificate_["exact"]
    with pytest.warns(UserWarning, match="copies of other rows"):
        promising(GaussianNB()).fit(X[rows], y[rows])


def test_a_class_of_small_counts_is_not_taken_for_copies(rng):
    y = np.arange(3000) < 1500
    X = rng.poisson(np.where(y, 0.4, 20)[:, None], (3000, 5))
    assert promising(GaussianNB()).fit(X, y).certificate_["exact"]


def test_copies_are_found_behind_an_id_that_is_dropped():
    drop = make_column_transformer(("drop", [0]), remainder="passthrough")
    model, ids = promising(make_pipeline(drop, GaussianNB())), np.arange(1000)
    assert model.fit(np.c_[ids, X], y).certificate_["exact"]
    with pytest.warns(
        UserWarning, match="copies of other rows|share a value"
    ) as caught:
        model.fit(np.c_[ids, X[ids // 2]], y[ids // 2])
    assert "500 of the 1000 rows are copies" in str(caught[-1].message)


def test_the_count_of_copies():
    rows = np.r_[np.arange(100), np.arange(40, 100), np.arange(100, 110)]
    model = promising(GaussianNB(), cv=[(np.arange(100), np.arange(100, 170))])
    with pytest.warns(UserWarning, match="60 of the 170 rows") as caught:
        model.fit(X[rows], y[rows])
    assert caught[0].filename == __file__


def test_copies_beside_a_frozen_model():
    rows = np.random.default_rng(0).permutation(COPIES["twice"])
    forest = FrozenEstimator(clone(CREDAL).fit(X[rows[:700]], y[rows[:700]]))
    with pytest.warns(UserWarning, match="copies of training rows"):
        promising(forest).fit(X[rows[700:]], y[rows[700:]])
    with pytest.warns(UserWarning, match="500 of the 1000 rows are copies"):
        promising(frozen(GaussianNB())).fit(X_FRESH[rows], Y_FRESH[rows])


def test_a_few_copies_count_only_if_the_model_does_not_recognise_them():
    rows = np.random.default_rng(0).permutation(np.r_[0:1000, 0:200])
    X_twice, y_twice = X[rows], y[rows]
    counted = promising(GaussianNB()).fit(X_twice, y_twice).certificate_
    assert counted["exact"]

    model = promising(DecisionTreeClassifier(random_state=0))
    with pytest.warns(UserWarning, match="errs less on them") as caught:
        model.fit(X_twice, y_twice)
    n_copies = int(str(caught[0].message).split()[0])
    assert not model.certificate_["exact"]
    assert model.certificate_["n_calibration"] == counted["n_calibration"] - n_copies
    assert model.fit(X_twice, y_twice, groups=np.arange(1200)).certificate_["exact"]


def test_a_few_copies_that_a_frozen_forest_recognises():
    rows = np.random.default_rng(0).permutation(np.r_[0:1000, 0:200])
    forest = CredalRandomForestClassifier(30, random_state=0)
    model = promising(FrozenEstimator(forest.fit(X[rows[:700]], y[rows[:700]])))
    with pytest.warns(UserWarning, match="errs less on them"):
        assert not model.fit(X[rows[700:]], y[rows[700:]]).certificate_["exact"]


def test_copied_texts():
    rows = COPIES["oversampled"]
    texts = [f"word{y[row]} number{row}" for row in rows]
    with pytest.warns(UserWarning, match="copies of other rows"):
        promising(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, y[rows])


def one_hot(rng):
    return np.hstack([np.eye(6)[rng.integers(6, size=2000)] for _ in range(3)])


HONEST = {
    "few binary columns": lambda rng: rng.integers(2, size=(2000, 7)),
    "one-hot columns": one_hot,
    "one rounded column": lambda rng: rng.normal(size=(2000, 1)).round(2),
    "counts": lambda rng: rng.geometric(0.3, size=(2000, 4)),
    "many empty rows": lambda rng: (
        rng.normal(size=(2000, 5)) * (rng.random((2000, 1)) < 0.5)
    ),
    "a fifth repeats": lambda rng: rng.normal(size=(8000, 5))[
        rng.integers(8000, size=2000)
    ],
}


@pytest.mark.parametrize("make", HONEST.values(), ids=HONEST)
def test_honest_repeats_raise_no_alarm(make, rng):
    X = make(rng)
    y = (X[:, 0] + rng.normal(size=2000) > X[:, 0].mean()).astype(int)
    assert promising(GaussianNB()).fit(X, y).certificate_["exact"]
    distinct = np.unique(X[:1000], axis=0, return_index=True)[1]
    for train in (np.arange(100), np.arange(1000), distinct):
        model = FrozenEstimator(clone(CREDAL).fit(X[train], y[train]))
        assert promising(model).fit(X[1000:], y[1000:]).certificate_["exact"]
