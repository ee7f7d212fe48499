import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

from credal_sklearn.linear_model import PossibilisticLogisticRegression as Model
from credal_sklearn.linear_model import _objective
from credal_sklearn.possibility import BernoulliPossibility, laplace_approximation

VARIANTS = pytest.mark.parametrize(
    ("n_classes", "method"), [(2, "gaussian"), (2, "profile"), (4, "gaussian")]
)
SEPARABLE = np.array([[-2.0], [-1], [-0.5], [0.5], [1], [2]]), np.repeat([0, 1], 3)


def simulate(n_classes):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(80, 2))
    logits = X @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(80, n_classes))
    return X, logits.argmax(axis=1)


@estimator_checks.parametrize_with_checks([Model(), Model(method="profile")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    estimator_checks.check_dataframe_column_names_consistency("Model", Model())


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_the_map_is_logistic_regression(rng, n_classes, C):
    X, y = simulate(n_classes)
    weights = rng.random(len(y))
    ours = Model(C).fit(X, y, weights)
    # C multiplies the weights; as a parameter it is deprecated in scikit-learn 1.10.
    theirs = LogisticRegression(solver="newton-cg", tol=1e-11).fit(X, y, C * weights)
    assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=0, atol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)


def test_two_class_intervals_are_cuts_of_the_posterior():
    X, y = simulate(2)
    model = Model(0.5, alpha=0.3).fit(X, y)
    posterior = laplace_approximation(
        lambda t: log_expit((2 * y - 1) * (X @ t[:2] + t[2])).sum() - t[:2] @ t[:2],
        np.zeros(3),
    )
    assert_allclose(model.posterior_.precision, posterior.precision, atol=1e-5)
    cuts = np.array([([*x, 1] @ posterior).cut(0.3) for x in X[:5]])
    assert_allclose(model.predict_logit_interval(X[:5]), cuts, atol=1e-5)
    expected = np.stack([expit(-cuts[:, ::-1]), expit(cuts)], axis=1)
    assert_allclose(model.predict_interval(X[:5]), expected, atol=1e-5)


def test_many_class_intervals_are_cuts_of_the_full_softmax_posterior():
    X, y = simulate(3)

    def log_f(theta):
        slopes, intercepts = theta[:6].reshape(3, 2), theta[6:]
        log_proba = log_softmax(X @ slopes.T + intercepts, axis=1)
        return log_proba[np.arange(len(y)), y].sum() - np.sum(slopes**2)

    full = laplace_approximation(log_f, np.zeros(9))
    intervals = Model(0.5).fit(X, y).predict_logit_interval(X[:1])[0]
    for j, k in permutations(range(3), 2):
        contrast = np.eye(3)[j] - np.eye(3)[k]
        row = np.append(np.outer(contrast, X[0]), contrast)
        root = np.linalg.pinv(full.precision, rtol=1e-6)
        reach = np.sqrt(-2 * np.log(0.15) * row @ root @ row)
        expected = row @ full.mode + [-reach, reach]
        assert_allclose(intervals[j, k], expected, atol=1e-4)


def test_many_class_sets_hold_the_cut_and_give_exact_dominance(rng):
    X, y = simulate(4)
    model = Model().fit(X, y)
    credal, posterior = model.predict_credal(X[:6]), model.posterior_
    sphere = rng.normal(size=(2000, 9))
    sphere *= np.sqrt(-2 * np.log(0.15)) / np.linalg.norm(sphere, axis=1)[:, None]
    models = posterior.mode + sphere @ np.linalg.cholesky(posterior.variance).T
    logits = np.c_[X[:6], np.ones(6)] @ models.reshape(-1, 3, 3).mT
    proba = softmax(np.pad(logits, [(0, 0), (0, 0), (1, 0)]), axis=2)
    assert ((credal.lower <= proba) & (proba <= credal.upper)).all()

    odds = np.exp(model.predict_logit_interval(X[:6])[..., 0])
    for j, k in permutations(range(4), 2):
        assert_allclose(credal.lower_ratio(j, k), odds[:, j, k])
        assert (odds[:, j, k] > credal.lower[:, j] / credal.upper[:, k]).all()
    selected = credal[1:][[4, 0]].lower_ratio([3, 0], [1, 2])
    assert_allclose(selected, [odds[5, 3, 1], odds[1, 0, 2]])
    assert (credal.lower_ratio(0, 1, ceiling=1e-9) == 1e-9).all()
    assert_array_equal(model.predict_set(X[:6]), odds.max(axis=1) <= 1)


@pytest.mark.parametrize(("data", "C"), [(simulate(2), 1), (SEPARABLE, 100)])
def test_profile_against_a_constrained_solver(data, C):
    X, y = data
    model = Model(C, method="profile").fit(X, y)

    def log_f(t):
        margins = (2 * y - 1) * (X @ t[:-1] + t[-1])
        return log_expit(margins).sum() - t[:-1] @ t[:-1] / (2 * C)

    mode = model.posterior_.mode
    cut = optimize.NonlinearConstraint(log_f, log_f(mode) + np.log(0.15), np.inf)
    for x, interval in zip(X[:3], model.predict_logit_interval(X[:3]), strict=True):
        row = np.append(x, 1)
        low, high = (
            optimize.minimize(np.dot, mode, (r,), constraints=cut, tol=1e-10).fun
            for r in (row, -row)
        )
        assert_allclose(interval, [low, -high], atol=1e-5)


def test_profile_without_features_is_the_bernoulli_cut():
    model = Model(method="profile").fit(np.zeros((2, 1)), [0, 1], [3, 7])
    expected = BernoulliPossibility(7, 3).cut(0.15)
    assert_allclose(model.predict_interval([[0]])[0, 1], expected, atol=1e-9)


def test_only_the_profile_stays_informative_on_separable_data():
    gaussian = Model(1e8).fit(*SEPARABLE).predict_interval([[2]])
    profile = Model(1e8, method="profile").fit(*SEPARABLE).predict_interval([[2]])
    assert_allclose(gaussian[0, 1], [0, 1], atol=1e-12)
    assert 0.7 < profile[0, 1, 0] < 1


@VARIANTS
def test_collinear_features_and_units_change_nothing_under_a_weak_prior(
    n_classes, method
):
    X, y = simulate(n_classes)
    twice = np.c_[X * [1e6, 1], X, np.ones(80), np.zeros(80)]
    plain, model = (Model(1e8, method=method).fit(Z, y) for Z in (X, twice))
    expected = plain.predict_interval(X[:4])
    assert_allclose(model.predict_interval(twice[:4]), expected, atol=1e-6)
    unseen = model.predict_interval(twice[:1] + np.eye(6)[2])
    assert_allclose(unseen[0], [[0, 1]] * n_classes, atol=1e-9)


@VARIANTS
def test_same_intervals_however_the_data_arrive(rng, n_classes, method):
    X, y = simulate(n_classes)
    counts = rng.integers(3, size=80)
    model = Model(method=method).fit(X.repeat(counts, axis=0), y.repeat(counts))
    expected = model.predict_interval(X[:3])
    assert_allclose(model.predict_interval(X[2:3]), expected[2:], rtol=1e-10)
    with config_context(working_memory=1e-4):
        assert_allclose(model.predict_credal(X[:3]).upper, expected[..., 1])
    labels = pd.Series(np.array(list("abcd"))[y], dtype="category")
    for container in sparse.csr_array, sparse.csc_matrix, pd.DataFrame:
        other = Model(method=method).fit(container(X), labels, counts)
        assert_allclose(other.predict_interval(container(X[:3])), expected)
    assert other.classes_.tolist() == list("abcd")[:n_classes]


@VARIANTS
def test_alpha_applies_without_refitting(n_classes, method):
    X, y = simulate(n_classes)
    model = Model(method=method).fit(X, y).set_params(alpha=1)
    credal = model.predict_credal(X[:3])
    assert_allclose([credal.lower, credal.upper], [model.predict_proba(X[:3])] * 2)
    with pytest.raises(ValueError, match="alpha must be"):
        model.set_params(alpha=2).predict_interval(X)


@VARIANTS
def test_far_rows_have_finite_uncertainty(n_classes, method):
    model = Model(method=method).fit(*simulate(n_classes))
    for measure in "TP", "AP", "EP":
        values = model.predict_uncertainty([[1e6, 0], [-1e4, 1e4]], measure)
        assert ((values >= 0) & (values <= 1)).all()


@VARIANTS
def test_storage(n_classes, method):
    X, y = simulate(n_classes)
    model = Model(method=method).fit(X, y)
    stored = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=stored)
    assert all(name.startswith("credal_sklearn.") for name in trusted)
    for twin in pickle.loads(pickle.dumps(model)), skops.io.loads(stored, trusted):
        assert_array_equal(twin.predict_interval(X[:2]), model.predict_interval(X[:2]))


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({"C": np.inf}, *SEPARABLE, "C must be"),
        ({"alpha": 0}, *SEPARABLE, "alpha must be"),
        ({"method": "exact"}, *SEPARABLE, "'gaussian', 'profile'"),
        ({"method": "profile"}, *simulate(3), "Only binary"),
        ({}, np.eye(3), [1, 1, 1], "at least 2 classes"),
        ({}, sparse.eye(3, 2048), [0, 1, 2], "at most 4096"),
        ({}, np.ones((771, 1)), np.arange(771) // 3, "at most 256 classes"),
    ],
)
def test_a_refused_fit_changes_nothing(parameters, X, y, message):
    model = Model().fit(*SEPARABLE).set_params(**parameters)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_prior_too_weak_for_floating_point_never_narrows_the_profile():
    usual, extreme = (
        Model(C, method="profile").fit(*SEPARABLE).predict_logit_interval([[2]])[0]
        for C in (1e8, 1e40)
    )
    assert extreme[0] <= usual[0] + 1e-4 < usual[1] < extreme[1]


def test_an_unfinished_search_warns(monkeypatch):
    model = Model(1e8, method="profile").fit(*SEPARABLE)
    monkeypatch.setattr(_objective, "_MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="lower C"):
        assert_array_equal(model.predict_interval([[2]])[0, 1], [0, 1])
    with pytest.warns(ConvergenceWarning, match="most possible coefficients"):
        model.fit(*SEPARABLE)


@VARIANTS
@pytest.mark.parametrize("hold", [np.array, sparse.csr_matrix])
def test_a_feature_far_from_zero_changes_nothing(n_classes, method, hold):
    X, y = simulate(n_classes)
    near = Model(method=method).fit(X, y)
    for offset in (1e3, 1e9):
        moved = hold(X + np.array([offset, 0]))
        far = Model(method=method).fit(moved, y)
        assert_allclose(
            far.predict_interval(moved[:3]), near.predict_interval(X[:3]), atol=1e-5
        )

    # The posterior is over the coefficients of X as it was given.
    far = Model(method=method).fit(hold(X + np.array([1e3, 0])), y)
    rest = [0] * 3 * (n_classes - 2)
    cuts = [
        ([x, 1, 1, *rest] @ m.posterior_).cut(0.15) for x, m in ((0, near), (1e3, far))
    ]
    assert_allclose(*cuts, atol=1e-5)


def test_values_that_would_overflow_are_refused():
    X, y = simulate(2)
    with pytest.raises(ValueError, match="Scale the features"):
        Model().fit(X * 1e160, y)
    with pytest.raises(ValueError, match="logits overflow"):
        Model().fit(X, y).predict_interval([[1e308, 0]])
