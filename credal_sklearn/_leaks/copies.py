"""Whether held-out rows are copies of training rows that somebody made.

Honest data repeats rows too, and future rows will repeat as often. A random split
treats copies like any other rows, so the rate of repeats cannot tell the two apart.
This looks for what copying leaves behind and sampling does not.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from .._utils.fingerprints import Fingerprints, hash_rows, recall
from .._utils.rows import take_rows
from .._utils.splits import Splits
from .._utils.typing import Bools, Data, Ints, Labels

_CHANCE = 1e-4
_MIN_ROWS = 20


class Copies(NamedTuple):
    """How many of the checked rows repeat a training row, or an earlier checked one."""

    checked: int
    of_training: int = 0
    of_each_other: int = 0


def count_made_copies(
    X: Data, y: Labels, splits: Splits, memory: Fingerprints | None = None
) -> Copies:
    """Count the repeats among the held-out rows, unless they look natural.

    With ``memory``, the training rows are those that a frozen model remembers.
    """
    hashes, found = hash_rows(X), []
    for train, test in splits:
        if memory is None:
            n_twins = _count_in(hashes[train], hashes[test])
        else:
            test = test[hashes[test] <= memory["ceiling"]]
            n_twins = recall(memory, hashes[test])
        found.append((test, n_twins, n_twins + _count_in(hashes[test], hashes[test])))
    rows, n_twins, totals = map(np.concatenate, zip(*found, strict=True))
    # Distinct rows are judged, so that one very common row is no evidence.
    first = np.unique(hashes[rows], return_index=True)[1]
    if not _look_made(X, rows[first], y[rows[first]], totals[first]):
        return Copies(len(rows))
    return Copies(len(rows), int(np.count_nonzero(n_twins)), len(rows) - len(first))


def _count_in(among: Ints, hashes: Ints) -> Ints:
    among = np.sort(among)
    return np.searchsorted(among, hashes, "right") - np.searchsorted(among, hashes)


def _look_made(X: Data, rows: Ints, labels: Labels, totals: Ints) -> bool:
    """Judge distinct rows, each of which stands ``totals`` times in the data."""
    copied = totals > 1
    if len(rows) >= _MIN_ROWS and np.gcd.reduce(totals) > 1:
        return True  # The whole table stands several times.
    for label in np.unique(labels[copied]):
        own = labels == label
        # Half of all rows is beyond natural repeats. So is a class that has many times
        # the share of the others, as after oversampling.
        others = (copied[~own].sum() + 2) / (np.count_nonzero(~own) + 2)
        usual = min(0.5, 0.05 + 4 * others)
        is_many = binom.sf(copied[own].sum() - 1, own.sum(), usual) < _CHANCE
        if is_many and not _could_coincide(take_rows(X, rows[own]), copied[own]):
            return True
    return False


def _could_coincide(X: Data, copied: Bools) -> bool:
    """Whether these distinct rows are so coarse that equal ones are no surprise.

    If they were, many more would agree in half of their columns than in all.
    """
    shape = np.shape(X) if not isinstance(X, list) else np.shape(X[:1])
    if copied.sum() < _MIN_ROWS // 2:
        return True
    if shape[1:] in ((), (1,)):  # Texts do not coincide; one number may.
        return not isinstance(np.asarray(take_rows(X, slice(1))).flat[0], str)
    halves = (hash_rows(X, slice(start, None, 2)) for start in (0, 1))
    return all(len(np.unique(half)) < 0.95 * len(copied) for half in halves)
