"""Settings for the tests and for the examples in the docstrings."""

import gc

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

from credal_sklearn import warm_up

matplotlib.use("agg")
# The imported libraries and the collected tests are many objects that never die, and
# which the garbage collector would walk through again and again.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Compile once, while the workers collect, so that all take the compiled path."""
    if session.config.getoption("numprocesses", None):
        warm_up()


@pytest.fixture(autouse=True)
def seed_unseeded_estimators():
    np.random.seed(0)  # noqa: NPY002 (scikit-learn draws from the global generator)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
