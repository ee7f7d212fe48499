"""A Numba whose insides have changed, and cache files that others could write."""

import os
import sys

import pytest

from .test_choice import HUGE, install  # noqa: F401

compiler = pytest.importorskip("numba.core.compiler")
on_posix = pytest.mark.skipif(os.name != "posix", reason="It needs owners and modes.")


@pytest.fixture
def copy(install):  # noqa: F811
    return install


@pytest.fixture
def shared(copy, monkeypatch):
    """The file of a warm cache that lies outside the package."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(copy.root / "shared"))
    assert copy.start().warm_up()
    return copy.files()[0]


@pytest.mark.parametrize("lost", ["module", "_reduce", "_rebuild"])
def test_a_numba_that_lacks_a_private_name_is_no_crash(lost, copy, monkeypatch, caplog):
    if lost == "_rebuild":
        assert copy.start().warm_up()
    if lost == "module":
        monkeypatch.setitem(sys.modules, "numba.core.compiler_lock", None)
    else:
        monkeypatch.delattr(compiler.CompileResult, lost)
    process = copy.start()
    assert process.kernels("trees", 1, 1) is None
    assert process.kernels("trees", *HUGE) is None
    assert not process.warm_up()
    assert ["uses NumPy" in message for message in caplog.messages] == [True]


@on_posix
@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_a_file_that_others_may_write_is_not_loaded(mode, shared, copy, caplog):
    shared.chmod(mode)
    assert not copy.is_warm()
    assert "another user" in caplog.text
    umask = os.umask(0)
    try:
        assert copy.start().warm_up()
    finally:
        os.umask(umask)
    assert copy.is_warm()


@on_posix
def test_a_file_of_another_user_is_loaded_only_if_the_package_is_theirs(shared, copy):
    if os.geteuid():
        pytest.skip("Only the superuser can give a file away.")
    os.chown(shared, 4321, -1)
    assert not copy.is_warm()
    os.chown(copy.package, 4321, -1)
    assert copy.is_warm()


@on_posix
def test_a_file_is_replaced_and_never_written_through(shared, copy):
    (other := copy.root / "other").write_text("kept")
    shared.unlink()
    shared.symlink_to(other)
    assert copy.start().warm_up()
    assert other.read_text() == "kept"
    assert copy.is_warm()
    assert {path.suffix for path in shared.parent.iterdir()} == {".kernels"}
