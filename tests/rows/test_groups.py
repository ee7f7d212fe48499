"""Copies, series and groups' marks are found, and ordinary tables raise no alarm."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from sklearn.datasets import make_blobs

from credal_sklearn._rows.copies import exceed_natural_repeats
from credal_sklearn._rows.groups import (
    are_counts,
    find_groups,
    has_new_value,
    remember_values,
    resolve_counts,
    warn_of_guesses,
)
from credal_sklearn._utils.crossfit import inner_fit


def patients(rng, n=300, n_classes=2):
    ids = rng.permutation(np.arange(n).repeat(6))
    X = np.c_[rng.normal(size=(len(ids), 2)), rng.normal(size=n)[ids]]
    y = rng.integers(n_classes, size=n)[ids]
    X[:, 0] += 2 * (y % 2)
    return X, np.where(rng.random(len(ids)) < 0.2, rng.permutation(y), y), ids


def series(rng, n=2000):
    slow = lfilter([0.2], [1, -0.98], rng.normal(size=(n, 5)), axis=0)
    return slow[:, 1:], (slow[:, 0] + slow[:, 1] > 0).astype(int)


def assert_same_partition(codes, expected):
    assert (
        len({*zip(codes, expected, strict=True)}) == len({*codes}) == len({*expected})
    )


COPIED = {
    "numbers": lambda rng: rng.normal(size=(200, 5)),
    "one number": lambda rng: rng.normal(size=(200, 1)),
    "a number and a flag": lambda rng: np.c_[rng.normal(size=200), np.arange(200) % 2],
    "bits": lambda rng: rng.integers(2, size=(200, 30)),
    "wide": lambda rng: rng.normal(size=(200, 300)),
    "gaps": lambda rng: np.c_[rng.normal(size=(200, 3)), np.full(200, np.nan)],
    "sparse": lambda rng: sparse.csr_array((rng.random((200, 500)) < 0.02) * 1.0),
    "documents": lambda rng: np.array([f"text {row}" for row in range(200)]),
}


@pytest.mark.parametrize("n_rare", [4, 20])
@pytest.mark.parametrize("make", COPIED.values(), ids=COPIED)
def test_an_oversamplers_copies_are_traced(make, n_rare, rng):
    rows = np.r_[0:200, rng.integers(n_rare, size=150)]
    X, y = make(rng)[rows], (rows < n_rare).astype(int)
    found = find_groups(X.tolist() if X.ndim == 1 else X, y)
    assert (found.source, found.n_groups) == ("copies", 200)
    assert_array_equal(found.originals, rows)
    assert exceed_natural_repeats(found.originals, y)


def test_oversampling_is_found_in_a_coarse_table(rng):
    X, y = rng.integers(4, size=(2000, 6)), np.arange(2000) < 100
    assert find_groups(X, y).source == "none"
    rows = np.r_[0:2000, rng.integers(100, size=1800)]
    originals = find_groups(X[rows], y[rows]).originals
    assert_array_equal(originals[100:2000], range(100, 2000))
    assert (originals[2000:] < 100).all()


def test_a_coarse_table_that_stands_twice_keeps_its_own_repeats(rng):
    X, y = rng.integers(3, size=(500, 4)), rng.integers(2, size=500)
    assert find_groups(np.r_[X, X], np.r_[y, y]).n_groups == 500


def test_a_few_copies_are_grouped_but_pass_for_natural(rng):
    rows = np.r_[0:1000, 0:100]
    X, y = rng.normal(size=(1000, 4))[rows], rows % 2
    found = find_groups(X, y)
    assert found.n_groups == 1000
    assert not exceed_natural_repeats(found.originals, y)


def one_hot(rng, *sizes):
    return np.hstack([np.eye(n)[rng.integers(n, size=1500)] for n in sizes])


def sorted_by_first(X):
    return X[np.argsort(X[:, 0])]


ORDINARY = {
    "two flags": lambda rng: rng.integers(2, size=(600, 2)),
    "ten flags": lambda rng: rng.integers(2, size=(600, 10)),
    "rare flags": lambda rng: rng.random((1500, 30)) < 0.05,
    "one coarse column": lambda rng: rng.integers(60, size=(600, 1)),
    "constant columns": lambda rng: np.c_[
        rng.integers(60, size=600), np.ones((600, 7))
    ],
    "one-hot columns": lambda rng: one_hot(rng, 6, 9, 20),
    "one wide one-hot column": lambda rng: one_hot(rng, 200),
    "small counts": lambda rng: rng.poisson(1, (1500, 5)),
    "many empty rows": lambda rng: (
        rng.normal(size=(600, 5)) * (rng.random((600, 1)) < 0.5)
    ),
    "a sorted column": lambda rng: sorted_by_first(rng.normal(size=(600, 1))),
    "sorted, related columns": lambda rng: sorted_by_first(
        rng.normal(size=(1500, 1)) + rng.normal(0, 0.1, (1500, 3))
    ),
    "a grid in order": lambda rng: np.array([*product(range(12), repeat=3)]),
}


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize("make", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_tables_have_no_groups(make, n_classes, rng):
    X = make(rng)
    score = X @ np.cos(np.arange(X.shape[1]))
    y = np.searchsorted(np.quantile(score, np.arange(1, n_classes) / n_classes), score)
    found = find_groups(X, y)
    assert (found.source, found.suspect, found.n_groups) == ("none", None, len(y))


def test_equal_rows_whose_labels_differ_are_no_copies(rng):
    X, y = np.tile(rng.normal(size=(50, 4)), (4, 1)), rng.integers(2, size=200)
    assert find_groups(X, y).source == "none"


@pytest.mark.parametrize("n_classes", [10, 200])
def test_a_table_sorted_by_class_is_no_series(n_classes, rng):
    y = np.arange(2000) * n_classes // 2000
    X = rng.normal(0, 30, (n_classes, 4))[y] + rng.normal(size=(2000, 4))
    assert find_groups(X, y).source == "none"


def test_sorted_classes_with_coarse_traits_are_no_visits(rng):
    y = np.arange(100).repeat(20)
    X = np.c_[rng.integers(3, size=(100, 2))[y], rng.normal(size=(2000, 3))]
    assert find_groups(X, y).source == "none"


@pytest.mark.parametrize("seed", [34, 81, 97])
def test_sorted_classes_in_a_plane_are_not_synthetic(seed):
    X, y = make_blobs(3000, shuffle=False, random_state=seed)
    assert find_groups(X, y).source == "none"


def test_the_square_of_a_sorted_column_is_no_series(rng):
    age = np.sort(rng.uniform(-3, 3, 3000))
    X = np.c_[age, age**2, rng.normal(size=(3000, 4))]
    assert find_groups(X, age + X[:, 2] + rng.normal(size=3000) > 0).source == "none"


def test_a_table_sorted_by_a_category_is_no_series(rng):
    region = np.arange(2000) // 100
    X = rng.normal(0, 10, (20, 4))[region] + rng.normal(size=(2000, 4))
    X = pd.DataFrame(X).assign(region=[f"region {k}" for k in region])
    assert find_groups(X, rng.integers(2, size=2000)).source == "none"


@pytest.mark.parametrize("period", [24, 100, 700])
def test_a_column_of_days_or_months_hides_no_series(period, rng):
    X, y = series(rng)
    assert find_groups(np.c_[np.arange(2000) // period, X], y).source == "series"


def test_a_slow_series_is_cut_into_stretches(rng):
    X, y = series(rng)
    X = np.c_[np.arange(2000), X.round(1), np.ones(2000)]
    X[rng.random(X.shape) < 0.05] = np.nan
    found = find_groups(X, y)
    assert (found.source, found.n_groups) == ("series", 20)
    assert_array_equal(found.codes, np.arange(2000) // 100)
    with pytest.warns(UserWarning, match="slow series.* 20 stretches.*Pass groups"):
        warn_of_guesses(found)
    shuffled = rng.permutation(2000)
    assert find_groups(X[shuffled], y[shuffled]).source != "series"


def test_one_slow_column_is_a_series_if_the_labels_come_in_runs(rng):
    slow, y = series(rng)
    X = np.c_[slow[:, 0], rng.normal(size=(2000, 2))]
    assert find_groups(X, y).source == "series"
    assert find_groups(X, rng.permutation(y)).source == "none"


def test_visits_in_a_row_are_found_though_their_traits_are_coarse(rng):
    ids = np.arange(400).repeat(5)
    X = np.c_[rng.integers(3, size=(400, 3))[ids], rng.normal(size=2000)]
    y = X[:, 3] + rng.normal(0, 2, 400)[ids] > 0
    found = find_groups(X, y)
    assert found.source == "series"
    assert len({*zip(ids, found.codes, strict=True)}) < 1.1 * 400
    # Traits that explain the label make no patients, even if they are sorted by.
    y = X[:, 3] + 2 * X[:, 0] - 2 * X[:, 1] > 0
    for rows in np.arange(2000), np.lexsort(X.T[::-1]):
        assert find_groups(X[rows], y[rows]).source == "none"


def test_copies_in_a_series_join_their_originals_stretch(rng):
    X, y = series(rng)
    rows = np.r_[0:2000, np.flatnonzero(y)]
    found = find_groups(X[rows], y[rows])
    assert found.source == "series"
    assert_array_equal(found.originals, rows)
    assert_array_equal(found.codes, rows // 100)


HOLDERS = {
    "array": (lambda X: X, 2),
    "list": (lambda X: X.tolist(), 2),
    "sparse": (sparse.csc_matrix, 2),
    "pandas": (lambda X: pd.DataFrame(X, columns=["a", "b", "height"]), "height"),
    "text": (lambda X: pl.DataFrame(X, orient="row").cast(pl.String), "column_2"),
}


@pytest.mark.parametrize("n_classes", [2, 200])
@pytest.mark.parametrize(("hold", "name"), HOLDERS.values(), ids=HOLDERS)
def test_a_patients_fixed_trait_is_suspect(hold, name, n_classes, rng):
    X, y, ids = patients(rng, n_classes=n_classes)
    found = find_groups(hold(X), y)
    assert (found.source, *found.suspect[:2]) == ("none", 2, name)
    assert_same_partition(found.suspect.codes, ids)
    known = remember_values(hold(X), 2)
    X[:3, 2] = -9, 0.5, 9
    assert_array_equal(has_new_value(known, hold(X)), np.arange(len(y)) < 3)


def test_a_new_patient_with_a_known_weight_is_told_by_other_traits(rng):
    traits = rng.normal(size=(600, 3)).round(2)
    traits[:, 1:] = traits[:, 1:].round(1)

    def visits(ids):
        return np.c_[traits[ids], rng.integers(2, size=(len(ids), 2))]

    known = remember_values(visits(np.arange(1800) // 6), 0)
    assert known["columns"].tolist() == [0, 1, 2]
    assert np.isin(traits[300:, 0], traits[:300, 0]).mean() > 0.4
    assert has_new_value(known, visits(np.arange(300, 600))).mean() > 0.98
    assert not has_new_value(known, visits(np.arange(300))).any()


def test_known_values_are_looked_up_by_name(rng):
    X = pd.DataFrame(patients(rng)[0], columns=["a", "b", "height"])
    known = remember_values(X, 2)
    assert not has_new_value(known, X[["height", "a"]]).any()
    assert has_new_value(known, X[["a", "b"]]).all()


def test_patients_in_order_are_no_series(rng):
    X, y, ids = patients(rng)
    order = np.argsort(ids)
    X = np.c_[X[:, 2], rng.normal(size=(300, 3))[ids], X[:, 0]]
    found = find_groups(X[order], y[order])
    assert found.source == "none"
    assert_same_partition(found.suspect.codes, ids[order])


def test_a_trait_that_says_nothing_of_the_label_is_not_suspect(rng):
    X, y, _ = patients(rng)
    assert find_groups(X, rng.permutation(y)).suspect is None


def test_only_the_outer_fit_warns(rng):
    found = find_groups(*patients(rng)[:2])
    with inner_fit():
        warn_of_guesses(found)
    with pytest.warns(UserWarning, match=r"column 2 .*groups=np.arange") as caught:
        warn_of_guesses(found)
    assert len(caught) == 1


def test_given_groups_are_final(rng):
    X, y, _ = patients(rng)
    found = find_groups(np.r_[X, X], np.r_[y, y], ["b", "a"] * len(y))
    assert (found.source, found.suspect, found.n_groups) == ("given", None, 2)
    assert_array_equal(found.originals, range(2 * len(y)))


def test_rows_of_no_weight_are_no_evidence(rng):
    X, y, ids = patients(rng)
    weights = np.zeros(2 * len(y))
    weights[np.unique(ids, return_index=True)[1]] = 1
    found = find_groups(np.r_[X, X], np.r_[y, y], weights=weights)
    assert (found.source, found.suspect) == ("none", None)


def test_a_table_of_counts_is_told_from_other_weights(rng):
    X, y = np.arange(40).repeat(2)[:, None], np.arange(80) % 2
    counts = rng.integers(1, 50, 80).astype(float)
    assert are_counts(X, y, counts)
    assert find_groups(X, y, weights=counts).source == "none"
    assert not are_counts(X, y, counts / 7)
    assert not are_counts(X // 2, y, counts)
    assert not are_counts(rng.normal(size=(80, 1)), y, counts)
    with pytest.warns(UserWarning, match="taken for counts"):
        assert resolve_counts("auto", X, y, counts)
    assert resolve_counts(True, X, y, counts / 7)
    assert not resolve_counts(False, X, y, counts)
    with pytest.raises(ValueError, match="weights_are_counts"):
        resolve_counts("yes", X, y, counts)


def patients_in_whole_numbers(rng, n=300):
    """Age, height and weight: several patients share each value, but few all three."""
    traits = np.c_[rng.integers(20, 80, n), rng.normal([170, 75], [9, 13], (n, 2))]
    ids = np.arange(n).repeat(6)
    y = rng.random(n) < (traits[:, 0] - 10) / 80
    return np.c_[traits.round()[ids], rng.normal(size=(len(ids), 2))], y[ids]


@pytest.mark.parametrize("position", range(3))
def test_new_patients_are_new_though_each_of_their_traits_is_known(position):
    rng = np.random.default_rng(0)
    X, new = (patients_in_whole_numbers(rng)[0] for _ in range(2))
    remembered = remember_values(X, position)
    assert not has_new_value(remembered, X).any()
    assert has_new_value(remembered, new).mean() > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_traits_that_mark_patients_only_together_are_found(seed):
    rng = np.random.default_rng(seed)
    X, y = patients_in_whole_numbers(rng, 600)
    assert find_groups(X, y).suspect.position in range(3)
    # The same table raises no alarm if each visit has a label of its own.
    assert find_groups(X, rng.random(len(y)) < (X[:, 0] - 10) / 80).suspect is None


def test_patients_who_came_once_do_not_hide_the_traits():
    rng = np.random.default_rng(0)
    X, new = (patients_in_whole_numbers(rng)[0] for _ in range(2))
    came_once = np.arange(len(X)) < len(X) // 4
    X = X[~came_once | (np.arange(len(X)) % 6 == 0)]
    assert has_new_value(remember_values(X, 0), new).mean() > 0.95


@pytest.mark.parametrize(("n_noisy", "n_sensors"), [(10, 1), (0, 2), (3, 5)])
def test_a_series_among_noise_or_in_turns_with_others(n_noisy, n_sensors, rng):
    steps = rng.normal(size=(2000 // n_sensors, n_sensors, 3))
    slow = lfilter([0.15], [1, -0.99], steps, axis=0).reshape(-1, 3)
    X = np.c_[slow[:, :2], rng.normal(size=(len(slow), n_noisy))]
    assert find_groups(X, slow[:, 0] + slow[:, 2] > 0).source == "series"
