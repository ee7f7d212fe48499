"""Clocks, gauges and the two forests that the timed benchmarks share."""

import os
import tracemalloc
from contextlib import contextmanager
from functools import cache, cached_property, partial
from time import process_time
from unittest.mock import patch

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
    warm_up,
)

from ._data import load
from ._harness import split

PATHS = "Numba", "NumPy"
CASES = {"2 classes": "spambase", "10 classes": "pendigits"}


def require_numba():
    """Compile everything now, so that times "with Numba" do not depend on a cache."""
    if not warm_up():
        raise SystemExit("These times are with Numba: install the extra `fast`.")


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


class Case:
    """A data set, and the models around one forest of 100 trees, made on demand."""

    def __init__(self, X, y):
        self.X, self.X_test, self.y, _ = split(X, y, seed=0)
        self.model = CredalRandomForestClassifier(random_state=0).fit(self.X, self.y)
        self.plain, self.frozen = self.model.estimator_, FrozenEstimator(self.model)

    @cached_property
    def paper(self):
        """The paper's model, which is also what 0.3.0 fitted by default."""
        return (
            clone(self.model)
            .set_params(credal_set="prior", smoothing=1)
            .fit(self.X, self.y)
        )

    @cached_property
    def wary(self):
        return clone(self.model).set_params(novelty=0.01).fit(self.X, self.y)

    @cached_property
    def selective(self):
        return SelectiveClassifier(self.frozen, threshold=0.3).fit(self.X, self.y)

    @cached_property
    def scorer(self):
        return ErrorScorer(self.frozen, random_state=0).fit(self.X, self.y)


@cache
def prepare(name, data_dir):
    return Case(*load(name, data_dir))


def prepare_all(args):
    """`prepare` for each of the `CASES`."""
    return [prepare(name, args.data_dir) for name in CASES.values()]
