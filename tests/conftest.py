import warnings

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from credal_sklearn.ensemble import _held_out as held_out
from credal_sklearn.ensemble import _intervals as intervals
from credal_sklearn.ensemble import _walk as walk
from credal_sklearn.ensemble._any_model import intervals as second_opinion
from credal_sklearn.ensemble._stacking import boosting, kernel
from credal_sklearn.ensemble._stacking import members as trees


def read_only(*arrays):
    for array in arrays:
        array.flags.writeable = False
    return arrays


@pytest.fixture(scope="session")
def population():
    """Three noisy classes, enough of them to measure rates on."""
    return read_only(
        *make_classification(
            6000, 6, n_informative=4, n_classes=3, class_sep=1.5, random_state=0
        )
    )


@pytest.fixture(scope="session")
def data(population):
    """X and y to train on, and rows to predict."""
    X, y = population
    return X[:200], y[:200], X[200:260]


@pytest.fixture(autouse=True)
def small_second_opinion(request, monkeypatch):
    """The forest in each stack and CredalClassifierCV, but for the manual's."""
    if request.path.name != "test_docs.py":
        monkeypatch.setattr(second_opinion, "N_TREES", 10)


@pytest.fixture
def two_group_folds(monkeypatch):
    """For tests that fit many forests with groups, and do not judge their intervals."""
    monkeypatch.setattr(held_out, "_N_FOLDS", 2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def forest_calls(monkeypatch):
    """A list of the methods that are called on plain forests, as they are."""
    calls = []

    def record(name):
        method = getattr(RandomForestClassifier, name)

        def recorded(self, X, *args, **kwargs):
            calls.append(name)
            return method(self, X, *args, **kwargs)

        monkeypatch.setattr(RandomForestClassifier, name, recorded)

    def counted(*arguments):
        start = len(calls)
        found = original(*arguments)
        calls[start:] = ["apply"]  # A walk is a walk, whether or not it is compiled.
        return found

    for name in ("fit", "apply", "predict_proba"):
        record(name)
    original = walk.find_leaves_and_values
    for module in walk, intervals:
        monkeypatch.setattr(module, "find_leaves_and_values", counted)
    return calls


@pytest.fixture
def small_members(monkeypatch):
    """The stack's default members, at a size that a test can afford."""
    monkeypatch.setattr(trees, "N_TREES", 10)
    # So few bags may all hold the same row.
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    monkeypatch.setattr(boosting, "_schedule", lambda *size: (4, 0.5))
    monkeypatch.setattr(kernel, "_PENALTIES", (0.03, 1.0))
    monkeypatch.setattr(kernel, "_N_PILOT", 100)
