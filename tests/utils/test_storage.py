"""Stored models: in a new process, by each way of storing."""

import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import skops.io
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.naive_bayes import GaussianNB

from credal_sklearn import (
    CredalEnsembleClassifier,
    ErrorScorer,
    PossibilisticLogisticRegression,
    SelectiveClassifier,
)
from tests.models import FOREST, MODELS, outputs


def fitted_models(X, y):
    """Models that between them have every stored attribute, with their outputs on X."""
    models = [clone(model).fit(X, y) for model in MODELS.values()]
    promising = SelectiveClassifier(FOREST, uncertainty=ErrorScorer(), risk=0.7)
    models += [
        promising.set_params(random_state=0).fit(X, y),
        clone(MODELS["novelty"]).fit(sparse.csr_array(X), y),
        CredalEnsembleClassifier(BaggingClassifier(GaussianNB(), 2)).fit(X, y),
        PossibilisticLogisticRegression(method="profile").fit(X, y == 0),
    ]
    return [(model, outputs(model, X[:8])) for model in models], X[:8]


def check(stored):
    pairs, X = stored
    for model, expected in pairs:
        assert_allclose(outputs(model, X), expected, rtol=0, atol=1e-6)


def check_files(folder):
    folder = Path(folder)
    trusted = skops.io.get_untrusted_types(file=folder / "skops")
    others = {name for name in trusted if not name.startswith("credal_sklearn.")}
    assert others <= {
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "scipy.sparse._csr.csr_array",
    }
    check(skops.io.load(folder / "skops", trusted=trusted))
    check(pickle.loads((folder / "pickle").read_bytes()))
    check(joblib.load(folder / "joblib", mmap_mode="r"))


def test_models_open_in_a_new_process(data, tmp_path):
    stored = fitted_models(*data[:2])
    skops.io.dump(stored, tmp_path / "skops")
    joblib.dump(stored, tmp_path / "joblib")
    (tmp_path / "pickle").write_bytes(pickle.dumps(stored))
    code = "import sys, tests.utils.test_storage as t; t.check_files(sys.argv[1])"
    command = [sys.executable, "-c", code, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
