"""Fitting a `Joint`, so that no member's referrals void another's promise.

The members that are no `Risk` go first. Each `Risk` then counts only what those before
it answer, on rows that did not shape them: those by class, and then the overall ones.
A later stage can only lower the threshold on a class, so it chooses among the
thresholds that the earlier stage has certified too.
"""

from functools import reduce
from typing import TypeGuard

import numpy as np

from .._inputs.validation import encode_labels
from .._messages.caller import warn_caller
from .._typing import Bools, Floats, Ints
from ..predictions import Decisions, Predictions
from ._base import Policy
from ._certify import Rules
from ._handling import apply_policy, fit_policy
from ._promises import least_rows, levels_by_class
from ._recall import Recall
from ._risk import Risk
from ._rows import Calibration, fingerprint, shuffled
from ._seal import seal
from ._ties import tolerance_above

BESIDE_OTHERS = ", if it is used with the other members of its Joint"
# The most of the rows that `Recall` takes, in search of enough of a rare class.
_MOST_FOR_RECALL = 0.85


def is_risk(policy: Policy) -> TypeGuard[Risk]:
    """Whether it is a `Risk`, and no subclass that may decide otherwise."""
    return type(policy) is Risk


def combine(verdicts: list[Decisions], predictions: Predictions) -> tuple[Ints, Bools]:
    """The labels' columns, and the rows that a member refers or labels otherwise."""
    if not len(predictions):
        return predictions.columns, np.zeros(0, dtype=bool)
    columns = np.array([encode_labels(d.labels, predictions.classes) for d in verdicts])
    differ = (columns != columns[0]).any(axis=0) | (columns[0] < 0)
    abstained = reduce(np.logical_or, (d.abstained for d in verdicts), differ)
    return np.where(differ, predictions.columns, columns[0]), abstained


def fit_in_stages(members: list[Policy], rows: Calibration) -> None:
    """Fit each member in place."""
    others = [policy for policy in members if not is_risk(policy)]
    by_class = [policy for policy in members if is_risk(policy) and policy._by_class]
    overall = [policy for policy in members if is_risk(policy) and not policy._by_class]
    learners = [p for p in others if p.needs_calibration or p.promises]
    is_apart = all(_spares(p, risk, rows) for p in learners for risk in by_class)
    stages = (
        [learners + by_class, overall] if is_apart else [learners, by_class, overall]
    )
    stages = [stage for stage in stages if stage]
    parts = _split(rows, stages) if len(stages) > 1 else [rows]

    def rows_for(policy: Policy) -> Calibration:
        return next(
            (p for s, p in zip(stages, parts, strict=False) if policy in s), rows
        )

    for policy in others:
        part = rows_for(policy)
        weights = None if (part.weights == 1).all() else part.weights
        fit_policy(policy, part.predictions, part.y, sample_weight=weights)
    how, by_cell = BESIDE_OTHERS * (len(members) > 1), None
    if by_class:
        by_cell = _fit_risks(by_class, _answered(rows_for(by_class[0]), others), how)
    if overall:
        part = _answered(rows_for(overall[0]), [*others, *by_class])
        _fit_risks(overall, part, how, by_cell)


def _spares(policy: Policy, risk: Risk, rows: Calibration) -> bool:
    """Whether the policy never refers a row whose label the risk governs."""
    if type(policy) is not Recall:
        return False
    classes = rows.predictions.classes
    protected = ~np.isnan(levels_by_class(policy.recall, "recall", classes))
    governed = ~np.isnan(levels_by_class(risk.risk, "risk", classes))
    return np.count_nonzero(protected | governed) == 1


def _split(rows: Calibration, stages: list[list[Policy]]) -> list[Calibration]:
    """Equal random parts, but `Recall` reads on until it has enough of each class.

    When to stop depends on the rows so far alone, so the rest are still a plain sample.
    """
    order = shuffled(len(rows))
    size = -(-len(rows) // len(stages))
    if all(type(policy) is Recall for policy in stages[0]):
        in_order = rows.take(order)
        wanted = max(_rows_wanted(policy, in_order) for policy in stages[0])  # type: ignore[arg-type]
        size = max(size, min(wanted, int(_MOST_FOR_RECALL * len(rows))))
    parts = [order[:size], *np.array_split(order[size:], len(stages) - 1)]
    return [rows.take(np.sort(part)) for part in parts]


def _rows_wanted(policy: Recall, rows: Calibration) -> int:
    """How many of the first rows hold enough of every protected class."""
    levels = levels_by_class(policy.recall, "recall", rows.predictions.classes)
    cells = [c for c in rows.cells(rows.truth) if not np.isnan(levels[c.column])]
    each, wanted = policy.confidence ** (1 / len(cells)), 0
    for cell in cells:
        needed = least_rows(1 - levels[cell.column], each)
        places = np.arange(len(rows))[cell.rows]
        wanted = max(
            wanted, places[needed - 1] + 1 if cell.size >= needed else len(rows)
        )
    return int(wanted)


def _answered(rows: Calibration, policies: list[Policy]) -> Calibration:
    """The rows that all these policies answer with the model's own label."""
    found = rows.predictions
    if not policies:
        return rows
    columns, abstained = combine([apply_policy(p, found) for p in policies], found)
    return rows.take(np.flatnonzero(~abstained & (columns == found.columns)))


def _fit_risks(
    risks: list[Risk], rows: Calibration, how: str, by_class: list[Rules] | None = None
) -> list[Rules]:
    """Give each cell the highest threshold that all certify; return all of those."""
    for risk in risks:
        seen = risk._begin(rows)
    certified = [risk._certify(seen, risk.confidence) for risk in risks]
    is_bound = [[not np.isnan(level) for _, level in r._cells(seen)] for r in risks]
    shared, width = [], len(rows.predictions.classes)
    for place, candidates in enumerate(zip(*certified, strict=True)):
        binding = [c for c, b in zip(candidates, is_bound, strict=True) if b[place]]
        rules, *rest = binding or candidates
        for other in rest:
            rules = rules.take(np.isin(rules.limits, other.limits))
        for earlier in (by_class or [])[place * width : (place + 1) * width]:
            rules = rules.take(_allows(earlier, _applied(rules, width)))
        if not len(rules.limits) and all(len(c.limits) for c in candidates):
            warn_caller(
                f"No threshold of {risks[0]!r} is certified for the other risks as "
                f"well, so it refers rows{risks[0]._cells(seen)[place][0].where} that "
                "it would answer alone. Give more rows, or fewer risks."
            )
        shared.append(rules)
    for risk, own, bound in zip(risks, certified, is_bound, strict=True):
        chosen = [s if b else o for s, o, b in zip(shared, own, bound, strict=True)]
        pairs = zip(chosen, own, strict=True)
        is_own = all(np.array_equal(a.limits[-1:], b.limits[-1:]) for a, b in pairs)
        risk._adopt(seen, chosen, how, shared_threshold=not is_own)
        risk._warn(seen, own, risk.confidence)
        seal(risk, fingerprint(seen))
    return shared


def _applied(rules: Rules, n_classes: int) -> Floats:
    return rules.limits + tolerance_above(rules.limits, rules.next_values, n_classes)


def _allows(rules: Rules, thresholds: Floats) -> Bools:
    """Whether a class keeps its promise if it is cut at these thresholds as well."""
    if not len(rules.limits) or rules.limits[-1] == np.inf == rules.limits[0]:
        return np.ones(len(thresholds), dtype=bool)
    places = np.searchsorted(rules.limits, thresholds, side="right") - 1
    is_inside = (places >= 0) & (thresholds < rules.next_values[places])
    return is_inside | (thresholds >= rules.limits[-1])
