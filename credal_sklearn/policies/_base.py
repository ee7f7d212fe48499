"""What every policy is, a user's own included."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import as_flags, atomic_fit, encode_labels
from ..predictions import Decisions, Predictions
from ._calibration import (
    Calibration,
    check_rows_are_new,
    independent_rows,
    make_calibration,
    provenance,
)
from ._certificate import RECORDS, Certificate, library_version
from ._claims import to_jsonable
from ._matching import (
    check_fields,
    check_same_model,
    define_score,
    locate,
    score_of,
)
from ._seal import held_policies, menu_caveats, seal, with_later_caveats
from ._sizes import Demand


class Policy(VersionedMixin, BaseEstimator):
    """Base class of the policies; write `calibrate` and `apply_rule` for your own.

    `fit` and `decide` then check their input, keep one row of each group for a promise,
    and abstain on new segments and on rows marked ``must_refer``. The built-in policies
    are written in this way, with the members listed here. A subclass must not replace
    `fit`, `decide` or `certificate_`.

    Attributes
    ----------
    promises : bool
        A subclass that certifies, or holds a policy that does, must set it. It then
        gets one held-out sample and not folds, no weights, and only new rows.
    needs_calibration : bool
        False if the rule learns nothing, so that no rows need to be held out, and `fit`
        is shown only one training row of each segment. A promise always gets new rows.
    stratify : bool
        Whether the held-out rows should have the same share of each class.
    uses_proba : bool
        False if the rule can do without ``predictions.proba``.
    makes_lists : bool or None
        Whether its lists of labels are meant for the reviewer, or a part of its
        promise. False lets `Shortlist` and `Joint` cut them. Inside those, a policy
        that promises must say which.
    sees_must_refer : bool
        False leaves the rows marked ``must_refer`` out of its calibration rows, which
        keeps a promise about the answered rows exact.

    See Also
    --------
    credal_sklearn.SelectiveClassifier : Fits a classifier and a policy together.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Policy
    >>> class BelowFirstError(Policy):
    ...     def calibrate(self, rows):
    ...         self.limit_ = rows.predictions.uncertainty[rows.wrong].min()
    ...     def apply_rule(self, predictions, segments):
    ...         return predictions.columns, predictions.uncertainty >= self.limit_, True
    >>> logged = Predictions.from_proba([[0.9, 0.1], [0.3, 0.7], [0.6, 0.4]])
    >>> BelowFirstError().fit(logged, [0, 0, 0]).decide(logged).abstained
    array([False,  True,  True])
    """

    promises = False
    needs_calibration = True
    stratify = False
    uses_proba = True
    makes_lists: bool | None = None
    sees_must_refer = False

    classes_: Labels
    score_name_: str | None
    segments_: list[Any] | None
    _on_sets: bool | None
    _with_must_refer: bool
    _seal: dict[str, str] | None  # None while it is being fitted
    _caveats: list[str]
    _segment_by: str | int | None
    _segments_may_be_printed: bool  # whether a segment "1" also stands for 1

    @property
    def certificate_(self) -> Any:
        """The `Certificate` of the fitted policy, or None if it promises nothing.

        Set it in `calibrate`, as a rule to the result of `Calibration.certify`. After
        the fit, each reading gives a new copy, with a caveat if an attribute that ends
        in an underscore has been changed.
        """
        certificate = vars(self).get("certificate_")
        if certificate is None or vars(self).get("_seal") is None:
            return certificate
        return with_later_caveats(self, certificate)

    @certificate_.setter
    def certificate_(self, certificate: Certificate | None) -> None:
        if vars(self).get("_seal") is not None:
            raise AttributeError(
                "certificate_ can be set only in calibrate. To weaken the certificate "
                "of a fitted policy, call add_caveats."
            )
        if not isinstance(certificate, Certificate | None):
            raise TypeError(
                f"certificate_ must be a Certificate; got {type(certificate).__name__}"
                ". In calibrate, write self.certificate_ = rows.certify(...)."
            )
        self.__dict__["certificate_"] = certificate

    @atomic_fit
    def fit(
        self,
        predictions: Predictions,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Calibrate on labelled predictions.

        Parameters
        ----------
        predictions : Predictions
            For rows that nothing behind them has learned from. They must be an even
            sample: a review log, which has mostly the abstained rows' labels, voids a
            promise unless it goes through `~credal_sklearn.monitoring.even_sample`.
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row. A promise refuses weights.
        groups : array-like of shape (n_rows,), default=None
            Rows that depend on each other, such as one customer's. A promise is
            calibrated on one row of each group.

        Returns
        -------
        self
            The fitted policy.
        """
        check_policy(self)
        check_fields(self, predictions)
        if sample_weight is not None:
            refuse_weights(self)
        caveats = menu_caveats(self)
        rows = make_calibration(predictions, y, sample_weight)
        if self.promises:
            rows, doubts = check_rows_are_new(rows, type(self).__name__.lower())
            rows, caveats = independent_rows(rows, groups), caveats + doubts
        self.calibrate(seen := self._begin(rows))
        if not self.promises and certifies(self):
            raise TypeError(
                f"{type(self).__name__} gives a certificate, or holds a policy that "
                "does, so it must set promises = True. Only then is it given rows that "
                "a proof can rest on."
            )
        self._end(rows, seen)
        self.add_caveats(caveats)
        return self

    def decide(self, predictions: Predictions) -> Decisions:
        """Give each row a label, an abstention flag and a list of labels.

        Parameters
        ----------
        predictions : Predictions
            With the classes and the score that the policy was fitted on.

        Returns
        -------
        Decisions
            A row's decision does not depend on the other rows.
        """
        segments = self._check_and_locate(predictions)
        columns, abstained, lists = self.apply_rule(
            predictions, np.maximum(segments, 0)
        )
        abstained, is_barred = as_flags(abstained, "abstained"), segments < 0
        if predictions.must_refer is not None:
            is_barred |= predictions.must_refer
        if is_barred.any():
            columns = np.where(is_barred, predictions.columns, columns)
            abstained = abstained | is_barred
            lists = np.array(np.broadcast_to(lists, (len(columns), len(self.classes_))))
            lists[is_barred] = self._widest_lists(predictions[is_barred])
        label_sets = np.empty((len(columns), len(self.classes_)), dtype=bool)
        np.logical_and(abstained[:, None], lists, out=label_sets)
        label_sets[np.arange(len(columns)), columns] |= ~abstained
        return Decisions(predictions.classes[columns], abstained, label_sets)

    def explain(self, predictions: Predictions) -> dict[str, Any]:
        """Say which rule abstained on each row, in the words of `give_reasons`.

        Parameters
        ----------
        predictions : Predictions
            As for `decide`.

        Returns
        -------
        dict
            The columns "reason", which is None for an answered row, and "threshold",
            the highest score that would be accepted, or NaN.
        """
        segments = locate(self, predictions)
        reasons = np.full(len(predictions), None)
        reasons[self.decide(predictions).abstained] = (
            f"referred by {type(self).__name__}"
        )
        reasons[segments < 0] = "its segment was not seen in calibration"
        by_rule = as_flags(
            self.apply_rule(predictions, segments.clip(0))[1], "abstained"
        )
        rows = np.flatnonzero(by_rule & (segments >= 0))
        if (own := self.give_reasons(predictions[rows], segments[rows])) is not None:
            reasons[rows] = list(own)
        if predictions.must_refer is not None:
            reasons[predictions.must_refer] = (
                "it is marked as one that must be referred"
            )
        limits = self.give_thresholds(predictions, segments.clip(0))
        return {
            "reason": reasons.tolist(),
            "threshold": np.where(segments < 0, np.nan, limits),
        }

    def calibrate(self, rows: Calibration) -> None:
        """Set the fitted attributes, and ``certificate_`` if there is a promise.

        Parameters
        ----------
        rows : Calibration
            `fit` has already set ``classes_``, ``score_name_`` and ``segments_``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define calibrate.")

    def apply_rule(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools | bool]:
        """Decide on checked predictions.

        Parameters
        ----------
        predictions : Predictions
            The rows.
        segments : ndarray of shape (n_rows,)
            The place of each row's segment in ``segments_``; 0 if there are none.

        Returns
        -------
        columns : ndarray of shape (n_rows,)
            The place of each label in ``classes_``, such as ``predictions.columns``.
        abstained : ndarray of bool, of shape (n_rows,)
            The rows to abstain on.
        lists : ndarray of bool, of shape (n_rows, n_classes), or True
            The classes still in play, for the abstained rows. True is all of them.
        """
        raise NotImplementedError(f"{type(self).__name__} must define apply_rule.")

    def give_reasons(
        self, predictions: Predictions, segments: Ints
    ) -> list[str] | None:
        """Say why the rule abstains on these rows.

        Parameters
        ----------
        predictions : Predictions
            Abstained rows only.
        segments : ndarray of shape (n_rows,)
            As for `apply_rule`.

        Returns
        -------
        list of str, or None
            None stands for "referred by" and the policy's name.
        """
        return None

    def give_thresholds(self, predictions: Predictions, segments: Ints) -> Floats:
        """Give the highest score that the rule accepts, for each row.

        Parameters
        ----------
        predictions : Predictions
            The rows.
        segments : ndarray of shape (n_rows,)
            As for `apply_rule`.

        Returns
        -------
        ndarray of shape (n_rows,)
            NaN if the rule has no threshold on the score.
        """
        return np.full(len(predictions), np.nan)

    def required_labels(self, predictions: Predictions) -> Bools:
        """Give the classes that `Shortlist` and `Joint` must leave on each row's list.

        Parameters
        ----------
        predictions : Predictions
            As for `decide`.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            The policy's own lists, or none of them, as ``makes_lists`` says.
        """
        if self.makes_lists:
            return self.decide(predictions).label_sets
        return np.zeros((len(predictions), len(predictions.classes)), dtype=bool)

    def add_caveats(self, caveats: Iterable[str]) -> None:
        """Say why the certificate has no proof, nor those of the policies inside.

        Parameters
        ----------
        caveats : list of str
            One sentence each. They stay until the policy is fitted again.
        """
        caveats = [caveats] if isinstance(caveats, str) else list(caveats)
        for policy in self._family():
            if caveats and policy.certificate_ is not None:
                policy._caveats = [*vars(policy).get("_caveats", []), *caveats]

    def to_dict(self) -> dict[str, Any]:
        """Give the fitted rule as plain data, to be applied without this library.

        Returns
        -------
        dict
            ``json.dumps`` takes it. It has the name of the "policy", the library's
            "version", the "classes", the "score" and its "score_definition" in words,
            the "segments" and the column "segment_by" that they come from, whether it
            counts on "must_refer", and the rule's limits: for a subclass that does not
            say otherwise, its fitted attributes. "calibrated_at", "model_fingerprint"
            and "rows_checked" are those of the certificate, or None.
        """
        check_is_fitted(self)
        fields: dict[str, Any] = {
            "policy": type(self).__name__,
            "version": library_version(),
        }
        for name, value in vars(self).items():
            if name.endswith("_") and name[0] != "_" and name != "certificate_":
                if isinstance(value, Policy):
                    fields["inner" if name == "policy_" else name[:-1]] = (
                        value.to_dict()
                    )
                else:
                    fields.setdefault(name[:-1], value)
        del fields["score_name"]
        fields |= {
            "score": score_of(self),
            "score_definition": define_score(self),
            "segment_by": self._segment_by,
            "must_refer": self._with_must_refer,
        }
        certificate = self.certificate_ or {}
        return to_jsonable(fields | {key: certificate.get(key) for key in RECORDS})

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter, before any model is fitted."""

    def _begin(self, rows: Calibration) -> Calibration:
        """Note what the policy is for, and give the rows that it is to see."""
        found = rows.predictions
        self.__dict__.pop("certificate_", None)
        self._seal, self._caveats = None, []
        self.classes_, self.score_name_ = found.classes, found.score_name
        self.segments_, self._on_sets = rows.segment_names, found._on_sets
        self._with_must_refer = found.must_refer is not None
        self._segments_may_be_printed, self._segment_by = False, found._segment_by
        if found.must_refer is None or self.sees_must_refer:
            return rows
        return rows.take(np.flatnonzero(~found.must_refer))

    def _end(self, rows: Calibration, seen: Calibration) -> None:
        """Add the workload on ``rows`` to any certificate, and seal it."""
        if (certificate := self.certificate_) is not None:
            decisions = self.decide(rows.predictions)
            n_answered = int(np.count_nonzero(~decisions.abstained))
            workload = {"n_rows": len(rows), "n_answered": n_answered}
            if (must_refer := rows.predictions.must_refer) is not None:
                workload["n_must_refer"] = int(np.count_nonzero(must_refer))
            origin = provenance(seen)
            origin["calibration"] = certificate["calibration"] or origin["calibration"]
            self.certificate_ = Certificate(
                certificate | origin,
                workload=workload,
                answers=_count_answers(rows, decisions),
            )
        seal(self)

    def _demands(self, classes: Labels, n_segments: int) -> list[Demand]:
        """List what the promise asks of its rows; refuse classes that do not exist."""
        return []

    def _widest_lists(self, predictions: Predictions) -> Bools:
        """Give the lists of rows about which the rule knows nothing."""
        return np.ones((len(predictions), len(predictions.classes)), dtype=bool)

    def _check_and_locate(self, predictions: Predictions) -> Ints:
        if "classes_" not in vars(self):
            check_is_fitted(self, "classes_")
        check_fields(self, predictions)
        check_same_model(self, predictions)
        return locate(self, predictions)

    def _family(self) -> Iterator["Policy"]:
        """List this policy, and the fitted ones inside it."""
        yield self
        for name, value in vars(self).items():
            # A parameter that has a fitted copy is the user's own object.
            if f"{name}_" not in vars(self):
                for policy in held_policies(value):
                    yield from policy._family()


def _count_answers(rows: Calibration, decisions: Decisions) -> list[dict[str, Any]]:
    """Count, for each class, the rows answered with it and the wrong ones of those."""
    classes, answered = rows.predictions.classes, ~decisions.abstained
    said = encode_labels(decisions.labels, classes)[answered]
    n_given = np.bincount(said, minlength=len(classes))
    n_wrong = np.bincount(said[said != rows.truth[answered]], minlength=len(classes))
    return to_jsonable(
        [
            {"class": label, "share": n / len(rows), "n_rows": n, "n_wrong": wrong}
            for label, n, wrong in zip(classes, n_given, n_wrong, strict=True)
        ]
    )


def check_policy(policy: Policy) -> None:
    """Refuse bad parameters, and a subclass that bypasses the checks in `Policy`."""
    alternatives = {
        "fit": "Write calibrate(rows) instead.",
        "decide": "Write apply_rule(predictions, segments) instead.",
        "certificate_": "Set it in calibrate(rows) instead.",
    }
    for name, alternative in alternatives.items():
        if getattr(type(policy), name) is not getattr(Policy, name):
            raise TypeError(
                f"{type(policy).__name__} must not define {name}. {alternative}"
            )
    policy.check_parameters()


def check_member(policy: Policy) -> None:
    """Check a policy inside another, whose lists would be cut unless it says so."""
    check_policy(policy)
    if policy.promises and policy.makes_lists is None:
        raise TypeError(
            f"{type(policy).__name__} must set makes_lists: True if its promise is "
            "about its lists of labels, and False if they may be cut."
        )


def certifies(policy: Policy) -> bool:
    """Return whether a fitted policy, or one inside it, has a certificate."""
    return any(member.certificate_ is not None for member in policy._family())


def refuse_weights(policy: Policy) -> None:
    """Raise an error if the policy makes a promise."""
    if policy.promises:
        raise ValueError(
            f"{type(policy).__name__.lower()} cannot be promised with sample_weight: "
            "the guarantee counts errors among equally likely rows. If the weights "
            "undo an uneven labelling, as in a review log, calibrate on "
            "monitoring.even_sample instead. If they are for training, fit the "
            "classifier with them, and calibrate it as a FrozenEstimator on other rows."
        )
