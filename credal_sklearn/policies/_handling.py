"""Fitting, applying and freezing any policy, also one with its own fit and decide."""

from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.validation import encode_labels
from ..predictions import Decisions, Predictions
from ._base import Policy, refuse_weights
from ._matching import bears_referrals
from ._rows import fingerprint, read_rows
from ._seal import seal


def fit_policy(
    policy: Policy,
    predictions: Predictions,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> None:
    """Fit a policy, with the care that `Policy.fit` takes if it has another."""
    if sample_weight is not None:
        refuse_weights(policy)
        if not np.any(sample_weight):
            raise ValueError("sample_weight is zero for every calibration row.")
    given = {"sample_weight": sample_weight, "groups": groups}
    given = {name: value for name, value in given.items() if value is not None}
    if type(policy).fit is Policy.fit:
        policy.fit(predictions, y, **given)
        return
    rows = read_rows(predictions, y)
    if predictions.must_refer is not None and not policy.sees_must_refer:
        kept = np.flatnonzero(~predictions.must_refer)
        rows = rows.take(kept)
        given = {name: np.asarray(value)[kept] for name, value in given.items()}
    policy.fit(rows.predictions, rows.y, **given)
    policy._with_must_refer = predictions.must_refer is not None
    seal(policy, fingerprint(rows))


def apply_policy(policy: Policy, predictions: Predictions) -> Decisions:
    """A policy's decisions, checked, with the rows that must be referred."""
    decisions = policy.decide(predictions)
    if type(policy).decide is Policy.decide:
        return decisions
    name, classes = f"{type(policy).__name__}.decide", predictions.classes
    abstained, lists = decisions.abstained, decisions.label_sets
    if lists is None:
        lists = (np.asarray(decisions.labels)[:, None] == classes) | abstained[:, None]
    if np.shape(lists) != (len(predictions), len(classes)):
        raise ValueError(
            f"{name} must decide on {len(predictions)} rows and {len(classes)} "
            f"classes; its label_sets have the shape {np.shape(lists)}."
        )
    decisions = Decisions(decisions.labels, abstained, lists)
    answers = decisions.labels[~decisions.abstained]
    if len(answers) and (encode_labels(answers, classes, name) < 0).any():
        raise ValueError(f"{name} answered with a label that is not among the classes.")
    if (barred := predictions.must_refer) is None:
        return decisions
    return Decisions(
        decisions.labels,
        decisions.abstained | barred,
        decisions.label_sets | barred[:, None],
    )


def certifies(policy: Policy) -> bool:
    """Whether the fitted policy has a certificate, or one inside it has."""
    return any(member.certificate_ is not None for member in policy._family())


def copy_fitted(policy: Policy, adds_referrals: bool) -> Policy:
    """A copy of a fitted policy, for a model that may refer unfamiliar rows as well."""
    policy = deepcopy(policy)
    seal(policy)
    # A policy that counted on such referrals has counted on another model's.
    if adds_referrals and (policy._with_must_refer or not bears_referrals(policy)):
        policy.add_caveats(
            [
                "It was calibrated without the referrals that this model's novelty "
                "makes, so it has no proof for the rows that those leave."
            ]
        )
        for member in policy._family():
            member._with_must_refer = True
    return policy
