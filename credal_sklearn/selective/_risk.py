"""A threshold whose error among accepted rows is certified to be at most ``risk``.

Sort the calibration rows by score. If a threshold's true error exceeds ``risk``, the
errors up to it come at least as fast as if each row erred with probability ``risk``.
So we draw a boundary that such a coin-tossing count crosses, anywhere, with
probability at most 1 - confidence, and certify each prefix that is beyond it.
Certified prefixes need no more protection, so the boundary is drawn again, tighter,
for the rest (a step-down test). The manual's page on abstention has the argument.
"""

from bisect import bisect_right
from math import ceil, log

import numpy as np
from scipy.special import rel_entr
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
    scores, errors, is_last = _sort(wrong, scores)
    n_rows = len(scores)
    # The boundary has a step for each number of errors, or for some if they are many.
    roots = np.linspace(0, np.sqrt(risk * n_rows), _MAX_STEPS)
    allowed = np.unique(roots**2 // 1).astype(int)
    step_of_row = np.searchsorted(allowed, errors)

    uncertified = np.ones(n_rows, dtype=bool)
    while uncertified.any():
        needed = _boundary(
            np.flatnonzero(uncertified) + 1, allowed, risk, 1 - confidence
        )
        passed = np.arange(1, n_rows + 1) >= np.append(needed, n_rows + 1)[step_of_row]
        if not (passed & uncertified).any():
            break
        uncertified &= ~passed
    return float(scores[is_last & ~uncertified].max(initial=-np.inf))


def least_rows(risk: float, confidence: float) -> int:
    """How many rows must be accepted, and all be right, to certify anything."""
    return ceil(log(1 - confidence) / log(1 - risk))


def explain_failure(
    wrong: Bools, scores: Floats, risk: float, confidence: float, n_given: int
) -> str:
    """Say why nothing was certified, and roughly how many rows it would take.

    These rows are a part of the ``n_given`` that ``fit`` received.
    """
    _, errors, is_last = _sort(wrong, scores)
    sizes = np.flatnonzero(is_last) + 1
    rates = errors[is_last] / sizes
    seen = f"{len(wrong)} calibration rows, {wrong.sum()} of them wrong,"
    least = least_rows(risk, confidence)
    if not (rates < risk).any():
        return (
            f"Among {seen} no threshold has an error below {risk:g}. It would take "
            f"at least {least} calibration rows, accepted and all right."
        )
    sizes, rates = sizes[rates < risk], rates[rates < risk]
    # Chernoff's bound, which is exact for no errors and otherwise on the safe side.
    evidence = sizes * (rel_entr(rates, risk) + rel_entr(1 - rates, 1 - risk))
    factor = -log(1 - confidence) / evidence.max()
    enough = max(ceil(len(wrong) * max(factor, 1.25)), least)
    in_all = f", or {enough * n_given // len(wrong)} rows given to fit"
    return (
        f"The {seen} are too few. If their error rates hold, it would take about "
        f"{enough} rows to calibrate on{in_all * (n_given > len(wrong))}."
    )


def _sort(wrong: Bools, scores: Floats) -> tuple[Floats, Ints, Bools]:
    """Sorted scores, running errors, and which rows are the last of their score."""
    # Errors go first among equal scores: the worst order, whatever the rows' own.
    order = np.lexsort((~wrong, scores))
    scores = scores[order]
    is_last = np.ones(len(scores), dtype=bool)
    is_last[:-1] = scores[1:] > scores[:-1]
    return scores, wrong[order].cumsum(), is_last


def _boundary(sizes: Ints, allowed: Ints, risk: float, level: float) -> Ints:
    """For each ``allowed`` number of errors, the least prefix that it certifies.

    Each step is a binomial test, at the highest level for which any of the prefixes
    of the given ``sizes`` passes by chance with probability at most ``level``.
    """

    def steps(share: float) -> Ints:
        right = nbinom.isf(share * level, allowed + 1, risk)
        return (allowed + 1 + np.minimum(right, sizes[-1])).astype(int)

    def chance(share: float) -> float:
        places = np.searchsorted(sizes, steps(share))
        reached = places < len(sizes)
        return _crossing_probability(sizes[places[reached]], allowed[reached], risk)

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
