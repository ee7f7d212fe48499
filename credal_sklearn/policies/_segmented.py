"""What the built-in policies share: the checks, and a rule for each segment."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._utils.segments import group_segments
from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import atomic_fit, is_text
from ..predictions import Decisions, Predictions, check_predictions
from ._base import Grounds, Policy
from ._rows import Calibration, read_rows


class SegmentedPolicy(Policy):
    """A policy that is fitted for each segment, and abstains on a new one.

    A fitted table has a leading axis for ``segments_``, if there are any.
    """

    classes_: Labels
    score_name_: str | None
    segments_: list[Any] | None
    _on_sets: bool | None = None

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
        return self._fit(predictions, y, sample_weight, groups, None)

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
        check_is_fitted(self, "classes_")
        self._check_fields(predictions)
        self._check_same_model(predictions)
        segments = self._locate(predictions)
        columns, abstained, lists = self._decide(predictions, segments)
        if self.segments_ is not None:
            is_new = segments < 0
            columns = np.where(is_new, predictions.columns, columns)
            abstained, lists = abstained | is_new, lists | is_new[:, None]
        label_sets = np.empty((len(columns), len(self.classes_)), dtype=bool)
        np.logical_and(abstained[:, None], lists, out=label_sets)
        label_sets[np.arange(len(columns)), columns] |= ~abstained
        return Decisions(predictions.classes[columns], abstained, label_sets)

    @abstractmethod
    def _calibrate(self, rows: Calibration) -> None:
        """Set the fitted attributes that are the policy's own."""

    @abstractmethod
    def _decide(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools | bool]:
        """The labels' columns, the abstentions, and the lists for those."""

    @atomic_fit
    def _fit(
        self,
        predictions: Predictions,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        n_given: int | None,
    ) -> Self:
        self.check_parameters()
        self._check_fields(predictions)
        if sample_weight is not None:
            refuse_weights(self)
        groups = groups if self.promises else None
        rows = read_rows(predictions, y, sample_weight, groups, n_given)
        self.classes_, self.score_name_ = predictions.classes, predictions.score_name
        self.segments_, self._on_sets = rows.segment_names, predictions._on_sets
        self._calibrate(rows)
        return self

    def _check_fields(self, predictions: Predictions) -> None:
        check_predictions(predictions)
        if self.uses_proba and predictions.proba is None:
            raise ValueError(
                f"{type(self).__name__} needs the probability of each class, but these "
                "predictions have no proba."
            )

    def _check_same_model(self, predictions: Predictions) -> None:
        ours, theirs = self.classes_, predictions.classes
        if is_text(ours) != is_text(theirs) or not np.array_equal(ours, theirs):
            raise ValueError(
                f"The policy was fitted for the classes {ours.tolist()}, in that "
                f"order; these predictions have {theirs.tolist()}."
            )
        if len({self.score_name_, predictions.score_name} - {None}) > 1:
            raise ValueError(
                f"The policy was fitted on the score {self.score_name_!r}; these "
                f"predictions have {predictions.score_name!r}."
            )

    def _locate(self, predictions: Predictions) -> Ints:
        """The place of each row's segment in ``segments_``, or -1."""
        if self.segments_ is None:
            return np.zeros(len(predictions), dtype=np.intp)
        if predictions.segments is None:
            raise ValueError(
                "The policy was fitted by segment; these predictions have no segments."
            )
        known = {name: place for place, name in enumerate(self.segments_)}
        names, places = group_segments(predictions.segments)
        return np.array([known.get(name, -1) for name in names], np.intp)[places]

    def _shape(self, cells: ArrayLike, per_class: bool = False) -> Any:
        """One value a cell, as a table with only the axes that the policy has."""
        shape = [len(self.classes_)] if per_class else []
        shape = shape if self.segments_ is None else [len(self.segments_), *shape]
        table = np.reshape(cells, shape)
        return table if shape else table.item()

    def _by_segment(self, table: Any) -> Floats:
        """A fitted table, with the shape (n_segments, n_classes or 1)."""
        return np.asarray(table, dtype=float).reshape(len(self.segments_ or [None]), -1)

    def _grounds(self, predictions: Predictions, decisions: Decisions) -> Grounds:
        grounds = super()._grounds(predictions, decisions)
        is_new = self._locate(predictions) < 0
        grounds.barred[is_new] = "its segment was not seen in calibration"
        return grounds


def refuse_weights(policy: Policy) -> None:
    """Raise an error if the policy makes a promise."""
    if policy.promises:
        raise ValueError(
            f"{type(policy).__name__.lower()} cannot be promised with sample_weight: "
            "the guarantee counts errors among equally likely rows. Fit the classifier "
            "with weights, and calibrate it as a FrozenEstimator on other rows."
        )


def fit_policy(
    policy: Policy,
    predictions: Predictions,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_given: int | None = None,
    caveats: Sequence[str] = (),
) -> None:
    """Fit any policy on a part of ``n_given`` rows, and add the caveats."""
    if sample_weight is not None and not np.any(sample_weight):
        raise ValueError("sample_weight is zero for every calibration row.")
    if isinstance(policy, SegmentedPolicy) and type(policy).fit is SegmentedPolicy.fit:
        policy._fit(predictions, y, sample_weight, groups, n_given)
    else:
        given = {"sample_weight": sample_weight, "groups": groups}
        policy.fit(predictions, y, **{k: v for k, v in given.items() if v is not None})
    policy._add_caveats(list(caveats))
