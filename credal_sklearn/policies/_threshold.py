"""Abstaining above a threshold on the uncertainty."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import check_choice, check_number
from ..metrics import Ranking, rank
from ..predictions import Decisions, Predictions
from ._base import Grounds
from ._rows import Calibration
from ._segmented import SegmentedPolicy


class ThresholdPolicy(SegmentedPolicy):
    """A policy that decides by ``threshold_`` alone."""

    uses_proba = False
    per_class: bool
    threshold_: Any

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        check_choice(self.per_class, "per_class", [False, True])

    def _limits(self, predictions: Predictions, segments: Ints) -> Floats:
        table = self._by_segment(self.threshold_)
        return table[segments, predictions.columns if table.shape[1] > 1 else 0]

    def _decide(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, bool]:
        if {self._on_sets, predictions._on_sets} == {True, False}:
            kinds = "plain probabilities", "credal sets"
            ours, theirs = kinds[::-1] if self._on_sets else kinds
            raise ValueError(
                f"The policy was fitted on the score {self.score_name_!r} of {ours}; "
                f"these predictions have that of {theirs}. Log the model's own scores, "
                "and give them to from_proba as uncertainty."
            )
        limits = self._limits(predictions, segments)
        is_accepted = (predictions.uncertainty <= limits) & (limits > -np.inf)
        return predictions.columns, ~is_accepted, True

    def _grounds(self, predictions: Predictions, decisions: Decisions) -> Grounds:
        grounds, segments = (
            super()._grounds(predictions, decisions),
            self._locate(predictions),
        )
        limits = np.where(segments < 0, np.nan, self._limits(predictions, segments))
        grounds.barred[limits == -np.inf] = (
            "no threshold could be certified for it"
            if self.promises
            else "the policy answers no such row"
        )
        return grounds._replace(thresholds=limits, reads_score=True)

    def _choose_in_cells(
        self, rows: Calibration, choose: Callable[[Ranking], float]
    ) -> Any:
        """A threshold for each cell; an empty one gets its segment's, or all rows'."""
        found = rows.predictions
        wrong = found.columns != rows.truth

        def within(part: Ints | slice) -> float:
            if not (weights := rows.weights[part]).any():
                return np.nan
            return choose(rank(wrong[part], found.uncertainty[part], weights))

        table = np.full(
            (rows.n_segments, len(found.classes) if self.per_class else 1), np.nan
        )
        for columns in [found.columns, None] if self.per_class else [None]:
            if np.isnan(table).any():
                chosen = self._by_segment([within(c.rows) for c in rows.cells(columns)])
                table = np.where(np.isnan(table), chosen, table)
        if np.isnan(table).any():
            table[np.isnan(table)] = within(slice(None))
        return self._shape(table, self.per_class)


class Threshold(ThresholdPolicy):
    """Accept rows up to an uncertainty that you give. It promises nothing.

    Parameters
    ----------
    threshold : float or array-like of shape (n_classes,)
        The highest uncertainty to accept.
    per_class : bool, default=False
        Whether ``threshold`` may have a value for each predicted class.

    Attributes
    ----------
    threshold_ : float or ndarray of shape (n_classes,)
        The highest uncertainty that is accepted; -inf accepts nothing.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows. With them, each table has them as its first axis.

    See Also
    --------
    Coverage : Finds the threshold for a share of the rows.
    Risk : Finds the threshold for a promised error.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Threshold
    >>> logged = Predictions.from_proba([[0.9, 0.1], [0.4, 0.6]])
    >>> Threshold(0.25).fit(logged, [0, 1]).decide(logged).abstained
    array([False,  True])
    """

    needs_calibration = False

    def __init__(
        self, threshold: float | ArrayLike, *, per_class: bool = False
    ) -> None:
        self.threshold = threshold
        self.per_class = per_class

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        super().check_parameters()
        is_many = self.per_class and np.ndim(self.threshold) == 1
        for value in (
            np.asarray(self.threshold).tolist() if is_many else [self.threshold]
        ):
            check_number(value, "threshold", "[-inf, inf]")

    def _calibrate(self, rows: Calibration) -> None:
        width = len(self.classes_) if self.per_class else 1
        if np.shape(self.threshold) not in ((), (width,)):
            raise ValueError(
                f"threshold must be a number, or one for each of the {width} classes; "
                f"got {self.threshold!r}."
            )
        given: Any = self.threshold
        # A Series that is indexed by the classes is read by name.
        if hasattr(given, "loc") and set(given.index) == set(self.classes_):
            given = [dict(given.items())[label] for label in self.classes_]
        table = np.full((rows.n_segments, width), given, dtype=float)
        self.threshold_ = self._shape(table, self.per_class)


def restore_threshold(threshold: float | Floats, classes: Labels) -> Threshold:
    """The fitted policy of a model that was stored with only its threshold."""
    policy = Threshold(threshold, per_class=np.ndim(threshold) > 0)
    policy.classes_, policy.score_name_, policy.segments_ = classes, None, None
    policy.threshold_ = threshold
    return policy
