"""A threshold whose error among accepted rows is certified to be at most ``risk``.

Sort the calibration rows by score. If a threshold's true error exceeds ``risk``, the
errors up to it come at least as fast as if each row erred with probability ``risk``.
So we draw a boundary that such a coin-tossing count crosses, anywhere, with
probability at most 1 - confidence, and certify each prefix that is beyond it.
Certified prefixes need no more protection, so the boundary is drawn again, tighter,
for the rest (a step-down test). The manual's page on abstention has the argument.
"""

from bisect import bisect_right

import numpy as np
from scipy.stats import binom, nbinom

from .._utils.typing import Bools, Floats, Ints

# The levels that the single tests may have, as shares of the level of all together.
_LEVELS = np.geomspace(0.01, 1, 64)
_MAX_STEPS = 128
_NEGLIGIBLE = 1e-16


def certified_threshold(
    wrong: Bools, scores: Floats, risk: float, confidence: float
) -> float:
    """The highest score that can be accepted, or -inf if there is none."""
    scores, errors = sort_rows(wrong, scores)
    n_accepted = certified_size(scores, errors, risk, confidence)
    return float(scores[n_accepted - 1]) if n_accepted else -np.inf


def sort_rows(wrong: Bools, scores: Floats) -> tuple[Floats, Ints]:
    """The sorted scores, and the places of the errors among them.

    Errors go first among equal scores: the worst order, whatever the rows' own.
    """
    scores, bad = np.sort(scores), np.sort(scores[wrong])
    among_equals = np.arange(len(bad)) - np.searchsorted(bad, bad)
    return scores, np.searchsorted(scores, bad) + among_equals


def certified_size(scores: Floats, errors: Ints, risk: float, confidence: float) -> int:
    """The longest certified prefix of `sort_rows` that splits no tie."""
    n_rows = len(scores)
    # The boundary has a step for each number of errors, or for some if they are many.
    roots = np.linspace(0, np.sqrt(risk * n_rows), _MAX_STEPS)
    allowed = np.unique(roots**2 // 1).astype(int)
    # The prefixes that each step judges: those with more errors than the last allows.
    longest = np.append(errors, n_rows)[allowed.clip(max=len(errors))]
    shortest = np.append(1, longest[:-1] + 1)

    # Of each step's prefixes, those from this size on are certified.
    certified_from = longest + 1
    while True:
        starts = np.append(shortest, longest[-1] + 1)
        stops = np.append(certified_from, n_rows + 1)
        if not (is_open := starts < stops).any():
            break
        needed = _boundary(
            starts[is_open], stops[is_open], allowed, risk, 1 - confidence
        )
        needed = np.maximum(needed, shortest)
        if (needed >= certified_from).all():
            break
        certified_from = np.minimum(certified_from, needed)

    ends = longest[certified_from <= longest]
    beyond = scores[ends.clip(max=n_rows - 1)]
    whole = np.where(ends < n_rows, np.searchsorted(scores, beyond), n_rows)
    return int(whole[whole >= certified_from[certified_from <= longest]].max(initial=0))


def _boundary(
    starts: Ints, stops: Ints, allowed: Ints, risk: float, level: float
) -> Ints:
    """For each ``allowed`` number of errors, the least prefix that it certifies.

    Each step is a binomial test, at the highest level for which any prefix with a size
    in one of the ranges passes by chance with probability at most ``level``.
    """

    def steps(share: float) -> Ints:
        right = nbinom.isf(share * level, allowed + 1, risk)
        return (allowed + 1 + np.minimum(right, stops[-1] - 1)).astype(int)

    def chance(share: float) -> float:
        sizes = steps(share)
        ranges = np.searchsorted(stops, sizes, side="right")
        reached = ranges < len(stops)
        sizes = np.maximum(sizes[reached], starts[ranges[reached]])
        return _crossing_probability(sizes, allowed[reached], risk)

    n_valid = bisect_right(_LEVELS, level, key=chance)
    return steps(_LEVELS[n_valid - 1] if n_valid else 1 / len(allowed))


def _crossing_probability(sizes: Ints, allowed: Ints, risk: float) -> float:
    """P(at most allowed[i] errors among the first sizes[i] rows, for some i)."""
    if not len(sizes):
        return 0.0
    gaps = np.diff(sizes, prepend=0)
    starts = binom.ppf(_NEGLIGIBLE, gaps, risk).astype(int).clip(0)
    widths = binom.isf(_NEGLIGIBLE, gaps, risk).astype(int).clip(0) - starts + 1
    ends = widths.cumsum()
    counts = np.arange(ends[-1]) + np.repeat(starts + widths - ends, widths)
    increments = np.split(binom.pmf(counts, np.repeat(gaps, widths), risk), ends[:-1])

    # The distribution of the errors so far, from ``fewest`` up, on uncrossed paths.
    paths, fewest, crossed = np.ones(1), 0, 0.0
    for increment, start, most in zip(increments, starts, allowed, strict=True):
        paths, fewest = np.convolve(paths, increment), fewest + start
        n_crossing = max(most + 1 - fewest, 0)
        crossed += paths[:n_crossing].sum()
        stop = np.flatnonzero(paths > _NEGLIGIBLE).max(initial=0) + 1
        paths, fewest = paths[n_crossing:stop], fewest + n_crossing
        if not paths.size:
            break
    return crossed
