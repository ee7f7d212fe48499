"""How often each promise is broken, from folds too, and whether the advice helps."""

import re
import warnings

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from credal_sklearn import SelectiveClassifier
from credal_sklearn.policies import Conformal, Coverage, Recall, Risk, Shortlist

from ._data import load
from ._harness import mean_and_error, run, run_all, write_table
from ._logs import fit_quietly, is_listed, is_missed, log_forest, simulate

SETTINGS = {
    "calibrated": {},
    "ties": {"decimals": 1},
    "a rare class": {"rarity": 5},
    "miscalibrated": {"power": 3},
    "segments, with all three": {
        "segments": True,
        "decimals": 2,
        "rarity": 3,
        "power": 0.4,
    },
}
# Each promises that a loss is at most 0.1, among these rows of each of these cells.
POLICIES = {
    "`Risk`": (Risk(0.1), "error", None),
    "`Risk`, per class": (Risk(0.1, per_class=True), "error", "predicted"),
    "`Recall`": (Recall(0.9), "miss", "true"),
    "`Conformal`, with confidence": (Conformal(confidence=0.9), "unlisted", None),
    "the same, per class": (
        Conformal(per_class=True, confidence=0.9),
        "unlisted",
        "true",
    ),
    "`Conformal`": (Conformal(), "unlisted", None),
    "`Conformal`, per class": (Conformal(per_class=True), "unlisted", "true"),
    "`Shortlist(Coverage(0.7))`": (Shortlist(Coverage(0.7), 0.9), "referred", None),
    "`Shortlist(Recall(0.9))`": (Shortlist(Recall(0.9), 0.9), "referred", None),
}
N_WITH_CONFIDENCE = 5


def losses(name, setting, n_times):
    """The population's loss in each cell, after each calibration on 1,500 rows."""
    policy, kind, by = POLICIES[name]
    predictions, y, _ = simulate(20_000, **SETTINGS[setting])
    cells = {None: 0 * y, "predicted": predictions.labels, "true": y}[by]
    if predictions.segments is not None:
        cells = 3 * cells + predictions.segments
    found = []
    for rows in np.random.default_rng(1).integers(len(y), size=(n_times, 1500)):
        fitted = fit_quietly(clone(policy), predictions[rows], y[rows])
        decisions = fitted.decide(predictions)
        lost = is_missed(decisions, y)
        if kind in ("unlisted", "referred"):
            lost = ~is_listed(decisions, predictions, y)
        among = {"error": ~decisions.abstained, "referred": decisions.abstained}.get(
            kind, np.ones(len(y), dtype=bool)
        )
        found.append(
            np.bincount(cells, lost & among) / np.bincount(cells, among).clip(1)
        )
    return np.array(found)


def exact(args):
    n_times = 10 if args.quick else 1000
    tasks = [(name, setting, n_times) for name in POLICIES for setting in SETTINGS]
    results = iter(run_all(args, losses, tasks))
    table = {name: [next(results) for _ in SETTINGS] for name in POLICIES}
    names = list(POLICIES)
    broken = [
        [name, *(f"{(r > 0.1).any(axis=1).mean():.3f}" for r in table[name])]
        for name in names[:N_WITH_CONFIDENCE]
    ]
    write_table(args, "promises_broken", ["policy", *SETTINGS], broken)
    covered = [
        [name, *(mean_and_error(1 - r[:, r.mean(0).argmax()]) for r in table[name])]
        for name in names[N_WITH_CONFIDENCE:]
    ]
    write_table(args, "promises_covered", ["policy", *SETTINGS], covered)


FOLDS = [
    ("spambase", Risk(0.05)),
    ("qsar", Risk(0.1)),
    ("optdigits", Risk(0.02)),
    ("pendigits", Risk(0.02)),
    ("zernike", Risk(0.1)),
    ("spambase", Recall({1: 0.97})),
    ("qsar", Recall({1: 0.95})),
]


def folds_trial(X, y, policy, seed):
    """For a hold-out and for five folds: the share answered, and if it is broken."""
    given, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [500])
    forest, found = RandomForestClassifier(50), []
    for cv in None, 5:
        model = SelectiveClassifier(
            forest, uncertainty="margin", policy=policy, cv=cv, random_state=seed
        )
        decisions = fit_quietly(model, X[given], y[given]).decide(X[rest])
        missed = is_missed(decisions, y[rest])
        if isinstance(policy, Risk):
            broken = missed.sum() > policy.risk * (~decisions.abstained).sum()
        else:
            broken = missed[y[rest] == 1].mean() > 1 - policy.recall[1]
        found += [1 - decisions.abstained.mean(), broken]
    return found


def folds(args):
    rows, n_times = [], 2 if args.quick else 40
    for name, policy in FOLDS:
        tasks = [(*load(name, args.data_dir), policy, seed) for seed in range(n_times)]
        held, held_broken, folded, broken = np.mean(
            run_all(args, folds_trial, tasks), axis=0
        )
        rows.append(
            [
                f"{name}, `{policy}`",
                *(f"{share:.2f}" for share in (held, folded)),
                *(f"{b * n_times:.0f} of {n_times}" for b in (held_broken, broken)),
            ]
        )
    header = [
        "data, policy",
        "accepted: hold-out",
        "folds",
        "broken: hold-out",
        "folds",
    ]
    write_table(args, "folds", header, rows)


ADVICE = {"spambase": 0.02, "qsar": 0.08, "wine": 0.2, "optdigits": 0.01, "blood": 0.2}


def advice_trial(X, y, risk, seed):
    """The rows advised after 100 or 200 fell short, and whether they then sufficed."""
    predictions, y = log_forest(X, y, seed)
    rng, found = np.random.default_rng(seed), []
    for size in [100, 200] * 10:
        rows = rng.integers(len(y), size=size)
        with warnings.catch_warnings(record=True, action="always") as caught:
            Risk(risk).fit(predictions[rows], y[rows])
        if caught and (
            advised := re.search(r"about (\d+) rows", str(caught[0].message))
        ):
            rows = rng.integers(len(y), size=int(advised[1]))
            policy = fit_quietly(Risk(risk), predictions[rows], y[rows])
            found.append((len(rows), policy.threshold_ > -np.inf))
    return found


def advice(args):
    found = {}
    for name, risk in ADVICE.items():
        X, y = load(name, args.data_dir)
        tasks = [(X, y, risk, seed) for seed in range(1 if args.quick else 6)]
        trials = run_all(args, advice_trial, tasks)
        found[f"{name}, {risk}"] = [pair for trial in trials for pair in trial]
    found["**all**"] = [pair for pairs in found.values() for pair in pairs]
    rows = [
        [
            case,
            len(pairs),
            f"{np.median(pairs, 0)[0]:.0f}",
            f"{np.mean(pairs, 0)[1]:.2f}",
        ]
        for case, pairs in found.items()
    ]
    header = ["data, risk", "times advised", "median rows", "then certified"]
    write_table(args, "advice", header, rows)


if __name__ == "__main__":
    run(__doc__, exact=exact, folds=folds, advice=advice)
