"""Whether the promised error rate holds, how much it accepts, and label sets."""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController
from mapie.risk_control.fwer_control import FWERFixedSequenceTesting
from scipy.stats import binom
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    Predictions,
    SelectiveClassifier,
    metrics,
)
from credal_sklearn.policies import Risk

from ._data import DATA_SETS, load
from ._harness import mean_and_error, run, run_all, split, write_table

CONFIDENCE, RISK = 0.9, 0.1
GRID = (np.arange(2000) + 0.5) / 2000
# Rows, distinct scores, and for each predicted class the true error at each quantile
# of the score. The promise is hardest to keep where the error is barely too high.
SETTINGS = {
    "error rises with the score": (1000, 2000, [0.5 * GRID**2]),
    "barely too high everywhere": (1000, 2000, [0 * GRID + 0.1001]),
    "none, then a step": (1000, 2000, [np.where(GRID > 0.5, 0.6, 0)]),
    "tied scores, 8 values": (1000, 8, [0.02 + 0.215 * GRID]),
    "not monotone": (1000, 2000, [0.1 + 0.09 * np.sin(6 * np.pi * GRID) - 0.004]),
    "worst among the most certain": (1000, 2000, [0.3 * (1 - GRID) ** 3 + 0.01]),
    "small sample": (60, 2000, [0.3 * GRID**1.5]),
    "small sample, barely too high": (60, 2000, [0 * GRID + 0.1001]),
    "per class": (1200, 2000, [0.5 * GRID**2, 0.3 * GRID, 0.02 + 0.2 * GRID]),
    "per class, barely too high": (600, 2000, [0 * GRID + 0.1001] * 3),
}


def thresholds_for(wrong, scores, risk, columns=None, classes=None):
    """What `Risk` certifies, given which rows are wrong."""
    per_class = classes is not None
    if not per_class:
        classes, columns = np.arange(2), np.zeros(len(wrong), dtype=int)
    policy = Risk(risk, confidence=CONFIDENCE, per_class=per_class)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        policy.fit(
            Predictions(classes, columns, scores), (columns + wrong) % len(classes)
        )
    return np.atleast_1d(policy.threshold_)


def simulate(setting, seed):
    """Whether any class's true error exceeds the promise, and the share accepted."""
    n_rows, n_values, errors = SETTINGS[setting]
    errors, rng = np.array(errors), np.random.default_rng(seed)
    score_at = np.floor(GRID * n_values)
    places, columns = (
        rng.integers(len(GRID), size=n_rows),
        rng.integers(len(errors), size=n_rows),
    )
    wrong = rng.random(n_rows) < errors[columns, places]
    classes = np.arange(len(errors)) if len(errors) > 1 else None
    accepted = (
        score_at
        <= thresholds_for(wrong, score_at[places], RISK, columns, classes)[:, None]
    )
    return (((errors - RISK) * accepted).sum(axis=1) > 0).any(), accepted.mean()


def promise(args):
    rows = []
    for setting, (n_rows, _, _) in SETTINGS.items():
        tasks = [(setting, seed) for seed in range(20 if args.quick else 2000)]
        broken, accepted = zip(*run_all(args, simulate, tasks), strict=True)
        rows.append(
            [setting, n_rows, mean_and_error(broken), f"{np.mean(accepted):.2f}"]
        )
    write_table(
        args, "promise", ["setting", "rows", "promise broken", "accepted"], rows
    )


CASES = {"spambase": 0.02, "wine": 0.2, "optdigits": 0.01, "qsar": 0.08}
MAPIE_SETTINGS = {
    "Bonferroni-Holm": "bonferroni_holm",  # its default
    **{
        f"fixed sequence ×{n}": FWERFixedSequenceTesting(n_starts=n)
        for n in (1, 3, 5, 10, 20)
    },
}


def mapie_confidence(wrong, confidences, risk, method):
    """The least confidence that MAPIE accepts: it controls the precision of "right"."""
    controller = BinaryClassificationController(
        lambda X: np.column_stack([1 - X[:, 0], X[:, 0]]),
        "precision",
        1 - risk,
        CONFIDENCE,
        # A hair under each hundredth, so that rounding drops no tied vote.
        list_predict_params=np.linspace(1, 0.01, 100) - 1e-9,
        fwer_method=method,
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(confidences[:, None], (~wrong).astype(int))
    return np.min(controller.valid_predict_params, initial=np.inf)


def uncorrected_confidence(wrong, confidences, risk):
    """A ceiling: each threshold tested as if it were the only one, which is invalid."""
    coverage, risks, scores = metrics.risk_coverage_curve(
        wrong, 0 * wrong, -confidences
    )
    sizes = coverage * len(wrong)
    passed = binom.cdf((sizes * risks).round(), sizes.round(), risk) <= 1 - CONFIDENCE
    return -scores[passed].max(initial=-np.inf)


def rival_trial(X, y, risk, seed, n_draws):
    """The shares of a population that each method accepts."""
    rng = np.random.default_rng(seed)
    train, pool = np.array_split(rng.permutation(len(y)), 2)
    forest = RandomForestClassifier(random_state=seed).fit(X[train], y[train])
    confidences = forest.predict_proba(X[pool]).max(axis=1)
    wrong = forest.predict(X[pool]) != y[pool]
    coverage, risks, _ = metrics.risk_coverage_curve(wrong, 0 * wrong, -confidences)
    shares = []
    for rows in rng.integers(len(pool), size=(n_draws, 1000)):
        (ours,) = thresholds_for(wrong[rows], -confidences[rows], risk)
        theirs = [
            mapie_confidence(wrong[rows], confidences[rows], risk, method)
            for method in MAPIE_SETTINGS.values()
        ]
        ceiling = uncorrected_confidence(wrong[rows], confidences[rows], risk)
        shares.append([np.mean(confidences >= c) for c in (-ours, ceiling, *theirs)])
    return [coverage[risks <= risk].max(initial=0), *np.mean(shares, axis=0)]


def mapie(args):
    rows, ratios = [], {}
    for name, risk in CASES.items():
        X, y = load(name, args.data_dir)
        n_forests, n_draws = (2, 2) if args.quick else (30, 20)
        tasks = [(X, y, risk, seed, n_draws) for seed in range(n_forests)]
        hindsight, ours, ceiling, *rivals = np.transpose(
            run_all(args, rival_trial, tasks)
        )
        means = np.mean(rivals, axis=1)
        theirs, setting = rivals[means.argmax()], list(MAPIE_SETTINGS)[means.argmax()]
        shares = map(mean_and_error, (ours, theirs, ours - theirs))
        rows.append([f"{name}, {risk}", *shares, setting, f"{hindsight.mean():.3f}"])
        ratios[name] = {
            "ours / MAPIE's default": ours.mean() / means[0],
            "ours / the better of Holm and one fixed sequence": ours.mean()
            / means[:2].max(),
            "ours / the best of all six settings": ours.mean() / means.max(),
            "uncorrected tests / the best of all six": ceiling.mean() / means.max(),
            "ours / hindsight": ours.mean() / hindsight.mean(),
        }
    header = [
        "data, risk",
        "ours",
        "MAPIE's best",
        "difference",
        "its setting",
        "hindsight",
    ]
    write_table(args, "mapie", header, rows)
    table = {key: [case[key] for case in ratios.values()] for key in ratios[name]}
    rows = [[key, *(f"{v:.2f}" for v in (*r, np.mean(r)))] for key, r in table.items()]
    write_table(args, "mapie_ratios", ["ratio", *CASES, "mean"], rows)


KINDS = ["calibrated", "prior", "dirichlet", "possibilistic"]


def label_set_trial(X, y, seed):
    X_train, X_test, y_train, y_test = split(X, y, seed)
    forest = RandomForestClassifier(random_state=seed).fit(X_train, y_train)
    results = [forest.score(X_test, y_test)]
    for kind in KINDS:
        model = CredalEnsembleClassifier(FrozenEstimator(forest), credal_set=kind)
        sets = model.fit(X_train, y_train).predict_set(X_test)
        results += [
            metrics.discounted_accuracy(y_test, sets, labels=model.classes_, utility=u)
            for u in ("u65", "u80")
        ]
    return results


def label_sets(args):
    means = {}
    for name in DATA_SETS:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(2 if args.quick else 10)]
        means[name] = np.mean(run_all(args, label_set_trial, tasks), axis=0)
    means["mean"] = np.mean(list(means.values()), axis=0)
    header = [
        "data",
        "plain accuracy",
        *(f"{k} {u}" for k in KINDS for u in ("u65", "u80")),
    ]
    rows = [[name, *(f"{v:.3f}" for v in values)] for name, values in means.items()]
    write_table(args, "label_sets", header, rows)


def coverage_trial(X, y, seed):
    X_train, X_test, y_train, _ = split(X, y, seed)
    model = SelectiveClassifier(coverage=0.8, random_state=seed).fit(X_train, y_train)
    return 1 - model.predict_abstention(X_test).mean()


def small_classes_trial(seed):
    X, y = make_blobs(15_000, 10, centers=150, random_state=seed)
    forest = CredalRandomForestClassifier(50)
    model = SelectiveClassifier(forest, coverage=0.8, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(X[:600], y[:600])
    return 1 - model.predict_abstention(X[-2000:]).mean()


def coverage(args):
    rows = []
    for name in ["parkinsons", "breast", "blood", "qsar", "semeion"]:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(2 if args.quick else 20)]
        rows.append([name, mean_and_error(run_all(args, coverage_trial, tasks))])
    tasks = [(seed,) for seed in range(2 if args.quick else 10)]
    rows.append(
        ["150 classes", mean_and_error(run_all(args, small_classes_trial, tasks))]
    )
    write_table(args, "coverage", ["data", "accepted"], rows)


if __name__ == "__main__":
    run(__doc__, promise=promise, mapie=mapie, label_sets=label_sets, coverage=coverage)
