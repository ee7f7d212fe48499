"""The last step of a selective classifier's fit: check the rows, and fit the policy.

Where it is broken for certain, a promise is refused. Where it is in doubt, or has no
proof, a caveat enters the certificate.
"""

from math import ceil

import numpy as np

from .._rows.frozen import Reach, check_rows, frozen_parts
from .._rows.groups import Grouping, describe_guess
from .._utils.crossfit import Sample, one_of_each
from .._utils.digest import fingerprint_model
from .._utils.messages import first_few, quote, warn_caller
from .._utils.typing import Bools, Ints, Labels
from .._utils.validation import encode_labels, group_segments
from ..policies import Policy
from ..policies._frozen import compare_with_rows
from ._copies import describe_copies, find_recognised
from ._holdout import Fitted, Parts
from ._splits import Plan, raise_or_warn

_FOLDS = (
    "It was certified on out-of-fold rows, and the model was then fitted again on all "
    "rows, for which there is no proof."
)


def fit_policy(
    policy: Policy,
    fitted: Fitted,
    sample: Sample,
    segments: Labels | None,
    grouping: Grouping,
    plan: Plan,
) -> None:
    """Fit the policy itself on the predictions, and say why it has no proof."""
    found, rows = fitted.predictions, fitted.rows
    if segments is not None:
        found = found._replace(segments=segments[rows])
    if not plan.splits:
        policy.fit(found, sample.y[rows])
        return

    caveats, reach = _check_new(policy, fitted.parts, sample, plan.must_be_new)
    counted = _choose_counted(policy, fitted, sample.y, grouping)
    by_group = grouping.source == "given" and grouping.n_groups < len(sample.y)
    if policy.promises:
        if len(plan.splits) > 1 and fitted.parts.learns:
            caveats.insert(0, _FOLDS)
        is_recognised = find_recognised(fitted, sample, grouping, plan.splits)
        counted = counted[~is_recognised[counted]]
        caveats += _doubt_independence(fitted.parts, sample, grouping, is_recognised)
        wholes = fitted.parts.model, fitted.parts.scorer
        has_frozen = any(next(frozen_parts(w, sample.X), None) for w in wholes)
        found = found._replace(
            _n_given=grouping.n_groups if by_group else len(sample.y),
            _are_known_too_few=plan.has_too_few_rows,
            _rows_checked=reach,
            _is_held_out=reach == Reach.ANY and not has_frozen,
            _fingerprint=fingerprint_model(fitted.parts.model),
        )
    found, rows = found[counted], rows[counted]
    weights = sample.metadata.take(rows).weights
    if weights is not None and not np.any(weights):
        raise ValueError("sample_weight is zero for every calibration row.")
    groups = grouping.codes[rows] if by_group else None
    policy.fit(found, sample.y[rows], sample_weight=weights, groups=groups)
    policy.add_caveats(caveats)
    if segments is not None:
        _warn_of_lost_segments(policy, segments)


def check_frozen_policy(
    policy: Policy,
    fitted: Fitted,
    sample: Sample,
    segments: Labels | None,
    grouping: Grouping,
) -> None:
    """Check that a frozen policy is one for what the parts predict on all rows."""
    found = fitted.predictions._replace(segments=segments)
    groups = sample.metadata.splitter.get("groups")
    is_same_rows, caveats = compare_with_rows(policy, found, sample.y, groups)
    for caveat in caveats:
        warn_caller(f"The frozen policy's promise is in doubt. {caveat}")
    if is_same_rows:
        caveats += _check_new(policy, fitted.parts, sample, fitted.rows)[0]
        is_recognised = find_recognised(fitted, sample, grouping, [])
        caveats += _doubt_independence(fitted.parts, sample, grouping, is_recognised)
    policy.add_caveats(caveats)
    if segments is not None and policy.segments_ is None:
        warn_caller("segment_by has no effect: the frozen policy has no segments.")


def check_reference(parts: Parts) -> None:
    """Warn if too few ordinary rows were set aside to find the share ``novelty``."""
    if parts.familiarity is None or parts.novelty is None:
        return
    n_rows, needed = parts.familiarity.n_reference, ceil(1 / parts.novelty) - 1
    if n_rows < needed:
        warn_caller(
            f"novelty={parts.novelty:g} takes {needed} ordinary rows to compare with, "
            f"and only {n_rows} were given to it. Give more rows, or a higher "
            "novelty."
        )


def _choose_counted(
    policy: Policy, fitted: Fitted, y: Labels, grouping: Grouping
) -> Ints:
    """Choose the places of the held-out predictions that the policy may count."""
    places, originals = np.arange(len(fitted.rows)), grouping.originals[fitted.rows]
    if not policy.promises:  # Repeated folds may give a row several times, but no copy.
        first = fitted.rows[one_of_each(originals, places)]
        return places[np.isin(fitted.rows, first)]
    places = np.sort(one_of_each(originals, places))
    if grouping.source != "series":
        return places
    rows, found = fitted.rows[places], fitted.predictions[places]
    is_wrong = found.columns != encode_labels(y[rows], found.classes)
    return places[:: _rows_worth_one(is_wrong, grouping.codes[rows])]


def _rows_worth_one(is_wrong: Bools, stretches: Ints) -> int:
    """Estimate the design effect: the factor by which runs of errors add variance."""
    residuals = is_wrong - is_wrong.mean()
    if not residuals.any():
        return 1
    totals = np.bincount(stretches, residuals)
    return max(1, round(float(totals @ totals / (residuals @ residuals))))


def _check_new(
    policy: Policy, parts: Parts, sample: Sample, rows: Ints | None
) -> tuple[list[str], Reach]:
    """Refuse rows that trained a frozen part; give caveats and the check's reach."""
    leak, reach = check_rows([parts.model, parts.scorer], sample.X, sample.y, rows)
    if leak is not None and leak.is_certain:
        problem = f"the calibration rows are not new: {leak.finding}. Give other rows."
        raise_or_warn(policy, problem)
    if leak is None or not policy.promises:
        return [], reach
    caveat = f"Some calibration rows may not be new: {leak.finding}."
    warn_caller(caveat)
    return [caveat], reach


def _doubt_independence(
    parts: Parts, sample: Sample, grouping: Grouping, is_recognised: Bools
) -> list[str]:
    """Give caveats for rows that seem to belong together, with no groups given."""
    if grouping.source == "given":
        return []
    guess = describe_guess(grouping)
    caveats = [] if guess is None else [guess]
    copies = describe_copies(parts, sample, grouping.originals, is_recognised)
    if copies is not None:
        caveats.append(copies)
        warn_caller(
            f"{copies} Unless future rows repeat as often, the promise has no proof. "
            "Drop the copies, resample inside the classifier's own Pipeline, or give "
            "groups."
        )
    return caveats


def _warn_of_lost_segments(policy: Policy, segments: Labels) -> None:
    names = group_segments(segments)[0]
    known = set(policy.segments_ or names)
    if lost := [quote(name) for name in names if name not in known]:
        warn_caller(
            f"No calibration row is in segment {first_few(lost)}, so the model "
            "abstains on all its rows. Give more of them, or join it to another "
            "segment."
        )
