"""Users' keys for their rows, as values that are equal however they were held."""

import json
from collections.abc import Hashable, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np

from ..._utils.frames import is_frame
from ..._utils.messages import first_few, quote
from ..._utils.series import as_objects, as_series, has_numpy_times, is_missing
from ..._utils.typing import Ints, Labels

# PostgreSQL cannot index a much longer key.
_MAX_CHARACTERS = 2000
# For each kind of id that JSON lacks: its type, and how it becomes text and back.
_KINDS: dict[str, tuple[type, Any, Any]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, lambda key: format(key, "f").rstrip("0"), Decimal),
    "instant": (datetime, datetime.isoformat, datetime.fromisoformat),
    "time": (np.datetime64, str, np.datetime64),
    "duration": (
        np.timedelta64,
        lambda key: [int(key.astype(np.int64)), np.datetime_data(key.dtype)[0]],
        lambda parts: np.timedelta64(*parts),
    ),
}


def as_ids(ids: Any) -> list[Hashable]:
    """Convert one id, or one for each row. The rows of a table are keys of parts."""
    if isinstance(ids, str | bytes):
        ids = [ids]
    elif (series := as_series(ids)) is not None:
        ids = _read_series(series)
    elif is_frame(ids):
        ids = zip(*map(_read_series, nw.from_native(ids).iter_columns()), strict=True)
    elif not isinstance(ids, Iterable):
        ids = [ids]
    elif hasattr(ids, "__array__"):
        array = np.atleast_1d(np.asarray(ids))
        if array.ndim == 2:
            ids = [row[0] if len(row) == 1 else tuple(row) for row in array]
        else:  # tolist would turn some units of time into integers.
            ids = array if array.dtype.kind in "mM" else array.tolist()
    ids = list(ids)
    return ids if set(map(type, ids)) <= {int, str} else [*map(_canonical, ids)]


def _read_series(series: nw.Series[Any]) -> Any:
    if has_numpy_times(series):
        return series.to_numpy()
    if series.dtype != nw.Datetime:
        return as_objects(series).tolist()
    # Python's own times would lose the nanoseconds.
    instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    coarse = instants.astype("M8[us]")
    return [
        rounded.item().replace(tzinfo=UTC) if rounded == instant else instant
        for rounded, instant in zip(coarse, instants, strict=True)
    ]


def _canonical(key: Any) -> Hashable:
    """Give one value to all the forms of a key."""
    if isinstance(key, tuple | list):  # JSON turns one into the other.
        return tuple(map(_canonical, key))
    if (
        not isinstance(key, Hashable)
        or isinstance(key, bool | np.bool_)
        or is_missing(key)
    ):
        raise ValueError(
            f"ids must hold keys, such as integers or text, with none missing; got "
            f"{key!r}."
        )
    if getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0):
        key = key.to_numpy()  # type: ignore[attr-defined]
    elif isinstance(key, datetime) and key.tzinfo is not None:
        # Two times of one zone compare equal across the hour in which clocks go back.
        # The text also makes a plain datetime of pandas', which skops cannot load.
        return datetime.fromisoformat(key.astimezone(UTC).isoformat())
    elif isinstance(key, date):
        key = np.datetime64(key.isoformat())
    elif isinstance(key, timedelta):
        key = np.timedelta64(key // timedelta(microseconds=1), "us")
    if isinstance(key, np.datetime64 | np.timedelta64):
        # Before NumPy 2.2, equal times in different units hash differently.
        coarse = key.astype(f"{key.dtype.kind}8[us]")
        return coarse if coarse == key else key
    key = key.item() if isinstance(key, np.generic) else key
    if isinstance(key, float) and key.is_integer() and abs(key) >= 2**53:
        raise ValueError(
            f"ids holds the float {key!r}, which has lost its last digits. Give "
            "integers or text."
        )
    is_whole = (
        isinstance(key, float | Decimal) and abs(key) != np.inf and key == int(key)
    )
    return int(key) if is_whole else key


def ids_to_text(ids: list[Hashable]) -> list[str]:
    """Write results of `as_ids` as JSON in ASCII, which is the same for equal ids."""
    encode = json.JSONEncoder(default=_tag).encode
    texts = [str(key) if type(key) is int else encode(key) for key in ids]
    if max(map(len, texts), default=0) > _MAX_CHARACTERS:
        raise ValueError(
            f"In a database, an id may take up to {_MAX_CHARACTERS} characters as "
            f"JSON. Give a hash of a longer one."
        )
    return texts


def ids_from_text(texts: list[str]) -> list[Hashable]:
    """Undo `ids_to_text`."""
    return as_ids(json.loads(f"[{','.join(texts)}]", object_hook=_untag))


def _tag(key: Any) -> dict[str, Any]:
    for name, (kind, to_text, _) in _KINDS.items():
        if isinstance(key, kind):
            return {name: to_text(key)}
    raise ValueError(
        "In a database, ids must be numbers, text, bytes, times, UUIDs or tuples of "
        f"those; got a {type(key).__name__}."
    )


def _untag(tagged: dict[str, Any]) -> Any:
    ((name, text),) = tagged.items()
    return _KINDS[name][2](text)


def first_places(ids: list[Hashable]) -> Ints:
    """Find, for each id, the place at which it first occurs."""
    if len(set(ids)) == len(ids):
        return np.arange(len(ids))
    places = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return np.fromiter(map(places.get, ids), np.intp, len(ids))


def id_array(ids: list[Hashable]) -> Labels:
    """Make an array of integers, or else of the objects that the ids are."""
    if set(map(type, ids)) <= {int} and (array := np.array(ids)).dtype.kind in "iu":
        return array
    return np.fromiter(ids, object if ids else int, len(ids))


def name_ids(ids: list[Hashable], which: Labels) -> str:
    """List some of the marked ids, for a message."""
    return first_few([quote(ids[place]) for place in np.flatnonzero(which)], limit=5)
