"""Whether more rows are among the remembered ones than repeats would explain."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import betabinom

from .._inputs.fingerprints import Fingerprints, count_remembered
from .._typing import Ints

# How rarely fresh rows may look seen, and how rarely they may look doubtful.
SEEN, DOUBTFUL = 1e-7, 1e-3


class Match(NamedTuple):
    """The rows found and checked, and the chance of finding as many fresh ones."""

    n_found: int
    n_checked: int
    chance: float


def match_rows(fingerprints: Fingerprints, hashes: Ints) -> Match:
    """Look these rows up among the remembered ones.

    A fresh row repeats a training row about as often as a training row repeats another.
    """
    hashes = hashes[hashes <= fingerprints["ceiling"]]
    n_found, counts = (
        np.count_nonzero(count_remembered(fingerprints, hashes)),
        fingerprints["counts"],
    )
    if not n_found:
        return Match(0, len(hashes), 1.0)
    n_rows, share = int(counts.sum()), _repeated_share(counts)
    if not share and (share := _share_by_own_repeats(hashes, n_rows)):
        # The training rows may have had their repeats dropped. Then these rows' own
        # repeats say what to expect.
        n_rows = min(n_rows, len(hashes))
    return Match(
        int(n_found), len(hashes), _chance(n_found, len(hashes), share, n_rows)
    )


def match_singles(fingerprints: Fingerprints, hashes: Ints) -> Match:
    """`match_rows` on the rows that stand once in training, which oversampling spares.

    Fresh rows meet those about as often as training rows stand exactly twice, or as
    their own repeats suggest.
    """
    hashes, counts = hashes[hashes <= fingerprints["ceiling"]], fingerprints["counts"]
    n_found = np.count_nonzero(count_remembered(fingerprints, hashes) == 1)
    if not n_found:
        return Match(0, len(hashes), 1.0)
    twice = min(2 * np.mean(counts == 2), 1)
    share = max(twice, _share_by_own_repeats(hashes, len(counts)))
    n_rows = min(len(counts), len(hashes))
    return Match(
        int(n_found), len(hashes), _chance(n_found, len(hashes), share, n_rows)
    )


def _share_by_own_repeats(hashes: Ints, n_rows: int) -> float:
    """How many of these would be among so many other distinct rows."""
    counts = np.unique(hashes, return_counts=True)[1]
    return float(1 - (1 - _repeated_share(counts)) ** max(n_rows / len(counts), 1))


def _chance(n_found: Any, n_checked: int, share: float, n_rows: int) -> float:
    """Of finding so many, at a share that was estimated from ``n_rows``."""
    # Repeats come in pairs, so the rows are worth half as many independent ones.
    repeated, single = share * n_rows / 2, (1 - share) * n_rows / 2
    return float(betabinom.sf(n_found - 1, n_checked, repeated + 0.5, single + 0.5))


def holds_all(fingerprints: Fingerprints, hashes: Ints) -> bool:
    """Whether every remembered row is here, though fresh rows would miss many.

    If f1 of the remembered rows are met once and f2 twice, fresh rows miss at least
    f1² / (2 f2) on average, however often the data repeat.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    met = counts[count_remembered(fingerprints, distinct) > 0]
    single, double = np.count_nonzero(met == 1), np.count_nonzero(met == 2)
    missed = single * min(single / (2 * double + 2), 1)
    return len(met) == len(fingerprints["hashes"]) and missed > -np.log(SEEN)


def _repeated_share(counts: Ints) -> float:
    return float(counts[counts > 1].sum() / counts.sum())
