"""Settings for the tests and for the examples in the docstrings."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def seed_unseeded_estimators():
    np.random.seed(0)  # noqa: NPY002 (scikit-learn draws from the global generator)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
