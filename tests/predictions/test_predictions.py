import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from credal_sklearn import Predictions
from credal_sklearn.policies import Risk
from credal_sklearn.predictions import Decisions

PROBA = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.25, 0.5, 0.25]])
LOGITS = np.array([[2.0, -1.0, 0.5], [0.1, 3.0, 0.2]])


def test_from_proba_takes_the_most_probable_of_classes_in_any_order():
    found = Predictions.from_proba(PROBA, ["z", "a", "m"], segments=["n", "s", "n"])
    assert found.labels.tolist() == ["z", "m", "a"]
    assert_allclose(found.uncertainty, [0.3, 0.4, 0.5])
    again = Predictions(found.classes, found.labels, found.uncertainty, PROBA)
    assert again.columns.tolist() == [0, 2, 1]
    numbers = Predictions([30, 10, 20], [10, 30], [0, 1])
    assert numbers.columns.tolist() == [1, 0]


def test_scores_are_named_however_the_measure_is_given():
    assert (
        Predictions.from_proba(PROBA, uncertainty="TP").score_name == "total_predictive"
    )
    margin = Predictions.from_proba(PROBA, uncertainty="margin")
    assert_allclose(margin.uncertainty, [0.5, 0.7, 0.75])
    given = Predictions.from_proba(PROBA, uncertainty=[3, 2, 1])
    assert (given.score_name, given.uncertainty.tolist()) == (None, [3, 2, 1])


@pytest.mark.parametrize(
    "hold",
    [pd.DataFrame, pl.DataFrame, np.ndarray.tolist, np.float16, lambda p: p.round(2)],
)
def test_probabilities_as_logs_hold_them(hold, rng):
    proba = rng.dirichlet(np.ones(4), 200)
    found = Predictions.from_proba(hold(proba))
    assert_allclose(found.proba, proba, atol=0.02)
    assert_allclose(found.proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("proba", "message"),
    [
        (LOGITS, "logits"),
        (np.abs(LOGITS), "logits"),
        (np.log(softmax(LOGITS, axis=1)), "holds log-probabilities"),
        ([[0, -np.inf]], "log-probabilities"),
        (100 * PROBA, "percentages"),
        (PROBA / 2, "sum to 1"),
        (PROBA[:, 0], r"np.c_\[1 - p, p\]"),
        ([[0.5, np.nan]], "NaN"),
    ],
)
def test_what_is_no_probability_is_named(proba, message):
    with pytest.raises(ValueError, match=message):
        Predictions.from_proba(proba)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0, -1], [0, 0]), "-1, which is not among the classes"),
        (([0, 0], [0], [0]), "distinct"),
        ((["a", "b"], [0], [0]), "both hold text"),
        (([0, 1], [0], [np.nan]), "NaN"),
        (([0, 1], [0], ["high"]), "one number a row"),
        (([0, 1], [0], [0, 1]), "1 labels, but uncertainty has 2"),
        (([0, 1], [0], [0], PROBA[:1]), "each of the 2 classes"),
        (([0, 1], [0], [0], None, ["a", "b"]), "segments has 2"),
        (([0, 1], [0], [0], None, pd.Series([[1]])), "text or numbers"),
        ((["b", "a"], ["a"], [0], pd.DataFrame({"a": [1], "b": [0]})), "one order"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Predictions(*arguments)


def test_bad_scores_are_named():
    with pytest.raises(ValueError, match="epistemic"):
        Predictions.from_proba(PROBA, uncertainty="EP")
    with pytest.raises(ValueError, match="score_name"):
        Predictions([0], [0], [0], score_name=1)


def test_nothing_can_change_them():
    proba, scores = PROBA.copy(), np.zeros(3)
    made = Predictions([0, 1, 2], [0, 2, 1], scores, proba, np.arange(3))
    proba[:], scores[:] = 0, 9
    for found in (made, pickle.loads(pickle.dumps(made)), made[[0, 1, 2]]):
        assert_array_equal(found.proba, PROBA)
        assert not found.uncertainty.any()
        for name in ("classes", "labels", "uncertainty", "proba", "segments"):
            with pytest.raises(ValueError, match="read-only"):
                getattr(found, name)[0] = 1
        with pytest.raises(AttributeError, match="cannot be changed"):
            found.uncertainty = scores


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (1, [2]),
        (slice(1, None), [2, 1]),
        ([2, 0], [1, 0]),
        ([], []),
        ([True] * 3, [0, 2, 1]),
    ],
)
def test_rows_are_selected(rows, labels):
    part = Predictions.from_proba(PROBA, segments=[0, 2, 1])[rows]
    assert part.labels.tolist() == part.segments.tolist() == labels
    assert part.proba.shape == (len(part), 3)
    with pytest.raises(IndexError, match="rows only"):
        part[0, 1]


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (["n", np.nan, "s"], ["n", None, "s"]),
        (pd.Series(["n", None, "s"], dtype="string"), ["n", None, "s"]),
        (pd.Categorical(["n", None, "s"]), ["n", None, "s"]),
        (pl.Series(["n", None, "s"]), ["n", None, "s"]),
        (pd.Series([1, None, 2], dtype="Int64"), [1, None, 2]),
        (np.array([1.0, 1.0, 2.0]), [1, 1, 2]),
        (
            np.array(["2020", "NaT", "NaT"], "M8[ns]"),
            ["2020-01-01T00:00:00", None, None],
        ),
    ],
)
def test_missing_segments_are_one_segment(segments, expected):
    assert (
        Predictions.from_proba(PROBA, segments=segments).segments.tolist() == expected
    )


def test_a_numbered_header_says_which_column_is_which():
    frame = pd.DataFrame([[0.7, 0.2, 0.1]], columns=["2", "0", "1"])
    assert Predictions.from_proba(frame).proba.tolist() == [[0.2, 0.1, 0.7]]
    with pytest.warns(UserWarning, match="read as the classes 0, 1, 2. Give classes"):
        Predictions.from_proba(frame.set_axis([1, 2, 3], axis=1))
    named = Predictions.from_proba(frame.set_axis(list("abc"), axis=1))
    with pytest.raises(ValueError, match="unless you pass classes"):
        Risk(0.5).fit(named, ["a"])


@pytest.mark.parametrize(
    "frame",
    [
        pa.table({"1": [0.9], "0": [0.1]}),
        pl.DataFrame({"1.0": [0.9], "0.0": [0.1]}),
        pd.DataFrame({1.0: [0.9], 0.0: [0.1]}),
        pd.DataFrame({True: [0.9], False: [0.1]}),
    ],
)
def test_a_header_in_any_form(frame):
    assert Predictions.from_proba(frame).labels.tolist() == [1]
    assert Predictions.from_proba(frame, [True, False]).labels.tolist() == [True]
    with pytest.raises(ValueError, match="Put both in one order"):
        Predictions.from_proba(frame, [0, 1])


def test_any_real_confidence_will_do():
    found = Predictions.from_confidence(pd.Series([-3, 0, np.inf], index=[5, 4, 3]))
    assert found.uncertainty.tolist() == [3, 0, -np.inf]
    assert found.labels.tolist() == [True] * 3
    with pytest.raises(ValueError, match="confidence contains NaN"):
        Predictions.from_confidence([np.nan])
    with pytest.raises(ValueError, match="from_confidence"):
        Predictions.from_proba([0.2, 0.9])


def test_decisions_are_checked():
    assert Decisions([1, 1], [0, 1], [[0, 1], [1, 1]]).abstained.dtype == bool
    for fields, message in [
        (([1], [0.5], [[1]]), "abstained must hold booleans; got 0.5"),
        (([1], [pd.NA], [[1]]), "abstained must hold booleans"),
        (([1], [0], [1]), "label_sets should be a 2d array"),
        (([1, 1], [0], [[1]]), "inconsistent numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            Decisions(*fields)
