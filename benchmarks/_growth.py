"""How costs grow with the trees, the classes and the columns, on simulated data."""

import pickle
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    PossibilisticLogisticRegression,
    SelectiveClassifier,
)
from credal_sklearn.possibility import GridPossibility

from ._harness import write_table
from ._timing import PATHS, best_times, bind, seconds, traced_megabytes


def simulate(n_classes, n_train, n_test, n_features=20):
    """Training rows, their labels, and new rows."""
    X, y = make_classification(
        n_train + n_test,
        n_features,
        n_informative=12,
        n_classes=n_classes,
        random_state=0,
    )
    return X[:n_train], y[:n_train], X[n_train:]


def credal_forest(X, y, n_trees=100, **options):
    plain = RandomForestClassifier(n_trees, random_state=0).fit(X, y)
    return plain, CredalEnsembleClassifier(FrozenEstimator(plain), **options).fit(X, y)


def growth_times(n_classes, n_trees, args):
    X, y, rows = simulate(n_classes, *((500, 100) if args.quick else (3000, 3000)))
    plain, model = credal_forest(X, y, n_trees)
    selective = SelectiveClassifier(FrozenEstimator(model), threshold=0.3).fit(X, y)
    measure = model.predict_uncertainty
    methods = {
        "plain `predict_proba`": plain.predict_proba,
        "`predict_interval`": model.predict_interval,
        "`total_predictive`": measure,
        "`aleatoric_predictive`": partial(measure, measure="AP"),
        "`epistemic_predictive`": partial(measure, measure="EP"),
        "`predict_set`": model.predict_set,
        "`SelectiveClassifier.predict`": selective.predict,
    }
    works = {}
    for title, method in methods.items():
        method(rows[:1])  # This packs the trees.
        works |= {(title, path): bind(path, method, rows) for path in PATHS}
    return best_times(works, 1 if args.quick else 3)


def growth(args):
    sizes = tqdm([(10, 100), (100, 100), (10, 10)], desc="growth")
    base, classes, few_trees = (growth_times(*size, args) for size in sizes)
    pairs = {"10 to 100 classes": (base, classes), "10 to 100 trees": (few_trees, base)}
    columns = {
        f"{change}, {path}": {
            title: f"× {after[title, path] / before[title, path]:.1f}"
            for title, _ in base
        }
        for change, (before, after) in pairs.items()
        for path in PATHS
    }
    titles = dict.fromkeys(title for title, _ in base)
    rows = [[title, *(c[title] for c in columns.values())] for title in titles]
    write_table(args, "growth", ["work", *columns], rows)


def simulate_text(n_classes, n_train, n_test, n_words=20_000, length=60):
    """Counts of words under Zipf's law; a tenth follow the class's own ranking."""
    rng, n_rows = np.random.default_rng(0), n_train + n_test
    y, odds = rng.integers(n_classes, size=n_rows), 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, (n_rows, length), p=odds / odds.sum())
    rankings = np.array([rng.permutation(n_words) for _ in range(n_classes)])
    words = np.where(rng.random(words.shape) < 0.1, rankings[y[:, None], words], words)
    cells = np.arange(n_rows).repeat(length), words.ravel()
    X = sparse.csr_matrix((np.ones(words.size), cells), shape=(n_rows, n_words))
    return X[:n_train], y[:n_train], X[n_train:]


def wide_costs(X, y, rows, n_trees):
    """The costs with novelty, over those of the plain forest."""
    plain = RandomForestClassifier(n_trees, random_state=0)
    model = CredalRandomForestClassifier(n_trees, novelty=0.01, random_state=0)
    model.fit(X[:100], y[:100])  # What a first fit loads is not its memory.
    peaks = [traced_megabytes(partial(m.fit, X, y))[2] for m in (model, plain)]
    sizes = [len(pickle.dumps(m)) / 1e6 for m in (model, plain)]
    # scikit-learn allocates its trees where they are not traced.
    peaks = [peak + sizes[1] for peak in peaks]
    works = {path: bind(path, model.predict_proba, rows) for path in PATHS}
    times = best_times(works | {"plain": partial(plain.predict_proba, rows)}, 3)
    return [
        *(f"{a / b:.1f} ({a:.0f} MB)" for a, b in (peaks, sizes)),
        *(f"{times[path] / times['plain']:.1f}" for path in PATHS),
    ]


def wide(args):
    shrink = 10 if args.quick else 1
    dense = simulate(2, 3000 // shrink, 5000 // shrink, n_features=300)
    rows = [
        [
            f"sparse, 30,000 × 20,000, 10 trees, {n} classes",
            *wide_costs(*simulate_text(n, 30_000 // shrink, 5000 // shrink), 10),
        ]
        for n in (2, 20)
    ]
    rows.append(["dense, 3,000 × 300, 100 trees", *wide_costs(*dense, 100)])
    header = ["data", "peak in `fit`", "model", *(f"prediction, {p}" for p in PATHS)]
    write_table(args, "wide", header, rows)


def slow_works(shrink):
    """Titles, calls, and how many rows each call scores."""
    for n_classes, n_rows in (10, 1000), (100, 50):
        X, y, rows = simulate(n_classes, 3000 // shrink, n_rows // shrink)
        for kind in "calibrated", "prior":
            measure = credal_forest(X, y, credal_set=kind)[1].predict_uncertainty
            title = f'`lower_entropy`, `"{kind}"`, {n_classes} classes: a row'
            yield title, partial(measure, rows, "AL"), len(rows)
    X, y, rows = simulate(300, 3000 // shrink, 1)
    measure = credal_forest(X, y, credal_set="prior")[1].predict_uncertainty
    for path in PATHS:
        title = f'`epistemic_predictive`, `"prior"`, 300 classes, {path}: one row'
        bind(path, measure, rows, "EP")()
        yield title, bind(path, measure, rows, "EP"), 1

    X, y, rows = simulate(2, 3000 // shrink, 20)
    model = PossibilisticLogisticRegression(method="profile").fit(X, y)
    title = '`method="profile"`, 3,000 × 20, 2 classes: a row'
    yield title, partial(model.predict_interval, rows), len(rows)

    for n_points in 2000, 10_000:
        points = np.linspace(-5, 5, n_points // shrink)
        grid = GridPossibility(points, np.exp(-(points**2) / 2))
        title = f"`GridPossibility.mean_of(2)`, {n_points:,} points"
        yield title, partial(grid.mean_of, 2), 1

    X, y, rows = simulate(100, 3000 // shrink, 100 // shrink)
    for model in LogisticRegression(max_iter=1000), PossibilisticLogisticRegression():
        title = f"`{type(model).__name__}.fit`, 3,000 × 20, 100 classes"
        yield title, partial(model.fit, X, y), 1
    title = "its `predict_interval`: a row"
    yield title, partial(model.predict_interval, rows), len(rows)


def inherent(args):
    works = tqdm(slow_works(5 if args.quick else 1), desc="inherent")
    rows = [[title, f"{1e3 * seconds(work) / n:,.1f}"] for title, work, n in works]
    write_table(args, "inherent", ["work", "ms"], rows)
