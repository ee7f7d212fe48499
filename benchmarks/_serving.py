"""Time for one row, and for the first call in a new process."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from credal_sklearn import SelectiveClassifier

from ._harness import ROOT, write_table
from ._timing import CASES, PATHS, best_times, on_path, prepare_all, seconds

FIRST_CALL = """
import sys, time, joblib
model, row = joblib.load(sys.argv[1])
start = time.process_time()
model.decide(row)
print(time.process_time() - start)
"""


def onnx_proba(case):
    """The plain forest's ``predict_proba`` in ONNX Runtime, on one thread."""
    if not hasattr(case, "session"):
        example = case.X[:1].astype(np.float32)
        graph = to_onnx(case.plain, example, options={"zipmap": False})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        case.session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def predict(X):
        return case.session.run(["probabilities"], {"X": X.astype(np.float32)})[0]

    rows = case.X_test[:100]
    np.testing.assert_allclose(predict(rows), case.plain.predict_proba(rows), atol=0.03)
    return predict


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

    def compare(method, plain, inputs):
        works = {m: lambda m=m: list(map(m, inputs)) for m in (method, plain)}
        seconds(works[method])  # This compiles it.
        return [time / len(inputs) for time in best_times(works, turns).values()]

    times = {}
    for path in PATHS:
        for kind, (model, plain, inputs) in kinds.items():
            with on_path(path):
                found = compare(model.decide, plain.predict_proba, inputs)
            times[f"`decide`, {kind}, {path}"] = found
    peer = compare(onnx_proba(case), case.plain.predict_proba, arrays)
    return times | {"ONNX Runtime, plain forest": peer}


def one_row(args):
    found = [one_row_times(c, 1 if args.quick else 5) for c in prepare_all(args)]
    cells = "{:.3f} ({:.2f} ms)".format
    rows = [
        [title, *(cells(t[title][0] / t[title][1], 1e3 * t[title][0]) for t in found)]
        for title in found[0]
    ]
    write_table(args, "one_row", ["one row", *CASES], rows)


def first_call_times(case):
    """In three new processes, which share a cache that is empty at first."""
    with TemporaryDirectory() as folder:
        stored = Path(folder) / "model.joblib"
        joblib.dump((case.selective, case.X_test[:1]), stored)
        output = partial(subprocess.check_output, cwd=ROOT, text=True)
        for path in "Numba", "Numba", "NumPy":
            with on_path(path):
                variables = os.environ | {"NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-c", FIRST_CALL, stored]
            yield f"{float(output(command, env=variables)):.2f}"


def first_call(args):
    titles = "Numba, compiling", "Numba, from its cache", "NumPy"
    rows = zip(titles, *map(first_call_times, prepare_all(args)), strict=True)
    write_table(args, "first_call", ["first `decide`, seconds", *CASES], rows)
