"""Time and memory for many rows at once."""

import pickle
from functools import partial
from itertools import product
from time import perf_counter

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from tqdm import tqdm

from credal_sklearn import CredalEnsembleClassifier

from ._harness import write_table
from ._serving import onnx_proba
from ._timing import (
    CASES,
    PATHS,
    Case,
    best_times,
    bind,
    draw_rows,
    prepare_all,
    traced_megabytes,
)


def methods(case):
    """All that is measured on many rows, by title."""
    measure = case.model.predict_uncertainty
    return {
        "`predict_proba`": case.model.predict_proba,
        "`predict_interval`": case.model.predict_interval,
        "`predict_interval`, the paper's set": case.paper.predict_interval,
        "`total_predictive`": measure,
        "`SelectiveClassifier.predict`": case.selective.predict,
        "`epistemic_predictive`": partial(measure, measure="EP"),
        "`upper_entropy`": partial(measure, measure="TA"),
        "`predict_set`": case.model.predict_set,
        "`predict_interval` with `novelty`": case.wary.predict_interval,
        "`ErrorScorer.transform`": case.scorer.transform,
    }


def ratios_for(case, args):
    """For each path, each kind of work's time over the plain forest's."""
    rows, turns = draw_rows(case, 50_000, args), 1 if args.quick else 4
    works = {}
    for path in PATHS:
        works[path, "plain"] = partial(case.plain.predict_proba, rows)
        for title, method in methods(case).items():
            bind(path, method, rows[:1])()  # This packs the trees.
            works[path, title] = bind(path, method, rows)
    works["peer"] = partial(onnx_proba(case), rows)
    times = best_times(works, turns)
    unit = min(times[path, "plain"] for path in PATHS)
    fits = {path: bind(path, clone(case.model).fit, case.X, case.y) for path in PATHS}
    fits["plain"] = partial(clone(case.plain).fit, case.X, case.y)
    sizes = [
        len(pickle.dumps(clone(m).fit(case.X, case.y)))
        for m in (case.model, case.paper)
    ]
    fits = best_times(fits, min(turns, 3))
    return {
        path: {title: f"{times[path, title] / unit:.2f}" for title in methods(case)}
        | {"`fit`, over the plain `fit`": f"{fits[path] / fits['plain']:.2f}"}
        | {"stored size, over the paper's model's": f"{sizes[0] / sizes[1]:.2f}"}
        for path in PATHS
    }, f"{times['peer'] / unit:.2f}"


def ratios(args):
    found = [ratios_for(case, args) for case in tqdm(prepare_all(args), desc="ratios")]
    columns = [by_path[path] for path in PATHS for by_path, _ in found]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    rows.append(["ONNX Runtime, plain forest", *(peer for _, peer in found), "", ""])
    header = ["work", *(f"{path}, {case}" for path, case in product(PATHS, CASES))]
    write_table(args, "speed", header, rows)


def many_classes(args):
    cases = dict(zip(CASES, prepare_all(args), strict=True))
    cases["11 classes, 1,000 simulated rows"] = Case(
        *make_classification(1000, n_informative=12, n_classes=11, random_state=0)
    )
    cells = []
    for case in cases.values():
        rows = draw_rows(case, 50_000, args)
        calls = case.model.predict_interval, case.plain.predict_proba
        works = {call: partial(call, rows) for call in calls}
        ours, plain = best_times(works, 1 if args.quick else 5).values()
        cells.append(f"{ours / plain:.2f}")
    header = ["with Numba", *cases]
    write_table(args, "many_classes", header, [["`predict_interval`", *cells]])


def sharing(args):
    turns, columns = 1 if args.quick else 3, []
    for path, case in product(PATHS, prepare_all(args)):
        rows = draw_rows(case, 50_000, args)
        single = CredalEnsembleClassifier(FrozenEstimator(case.plain))
        models = {n: clone(single).set_params(n_jobs=n) for n in (1, 2)}
        works = {
            n_jobs: bind(path, model.fit(case.X, case.y).predict_interval, rows)
            for n_jobs, model in models.items()
        }
        np.testing.assert_array_equal(works[1](), works[2]())
        jobs = best_times(works, turns, clock=perf_counter)
        columns.append(f"{jobs[1] / jobs[2]:.2f}")
    header = ["", *(f"{path}, {case}" for path, case in product(PATHS, CASES))]
    write_table(args, "sharing", header, [["one thread's time over two's", *columns]])


def memory(args):
    case = prepare_all(args)[1]
    around = CredalEnsembleClassifier(FrozenEstimator(case.plain))
    works = methods(case) | {
        "`predict_credal`": case.model.predict_credal,
        "`fit` around a frozen forest": lambda X: around.fit(
            X, np.resize(case.y, len(X))
        ),
    }
    default = 1024
    settings = {
        "Numba, 50,000 rows": ("Numba", 50_000, default),
        "Numba, 250,000": ("Numba", 250_000, default),
        "NumPy, 50,000": ("NumPy", 50_000, default),
        "NumPy, 50,000, `working_memory=16`": ("NumPy", 50_000, 16),
    }

    def extra(method, path, n_rows, mib):
        rows = draw_rows(case, n_rows, args)
        bind(path, method, rows[:1])()
        with config_context(working_memory=mib):
            _, held, peak = traced_megabytes(bind(path, method, rows))
        return f"{peak - held:.0f}"

    rows = [
        [title, *(extra(method, *setting) for setting in settings.values())]
        for title, method in tqdm(works.items(), desc="memory")
    ]
    write_table(args, "memory", ["MB", *settings], rows)
