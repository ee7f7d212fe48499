"""The stacked classifier as the rows grow in number, and what it costs."""

import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from credal_sklearn import CredalStackingClassifier

from ._data import DATA_SETS, load
from ._harness import run, run_all, split, write_table
from ._timing import require_numba, seconds
from .stacking_models import CACHE_OPTION, OURS, PLAIN, judge, make_model, trial


def generate(n_rows, noise, seed=0):
    """Twelve numbers and six categorical columns, which act in pairs."""
    rng, levels = np.random.default_rng(seed), [3, 5, 8, 20, 50, 500]
    effects = [rng.normal(size=size) for size in levels]
    pairs = rng.normal(size=(5, 8))
    x = rng.normal(size=(12, n_rows))
    odds = [1 / (3 + np.arange(size)) for size in levels]
    c = [rng.choice(len(p), n_rows, p=p / p.sum()) for p in odds]
    logits = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] > 0.5) * x[4] + 0.3 * x[5]
    logits += (
        effects[0][c[0]] * x[6] + effects[3][c[3]] * (x[7] > 0) + pairs[c[1], c[2]]
    )
    logits += 0.7 * (effects[4][c[4]] + effects[5][c[5]])
    y = rng.random(n_rows) < expit((logits - np.median(logits)) / noise)
    x[4] = np.exp(x[4])
    X = pd.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    X = X.assign(**{f"c{j}": pd.Categorical(codes) for j, codes in enumerate(c)})
    return X, y.astype(int)


def large(args):
    rows, models = [], [OURS, "CatBoost", "LightGBM", PLAIN]
    cache = None if args.quick else args.cache
    for noise in 0.5, 0.01:
        X, y = generate(1000 if args.quick else 72_000, noise, seed=1)
        tasks = [(cache, f"generated {noise}", model, X, y, 0) for model in models]
        ours, *others = (judge(*result) for result in run_all(args, trial, tasks))
        aurcs = ours[0], ours[3], *(figures[0] for figures in others)
        rows.append([noise, *(f"{100 * aurc:.3f}" for aurc in aurcs)])
    header = ["noise", OURS, "by its confidence", *models[1:]]
    write_table(args, "stacking_large", header, rows)


def narrowing(args):
    X, y = generate(9000, 0.5)
    rows = []
    for n_rows in [100, 400] if args.quick else [100, 400, 1600, 6400]:
        model = CredalStackingClassifier(random_state=0).fit(X[:n_rows], y[:n_rows])
        rows.append(
            [n_rows, f"{np.diff(model.predict_interval(X[-2000:])).mean():.3f}"]
        )
    write_table(args, "stacking_widths", ["rows", "mean width"], rows)


def cpu_seconds(function, *args):
    with threadpool_limits(1):
        return seconds(partial(function, *args))


def start_up(model):
    """Compile and import, which a process does once."""
    require_numba()
    X, y = generate(200, 0.5)
    make_model(model, X, y, 0).fit(X, y).predict_proba(pd.concat([X] * 25))


def costs(model, X, y, X_test):
    """The seconds of fit and of predict_proba."""
    model = make_model(model, X, y, 0)
    fit = cpu_seconds(model.fit, X, y)
    return fit, min(cpu_seconds(model.predict_proba, X_test) for _ in range(3))


def cost(args):
    start_up(OURS)
    rows = {}
    for name in ["parkinsons", "vertebral"] if args.quick else DATA_SETS:
        X, X_test, y, _ = split(*load(name, args.data_dir), 0)
        X_test = np.resize(X_test, (5000, X.shape[1]))
        ours, plain = np.array([costs(m, X, y, X_test) for m in (OURS, PLAIN)])
        rows[name] = ours[0], *(ours / plain)
    rows["**median**"] = np.median(list(rows.values()), axis=0)
    table = [[name, *(f"{r:.1f}" for r in ratios)] for name, ratios in rows.items()]
    header = ["data", "fit, s", "fit, in forests", "predict 5,000 rows, in forests"]
    write_table(args, "stacking_cost", header, table)


def measure_fit(model, n_rows):
    """Seconds to fit and to predict, and the MiB that fitting adds to the peak."""
    start_up(model)
    X, y = generate(n_rows + 5000, 0.5)
    fitted = make_model(model, X, y, 0)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # In KiB, on Linux.
    fit = cpu_seconds(fitted.fit, X[:n_rows], y[:n_rows])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call = min(cpu_seconds(fitted.predict_proba, X[-5000:]) for _ in range(3))
    return fit, call, (peak - before) / 1024


def growth(args):
    rows = []
    for model in OURS, PLAIN:
        figures = []
        for n_rows in (300, 600) if args.quick else (10_000, 100_000):
            # A process that is spawned, or forked from this one, inherits its peak.
            with ProcessPoolExecutor(1, get_context("forkserver")) as process:
                figures.append(process.submit(measure_fit, model, n_rows).result())
        small, big = np.array(figures)
        cells = (
            f"{a:.3g} → {b:.3g} (×{b / a:.1f})" for a, b in zip(small, big, strict=True)
        )
        rows.append([model, *cells])
    header = ["10,000 → 100,000 rows", "fit, s", "predict 5,000 rows, s", "fit, MiB"]
    write_table(args, "stacking_growth", header, rows)


if __name__ == "__main__":
    run(
        __doc__,
        CACHE_OPTION,
        large=large,
        narrowing=narrowing,
        cost=cost,
        growth=growth,
    )
