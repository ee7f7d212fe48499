"""Clocks, gauges and the two forests that the parts of the speed benchmark share."""

import os
import tracemalloc
from contextlib import contextmanager
from functools import cache, partial
from time import process_time
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
)

from ._data import load
from ._harness import split

PATHS = "Numba", "NumPy"
CASES = {"2 classes": "spambase", "10 classes": "pendigits"}


@contextmanager
def on_path(path):
    """Take the compiled path, or the other one."""
    with patch.dict(os.environ, CREDAL_SKLEARN_NUMBA=str(int(path == "Numba"))):
        yield


def bind(path, method, *arguments, **options):
    """A call to make later, on that path."""
    return on_path(path)(partial(method, *arguments, **options))


def seconds(work, calls=1, clock=process_time):
    """The mean time of a call; by default, the processor's."""
    start = clock()
    for _ in range(calls):
        work()
    return (clock() - start) / calls


def best_times(works, turns, **options):
    """The least time of each of a dict of works, which take turns."""
    times = [[seconds(w, **options) for w in works.values()] for _ in range(turns)]
    return dict(zip(works, np.min(times, axis=0), strict=True))


def traced_megabytes(work):
    """The result, the memory that it holds, and the peak on the way."""
    tracemalloc.start()
    result = work()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, held / 1e6, peak / 1e6


def draw_rows(case, n_rows, args):
    """Test rows, drawn with replacement."""
    n_rows //= 25 if args.quick else 1
    return np.random.default_rng(0).choice(case.X_test, n_rows)


@cache
def prepare(name, data_dir):
    """A data set, and the models around one forest of 100 trees."""
    X, X_test, y, _ = split(*load(name, data_dir), seed=0)
    model = CredalRandomForestClassifier(random_state=0).fit(X, y)
    frozen = FrozenEstimator(model)
    return SimpleNamespace(
        X=X,
        y=y,
        X_test=X_test,
        model=model,
        plain=model.estimator_,
        wary=clone(model).set_params(novelty=0.01).fit(X, y),
        selective=SelectiveClassifier(frozen, threshold=0.3).fit(X, y),
        scorer=ErrorScorer(frozen, random_state=0).fit(X, y),
    )


def prepare_all(args):
    """`prepare` for each of the `CASES`."""
    return [prepare(name, args.data_dir) for name in CASES.values()]
