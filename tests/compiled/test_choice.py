"""When the compiler is waited for, and what its cache survives.

The tests work on a copy of `_compiled` with one small kernel in each module. To import
it anew is to start a new process, as far as it can tell.
"""

import importlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn import config_context

from credal_sklearn import CredalRandomForestClassifier, _compiled
from credal_sklearn._compiled import choice

numba = pytest.importorskip("numba")
KERNEL = "from .jit import kernel\n\ndouble = kernel('i8')(lambda n: 2 * n)\n"
HUGE = 10**9, 100


class Install:
    def __init__(self, root):
        self.root, self.package = root, root / "copied"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(_compiled.__file__).parent, self.package, ignore=ignore)
        for name in choice._COSTS:
            (self.package / f"{name}.py").write_text(KERNEL if name == "trees" else "")

    def start(self):
        self.stop()
        return importlib.import_module("copied")

    def stop(self):
        for name in [name for name in sys.modules if name.split(".")[0] == "copied"]:
            del sys.modules[name]

    def files(self):
        return list(self.root.rglob("trees-*.kernels"))

    def is_warm(self):
        module = self.start().kernels("trees", 1, 1)
        return module is not None and module.double(21) == 42


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("CREDAL_SKLEARN_NUMBA", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    yield (own := Install(tmp_path))
    own.stop()


def test_only_work_that_repays_it_waits_for_the_compiler(install):
    process = install.start()
    assert process.kernels("trees", 10_000, 100) is None
    assert not install.files()
    with ThreadPoolExecutor(3) as pool:
        modules = pool.map(lambda _: process.kernels("trees", *HUGE), range(3))
        assert [module.double(2) for module in modules] == [4] * 3
    assert process.kernels("trees", 1, 1)
    assert install.is_warm()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_long_call_counts_all_rows_of_a_job(n_jobs, population, monkeypatch):
    X, y = population
    model = CredalRandomForestClassifier(4, n_jobs=n_jobs).fit(X[:99], y[:99])
    asked, rows = set(), len(X) // n_jobs
    monkeypatch.delenv("CREDAL_SKLEARN_NUMBA", raising=False)
    monkeypatch.setattr(choice, "_ready", {})
    monkeypatch.setattr(choice, "_from_cache", lambda name: None)
    monkeypatch.setattr(choice, "_count_loss", lambda seconds: None)
    monkeypatch.setattr(choice, "_load", lambda name, may_compile: asked.add(name))
    monkeypatch.setitem(choice._COSTS, "trees", choice._Costs(4 * rows - 1, 1))
    with config_context(working_memory=1):
        model.predict(X[:-2])
        assert not asked
        model.predict(X)
    assert asked == {"trees"}


def test_a_slow_server_says_so_once_and_never_waits(install, caplog):
    process = install.start()
    assert not any(process.kernels("trees", 1, 100) for _ in range(100))
    assert not caplog.messages
    assert not any(process.kernels("trees", 1, 100) for _ in range(10_000))
    assert ["warm_up()" in message for message in caplog.messages] == [True]
    assert process.warm_up()
    assert process.kernels("trees", 1, 100).double(1) == 2


def test_compiled_code_is_cached_until_any_of_its_sources_changes(install):
    assert install.start().warm_up()
    written = {path: path.stat().st_mtime_ns for path in install.files()}
    assert install.is_warm()
    assert install.start().warm_up()
    assert {path: path.stat().st_mtime_ns for path in install.files()} == written
    with (install.package / "lanes.py").open("a") as file:
        file.write("\n")
    assert not install.is_warm()


def test_code_for_another_numba_is_not_used(install, monkeypatch):
    assert install.start().warm_up()
    monkeypatch.setattr(numba, "__version__", "0.0")
    assert not install.is_warm()


@pytest.mark.parametrize("damage", ["empty", "truncated", "altered"])
def test_a_damaged_file_is_ignored_and_then_replaced(damage, install):
    assert install.start().warm_up()
    (path,) = install.files()
    content = np.fromfile(path, np.uint8)
    content[len(content) // 2] ^= damage == "altered"
    content[: {"empty": 0, "truncated": -9}.get(damage)].tofile(path)
    assert not install.is_warm()
    assert install.start().warm_up()
    assert install.is_warm()


def test_a_cache_is_read_where_nothing_can_be_written(install, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(install.root / "built"))
    assert install.start().warm_up()
    served = (install.root / "built").rename(install.root / "served")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(served))
    (served / "credal_sklearn").chmod(0o555)
    assert install.is_warm()


def test_an_install_with_nowhere_to_write(install, caplog):
    # No folder can be made in the place of a file, not even by the superuser.
    for blocked in install.package / "__pycache__", install.root / "home":
        blocked.touch()
    process = install.start()
    assert process.warm_up()
    assert process.kernels("trees").double(1) == 2
    assert ["nowhere to cache" in message for message in caplog.messages] == [True]
    assert not install.files()
    (install.root / "home").unlink()
    assert install.start().warm_up()
    assert install.is_warm()
