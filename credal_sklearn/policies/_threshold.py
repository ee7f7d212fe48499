"""Abstaining above a threshold on the uncertainty."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.validation import check_choice, check_number
from .._messages.text import show_apart
from .._typing import Bools, Floats, Ints, Labels
from ..metrics import Ranking, rank
from ..predictions import CONFIDENCE, Predictions
from ._base import Policy
from ._matching import require_classes
from ._promises import plain
from ._rows import Calibration
from ._tables import as_table, by_segment, in_full
from ._ties import ends_tie, tolerance_above


class ThresholdPolicy(Policy):
    """A policy that decides by ``threshold_`` alone."""

    uses_proba = False
    makes_lists = False
    per_class: bool
    threshold_: Any
    tolerance_: Any = 0.0
    _calibrated: Any = np.nan  # The threshold that the tolerance is for.

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        check_choice(self.per_class, "per_class", [False, True])

    def apply_rule(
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
        limits = _look_up(self._limits(), predictions, segments)
        is_accepted = (predictions.uncertainty <= limits) & (limits > -np.inf)
        return predictions.columns, ~is_accepted, True

    def give_thresholds(self, predictions: Predictions, segments: Ints) -> Floats:
        return _look_up(by_segment(self, self.threshold_), predictions, segments)

    def give_reasons(self, predictions: Predictions, segments: Ints) -> list[str]:
        def reason(score: float, limit: float, column: int) -> str:
            if limit == -np.inf:
                if self.promises:
                    return "no threshold could be certified for it"
                return "the policy answers no such row"
            name, side, sign = predictions.score_name or "score", "above", 1
            if name == CONFIDENCE:
                name, side, sign = "confidence", "below", -1
            value, bound = show_apart(sign * score, sign * limit)
            return f"its {name} is {value}, {side} the limit of {bound}{aims[column]}"

        aims, limits = self._aims(), self.give_thresholds(predictions, segments)
        return list(map(reason, predictions.uncertainty, limits, predictions.columns))

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        fields.pop("tolerance", None)
        limits = in_full(self, self._limits())
        return fields | {"threshold": plain(limits)}

    def _aims(self) -> list[str]:
        """For each predicted class, the words on what its limit is for."""
        return [""] * len(self.classes_)

    def _limits(self) -> Floats:
        """The highest score that ties with each threshold."""
        tables = self.threshold_, self._calibrated, self.tolerance_
        thresholds, calibrated, tolerances = (by_segment(self, t) for t in tables)
        return thresholds + np.where(thresholds == calibrated, tolerances, 0)

    def _check_classes(self, rows: Calibration, per_class: bool) -> None:
        if per_class:
            require_classes(self, rows.predictions)

    def _choose_in_cells(
        self, rows: Calibration, choose: Callable[[Ranking], float]
    ) -> None:
        """A threshold for each cell; an empty one gets its segment's, or all rows'."""
        self._check_classes(rows, self.per_class)
        found, wrong, scores = (
            rows.predictions,
            rows.wrong,
            rows.predictions.uncertainty,
        )
        if found.must_refer is not None:
            scores = np.where(found.must_refer, np.inf, scores)

        def within(part: Ints | slice) -> tuple[float, float]:
            if not (weights := rows.weights[part]).any():
                return np.nan, np.nan
            ranking = rank(wrong[part], scores[part], weights)
            threshold = choose(_join_ties(ranking))
            higher = ranking.thresholds[ranking.thresholds > threshold]
            return threshold, higher.min(initial=np.inf)

        shape = (
            len(self.segments_ or [None]),
            len(found.classes) if self.per_class else 1,
        )
        table = np.full((*shape, 2), np.nan)
        for columns in [found.columns, None] if self.per_class else [None]:
            if np.isnan(table).any():
                chosen = np.array([within(cell.rows) for cell in rows.cells(columns)])
                table = np.where(
                    np.isnan(table), chosen.reshape(shape[0], -1, 2), table
                )
        if np.isnan(table).any():
            table = np.where(np.isnan(table), within(slice(None)), table)
        self._set_thresholds(table[..., 0], table[..., 1], self.per_class)

    def _set_thresholds(
        self, thresholds: Floats, next_scores: Floats, per_class: bool
    ) -> None:
        self.threshold_ = as_table(self, thresholds, per_class)
        self._calibrated = np.array(self.threshold_)
        tolerances = tolerance_above(thresholds, next_scores, len(self.classes_))
        self.tolerance_ = as_table(self, tolerances, per_class)


def _join_ties(ranking: Ranking) -> Ranking:
    """Scores that differ only by rounding, as one: the highest of them."""
    is_last = ends_tie(ranking.thresholds)
    starts = np.flatnonzero(np.append(True, is_last[:-1]))
    weights = (np.add.reduceat(values, starts) for values in ranking[1:])
    return Ranking(ranking.thresholds[is_last], *weights)


def _look_up(table: Floats, predictions: Predictions, segments: Ints) -> Floats:
    return table[segments, predictions.columns if table.shape[1] > 1 else 0]


class Threshold(ThresholdPolicy):
    """Accept rows up to an uncertainty that you give. It promises nothing.

    Parameters
    ----------
    threshold : float or array-like of shape (n_classes,)
        The highest uncertainty to accept. It is applied to the letter, so put it
        between the scores that occur: a log's rounding can move one that equals it.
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

    def calibrate(self, rows: Calibration) -> None:
        self._check_classes(rows, self.per_class)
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
        table = np.full((len(self.segments_ or [None]), width), given, dtype=float)
        self.threshold_ = as_table(self, table, self.per_class)


def restore_threshold(threshold: float | Floats, classes: Labels) -> Threshold:
    """The fitted policy of a model that was stored with only its threshold."""
    policy = Threshold(threshold, per_class=np.ndim(threshold) > 0)
    policy.classes_, policy.score_name_, policy.segments_ = classes, None, None
    policy.threshold_ = threshold
    return policy
