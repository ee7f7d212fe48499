"""Columns as people hold them give the clean column's numbers, or a message."""

import pickle
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import dateutil.tz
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
from credal_sklearn._tables.encoder import TableEncoder
from credal_sklearn._tables.reader import find_kinds, make_reader
from credal_sklearn.policies import Coverage

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
AMOUNTS = np.random.default_rng(0).integers(500, 100_000, 80).tolist()


def encode(table, served=None, **kinds):
    encoder = TableEncoder().fit(table, kinds)
    return encoder.transform(table if served is None else served)


def fit_reader(X, kinds):
    return TableEncoder().fit(X, kinds).reader_


def kind_of(values, **kinds):
    return fit_reader(pd.DataFrame({"a": values}), kinds).column_kinds()["a"]


@pytest.mark.parametrize("hold", FRAMES)
@pytest.mark.parametrize("mark", [None, "", " ", "?", "-", "N/A", "null"])
@pytest.mark.parametrize("spell", [str, " {:.2f}".format, "{:e}".format])
def test_plain_numerals_give_the_clean_columns_result(hold, mark, spell):
    text, clean = (
        hold({"a": [*map(spell, AMOUNTS), mark]}),
        hold({"a": [*AMOUNTS, None]}),
    )
    for fitted, served in (text, text), (text, clean), (clean, text):
        assert_array_equal(encode(fitted, served), encode(clean))


@pytest.mark.parametrize(
    "form",
    [
        *["{:,}", "${}", "{},5", "{} €", "{}%", "({})", "R$ {:,}", "₩{:,}", "{}°C"],
        *["{}.5 mg/dL", "{}h 40m", "{}/80", "10.0.0.{}"],
    ],
)
def test_numbers_that_can_be_read_in_two_ways_are_refused(form):
    frame = pd.DataFrame({"amount": [form.format(amount) for amount in AMOUNTS]})
    with pytest.raises(ValueError, match="'amount' holds text such as .*column_kinds"):
        TableEncoder().fit(frame)
    with pytest.raises(ValueError, match="'amount' must hold numbers"):
        encode(pd.DataFrame({"amount": [*map(str, AMOUNTS)]}), frame)
    with pytest.raises(ValueError, match="'amount' holds text"):
        SelectiveClassifier(DummyClassifier(), novelty=0.1).fit(frame, [0, 1] * 40)
    assert kind_of(frame["amount"].astype("category")) == "category"
    assert kind_of(frame["amount"], a="category") == "category"


@pytest.mark.parametrize(
    "codes",
    [
        ["1", "2", "10", "?"] * 20,
        ["$5", "$10"] * 40,
        [f"{row}{seat}" for row in range(20) for seat in "ABCD"],
        [f"SKU-{k}" for k in AMOUNTS],
        [str(UUID(int=k**8 * 10**13 % 2**128)) for k in AMOUNTS],
        [f"{k:06d}" for k in AMOUNTS] * 2,
        [f"person {k}" for k in range(80)],
        [f"the job failed at 10:{minute:02d}" for minute in range(60)],
    ],
)
def test_codes_stay_categories(codes):
    assert kind_of(codes) == "category"


@pytest.mark.parametrize(
    "values",
    [
        [f"{k:06d}" for k in AMOUNTS],
        [f"{minute:02d}" for minute in range(60)] * 3,
        [f"{day:03d}" for day in range(1, 366)] * 3,
        [*map(str, AMOUNTS * 3), "07"],
        [*map(str, AMOUNTS), *(f"A{k}" for k in range(20))],
        [f"{k} {['KB', 'MB', 'GB'][k % 3]}" for k in AMOUNTS],
        [f"{k / 10}{['', 'k', 'M'][k % 3]}" for k in AMOUNTS],
        [f"USD {k}" for k in AMOUNTS],
        [f"{k % 50}_{k % 7}" for k in AMOUNTS],
        ["5 days", "9 days"] * 9,
        ["PT1H", "PT2H30M"] * 9,
    ],
)
def test_what_may_be_quantities_is_no_category_in_silence(values):
    with pytest.warns(UserWarning, match="'a' holds .* as a category.*column_kinds"):
        assert kind_of(values) == "category"
    assert kind_of(values, a="category") == "category"


def test_amounts_with_different_marks_have_one_shape():
    forms = ["({:,})", "-${:,}", "{:,}"]
    with pytest.raises(ValueError, match="'a' holds text .*column_kinds"):
        kind_of([forms[k % 3].format(k) for k in AMOUNTS])


def test_column_kinds_overrule_every_guess():
    frame = pd.DataFrame({"a": ["01", "20"] * 2, "b": [7, 9] * 2, "c": [[1]] * 4})
    kinds = {"a": "number", "b": "category", "c": "ignore"}
    assert fit_reader(frame, kinds).column_kinds() == kinds
    assert_array_equal(encode(frame, **kinds)[:2], [[1, 0, 1, 0], [0, 1, 20, 1]])
    assert fit_reader(np.eye(2), {1: "ignore"}).column_kinds() == {
        0: "number",
        1: "ignore",
    }
    for wrong in {"d": "number"}, {3: "number"}, {"a": "int"}, ["a"]:
        with pytest.raises((TypeError, ValueError), match="column_kinds"):
            fit_reader(frame, wrong)


def test_a_lenient_reader_refuses_nothing():
    frame = pd.DataFrame(
        {"a": [f"${k}" for k in AMOUNTS], "b": [[1]] * 80, "c": AMOUNTS}
    )
    reader = make_reader(frame, find_kinds(frame, {}), is_strict=False)
    assert reader.column_kinds() == {"a": "category", "b": "ignore", "c": "number"}
    numbers, codes = reader.read(pd.DataFrame({"c": ["$5", "7"], "a": [1, 2]}))
    assert_array_equal(np.c_[numbers, codes], [[np.nan, -1], [7, -1]])


def in_pandas(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("hold", [lambda table: table.to_batches()[0], in_pandas])
@pytest.mark.parametrize("as_categories", [False, True])
def test_string_views_in_a_batch_or_in_pandas_are_text(hold, as_categories):
    rng = np.random.default_rng(0)
    a, cells = rng.normal(size=60), rng.choice(["u", "v", None], 60).tolist()
    views = pa.array(cells, pa.string_view())
    if as_categories:
        codes = pa.array([{"u": 0, "v": 1}.get(cell) for cell in cells])
        views = pa.DictionaryArray.from_arrays(codes, pa.array("uv", views.type))
    y = np.where(a > 0, "p", "q").tolist()
    X, clean = hold(pa.table({"a": a, "c": views})), pd.DataFrame({"a": a, "c": cells})
    labels = hold(pa.table({"y": pa.array(y, pa.string_view())}))["y"]
    assert_array_equal(encode(X), encode(clean))
    model = SelectiveClassifier(DummyClassifier(), novelty=0.1, random_state=0)
    expected = model.fit(clean, y).predict_familiarity(clean)
    assert_array_equal(model.fit(X, labels).predict_familiarity(X), expected)
    assert model.feature_names_in_.tolist() == ["a", "c"]
    assert "string_view" in str(X.dtypes if hold is in_pandas else X.schema)


def test_string_views_and_long_integers():
    views = pa.array(["a", None, "a"], pa.string_view())
    expected = encode(pd.DataFrame({"a": ["a", None, "a"]}))
    assert_array_equal(encode(pa.table({"a": views})), expected)
    long = pl.Series([1, 2**100, 1], dtype=pl.Int128)
    assert_array_equal(encode(pl.DataFrame({"a": long}))[:, 0], [1, 2.0**100, 1])
    for column, cells in (views, ["a", None, "a"]), (long, [1, 2**100, 1]):
        found = Predictions.from_confidence([1, 2, 3], segments=column)
        assert found.segments.tolist() == cells


# Across the hour in which Berlin's clocks went back, on a Sunday.
BERLIN = pd.date_range("2024-10-26 22:30", periods=6, freq="h", tz="UTC").tz_convert(
    "Europe/Berlin"
)


@pytest.mark.parametrize("times", [BERLIN, BERLIN.tz_localize(None)])
def test_times_give_the_instant_the_weekday_and_the_hour_in_every_form(times):
    frame = pd.DataFrame({"t": times.insert(6, pd.NaT)})
    text = [*(t.isoformat() for t in times), ""]
    forms = [frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame)]
    texts = [hold({"t": text}) for hold in FRAMES]
    expected = encode(frame)
    assert_array_equal(expected[:, 1], [6] * 6 + [np.nan])
    assert_array_equal(expected[:, 2], [0.5, 1.5, 2.5, 2.5, 3.5, 4.5, np.nan])
    assert_allclose(np.ptp(expected[:6, 0]), (5 if times.tz else 4) * 3600, atol=128)
    for form in forms:
        assert_array_equal(encode(form), expected)
    for form in forms + texts:
        assert_array_equal(encode(frame, form), expected)


DATEUTIL_ZONE = pytest.param(
    "dateutil/Asia/Tokyo",
    marks=pytest.mark.skipif(
        pd.__version__.startswith(("2.", "3.0.")) and dateutil.__version__[0] != "2",
        reason="this pandas cannot itself list times in a zone of this dateutil",
    ),
)


def test_a_zone_without_a_name_is_read_by_its_offset():
    zone, in_utc = dateutil.tz.gettz("Asia/Tokyo"), BERLIN.tz_convert("UTC")
    times = [time.astimezone(zone) for time in in_utc.dropna().to_pydatetime()]
    frame = pd.DataFrame({"t": times}, dtype=object)
    assert_array_equal(
        encode(frame, pd.DataFrame({"t": in_utc.dropna()})), encode(frame)
    )
    assert encode(frame)[0, 2] == 7.5


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Kolkata", DATEUTIL_ZONE])
@pytest.mark.parametrize("spell", [str, lambda time: time])
def test_the_same_instants_in_another_zone_are_the_same(zone, spell):
    frame, in_utc = (
        pd.DataFrame({"t": [*map(spell, BERLIN.tz_convert(z))]}) for z in (zone, "UTC")
    )
    assert_array_equal(encode(frame, in_utc), encode(frame))
    assert encode(frame)[0, 2] == (4 if "Kolkata" in zone else 7.5)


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
    found = encode(pd.DataFrame({"wait": texts}), wait="duration")
    assert_array_equal(found[:, 0], seconds)
    with pytest.raises(ValueError, match="'a' holds text .*column_kinds"):
        kind_of([spell(pd.Timedelta(seconds=value)) for value in AMOUNTS])


@pytest.mark.parametrize("clocks", [["59:59", "1:00:00"], ["12:30", "01:00:00"]])
@pytest.mark.parametrize("kinds", [{}, {"a": "duration"}])
def test_minutes_beside_hours_are_refused(clocks, kinds):
    with pytest.raises(ValueError, match="Column 'a' h"):
        kind_of(clocks * 9, **kinds)


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d %b %Y", "%a, %B %d, %Y"])
def test_dates_that_are_not_iso_are_refused(form):
    with pytest.raises(ValueError, match="'a' holds text such as .* ISO text"):
        kind_of(pd.date_range("2020", periods=80).strftime(form))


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


@pytest.mark.parametrize("text", ["P1M", "P1Y2M", "PT1.5H", "P0.5D", "1,5 h"])
def test_durations_that_pandas_would_misread_are_refused(text):
    with pytest.raises(ValueError, match="'a' must hold durations"):
        kind_of(["PT1.5S", "P1DT2M", text], a="duration")


@pytest.mark.parametrize(
    ("fitted", "served"),
    [("01:00:00", "20:30"), ("20:30", "01:00:00"), ("17:32:06+09:00", "08:32:06Z")],
)
def test_later_clocks_in_other_units_or_zones_are_refused(fitted, served):
    frame = pd.DataFrame({"a": [fitted, None]})
    assert encode(frame, pd.DataFrame({"a": [time(1)]})) == 3600
    with pytest.raises(ValueError, match="'a' had the form hh:mm.* in fit"):
        encode(frame, pd.DataFrame({"a": [served]}))
