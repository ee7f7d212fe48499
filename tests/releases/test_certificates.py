"""Certificates that were stored as plain dicts."""

import json

import numpy as np
import pytest
from sklearn.model_selection import GroupShuffleSplit

from credal_sklearn import SelectiveClassifier
from credal_sklearn.policies import Certificate, Risk, Shortlist
from tests.policies.outside import All
from tests.policies.population import make_population
from tests.releases.test_releases import files, load

LOGGED, Y = make_population(1000)
RECORDS = ["calibrated_at", "model_fingerprint", "rows_checked"]
ADDED = ["claims", "caveats", "version", "calibration", *RECORDS]


@files("0.[12].0-objects-*.joblib")
def test_stored_certificates_have_their_claims(path):
    objects = load(path)[0]
    certificates = {n: getattr(o, "certificate_", None) for n, o in objects.items()}
    certificates = {name: c for name, c in certificates.items() if c is not None}
    assert {"risk", "risk per class", "risk, uncertified"} <= certificates.keys()
    for name, certificate in certificates.items():
        assert isinstance(certificate, Certificate), name
        json.dumps(certificate, allow_nan=False)
        assert (certificate["version"], certificate["calibration"]) == (
            path.name[:5],
            None,
        )
        assert (certificate["exact"], certificate["caveats"]) == (True, [])
        assert {c["statement"] for c in certificate["claims"]} == {
            certificate["promise"]
        }
    by_class = certificates["risk per class"]
    assert [(c["measure"], c["bound"], c["class"]) for c in by_class["claims"]] == [
        ("risk", 0.6, label) for label in range(3)
    ]
    assert [c["n_failures"] for c in by_class["claims"]] == list(by_class["n_errors"])
    objects["risk"].fitted_policy_.threshold_ = 9
    assert not objects["risk"].certificate_["exact"]


def as_stored(policy, **changes):
    """The policy, opened from the state that 0.2.0 would have stored."""
    state = {k: v for k, v in vars(policy).items() if k not in ("_seal", "_caveats")}
    old = {k: v for k, v in policy.certificate_.items() if k not in ADDED}
    opened = type(policy).__new__(type(policy))
    opened.__setstate__(state | {"certificate_": old} | changes)
    return opened


def test_a_threshold_that_was_changed_before_storing():
    assert not as_stored(Risk(0.2).fit(LOGGED, Y), threshold_=1.0).certificate_["exact"]


def test_lists_around_a_promise_keep_both_claims():
    lists = Shortlist(Risk(0.15), 0.8).fit(LOGGED, Y)
    for policy in lists, lists.policy_:  # 0.2.0 recorded no workload.
        entries = {k: v for k, v in policy.certificate_.items() if k != "workload"}
        vars(policy)["certificate_"] = Certificate(entries, rows_checked=None)
    opened = as_stored(lists, policy_=as_stored(lists.policy_)).certificate_
    for key in "promise", "exact":
        assert opened[key] == lists.certificate_[key]
    for ours, theirs in zip(
        opened["claims"], lists.certificate_["claims"], strict=True
    ):
        assert ours | {"n_failures": None} == theirs | {"n_failures": None}


def lists_around_a_silent_policy():
    lists = Shortlist(All(), 0.8).fit(LOGGED, Y)
    lists.policy_.makes_lists = None
    return lists


@pytest.mark.parametrize("were_cut", [False, True])
def test_lists_that_were_kept_whole_by_a_guess_still_are(were_cut):
    state = vars(lists_around_a_silent_policy()) | {"_cuts_any_list": were_cut}
    opened = Shortlist.__new__(Shortlist)
    opened.__setstate__(state | {"_format": 4})
    assert opened.decide(LOGGED).label_sets.all() != were_cut
    assert opened.certificate_["exact"]


@files("0.[1-4].0-objects-*.joblib")
def test_stored_certificates_say_what_was_not_recorded(path):
    model = load(path)[0]["risk"]
    for entries in model.certificate_, model.fitted_policy_.to_dict():
        assert [entries[key] for key in RECORDS] == [None] * 3
    assert "There is no record of when" in str(model.certificate_)
    assert "could not be checked" not in model.certificate_["promise"]


def test_lists_that_were_cut_still_are_and_say_so():
    opened = as_stored(lists_around_a_silent_policy())
    assert not opened.decide(LOGGED).label_sets.all()
    assert not opened.certificate_["exact"]
    assert "cuts the other policy's lists" in opened.certificate_["policy"]["promise"]


def test_the_first_release_counted_every_row_of_a_group():
    figures = {"risk": 0.1, "confidence": 0.9, "threshold": 0.2}
    figures |= {"n_calibration": 99, "n_accepted": 80, "n_errors": 2}
    state = vars(SelectiveClassifier(risk=0.1, cv=GroupShuffleSplit(1)))
    model = SelectiveClassifier.__new__(SelectiveClassifier)
    model.__setstate__(
        state | {"classes_": np.arange(2), "threshold_": 0.2, "certificate_": figures}
    )
    assert model.certificate_["caveats"] == [
        "Several calibration rows of a group were counted."
    ]
