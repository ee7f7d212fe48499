"""Which score finds errors, and which finds strange rows."""

import numpy as np
from scipy.stats import entropy, gmean
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    ErrorScorer,
    NoveltyScorer,
    measures,
    metrics,
)

from ._data import DATA_SETS, MULTICLASS, load
from ._harness import mean_and_error, run, run_all, split, standard_error, write_table

# The scorers' features and constants were chosen on these.
DEVELOPMENT = list(DATA_SETS)[1::2]
BASELINE, PAPER = "plain confidence", "total_predictive, the paper's set"


class Contest:
    """All scores around one forest."""

    def __init__(self, X, y, seed):
        self.credal = CredalRandomForestClassifier(random_state=seed).fit(X, y)
        self.plain = self.credal.estimator_
        frozen = FrozenEstimator(self.plain)
        self.wide = CredalEnsembleClassifier(frozen, novelty=0.01).fit(X, y)
        self.paper = CredalEnsembleClassifier(frozen, credal_set="prior", smoothing=1)
        self.paper.fit(X, y)
        self.scorers = {
            name: kind(FrozenEstimator(model), random_state=seed).fit(X, y)
            for name, kind, model in [
                ("ErrorScorer", ErrorScorer, self.credal),
                ("ErrorScorer, novelty", ErrorScorer, self.wide),
                ("NoveltyScorer", NoveltyScorer, self.wide),
            ]
        }
        neighbours = make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True))
        self.detectors = {
            "IsolationForest": IsolationForest(random_state=seed).fit(X),
            "LocalOutlierFactor": neighbours.fit(X),
        }

    def predict(self, X):
        """For each score, its model's labels and its values."""
        trees = np.array([tree.predict_proba(X) for tree in self.plain.estimators_])
        proba = self.plain.predict_proba(X)
        labels, ranked = self.plain.classes_[proba.argmax(axis=1)], np.sort(proba)
        plain = {
            BASELINE: 1 - ranked[:, -1],
            "plain margin": (ranked[:, -2] - ranked[:, -1]).round(12),
            "plain entropy": entropy(proba, axis=1),
            "mutual information": entropy(proba, axis=1)
            - entropy(trees, axis=2).mean(0),
            **{name: -d.score_samples(X) for name, d in self.detectors.items()},
        }
        results = {name: (labels, values) for name, values in plain.items()}
        for suffix, model in [("", self.credal), (", novelty", self.wide)]:
            credal = model.predict_credal(X)
            labels = model.classes_[credal.center.argmax(axis=1)]
            for measure in (measures.total_predictive, measures.epistemic_predictive):
                results[measure.__name__ + suffix] = labels, measure(credal)
        for name, scorer in self.scorers.items():
            results[name] = labels, scorer.transform(X)[:, 0]
        proba = self.credal.predict_proba(X)
        results["calibrated confidence"] = labels, 1 - proba.max(axis=1)
        paper = self.paper.predict(X), self.paper.predict_uncertainty(X)
        return results | {PAPER: paper}


def shifted_copies(X, spread, rng):
    """Ways for test rows to go wrong, each in a random quarter of the features."""
    ranks = rng.random(X.shape).argsort(axis=1)
    chosen = ranks < max(1, round(X.shape[1] / 4))
    moves = chosen * rng.choice([-1, 1], X.shape) * spread
    return {
        "shift of 3 sd": X + 3 * moves,
        "shift of 1 sd": X + moves,
        "units × 10": np.where(chosen, 10 * X, X),
        "values swapped": np.where(chosen, rng.permuted(X, axis=0), X),
    }


def auroc(ordinary, strange):
    truth = np.repeat([0, 1], [len(ordinary), len(strange)])
    return roc_auc_score(truth, np.concatenate([ordinary, strange]))


def score_trial(X, y, seed):
    """Figures by (quantity, score) for one split."""
    rng = np.random.default_rng(seed)
    X_train, X_test, y_train, y_test = split(X, y, seed)
    contest, figures = Contest(X_train, y_train, seed), {}
    ordinary = contest.predict(X_test)
    for name, prediction in ordinary.items():
        figures["AURC", name] = metrics.aurc(y_test, *prediction)
        figures["AUGRC", name] = metrics.augrc(y_test, *prediction)
    widths = (
        ordinary["epistemic_predictive, novelty"][1]
        - ordinary["epistemic_predictive"][1]
    )
    figures["widened"] = np.mean(widths > 1e-12)

    rows = rng.permutation(len(y_test))[:500]
    for kind, strange in shifted_copies(X_test[rows], X_train.std(axis=0), rng).items():
        for name, (labels, values) in contest.predict(strange).items():
            figures[kind, name] = auroc(ordinary[name][1], values)
            if kind == "shift of 3 sd":
                # A tenth of the stream is shifted, and no answer to those is right.
                n = len(y_test) // 9
                stream = map(np.append, ordinary[name], (labels[:n], values[:n]))
                figures["mixed", name] = metrics.aurc(np.r_[y_test, [-1] * n], *stream)

    if y.max() > 1:
        common = np.flatnonzero(np.bincount(y) >= 100)
        absent = common[seed % len(common)]
        contest = Contest(X_train[y_train != absent], y_train[y_train != absent], seed)
        for name, (_, values) in contest.predict(X_test).items():
            pair = values[y_test != absent], values[y_test == absent]
            figures["unseen class", name] = auroc(*pair)
    return figures


class Results:
    """The figures of all splits of all data sets."""

    def __init__(self, trials):
        self.trials = trials
        self.n_splits = len(trials["blood"])
        self.scores = [key[1] for key in trials["blood"][0] if key[0] == "AURC"]

    def values(self, key, names):
        """Of shape (data sets, splits)."""
        return np.array([[trial[key] for trial in self.trials[name]] for name in names])

    def ratio(self, quantity, score, names=DATA_SETS, base=BASELINE, average=gmean):
        """The average over data sets of a ratio of means, ± the jackknife's error."""
        top, bottom = (self.values((quantity, s), names) for s in (score, base))

        def estimate(splits):
            return average(top[:, splits].mean(axis=1) / bottom[:, splits].mean(axis=1))

        splits = np.arange(self.n_splits)
        jackknife = [estimate(splits != i) for i in splits]
        error = (self.n_splits - 1) * standard_error(jackknife)
        return f"{estimate(splits):.3f} ± {error:.3f}"

    def mean(self, key, names=DATA_SETS):
        return mean_and_error(self.values(key, names).mean(axis=0))


def compare(args):
    trials = {}
    for name in DATA_SETS:
        X, y = load(name, args.data_dir)
        n_splits = 2 if args.quick else 8
        trials[name] = run_all(args, score_trial, [(X, y, s) for s in range(n_splits)])
    results = Results(trials)
    write_errors(args, results)
    write_shifts(args, results)


def write_errors(args, results):
    ratio = results.ratio
    rows = [
        [
            score,
            ratio("AURC", score),
            ratio("AURC", score, average=np.median),
            ratio("AUGRC", score),
            ratio("mixed", score),
        ]
        for score in results.scores
    ]
    header = ["score", "AURC", "AURC, median", "AUGRC", "AURC, mixed stream"]
    write_table(args, "errors", header, rows)

    shown = ["ErrorScorer", "total_predictive", PAPER]
    others = [name for name in DATA_SETS if name not in DEVELOPMENT]
    rows = [
        [
            name + "*" * (name in DEVELOPMENT),
            mean_and_error(100 * results.values(("AURC", BASELINE), [name])[0]),
            *(ratio("AURC", score, [name]) for score in shown),
        ]
        for name in DATA_SETS
    ]
    groups = {"development half*": DEVELOPMENT, "other half": others}
    for title, names in (groups | {"many classes": MULTICLASS}).items():
        rows.append([f"**{title}**", "", *(ratio("AURC", s, names) for s in shown)])
    write_table(args, "errors_by_data", ["data", "plain AURC, %", *shown], rows)


def write_shifts(args, results):
    kinds = ["shift of 3 sd", "shift of 1 sd", "units × 10", "values swapped"]
    rows = [
        [
            score,
            *(results.mean((kind, score)) for kind in kinds),
            results.mean(("unseen class", score), MULTICLASS),
        ]
        for score in results.scores[:-1]
    ]
    write_table(args, "shifts", ["score", *kinds, "unseen class"], rows)

    rows = [["share of ordinary rows widened", results.mean("widened")]]
    for score in ["epistemic_predictive", "total_predictive", "ErrorScorer"]:
        cost = results.ratio("AURC", f"{score}, novelty", base=score)
        rows.append([f"AURC of {score}, with over without", cost])
    write_table(args, "novelty_cost", ["with `novelty=0.01`", ""], rows)


if __name__ == "__main__":
    run(__doc__, compare=compare)
