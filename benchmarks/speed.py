"""Time and memory beside a plain forest. Run it on an idle machine."""

import tracemalloc
from functools import partial
from time import perf_counter

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
    compare_measures,
)

from ._data import load
from ._harness import run, split, write_table

MEASURES = ["TP", "AP", "EP", "TA", "AL", "ES", "EH", "AD"]


def seconds(work):
    start = perf_counter()
    work()
    return perf_counter() - start


def time_ratio(work, reference, repeats):
    """The ratio of the best times, with the two taking turns."""
    times = np.min(
        [(seconds(work), seconds(reference)) for _ in range(repeats)], axis=0
    )
    return times[0] / times[1]


def extra_megabytes(work):
    """The peak of traced memory, less what the result still holds."""
    tracemalloc.start()
    result = work()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return (peak - held) / 1e6


def prepare(name, args, n_rows=50_000):
    """A fitted forest, its training rows, and test rows drawn with replacement."""
    X, X_test, y, _ = split(*load(name, args.data_dir), seed=0)
    n_rows //= 25 if args.quick else 1
    queries = np.random.default_rng(0).choice(X_test, n_rows)
    return CredalRandomForestClassifier(random_state=0).fit(X, y), X, y, queries


def ratios_for(name, args):
    model, X, y, queries = prepare(name, args)
    plain, repeats = model.estimator_, 1 if args.quick else 7
    frozen = FrozenEstimator(model)
    wide = clone(model).set_params(novelty=0.01).fit(X, y)
    selective = SelectiveClassifier(frozen, threshold=0.3).fit(X, y)

    def measure(name):
        return partial(model.predict_uncertainty, measure=name)

    few, one = queries[: len(queries) // 10], queries[:1]
    jobs = {
        "predict_proba": (model.predict_proba, queries),
        "predict_interval": (model.predict_interval, queries),
        "total_predictive": (measure("TP"), queries),
        "epistemic_predictive": (measure("EP"), queries),
        "upper_entropy, a tenth of the rows": (measure("TA"), few),
        "lower_entropy, a tenth of the rows": (measure("AL"), few),
        "predict_set": (model.predict_set, queries),
        "SelectiveClassifier.predict": (selective.predict, queries),
        "ErrorScorer.transform": (ErrorScorer(frozen).fit(X, y).transform, queries),
        "predict_interval with novelty": (wide.predict_interval, queries),
        "predict_interval, one row": (model.predict_interval, one),
        "total_predictive, one row": (measure("TP"), one),
    }
    fits = (partial(clone(m).fit, X, y) for m in (model, plain))
    ratios = {"fit": time_ratio(*fits, repeats)}
    for title, (method, rows) in tqdm(jobs.items(), desc=name):
        pair = partial(method, rows), partial(plain.predict_proba, rows)
        ratios[title] = time_ratio(*pair, repeats * (10 if rows is one else 1))
    if len(model.classes_) == 2:
        reference = partial(plain.predict_proba, queries)
        each = (partial(measure(m), queries) for m in MEASURES)
        ratios["the slowest of the eight measures"] = max(
            time_ratio(work, reference, repeats) for work in each
        )
    return ratios


def ratios(args):
    two, ten = (ratios_for(name, args) for name in ("spambase", "pendigits"))
    rows = [
        [key, f"{two[key]:.2f}", f"{ten[key]:.2f}" if key in ten else ""] for key in two
    ]
    write_table(args, "speed", ["work", "two classes", "ten classes"], rows)


def sharing(args):
    rows, repeats = [], 1 if args.quick else 5
    for name in ("spambase", "pendigits"):
        model, X, y, queries = prepare(name, args, 200_000)
        double = clone(model).set_params(n_jobs=2).fit(X, y)
        for method in ("predict_interval", "predict_uncertainty"):
            pair = [partial(getattr(m, method), queries) for m in (model, double)]
            np.testing.assert_array_equal(*(work() for work in pair))
            speedup = time_ratio(*pair, repeats)
            rows.append([f"{method}, {name}: one job / two jobs", f"{speedup:.2f}"])
    model, X, y, _ = prepare("spambase", args)
    pair = (
        partial(compare_measures, model, X, y, measures=m) for m in (MEASURES, "TP")
    )
    cost = time_ratio(*pair, repeats)
    rows.append(["compare_measures, spambase: eight measures / one", f"{cost:.2f}"])
    write_table(args, "sharing", ["times compared", "ratio"], rows)


def solve_row(probas, likelihoods, objective):
    """The least ``objective`` of a distribution in one row's set, by SLSQP."""
    n = len(likelihoods)
    return minimize(
        lambda w: objective((w * likelihoods) @ probas / (w @ likelihoods)),
        np.full(n, 1 / n),
        method="SLSQP",
        bounds=[(0.5 / n, 2 / n)] * n,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    ).fun


def slsqp_interval(probas, likelihoods):
    classes = range(1, 2) if probas.shape[1] == 2 else range(probas.shape[1])
    return [
        [
            s * solve_row(probas, likelihoods, lambda q, k=k, s=s: s * q[k])
            for s in (1, -1)
        ]
        for k in classes
    ]


def slsqp_entropy(probas, likelihoods):
    return -solve_row(probas, likelihoods, lambda q: -entr(q).sum() / np.log(2))


def solver(args):
    rows = []
    for name in ("spambase", "pendigits"):
        model, _, _, queries = prepare(name, args, 5000)
        sample = queries[: 2 if args.quick else 20]
        members = model._leaf_probas[model._members(sample)]
        entropy = partial(model.predict_uncertainty, measure="upper_entropy")
        for title, ours, theirs in [
            ("intervals", model.predict_interval, slsqp_interval),
            ("upper entropy", entropy, slsqp_entropy),
        ]:
            start = perf_counter()
            solved = np.array([theirs(p, model.likelihoods_) for p in members])
            slow = (perf_counter() - start) / len(sample)
            fast = seconds(partial(ours, queries)) / len(queries)
            exact = ours(sample)
            gap = np.abs(
                solved - (exact if exact.ndim == 1 else exact[:, -solved.shape[1] :])
            )
            figures = f"{slow * 1e3:.0f}", f"{fast * 1e3:.3f}", f"{slow / fast:.0f}"
            rows.append([f"{title}, {name}", *figures, f"{gap.max():.0e}"])
    header = [
        "work",
        "SLSQP, ms a row",
        "ours, ms a row",
        "ratio",
        "largest difference",
    ]
    write_table(args, "solver", header, rows)


def memory(args):
    model, X, y, queries = prepare("pendigits", args, 1_000_000)
    frozen = FrozenEstimator(model)
    weigher = CredalEnsembleClassifier(FrozenEstimator(model.estimator_))
    labels = model.predict(queries)
    jobs = {
        "predict_proba": model.predict_proba,
        "predict_interval": model.predict_interval,
        "predict_uncertainty": model.predict_uncertainty,
        "predict_set": model.predict_set,
        "predict_credal": model.predict_credal,
        "predict_proba with novelty": clone(model)
        .set_params(novelty=0.01)
        .fit(X, y)
        .predict_proba,
        "SelectiveClassifier.predict": SelectiveClassifier(frozen, threshold=0.3)
        .fit(X, y)
        .predict,
        "ErrorScorer.transform": ErrorScorer(frozen).fit(X, y).transform,
        "the likelihoods in fit": partial(weigher.fit, y=labels),
    }
    rows = []
    for title, method in tqdm(jobs.items(), desc="memory"):
        default = extra_megabytes(partial(method, queries))
        with config_context(working_memory=16):
            lowered = extra_megabytes(partial(method, queries))
        rows.append([title, f"{default:.0f}", f"{lowered:.0f}"])
    write_table(args, "memory", ["work", "MB", "MB with `working_memory=16`"], rows)


def growth_costs(n_rows, n_trees, n_classes):
    """Seconds and megabytes of each kind of work, on simulated data."""
    X, y = make_classification(
        2000 + n_rows, 20, n_informative=12, n_classes=n_classes, random_state=0
    )
    plain = RandomForestClassifier(n_trees, random_state=0).fit(X[:2000], y[:2000])
    model = CredalEnsembleClassifier(FrozenEstimator(plain)).fit(X[:2000], y[:2000])
    jobs = {
        "plain predict_proba": plain.predict_proba,
        "predict_interval": model.predict_interval,
        "total_predictive": model.predict_uncertainty,
        "upper_entropy": partial(model.predict_uncertainty, measure="TA"),
    }
    works = {title: partial(method, X[2000:]) for title, method in jobs.items()}
    return {
        title: (min(seconds(work), seconds(work)), extra_megabytes(work))
        for title, work in works.items()
    }


def growth(args):
    base = {"n_rows": 500 if args.quick else 10_000, "n_trees": 50, "n_classes": 5}
    sizes = [base, *(base | {name: 10 * size} for name, size in base.items())]
    first, *larger = (growth_costs(**size) for size in tqdm(sizes, desc="growth"))
    rows = [
        [
            title,
            f"{time:.2f} s, {megabytes:.0f} MB",
            *(f"× {c[title][0] / time:.1f}, {c[title][1]:.0f} MB" for c in larger),
        ]
        for title, (time, megabytes) in first.items()
    ]
    header = ["work", "base", "10 × rows", "10 × trees", "10 × classes"]
    write_table(args, "growth", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run(
            __doc__,
            ratios=ratios,
            sharing=sharing,
            solver=solver,
            memory=memory,
            growth=growth,
        )
