"""Whether held-out rows are copies of training rows that somebody made.

Honest data repeats rows too, and future rows will repeat as often. A random split
treats copies like any other rows, so the rate of repeats cannot tell the two apart.
This looks for what copying leaves behind and sampling does not.
"""

import numpy as np
from scipy.stats import binom

from .._utils.fingerprints import hash_rows
from .._utils.rows import take_rows
from .._utils.typing import Bools, Data, Ints, Labels

_CHANCE = 1e-4
_MIN_ROWS = 20


def are_made_copies(X: Data, y: Labels, hashes: Ints, n_twins: Ints) -> bool:
    """Judge held-out rows that each have ``n_twins`` equals in the training rows."""
    _, first, counts = np.unique(hashes, return_index=True, return_counts=True)
    # Distinct rows are counted, so that one very common row is no evidence.
    copied, labels = n_twins[first] > 0, y[first]
    if copied.sum() >= _MIN_ROWS and np.gcd.reduce(counts + n_twins[first]) > 1:
        return True  # The whole table stands several times.
    for label in np.unique(labels[copied]):
        own = labels == label
        # Half of all rows is beyond natural repeats. So is a class that has many times
        # the share of the others, as after oversampling.
        others = (copied[~own].sum() + 2) / (np.count_nonzero(~own) + 2)
        usual = min(0.5, 0.05 + 4 * others)
        is_many = binom.sf(copied[own].sum() - 1, own.sum(), usual) < _CHANCE
        if is_many and not _could_coincide(take_rows(X, first[own]), copied[own]):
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
