import pytest

SWITCH = "CREDAL_SKLEARN_NUMBA"


@pytest.fixture(params=["numba", "numpy"])
def path(request, monkeypatch):
    """Run a test with the compiled code, and without."""
    if request.param == "numba":
        pytest.importorskip("numba")
    monkeypatch.setenv(SWITCH, str(int(request.param == "numba")))
    return request.param


@pytest.fixture
def on_both_paths(monkeypatch):
    """A function that gives the result of some work with Numba, and without."""
    pytest.importorskip("numba")

    def run(work):
        results = []
        for setting in "10":
            monkeypatch.setenv(SWITCH, setting)
            results.append(work())
        return results

    return run
