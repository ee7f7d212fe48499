"""Which rules keep a mean loss within a bound, among the rows that count.

`Risk` counts the answered rows, which grow with the threshold. `Recall` and the lists
count a fixed set, such as a true class's. Either way the rules are nested, and
`certify` returns all that pass: each may be used, however it is chosen among them.

Where the counted rows grow, sort them by score. If a threshold's true error exceeds the
bound, the errors up to it come at least as fast as if each row erred with that
probability. So we draw a boundary that such a coin-tossing count crosses, anywhere,
with probability at most 1 - confidence, and certify each prefix that is beyond it.
Certified prefixes need no more protection, so the boundary is drawn again, tighter,
for the rest (a step-down test). The manual's page on the proofs has the argument.
"""

from bisect import bisect_right
from functools import lru_cache
from math import floor
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, nbinom

from .._utils.typing import Bools, Floats, Ints
from ._limits import ends_tie

# The levels that the single tests may have, as shares of the level of all together.
_LEVELS = np.geomspace(0.01, 1, 64)
_MAX_STEPS = 128
_NEGLIGIBLE = 1e-16


class Rules(NamedTuple):
    """Nested rules, the most cautious first, and what each does on the rows."""

    limits: Floats  # a threshold on the score, or a floor on the probability
    next_values: Floats  # the next score or probability among the rows, or inf
    n_counted: Ints
    n_failures: Ints

    def take(self, chosen: Bools | Ints) -> "Rules":
        return Rules(*(field[chosen] for field in self))


def threshold_rules(wrong: Bools, scores: Floats) -> Rules:
    """Count the answered rows and their errors at each threshold that splits no tie."""
    distinct, counts = np.unique(scores, return_counts=True)
    n_errors = np.searchsorted(np.sort(scores[wrong]), distinct, side="right")
    rules = Rules(distinct, np.append(distinct, np.inf)[1:], counts.cumsum(), n_errors)
    return rules.take(ends_tie(distinct)) if len(distinct) else rules


def floor_rules(probabilities: Floats) -> Rules:
    """Count, for each floor, all the rows and those whose true class it rules out."""
    distinct, counts = np.unique(probabilities, return_counts=True)
    n_rows, n_below = (
        np.full(len(distinct), len(probabilities)),
        counts.cumsum() - counts,
    )
    return Rules(distinct, np.append(distinct, np.inf)[1:], n_rows, n_below)


def certify(
    rules: Rules, bound: float, confidence: float | None, *, same_rows: bool = False
) -> Rules:
    """Find rules whose true shares of failures are all at most ``bound`` at once.

    ``same_rows`` says that no rule changes which rows count. Such rules can also be
    certified on average, with no ``confidence``.
    """
    if not len(rules.limits):
        return rules
    if same_rows:
        allowed = most_failures(int(rules.n_counted[0]), bound, confidence)
        return rules.take(rules.n_failures <= allowed)
    assert confidence is not None
    return rules.take(_certify_prefixes(rules, bound, confidence))


def most_failures(n_rows: int, bound: float, confidence: float | None) -> int:
    """Count the failures allowed among a fixed set of rows; -1 if they are too few."""
    if confidence is None:
        return floor(round((n_rows + 1) * bound, 9)) - 1
    near = max(int(binom.ppf(1 - confidence, n_rows, bound)), 0)
    return near - int(binom.cdf(near, n_rows, bound) > 1 - confidence)


def _certify_prefixes(rules: Rules, risk: float, confidence: float) -> Bools:
    n_rows, error_places = int(rules.n_counted[-1]), _place_errors(rules)
    # The boundary has a step for each number of errors, or for some if they are many.
    roots = np.linspace(0, np.sqrt(risk * n_rows), _MAX_STEPS)
    allowed_errors = np.unique(roots**2 // 1).astype(int)
    # A step judges the prefixes that have more errors than the step before allows.
    last_size = np.append(error_places, n_rows)[
        allowed_errors.clip(max=len(error_places))
    ]
    first_size = np.append(1, last_size[:-1] + 1)

    # Of each step's prefixes, those from this size on are certified: so far, none.
    certified_from = last_size + 1
    while True:
        # The ranges of sizes still in doubt; the last has too many errors for any step.
        doubt_starts = np.append(first_size, last_size[-1] + 1)
        doubt_stops = np.append(certified_from, n_rows + 1)
        if not (in_doubt := doubt_starts < doubt_stops).any():
            break
        passes_from = _boundary(
            tuple(doubt_starts[in_doubt].tolist()),
            tuple(doubt_stops[in_doubt].tolist()),
            tuple(allowed_errors.tolist()),
            risk,
            1 - confidence,
        ).clip(min=first_size)
        if (passes_from >= certified_from).all():
            break
        certified_from = np.minimum(certified_from, passes_from)

    step = np.searchsorted(last_size, rules.n_counted)
    return rules.n_counted >= np.append(certified_from, n_rows + 1)[step]


def _place_errors(rules: Rules) -> Ints:
    """Count the rows before each error. Among ties errors go first: the worst order."""
    new_errors = np.diff(rules.n_failures, prepend=0)
    right_before = np.append(0, rules.n_counted - rules.n_failures)[:-1]
    return np.arange(rules.n_failures[-1]) + np.repeat(right_before, new_errors)


@lru_cache(maxsize=256)  # Folds and searches ask again, with as many rows.
def _boundary(
    starts: tuple[int, ...],
    stops: tuple[int, ...],
    n_errors: tuple[int, ...],
    risk: float,
    level: float,
) -> Ints:
    """Find, for each of ``n_errors``, the shortest prefix that is certified with it.

    Each step is a binomial test, at the highest level for which any prefix with a size
    in one of the ranges passes by chance with probability at most ``level``.
    """
    allowed = np.array(n_errors)

    def steps(share: float) -> Ints:
        right = _right_rows(share * level, n_errors, risk)
        return (allowed + 1 + np.minimum(right, stops[-1] - 1)).astype(int)

    def chance(share: float) -> float:
        sizes = steps(share)
        ranges = np.searchsorted(stops, sizes, side="right")
        reached = ranges < len(stops)
        sizes = np.maximum(sizes[reached], np.take(starts, ranges[reached]))
        return _crossing_probability(sizes, allowed[reached], risk)

    n_valid = bisect_right(_LEVELS, level, key=chance)
    return steps(_LEVELS[n_valid - 1] if n_valid else 1 / len(allowed))


@lru_cache(maxsize=256)  # Each redrawing of a boundary tries much the same levels.
def _right_rows(level: float, n_errors: tuple[int, ...], risk: float) -> Floats:
    """Count the right rows that one test at this level needs beside so many errors."""
    return nbinom.isf(level, np.add(n_errors, 1), risk)


def _crossing_probability(sizes: Ints, allowed: Ints, risk: float) -> float:
    """P(at most allowed[i] errors among the first sizes[i] rows, for some i)."""
    if not len(sizes):
        return 0.0
    gaps, kinds = np.unique(np.diff(sizes, prepend=0), return_inverse=True)
    starts = binom.ppf(_NEGLIGIBLE, gaps, risk).astype(int).clip(0)
    widths = binom.isf(_NEGLIGIBLE, gaps, risk).astype(int).clip(0) - starts + 1
    ends = widths.cumsum()
    counts = np.arange(ends[-1]) + np.repeat(starts + widths - ends, widths)
    chances = binom.pmf(counts, np.repeat(gaps, widths), risk)

    # The distribution of the errors so far, from ``fewest`` up, on uncrossed paths.
    paths, fewest, crossed = np.ones(1), 0, 0.0
    steps = np.column_stack([starts[kinds], widths[kinds], ends[kinds], allowed])
    for start, width, end, most in steps.tolist():
        paths, fewest = np.convolve(paths, chances[end - width : end]), fewest + start
        n_crossing = max(most + 1 - fewest, 0)
        crossed += paths[:n_crossing].sum()
        (likely,) = (paths > _NEGLIGIBLE).nonzero()
        stop = likely[-1] + 1 if likely.size else 1
        paths, fewest = paths[n_crossing:stop], fewest + n_crossing
        if not paths.size:
            break
    return crossed
