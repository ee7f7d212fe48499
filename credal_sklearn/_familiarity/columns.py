"""Choosing the columns that can make a row strange."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._tables.columns import Column, read_columns
from .._tables.counters import (
    are_timestamps,
    is_counter,
    may_be_sorted_measurement,
    numbers_in_names,
)
from .._tables.kinds import declared_kinds, holds_dates
from .._tables.reader import TableReader, find_kinds, make_reader
from .._utils.frames import as_table
from .._utils.messages import first_few, quote, warn_caller
from .._utils.ridge import fullest_columns
from .._utils.typing import Data, Estimator, Floats
from .._utils.wrappers import unfreeze
from .ranges import Ranges, ranges_of
from .used_columns import used_columns
from .words import by_words, find_vectorizers

_MAX_SPARSE_COLUMNS = 1024
MAX_LEVELS = 1000


def as_rows(X: Data) -> Data:
    """Convert a table by `as_table`, and documents to one column; else give None."""
    if _count_axes(X) == 2:
        return as_table(X)
    cells = np.array(X, dtype=object)
    is_text = cells.ndim == 1 and any(isinstance(cell, str) for cell in cells)
    return cells[:, None] if is_text else None


def _count_axes(X: Data) -> int:
    return len(X.shape) if hasattr(X, "shape") else np.array(X, dtype=object).ndim


def check_table(X: Data) -> Data:
    """Convert X by `as_rows`, and refuse it if it is neither a table nor documents."""
    if (table := as_rows(X)) is None:
        raise ValueError(
            "novelty needs a table of rows and columns, or a list of texts. Reshape "
            "your data if it is one row or column of numbers, and turn images and the "
            "like into columns before they are given as X."
        )
    return table


def is_too_wide(table: Data) -> bool:
    """Tell if the table is so wide that only its fullest columns are read."""
    return issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS


def choose_columns(
    model: Estimator, X: Data, column_kinds: Any
) -> tuple[TableReader, dict[int, Estimator], Ranges | None]:
    """Fit a reader of the columns that reach the classifier; find those of free text.

    Dates and counters are left out: every later row would lie beyond them. The ranges
    of any numbers that were taken for timestamps come last.
    """
    table = check_table(X)
    declared = declared_kinds(getattr(unfreeze(model), "column_kinds", None), table)
    declared |= declared_kinds(column_kinds, table)
    is_documents = _count_axes(X) == 1
    used = np.arange(1) if is_documents else used_columns(model, table)
    if is_too_wide(table):
        used = used[fullest_columns(table[:, used], _MAX_SPARSE_COLUMNS)]
    kinds = find_kinds(table, declared, np.union1d(used, [*declared]).astype(int))
    # A sparse table has neither dates, nor texts, nor counters.
    columns = (
        {}
        if issparse(table)
        else dict(zip(kinds, read_columns(table, kinds), strict=True))
    )
    kinds |= {
        j: "datetime" for j in columns if j not in declared and holds_dates(columns[j])
    }
    texts = {j: columns[j] for j in columns if declared.get(j, "text") == "text"}
    found = find_vectorizers(model, texts, kinds, is_documents)
    vectorizers = {j: by_words(found[j], texts[j]) for j in found}
    kinds |= dict.fromkeys(vectorizers, "text")

    unread = {j: kind for j, kind in kinds.items() if kind in ("datetime", "text")}
    guessed = {j: columns[j] for j in columns if j not in declared and j not in unread}
    counters = _find_counters(table, guessed, kinds)
    stamps = [
        j for j in counters if kinds[j] == "number" and are_timestamps(counters[j])
    ]
    kinds |= dict.fromkeys(counters, "ignore")
    kinds = {j: kind for j, kind in kinds.items() if j not in unread}
    reader = make_reader(table, kinds, max_levels=MAX_LEVELS)
    if not len(reader.numeric) + len(reader.categorical) + len(vectorizers):
        raise ValueError(
            "novelty needs a column of numbers, categories or text that reaches the "
            "classifier; X has none."
        )
    reader.kinds |= unread
    if not stamps:
        return reader, vectorizers, None
    values = np.column_stack([counters[j] for j in stamps])
    return reader, vectorizers, ranges_of(values, np.array(stamps))


def _find_counters(
    table: Data, columns: dict[int, Column], kinds: dict[int, str]
) -> dict[int, Floats]:
    """Read the columns that only count, unless that would leave nothing to read."""
    if not columns:
        return {}
    numeric = {j: kinds[j] for j in columns if kinds[j] in ("number", "duration")}
    numbers = make_reader(table, numeric, is_strict=False).read(table).numbers
    values = dict(zip(numeric, (v.astype(float) for v in numbers.T), strict=True))
    names = [j for j in columns if kinds[j] in ("category", "doubtful", "ambiguous")]
    values |= {j: numbers_in_names(columns[j]) for j in names}
    found = {j: values[j] for j in values if is_counter(values[j])}
    if len(found) == sum(kind not in ("ignore", "datetime") for kind in kinds.values()):
        return {}
    if unsure := [j for j in found if may_be_sorted_measurement(values[j])]:
        skipped = [columns[j].name for j in unsure]
        kind = numeric.get(unsure[0], "category")
        warn_caller(
            f"novelty skips the column {first_few([*map(quote, skipped)])}, whose "
            "values follow the rows' order, as a day's number does. If the table is "
            "only sorted by it, shuffle the rows, or give "
            f"column_kinds={{{skipped[0]!r}: {kind!r}}} to SelectiveClassifier, "
            "NoveltyScorer or the stack. The kind 'ignore' confirms the skipping."
        )
    return found
