"""Several policies, and their promises, at once."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from .._inputs.validation import check_number, encode_labels
from .._messages.caller import warn_caller
from .._messages.text import first_few, quote
from .._typing import Bools, Floats, Ints
from ..predictions import Decisions, Predictions
from ._base import Policy
from ._certificate import Certificate
from ._handling import apply_policy
from ._promises import ASSUMPTION, BY_GROUP, percent, survives_referrals
from ._rows import Calibration
from ._seal import certificate_of
from ._stages import BESIDE_OTHERS, combine, fit_in_stages, is_risk


class Joint(Policy):
    """Refer what any of several policies refers, and keep all their promises at once.

    Any mix of `Recall`, `Risk` and `Conformal` is exact, also beside policies that
    promise nothing. Another promise gets a caveat, unless its claims are of a kind that
    more referrals cannot break. A row on whose label the members differ is referred.

    Parameters
    ----------
    policies : list of Policy
        The members.
    confidence : float, default=None
        The probability that all promises hold at once; its complement is shared evenly
        among the members. With None each keeps its own, and their chances of failure
        add up: two at 0.9 give 0.8.

    Attributes
    ----------
    policies_ : list of Policy
        The fitted copies of the members; those of a `Joint` among them take its place.
    certificate_ : Certificate or None
        All the members' claims, with "confidence" and, under "policies", each member's
        certificate or None.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows.

    See Also
    --------
    Shortlist : Goes around a `Joint`, to add lists for the reviewer.

    Notes
    -----
    Referring more rows can raise the error among the rest. So a `Risk` is certified on
    rows that did not shape the other members' referrals, which takes a split of the
    rows. Screening, with `Recall` and `Risk` for one and the same class, needs none.

    Do not fit it on a review log as it stands; see
    `~credal_sklearn.monitoring.even_sample`.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Joint, Recall, Risk
    >>> p = np.linspace(0, 1, 2001) ** 4
    >>> y = np.where(np.random.default_rng(0).random(2001) < p, "sick", "well")
    >>> logged = Predictions.from_proba(np.c_[p, 1 - p], classes=["sick", "well"])
    >>> policy = Joint([Recall({"sick": 0.98}), Risk({"sick": 0.2})]).fit(logged, y)
    >>> policy.certificate_["confidence"], policy.certificate_["exact"]
    (0.8, True)
    """

    sees_must_refer = True

    def __init__(
        self, policies: Sequence[Policy], *, confidence: float | None = None
    ) -> None:
        self.policies = policies
        self.confidence = confidence

    @property
    def promises(self) -> bool:  # type: ignore[override]
        """Whether any member does."""
        return any(policy.promises for policy in self.policies)

    @property
    def needs_calibration(self) -> bool:  # type: ignore[override]
        """Whether any member does."""
        return any(policy.needs_calibration for policy in self.policies)

    @property
    def stratify(self) -> bool:  # type: ignore[override]
        """Whether all the members that promise want it."""
        members = [policy for policy in self.policies if policy.promises]
        return all(policy.stratify for policy in members or self.policies)

    @property
    def uses_proba(self) -> bool:  # type: ignore[override]
        """Whether any member does."""
        return any(p.uses_proba for p in getattr(self, "policies_", self.policies))

    @property
    def makes_lists(self) -> bool:  # type: ignore[override]
        """Whether any member does."""
        return any(p.makes_lists for p in getattr(self, "policies_", self.policies))

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        members = self.policies if isinstance(self.policies, list | tuple) else []
        if not members or not all(isinstance(policy, Policy) for policy in members):
            raise ValueError(
                "policies must be a list of policies, such as [Recall(0.95), "
                f"Risk(0.05)]; got {self.policies!r}."
            )
        for policy in members:
            policy.check_parameters()
        if self.confidence is not None:
            check_number(self.confidence, "confidence", "(0, 1)")
        levels = [p.get_params()[key] for p, key in _confidences(list(members))]
        if (
            self.confidence is None
            and sum(1 - level for level in levels if level is not None) >= 1 - 1e-9
        ):
            raise ValueError(
                f"The members' confidences {levels} leave none for all at once. Give "
                "the Joint a confidence, which it shares out."
            )

    def calibrate(self, rows: Calibration) -> None:
        self.__dict__.pop("policies_", None)  # The flags are read off the last fit.
        members = self._copy_members()
        fit_in_stages(members, rows)
        self.policies_ = members
        self.certificate_ = _join_certificates(members, rows)

    def apply_rule(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools]:
        verdicts = [apply_policy(policy, predictions) for policy in self.policies_]
        columns, abstained = combine(verdicts, predictions)
        # A class is out if a member that refers the row has ruled it out.
        lists = reduce(
            np.logical_and, (d.label_sets | ~d.abstained[:, None] for d in verdicts)
        )
        lists |= self.required_labels(predictions)
        lists[np.arange(len(columns)), columns] = True
        return columns, abstained, lists

    def give_reasons(self, predictions: Predictions, segments: Ints) -> list[str]:
        names = [" ".join(repr(policy).split()) for policy in self.policies_]
        reasons = [
            Policy.explain(policy, predictions)["reason"] for policy in self.policies_
        ]
        verdicts: list[Decisions] = [p.decide(predictions) for p in self.policies_]

        def reason(row: int) -> str:
            given = zip(names, reasons, verdicts, strict=True)
            if own := [f"{n}: {r[row]}" for n, r, d in given if d.abstained[row]]:
                return ". ".join(own)
            columns = [
                encode_labels(d.labels[[row]], self.classes_)[0] for d in verdicts
            ]
            answers = [
                f"{name} answers {quote(self.classes_[column])}"
                for name, column in zip(names, columns, strict=True)
            ]
            return f"the members differ on its label: {first_few(answers)}"

        return [reason(row) for row in range(len(predictions))]

    def give_thresholds(self, predictions: Predictions, segments: Ints) -> Floats:
        limits = (Policy.explain(p, predictions)["threshold"] for p in self.policies_)
        return reduce(np.fmin, limits)

    def required_labels(self, predictions: Predictions) -> Bools:
        lists = (policy.required_labels(predictions) for policy in self.policies_)
        return reduce(np.logical_or, lists)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"policies": [p.to_dict() for p in self.policies_]}

    def _copy_members(self) -> list[Policy]:
        members: list[Policy] = []
        for policy in self.policies:
            members += (
                policy._copy_members() if isinstance(policy, Joint) else [clone(policy)]
            )
        if self.confidence is not None:
            if not (places := _confidences(members)):
                warn_caller(
                    f"confidence={self.confidence} has no effect: no member makes a "
                    "promise with a confidence."
                )
            for policy, key in places:
                each = 1 - (1 - self.confidence) / len(places)
                policy.set_params(**{key: round(each, 15)})
        return members


def _confidences(members: list[Policy]) -> list[tuple[Policy, str]]:
    """Each parameter that sets the confidence of a promise."""
    return [
        (policy, key)
        for policy in members
        for key in policy.get_params()
        if policy.promises and key.rpartition("__")[2] == "confidence"
    ]


def _join_certificates(members: list[Policy], rows: Calibration) -> Certificate | None:
    certificates = [certificate_of(policy) for policy in members]
    claims, caveats, failure = [], [], 0.0
    for policy, certificate in zip(members, certificates, strict=True):
        if certificate is None:
            continue
        caveats += certificate["caveats"]
        levels = {c["statement"]: c["confidence"] for c in certificate["claims"]}
        failure += sum(1 - level for level in levels.values() if level is not None)
        for claim in certificate["claims"]:
            if not (len(members) == 1 or is_risk(policy) or survives_referrals(claim)):
                claim = claim | {"exact": False}
                caveats.append(
                    f"The promise of {type(policy).__name__} was calibrated without "
                    "the other members' referrals, which may break it."
                )
            claims.append(claim)
    if not claims:
        return None

    confidence = max(round(1 - failure, 12), 0.0) if failure else None
    words = " ".join(dict.fromkeys(claim["statement"] for claim in claims))
    for shared in ASSUMPTION, BY_GROUP, BESIDE_OTHERS:
        words = words.replace(shared, "")
    if len({c["statement"] for c in claims if c["confidence"] is not None}) > 1:
        is_all = all(claim["confidence"] is not None for claim in claims)
        words += (
            f" {'These' if is_all else 'Those with a probability'} all hold at once "
            f"with probability at least {percent(confidence or 0)}."
        )
    words += ASSUMPTION + BY_GROUP * rows.by_group
    claims = [
        claim | {"statement": words, "confidence": claim["confidence"] and confidence}
        for claim in claims
    ]
    return rows.certify("", confidence, claims, caveats=caveats, policies=certificates)
