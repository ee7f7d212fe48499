"""Rules that travel: through rounded logs, and to programs without this library."""

import json
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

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
from credal_sklearn.policies._threshold import CheapestThreshold
from tests.policies.population import make_population

ROUTES = [lambda p: p, lambda p: p.astype("f4"), lambda p: p.round(6)]


def test_a_tied_protected_class_stays_possible():
    proba = np.repeat([[0.3, 0.7], [0.9, 0.1]], 500, axis=0)
    y = np.r_[[1] * 500, [0, 1] * 250]
    policy = Recall({1: 0.9}).fit(Predictions.from_proba(proba.astype("f4")), y)
    assert policy.decide(Predictions.from_proba(proba)).abstained.sum() == 500


@pytest.mark.parametrize(
    "policy",
    [
        Risk(0.15),
        Risk(0.25, per_class=True),
        Coverage(0.6),
        CheapestThreshold(0.2),
        Recall(0.85),
        Conformal(0.9),
        Shortlist(Risk(0.15), 0.9),
        Joint([Recall({2: 0.8}), Risk(0.15)]),
    ],
    ids=repr,
)
def test_ties_fall_on_one_side_however_they_are_logged(policy):
    logged, y = make_population(4000)
    # The votes of 13 trees: an odd number, and a prime that no decimal holds.
    votes = np.random.default_rng(0).multinomial(13, logged.proba)
    is_clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    logs = [Predictions.from_proba(route(votes[is_clear] / 13)) for route in ROUTES]
    fits = [clone(policy).fit(log, y[is_clear]) for log in logs]
    first, *others = (fit.decide(log) for fit in fits for log in logs)
    assert 0 < first.abstained.mean() < 1
    for other in others:
        assert_array_equal(other.abstained, first.abstained)
        assert_array_equal(other.label_sets, first.label_sets)


@pytest.mark.parametrize("n_classes", [20, 26, 50, 100])
def test_ties_survive_the_rounding_of_many_classes(n_classes):
    rest = n_classes - 2
    kinds = [
        [a, b, *[(1 - a - b) / rest] * rest] for a, b in [(0.1, 0.8), (0.48, 0.42)]
    ]
    proba, y = np.repeat(kinds, 500, axis=0), np.r_[[1] * 500, [0, 1] * 250]
    logs = [Predictions.from_proba(route(proba)) for route in ROUTES]
    for policy in Recall({1: 0.9}), Risk(0.05):
        for fit in (clone(policy).fit(log, y) for log in logs):
            assert [fit.decide(log).abstained.sum() for log in logs] == [500] * 3


def test_a_log_of_mixed_precision_does_not_split_a_tie():
    confidence = np.repeat([0.9, np.float32(0.7), 0.7], [1000, 900, 100])
    right = np.r_[[True] * 1000, [False] * 900, [True] * 100]
    policy = Risk(0.05).fit(Predictions.from_confidence(confidence), right)
    assert policy.threshold_ == -0.9


def test_a_score_finer_than_rounding_keeps_its_threshold_and_says_so():
    scores = np.geomspace(1e-30, 1e-8, 1000)
    logged = Predictions([0, 1], [0] * 1000, scores)
    policy = Risk(0.05).fit(logged, np.arange(1000) >= 800)
    assert 800 <= (~policy.decide(logged).abstained).sum() < 840
    assert (~policy.decide(logged).abstained).sum() == policy.certificate_["n_accepted"]
    assert "must be given the scores unrounded" in policy.certificate_["promise"]
    assert (
        "unrounded" not in Risk(0.2).fit(*make_population(500)).certificate_["promise"]
    )
    sure = Predictions.from_proba(np.c_[scores, 1 - scores])
    policy = Recall({0: 0.9}).fit(sure, [0] * 1000)
    assert "unrounded" in policy.certificate_["promise"]
    assert_array_equal(policy.decide(sure).abstained, scores >= policy.min_proba_[0])


@pytest.mark.parametrize("scale", [lambda k: k * 1e-6, lambda k: 1 - 10.0 ** -(k + 5)])
def test_a_few_small_levels_are_no_tie(scale):
    levels = np.arange(1000) % 10
    logged = Predictions.from_confidence(scale(levels))
    for policy in Risk(0.05), Coverage(0.5):
        assert_array_equal(
            policy.fit(logged, levels > 4).decide(logged).abstained, levels < 5
        )


def test_a_threshold_that_was_set_is_applied_to_the_letter():
    logged = Predictions([0, 1], [0, 0, 0], [1e-9, 1e-7, 0.5])
    policy = Coverage(0.5).fit(logged, [0, 0, 0])
    policy.threshold_ = 1e-8
    assert policy.decide(logged).abstained.tolist() == [False, True, True]


def decide(rule, score, proba, label, segment):
    """By the manual alone: the label's column, and whether it is referred."""
    if rule["segments"] is not None and segment not in rule["segments"]:
        return label, True
    s = rule["segments"].index(segment) if rule["segments"] else 0
    if "policies" in rule:
        said = [decide(r, score, proba, label, segment) for r in rule["policies"]]
        if len({column for column, _ in said}) > 1:
            return label, True
        return said[0][0], any(referred for _, referred in said)
    if "inner" in rule:
        return decide(rule["inner"], score, proba, label, segment)
    if "threshold" in rule:
        limit = rule["threshold"][s][label]
        return label, limit is None or score > float(limit)
    if "cost" in rule:
        odds = [
            math.exp(math.log(max(p, rule["floor"])) / rule["temperature"][s] + bias)
            for p, bias in zip(proba, rule["bias"][s], strict=True)
        ]
        costs = [np.dot(odds, c) / sum(odds) for c in zip(*rule["cost"], strict=True)]
        return costs.index(min(costs)), min(costs) > float(rule["abstain_cost"])
    kept = [k for k, p in enumerate(proba) if p >= rule["min_proba"][s][k]]
    if "protected" in rule:
        return label, any(k != label and rule["protected"][k] for k in kept)
    return (kept[0], False) if len(kept) == 1 else (label, True)


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize(
    "policy",
    [
        Threshold(0.2),
        Coverage(0.7, per_class=True),
        Risk({"a": 0.15, "b": 0.2}),
        Recall({"c": 0.8}),
        Conformal(0.9),
        Cost([[0, 1, 1], [1, 0, 1], [9, 9, 0]], abstain_cost=0.3),
        Shortlist(Risk(0.15), 0.9),
        Joint([Recall({"c": 0.6}), Cost(abstain_cost=0.4), Risk(0.2)]),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_the_json_alone_gives_the_same_decisions(policy, segments):
    logged, y = make_population(3000, list("abc"), segments, decimals=2)
    policy = clone(policy).fit(logged, y)
    rule = json.loads(json.dumps(policy.to_dict(), allow_nan=False))
    assert (rule["policy"], rule["score"]) == (
        type(policy).__name__,
        "least_confidence",
    )
    names = np.resize(["north", "south", "north", "east"], 400)
    new = Predictions.from_proba(logged.proba[:400], rule["classes"], segments=names)
    found = map(decide, [rule] * 400, new.uncertainty, new.proba, new.columns, names)
    columns, referred = zip(*found, strict=True)
    assert_array_equal(np.take(rule["classes"], columns), policy.decide(new).labels)
    assert_array_equal(referred, policy.decide(new).abstained)
    assert 0 < sum(referred) < 400
