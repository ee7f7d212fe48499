"""What holds for every policy."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from credal_sklearn import Predictions
from credal_sklearn.policies import (
    Conformal,
    Cost,
    Coverage,
    Joint,
    Recall,
    Risk,
    Shortlist,
    Threshold,
)
from tests.policies.outside import FixedSteps
from tests.policies.population import make_population

POLICIES = [
    Threshold(0.2),
    Coverage(0.7, per_class=True),
    Risk(0.15),
    Recall(0.85),
    Cost(abstain_cost=0.2),
    Conformal(0.95, per_class=True, confidence=0.8),
    Shortlist(Risk(0.15), 0.9),
    Joint([Recall(0.8), Risk(0.15)]),
    FixedSteps(),
]
EVERY = pytest.mark.parametrize("policy", POLICIES, ids=lambda p: type(p).__name__)
LOGGED, Y = make_population(3000)


def assert_same(one, other, rows=slice(None)):
    for name, values in vars(one).items():
        assert_array_equal(values, getattr(other, name)[rows])


@EVERY
def test_decisions_are_consistent_and_row_by_row(policy):
    policy = pickle.loads(pickle.dumps(clone(policy).fit(LOGGED, Y)))
    decisions = policy.decide(LOGGED)
    answered = ~decisions.abstained
    assert 0.2 < answered.mean() < 0.95
    assert_array_equal(
        decisions.label_sets[answered], np.eye(3)[decisions.labels[answered]]
    )
    for rows in ([7], [], slice(None, None, -3)):
        assert_same(policy.decide(LOGGED[rows]), decisions, rows)


@EVERY
@pytest.mark.parametrize(
    "classes",
    [["z", "a", "m"], [2.0, -1.0, 7.0], np.array(["2021", "2020", "2022"], "M8[ns]")],
    ids=["text", "floats", "times"],
)
def test_labels_of_any_kind_and_order(policy, classes):
    logged, y = make_population(3000, classes)
    fitted = clone(policy).fit(logged, pd.Series(y, index=np.arange(3000)[::-1]))
    found, plain = fitted.decide(logged), clone(policy).fit(LOGGED, Y).decide(LOGGED)
    assert_array_equal(found.labels, np.asarray(classes)[plain.labels])
    assert_array_equal(found.label_sets, plain.label_sets)
    certificate = fitted.certificate_
    assert json.loads(json.dumps(certificate, allow_nan=False)) == certificate
    assert (certificate is not None) == policy.promises
    if policy.promises:
        assert len(certificate["classes"]) == 3
        assert (certificate["score"], certificate["exact"]) == (
            "least_confidence",
            True,
        )


@EVERY
def test_segments_are_apart_and_a_new_one_is_abstained_on(policy):
    logged, y = make_population(segments=True)
    policy = clone(policy).fit(logged, y)
    assert policy.segments_ == ["north", "south"]
    names = np.resize(["north", "south", "east"], 6000)
    decisions = policy.decide(Predictions.from_proba(logged.proba, segments=names))
    assert decisions.abstained[2::3].all()
    assert decisions.label_sets[2::3].all()
    assert not decisions.abstained[::3].all()
    alone = policy.decide(
        Predictions.from_proba(logged.proba[1::3], segments=names[1::3])
    )
    assert_same(alone, decisions, slice(1, None, 3))
    with pytest.raises(ValueError, match="have no segments"):
        policy.decide(LOGGED)


@EVERY
def test_other_predictions_are_refused(policy):
    with pytest.raises(NotFittedError):
        clone(policy).decide(LOGGED)
    policy = clone(policy).fit(LOGGED, Y)
    for classes in ([0, 2, 1], ["0", "1", "2"]):
        with pytest.raises(ValueError, match=r"fitted for the classes \[0, 1, 2\]"):
            policy.decide(Predictions.from_proba(LOGGED.proba, classes))
    with pytest.raises(ValueError, match="score 'least_confidence'.*'entropy'"):
        policy.decide(Predictions.from_proba(LOGGED.proba, uncertainty="entropy"))
    with pytest.raises(TypeError, match="got ndarray. Use predict_details"):
        policy.decide(LOGGED.proba)
    unnamed = Predictions.from_proba(LOGGED.proba, uncertainty=LOGGED.uncertainty)
    assert_same(policy.decide(unnamed), policy.decide(LOGGED))


@EVERY
def test_bad_rows_are_refused_and_change_nothing(policy):
    policy = clone(policy).fit(LOGGED, Y)
    before = pickle.dumps(policy)
    misuses = [
        ((LOGGED, Y[1:]), {}, "inconsistent numbers"),
        ((LOGGED[:0], Y[:0]), {}, "empty"),
        ((LOGGED, Y.astype(str)), {}, "text or both hold numbers"),
        ((LOGGED, Y), {"sample_weight": -Y}, "sample_weight"),
    ]
    if policy.uses_proba:
        bare = Predictions(LOGGED.classes, LOGGED.labels, LOGGED.uncertainty)
        misuses.append(((bare, Y), {}, "have no proba"))
    for args, options, message in misuses:
        with pytest.raises(ValueError, match=message):
            policy.fit(*args, **options)
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("policy", [Risk(0.3), Recall(0.5), Conformal()])
def test_a_promise_counts_each_group_once(policy):
    rows = np.tile(np.arange(300), 4)
    grouped = clone(policy).fit(LOGGED[rows], Y[rows], groups=rows.astype(str))
    plain = clone(policy).fit(LOGGED[:300], Y[:300]).certificate_
    words = grouped.certificate_["claims"][0]["statement"]
    assert words.startswith(plain["claims"][0]["statement"])
    assert "from a new group" in words
    claims = [claim | {"statement": words} for claim in plain["claims"]]
    assert grouped.certificate_ == plain | {
        "calibrated_at": grouped.certificate_["calibrated_at"],
        "promise": grouped.certificate_["promise"],
        "claims": claims,
        "per_group": True,
        "groups_checked": False,
    }


@EVERY
@pytest.mark.filterwarnings("ignore:.*(cannot be certified|no list can hold\\. So)")
def test_labels_that_are_no_class_are_named_once_and_counted(policy):
    logged, y = make_population(3000, ["a", "b", "c"])
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        clone(policy).fit(logged, np.where(np.arange(3000) % 50, y, ""))
    words = [str(warning.message) for warning in caught]
    assert [w.split(",")[0] for w in words if w.startswith("y holds")] == [
        "y holds '' in 60 of 3000 rows"
    ]


@EVERY
def test_rows_that_must_be_referred_are(policy):
    marks = np.arange(3000) % 10 == 0
    marked = Predictions.from_proba(LOGGED.proba, must_refer=marks)
    policy = clone(policy).fit(marked, Y)
    decisions = policy.decide(marked)
    assert decisions.abstained[marks].all()
    assert decisions.label_sets[marks].all()
    assert not decisions.abstained.all()
    assert "must be referred" in policy.explain(marked[:1])["reason"][0]


def test_a_risk_is_for_the_rows_that_are_left():
    marks = LOGGED.uncertainty < 0.05
    marked = Predictions.from_proba(LOGGED.proba, must_refer=marks)
    policy = Risk(0.25).fit(marked, Y)
    assert policy.threshold_ == Risk(0.25).fit(LOGGED[~marks], Y[~marks]).threshold_
    for fitted in policy, Recall(0.8).fit(marked, Y):
        with pytest.raises(ValueError, match="have no must_refer"):
            fitted.decide(LOGGED)
    with pytest.warns(UserWarning, match="It has 0 calibration rows"):
        Risk(0.25).fit(marked[marks], Y[marks])
    with pytest.warns(UserWarning, match="no proof for the rows that are left"):
        Risk(0.25).fit(LOGGED, Y).decide(marked)
    assert Recall(0.8).fit(LOGGED, Y).decide(marked).abstained[marks].all()
    assert Coverage(0.4).fit(marked, Y).decide(marked).abstained.mean() == 0.6


@EVERY
def test_a_confidence_alone_serves_or_is_refused_for_want_of_classes(policy):
    policy, right = clone(policy), LOGGED.labels == Y
    logged = Predictions.from_confidence(-LOGGED.uncertainty)
    if policy.uses_proba or getattr(policy, "per_class", False):
        with pytest.raises(ValueError, match="needs classes"):
            policy.fit(logged, right)
        return
    assert_array_equal(
        policy.fit(logged, right.astype(int)).decide(logged).abstained,
        policy.fit(LOGGED, Y).decide(LOGGED).abstained,
    )
    with pytest.raises(ValueError, match="whether each answer was right"):
        policy.fit(logged, Y)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Threshold(np.nan), "threshold must be a number"),
        (Threshold([1, 2], per_class=True), "each of the 3 classes"),
        (Coverage(80), "coverage must be a number"),
        (Risk({}), "at least one class"),
        (Risk({0: 5}), r"risk\[0\] must be a number"),
        (Risk(0.1, per_class="yes"), "per_class must be"),
        (Recall({"2": 0.9}), r"names '2', which is not among the classes \[0, 1, 2\]"),
        (Recall(0.9, confidence=1), "confidence must be"),
        (Cost([[0, 1], [1, 0]], abstain_cost=1), r"shape \(3, 3\)"),
        (Cost(abstain_cost=-1), "abstain_cost must be"),
        (Conformal(1), "coverage must be"),
        (Shortlist(0.1), "policy must be a Policy"),
        (Shortlist(Risk(7)), "risk must be"),
    ],
)
def test_bad_parameters_are_named(policy, message):
    with pytest.raises(ValueError, match=message):
        policy.fit(LOGGED, Y)
