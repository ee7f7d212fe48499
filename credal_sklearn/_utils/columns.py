"""Telling what a table's column holds, and reading it as numbers, times or categories.

The stack and ``novelty`` decide a column's kind in ``fit``, and read later rows as that
kind, in whatever container and dtype they come.
"""

import re
from collections import Counter
from datetime import date, datetime, time, timedelta
from functools import cache
from numbers import Number, Real
from typing import Any, Literal, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .frames import is_frame
from .messages import warn_caller
from .series import as_objects, has_numpy_times, is_missing
from .typing import Data, Floats
from .validation import as_segments

# The last three cannot be read: "1,234" or "$5"; "3/4/2020"; lists and structs.
Kind: TypeAlias = Literal[
    "number",
    "category",
    "datetime",
    "duration",
    "formatted number",
    "formatted date",
    "nested",
]

# Up to so many distinct numerals, each in two rows on average, are codes.
_MAX_CODES = 30
# Text is a stray among numbers, or dates, if they have this many values to each of its.
_VALUES_TO_A_STRAY = 10
_GAP_WORDS = {"na", "n/a", "nan", "nat", "null", "none", "missing", "unknown", "<na>"}
_CURRENCY = r"[A-Z]{0,3}[$\xa2-\xa5\u0e3f\u20a0-\u20c0]"
_FORMATTED_NUMBER = re.compile(
    rf"[-+\u2212(]?\s?({_CURRENCY}|[A-Z]{{3}} )?\s?-?"
    r"(\d{1,3}([,.'\s]\d{2,3})+|\d+)([.,]\d+)?"
    rf"\s?({_CURRENCY}|%|(?P<unit>°?[^\W\d_]{{1,4}}|(?<=\s)[^\W\d_]+))?[-)]?"
)
# A duration as pandas or Python prints it, and in ISO 8601.
_PRINTED_DURATION = re.compile(
    r"(?=\S)((?P<days>-?\d+) days?,? ?)?"
    r"(\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d(\.\d+)?))?)?"
)
_ISO_DURATION = re.compile(
    r"P(?=\S*[DHMS])((?P<days>-?\d+)D)?"
    r"(T((?P<hours>\d+)H)?((?P<minutes>\d+)M)?((?P<seconds>\d+(\.\d+)?)S)?)?"
)
_ISO_MONTH = re.compile(r"\d{4}-\d\d")
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_FORMATTED_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2\d{2,4}(?![.\d])|\d{4}[- ]?[QW]\d\d?"
    r"|\d{1,2}/\d{4}|(19|20)\d\d/[01]\d|\d\d?:\d\d(:\d\d)? ?[AP]M"
    rf"|([a-z]+,? )?(\d\d?[- ])?{_MONTH_NAME}[- ]\d+|\d\d?{_MONTH_NAME}\d+)([, T/].*)?",
    re.IGNORECASE,
)
# What a CSV reader turns into booleans, if a batch holds nothing else.
_TRUTHS = {
    spell(str(truth)): truth
    for truth in (False, True)
    for spell in (str.lower, str.upper, str.title)
}
_INTERVAL = re.compile(r"([(\[]\S+?)(?:\.0)?(, \S+?)(?:\.0)?([)\]])")
_DAY = 86_400  # seconds


class Column(NamedTuple):
    """One column of a table."""

    name: Any  # Its position, in an array.
    values: NDArray[Any]  # Numbers or times, or else objects with None for a gap.
    is_category: bool = False  # whether its dtype declares it one
    is_text: bool = False  # whether its dtype is for text alone
    may_hold_text: bool = False

    def cells(self) -> list[Any]:
        """Give each value as text or a number, or None if it is missing."""
        return as_segments(self.values, f"Column {self.name!r}").tolist()


def read_columns(table: Data) -> list[Column]:
    """Split a data frame or a dense 2-D array into its columns."""
    if is_frame(table):
        return [*map(_from_series, nw.from_native(table).iter_columns())]
    if table.dtype.kind in "biufcmM":
        return [Column(j, values) for j, values in enumerate(table.T)]
    is_text = table.dtype != object
    return [
        Column(j, _with_none(values.tolist()), False, is_text, True)
        for j, values in enumerate(table.T)
    ]


def _from_series(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    is_whole = dtype.is_integer() or dtype == nw.Boolean
    if (
        dtype.is_float()
        or has_numpy_times(series)
        or (is_whole and not series.null_count())
    ):
        return Column(series.name, series.to_numpy())
    is_category, is_text = dtype in (nw.Categorical, nw.Enum), dtype == nw.String
    may_hold_text = is_text or dtype in (nw.Object, nw.Unknown)
    return Column(series.name, as_objects(series), is_category, is_text, may_hold_text)


def _with_none(cells: list[Any]) -> NDArray[Any]:
    return np.fromiter(
        (None if is_missing(c) else c for c in cells), object, len(cells)
    )


def infer_kind(column: Column) -> Kind:
    """Decide how to read a column, by its dtype or else by its distinct values."""
    if column.is_category:
        return "category"
    if column.values.dtype != object:
        kinds: dict[str, Kind] = {"M": "datetime", "m": "duration"}
        return kinds.get(column.values.dtype.kind, "number")
    if is_nested(column):
        return "nested"
    filled = [cell for cell in column.values if cell is not None]
    if not filled:
        return "category" if column.is_text else "number"
    values = [cell for cell in set(filled) if not is_gap(cell)]
    counts = Counter(map(_kind_of_cell, values))
    if len({_unit_of(cell) for cell in values} - {None}) > 2:  # such as seats, "12C"
        counts["category"] += counts.pop("formatted number", 0)
    n_strays = counts.pop("category", 0)
    if not counts:
        return "category"
    kind, n_values = counts.most_common(1)[0]
    if kind in ("number", "formatted number"):
        n_values = counts["number"] + counts["formatted number"]
    if _VALUES_TO_A_STRAY * n_strays >= n_values:
        if n_strays and any(type(cell) in (int, float) for cell in values):
            stray = min(str(c) for c in values if _kind_of_cell(c) == "category")
            _warn_of_mixture(column, stray, "Each value is read as a category")
        return "category"
    if kind in ("datetime", "duration"):
        return kind
    is_text = not any(isinstance(cell, Number | np.bool_) for cell in values)
    if is_text and n_values <= min(_MAX_CODES, len(filled) / 2):
        return "category"
    is_formatted = kind == "number" and counts["formatted number"]
    return "formatted number" if is_formatted else kind


def check_readable(column: Column, kind: Kind) -> None:
    """Refuse a column of one of the kinds that cannot be read."""
    advice = {
        "formatted number": "Convert it to plain numbers, such as 1234.5, or give it a "
        "category dtype if it holds codes.",
        "formatted date": "Convert it to dates or to ISO text, such as '2024-12-31', "
        "or give it a category dtype.",
    }
    if kind == "nested":
        raise TypeError(
            f"Column {column.name!r} holds lists or structs, but each value in this "
            "argument must be a string or a number. Spread it over several columns."
        )
    if kind in advice:
        example = next(c for c in column.values if c and _kind_of_cell(c) == kind)
        raise ValueError(
            f"Column {column.name!r} holds text such as {example!r}, a {kind} that can "
            f"be read in more than one way. {advice[kind]}"
        )


def is_nested(column: Column) -> bool:
    """Tell if any cell holds several values."""
    cells = column.values if column.values.dtype == object else ()
    return any(isinstance(c, list | tuple | dict | set | np.ndarray) for c in cells)


def holds_times(column: Column) -> bool:
    """Tell if most distinct values are points in time, in any form and however few."""
    if column.values.dtype != object or is_nested(column):
        return column.values.dtype.kind == "M"
    values = [cell for cell in set(column.values) if cell is not None]
    kinds = [_kind_of_cell(cell) for cell in values if not is_gap(cell)]
    return 2 * (kinds.count("datetime") + kinds.count("formatted date")) > len(kinds)


def is_gap(cell: Any) -> bool:
    """Tell if a cell is text that marks a gap: a blank, "?", "-", "NA" and the like."""
    if not isinstance(cell, str):
        return False
    return cell.strip().lower() in _GAP_WORDS or not any(map(str.isalnum, cell))


def is_word(cell: Any) -> bool:
    """Tell if a cell is text that does not read as a number."""
    if isinstance(cell, str):
        try:
            float(cell)
        except ValueError:
            return True
    return False


def _kind_of_cell(cell: Any) -> Kind:
    if isinstance(cell, Number | np.bool_):
        return "number"
    if isinstance(cell, str) and not is_word(cell):
        return "number"
    if (moment := as_time(cell)) is not None:
        return "datetime" if isinstance(moment, datetime) else "duration"
    if _FORMATTED_DATE.fullmatch(str(cell).strip()):
        return "formatted date"
    is_number = _FORMATTED_NUMBER.fullmatch(str(cell).strip())
    return "formatted number" if is_number else "category"


def _unit_of(cell: Any) -> str | None:
    match = is_word(cell) and _FORMATTED_NUMBER.fullmatch(cell.strip())
    return match["unit"] if match else None


def as_time(cell: Any) -> datetime | timedelta | None:
    """Convert a time or its text; a time of day becomes the time since midnight."""
    if not isinstance(cell, date | time | timedelta | np.datetime64 | np.timedelta64):
        text = str(cell).strip()  # pandas' periods print as ISO text
        text = f"{text}-01" if _ISO_MONTH.fullmatch(text) else text
        if match := _PRINTED_DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text):
            return timedelta(**{k: float(v) for k, v in match.groupdict("0").items()})
        if text[4:5] != "-" and text[2:3] != ":" and text[8:9] != "T":
            return None  # Python would also read "12" and "20200101".
        try:
            cell = (time if text[2:3] == ":" else datetime).fromisoformat(text)
        except ValueError:
            return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, time):
        return datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min
    if isinstance(cell, datetime | timedelta):
        return cell
    return datetime.combine(cell, time()) if isinstance(cell, date) else None


def read_numbers(column: Column, had_text: bool) -> Floats:
    """Read a column as floats, with NaN for gaps and for the text that marks them.

    If it could hold text in fit (``had_text``), other stray words are gaps too. Fit
    cannot know whether the rows that were held out from it have such words, so they
    must fare as they would have in fit.
    """
    values = column.values
    if values.dtype.kind in "mMc":
        raise TypeError(
            f"Column {column.name!r} holds {values.dtype}, where real numbers belong."
        )
    if values.dtype == object and any(words := list(map(is_word, values))):
        strays = {cell for cell in values[words] if not is_gap(cell)}
        if any(_kind_of_cell(cell) == "formatted number" for cell in strays):
            check_readable(column, "formatted number")
        if strays and had_text:
            _warn_of_mixture(column, min(strays), "The text counts as missing")
        if had_text or not strays:
            values = np.where(words, np.nan, values)
    try:
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {column.name!r} must hold numbers, or else be text or categorical "
            f"in fit: {error}"
        ) from error


def read_durations(column: Column) -> Floats:
    """Read durations, or times of day, as seconds."""
    if column.values.dtype.kind == "m":
        return column.values / np.timedelta64(1, "s")
    spans = _read_times(column, timedelta, "durations or times of day")
    return np.array([np.nan if s is None else s.total_seconds() for s in spans])


def find_zone(column: Column) -> str | None:
    """Name the zone of a column of times: None if they have none, "" if no one name."""
    if column.values.dtype != object:
        return None
    moments = filter(None, _read_times(column, datetime, "dates or times"))
    if not (names := {str(moment.tzinfo) for moment in moments if moment.tzinfo}):
        return None
    return names.pop() if len(names) == 1 and names <= _zone_names() else ""


def read_datetimes(column: Column, zone: str | None) -> Floats:
    """Read times as three columns: seconds since 1970, the weekday, and the hour.

    The last two are by the clock in ``zone``, which is what `find_zone` gave in fit.
    """
    if column.values.dtype.kind == "M":
        instants = clocks = _as_seconds(column.values)
        has_zone = np.zeros(len(instants), dtype=bool)
    else:
        moments = _read_times(column, datetime, "dates or times")
        has_zone = np.array([bool(m and m.tzinfo) for m in moments], dtype=bool)
        if zone:
            home = ZoneInfo(zone)
            moments = [m.astimezone(home) if m and m.tzinfo else m for m in moments]
        on_clock = [m and m.replace(tzinfo=None) for m in moments]
        offsets = [(m and m.utcoffset()) or timedelta() for m in moments]
        clocks = _as_seconds(np.array(on_clock, "M8[us]"))
        instants = clocks - [offset.total_seconds() for offset in offsets]
    if (has_zone[~np.isnan(instants)] != (zone is not None)).any():
        raise ValueError(
            f"Column {column.name!r} has times with a zone and times without one, in "
            f"fit or since, which cannot be compared. Give a zone to all of them, or "
            f"to none."
        )
    days, seconds = np.divmod(clocks, _DAY)
    # Monday is 0, and 1970 began on a Thursday.
    return np.column_stack([instants, (days + 3) % 7, seconds / 3600])


def _as_seconds(moments: NDArray[Any]) -> Floats:
    return (moments.astype("M8[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _read_times(column: Column, wanted: type, name: str) -> list[Any]:
    """Convert each cell to ``wanted``, or None. Stray words are gaps, as in numbers."""
    times, strays = [], set()
    for cell in column.values:
        moment = None if is_missing(cell) else as_time(cell)
        times.append(moment if isinstance(moment, wanted) else None)
        if times[-1] is None and not (is_missing(cell) or is_gap(cell)):
            strays.add(cell)
    if others := [cell for cell in strays if _kind_of_cell(cell) != "category"]:
        raise ValueError(
            f"Column {column.name!r} must hold {name}, or their ISO text, as it did in "
            f"fit; got {min(others, key=str)!r}."
        )
    if strays:
        warn_caller(
            f"Column {column.name!r} holds {name} and other text, such as "
            f"{min(strays, key=str)!r}. The text counts as missing."
        )
    return times


_zone_names = cache(available_timezones)


def name_categories(column: Column) -> list[str]:
    """Give each row's category as text, which is empty for a missing value."""
    cells = column.cells()
    names = {cell: _category_name(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def count_repeated_categories(column: Column) -> Counter[str]:
    """Count the categories that a model may store, and the missing values.

    A value that is seen once teaches nothing, and may be a name or an address.
    """
    counts = Counter(name_categories(column))
    return Counter({name: n for name, n in counts.items() if n > 1 or not name})


def find_unseen(column: Column, rows: Any, known: list[str]) -> Floats:
    """Give the codes of rows whose names are not ``known``: NaN, but for intervals.

    An interval is the same whether its ends are written as whole numbers or as floats.
    """
    cells = np.array(column.cells(), dtype=object)
    if numbers := {cell for cell in cells[rows] if isinstance(cell, Real)}:
        _check_numbers_for_text(column, cells, numbers, known)
    codes = {_with_whole_ends(name): code for code, name in enumerate(known)}
    found = {
        cell: codes.get(_with_whole_ends(_category_name(cell)), np.nan)
        for cell in set(cells[rows])
    }
    return np.array([found[cell] for cell in cells[rows]])


def _category_name(cell: Any) -> str:
    if cell is None:
        return ""
    cell = _TRUTHS.get(cell, cell)
    is_whole = isinstance(cell, Real) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)


def _with_whole_ends(name: str) -> str:
    match = _INTERVAL.fullmatch(name)
    return "".join(match.groups()) if match else name


def _check_numbers_for_text(
    column: Column, cells: Any, unseen: set[Any], known: list[str]
) -> None:
    """Refuse codes in place of text, and text that a reader has turned into numbers."""
    numerals = [name for name in known if not is_word(name)]
    parsed = [
        n for n in numerals if float(n) in unseen and n != _category_name(float(n))
    ]
    examples = parsed if numerals else [name for name in known if name]
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not examples:
        if not texts and 2 * len(numerals) < len([*filter(None, known)]):
            warn_caller(
                f"Column {column.name!r} held mostly words in fit, and now holds only "
                f"numbers, such as the unknown {min(unseen)!r}. If they are codes, "
                "give the same text instead."
            )
        return
    if texts:
        _warn_of_mixture(column, min(texts), "The numbers count as unknown categories")
        return
    raise ValueError(
        f"Column {column.name!r} held text such as {examples[0]!r} in fit, and now "
        f"holds numbers such as {min(unseen)!r}. Give it as the same text, and not as "
        "codes or parsed numbers."
    )


def _warn_of_mixture(column: Column, text: str, reading: str) -> None:
    warn_caller(
        f"Column {column.name!r} holds both numbers and text, such as {text!r}. "
        f"{reading}. Convert the column to numbers, with NaN for gaps, or to a "
        "category dtype."
    )
