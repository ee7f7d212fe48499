"""The segment of each row, such as a region or a product line."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Ints, Labels
from .validation import as_column


def as_segments(segments: ArrayLike, name: str = "segments") -> Labels:
    """Copy one value a row into an array; None stands for every missing value."""
    # NumPy would turn a list of text and NaN into text.
    values = as_column(segments, name, object if isinstance(segments, list) else None)
    if values.dtype.kind in "biuUS":
        return values.copy()
    if values.dtype.kind in "mM":
        text = values.astype("M8[s]" if values.dtype.kind == "M" else "m8[s]")
        return np.where(np.isnat(values), None, text.astype(str))  # type: ignore[call-overload]
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        if not missing.any():
            return values.copy()
        values = as_column(segments, name, object)  # Nullable integers stay integers.
    given = values.tolist()
    try:
        plain = {value: _plain(value) for value in set(given)}
    except TypeError as error:
        raise ValueError(f"{name} must hold text or numbers: {error}") from error
    return np.array([plain[value] for value in given], dtype=object)


def _plain(value: Any) -> Any:
    # NaN and NaT differ from themselves, and pandas' NA will not say.
    if value is None or not isinstance(same := value == value, bool | np.bool_):
        return None
    if not same:
        return None
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date | np.datetime64):
        return str(np.datetime64(value).astype("M8[s]"))
    if isinstance(value, timedelta | np.timedelta64):
        return str(np.timedelta64(value).astype("m8[s]"))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def group_segments(segments: Labels) -> tuple[list[Any], Ints]:
    """The distinct results of `as_segments`, in order, and each row's place."""
    if segments.dtype != object:
        distinct, places = np.unique(segments, return_inverse=True)
        return distinct.tolist(), places
    values = segments.tolist()
    names = sorted(set(values), key=lambda v: (v is None, isinstance(v, str), v))
    place_of = {name: place for place, name in enumerate(names)}
    return names, np.fromiter(map(place_of.get, values), np.intp, len(values))
