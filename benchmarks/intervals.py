"""How often intervals hold the true probability, beside the paper's and rivals'."""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    CredalStackingClassifier,
    predict_details,
)
from credal_sklearn.ensemble import _calibration
from credal_sklearn.metrics import aurc

from ._data import DATA_SETS, load
from ._harness import run, run_all, split, write_table
from ._truth import PROBLEMS, TUNING, draw, judge, population, sizes_of

# A small table varies most from draw to draw, and is cheapest to draw again.
N_DRAWS = {300: 4, 3000: 2, 30_000: 1}
FOREST, PAPER, PLAIN, STACK = "forest", "the paper's set", "plain forest", "stack"
HEADER = [
    "truth held",
    "in the worst case",
    "interval score",
    "width",
    "error of the centre",
]


def of_model(model, X):
    credal = model.predict_credal(X)
    return credal.center, credal.lower, credal.upper, model.classes_


def of_binary(center, lower, upper):
    ends = (center, center), (upper, lower), (lower, upper)
    return *(np.c_[1 - other, own] for other, own in ends), np.arange(2)


def forests(X, y, X_test, seed):
    model = CredalRandomForestClassifier(random_state=seed).fit(X, y)
    paper = CredalEnsembleClassifier(
        FrozenEstimator(model.estimator_), credal_set="prior", smoothing=1
    )
    proba = model.estimator_.predict_proba(X_test)
    yield FOREST, of_model(model, X_test)
    yield PAPER, of_model(paper.fit(X, y), X_test)
    yield PLAIN, (proba, proba, proba, model.classes_)


def stacks(X, y, X_test, seed):
    yield STACK, of_model(CredalStackingClassifier(random_state=seed).fit(X, y), X_test)


def rivals(X, y, X_test, seed):
    """BART and forestci at 90%, and Venn-Abers; each with its library's defaults."""
    from forestci import random_forest_error
    from mapie.calibration import VennAbersCalibrator
    from stochtree import BARTModel, OutcomeModel

    bart, probit = BARTModel(), OutcomeModel(outcome="binary", link="probit")
    options = {"outcome_model": probit, "sample_sigma2_global": False}
    options |= {"random_seed": seed, "num_threads": 1}
    bart.sample(X, y, X_test=X_test, general_params=options)
    draws = norm.cdf(bart.y_hat_test)
    yield (
        "BART",
        of_binary(draws.mean(axis=1), *np.quantile(draws, [0.05, 0.95], axis=1)),
    )

    forest = RandomForestClassifier(random_state=seed).fit(X, y)
    center = forest.predict_proba(X_test)[:, 1]
    half = 1.645 * np.sqrt(
        np.nan_to_num(random_forest_error(forest, X.shape, X_test)).clip(0)
    )
    yield (
        "forestci",
        of_binary(center, (center - half).clip(0), (center + half).clip(max=1)),
    )

    venn = VennAbersCalibrator(
        RandomForestClassifier(random_state=seed), random_state=seed
    )
    proba, ends = venn.fit(X, y, calib_size=0.3).predict_proba(
        X_test, p0_p1_output=True
    )
    yield "Venn-Abers", of_binary(proba[:, 1], *np.reshape(ends, (-1, 2)).T)


def variants(X, y, X_test, seed):
    """Other forests, and the default one without each term of its half-width."""
    for name, ensemble in {
        "extra trees": ExtraTreesClassifier(),
        "`bootstrap=False`": RandomForestClassifier(50, bootstrap=False),
        "`max_depth=4`": RandomForestClassifier(max_depth=4),
    }.items():
        model = CredalEnsembleClassifier(ensemble, random_state=seed)
        yield name, of_model(model.fit(X, y), X_test)
    frozen = FrozenEstimator(RandomForestClassifier(random_state=seed).fit(X, y))
    for name, constants in {
        "the default": {"_LEAF_FACTOR": _calibration._LEAF_FACTOR},
        "without the trees' spread": {"_SPREAD_FACTOR": 0},
        "without the leaves' size": {"_LEAF_FACTOR": 0},
        "without the cost of choosing splits": {"_SELECTION_COST": 0},
    }.items():
        with patch.multiple(_calibration, **constants):
            yield name, of_model(CredalEnsembleClassifier(frozen).fit(X, y), X_test)


def trial(methods, name, X, truth, n_rows, seed):
    X, y, X_test, truth = draw(X, truth, n_rows, seed)
    rows = []
    with warnings.catch_warnings(action="ignore"):
        for method, (*arrays, classes) in methods(X, y, X_test, seed):
            # A rare class may not have been drawn.
            spread = np.zeros((3, *truth.shape))
            spread[..., classes] = arrays
            rows.append(
                {"method": method, "problem": name, "rows": n_rows}
                | judge(*spread, truth)
            )
    return rows


def measure(args, methods, problems=PROBLEMS, most_rows=np.inf, most_classes=np.inf):
    """Average over the draws, for each method, problem and size."""
    tasks = [
        (methods, name, *population(name, args.data_dir), n_rows, seed)
        for name in problems
        for n_rows in sizes_of(name, args.data_dir)
        if n_rows <= (300 if args.quick else most_rows)
        and population(name, args.data_dir)[1].shape[1] <= most_classes
        for seed in range(1 if args.quick else N_DRAWS[n_rows])
    ]
    found = pd.DataFrame([row for rows in run_all(args, trial, tasks) for row in rows])
    return found.groupby(["method", "problem", "rows"], sort=False).mean()


def summary(found, method):
    own = found.loc[method]
    figures = [own.held.mean(), own.held.min(), own.score.mean(), own.width.mean()]
    cells = ["-"] * 4 if method == PLAIN else [f"{value:.2f}" for value in figures]
    return [method, *cells, f"{own.error.mean():.3f}"]


def known_truth(args):
    if args.data_dir is None:
        print("Some of these problems need --data-dir, for the tables with text.")
        return
    found = pd.concat([measure(args, forests), measure(args, stacks)])
    methods = found.index.unique("method")
    write_table(
        args, "intervals", ["", *HEADER], [summary(found, method) for method in methods]
    )

    ours, widths = found.loc[FOREST], found.loc[FOREST].width.unstack()
    rows = [
        [
            "interval score, over the paper's set's",
            ours.score.mean() / found.loc[PAPER].score.mean(),
        ],
        [
            "error of the centre, over the plain forest's",
            ours.error.mean() / found.loc[PLAIN].error.mean(),
        ],
        ["width at ten times the rows", (widths / widths.shift(axis=1)).stack().mean()],
    ]
    write_table(
        args,
        "intervals_ratios",
        ["the forest's", "ratio"],
        [[a, f"{b:.2f}"] for a, b in rows],
    )

    held = {
        m: found.loc[m].held.unstack().map("{:.2f}".format)
        for m in (PAPER, FOREST, STACK)
    }
    rows = [
        [name, population(name, args.data_dir)[1].shape[1]]
        + [
            ", ".join(v for v in table.loc[name] if v != "nan")
            for table in held.values()
        ]
        for name in PROBLEMS
    ]
    write_table(args, "intervals_by_problem", ["truth held", "classes", *held], rows)


def other_methods(args):
    if args.data_dir is not None:
        found = pd.concat(
            measure(args, methods, most_rows=3000, most_classes=2)
            for methods in (forests, stacks, rivals)
        ).drop(PLAIN)
        rows = [summary(found, method) for method in found.index.unique("method")]
        write_table(args, "intervals_rivals", ["two classes", *HEADER], rows)


def other_forests(args):
    if args.data_dir is not None:
        found = measure(args, variants, TUNING, most_rows=3000)
        rows = [summary(found, method)[:-1] for method in found.index.unique("method")]
        write_table(args, "intervals_variants", ["", *HEADER[:-1]], rows)


def real_trial(X, y, seed):
    X, X_test, y, y_test = split(X, y, seed)

    def scores(model):
        found = predict_details(model, X_test)
        loss = log_loss(y_test, found.proba, labels=model.classes_)
        errors = np.mean(found.labels != y_test)
        return np.array([loss, errors, aurc(y_test, found.labels, found.uncertainty)])

    forest = CredalRandomForestClassifier(random_state=seed).fit(X, y)
    return scores(forest), scores(forest.estimator_)


def real_labels(args):
    """Ratios of the means over splits; their geometric mean over the data sets."""
    ratios = []
    for name in [*DATA_SETS][: 2 if args.quick else None]:
        X, y = load(name, args.data_dir)
        runs = run_all(
            args, real_trial, [(X, y, s) for s in range(2 if args.quick else 8)]
        )
        forest, plain = np.mean(runs, axis=0)
        # A data set on which neither errs says nothing of their ratio.
        ratios.append((forest + 1e-9) / (plain + 1e-9))
    names = [
        f"the forest's {what}, over the plain forest's"
        for what in ("log-loss", "errors", "AURC")
    ]
    columns = (
        np.exp(np.log(ratios).mean(axis=0)),
        np.min(ratios, axis=0),
        np.max(ratios, axis=0),
    )
    rows = [
        [name, *(f"{v:.3f}" for v in values)]
        for name, *values in zip(names, *columns, strict=True)
    ]
    write_table(
        args, "intervals_real", ["real labels", "mean", "best data set", "worst"], rows
    )


if __name__ == "__main__":
    run(
        __doc__,
        known_truth=known_truth,
        other_methods=other_methods,
        other_forests=other_forests,
        real_labels=real_labels,
    )
