"""Promises that combine, and a menu of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from credal_sklearn import Predictions
from credal_sklearn.policies import (
    Conformal,
    Cost,
    Coverage,
    Joint,
    Recall,
    Risk,
    RiskMenu,
    Shortlist,
    Threshold,
)
from tests.policies.outside import All, FixedSteps
from tests.policies.population import calibrations, make_population

LOGGED, Y = make_population()


def is_broken(certificate, decisions, logged, y):
    answered = ~decisions.abstained
    wrong = answered & (decisions.labels != y)
    for claim in certificate["claims"]:
        rows = np.ones(len(y), bool)
        if claim["segment"] is not None:
            rows = logged.segments == claim["segment"]
        if claim["measure"] == "recall":
            if wrong[rows & (y == claim["class"])].mean() > 1 - claim["bound"]:
                return True
        elif claim["measure"] == "risk":
            rows = (
                rows
                & answered
                & (claim["class"] is None or decisions.labels == claim["class"])
            )
            if wrong[rows].sum() > claim["bound"] * rows.sum():
                return True
    return False


def test_screening_costs_nothing():
    members = [Recall({2: 0.9}), Risk({2: 0.25})]
    joint = Joint(members).fit(LOGGED, Y)
    alone = [member.fit(LOGGED, Y).decide(LOGGED).abstained for member in members]
    assert_array_equal(joint.decide(LOGGED).abstained, alone[0] | alone[1])
    certificate = joint.certificate_
    assert (certificate["confidence"], certificate["exact"]) == (0.8, True)
    assert [(c["measure"], c["class"]) for c in certificate["claims"]] == [
        ("recall", 2),
        ("risk", 2),
    ]
    assert "all hold at once with probability at least 80%" in certificate["promise"]
    assert certificate["promise"].count("Future rows") == 1


def test_a_confidence_is_shared_out():
    inner = Joint([Recall({2: 0.9}), Coverage(0.9)])
    joint = Joint([inner, Risk(0.2, confidence=0.5)], confidence=0.9).fit(LOGGED, Y)
    assert [getattr(p, "confidence", None) for p in joint.policies_] == [
        0.95,
        None,
        0.95,
    ]
    assert joint.certificate_["confidence"] == 0.9


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("members", "segments"),
    [
        ([Recall({2: 0.8}), Risk(0.15)], True),
        ([Risk({0: 0.1}), Risk(0.15), Risk(0.2)], False),
        ([Recall(0.8), Risk(0.2, per_class=True), Risk(0.12)], False),
    ],
)
def test_all_promises_hold_at_once(members, segments):
    logged, y = make_population(segments=segments)
    joint, n_broken = Joint(members, confidence=0.8), 0
    for decisions in calibrations(joint, logged, y, 3000, 12):
        assert joint.certificate_["exact"]
        assert decisions.abstained.mean() < 0.8
        n_broken += is_broken(joint.certificate_, decisions, logged, y)
    assert n_broken <= 4


def test_referrals_that_raise_the_risk_do_not_break_it():
    # Recall refers the sure rows, which had kept the error of the others down.
    proba = np.repeat([[0.9, 0.1, 0], [0.8, 0, 0.2]], [4000, 1000], axis=0)
    y = np.r_[np.arange(4000) % 50 == 0, 2 * (np.arange(1000) % 4 == 0)]
    logged, members = Predictions.from_proba(proba), [Recall({1: 0.9}), Risk(0.1)]
    union = np.any([p.fit(logged, y).decide(logged).abstained for p in members], axis=0)
    assert (y[~union] != 0).mean() == 0.25
    with pytest.warns(UserWarning, match="risk=0.1 cannot be certified"):
        assert Joint(members).fit(logged, y).decide(logged).abstained.all()


def test_an_overall_risk_does_not_cut_a_class_where_that_is_not_certified():
    # Class 0 errs on its surest rows, and is fine only with the rest of them.
    labels = np.repeat([0, 1, 0, 1], [300, 6000, 3000, 3000])
    scores = np.repeat([0.1, 0.1, 0.3, 0.3], [300, 6000, 3000, 3000])
    wrong = np.r_[np.arange(300) % 2, [0] * 9000, np.arange(3000) % 2]
    logged, y = Predictions([0, 1], labels, scores), labels ^ wrong
    members = [Risk({0: 0.1}), Risk(0.05)]
    assert [p.fit(logged, y).threshold_ for p in members][1] == 0.1
    with pytest.warns(UserWarning, match="certified for the other risks as well"):
        assert Joint(members).fit(logged, y).decide(logged).abstained.all()


def test_a_rare_class_gets_the_rows_that_it_needs():
    rows = np.r_[np.flatnonzero(Y < 2), np.flatnonzero(Y == 2)[:70]]
    joint = Joint([Recall({2: 0.95}), Risk(0.3)]).fit(LOGGED[rows], Y[rows])
    assert joint.certificate_["claims"][0]["n_rows"] == 45


def test_members_that_differ_on_the_label_refer_the_row():
    cost = Cost([[0, 1, 1], [1, 0, 1], [9, 9, 0]], abstain_cost=9)
    joint = Joint([Threshold(1), cost]).fit(LOGGED, Y)
    differ = cost.fit(LOGGED, Y).decide(LOGGED).labels != LOGGED.labels
    assert_array_equal(joint.decide(LOGGED).abstained, differ)
    assert joint.certificate_ is None
    reason = joint.explain(LOGGED[differ][:1])["reason"][0]
    assert reason.startswith(
        "the members differ on its label: Threshold(threshold=1) an"
    )


@pytest.mark.parametrize(
    ("other", "exact"),
    [(Coverage(0.8), True), (Conformal(), True), (FixedSteps(), False), (All(), False)],
)
def test_a_caveat_only_where_there_is_no_proof(other, exact):
    certificate = Joint([Recall({2: 0.8}), other]).fit(LOGGED, Y).certificate_
    assert certificate["exact"] is exact
    assert certificate["claims"][0]["exact"]


def test_inside_shortlist():
    lists = Shortlist(Joint([Recall({2: 0.9}), Risk(0.15)]), 0.8).fit(LOGGED, Y)
    decisions = lists.decide(LOGGED)
    assert lists.certificate_["exact"]
    assert len(lists.certificate_["claims"]) == 3
    possible = lists.policy_.policies_[0].required_labels(LOGGED)
    assert decisions.label_sets[possible].all()
    assert decisions.label_sets[decisions.abstained].mean() < 0.8


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        (Joint([]), "must be a list of policies"),
        (Joint(Risk(0.1)), "must be a list of policies"),
        (Joint([Risk(2)]), "risk must be"),
        (Joint([Risk(0.1)], confidence=1), "confidence must be"),
        (Joint([Risk(0.1, confidence=0.5)] * 2), "leave none for all at once"),
    ],
)
def test_bad_members_are_named(joint, message):
    with pytest.raises(ValueError, match=message):
        joint.fit(LOGGED, Y)


@pytest.mark.parametrize("segments", [False, True])
def test_a_menu_shares_its_confidence_among_the_levels(segments):
    logged, y = make_population(segments=segments)
    menu = RiskMenu([0.2, 0.1, 0.15], confidence=0.7).fit(logged, y)
    table = pd.DataFrame(menu.table_)
    assert table.risk.tolist() == [0.1, 0.15, 0.2]
    for level in table.itertuples():
        chosen, alone = menu.choose(level.risk), Risk(level.risk).fit(logged, y)
        assert_array_equal(level.threshold, alone.threshold_)
        answered = ~chosen.decide(logged).abstained
        assert level.answered == answered.mean()
        assert level.error == (logged.labels != y)[answered].mean()
        assert (chosen.certificate_["exact"], chosen.certificate_["confidence"]) == (
            True,
            0.7,
        )
    chosen.threshold_ = 1
    assert menu.choose(0.2).certificate_["exact"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_worst_choice_from_a_menu_keeps_its_promise(rng):
    levels, n_broken = [0.1, 0.2, 0.3], 0
    for _ in range(25):
        scores = rng.random(400)  # Up to a threshold t, the error is t / 2.
        menu = RiskMenu(levels, confidence=0.6)
        menu.fit(Predictions.from_confidence(-scores), rng.random(400) > scores)
        n_broken += (menu.table_["threshold"] / 2 > levels).any()
    assert n_broken <= 10


def test_a_menu_refuses_what_it_has_not_certified():
    with pytest.warns(UserWarning, match="risk=0.002 cannot be certified"):
        RiskMenu([0.001, 0.002]).fit(LOGGED[:200], Y[:200])
    menu = RiskMenu([0.001, 0.2]).fit(LOGGED[:500], Y[:500])
    with pytest.warns(UserWarning, match="abstains on every row"):
        assert menu.choose(0.001).decide(LOGGED).abstained.all()
    with pytest.raises(ValueError, match=r"one of the menu's levels, \[0.001, 0.2\]"):
        menu.choose(0.1)
    for risks in 0.1, [], [5]:
        with pytest.raises(ValueError, match="risks must be"):
            RiskMenu(risks).fit(LOGGED, Y)


def test_a_shared_limit_is_not_laid_at_one_risks_door():
    reason = Joint([Risk(0.3), Risk(0.1)]).fit(LOGGED, Y).explain(LOGGED)["reason"]
    loose, tight = next(filter(None, reason)).split(". ")
    assert loose.endswith("that the risks need together")
    assert tight.endswith("that a risk of 10% needs")


@pytest.mark.parametrize(
    "around", [Shortlist, lambda one: Joint([one]), lambda one: one]
)
def test_a_choice_is_not_fitted_again_in_silence(around):
    chosen = RiskMenu([0.1, 0.15]).fit(LOGGED, Y).choose(0.15)
    with pytest.warns(UserWarning, match="chosen from a menu will be fitted again"):
        assert not around(chosen).fit(LOGGED, Y).certificate_["exact"]


def test_a_confidence_that_no_member_takes():
    with pytest.warns(UserWarning, match="confidence=0.99 has no effect"):
        Joint([Coverage(0.8)], confidence=0.99).fit(LOGGED, Y)
