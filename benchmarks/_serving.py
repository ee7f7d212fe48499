"""Time for one row, and for the first call in a new process."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from credal_sklearn import CredalStackingClassifier, SelectiveClassifier

from ._harness import ROOT, write_table
from ._timing import CASES, PATHS, best_times, on_path, prepare_all, seconds

TIMED = """
import time, joblib, credal_sklearn
{setup}
start = time.process_time()
{work}
print(time.process_time() - start)
"""


@cache
def onnx_proba(case):
    """The plain forest's ``predict_proba`` in ONNX Runtime, on one thread."""
    example = case.X[:1].astype(np.float32)
    graph = to_onnx(case.plain, example, options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def predict(X):
        return runtime.run(["probabilities"], {"X": X.astype(np.float32)})[0]

    rows = case.X_test[:100]
    np.testing.assert_allclose(predict(rows), case.plain.predict_proba(rows), atol=0.03)
    return predict


def compare(method, plain, inputs, turns):
    """The time of a call of each, on the same inputs."""
    works = {m: lambda m=m: list(map(m, inputs)) for m in (method, plain)}
    seconds(works[method])  # This packs the trees.
    return [time / len(inputs) for time in best_times(works, turns).values()]


def one_row_times(case, turns):
    """By title, the time of a call and of the plain forest's on the same input."""
    frame = pd.DataFrame(case.X).add_prefix("x")
    named = clone(case.model).fit(frame, case.y)
    selective = SelectiveClassifier(FrozenEstimator(named), threshold=0.3)
    rows = case.X_test[:20]
    arrays = [row[None] for row in rows]
    frames = [pd.DataFrame(row, columns=frame.columns) for row in arrays]
    kinds = {
        "an array": (case.selective, case.plain, arrays),
        "a DataFrame": (selective.fit(frame, case.y), named.estimator_, frames),
    }

    times = {}
    for path in PATHS:
        for kind, (model, plain, inputs) in kinds.items():
            with on_path(path):
                found = compare(model.decide, plain.predict_proba, inputs, turns)
            times[f"`decide`, {kind}, {path}"] = found
    peer = compare(onnx_proba(case), case.plain.predict_proba, arrays, turns)
    return times | {"ONNX Runtime, plain forest": peer}


def readme_times(turns):
    """The same for the README's model, on its data."""
    times = {}
    for kind, as_frame in ("an array", False), ("a DataFrame", True):
        digits = load_digits(return_X_y=True, as_frame=as_frame)
        X, X_new, y, _ = train_test_split(*digits, random_state=0)
        stack = CredalStackingClassifier()
        model = SelectiveClassifier(stack, risk=0.02, random_state=0).fit(X, y)
        plain = RandomForestClassifier(random_state=0).fit(X, y)
        inputs = [X_new[row : row + 1] for row in range(20)]
        for path in PATHS:
            with on_path(path):
                found = compare(model.decide, plain.predict_proba, inputs, turns)
            times[f"`decide`, {kind}, {path}"] = found
    return times


def one_row(args):
    turns = 1 if args.quick else 15
    found = [one_row_times(case, turns) for case in prepare_all(args)]
    found.append(readme_times(turns))

    def cell(time, plain):
        return f"{time / plain:.3f} ({1e3 * time:.2f} ms)"

    rows = [
        [title, *(cell(*t[title]) if title in t else "" for t in found)]
        for title in found[0]
    ]
    write_table(args, "one_row", ["one row", *CASES, "a stack"], rows)


def in_new_process(path, cache, setup, work):
    """The seconds that some code takes, after the imports and its own setup."""
    with on_path(path):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(cache), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", TIMED.format(setup=setup, work=work)]
    output = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    return float(output.split()[-1])


def first_call(args):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    with TemporaryDirectory() as folder:
        jobs, timed = {}, partial(in_new_process, cache=Path(folder, "cache"))
        for title, case in zip(CASES, prepare_all(args), strict=True):
            stored = str(Path(folder, title))
            joblib.dump((case.selective, case.X_test[:5]), stored)
            setup = f"model, rows = joblib.load({stored!r})"
            jobs[f"first `decide`, {title}"] = setup, "model.decide(rows)"
        jobs["the README's example"] = "", readme.split("```python")[1].split("```")[0]

        def row(title, path):
            turns = range(1 if args.quick else 3)
            times = (
                min(timed(path, setup=setup, work=work) for _ in turns)
                for setup, work in jobs.values()
            )
            return [title, *map("{:.3g}".format, times)]

        rows = [row("without Numba", "NumPy"), row("Numba, no cache", "Numba")]
        wait = timed("Numba", setup="", work="credal_sklearn.warm_up()")
        rows.append(row(f"Numba, from the cache of a {wait:.0f} s `warm_up`", "Numba"))
    write_table(args, "first_call", ["seconds", *jobs], rows)
