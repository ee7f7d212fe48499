"""The share of ordinary rows that are at least as strange as a row.

A row shows four signs of being strange: its distance from every class, a number well
beyond all that its column has held, a category not seen before, and a text of unusual
words. Each becomes the share of ordinary rows that show as much of it, and the shares
are multiplied. Ordinary rows are the training rows, each measured with its fold left
out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, check_random_state

from .._tables.categories import UNKNOWN
from .._tables.reader import Rows, TableReader
from .._utils.arrays import dot
from .._utils.crossfit import code_groups
from .._utils.ridge import as_dense
from .._utils.rows import as_indexable, iter_chunks, map_chunks, take_rows
from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Data, Estimator, Floats, Ints, Seed
from .._utils.validation import as_segments, group_segments
from .columns import MAX_LEVELS, check_table, choose_columns, is_too_wide
from .distance import Hulls, choose_landmarks, fit_hulls, hull_distances
from .ranges import (
    TAIL,
    Descriptions,
    Ranges,
    describe_number,
    excesses,
    name_column,
    ranges_of,
    read_any_numbers,
    usual_ranges,
)
from .words import Vocabulary, fit_vocabulary, measure_words, split_words

_MAX_ROWS = 10_000
_N_FOLDS = 10
_ROWS_FOR_FOLDS = 4000
_FEW_LEVELS = 32
_MARGIN = 0.5  # standard deviations
_MAX_NOVELTY = 1e6
# No later or earlier time differs by this factor; another unit does, or an amount.
_TIMESTAMP_FACTOR = 10
_COMBINATION = "no value is far outside its range, but the row as a whole is unusual"


class Known(TypedDict):
    """What some training rows were like."""

    hulls: Hulls
    extremes: Ranges
    counts: list[Ints]  # for each categorical column, its rows by code; UNKNOWN last
    vocabularies: list[Vocabulary]  # for each column of free text


class Signs(NamedTuple):
    """How some rows differ from the known ones."""

    distance: Floats  # (n,)
    excess: Floats  # (n,)
    unknown: Bools  # (n, t)
    surprise: Floats  # (n, w)


class Ordinary(TypedDict):
    """The signs that ordinary rows show."""

    distances: Floats  # (r,): sorted
    excesses: Floats  # (r,): sorted
    unknown: Floats  # (t,): the share of rows with an unknown category
    surprises: Floats  # (w, r): sorted


@dataclass(eq=False, repr=False)
class Familiarity(VersionedMixin):
    """A fitted score. It is stored inside models, so its fields are a file format."""

    reader: TableReader
    vectorizers: dict[int, Estimator]  # for each column of free text, by its position
    known: Known
    ordinary: Ordinary
    reference: Floats  # (r,): the strangeness of ordinary rows, sorted
    closed: Bools  # (t,): the columns of few levels
    usual: Ranges
    unbounded: Bools  # (c,): the numeric columns in which an infinity is usual
    timestamps: Ranges | None = None  # of the numbers that are skipped for being times

    @property
    def n_reference(self) -> int:
        """How many ordinary rows the shares are measured on."""
        return len(self.reference)

    @property
    def ignored_columns(self) -> list[Any]:
        """The names, or else the indices, of the columns that make no row strange."""
        kinds = self.reader.column_kinds()
        return [name for name in kinds if kinds[name] in ("ignore", "datetime")]

    def predict(self, X: Data) -> Floats:
        """Find the share of ordinary rows that are at least as strange as each row.

        The row counts itself, so the least share is ``1 / (n_reference + 1)``. Only a
        new category in a column of few levels gets 0, or a timestamp of another size.
        """
        return map_chunks(self._predict, check_table(X), row_bytes=self._row_bytes)[0]

    def novelty(self, X: Data) -> Floats:
        """Measure strangeness on the scale of ``reference``, and on past its end."""
        return map_chunks(self._novelty, check_table(X), row_bytes=self._row_bytes)[0]

    def describe(self, X: Data) -> Descriptions:
        """Name and describe the column, if any, that stands out in unfamiliar rows."""
        chunks = iter_chunks(self._describe, check_table(X), row_bytes=self._row_bytes)
        found = [pair for chunk in chunks for pair in chunk]
        return [column for column, _ in found], [text for _, text in found]

    @property
    def _row_bytes(self) -> int:
        width = len(self.reader.numeric) + self.known["hulls"]["landmarks"].shape[1]
        return 32 * (width + len(self.closed))

    def _signs(self, table: Data) -> Signs:
        texts = _read_texts(self.reader, self.vectorizers, table)
        return _measure(self.known, _read_rows(self.reader, table), texts)

    def _predict(self, table: Data) -> tuple[Floats]:
        signs = self._signs(table)
        shares = _share_at_least(self.reference, _strangeness(self.ordinary, signs))
        return (np.where(self._is_impossible(table, signs), 0.0, shares),)

    def _is_impossible(self, table: Data, signs: Signs) -> Bools:
        is_impossible: Any = signs.unknown[:, self.closed].any(axis=1)
        is_impossible[[*self._odd_timestamps(table)]] = True
        return is_impossible

    def _odd_timestamps(self, table: Data) -> dict[int, tuple[str | None, str]]:
        """Name and describe, by row, a supposed timestamp of quite another size."""
        if (ranges := self.timestamps) is None:
            return {}
        columns, names = ranges["columns"], self.reader.names
        values = read_any_numbers(table, columns, self.reader)
        is_odd = values <= ranges["low"] / _TIMESTAMP_FACTOR
        is_odd |= values >= ranges["high"] * _TIMESTAMP_FACTOR
        found: dict[int, tuple[str | None, str]] = {}
        for row, place in np.argwhere(is_odd).tolist():
            name = name_column(columns[place], names)
            words = describe_number(ranges, place, values[row, place])
            found[row] = name, f"{name} {words}"
        return found

    def _novelty(self, table: Data) -> tuple[Floats]:
        signs, ordinary = self._signs(table), self.ordinary
        # A share stops falling at the strangest ordinary row; these go on from there.
        beyond = (
            np.maximum(signs.distance / ordinary["distances"][-1] - 1, 0)
            + np.maximum(signs.excess - ordinary["excesses"][-1], 0)
            + self.reference[-1] * self._is_impossible(table, signs)
            + self.reference[-1]
            * (signs.surprise > ordinary["surprises"][:, -1]).any(axis=1)
        )
        return (np.minimum(_strangeness(ordinary, signs) + beyond, _MAX_NOVELTY),)

    def _describe(self, table: Data) -> list[tuple[str | None, str]]:
        reader, rows = self.reader, _read_rows(self.reader, table)
        categories = [c.cells() for c in reader.columns(table, reader.categorical)]
        columns = [*reader.numeric, *reader.categorical, *self.vectorizers]
        n_numeric, n_coded = len(reader.numeric), len(reader.categorical)
        odd_texts, unseen = self._odd_texts(table)
        oddness = np.hstack(
            [self._odd_numbers(rows), self._odd_categories(rows), odd_texts]
        )

        def describe(row: int, place: int) -> tuple[str | None, str]:
            name = name_column(columns[place], reader.names)
            if not oddness[row, place]:
                if len(columns) == 1:
                    return name, f"few ordinary rows are like it in {name}"
                return None, _describe_combination(len(columns), reader.n_columns)
            if place < n_numeric:
                words = describe_number(self.usual, place, rows.numbers[row, place])
            elif (place := place - n_numeric) < n_coded:
                counts, code = self.known["counts"][place], rows.codes[row, place]
                words = _describe_category(categories[place][row], code, counts)
            else:
                share = unseen[row, place - n_coded]
                words = f"has unusual words, of which {share:.0%} were never seen"
                if reader.n_columns == 1 and reader.names is None:
                    return name, f"the text {words}"
            return name, f"{name} {words}"

        stamps, places = self._odd_timestamps(table), oddness.argmax(axis=1)
        return [stamps.get(row) or describe(row, j) for row, j in enumerate(places)]

    def _odd_texts(self, table: Data) -> tuple[Floats, Floats]:
        """Rate texts as `_odd_categories` does, and give their shares of new words."""
        oddness, unseen = np.zeros((2, table.shape[0], len(self.vectorizers)))
        for k, texts in enumerate(_read_texts(self.reader, self.vectorizers, table)):
            surprise, unseen[:, k] = measure_words(self.known["vocabularies"][k], texts)
            share = _share_at_least(self.ordinary["surprises"][k], surprise)
            oddness[:, k] = -np.log10(share) * (share < 0.1)
        return oddness, unseen

    def _odd_numbers(self, rows: Rows) -> Floats:
        """Standard deviations outside the usual range; 0 if too little to remark on.

        Most rows of a wide table are a little outside some range, and not strange for
        that. A number beyond the extremes is what the score counts, so it comes first.
        """
        excess = excesses(self.usual, rows.numbers).clip(max=1e300)
        beyond = _beyond(self.known, rows).clip(max=1e300)
        far = np.where(excess >= 1, 1 - 1 / (1 + excess), 0)
        oddness = np.where(beyond > 0, 1 + beyond, far)
        return np.where(np.isinf(rows.numbers) & self.unbounded, 0, oddness)

    def _odd_categories(self, rows: Rows) -> Floats:
        """Rate how odd categories are, on a scale that ranks them among numbers."""
        oddness = np.zeros(rows.codes.shape)
        for place, counts in enumerate(self.known["counts"]):
            ordered, share = np.sort(counts[:-1]), self.ordinary["unknown"][place]
            as_rare = ordered.cumsum()[ordered.searchsorted(counts[:-1], "right") - 1]
            rare = 0.5 * (as_rare + counts[-1] <= TAIL * counts.sum())
            new = np.inf if self.closed[place] else -np.log10(share) * (share < 0.5)
            oddness[:, place] = np.append(rare, new)[rows.codes[:, place]]
        return oddness


def fit_familiarity(
    model: Estimator,
    X: Data,
    y: ArrayLike,
    *,
    weights: Floats | None = None,
    groups: ArrayLike | None = None,
    column_kinds: Any = None,
    random_state: Seed = None,
    min_rows: int = 10,
) -> Familiarity:
    """Learn what the rows of X are like, in the columns that reach ``model``.

    Rows of weight 0 are left out, and all others count alike.
    """
    X, truth = as_indexable(X), group_segments(as_segments(y, "y"))[1]
    check_consistent_length(X, truth)
    units = np.arange(len(truth)) if groups is None else code_groups(groups, len(truth))
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        X, truth, units = take_rows(X, kept), truth[kept], units[kept]
    table = check_table(X)
    if len(truth) < min_rows:
        raise ValueError(
            f"novelty needs at least {min_rows} rows to learn what is ordinary; got "
            f"n_samples={len(truth)}."
        )
    # Around a seeded or frozen classifier, a second fit is expected to score the same.
    rng = check_random_state(0 if random_state is None else random_state)
    folds, order = _draw_folds(units, rng), rng.permutation(len(truth))
    # Rows that choose the columns to read fill them better than later rows will.
    chooses = (folds % 2 == 1) & is_too_wide(table)
    choosing = take_rows(table, chooses) if chooses.any() else X
    reader, vectorizers, timestamps = choose_columns(model, choosing, column_kinds)
    # Every row's categories count. Numbers are read from a plain sample of the rows,
    # and from as many more as the rare classes need.
    codes = reader.read_codes(table)
    places = np.union1d(
        np.arange(len(order))[:_MAX_ROWS], choose_landmarks(truth[order])
    )
    sample, is_plain = order[places], places < _MAX_ROWS
    is_plain &= ~chooses[sample]
    sampled = take_rows(table, sample)
    rows, texts = _read_rows(reader, sampled), _read_texts(reader, vectorizers, sampled)

    def learn(used: Bools) -> Known:
        own, labels = rows.take(used[sample]), truth[sample][used[sample]]
        extremes = ranges_of(own.numbers, reader.numeric)
        return Known(
            hulls=fit_hulls(own, labels, extremes),
            extremes=extremes,
            counts=_count_levels(reader.levels, codes[used]),
            vocabularies=[fit_vocabulary(t[used[sample]], labels) for t in texts],
        )

    def measure(fold: int) -> Signs:
        held = is_plain & (folds[sample] == fold)
        return _measure(learn(folds != fold), rows.take(held), [t[held] for t in texts])

    measured = map(measure, np.unique(folds[sample[is_plain]]))
    signs = Signs(*map(np.concatenate, zip(*measured, strict=True)))
    ordinary = Ordinary(
        distances=np.sort(signs.distance),
        excesses=np.sort(signs.excess),
        unknown=(signs.unknown.sum(axis=0) + 1) / (len(signs.unknown) + 1),
        surprises=np.sort(signs.surprise.T),
    )
    known = learn(np.ones(len(truth), dtype=bool))
    return Familiarity(
        reader,
        vectorizers,
        known,
        ordinary,
        reference=np.sort(_strangeness(ordinary, signs, is_among=True)),
        closed=np.array([*map(_is_closed, known["counts"])], dtype=bool),
        usual=usual_ranges(rows.numbers[is_plain], reader.numeric),
        unbounded=np.isinf(rows.numbers[is_plain]).mean(axis=0) > TAIL,
        timestamps=timestamps,
    )


def _read_rows(reader: TableReader, table: Data) -> Rows:
    numbers, codes = reader.read(table)
    return Rows(as_dense(numbers), codes)


def _read_texts(
    reader: TableReader, vectorizers: dict[int, Estimator], table: Data
) -> list[Any]:
    columns = reader.columns(table, [*vectorizers])
    return [*map(split_words, vectorizers.values(), columns)]


def _is_closed(counts: Ints) -> bool:
    """Tell if a column has few levels, and hardly any row with a level of its own."""
    n_levels = len(counts) - 1 + counts[UNKNOWN]
    is_few = n_levels <= min(_FEW_LEVELS, counts.sum() / 2)
    return bool(is_few and counts[UNKNOWN] <= max(1, TAIL * counts.sum()))


def _draw_folds(units: Ints, rng: np.random.RandomState) -> Ints:
    units, n_rows = np.unique(units, return_inverse=True)[1], len(units)
    if not units.any():
        raise ValueError("novelty needs two groups or more, to hold one out; got one.")
    # With few rows, a score that lacks a tenth of them finds all rows stranger.
    n_folds = max(_N_FOLDS, _ROWS_FOR_FOLDS // n_rows)
    return rng.permutation(units.max() + 1)[units] % n_folds


def _count_levels(all_levels: list[list[str]], codes: Ints) -> list[Ints]:
    """Count the rows of each level; as in the reader, one row makes none known."""
    tables = []
    for levels, column in zip(all_levels, codes.T, strict=True):
        counts = np.bincount(column % (len(levels) + 1), minlength=len(levels) + 1)
        singles = [k for k, name in enumerate(levels) if name and counts[k] == 1]
        counts[singles] = 0
        counts[UNKNOWN] += len(singles)
        tables.append(counts)
    return tables


def _measure(known: Known, rows: Rows, texts: list[Any]) -> Signs:
    unknown = rows.codes == UNKNOWN
    for place, counts in enumerate(known["counts"]):
        unknown[:, place] |= counts[rows.codes[:, place]] == 0
    surprise = np.empty((len(unknown), len(texts)))
    for place, vocabulary in enumerate(known["vocabularies"]):
        surprise[:, place] = measure_words(vocabulary, texts[place])[0]
    return Signs(
        hull_distances(known["hulls"], rows),
        _beyond(known, rows).max(axis=1, initial=0),
        unknown,
        surprise,
    )


def _beyond(known: Known, rows: Rows) -> Floats:
    """Measure how far each number is past the extremes, as some are by chance."""
    excess = excesses(known["extremes"], rows.numbers)
    return np.where(excess >= _MARGIN, excess, 0)


def _strangeness(ordinary: Ordinary, signs: Signs, is_among: bool = False) -> Floats:
    """Combine the signs of strangeness: minus the log of their shares' product."""
    distant = _share_at_least(ordinary["distances"], signs.distance, is_among)
    extreme = _share_at_least(ordinary["excesses"], signs.excess, is_among)
    shares = distant * extreme
    for ordered, surprise in zip(ordinary["surprises"], signs.surprise.T, strict=True):
        shares *= _share_at_least(ordered, surprise, is_among)
    return -np.log(shares) - dot(signs.unknown, np.log(ordinary["unknown"]))


def _share_at_least(ordered: Floats, values: Floats, is_among: bool = False) -> Floats:
    """Find the share of ``ordered`` that reach each value, counting it once too."""
    size = len(ordered) + (not is_among)
    return (size - ordered.searchsorted(values)) / size


def _describe_combination(n_read: int, n_columns: int) -> str:
    scope = f"in the {n_read:,} of {n_columns:,} columns that are compared, "
    return _COMBINATION if n_read == n_columns else scope + _COMBINATION


def _describe_category(cell: Any, code: int, counts: Ints) -> str:
    shown = "missing" if cell is None else repr(cell)
    total = f"{counts.sum():,} ordinary rows"
    if code != UNKNOWN:
        return f"is {shown}, as in only {counts[code]:,} of {total}"
    if len(counts) > MAX_LEVELS:
        return f"is {shown}, which is not among its {MAX_LEVELS:,} commonest values"
    if counts[UNKNOWN]:
        return f"is {shown}, which was seen at most once in {total}"
    return f"is {shown}, which was never seen in {total}"
