"""What every policy is, a user's own included."""

from abc import ABCMeta, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.typing import Bools, Floats, Labels
from ..predictions import Decisions, Predictions


class Grounds(NamedTuple):
    """What a policy's decisions rest on, for explaining them."""

    thresholds: Floats  # of each row's score; NaN if it has none
    barred: Labels  # why a row is referred whatever the model says of it, or None
    protected: Bools  # (n_rows, n_classes): protected rivals that are still possible
    reads_score: bool = False
    makes_lists: bool = False


class Policy(BaseEstimator, metaclass=ABCMeta):
    """Base class of the policies; subclass it with `fit` and `decide` for your own.

    Attributes
    ----------
    certificate_ : dict or None
        What the fitted policy promises, if anything: in words under "promise", and
        under "exact" whether that has a proof. ``json.dumps`` takes it.
    promises : bool
        Set it in a subclass that certifies. `SelectiveClassifier` then gives it one
        held-out sample and not folds, and refuses weights and rows that are not new.
    needs_calibration : bool
        False if `fit` learns nothing, so that no rows need to be held out.
    stratify : bool
        Whether the held-out rows should have the same share of each class.
    uses_proba : bool
        False if `decide` can do without ``predictions.proba``.

    See Also
    --------
    credal_sklearn.SelectiveClassifier : Fits a classifier and a policy together.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Decisions, Policy
    >>> class BelowFirstError(Policy):
    ...     def fit(self, predictions, y, *, sample_weight=None, groups=None):
    ...         self.limit_ = predictions.uncertainty[predictions.labels != y].min()
    ...         return self
    ...     def decide(self, predictions):
    ...         abstained = predictions.uncertainty >= self.limit_
    ...         own = predictions.labels[:, None] == predictions.classes
    ...         sets = own | abstained[:, None]
    ...         return Decisions(predictions.labels, abstained, sets)
    >>> logged = Predictions.from_proba([[0.9, 0.1], [0.3, 0.7], [0.6, 0.4]])
    >>> BelowFirstError().fit(logged, [0, 0, 0]).decide(logged).abstained
    array([False,  True,  True])
    """

    certificate_: dict[str, Any] | None = None
    promises = False
    needs_calibration = True
    stratify = False
    uses_proba = True

    @abstractmethod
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
            For rows that nothing behind them has learned from.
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

    @abstractmethod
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

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter, before any model is fitted."""

    def _grounds(self, predictions: Predictions, decisions: Decisions) -> Grounds:
        n_rows, n_classes = len(predictions), len(predictions.classes)
        return Grounds(
            thresholds=np.full(n_rows, np.nan),
            barred=np.full(n_rows, None),
            protected=np.zeros((n_rows, n_classes), dtype=bool),
        )

    def _add_caveats(self, caveats: list[str]) -> None:
        """Say in the certificate, if there is one, why it has no proof."""
        if caveats and (certificate := self.certificate_) is not None:
            self.certificate_ = with_caveats(certificate, caveats)


def with_caveats(certificate: dict[str, Any], caveats: list[str]) -> dict[str, Any]:
    """A copy that says why it has no proof."""
    words = [certificate.get("promise", ""), "This is not exact.", *caveats]
    return certificate | {"promise": " ".join(words), "exact": False}
