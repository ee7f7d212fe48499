"""Recall and lists beside MAPIE, costs beside Bayes' rule, and a million rows."""

import tracemalloc
import warnings
from timeit import repeat

import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import normalize

from credal_sklearn import Predictions, SelectiveClassifier
from credal_sklearn.policies import (
    Conformal,
    Cost,
    Coverage,
    Recall,
    Risk,
    Shortlist,
)

from ._data import load
from ._harness import mean_and_error, run, run_all, split, write_table
from ._logs import fit_quietly, is_listed, log_forest, simulate


def draws(X, y, seed, n_rows):
    """A forest's logs as the population, and ten calibration samples from them."""
    predictions, y = log_forest(X, y, seed)
    rng = np.random.default_rng(seed)
    return predictions, y, rng.integers(len(y), size=(10, n_rows))


def over_forests(args, trial, name):
    X, y = load(name, args.data_dir)
    tasks = [(X, y, seed) for seed in range(2 if args.quick else 10)]
    return np.transpose(run_all(args, trial, tasks))


def recall_trial(X, y, seed):
    """The shares referred to keep 98% of the rarer class: ours, then MAPIE's."""
    rare = np.bincount(y).argmin()
    predictions, y, samples = draws(X, (y == rare).astype(int), seed, 1000)
    proba, shares = predictions.proba, []
    for rows in samples:
        policy = fit_quietly(Recall({1: 0.98}), predictions[rows], y[rows])
        shares.append([policy.decide(predictions).abstained.mean()])
        for method in "bonferroni_holm", "fixed_sequence":
            controller = BinaryClassificationController(
                np.asarray,
                "recall",
                0.98,
                0.9,
                # A hair under each hundredth, so that rounding drops no tied vote.
                list_predict_params=np.linspace(0, 0.99, 100) - 1e-9,
                fwer_method=method,
            )
            with warnings.catch_warnings(action="ignore"):
                controller.calibrate(proba[rows], y[rows])
            least = np.max(controller.valid_predict_params, initial=-1)
            referred = (predictions.labels == 0) & (proba[:, 1] >= least)
            shares[-1].append(referred.mean())
    return np.mean(shares, axis=0)


def recall(args):
    rows = [
        [name, *map(mean_and_error, over_forests(args, recall_trial, name))]
        for name in ["spambase", "qsar", "breast", "ionosphere", "blood"]
    ]
    header = ["data", "`Recall`", "MAPIE's default", "MAPIE, fixed sequence"]
    write_table(args, "recall", header, rows)


class Logged(ClassifierMixin, BaseEstimator):
    """Hands logged probabilities to MAPIE, which wants a classifier."""

    def fit(self, X, y=None):
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


def lists_trial(X, y, seed):
    predictions, y, samples = draws(X, y, seed, 1000)
    proba, found = predictions.proba, []
    for drawn in samples:
        rows = drawn[np.isin(y[drawn], predictions.classes)]  # MAPIE refuses others.
        ours = Conformal(0.95).fit(predictions[rows], y[rows]).decide(predictions)
        theirs = SplitConformalClassifier(Logged().fit(proba), 0.95)
        with warnings.catch_warnings(action="ignore"):
            theirs.conformalize(
                proba[rows], np.searchsorted(predictions.classes, y[rows])
            )
        short = Shortlist(Coverage(0.9), 0.95).fit(predictions[rows], y[rows])
        short = short.decide(predictions)
        found.append(
            [
                ours.label_sets.sum(axis=1).mean(),
                theirs.predict_set(proba)[1].sum(axis=1).mean(),
                is_listed(ours, predictions, y).mean(),
                is_listed(ours, predictions, y)[short.abstained].mean(),
                is_listed(short, predictions, y)[short.abstained].mean(),
                short.label_sets[short.abstained].sum(axis=1).mean(),
            ]
        )
    return np.mean(found, axis=0)


def lists(args):
    rows = [
        [name, *(f"{v.mean():.3f}" for v in over_forests(args, lists_trial, name))]
        for name in ["optdigits", "pendigits", "semeion", "zernike", "wine"]
    ]
    header = [
        "data",
        "`Conformal`: length",
        "MAPIE: length",
        "`Conformal` covers all rows",
        "it covers the abstained",
        "`Shortlist` covers the abstained",
        "its length",
    ]
    write_table(args, "lists", header, rows)


PRICES, REVIEW = np.array([[0, 1], [5, 0]]), 0.3


DISTORTIONS = {
    "true probabilities": lambda p: p,
    "flattened by a power of 0.3": lambda p: p**0.3,
    "flattened by adding 0.1": lambda p: p + 0.1,
    "sharpened by a power of 3": lambda p: p**3,
}


def over_bayes(prices, distort, n_times):
    """The expected cost over that of Bayes' rule, after 2,000 calibration rows."""
    _, y, truth = simulate(50_000, n_classes=len(prices), rarity=2)
    logged = Predictions.from_proba(normalize(distort(truth), "l1"))
    expected, paid = truth @ prices, []
    for rows in np.random.default_rng(1).integers(len(y), size=(n_times, 2000)):
        policy = Cost(prices, abstain_cost=REVIEW).fit(logged[rows], y[rows])
        decisions = policy.decide(logged)
        answered = expected[np.arange(len(y)), decisions.labels]
        paid.append(np.where(decisions.abstained, REVIEW, answered).mean())
    return np.array(paid) / expected.min(axis=1).clip(max=REVIEW).mean()


def bayes(args):
    rows, three = [], np.array([[0, 1, 2], [1, 0, 1], [8, 4, 0]])
    n_times = 3 if args.quick else 100
    for name, distort in DISTORTIONS.items():
        found = [over_bayes(p, distort, n_times) for p in (PRICES, three)]
        rows.append([name, *(f"{r.mean():.3f} ({r.max():.3f})" for r in found)])
    write_table(args, "cost_bayes", ["given", "two classes", "three classes"], rows)


def cost_trial(X, y, seed):
    """The cost of a row with `Cost`, and with the same labels and no reviews."""
    X, X_test, y, y_test = split(X, (y == np.bincount(y).argmin()).astype(int), seed)
    model = SelectiveClassifier(
        RandomForestClassifier(50),
        policy=Cost(PRICES, abstain_cost=REVIEW),
        cv=5,
        random_state=seed,
    )
    decisions = model.fit(X, y).decide(X_test)
    paid = PRICES[y_test, decisions.labels]
    return np.where(decisions.abstained, REVIEW, paid).mean(), paid.mean()


def cost(args):
    rows = [
        [name, *map(mean_and_error, over_forests(args, cost_trial, name)), REVIEW]
        for name in ["spambase", "qsar", "climate", "vertebral", "ionosphere", "blood"]
    ]
    write_table(args, "cost", ["data", "`Cost`", "review none", "review all"], rows)


def million(args):
    """Fitting, against sorting the same rows by their score."""
    logged, y, _ = simulate(20_000 if args.quick else 1_000_000, n_classes=2)
    by_segment = Predictions.from_proba(logged.proba, segments=np.arange(len(y)) % 10)
    size = logged.proba.nbytes + logged.uncertainty.nbytes + 2 * y.nbytes

    def seconds(function):
        return min(repeat(function, number=1, repeat=3))

    sorting, rows = seconds(lambda: np.argsort(logged.uncertainty)), []
    for name, policy, predictions in [
        ("`Coverage`", Coverage(0.8), logged),
        ("`Risk`", Risk(0.05), logged),
        ("`Recall`", Recall(0.95), logged),
        ("`Recall`, ten segments", Recall(0.95), by_segment),
        ("`Conformal`", Conformal(), logged),
        ("`Cost`", Cost(PRICES, abstain_cost=REVIEW), logged),
        ("`Shortlist(Risk)`", Shortlist(Risk(0.05)), logged),
    ]:
        time = seconds(lambda: policy.fit(predictions, y))  # noqa: B023
        tracemalloc.start()
        policy.fit(predictions, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append([name, f"{time / sorting:.1f}", f"{peak / size:.1f}"])
    header = ["policy", "time / `argsort`", "peak memory / the logs"]
    write_table(args, "policies_million", header, rows)


if __name__ == "__main__":
    run(__doc__, recall=recall, lists=lists, bayes=bayes, cost=cost, million=million)
