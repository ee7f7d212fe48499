"""Whether predictions are of the kind that a policy was fitted on."""

import numpy as np

from .._utils.messages import warn_caller
from .._utils.typing import Estimator, Ints
from .._utils.validation import group_segments, is_text
from ..predictions import Predictions
from ..predictions._predictions import CONFIDENCE, check_predictions, plainest_name
from ._claims import survives_referrals


def check_fields(policy: Estimator, predictions: Predictions) -> None:
    """Refuse predictions that lack what the policy reads."""
    check_predictions(predictions)
    if policy.uses_proba:
        require_classes(policy, predictions)
        if predictions.proba is None:
            raise ValueError(
                f"{type(policy).__name__} needs the probability of each class, but "
                "these predictions have no proba."
            )


def require_classes(policy: Estimator, predictions: Predictions) -> None:
    """Refuse predictions that have only a confidence."""
    if predictions.score_name == CONFIDENCE:
        raise ValueError(
            f"{policy!r} needs classes, and predictions from a confidence have none. "
            "Use Risk, Coverage or Threshold with one number; kinds of answers can be "
            "segments."
        )


def check_same_model(policy: Estimator, predictions: Predictions) -> None:
    """Refuse other classes, another score, or missing marks of referral."""
    ours, theirs = policy.classes_, predictions.classes
    if is_text(ours) != is_text(theirs) or not np.array_equal(ours, theirs):
        raise ValueError(
            f"The policy was fitted for the classes {ours.tolist()}, in that "
            f"order; these predictions have {theirs.tolist()}."
        )
    names = policy.score_name_, predictions.score_name
    if len({*names} - {None}) > 1 and score_of(policy) != plainest_name(
        predictions.score_name, predictions._on_sets, len(ours)
    ):
        raise ValueError(
            f"The policy was fitted on the score {names[0]!r}; these predictions have "
            f"{names[1]!r}. Choose the same uncertainty for both."
        )
    if predictions.must_refer is None:
        if policy._with_must_refer and vars(policy).get("certificate_") is not None:
            raise ValueError(
                "The policy's promise counts on some rows being referred in any case, "
                "as by novelty; these predictions have no must_refer to mark them."
            )
    elif (
        not policy._with_must_refer
        and predictions.must_refer.any()
        and not bears_referrals(policy)
    ):
        warn_caller(
            "These predictions have rows that must be referred, and the calibration "
            "rows had no such marks. They are referred, but the promise has no proof "
            "for the rows that are left. Calibrate with the marks in place."
        )


def bears_referrals(policy: Estimator) -> bool:
    """Whether all that the policy promises holds if more rows are referred."""
    certificate = policy.certificate_
    return certificate is None or all(map(survives_referrals, certificate["claims"]))


def may_promise_lists(policy: Estimator) -> bool:
    """Whether the policy has a claim that is not known to be about its answers."""
    certificate = policy.certificate_
    claims = [] if certificate is None else certificate["claims"]
    return any(claim["measure"] not in ("risk", "recall") for claim in claims)


def score_of(policy: Estimator) -> str | None:
    """The plainest name of the score that the policy was fitted on."""
    return plainest_name(policy.score_name_, policy._on_sets, len(policy.classes_))


def locate(policy: Estimator, predictions: Predictions) -> Ints:
    """The place of each row's segment in the policy's ``segments_``, or -1."""
    if policy.segments_ is None:
        return np.zeros(len(predictions), dtype=np.intp)
    if predictions.segments is None:
        raise ValueError(
            "The policy was fitted by segment; these predictions have no segments."
        )
    known = {name: place for place, name in enumerate(policy.segments_)}
    names, places = group_segments(predictions.segments)
    return np.array([known.get(name, -1) for name in names], np.intp)[places]
