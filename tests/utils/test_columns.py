"""Columns as people hold them give the clean column's numbers, or a message."""

import pickle
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier

from credal_sklearn import (
    CredalRandomForestClassifier,
    CredalStackingClassifier,
    Predictions,
    SelectiveClassifier,
)
from credal_sklearn._utils.encoder import TableEncoder
from credal_sklearn.policies import Coverage

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
AMOUNTS = np.random.default_rng(0).integers(500, 100_000, 80).tolist()


def encode(table, served=None):
    return TableEncoder().fit(table).transform(table if served is None else served)


@pytest.mark.parametrize("hold", FRAMES)
@pytest.mark.parametrize("mark", [None, "", " ", "?", "-", "N/A", "null"])
@pytest.mark.parametrize("spell", [str, " {:.2f}".format, "{:06d}".format])
def test_plain_numerals_give_the_clean_columns_result(hold, mark, spell):
    text, clean = (
        hold({"a": [*map(spell, AMOUNTS), mark]}),
        hold({"a": [*AMOUNTS, None]}),
    )
    for fitted, served in (text, text), (text, clean), (clean, text):
        assert_array_equal(encode(fitted, served), encode(clean))


@pytest.mark.parametrize(
    "form", ["{:,}", "${}", "{},5", "{} €", "{}%", "({})", "USD {}", "{} kg"]
)
def test_numbers_that_can_be_read_in_two_ways_are_refused(form):
    frame = pd.DataFrame({"amount": [form.format(amount) for amount in AMOUNTS]})
    with pytest.raises(
        ValueError, match="'amount' holds text such as .* plain numbers"
    ):
        TableEncoder().fit(frame)
    with pytest.raises(ValueError, match="'amount' holds text"):
        encode(pd.DataFrame({"amount": [*map(str, AMOUNTS)]}), frame)
    with pytest.raises(ValueError, match="'amount' holds text"):
        SelectiveClassifier(DummyClassifier(), novelty=0.1).fit(frame, [0, 1] * 40)
    assert TableEncoder().fit(frame.astype("category")).categorical_.all()


@pytest.mark.parametrize(
    "codes",
    [
        ["1", "2", "10", "?"] * 20,
        ["$5", "$10"] * 40,
        [f"{row}{seat}" for row in range(20) for seat in "ABCD"],
        [f"10.0.{k % 7}.{k}" for k in range(80)],
        [f"person {k}" for k in range(80)],
    ],
)
def test_codes_stay_categories(codes):
    assert TableEncoder().fit(pd.DataFrame({"a": codes})).categorical_.all()


# Across the hour in which Berlin's clocks went back, on a Sunday.
BERLIN = pd.date_range("2024-10-26 22:30", periods=6, freq="h", tz="UTC").tz_convert(
    "Europe/Berlin"
)


@pytest.mark.parametrize("times", [BERLIN, BERLIN.tz_localize(None)])
def test_times_give_the_instant_the_weekday_and_the_hour_in_every_form(times):
    frame = pd.DataFrame({"t": times.insert(6, pd.NaT)})
    text = [*(t.isoformat() for t in times), ""]
    forms = [frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame)]
    forms += [hold({"t": text}) for hold in FRAMES]
    expected = encode(frame)
    assert_array_equal(expected[:, 1], [6] * 6 + [np.nan])
    assert_array_equal(expected[:, 2], [0.5, 1.5, 2.5, 2.5, 3.5, 4.5, np.nan])
    assert_allclose(np.ptp(expected[:6, 0]), (5 if times.tz else 4) * 3600, atol=128)
    for form in forms:
        assert_array_equal(encode(form), expected)
        assert_array_equal(encode(frame, form), expected)


def test_times_are_read_by_the_clock_of_fit():
    frame, in_utc = pd.DataFrame({"t": BERLIN}), BERLIN.tz_convert("UTC")
    for served in in_utc, [t.isoformat() for t in in_utc]:
        assert_array_equal(encode(frame, pd.DataFrame({"t": served})), encode(frame))
    with pytest.raises(ValueError, match="'t' has times with a zone and times without"):
        encode(frame, pd.DataFrame({"t": BERLIN.tz_localize(None)}))
    with pytest.raises(ValueError, match="'t' must hold dates or times"):
        encode(frame, pd.DataFrame({"t": [20241027]}))


@pytest.mark.parametrize("hold", FRAMES)
def test_dates_durations_and_times_of_day(hold):
    table = hold(
        {
            "day": [date(1970, 1, 2), None],
            "wait": [timedelta(minutes=2), None],
            "at": [time(1, 30), None],
            "text": ["01:30:05", None],
        }
    )
    assert_array_equal(encode(table), [[86400, 4, 0, 120, 5400, 5405], [np.nan] * 6])


@pytest.mark.parametrize(
    "spell", [str, pd.Timedelta.isoformat, lambda span: str(span.to_pytimedelta())]
)
def test_durations_as_text_give_their_seconds(spell):
    seconds = [0, 59.5, 25_091, 86_400, 200_000, -3600]
    texts = [spell(pd.Timedelta(seconds=value)) for value in seconds]
    assert_array_equal(encode(pd.DataFrame({"wait": texts}))[:, 0], seconds)


@pytest.mark.parametrize(
    "form", ["R$ {:,}", "₩{:,}", "US${}", "{} zł", "{}°C", "{} months"]
)
def test_amounts_in_any_currency_or_unit_are_refused(form):
    with pytest.raises(ValueError, match="'amount' holds text .* formatted number"):
        TableEncoder().fit(pd.DataFrame({"amount": [*map(form.format, AMOUNTS)]}))


def test_dates_with_an_unknown_order_are_refused():
    days = pd.date_range("2020", periods=80).strftime("%m/%d/%Y")
    with pytest.raises(ValueError, match="'day' holds text such as .* ISO text"):
        TableEncoder().fit(pd.DataFrame({"day": days}))


@pytest.mark.parametrize("cells", [[{"a": 1}] * 2, [[1], [2, 3]]])
def test_structs_and_lists_are_not_taken_for_text(cells):
    with pytest.raises(TypeError, match="'a' holds lists or structs"):
        TableEncoder().fit(pl.DataFrame({"a": cells}))


@pytest.mark.parametrize("form", ["digits", "times"])
def test_the_stack_finds_the_afternoon(form, rng, small_members):
    times = pd.Timestamp("2024-03-04") + pd.to_timedelta(
        rng.integers(7200, size=900), "m"
    )
    digits = times.strftime("%Y%m%d%H%M").astype("int64")
    X, y = pd.DataFrame({"t": digits if form == "digits" else times}), times.hour >= 12
    model = CredalStackingClassifier(cv=2, random_state=0).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.95


@pytest.mark.parametrize("column", [["a", "b"] * 10, pd.date_range("2020", periods=20)])
def test_the_forests_refusal_names_the_column(column):
    clean, y = pd.DataFrame({"x": np.arange(20.0), "odd": 1.0}), [0, 1] * 10
    forest = CredalRandomForestClassifier(2).fit(clean, y)
    for call in (lambda X: forest.fit(X, y)), forest.predict:
        with pytest.raises((TypeError, ValueError), match="Column 'odd' holds"):
            call(clean.assign(odd=column))


@pytest.mark.parametrize("chunked", [False, True])
def test_nulls_in_a_dictionary_column_are_no_class(chunked):
    column = pa.array(["a", None, "b"]).dictionary_encode()
    column = pa.table({"y": column})["y"] if chunked else column
    with pytest.raises(ValueError, match="y contains None"):
        CredalRandomForestClassifier(2).fit([[0], [1], [2]], column)
    found = Predictions.from_confidence([1, 2, 3], segments=column)
    assert found.segments.tolist() == ["a", None, "b"]


def test_equal_numbers_are_one_segment_and_text_for_them_is_an_error():
    def rows(*segments):
        return Predictions.from_confidence(np.ones(len(segments)), segments=[*segments])

    policy = Coverage(1).fit(rows(1, 2.5), [True, True])
    same = rows(Decimal(1), 1.0, True, Decimal("2.50"), 3, None)
    assert policy.decide(same).abstained.tolist() == [False] * 4 + [True] * 2
    for fitted, given in [
        ((1, 2), "1"),
        (("1", "2"), 1),
        ((1, "a"), "1"),
        ((0.1, 0.2), float(np.float32(0.1))),
        ((date(2020, 1, 1), None), "2020-01-01"),
    ]:
        with pytest.raises(ValueError, match="Give them the type that they had in fit"):
            Coverage(1).fit(rows(*fitted), [True, True]).decide(rows(given))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_value_that_is_seen_once_is_not_stored(dtype, rng, small_members):
    emails = pd.Series([f"user{k}@example.org" for k in rng.permutation(10**4)[:200]])
    X = pd.DataFrame({"x": rng.normal(size=200), "email": emails.astype(dtype)})
    X["town"] = np.resize(["Lund", "Oslo"], 200)
    for model in (
        CredalStackingClassifier(cv=2, novelty=0.05),
        SelectiveClassifier(DummyClassifier(), novelty=0.05),
    ):
        stored = pickle.dumps(model.fit(X, X["x"] > 0))
        assert b"example.org" not in stored
    assert b"Lund" in stored
