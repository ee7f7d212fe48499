"""Promises that combine, the menu, borrowed lists, and a model that defers."""

import warnings
from itertools import product

import numpy as np
from mapie.risk_control import (
    BinaryClassificationController,
    BinaryRisk,
    positive_predictive_value,
)
from scipy import special
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import CredalStackingClassifier, Predictions, predict_details
from credal_sklearn.policies import Joint, Recall, Risk, RiskMenu, Shortlist

from ._data import load
from ._harness import run, run_all, write_table
from ._logs import fit_quietly, is_listed, is_missed, log_forest, simulate

N_ROWS = 4000
SCREENING = [Recall({1: 0.98}), Risk({1: 0.2})]
OVERALL = [Recall({1: 0.95}), Risk(0.05)]
# The members, and the simulated population or the data set.
CASES = {
    "screening": (SCREENING, {"n_classes": 2, "rarity": 4}),
    "screening, spambase": ([Recall({1: 0.98}), Risk({1: 0.03})], "spambase"),
    "`Recall`, overall `Risk`": (OVERALL, {"n_classes": 2, "rarity": 4}),
    "the same, a 5% class": (OVERALL, {"n_classes": 2, "rarity": 8}),
    "the same, segments": (OVERALL, {"n_classes": 2, "rarity": 2, "segments": True}),
    "the same, spambase": ([Recall({1: 0.97}), Risk(0.02)], "spambase"),
    "two `Risk`s": ([Risk({1: 0.03}), Risk(0.05)], {"n_classes": 3}),
    "`Recall` and two `Risk`s": (
        [Recall({2: 0.95}), Risk({1: 0.05}), Risk(0.06)],
        {"n_classes": 3, "decimals": 2},
    ),
}


def population(source, data_dir):
    if isinstance(source, str):
        return log_forest(*load(source, data_dir), 0)
    return simulate(20_000, **source)[:2]


def is_broken(certificate, decisions, logged, y):
    """Whether the population belies any claim."""
    missed = is_missed(decisions, y)
    for claim in certificate["claims"]:
        rows = np.ones(len(y), dtype=bool)
        if claim["segment"] is not None:
            rows &= logged.segments == claim["segment"]
        bound = claim["bound"]
        if claim["measure"] == "recall":
            rows, bound = rows & (y == claim["class"]), 1 - bound
        else:
            rows &= ~decisions.abstained
            rows &= claim["class"] is None or decisions.labels == claim["class"]
        if missed[rows].sum() > bound * rows.sum():
            return True
    return False


def joint_trial(members, source, data_dir, n_times):
    logged, y = population(source, data_dir)
    found = []
    for rows in np.random.default_rng(1).integers(len(y), size=(n_times, N_ROWS)):
        joint, *alone = (
            fit_quietly(clone(policy), logged[rows], y[rows])
            for policy in (Joint(members), *members)
        )
        decisions = joint.decide(logged)
        union = np.any([policy.decide(logged).abstained for policy in alone], axis=0)
        broken = is_broken(joint.certificate_, decisions, logged, y)
        found.append([1 - decisions.abstained.mean(), 1 - union.mean(), broken])
    return *np.mean(found, axis=0), 1 - joint.certificate_["confidence"]


def joint(args):
    n_times = 3 if args.quick else 200
    tasks = [(*case, args.data_dir, n_times) for case in CASES.values()]
    rows = [
        [name, f"{ours:.3f}", f"{ours / union:.3f}", f"{broken:.3f}", f"{allowed:.1f}"]
        for name, (ours, union, broken, allowed) in zip(
            CASES, run_all(args, joint_trial, tasks), strict=True
        )
    ]
    header = ["promises", "accepted", "over the union", "broken", "allowed"]
    write_table(args, "joint", header, rows)


def between(p, low, high):
    """MAPIE's form of a rule: 0 below one threshold, 1 from another, else NaN."""
    return np.where(p < low, 0, np.where(p >= high, 1, np.nan))


def mapie_trial(members, source, data_dir, n_times):
    logged, y = population(source, data_dir)
    p, found = logged.proba[:, 1], []
    missed = BinaryRisk(lambda y, said: said == 0, lambda y, said: y == 1, False)
    grid = (
        np.array([*product(np.linspace(0, 0.5, 51), np.linspace(0.5, 0.95, 10))]) - 1e-9
    )
    levels = [1 - members[0].recall[1], 1 - members[1].risk[1]]
    for rows in np.random.default_rng(1).integers(len(y), size=(n_times, N_ROWS)):
        theirs = BinaryClassificationController(
            between,
            [missed, positive_predictive_value],
            levels,
            0.8,
            best_predict_param_choice="abstention_rate",
            list_predict_params=grid,
        )
        with warnings.catch_warnings(action="ignore"):
            theirs.calibrate(p[rows], y[rows])
        best = theirs.best_predict_param
        ours = fit_quietly(Joint(members), logged[rows], y[rows]).decide(logged)
        answered = 0 if best is None else np.isfinite(between(p, *best)).mean()
        found.append([1 - ours.abstained.mean(), answered])
    return np.mean(found, axis=0)


def mapie(args):
    names = [name for name in CASES if name.startswith("screening")]
    tasks = [(*CASES[name], args.data_dir, 2 if args.quick else 20) for name in names]
    rows = [
        [name, *(f"{share:.3f}" for share in shares)]
        for name, shares in zip(names, run_all(args, mapie_trial, tasks), strict=True)
    ]
    write_table(args, "joint_mapie", ["promises", "`Joint`", "MAPIE"], rows)


LEVELS = [0.01, 0.02, 0.05]


def menu_trial(n_rows, n_times):
    """A calibrated model of two classes, whose log-odds have a spread of 5."""
    rng, found = np.random.default_rng(0), []
    population = np.sort(special.expit(-np.abs(rng.normal(0, 5, 1_000_000))))
    risks = np.append(0, population.cumsum() / np.arange(1, len(population) + 1))
    for _ in range(n_times):
        chances = rng.choice(population, n_rows)
        logged = Predictions.from_confidence(-chances)
        right = rng.random(n_rows) > chances
        menu = fit_quietly(RiskMenu(LEVELS), logged, right)
        alone = [fit_quietly(Risk(level), logged, right).threshold_ for level in LEVELS]
        sizes = np.searchsorted(population, [alone, menu.table_["threshold"]], "right")
        is_false = risks[sizes] > LEVELS
        found.append([*sizes.ravel() / len(population), *is_false.any(axis=1)])
    return np.mean(found, axis=0)


def menu(args):
    sizes = [2000, 10_000]
    results = run_all(args, menu_trial, [(n, 3 if args.quick else 300) for n in sizes])
    rows = [
        [f"{size:,}"]
        + [", ".join(f"{share:.2f}" for share in found[i : i + 3]) for i in (0, 3)]
        + [f"{broken:.2f}" for broken in found[6:]]
        for size, found in zip(sizes, results, strict=True)
    ]
    header = ["rows", "one `Risk` each", "the menu", "any false: each", "the menu"]
    write_table(args, "menu", header, rows)


def lists_trial(name, data_dir, seed):
    """A stack's lists for the rows that a risk of 1% refers, after 540 rows."""
    X, y = load_digits(return_X_y=True) if name == "digits" else load(name, data_dir)
    rng = np.random.default_rng(100 + seed)
    train, pool = np.split(rng.permutation(len(y))[:3000], [900])
    stack = CredalStackingClassifier(random_state=seed).fit(X[train], y[train])
    logged, y, found = predict_details(stack, X[pool]), y[pool], []
    for _ in range(20):
        rows, new = np.split(rng.permutation(len(y)), [540])
        for borrow in False, True:
            policy = Shortlist(Risk(0.01), borrow=borrow)
            decided = fit_quietly(policy, logged[rows], y[rows]).decide(logged[new])
            if (referred := decided.abstained).any():
                size = decided.label_sets[referred].sum(axis=1).mean()
                held = is_listed(decided, logged[new], y[new])[referred].mean()
                found.append([borrow, size, held, policy.borrowed_])
    return found


def lists(args):
    rows = []
    for name in "digits", "optdigits", "pendigits":
        tasks = [(name, args.data_dir, seed) for seed in range(1 if args.quick else 5)]
        found = np.concatenate(run_all(args, lists_trial, tasks))
        plain, borrowing = (found[found[:, 0] == b, 1:].mean(axis=0) for b in (0, 1))
        rows.append([name, *(f"{value:.2f}" for value in (*plain[:2], *borrowing))])
    header = [
        "data",
        "labels",
        "truth held",
        "`borrow`: labels",
        "truth held",
        "borrowed",
    ]
    write_table(args, "lists_borrowed", header, rows)


def defer_trial(X, y, seed):
    """A linear model answers where it is certified to agree with a forest."""
    train, unlabelled, new = np.array_split(
        np.random.default_rng(seed).permutation(len(y)), 3
    )
    cheap = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    cheap.fit(X[train], y[train])
    dear = ExtraTreesClassifier(random_state=seed).fit(X[train], y[train])
    logged = predict_details(cheap, X[unlabelled])
    policy = fit_quietly(Risk(0.01), logged, dear.predict(X[unlabelled]))
    decisions, second = (
        policy.decide(predict_details(cheap, X[new])),
        dear.predict(X[new]),
    )
    both = np.where(decisions.abstained, second, decisions.labels)
    rights = ((labels == y[new]).mean() for labels in (decisions.labels, both, second))
    return decisions.abstained.mean(), *rights


def defer(args):
    rows = []
    for name in "pendigits", "optdigits":
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(1 if args.quick else 5)]
        means = np.mean(run_all(args, defer_trial, tasks), axis=0)
        rows.append([name, *(f"{mean:.3f}" for mean in means)])
    header = ["data", "deferred", "accuracy: cheap", "both", "dear"]
    write_table(args, "defer", header, rows)


if __name__ == "__main__":
    run(__doc__, joint=joint, mapie=mapie, menu=menu, lists=lists, defer=defer)
