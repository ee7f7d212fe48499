"""Rows that belong together: how they are found, and what becomes of a promise."""

import time
import warnings

import numpy as np
from imblearn.over_sampling import SMOTE
from scipy import sparse
from scipy.signal import lfilter
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier
from credal_sklearn._rows.groups import find_groups
from credal_sklearn.policies import Recall

from ._data import DATA_SETS, MIXED, load, load_mixed
from ._harness import run, run_all, write_table


def draw_labels(log_odds, rng, n_classes=2):
    """Classes in order, from a logistic model."""
    noisy = log_odds + rng.logistic(size=len(log_odds))
    return np.searchsorted(1.5 * (np.arange(1, n_classes) - n_classes / 2), noisy)


def patients(rng, n=300, effect=4.0, n_classes=2):
    """Six visits each, with three fixed traits, and an effect that no column shows."""
    ids = rng.permutation(np.arange(n).repeat(6))
    X = np.c_[rng.normal(size=(n, 3))[ids], rng.normal(size=(len(ids), 3))]
    log_odds = 2 * (X[:, 0] + X[:, 3]) + rng.normal(0, effect, n)[ids]
    return X, draw_labels(log_odds, rng, n_classes), ids


def products(rng, n=3000):
    """200 codes with strong effects, which come again in new rows."""
    effects = np.random.default_rng(0).normal(0, 4, 200)
    X = np.c_[rng.integers(200, size=n), rng.normal(size=(n, 2))]
    return X, draw_labels(effects[X[:, 0].astype(int)] + 3 * X[:, 1], rng)


def series(rng, n=3000, memory=0.98, n_noisy=0, effect=3):
    """Readings whose five columns drift, as does an effect that no column shows."""
    steps = rng.normal(0, np.sqrt(1 - memory**2), (n + 500, 6))
    slow = lfilter([1], [1, -memory], steps, axis=0)[500:]
    X = np.c_[slow[:, :5], rng.normal(size=(n, n_noisy))]
    return X, draw_labels(2 * slow[:, 0] + effect * slow[:, 5], rng)


def two_series_in_turns(rng):
    X, y = series(rng)
    return take(X, y, np.arange(len(y)).reshape(2, -1).T.ravel())


def one_slow_column(rng):
    X, y = series(rng, n_noisy=2)
    return X[:, 4:], y


def visits_in_a_row(rng, n=400):
    ids = np.arange(n).repeat(5)
    X = np.c_[rng.integers(3, size=(n, 3))[ids], rng.normal(size=len(ids))]
    return X, draw_labels(2 * X[:, 3] + rng.normal(0, 4, n)[ids], rng)


def weak(rng, n=500):
    X = rng.normal(size=(n, 8))
    return X, draw_labels(0.5 * X[:, 0], rng)


def with_rare_class(X, share):
    """Label that share of the rows, by a rule with no noise."""
    score = X @ np.cos(np.arange(X.shape[1]))
    return X, (score > np.quantile(score, 1 - share)).astype(int)


def oversampled(X, y, rng):
    sizes = np.bincount(y)
    extra = [
        rng.choice(np.flatnonzero(y == k), sizes.max() - n) for k, n in enumerate(sizes)
    ]
    return take(X, y, np.concatenate([np.arange(len(y)), *extra]))


def take(X, y, rows):
    return X[rows], y[rows]


def sorted_by(X, y, *keys):
    return take(X, y, np.lexsort(keys[::-1]))


def related_columns(rng):
    X = rng.normal(size=(2000, 1)) + rng.normal(0, 0.1, (2000, 3))
    return sorted_by(X, draw_labels(X[:, 0], rng), X[:, 0])


def one_hot(rng, *sizes):
    return np.hstack([np.eye(n)[rng.integers(n, size=2000)] for n in sizes])


def noisy(X, rng):
    return X, draw_labels(X[:, 0] - X[:, 0].mean(), rng)


# For each kind of table: what should be found, and how to make it.
KINDS = {
    "a class of 5%, oversampled": (
        "copies",
        lambda r: oversampled(*with_rare_class(r.normal(size=(2000, 6)), 0.05), r),
    ),
    "a class of four rows, oversampled": (
        "copies",
        lambda r: oversampled(*with_rare_class(r.normal(size=(1000, 6)), 0.004), r),
    ),
    "coarse columns, oversampled": (
        "copies",
        lambda r: oversampled(
            r.integers(4, size=(2000, 6)), np.arange(2000) // 1900, r
        ),
    ),
    "every row twice": ("copies", lambda r: take(*weak(r), np.arange(1000) // 2)),
    "a bootstrap": ("copies", lambda r: take(*weak(r), r.integers(500, size=500))),
    "a series with 15 columns of noise": ("series", lambda r: series(r, n_noisy=15)),
    "a series with one slow column": ("series", one_slow_column),
    "visits in a row, with coarse traits": ("series", visits_in_a_row),
    "a class of 5%, after SMOTE": (
        "copies",
        lambda r: SMOTE(random_state=0).fit_resample(
            *with_rare_class(r.normal(size=(2000, 6)), 0.05)
        ),
    ),
    "two series in turns": ("series", two_series_in_turns),
    "patients": ("column", lambda r: patients(r)[:2]),
    "patients, five classes": ("column", lambda r: patients(r, n_classes=5)[:2]),
    "60 patients": ("column", lambda r: patients(r, 60)[:2]),
    "patients with half the effect": ("column", lambda r: patients(r, effect=2)[:2]),
    "product codes": ("column", products),
    "a slow series": ("series", series),
    "a quicker series": ("series", lambda r: series(r, memory=0.9)),
    "a series beside five noisy columns": ("series", lambda r: series(r, n_noisy=5)),
    "a series of 300 rows": ("series", lambda r: series(r, 300)),
    "related columns, sorted by one": ("none", related_columns),
    "ten classes that are bands of age": (
        "none",
        lambda r: ((X := r.integers(20, 70, (2000, 3))), X[:, 0] // 5 - 4),
    ),
    "one-hot columns": ("none", lambda r: with_rare_class(one_hot(r, 6, 9, 20), 0.2)),
    "one column of 200 levels, one-hot": (
        "none",
        lambda r: with_rare_class(one_hot(r, 200), 0.2),
    ),
    "rare flags": ("none", lambda r: with_rare_class(r.random((2000, 30)) < 0.05, 0.1)),
    "small counts": ("none", lambda r: with_rare_class(r.poisson(1, (2000, 5)), 0.05)),
    "rounded columns": ("none", lambda r: noisy(r.normal(size=(2000, 2)).round(1), r)),
}


def guess(X, y):
    grouping = find_groups(X, y)
    return grouping.source if grouping.suspect is None else "column"


def detection(args):
    rows = []
    for name, (expected, make) in KINDS.items():
        found = [guess(*make(np.random.default_rng(seed))) for seed in range(20)]
        rows.append([name, expected, found.count(expected)])
    write_table(args, "groups_found", ["table", "sign", "right, of 20"], rows)


def alarms(args):
    tables = {name: load(name, args.data_dir) for name in DATA_SETS}
    if args.data_dir is not None:
        tables |= {name: load_mixed(name, args.data_dir) for name in MIXED}
    found = {}
    for name, (X, y) in tables.items():
        rows_of, rng = getattr(X, "iloc", X), np.random.default_rng(0)
        first = np.asarray(rows_of[:, 0])
        orders = {
            "as published": np.arange(len(y)),
            "shuffled": rng.permutation(len(y)),
            "sorted by class": np.argsort(y, kind="stable"),
            "sorted by the first column": np.argsort(first, kind="stable"),
            "a random 500": rng.permutation(len(y))[:500],
        }
        for order, rows in orders.items():
            names = found.setdefault(order, {"copies": [], "column": [], "series": []})
            names.get(guess(rows_of[rows], y[rows]), []).append(name)
    rows = [
        [order, *(", ".join(names) or "-" for names in kinds.values())]
        for order, kinds in found.items()
    ]
    header = [f"{len(tables)} public tables", "copies", "column", "series"]
    write_table(args, "groups_alarms", header, rows)


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def cost(args):
    rng, rows = np.random.default_rng(0), []
    shapes = [(300, 5), (300, 100), (3000, 20), (300, 10_000), (100_000, 10)]
    for shape in shapes[: 4 if args.quick else None]:
        X, y = make_classification(*shape, random_state=0)
        forms = {"": X, ", rounded": X.round(1)}
        if shape[1] > 1000:
            forms[", sparse"] = sparse.csr_array(X * (rng.random(shape) < 0.01))
        for form, table in forms.items():
            ours = min(seconds(find_groups, table, y) for _ in range(3))
            plain = seconds(RandomForestClassifier().fit, table, y)
            rows.append([f"{shape[0]:,} by {shape[1]:,}{form}", f"{ours / plain:.3f}"])
    write_table(args, "groups_cost", ["table", "over a plain forest's fit"], rows)


def quietly_fit(model, X, y, **params):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y, **params)


def promise_trial(case, seed):
    """Whether it is exact, the share of new rows answered, and their error."""
    rng, params = np.random.default_rng(seed), {}
    if "patients" in case:
        (X, y, ids), (X_new, y_new, _) = patients(rng, 600, 3), patients(rng, 600, 3)
        params = {"groups": ids} if "`groups`" in case else {}
    else:
        effect = 0 if "only the columns" in case else 3
        X, y = (
            products(rng, 6000)
            if "product" in case
            else series(rng, 6000, effect=effect)
        )
        X, X_new, y, y_new = X[:3000], X[3000:], y[:3000], y[3000:]
    if "independent" in case:
        params = {"groups": np.arange(len(y))}
    model = SelectiveClassifier(
        CredalRandomForestClassifier(40), risk=0.2, random_state=seed
    )
    found = quietly_fit(model, X, y, **params).decide(X_new)
    answered = ~found.abstained
    wrong = (found.labels != y_new)[answered].sum() / max(answered.sum(), 1)
    return model.certificate_["exact"], answered.mean(), wrong


def promises(args):
    n_runs, rows = 3 if args.quick else 10, []
    for case in [
        "new patients, declared independent",
        "new patients",
        "new patients, with `groups`",
        "recurring product codes, declared independent",
        "recurring product codes",
        "a slow series, declared independent",
        "a slow series",
        "a series where only the columns drift, declared independent",
        "a series where only the columns drift",
    ]:
        trials = run_all(args, promise_trial, [(case, s) for s in range(n_runs)])
        exact, answered, wrong = np.transpose(trials)
        counts = int(exact.sum()), int((wrong > 0.2).sum())
        rows.append([case, f"{answered.mean():.2f}", *counts])
    header = [f"`risk=0.2`, {n_runs} runs", "answered", "exact", "broken"]
    write_table(args, "groups_promises", header, rows)


def fold_trial(estimator, options, seed):
    """On new rows: the share accepted, the share of class 1 missed, and the cost."""
    rng = np.random.default_rng(seed)
    (X, y), (X_new, y_new) = weak(rng), weak(rng, 5000)
    model = SelectiveClassifier(estimator, random_state=seed, **options)
    found = quietly_fit(model, X, y).decide(X_new)
    wrong = ~found.abstained & (found.labels != y_new)
    abstained = found.abstained.mean()
    return 1 - abstained, wrong[y_new == 1].mean(), wrong.mean() + 0.42 * abstained


def folds(args):
    recall, rows = {"policy": Recall({1: 0.8}), "cv": 5}, []
    search = GridSearchCV(LogisticRegression(), {"C": np.logspace(-4, 2, 4)}, cv=3)
    for name, estimator in [
        ("a searched logistic regression", search),
        ("the default forest", None),
    ][: 1 if args.quick else None]:
        tasks = [
            [(estimator, options, seed) for seed in range(n_runs)]
            for options, n_runs in [
                (recall, 48),
                ({"coverage": 0.7}, 20),
                ({"abstain_cost": 0.42, "cv": 5}, 20),
            ]
        ]
        missed, accepted, costs = (
            np.array(run_all(args, fold_trial, trials))[:, column]
            for trials, column in zip(tasks, (1, 0, 2), strict=True)
        )
        rows.append(
            [
                name,
                f"{(missed > 0.2).sum()} of 48",
                f"{(abs(accepted - 0.7) <= 0.1).sum()} of 20",
                f"{accepted.min():.2f} to {accepted.max():.2f}",
                f"{costs.mean():.3f}",
            ]
        )
    header = [
        "500 rows, a weak signal",
        "`Recall({1: 0.8})`, `cv=5`: broken",
        "`coverage=0.7`: within 0.1",
        "accepted",
        "`abstain_cost=0.42`, `cv=5`: cost",
    ]
    write_table(args, "groups_folds", header, rows)


if __name__ == "__main__":
    run(
        __doc__,
        detection=detection,
        alarms=alarms,
        cost=cost,
        promises=promises,
        folds=folds,
    )
