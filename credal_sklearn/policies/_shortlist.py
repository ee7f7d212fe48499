"""Short lists of labels for the person who gets the referred rows."""

import numpy as np
from sklearn.base import clone

from .._utils.typing import Bools, Ints
from .._utils.validation import check_number, encode_labels
from ..predictions import Decisions, Predictions
from ._base import Grounds, Policy
from ._coverage import Coverage
from ._floors import fit_floors
from ._promises import percent, write_certificate
from ._rows import Calibration, shuffled
from ._segmented import SegmentedPolicy, fit_policy


class Shortlist(SegmentedPolicy):
    """Answer as another policy does, and give the reviewer a list that holds the truth.

    Ordinary conformal lists reach their coverage on the easy rows, which nobody
    reviews. These are calibrated on referred rows alone.

    Parameters
    ----------
    policy : Policy
        Decides which rows are answered, and with what. Its own promise is kept.
    coverage : float, default=0.95
        The least share of the referred rows whose list holds the true class, on average
        over the draw of the calibration rows.

    Attributes
    ----------
    policy_ : Policy
        The fitted copy of ``policy``.
    certificate_ : dict
        The promises, with "coverage", "min_proba", "n_calibration" (the referred rows
        that set it), and under "policy" the other policy's certificate or None.
    min_proba_ : float
        The least probability at which a class stays on the list. The label is
        always on it, and so is a class that ``policy`` protects and has not ruled out.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows. With them, each table has them as its first axis.

    See Also
    --------
    Conformal : Lists whose promise is about all rows.

    Notes
    -----
    Rows whose labels have decided who is referred cannot also calibrate the lists. So
    ``policy`` is fitted on a random half of the rows, and the lists on the other half.
    `Threshold`, and `Coverage` without ``per_class``, need no such split.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Shortlist, Threshold
    >>> logged = Predictions.from_proba([[0.9, 0.1, 0]] + [[0.5, 0.4, 0.1]] * 20)
    >>> policy = Shortlist(Threshold(0.2)).fit(logged, [0] + [0, 1] * 10)
    >>> policy.decide(logged[:2]).label_sets
    array([[ True, False, False],
           [ True,  True, False]])
    """

    promises = True

    def __init__(self, policy: Policy, coverage: float = 0.95) -> None:
        self.policy = policy
        self.coverage = coverage

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        if not isinstance(self.policy, Policy):
            raise ValueError(
                f"policy must be a Policy, such as Risk(0.02); got {self.policy!r}."
            )
        self.policy.check_parameters()
        check_number(self.coverage, "coverage", "(0, 1)")

    def _calibrate(self, rows: Calibration) -> None:
        policy = self.policy_ = clone(self.policy)
        first = second = rows
        # Given a quantile of the scores, the rows above it are still a plain sample.
        is_quantile = type(policy) is Coverage and not policy.per_class
        if policy.needs_calibration and not is_quantile:
            halves = np.array_split(shuffled(len(rows)), 2)
            first, second = (
                rows.take(np.sort(h), 2 * rows.given_per_row) for h in halves
            )
        fit_policy(
            policy,
            first.predictions,
            first.y,
            n_given=round(len(first) * first.given_per_row),
        )

        referred = np.flatnonzero(policy.decide(second.predictions).abstained)
        fitted = fit_floors(
            second.take(referred, 1),
            np.array([float(self.coverage)]),
            None,
            per_class=False,
            promise=f"short lists with coverage={self.coverage:g}",
            what="referred rows to calibrate them on",
        )
        self.min_proba_ = self._shape(fitted.floors)
        own = write_certificate(
            "the list of labels holds the true one for at least "
            f"{percent(self.coverage)} of the referred rows",
            None,
            rows,
            coverage=self.coverage,
            min_proba=self.min_proba_,
            n_calibration=self._shape(fitted.sizes),
            policy=policy.certificate_,
        )
        if (theirs := policy.certificate_) is not None:
            sentences = f"{theirs.get('promise', '')} {own['promise']}"
            own |= {"promise": sentences.strip(), "exact": theirs.get("exact", False)}
        self.certificate_ = own
        super()._add_caveats(fitted.caveats)

    def _add_caveats(self, caveats: list[str]) -> None:
        super()._add_caveats(caveats)
        self.policy_._add_caveats(caveats)
        self.certificate_ = (self.certificate_ or {}) | {
            "policy": self.policy_.certificate_
        }

    def _decide(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools]:
        decisions = self.policy_.decide(predictions)
        grounds = self.policy_._grounds(predictions, decisions)
        columns = encode_labels(np.asarray(decisions.labels), predictions.classes)
        lists = (
            np.asarray(predictions.proba) >= self._by_segment(self.min_proba_)[segments]
        )
        lists |= decisions.label_sets if grounds.makes_lists else grounds.protected
        lists[np.arange(len(columns)), columns] = True
        return columns, np.asarray(decisions.abstained), lists

    def _grounds(self, predictions: Predictions, decisions: Decisions) -> Grounds:
        theirs = self.policy_.decide(predictions)
        return self.policy_._grounds(predictions, theirs)._replace(makes_lists=True)
