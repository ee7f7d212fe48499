"""What to tell a user whose risk could not be certified."""

from math import ceil, floor, log10

import numpy as np
from scipy.special import betaincinv, ndtri
from scipy.stats import binom, mannwhitneyu

from .._typing import Bools, Floats
from ..predictions import CONFIDENCE, Predictions
from ._certify import Rules, certify, threshold_rules
from ._promises import least_rows, percent

# Every risk with two significant digits, from 0.000010 to 0.99.
_RISKS = np.concatenate([np.arange(10, 100) / 10**power for power in range(6, 1, -1)])
# A cause is named where chance would show it less often than this.
_CHANCE = 0.01


def explain_failure(
    wrong: Bools, found: Predictions, risk: float, confidence: float
) -> str:
    """Say why nothing was certified, and what would help."""
    scores, n_rows, least = found.uncertainty, len(wrong), least_rows(risk, confidence)
    given_per_row = (found._n_given or 0) / n_rows
    seen = f"{n_rows} calibration rows, {np.count_nonzero(wrong)} of them wrong,"
    if _is_reversed(wrong, scores):
        name, side, rows = "score", "lower", "less certain rows"
        if found.score_name == CONFIDENCE:
            name, side, rows = "confidence", "higher", "surer answers"
        return (
            f"Among {seen} the errors have {side} {name}s than the right answers, so "
            f"the {name} seems reversed. It must be higher for {rows}."
        )
    rules = threshold_rules(wrong, scores)
    # Any model is right on its first few rows now and then.
    telling = rules.take(rules.n_counted >= min(least / 2, n_rows / 3))
    hopeful = telling.take(telling.n_failures < risk * telling.n_counted)
    if len(hopeful.limits):
        enough = _rows_needed(hopeful, n_rows, risk, confidence)
        in_all = f", or {_round_up(enough * given_per_row)} rows given to fit"
        words = (
            f"The {seen} are too few. If their error rates hold, it would take about "
            f"{enough} rows to calibrate on{in_all * (given_per_row > 1)}."
        )
    else:
        words = f"Among {seen} no threshold has an error below {risk:g}"
        words += _blame(rules, risk, least)
    lowest, n_accepted = _lowest_risk(rules, risk, confidence)
    if not n_accepted:
        return words
    return (
        f"{words} The lowest risk that these rows would support is {lowest:g}, with a "
        f"coverage of {percent(round(n_accepted / n_rows, 3))}. Ask for that on "
        "new rows: a risk chosen by looking at these has no proof on them."
    )


def _is_reversed(wrong: Bools, scores: Floats) -> bool:
    if wrong.all() or not wrong.any() or (scores == scores[0]).all():
        return False
    test = mannwhitneyu(scores[wrong], scores[~wrong], alternative="less")
    return bool(test.pvalue < _CHANCE / 10)


def _blame(rules: Rules, risk: float, least: int) -> str:
    """The model, if even its surest rows are too often wrong; else nobody yet."""
    if len(rules.limits):
        place = np.searchsorted(rules.n_counted, min(least, rules.n_counted[-1] / 2))
        n_rows, n_errors = rules.n_counted[place], rules.n_failures[place]
        if binom.sf(n_errors - 1, n_rows, risk) < _CHANCE:
            return (
                f": {n_errors} of the {n_rows} most certain rows are wrong. That takes "
                "a better model or score, or a higher risk, rather than more rows."
            )
    return (
        ", beyond a handful of rows. They do not show whether more rows would help: it "
        f"takes at least {least} calibration rows, accepted and all right."
    )


def _lowest_risk(rules: Rules, risk: float, confidence: float) -> tuple[float, int]:
    """The lowest round risk above ``risk`` that is certified, and its rows."""
    n_right = np.maximum(rules.n_counted - rules.n_failures, 1e-9)
    before_error = np.diff(rules.n_failures, append=np.inf) > 0
    # Nothing is certified that a single test would not pass.
    bounds = betaincinv(
        rules.n_failures[before_error] + 1, n_right[before_error], confidence
    )
    risks = _RISKS[(risk < _RISKS) & (bounds.min(initial=1) <= _RISKS)]
    low, high, n_accepted, reach = 0, len(risks), 0, 8
    while low < high:
        middle = min(low + reach, (low + high) // 2)
        if size := certify(rules, risks[middle], confidence).n_counted.max(initial=0):
            high, n_accepted = middle, int(size)
        else:
            low, reach = middle + 1, 2 * reach
    return (float(risks[high]) if n_accepted else 1.0), n_accepted


def _rows_needed(hopeful: Rules, n_rows: int, risk: float, confidence: float) -> int:
    """The rows with which a binomial test at the best threshold passes 4 times in 5."""
    least = least_rows(risk, confidence)
    if not hopeful.n_failures.any() and hopeful.n_counted[-1] == n_rows:
        return max(least, n_rows + 1)
    # The best-looking threshold is partly lucky. So each rate is drawn toward the
    # risk, as by the rows in which one error is expected.
    rates = (hopeful.n_failures + 1) / (hopeful.n_counted + 1 / risk)
    # The single tests have about a fifth of the level of all together.
    margins = ndtri(1 - (1 - confidence) / 5) * np.sqrt(risk * (1 - risk))
    margins += ndtri(0.8) * np.sqrt(rates * (1 - rates))
    with np.errstate(divide="ignore"):
        n_answered = (margins / (risk - rates)) ** 2
    enough = (n_answered * n_rows / hopeful.n_counted).min()
    return _round_up(max(min(enough, 1e15), 1.25 * n_rows, least))


def _round_up(n_rows: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(floor(log10(n_rows)) - 1, 0)
    return ceil(round(n_rows) / unit) * unit
