"""Neither Numba nor a short cut changes one bit of a score."""

from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier, measures
from credal_sklearn._utils import arrays as sums
from credal_sklearn._utils.arrays import ratio
from credal_sklearn.decisions import maximality
from credal_sklearn.sets import EnsembleCredalSet, ProbabilityIntervals
from credal_sklearn.sets._intervals import arcsine_bounds
from credal_sklearn.sets._prior import ImprecisePrior
from tests.models import TREE_MODELS, for_each, outputs

SHAPES = [(2, 2), (2, 3), (3, 4), (7, 2), (8, 5), (9, 3), (33, 12), (100, 6), (300, 3)]
DELTAS = [1.01, 2, 3, 1e6]


def awkward_sets(n_members, n_classes, delta, n_rows=48):
    """A function that makes the same batch anew: with ties, zeros and sure rows."""
    rng = np.random.default_rng([n_members, n_classes])
    sharpness = rng.choice([0.05, 1, 30], size=(n_rows, 1))
    means = rng.gamma(sharpness, size=(n_rows, n_classes)) + 1e-9
    means /= means.sum(axis=1, keepdims=True)
    counts = rng.multinomial(
        rng.choice([1, 2, 40], (n_rows, n_members)), means[:, None]
    )
    probas = counts + rng.choice([0, 1], size=(n_rows, 1, 1))
    probas[0], probas[1, :, 1] = 1, probas[1, :, 0] + 0
    probas[1, :, -1] += probas[1].sum(axis=1) == 0
    likelihoods = {
        1.01: np.exp(rng.normal(size=n_members) * 10),
        2: rng.uniform(0.7, 0.8, n_members),
        3: np.ones(n_members),
    }.get(delta, rng.random(n_members))
    probas = probas / probas.sum(axis=2, keepdims=True)
    return lambda: EnsembleCredalSet(probas, likelihoods, delta)


def scores(credal):
    found = measures.dominance(credal), measures.aleatoric_predictive(credal)
    return np.column_stack([*found, maximality(credal)])


def scores_from_every_pair(credal):
    """`scores` as their definitions read, with each ratio solved in full."""
    rows, n_classes = np.arange(len(credal)), credal.n_classes
    ranked = np.argsort(-credal.center, axis=1, kind="stable")
    center = np.take_along_axis(credal.center, ranked, axis=1)

    def solve(first, second, ceiling):
        pair = (credal._table[credal._index, ranked[:, [k]]] for k in (first, second))
        return credal._prior.least_ratio(*pair, ceiling, np.full(len(rows), -1.0))

    endless = np.full(len(rows), np.inf)
    best, least_threat = np.zeros(len(rows)), endless
    for place in range(n_classes):
        degree, threat = endless, np.zeros(len(rows))
        for rival in np.delete(np.arange(n_classes), place):
            degree = solve(place, rival, degree)
            counts = threat < ratio(center[:, rival], center[:, place])
            threat = np.maximum(
                threat, np.where(counts, solve(rival, place, least_threat), 0)
            )
        hopeful = center[:, place] > best * center[:, 0]
        best = np.where(hopeful, np.maximum(best, degree), best)
        least_threat = np.minimum(least_threat, threat)
    kept = np.ones(ranked.shape, dtype=bool)
    for strong, weak in combinations(range(n_classes), 2):
        kept[rows, ranked[:, weak]] &= solve(strong, weak, endless) - 1 <= 1e-12
    return np.column_stack([best, least_threat / (1 + least_threat), kept])


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_both_paths_give_the_same_bits(shape, delta, on_both_paths):
    make = awkward_sets(*shape, delta)

    def work():
        credal = make()
        return np.hstack([credal.center, credal.lower, credal.upper, scores(credal)])

    assert_array_equal(*on_both_paths(work))


@pytest.mark.parametrize("scale", [1e-45, 1, 1e45])
@pytest.mark.parametrize("spread", [1e-12, 1e-6, 0.05])
def test_keys_that_single_precision_cannot_tell_apart(
    spread, scale, rng, on_both_paths
):
    sets = awkward_sets(130, 7, 2)()
    prior = ImprecisePrior(scale * (1 + spread * rng.random(130)), 2)
    make = partial(EnsembleCredalSet._from_table, sets._table, sets._index, prior)
    assert_array_equal(*on_both_paths(lambda: make()._bounds()))


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("delta", [*DELTAS, np.inf])
@pytest.mark.parametrize("shape", [(2, 3), (9, 3), (33, 12), (100, 6)], ids=str)
def test_no_pair_that_matters_is_pruned(shape, delta):
    make = awkward_sets(*shape, delta)
    assert_array_equal(scores(make()), scores_from_every_pair(make()))


@pytest.mark.parametrize("delta", DELTAS)
def test_the_grip_bounds_every_posterior_weight(delta, rng):
    likelihoods = rng.random(9) ** 3
    members = EnsembleCredalSet(np.eye(9)[None], likelihoods, delta)
    grip = ImprecisePrior(likelihoods, delta).grip
    assert (grip * members.center <= members.lower).all()
    assert (grip * members.upper <= members.center).all()


def test_the_work_for_one_row_is_linear_in_the_classes(monkeypatch):
    calls, solve = [], EnsembleCredalSet._pair_ratios
    monkeypatch.setenv("CREDAL_SKLEARN_NUMBA", "0")
    monkeypatch.setattr(
        EnsembleCredalSet,
        "_pair_ratios",
        lambda self, rows, *rest: calls.append(len(rows)) or solve(self, rows, *rest),
    )
    probas = np.random.default_rng(0).dirichlet(np.full(100, 0.05), size=(1, 50))
    scores(EnsembleCredalSet(probas))
    assert 100 < sum(calls) < 10 * 100


@for_each(TREE_MODELS)
def test_models_say_the_same_on_both_paths(model, data, on_both_paths):
    X, y, X_new = data
    rows = np.vstack([X_new, 3 * X_new])
    assert_array_equal(*on_both_paths(lambda: outputs(clone(model).fit(X, y), rows)))


@pytest.mark.parametrize("measure", ["TP", "AP", "EP", "EH"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_rows_tied_on_the_threshold_fare_alike(n_classes, measure, rng, on_both_paths):
    X, y = rng.integers(3, size=(300, 3)), rng.integers(n_classes, size=300)
    forest = CredalRandomForestClassifier(20, random_state=0).fit(X, y)
    found = forest.predict_uncertainty(X, measure)
    threshold = np.sort(found)[150]
    model = SelectiveClassifier(forest, uncertainty=measure, threshold=threshold)
    assert (found == threshold).sum() > 1
    for abstained in on_both_paths(lambda: model.fit(X, y).predict_abstention(X)):
        assert_array_equal(abstained, found > threshold)


def test_sums_that_are_spelt_out_give_the_same_bits(monkeypatch, on_both_paths):
    """As on a processor whose libraries add in another order."""
    monkeypatch.setattr(sums, "_libraries_agree", lambda: False)
    make = awkward_sets(45, 4, 2)
    assert_array_equal(
        *on_both_paths(lambda: np.hstack([make().lower, scores(make())]))
    )


@pytest.mark.parametrize("n_keys", [*range(2, 20), 31, 32, 33, 64, 65, 100, 129, 1000])
def test_the_network_sorts(n_keys, rng):
    numba = pytest.importorskip("numba")
    from credal_sklearn._compiled import lanes as sorting

    for n_first in {2, n_keys // 3 + 1, n_keys}:
        steps = sorting.network(n_keys, n_first)
        for keys in rng.integers(n_keys, size=(30, n_keys + 1)).astype(float):
            keys[-1] = np.inf
            expected = np.sort(keys)
            compiled_sort(numba, sorting.sort)(keys, steps)
            assert_array_equal(keys[:n_first], expected[:n_first])
            assert_array_equal(np.sort(keys), expected)


@cache
def compiled_sort(numba, sort):
    return numba.njit(lambda keys, steps: sort(keys, steps))


@pytest.mark.parametrize("n_classes", [2, 3, 6, 10, 17])
@pytest.mark.parametrize("n_rows", [1, 70])
def test_calibrated_sets_have_the_same_bits(on_both_paths, n_classes, n_rows, rng):
    X, y = rng.normal(size=(200, 3)), np.arange(200) % n_classes
    X[:, 0] += y

    def work():
        model = CredalRandomForestClassifier(40, random_state=0).fit(X, y)
        return model.predict_interval(X[:n_rows] + 0.1)

    assert_array_equal(*on_both_paths(work))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_classes", [1, 2, 3, 9, 150])
def test_awkward_intervals_have_the_same_bits(on_both_paths, n_classes, order, rng):
    """Sure rows, tied classes, and widths from none to more than the whole scale."""
    center = rng.dirichlet(np.full(n_classes, 0.3), size=300)
    center[:40], center[40:80] = np.eye(n_classes)[0], 1 / n_classes
    half_widths = rng.choice([0, 1e-9, 0.1, 2], (300, 1)) * rng.random(center.shape)
    half_widths[::2] = half_widths[::2, :1]

    def work():
        arrays = (np.array(a, order=order) for a in (center, half_widths))
        bounds = arcsine_bounds(*arrays)
        credal = ProbabilityIntervals._from_checked(*bounds, center)
        return np.column_stack([*bounds, measures.dominance(credal)])

    assert_array_equal(*on_both_paths(work))
