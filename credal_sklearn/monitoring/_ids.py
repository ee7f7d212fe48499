"""Users' keys for their rows, as values that are equal however they were held."""

from collections.abc import Hashable, Iterable
from datetime import date
from typing import Any

import numpy as np

from .._utils.messages import first_few, quote
from .._utils.typing import Ints, Labels


def as_ids(ids: Any) -> list[Hashable]:
    """Convert one id, or one for each row. The rows of a table are keys of parts."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    elif hasattr(ids, "shape") or hasattr(ids, "__array__"):
        array = np.atleast_1d(np.asarray(ids))
        if array.ndim == 2:
            ids = [row[0] if len(row) == 1 else tuple(row) for row in array]
        else:  # tolist would turn some units of time into integers.
            ids = array if array.dtype.kind in "mM" else array.tolist()
    ids = list(ids)
    return ids if set(map(type, ids)) <= {int, str} else [_plain(key) for key in ids]


def _plain(key: Any) -> Hashable:
    if isinstance(key, tuple | list):  # JSON turns one into the other.
        return tuple(_plain(part) for part in key)
    if getattr(key, "tzinfo", None) is None and isinstance(key, date):
        key = np.datetime64(key.isoformat())
    elif hasattr(key, "to_pydatetime"):  # skops cannot load a pandas Timestamp.
        key = key.to_datetime64() if key.nanosecond else key.to_pydatetime()
    if isinstance(key, np.datetime64 | np.timedelta64):
        # Before NumPy 2.2, equal times in different units hash differently.
        coarse = key.astype(f"{key.dtype.kind}8[us]")
        key = coarse if coarse == key else key
    elif isinstance(key, np.generic):
        key = key.item()
    # NaN and NaT differ from themselves, and pandas' NA will not say.
    is_value = isinstance(key, Hashable) and not isinstance(key, bool | type(None))
    if not (is_value and isinstance(same := key == key, bool | np.bool_) and same):
        raise ValueError(
            f"ids must hold keys, such as integers or text, with none missing; got "
            f"{key!r}."
        )
    if isinstance(key, float) and key.is_integer():
        if abs(key) >= 2**53:
            raise ValueError(
                f"ids holds the float {key!r}, which has lost its last digits. Give "
                "integers or text."
            )
        return int(key)
    return key


def first_places(ids: list[Hashable]) -> Ints:
    """For each id, the place at which it first occurs."""
    if len(set(ids)) == len(ids):
        return np.arange(len(ids))
    places = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return np.fromiter(map(places.get, ids), np.intp, len(ids))


def id_array(ids: list[Hashable]) -> Labels:
    """Integers as integers; any other ids as the objects that they are."""
    if set(map(type, ids)) <= {int} and (array := np.array(ids)).dtype.kind in "iu":
        return array
    return np.fromiter(ids, object if ids else int, len(ids))


def name_ids(ids: list[Hashable], which: Labels) -> str:
    """Some of the ids, for a message."""
    return first_few([quote(ids[place]) for place in np.flatnonzero(which)], limit=5)
