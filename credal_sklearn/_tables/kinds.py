"""Whether a column holds numbers or categories, and what to say where it is unclear."""

import re
from numbers import Real
from typing import Any

import numpy as np

from .._messages.caller import warn_caller
from .._typing import Data, Floats
from .columns import Column, is_matrix, read_columns

# What a CSV reader turns into booleans and numbers, if a batch holds nothing else.
_TRUTHS = {
    spell(str(truth)): truth
    for truth in (False, True)
    for spell in (str.lower, str.upper, str.title)
}
_INTERVAL = re.compile(r"([(\[]\S+?)(?:\.0)?(, \S+?)(?:\.0)?([)\]])")
# With more distinct numbers than this to each other value, they look like quantities.
_NUMBERS_TO_A_WORD = 10


def is_word(cell: Any) -> bool:
    """Whether a cell is text that does not read as a number."""
    if isinstance(cell, str):
        try:
            float(cell)
        except ValueError:
            return True
    return False


def refuse_words(X: Data) -> None:
    """Name the first column whose text a forest could not read as numbers."""
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) != 2 or is_matrix(X):
        return
    for column in read_columns(X):
        values = np.asarray(column.values)
        cells = values.tolist() if values.dtype.kind in "OUT" else []
        if column.is_category and values.dtype == object:
            cells = [*map(_name, set(column.cells()) - {None})]  # Intervals, too.
        if words := [*filter(is_word, cells)]:
            raise ValueError(
                f"Column {column.name!r} holds text, and a forest takes numbers: "
                f"could not convert string to float: {words[0]!r}. Use "
                "CredalStackingClassifier, which reads text columns, or put an encoder "
                "such as OneHotEncoder before the forest in a Pipeline."
            )


def is_categorical(column: Column) -> bool:
    """Whether it is declared so, or holds more text than strays among numbers."""
    if column.is_category:
        return True
    values = column.array()
    cells = values.tolist() if values.dtype == object else []
    texts = {cell for cell in cells if isinstance(cell, str)}
    if not texts:
        return column.is_text
    if numbers := {c for c in cells if isinstance(c, Real) and not isinstance(c, bool)}:
        if len(numbers) > _NUMBERS_TO_A_WORD * len(texts):
            return False
        _warn_of_mixture(column, min(texts), "Each value is read as a category")
        return True
    words = set(filter(is_word, texts))
    if len(texts - words) > _NUMBERS_TO_A_WORD * max(len(words), 3):
        others = f", and other text such as {min(words)!r}" if words else ""
        warn_caller(
            f"Column {column.name!r} holds numbers as text{others}. Each value is read "
            "as a category, so their order is lost. If they are quantities, convert "
            "the column to numbers, with NaN for gaps; if codes, to a category dtype."
        )
    return True


def read_numbers(column: Column, is_untyped: bool) -> Floats:
    """The column as floats. If it was untyped in fit, stray text counts as missing.

    Fit cannot know whether such a column has text in the rows that were held out from
    it, so that text must fare as it would have in fit.
    """
    values = column.array()
    if values.dtype.kind in "mMc":
        raise TypeError(
            f"Column {column.name!r} holds {values.dtype}. Turn it into real numbers "
            "or categories first."
        )
    if values.dtype == object and is_untyped:
        words = list(map(is_word, values))
        if any(words):
            _warn_of_mixture(column, min(values[words]), "The text counts as missing")
            values = np.where(words, np.nan, values)
    try:
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {column.name!r} must hold numbers, or else be text or categorical "
            f"in fit: {error}"
        ) from error


def name_categories(column: Column) -> list[str]:
    """Each row's category as text, which is empty for a missing value."""
    cells = column.cells()
    names = {cell: _name(cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def find_unseen(column: Column, rows: Any, known: list[str]) -> Floats:
    """The codes of rows whose names are not ``known``: NaN, but for intervals.

    An interval is the same whether its ends are written as whole numbers or as floats.
    """
    cells = np.array(column.cells(), dtype=object)
    if numbers := {cell for cell in cells[rows] if isinstance(cell, Real)}:
        _check_numbers_for_text(column, cells, numbers, known)
    codes = {_with_whole_ends(name): code for code, name in enumerate(known)}
    found = {c: codes.get(_with_whole_ends(_name(c)), np.nan) for c in set(cells[rows])}
    return np.array([found[cell] for cell in cells[rows]])


def _name(cell: Any) -> str:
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
    """Object to codes in place of text, and to text that a reader has made numbers."""
    numerals = [name for name in known if not is_word(name)]
    parsed = [n for n in numerals if float(n) in unseen and n != _name(float(n))]
    examples = parsed if numerals else [name for name in known if name]
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not examples:
        if not texts and 2 * len(numerals) < len(known):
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
