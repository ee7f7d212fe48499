"""Two signs that distinct rows are not independent.

Rows may resemble their neighbours in the table, as readings in time order do. Or rows
that share one value may share their label too, as a patient's visits do.

The functions take ``codes`` of shape (n_rows, n_columns) from `code_columns`, and
``truth``, the classes numbered from 0. Text is read as numbers in an arbitrary order.
"""

import numpy as np
from scipy.stats import rankdata

from .._utils.arrays import blocks
from .._utils.typing import Floats, Ints

# A series is cut into at least so many stretches, of at least so many rows.
_MIN_STRETCHES, _MIN_LENGTH = 20, 5
_MAX_PAIRS, _MAX_SERIES_COLUMNS = 1000, 32
# A column is slow if its steps have this share of the variance of random ones, which
# is a correlation of 0.75 between neighbours. A series has this share of such columns,
# unless its labels come in runs too.
_SLOW, _MIN_SLOW_SHARE = 0.25, 1 / 3
# A column with this share of its steps in one direction is one that was sorted by.
_SORTED = 0.9
# One that turns no more often than this is a function of such a column, as a square is.
_MAX_TURNS = 2
_MIN_STEPS = 30
# So many series may take turns in a table, and so many labels are searched for that.
_MAX_PERIOD, _MAX_LABELS = 64, 20_000
# A sorted column whose values last this long is a category, such as a region.
_MIN_RUN = 50
# A stretch of visits has so many patients, so that its ends cut few of them in two.
_RUNS_A_STRETCH = 10

# A suspect column has so many repeated values, which hold half of the rows. A value
# that holds more than this share of them is a default, such as 0, and does not count.
_MIN_VALUES, _MAX_VALUE_SHARE = 30, 0.1
# Equality removes this share of the labels' disagreement, by so many standard errors.
_MIN_REMOVED, _MIN_Z = 0.25, 4.5
# Labels that follow a column in steps differ half as often one value apart as two.
_MIN_LEVEL = 0.7
# Only a few pairs of each value count, so that no common value decides.
_PAIRS_A_VALUE = 8
# A trait is fixed if equal marks remove this share of its differences. Traits may cut
# no more than this share of the rows off from all others with their mark.
_MIN_FIXED, _MAX_CUT_OFF = 0.4, 0.02
# Or else this share of the rows that an unrelated column would cut off.
_MAX_SHARE_OF_CHANCE = 0.15
# So many of the finest columns are tried as one part of a mark. If the other parts were
# unrelated to it, this share of the rows would have to stand alone.
_MAX_PARTIAL_MARKS, _MIN_ALONE_BY_CHANCE = 8, 0.25


def find_stretch_length(codes: Ints, truth: Ints) -> int | None:
    """Find how many neighbouring rows belong together, if they are a slow series."""
    longest = len(truth) // _MIN_STRETCHES
    if longest < _MIN_LENGTH:
        return None
    values = codes[:, :: -(-codes.shape[1] // _MAX_SERIES_COLUMNS)].view(np.float32)
    period = _find_period_of_labels(truth)
    has_runs = _has_many_runs(truth)
    truth = truth + (truth.max() + 1) * _find_sorted_categories(codes)
    for lag in sorted({1, period or 1}):
        variances = _step_variances(values, truth, lag)
        is_slow, n_judged = variances < _SLOW, np.count_nonzero(~np.isnan(variances))
        # One slow column beside others may be a function of the one that was sorted
        # by. Where the labels come in many runs, it does harm among any others.
        share = 0 if period else _MIN_SLOW_SHARE
        least = 1 if period and has_runs else 2
        if is_slow.sum() >= max(min(least, values.shape[1]), share * n_judged):
            break
    else:
        return None
    # Find the lag at which the correlation has halved; four times that leaves little.
    values, lag = values[:, is_slow], 2 * lag
    while (
        4 * lag < longest and np.mean(_step_variances(values, truth, lag) > 0.5) < 0.5
    ):
        lag *= 2
    return min(4 * lag, longest)


def find_stretch_of_visits(codes: Ints, truth: Ints) -> int | None:
    """Find such a length where neighbours share coarse traits, as a patient's rows do.

    Many patients have the same traits. So the sign is that one run of rows with those
    traits agrees on its label more than with the next run, or with other such runs.
    """
    longest, rng = len(truth) // _MIN_STRETCHES, np.random.default_rng(0)
    if longest < _MIN_LENGTH or not _has_many_runs(truth):
        return None
    if _find_period_of_labels(truth) is None:
        return None
    n_changes = (codes[1:] != codes[:-1]).sum(axis=0)
    by_chance = (codes[rng.permutation(len(codes))] != codes).sum(axis=0)
    fixed = np.flatnonzero((by_chance >= _MIN_STEPS) & (2 * n_changes < by_chance))
    if not len(fixed):
        return None
    keys, is_sorted = np.zeros(len(codes), dtype=np.int64), True
    for column in fixed[np.argsort(n_changes[fixed], kind="stable")]:
        keys = np.unique(keys << 32 | codes[:, column], return_inverse=True)[1]
        runs = np.r_[0, (keys[1:] != keys[:-1]).cumsum()]
        is_sorted &= bool(runs[-1] <= 2 * keys.max())
    marks = _number_rows(np.c_[keys, rng.permutation(runs[-1] + 1)[runs]])
    if is_sorted or any(
        find_suspect_column(m[:, None], truth) is None for m in (runs, marks)
    ):
        return None
    return min(_RUNS_A_STRETCH * len(truth) // int(runs[-1] + 1), longest)


def _has_many_runs(truth: Ints) -> bool:
    """Tell if the labels change more often than in a table sorted by class."""
    return bool(np.count_nonzero(np.diff(truth)) >= _MIN_STRETCHES + truth.max())


def _find_period_of_labels(truth: Ints) -> int | None:
    """Find after how many rows the labels agree most, if that is beyond chance.

    It is 1 for one series, and the number of sensors where their readings take turns.
    """
    truth = truth[:_MAX_LABELS]
    lags = np.arange(1, min(_MAX_PERIOD, len(truth) // _MIN_STRETCHES) + 1)
    agreement = np.array([np.mean(truth[lag:] == truth[:-lag]) for lag in lags])
    chance = np.sum((np.bincount(truth) / len(truth)) ** 2)
    error = np.sqrt(chance * (1 - chance) / len(truth))
    is_real = agreement.max() > chance + _MIN_Z * error
    return int(lags[agreement.argmax()]) if is_real else None


def _find_sorted_categories(codes: Ints) -> Ints:
    """Number the runs of a category that the table is sorted by; else give zeros.

    Rows of one category are alike as those of one class are, and that is no series.
    """
    changes = codes[1:] != codes[:-1]
    n_runs = changes.sum(axis=0) + 1
    for column in np.argsort(-n_runs):
        is_lasting = 1 < n_runs[column] <= len(codes) / _MIN_RUN
        if is_lasting and len(np.unique(codes[:, column])) == n_runs[column]:
            return np.r_[0, changes[:, column].cumsum()]
    return np.zeros(len(codes), dtype=np.intp)


def _step_variances(values: Floats, truth: Ints, lag: int) -> Floats:
    """Compare each column's steps over ``lag`` rows with steps between random rows.

    It is about 1 for independent rows, even if they are sorted by class or by a related
    column, and NaN for a column that is itself sorted or that hardly ever changes.
    """
    starts = np.arange(0, len(truth) - lag, len(truth) // _MAX_PAIRS + 1)
    pairs = values[np.r_[starts, starts + lag]]
    is_gap = np.isnan(pairs)
    ranks = rankdata(np.where(is_gap, np.inf, pairs), axis=0)
    ranks = np.where(is_gap, (~is_gap).sum(axis=0) / 2, ranks)
    before, after = np.split(ranks, 2)
    # Steps of 0 are left out, or a patient's fixed traits would pass for slow.
    steps = np.where(np.logical_or(*np.split(is_gap, 2)), 0, after - before)
    n_up, n_steps = (steps > 0).sum(axis=0), (steps != 0).sum(axis=0)
    spread = _variance_about_trends(before, starts.astype(float), truth[starts])
    is_judged = (n_steps >= _MIN_STEPS) & (spread > 0)
    is_judged &= np.maximum(n_up, n_steps - n_up) < _SORTED * n_steps
    is_judged &= [np.diff(s[s != 0] > 0).sum() > _MAX_TURNS for s in steps.T]
    random = np.where(is_judged, 2 * spread * n_steps, np.nan)
    return (steps**2).sum(axis=0) / random


def _variance_about_trends(ranks: Floats, times: Floats, truth: Ints) -> Floats:
    """Find each column's variance about a straight line in time for each class."""
    _, truth, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    order, starts = np.argsort(truth, kind="stable"), sizes.cumsum() - sizes
    table = np.column_stack([times, ranks])[order]
    table -= (np.add.reduceat(table, starts) / sizes[:, None]).repeat(sizes, axis=0)
    products = np.add.reduceat(table * table[:, :1], starts)
    explained = (products[:, 1:] ** 2 / products[:, :1].clip(1e-9)).sum(axis=0)
    return ((table[:, 1:] ** 2).sum(axis=0) - explained) / len(table)


def find_suspect_column(codes: Ints, truth: Ints) -> int | None:
    """Find the column in which equal values tell most that close values do not."""
    if len(truth) < 2 * _MIN_VALUES:
        return None
    # Rows of one value are paired at random, however the table was sorted.
    order = np.random.default_rng(0).permutation(len(truth))
    disagreements = [
        _measure_disagreement(codes[order, columns].T, truth[order])
        for columns in blocks(codes.shape[1], 8 * len(truth))
    ]
    within, across, farther, error = np.concatenate(disagreements, axis=1)
    removed = across - within
    is_suspect = removed > np.maximum(_MIN_REMOVED * across, _MIN_Z * error)
    suspects = np.flatnonzero(is_suspect & (across > _MIN_LEVEL * farther))
    if not len(suspects):
        return None
    return int(suspects[np.argmax((removed - error)[suspects] / across[suspects])])


def _measure_disagreement(codes: Ints, truth: Ints) -> Floats:
    """Find how often labels differ for equal values, the next, and the next but one.

    ``codes`` has the shape (n_columns, n_rows). The result, of shape (4, n_columns),
    has those shares and the standard error of the first two's difference. It is 0 for a
    column in which too few values repeat.
    """
    n_columns, n_rows = codes.shape
    keys = codes.astype(np.uint64, order="C") << 32 | np.arange(n_rows, dtype=np.uint64)
    keys.sort(axis=1)
    is_first = np.ones(keys.shape, dtype=bool)
    is_first[:, 1:] = keys[:, 1:] >> 32 != keys[:, :-1] >> 32

    # From here on, the sorted columns stand end to end, as runs of equal values.
    starts, labels = np.flatnonzero(is_first), truth[keys.astype(np.uint32).ravel()]
    sizes, columns = np.diff(starts, append=keys.size), starts // n_rows
    is_mark = (sizes > 1) & (sizes <= _MAX_VALUE_SHARE * n_rows)
    is_judged = np.bincount(columns, is_mark) >= _MIN_VALUES
    is_judged &= 2 * np.bincount(columns, is_mark * sizes) >= n_rows
    is_mark &= is_judged[columns]

    def compare(step: int) -> tuple[Floats, Floats]:
        """Count each column's pairs of rows ``step`` values apart, and unlike ones."""
        runs = np.flatnonzero(is_mark[: len(starts) - step])
        runs = runs[columns[runs] == columns[runs + step]]
        n_pairs = np.minimum(sizes[runs] - (step == 0), sizes[runs + step])
        n_pairs = n_pairs.clip(max=_PAIRS_A_VALUE)
        shifts = starts[runs] - n_pairs.cumsum() + n_pairs
        rows = np.arange(n_pairs.sum()) + shifts.repeat(n_pairs)
        distances = (starts[runs + step] - starts[runs]).clip(1).repeat(n_pairs)
        differ = labels[rows] != labels[rows + distances]
        totals = np.bincount(columns[runs], n_pairs, n_columns).clip(1)
        return totals, np.bincount(rows // n_rows, differ, n_columns)

    totals, unlike = np.array([compare(step) for step in range(3)]).swapaxes(0, 1)
    pooled = unlike[:2].sum(axis=0) / totals[:2].sum(axis=0)
    error = np.sqrt(pooled * (1 - pooled) * (1 / totals[:2]).sum(axis=0))
    return np.vstack([unlike / totals, error])


def find_fixed_traits(marks: Ints, codes: Ints) -> Ints:
    """Find the columns of ``codes`` that tell apart groups whose ``marks`` coincide.

    The rows that stand alone estimate how many future rows of known groups would pass
    for new, so those must stay few.
    """
    rows = np.random.default_rng(0).permutation(len(marks))
    order = rows[np.argsort(marks[rows], kind="stable")]
    pairs = np.flatnonzero(marks[order[1:]] == marks[order[:-1]])
    within = (codes[order[pairs]] != codes[order[pairs + 1]]).sum(axis=0)
    at_random = (codes[rows[pairs]] != codes[rows[pairs + 1]]).sum(axis=0)
    # A coarse mark, such as an age in years, is shared by several groups. It removes
    # few of a trait's differences, but still makes equal values commoner than chance.
    error = np.sqrt(2 * (len(pairs) - at_random + 1))
    needed = np.minimum(_MIN_FIXED * at_random, _MIN_Z * error)
    is_fixed = (within > 0) & (at_random - within > needed)

    _, groups, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    most_alone = np.sum(sizes == 1) + _MAX_CUT_OFF * len(marks)
    traits: list[int] = []
    for column in np.flatnonzero(is_fixed):
        keys = groups.astype(np.int64) << 32 | codes[:, column]
        _, finer, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        # Patients who came once stand alone rightly, and are few beside what chance
        # would cut off.
        shuffled = groups.astype(np.int64) << 32 | codes[rows, column]
        by_chance = np.sum(np.unique(shuffled, return_counts=True)[1] == 1)
        limit = max(most_alone, _MAX_SHARE_OF_CHANCE * by_chance)
        if len(sizes) > groups.max() + 1 and np.sum(sizes == 1) <= limit:
            groups, traits = finer, [*traits, int(column)]
    return np.array(traits, dtype=np.intp)


def find_partial_mark(codes: Ints, truth: Ints) -> int | None:
    """Find a column that marks groups only together with other fixed traits.

    Many patients have one age, but few have one age, height and weight.
    """
    ordered = np.sort(codes, axis=0)
    n_values = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
    coarse = np.flatnonzero(2 * n_values <= len(truth))
    coarse = coarse[np.argsort(-n_values[coarse], kind="stable")]
    table, rng = codes[:, coarse], np.random.default_rng(0)
    for place in np.flatnonzero(n_values[coarse] >= _MIN_VALUES)[:_MAX_PARTIAL_MARKS]:
        traits = find_fixed_traits(table[:, place], table)
        if not len(traits):
            continue
        parts = table[:, np.r_[place, traits]]
        sizes = np.bincount(_number_rows(rng.permuted(parts, axis=0)))
        if np.sum(sizes == 1) < _MIN_ALONE_BY_CHANCE * len(truth):
            continue
        if find_suspect_column(_number_rows(parts)[:, None], truth) is not None:
            return int(coarse[place])
    return None


def _number_rows(codes: Ints) -> Ints:
    """Number the distinct rows, in the order of the first column, then of the next."""
    numbers = np.zeros(len(codes), dtype=np.int64)
    for column in codes.T:
        numbers = np.unique(numbers << 32 | column, return_inverse=True)[1]
    return numbers
