"""Numba is optional, and leaves no trace in a model. Each test has a new process."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone

import credal_sklearn
from tests.models import TREE_MODELS, for_each, outputs

ROOT = Path(credal_sklearn.__file__).parents[1]
START = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from sklearn.ensemble import RandomForestClassifier
from credal_sklearn import CredalRandomForestClassifier, warm_up
from credal_sklearn._compiled import kernels
from credal_sklearn.ensemble._walk import find_leaves

assert not sys.modules.get("numba"), "The import has loaded Numba."
X = [[0], [1]]
forest = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 1])

def walks_compiled():
    with ThreadPoolExecutor(3) as pool:  # The first calls come all at once.
        for leaves in pool.map(find_leaves, [forest] * 3, [X] * 3):
            assert leaves.tolist() == [[0], [1]]
    return "credal_sklearn._compiled.trees" in sys.modules and bool(kernels("trees"))
"""


def run(code, **variables):
    """What the code says on the standard error stream, with warnings as errors."""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        cwd=ROOT,
        env=os.environ | {"CREDAL_SKLEARN_NUMBA": "1"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_without_numba():
    code = "assert not walks_compiled() and not warm_up()"
    assert run(f"import sys; sys.modules['numba'] = None\n{START}{code}") == ""


@pytest.mark.usefixtures("compiled")
def test_a_warm_cache_serves_the_first_row_unless_the_switch_keeps_numba_out():
    code = """
assert not walks_compiled() and not warm_up()
assert "numba" not in sys.modules
del os.environ["CREDAL_SKLEARN_NUMBA"]
assert walks_compiled()
assert threading.active_count() == 1
"""
    assert run(START + code, CREDAL_SKLEARN_NUMBA="0") == ""


def test_small_work_never_imports_the_compiler_and_a_broken_one_is_no_crash(tmp_path):
    llvmlite = Path(pytest.importorskip("llvmlite").__file__).parent
    libraries = shutil.ignore_patterns("*.so", "*.dylib", "*.dll", "tests")
    shutil.copytree(llvmlite, tmp_path / "llvmlite", ignore=libraries)
    code = """
rows = [[0], [1], [2]] * 4
model = CredalRandomForestClassifier(5, novelty=0.1).fit(rows, [0, 1, 2] * 4)
model.predict_interval(rows), model.predict_uncertainty(rows)
assert not walks_compiled() and "llvmlite" not in sys.modules
assert not kernels("bounds", 10**9, 100)
assert not warm_up() and not walks_compiled()
"""
    folders = dict.fromkeys(["PYTHONPATH", "NUMBA_CACHE_DIR"], str(tmp_path))
    assert run(START + code, **folders).count("Numba is broken") == 1


@for_each(TREE_MODELS)
def test_a_pickle_holds_nothing_compiled_or_packed(model, data, on_both_paths):
    def store():
        fitted = clone(model).fit(*data[:2])
        before = len(pickle.dumps(fitted))
        outputs(fitted, data[2])
        assert len(stored := pickle.dumps(fitted)) == before
        assert b"numba" not in stored
        assert b"_compiled" not in stored
        return before

    compiled, plain = on_both_paths(store)
    assert compiled == plain


def test_the_cache_tells_numbas_settings_apart(compiled, monkeypatch):
    from numba import config

    from credal_sklearn._compiled import jit

    usual = jit.target()
    monkeypatch.setattr(config, "OPT", type(config.OPT)(0))
    assert jit.target() != usual


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_a_thread_that_is_compiling():
    code = """
import os, signal, threading, time
from credal_sklearn._compiled import choice

def compile_slowly():
    with choice._lock:
        started.set()
        time.sleep(0.3)

started = threading.Event()
threading.Thread(target=compile_slowly).start()
started.wait()
if not os.fork():
    signal.alarm(5)
    with choice._lock:
        os._exit(0)
raise SystemExit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
