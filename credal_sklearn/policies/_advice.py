"""What to tell a user whose risk could not be certified."""

from math import ceil, floor, log10

import numpy as np
from scipy.special import betaincinv, ndtri, rel_entr

from .._utils.typing import Bools, Floats, Ints
from ._certify import certified_size, sort_rows
from ._promises import least_rows, percent

_N_DRAWS, _N_PREFIXES = 1000, 24
# Doubts a prefix that has no errors: between Jeffreys' prior and the uniform one.
_PRIOR_ERRORS = 0.75
# Every risk with two significant digits, from 0.000010 to 0.99.
_RISKS = np.concatenate([np.arange(10, 100) / 10**power for power in range(6, 1, -1)])


def explain_failure(
    wrong: Bools, scores: Floats, risk: float, confidence: float, given_per_row: float
) -> str:
    """Say why nothing was certified, how many rows it would take, and what would do."""
    scores, errors = sort_rows(wrong, scores)
    sizes, counts = _prefixes(scores, errors)
    seen = f"{len(wrong)} calibration rows, {len(errors)} of them wrong,"
    if (counts < risk * sizes).any():
        enough = rows_needed(scores, errors, risk, confidence)
        in_all = f", or {_round_up(enough * given_per_row)} rows given to fit"
        words = (
            f"The {seen} are too few. If their error rates hold, it would take about "
            f"{enough} rows to calibrate on{in_all * (given_per_row > 1)}."
        )
    else:
        words = (
            f"Among {seen} no threshold has an error below {risk:g}. It would take at "
            f"least {least_rows(risk, confidence)} calibration rows, accepted and all "
            "right."
        )
    lowest, n_accepted = lowest_risk(scores, errors, risk, confidence)
    if not n_accepted:
        return words
    return (
        f"{words} The lowest risk that these rows would support is {lowest:g}, with a "
        f"coverage of {percent(round(n_accepted / len(wrong), 3))}. Ask for that on "
        "new rows: a risk chosen by looking at these has no proof on them."
    )


def _prefixes(scores: Floats, errors: Ints) -> tuple[Ints, Ints]:
    """The rows and errors of the longest whole prefix before each error, and of all."""
    sizes = np.append(np.searchsorted(scores, scores[errors]), len(scores))
    sizes = np.unique(sizes[sizes > 0])
    return sizes, np.searchsorted(errors, sizes)


def lowest_risk(
    scores: Floats, errors: Ints, risk: float, confidence: float
) -> tuple[float, int]:
    """The lowest round risk above ``risk`` that is certified, and its rows."""
    sizes, counts = _prefixes(scores, errors)
    # Nothing is certified that a single test would not pass.
    bounds = betaincinv(counts + 1, np.maximum(sizes - counts, 1e-9), confidence)
    risks = _RISKS[(risk < _RISKS) & (bounds.min(initial=1) <= _RISKS)]
    low, high, n_accepted, reach = 0, len(risks), 0, 8
    while low < high:
        middle = min(low + reach, (low + high) // 2)
        if size := certified_size(scores, errors, risks[middle], confidence):
            high, n_accepted = middle, size
        else:
            low, reach = middle + 1, 2 * reach
    return (float(risks[high]) if n_accepted else 1.0), n_accepted


def rows_needed(scores: Floats, errors: Ints, risk: float, confidence: float) -> int:
    """The rows with which a new calibration succeeds about four times in five.

    The error rates are themselves uncertain, and the best-looking threshold is partly
    lucky. So rates are drawn as these rows allow, and each draw gets its own luck in
    the next calibration. Draws in which no number of rows would do are left out.
    """
    n_rows, least = len(scores), least_rows(risk, confidence)
    if not len(errors):
        return max(least, n_rows + 1)
    ends = np.linspace(0, n_rows - 1, _N_PREFIXES + 1)[1:].astype(int)
    sizes = np.unique(np.searchsorted(scores, scores[ends], side="right"))
    rng = np.random.default_rng(0)
    shapes = np.diff(np.searchsorted(errors, sizes) + _PRIOR_ERRORS, prepend=0)
    rates = rng.gamma(shapes, size=(_N_DRAWS, len(sizes))).cumsum(axis=1) / sizes
    rates = rates.clip(max=risk)
    per_row = rel_entr(rates, risk) + rel_entr(1 - rates, 1 - risk)
    evidence = (sizes * per_row).max(axis=1)
    evidence = evidence[evidence > 1e-9]
    # A test passes about where the root of twice its evidence exceeds a normal
    # quantile, and the single tests have about a fifth of the level of all.
    hurdles = ndtri(1 - (1 - confidence) / 5) + rng.normal(size=len(evidence))
    factors = hurdles.clip(0) ** 2 / (2 * evidence)
    enough = max(
        n_rows * np.quantile(factors if factors.size else 100, 0.8),
        1.25 * n_rows,
        least,
    )
    return _round_up(enough)


def _round_up(n_rows: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(floor(log10(n_rows)) - 1, 0)
    return ceil(round(n_rows) / unit) * unit
