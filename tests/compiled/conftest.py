import pytest

from credal_sklearn import warm_up

SWITCH = "CREDAL_SKLEARN_NUMBA"


@pytest.fixture
def compiled(monkeypatch):
    """Turn the compiled code on, which work as small as a test's does not repay."""
    pytest.importorskip("numba")
    monkeypatch.setenv(SWITCH, "1")
    assert warm_up()


@pytest.fixture(params=["numba", "numpy"])
def path(request, monkeypatch):
    """Run a test with the compiled code, and without."""
    if request.param == "numba":
        request.getfixturevalue("compiled")
    monkeypatch.setenv(SWITCH, str(int(request.param == "numba")))
    return request.param


@pytest.fixture
def on_both_paths(compiled, monkeypatch):
    """A function that gives the result of some work with Numba, and without."""

    def run(work):
        results = []
        for setting in "10":
            monkeypatch.setenv(SWITCH, setting)
            results.append(work())
        return results

    return run
