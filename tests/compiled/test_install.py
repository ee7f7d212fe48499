"""Numba is optional, and leaves no trace in a model."""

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

PACKAGE = Path(credal_sklearn.__file__).parent
PREDICT = """
import sys
from concurrent.futures import ThreadPoolExecutor
from sklearn.ensemble import RandomForestClassifier
import credal_sklearn
from credal_sklearn._trees.walk import find_leaves

assert not sys.modules.get("numba"), "The import has loaded Numba."
X = [[0], [1]]
forest = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 1])
with ThreadPoolExecutor(3) as pool:  # The first calls come all at once.
    for leaves in pool.map(find_leaves, [forest] * 3, [X] * 3):
        assert leaves.tolist() == [[0], [1]]
print("compiled" if "credal_sklearn._compiled.trees" in sys.modules else "plain")
"""


def run(folder, code=PREDICT, **variables):
    inherited = {k: v for k, v in os.environ.items() if "NUMBA" not in k}
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=inherited | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def install(tmp_path):
    pytest.importorskip("numba")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=ignore)
    return tmp_path


def test_without_numba():
    code = f"import sys; sys.modules['numba'] = None\n{PREDICT}"
    assert run(PACKAGE.parent, code) == "plain\n"


def test_the_switch_keeps_numba_out():
    code = f"{PREDICT}\nassert 'numba' not in sys.modules"
    assert run(PACKAGE.parent, code, CREDAL_SKLEARN_NUMBA="0") == "plain\n"


def test_an_install_with_nowhere_to_write(install):
    # No folder can be made in the place of a file, not even by the superuser.
    blocked = install / PACKAGE.name / "_compiled" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run(install, **homes) == "compiled\n"
    assert not list(install.rglob("*.nbi"))


def test_compiled_code_is_cached_until_any_of_its_sources_changes(install):
    assert "data saved" in run(install, NUMBA_DEBUG_CACHE="1")
    assert "data saved" not in run(install, NUMBA_DEBUG_CACHE="1")
    with (install / PACKAGE.name / "_compiled" / "lanes.py").open("a") as file:
        file.write("\n")
    assert "data saved" in run(install, NUMBA_DEBUG_CACHE="1")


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
