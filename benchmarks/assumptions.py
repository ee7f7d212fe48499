"""How often mistakes that void a promise are caught, and honest data is accused."""

import warnings
from collections import Counter

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier
from credal_sklearn.policies import Conformal

from ._data import DATA_SETS, load
from ._harness import run, run_all, split, write_table


def verdict(estimator, X, y, seed, cv=None):
    """What becomes of a promise on these rows."""
    model = SelectiveClassifier(
        estimator, policy=Conformal(0.5), cv=cv, random_state=seed
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model.fit(X, y)
        except ValueError as error:
            if "cannot be promised" not in str(error):
                raise
            return "refused"
    messages = " ".join(str(warning.message) for warning in caught)
    return "warned" if "copies of" in messages or "not be new" in messages else "silent"


def oversampled(y, rng):
    """Rows drawn again until each class is as common as the commonest."""
    counts = np.bincount(y)
    extra = (
        rng.choice(np.flatnonzero(y == k), counts.max() - n)
        for k, n in enumerate(counts)
    )
    return np.concatenate([np.arange(len(y)), *extra])


def seen_trial(X, y, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(y))[:5000]
    X, y, n = X[rows], y[rows], len(rows)
    # Copies are found in X alone, so the model need not be a good one.
    cases = {
        "honest: one hold-out": (DummyClassifier(), np.arange(n), None),
        "honest: five folds": (DummyClassifier(), np.arange(n), 5),
        "every row twice": (DummyClassifier(), np.tile(np.arange(n), 2), None),
    }
    if np.bincount(y).max() > 1.3 * np.bincount(y).min():
        cases["oversampled before fit"] = DummyClassifier(), oversampled(y, rng), None
    cut = int(n * (0.2, 0.5, 0.8)[seed % 3])
    ours = CredalRandomForestClassifier(32, random_state=seed).fit(X[:cut], y[:cut])
    fresh, shuffled = np.arange(cut, n), rng.permutation(cut)
    models = {"credal forest": ours, "plain forest": ours.estimator_}
    booster = LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)
    models["LightGBM"] = booster.fit(X[:cut], y[:cut])
    for name, model in models.items():
        frozen = FrozenEstimator(model)
        cases[f"honest: frozen {name}, new rows"] = frozen, fresh, None
        cases[f"frozen {name}, its training rows shuffled"] = frozen, shuffled, None
        cases[f"frozen {name}, all rows shuffled"] = frozen, rng.permutation(n), None
        some = np.r_[fresh, shuffled[: len(fresh) // 4]]
        cases[f"frozen {name}, a fifth of the rows seen"] = frozen, some, None
    return {
        name: verdict(estimator, X[rows], y[rows], seed, cv)
        for name, (estimator, rows, cv) in cases.items()
    }


def seen(args):
    counts = {}
    for name in DATA_SETS:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(3 if args.quick else 6)]
        for trial in run_all(args, seen_trial, tasks):
            for case, outcome in trial.items():
                counts.setdefault(case, Counter())[outcome] += 1
    outcomes = ["refused", "warned", "silent"]
    order = sorted(counts, key=lambda case: not case.startswith("honest"))
    rows = [[case, *(counts[case][o] for o in outcomes)] for case in order]
    write_table(args, "seen_rows", ["calibration rows", *outcomes], rows)


def naming_trial(X, y, seed):
    """Rows with one column ten times too high: all, called strange, rightly named."""
    X, X_test, y, _ = split(X, y, seed)
    forest = CredalRandomForestClassifier(novelty=0.01)
    model = SelectiveClassifier(forest, coverage=0.9, cv=0.3, random_state=seed).fit(
        X, y
    )
    # Ten times zero is no mistake, so the column is one of those that are not zero.
    columns = (np.random.default_rng(seed).random(X_test.shape) * (X_test != 0)).argmax(
        axis=1
    )
    X_test[np.arange(len(X_test)), columns] *= 10
    explanation = model.explain(X_test)
    strange = np.array(["unlike the" in str(r) for r in explanation["reason"]])
    named = np.array(explanation["column"]) == [f"x{column}" for column in columns]
    return len(X_test), strange.sum(), (named & strange).sum()


def naming(args):
    totals = {}
    for name in DATA_SETS:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(1 if args.quick else 3)]
        totals[name] = np.sum(run_all(args, naming_trial, tasks), axis=0)
    totals["**all rows**"] = np.sum(list(totals.values()), axis=0)
    rows = [
        [name, f"{strange / n:.2f}", f"{named / strange:.2f}" if strange else "-"]
        for name, (n, strange, named) in totals.items()
    ]
    write_table(args, "naming", ["data", "called strange", "of those, named"], rows)


if __name__ == "__main__":
    run(__doc__, seen=seen, naming=naming)
