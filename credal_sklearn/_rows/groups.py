"""Which rows belong together, so that whatever holds rows out keeps them together."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .._utils.crossfit import code_groups, is_inner_fit
from .._utils.frames import column_names
from .._utils.messages import quote, warn_caller
from .._utils.rows import count_rows, take_rows
from .._utils.typing import Bools, Data, Floats, Ints, Labels
from .._utils.validation import check_choice
from .copies import exceed_natural_repeats, trace_copies
from .fingerprints import as_matrix, code_columns, hash_columns, hash_rows
from .likeness import (
    find_fixed_traits,
    find_partial_mark,
    find_stretch_length,
    find_stretch_of_visits,
    find_suspect_column,
)
from .synthetic import trace_synthetic

_MAX_COLUMNS = 128


class Suspect(NamedTuple):
    """A column that looks like the mark of a patient or a product."""

    position: int
    name: str | int
    codes: Ints  # the groups, if rows that share its value are held out together too


class Grouping(NamedTuple):
    """Each row's group, and how it was found."""

    codes: Ints  # from 0, with no number left out
    source: str  # "given", "copies", "series" or "none"
    originals: Ints  # the first row that each row copies, or else the row itself
    suspect: Suspect | None = None
    repeats: Ints | None = (
        None  # the originals, where copies pass for rows of their own
    )

    @property
    def n_groups(self) -> int:
        """The number of groups; a row that stands alone is one."""
        return int(self.codes.max()) + 1


class KnownValues(TypedDict):
    """The values that a suspect column had in training, as a model stores them."""

    columns: Ints  # that column, then any that tell apart the groups with one value
    names: list[str] | None  # theirs, if X had names
    hashes: Ints  # distinct, in order


def find_groups(
    X: Data, y: Labels, groups: ArrayLike | None = None, weights: Floats | None = None
) -> Grouping:
    """Give each row a group. Given ``groups`` are final.

    Without them, a row and its copies form a group, and so does a stretch of a slow
    series. A synthetic row is a copy of the nearest real one. Rows of weight 0 are no
    evidence for either.
    """
    rows = np.arange(len(y))
    if groups is not None:
        return Grouping(code_groups(groups, len(y)), "given", rows)
    table, originals = as_matrix(X), rows.copy()
    used = rows if weights is None else np.flatnonzero(weights)
    if len(used) < 2 or not table.shape[1]:
        return Grouping(rows, "none", originals)
    truth = _number(y)
    kept = table if len(used) == len(rows) else take_rows(table, used)
    originals[used] = used[find_copies(kept, truth[used])]
    columns = _columns_to_examine(table)
    codes = code_columns(table, columns)
    originals[used] = originals[used[trace_synthetic(codes[used], truth[used])]]
    source = "none" if (originals == rows).all() else "copies"
    grouping = Grouping(_number(originals), source, originals)
    if not len(columns):
        return grouping

    distinct = used[originals[used] == used]
    codes_once, truth_once = codes[distinct], truth[distinct]
    place, length = None, find_stretch_length(codes_once, truth_once)
    if (
        length is None
        and (place := find_suspect_column(codes_once, truth_once)) is None
    ):
        place = find_partial_mark(codes_once, truth_once)
    if length is None and place is None:
        length = find_stretch_of_visits(codes_once, truth_once)
    if length is not None:
        places = np.searchsorted(distinct, originals).clip(max=len(distinct) - 1)
        stretches = places * (len(distinct) // length) // len(distinct)
        return Grouping(stretches, "series", originals)
    if place is None:
        return grouping
    position, names = int(columns[place]), column_names(X)
    name = position if names is None else names[position]
    return grouping._replace(suspect=Suspect(position, name, _number(codes[:, place])))


def find_copies(X: Data, y: Labels) -> Ints:
    """Map each row to the first row that it copies, or else to itself."""
    return trace_copies(as_matrix(X), _number(y))


def without_natural_repeats(grouping: Grouping, y: Labels) -> Grouping:
    """Take a few copies for rows of their own, which future rows will repeat as often.

    A model loses little by counting such a row once, but a promise would then be about
    distinct rows, and no longer about rows as they come.
    """
    if grouping.source != "copies" or exceed_natural_repeats(grouping.originals, y):
        return grouping
    rows = np.arange(len(y))
    return Grouping(rows, "none", rows, grouping.suspect, grouping.originals)


def _number(values: Labels) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _columns_to_examine(table: Data) -> Ints:
    """Pick the first and the last columns of a wide table, where ids and traits stand.

    A sparse column that is mostly 0 shows neither a series nor a group.
    """
    columns = np.arange(table.shape[1])
    if issparse(table):
        n_stored = np.bincount(table.indices, minlength=len(columns))
        columns = columns[2 * n_stored >= table.shape[0]]
    return np.union1d(columns[: _MAX_COLUMNS // 2], columns[-_MAX_COLUMNS // 2 :])


def describe_guess(grouping: Grouping) -> str | None:
    """Describe a series or a suspect column, if one was found, in a sentence."""
    if grouping.source == "series":
        return (
            "Neighbouring rows are alike, as in a slow series or a patient's visits, "
            f"so {grouping.n_groups} stretches of rows were taken for groups."
        )
    if grouping.suspect is not None:
        return (
            f"Rows that share a value in column {quote(grouping.suspect.name)} tend to "
            "share their label, as the rows of one patient or one product do."
        )
    return None


def warn_of_guesses(grouping: Grouping, consequence: str = "") -> None:
    """Warn of a series or a suspect column, unless an outer ``fit`` does."""
    if is_inner_fit() or (guess := describe_guess(grouping)) is None:
        return
    advice = (
        "Pass groups to fit: each row's week, patient or the like, or "
        "groups=np.arange(len(y)) if the rows are independent."
        if grouping.suspect is None
        else "Pass groups to fit: each row's patient if future rows come from new "
        "ones, or groups=np.arange(len(y)) if the same values will come again."
    )
    warn_caller(" ".join(filter(None, [guess, consequence, advice])))


def remember_values(X: Data, position: int) -> KnownValues:
    """Note the values of a suspect column, for `has_new_value`.

    A new patient may be as tall as a known one, so other fixed traits are noted too.
    """
    table = as_matrix(X)
    others = np.setdiff1d(_columns_to_examine(table), position)
    codes = code_columns(table, np.r_[position, others])
    columns = np.r_[position, others[find_fixed_traits(codes[:, 0], codes[:, 1:])]]
    names = column_names(X)
    return KnownValues(
        columns=columns,
        names=None if names is None else [names[column] for column in columns],
        hashes=np.unique(hash_columns(table, columns)),
    )


def has_new_value(remembered: KnownValues, X: Data) -> Bools:
    """Mark the rows whose values in those columns were not seen in training."""
    columns, wanted = remembered["columns"], remembered["names"]
    if wanted is not None and (names := column_names(X)) is not None:
        # A Pipeline that drops a column does not mind where it is, or if it is there.
        if not set(wanted) <= set(names):
            return np.ones(count_rows(X), dtype=bool)
        columns = np.array([names.index(name) for name in wanted])
    known, hashes = remembered["hashes"], hash_columns(X, columns)
    return known.take(known.searchsorted(hashes), mode="clip") != hashes


def are_counts(X: Data, y: Labels, weights: Floats | None) -> bool:
    """Tell if this is a table of counts: each distinct row once for each label."""
    if weights is None or (weights % 1).any() or weights.max() <= 1:
        return False
    used = np.flatnonzero(weights)
    _, cells, n_rows = np.unique(
        hash_rows(X)[used], return_inverse=True, return_counts=True
    )
    classes, truth = np.unique(y[used], return_inverse=True)
    if len(np.unique(cells * len(classes) + truth)) < len(used):
        return False
    return bool(weights[used][n_rows[cells] > 1].sum() > weights.sum() / 2)


def resolve_counts(parameter: Any, X: Data, y: Labels, weights: Floats | None) -> bool:
    """Resolve ``weights_are_counts``, and warn if "auto" takes weights for counts."""
    check_choice(parameter, "weights_are_counts", ["auto", True, False])
    if parameter != "auto":
        return bool(parameter)
    found = are_counts(X, y, weights)
    if found:
        warn_of_counts()
    return found


def warn_of_counts() -> None:
    """Warn that weights were taken for counts, unless an outer ``fit`` does."""
    if not is_inner_fit():
        warn_caller(
            "sample_weight was taken for counts of rows, since the weights are whole "
            "numbers and each distinct row stands once for each label. Set "
            "weights_are_counts=True to confirm that, or False if they are sums of "
            "survey weights."
        )
