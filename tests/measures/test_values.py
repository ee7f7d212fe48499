import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

from credal_sklearn import measures
from credal_sklearn.measures import _entropy as _max_entropy
from credal_sklearn.measures._registry import get_measure
from credal_sklearn.sets import EnsembleCredalSet, ProbabilityIntervals
from tests import reference

ALL = [
    name
    for name in measures.__all__
    if name.lower() not in ("decompose", "decomposition")
]


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", reference.KINDS)
def test_against_the_definitions(kind, n_classes, zeros):
    credal, points = reference.random_sets(kind, n_classes, zeros, n_rows=8)
    dominance, total, aleatoric = np.array([reference.predictive(p) for p in points]).T
    hartley = [reference.hartley(p) for p in points]
    for measure, expected in [
        (measures.dominance, dominance),
        (measures.total_predictive, total),
        (measures.aleatoric_predictive, aleatoric),
        (measures.epistemic_predictive, total - aleatoric),
        (measures.generalized_hartley, hartley),
    ]:
        assert_allclose(measure(credal), expected, rtol=1e-10, atol=1e-10)

    most = [reference.upper_entropy(p) for p in points[:4]]
    assert_allclose(measures.upper_entropy(credal)[:4], most, rtol=0, atol=1e-6)
    excess = measures.lower_entropy(credal) - [
        reference.lower_entropy(p) for p in points
    ]
    assert excess.min() > -1e-9
    is_exact = n_classes <= 3 or kind == "intervals"
    assert (excess.max() if is_exact else np.median(excess)) < 1e-9

    for name in ("predictive", "hartley", "entropy"):
        parts = measures.decompose(credal, name)
        assert_allclose(parts.total, parts.aleatoric + parts.epistemic, atol=1e-6)


@pytest.mark.parametrize("delta", [2, 20, np.inf])
@pytest.mark.parametrize("zeros", [False, True])
def test_upper_entropy_closes_the_gap_on_large_sets(delta, zeros, rng):
    tilt = rng.dirichlet(np.full(10, 0.8), (60, 1))
    probas = reference.random_probas(rng, (60, 50, 10), zeros) * tilt
    credal = EnsembleCredalSet(probas / probas.sum(axis=2, keepdims=True), delta=delta)
    points = _max_entropy.max_entropy_point(credal)
    # Gibbs' inequality: no entropy in the set exceeds its cross-entropy to any point.
    bound = credal.upper_expectation(-np.log2(points.clip(1e-30)))
    assert_allclose(measures.upper_entropy(credal), bound, rtol=0, atol=1e-6)
    for f in rng.normal(size=(20, 10)):
        assert (points @ f >= credal.lower_expectation(f) - 1e-9).all()


def test_upper_entropy_warns_when_it_stops_short(monkeypatch):
    monkeypatch.setattr(_max_entropy, "_MAX_ROUNDS", 1)
    with pytest.warns(RuntimeWarning, match="did not reach a gap"):
        measures.upper_entropy(reference.random_sets("hull", 4)[0])


def test_lower_entropy_is_not_greedy():
    credal = ProbabilityIntervals([[0, 0, 0]], [[0.2, 0.5, 0.5]])
    assert_allclose(measures.lower_entropy(credal), 1)


def test_lower_entropy_of_intervals_with_too_many_vertices():
    credal = ProbabilityIntervals(np.zeros((1, 30)), np.full((1, 30), 0.25))
    assert_allclose(measures.lower_entropy(credal), 2)


@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_certainty_and_ignorance(n_classes):
    certain, bits = np.eye(n_classes)[0], np.log2(n_classes)
    ones = np.ones(n_classes)
    intervals = ProbabilityIntervals([certain, 0 * ones], [certain, ones])
    members = [[certain] * n_classes, np.eye(n_classes)]
    for credal in (intervals, EnsembleCredalSet(members, delta=np.inf)):
        assert_array_equal(measures.dominance(credal), [np.inf, 0])
        for kind, most in (("predictive", 1), ("hartley", bits), ("entropy", bits)):
            expected = [[0, most], [0, 0], [0, most]]
            assert_allclose(measures.decompose(credal, kind), expected, atol=1e-9)


def test_baselines():
    point = [[0.2, 0.5, 0.3]]
    credal = ProbabilityIntervals(np.zeros((1, 3)), np.ones((1, 3)), center=point)
    assert_allclose(measures.least_confidence(credal), 0.5)
    assert_allclose(measures.margin(credal), 0.8)
    assert_allclose(measures.entropy(credal), entropy(point[0], base=2))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("kind", ["delta=2", "intervals", "widened"])
def test_a_row_alone_is_measured_as_in_its_batch(name, kind):
    measure = getattr(measures, name)
    together = measure(reference.random_sets(kind, 4)[0])
    alone = [measure(row)[0] for row in reference.random_sets(kind, 4)[0]]
    assert_array_equal(together, alone)


def test_measures_share_their_work_but_not_their_results():
    class Counting(reference.Hull):
        calls = 0

        def minimizer(self, f):
            self.calls += 1
            return super().minimizer(f)

    credal = Counting(reference.random_sets("hull", 3)[1])
    measures.total_predictive(credal)[:] = -1
    measures.aleatoric_predictive(credal)
    before = credal.calls
    assert measures.epistemic_predictive(credal).min() > 0
    assert credal.calls == before


@pytest.mark.parametrize("name", ["EH", "AD"])
def test_hartley_refuses_many_classes(name):
    credal = ProbabilityIntervals(np.zeros((1, 40)), np.ones((1, 40)))
    with pytest.raises(ValueError, match="at most 12 classes.*epistemic_predictive"):
        get_measure(name)(credal)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("total", "measure.* must be one of 'total_predictive'.*'TP'"),
        (None, "must be one of"),
        ("dominance", "dominance falls"),
        (measures.dominance, "dominance falls"),
        (lambda credal: credal.lower, "one number a row"),
        (lambda credal: [np.nan], "returned NaN"),
    ],
)
def test_bad_measures_are_named(measure, message):
    with pytest.raises(ValueError, match=message):
        get_measure(measure)(ProbabilityIntervals.from_binary(0, 1))


@pytest.mark.parametrize("name", ALL)
def test_an_array_is_not_a_set(name):
    with pytest.raises(TypeError, match="must be a CredalSet"):
        getattr(measures, name)(np.full((2, 2), 0.5))
