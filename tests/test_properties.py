"""Invariants on random shapes, dtypes, labels and degenerate data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone

from credal_sklearn import measures
from tests.models import MODELS, assert_identical, for_each, outputs


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features, n_classes = rng.integers([12, 1, 2], [60, 9, 6])
    X = rng.normal(size=(n_rows + 15, n_features)) * 10.0 ** rng.integers(
        -2, 3, n_features
    )
    X = [X, X.round(), X[rng.integers(3, size=len(X))], 0 * X, X[:, [0] * n_features]][
        seed % 5
    ]
    X = X.astype([float, np.float32, np.int32][seed % 3])
    columns = np.r_[
        np.repeat(range(n_classes), 2), rng.integers(n_classes, size=n_rows)
    ]
    classes = [np.arange(5), np.arange(5) * -7.0, np.array(list("vwxyz"), object)][
        seed % 3
    ]
    weights = rng.exponential(size=n_rows) if seed % 2 else None
    return X[:n_rows], classes[columns[:n_rows]], weights, X[-20:]


@for_each(MODELS)
@pytest.mark.parametrize("seed", range(15))
def test_invariants(model, seed):
    X, y, weights, X_new = random_problem(seed)
    model = clone(model).fit(X, y, sample_weight=weights)
    together = outputs(model, X_new)
    assert np.isfinite(together).all()

    order = np.random.default_rng(seed).permutation(len(X_new))
    assert_identical(model, outputs(model, X_new[order]), together[order])
    assert_identical(model, outputs(model, X_new[3:4]), together[3:4])
    with config_context(working_memory=0.008):
        assert_identical(model, outputs(model, X_new), together)
    if not hasattr(model, "predict_credal"):
        return

    credal, center = model.predict_credal(X_new), model.predict_proba(X_new)
    lower, upper = np.moveaxis(model.predict_interval(X_new), 2, 0)
    assert np.diff([0 * lower, lower, center, upper, 0 * upper + 1], axis=0).min() >= 0
    assert_allclose(center.sum(axis=1), 1)
    assert model.predict_set(X_new)[np.arange(20), center.argmax(axis=1)].all()
    for kind in ("predictive", "hartley", "entropy"):
        total, aleatoric, epistemic = parts = measures.decompose(credal, kind)
        assert np.min(parts) > -1e-6
        assert_allclose(aleatoric + epistemic, total, atol=1e-6)
