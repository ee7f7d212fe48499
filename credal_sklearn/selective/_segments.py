"""From ``segment_by`` and X to the segment of each row."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._inputs.columns import header
from .._inputs.rows import count_rows, take_columns
from .._inputs.segments import as_segments
from .._typing import Data, Labels


def read_segments(segment_by: Any, X: Data) -> Labels | None:
    """Apply a function to X, or take its column by name or position."""
    if segment_by is None:
        return None
    if callable(segment_by):
        values = segment_by(X)
    else:
        values = take_columns(X, np.array([_position(segment_by, X)]))
    values = values.toarray() if issparse(values) else values
    segments = as_segments(values, "What segment_by gives")
    if len(segments) != count_rows(X):
        raise ValueError(
            f"segment_by must give a value for each of the {count_rows(X)} rows; got "
            f"{len(segments)}."
        )
    return segments


def _position(column: Any, X: Data) -> int:
    names = header(X)
    if isinstance(column, str) and column in names:
        return names.index(column)
    shape = np.shape(X[:1]) if isinstance(X, list) else np.shape(X)
    width = shape[1] if len(shape) == 2 else 0
    if isinstance(column, Integral) and -width <= int(column) < width:
        return int(column) % width
    found = f"the columns {names[:20]}" if names else f"{width} unnamed columns"
    raise ValueError(
        "segment_by must be a function of X, or the name or position of a column; got "
        f"{column!r}, and X has {found}."
    )
