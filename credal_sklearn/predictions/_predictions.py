"""The records that policies take and give: `Predictions` and `Decisions`."""

import re
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .._rows.frozen import Leak, Reach, RowCheck
from .._utils.arrays import as_finite, spread_columns
from .._utils.frames import find_classes, header
from .._utils.messages import warn_caller
from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import (
    as_column,
    as_flags,
    as_labels,
    as_segments,
    encode_labels,
    places_among,
)
from ..measures._registry import Measure, full_name, get_measure, is_epistemic
from ..sets import ProbabilityIntervals
from ._origin import Origin

_PER_ROW = ("columns", "uncertainty", "proba", "segments", "must_refer", "_places")
# Fewer rows can certify next to nothing, so storing them need not wait for a check.
_MIN_ROWS_TO_CHECK = 20
# The score of `Predictions.from_confidence`.
CONFIDENCE = "negative_confidence"
# Measures of credal sets that, for single distributions, are the entropy; and those
# that are the least confidence if there are two classes.
_ENTROPIES = ("upper_entropy", "lower_entropy", "generalized_shannon")
_PREDICTIVE = ("total_predictive", "aleatoric_predictive")


class Predictions(VersionedMixin):
    """What a classifier says about some rows, for policies, monitors and curves.

    It cannot be changed. ``len(predictions)`` is the number of rows, and
    ``predictions[rows]`` selects some by a slice, positions or a mask.

    Parameters
    ----------
    classes : array-like of shape (n_classes,)
        The possible labels, in the order of the columns of ``proba``.
    labels : array-like of shape (n_rows,)
        The predicted class of each row, with no abstentions.
    uncertainty : array-like of shape (n_rows,)
        Higher means less certain.
    proba : array-like of shape (n_rows, n_classes), default=None
        The probability of each class. Policies about true classes need it.
    segments : array-like of shape (n_rows,), default=None
        A region, product line or the like; a policy is fitted for each. Rows whose
        segment is missing form one of their own, None.
    score_name : str, default=None
        What ``uncertainty`` measures. A policy refuses another name than it was fitted
        on.
    must_refer : array-like of bool, of shape (n_rows,), default=None
        Rows that go to a person whatever their score, such as unfamiliar ones.
        Policies, the queue and the budget never answer them.

    Attributes
    ----------
    columns : ndarray of shape (n_rows,)
        The place of each label in ``classes``.

    See Also
    --------
    predict_details : The predictions of any fitted classifier.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> logged = [[0.75, 0.25], [0.5, 0.5], [0, 1]]
    >>> predictions = Predictions.from_proba(logged, classes=["no", "yes"])
    >>> predictions.labels.tolist(), predictions.uncertainty.tolist()
    (['no', 'no', 'yes'], [0.25, 0.5, 0.0])
    >>> predictions[:2]
    Predictions(n_rows=2, classes=['no', 'yes'], score_name='least_confidence')
    """

    classes: Labels
    columns: Ints
    uncertainty: Floats
    proba: Floats | None
    segments: Labels | None
    score_name: str | None
    must_refer: Bools | None
    # Whether the score was taken of credal sets, where that is known and matters.
    _on_sets: bool | None = None
    # For a policy's messages: of how many rows or groups given to a fit these are a
    # part, whether their labels have been checked, and whether the user knows that they
    # are too few. Where one row stands for each group: all the rows, and their groups.
    _n_given: int | None = None
    _is_checked = _are_known_too_few = False
    _whole_groups: tuple[Any, Ints] | None = None
    # For a certificate: the classifier's class and hash, the column that gave the
    # segments, and the `Reach` of any check for training rows that has been made.
    _model: str | None = None
    _fingerprint: str | None = None
    _segment_by: str | int | None = None
    _rows_checked: int = Reach.NONE
    # Whether our own split kept these rows, and so their groups, from all of the model.
    _is_held_out = False
    # From `predict_details`: the model and X, and each row's place in X. A stored copy
    # has instead what could be found without labels: a `Leak` as a list, which is empty
    # if a check found none.
    _origin: Origin | None = None
    _places: Ints | None = None
    _stored_leak: list[Any] | None = None

    def __init__(
        self,
        classes: ArrayLike,
        labels: ArrayLike,
        uncertainty: ArrayLike,
        proba: ArrayLike | None = None,
        segments: ArrayLike | None = None,
        *,
        score_name: str | None = None,
        must_refer: ArrayLike | None = None,
    ) -> None:
        classes, labels = _as_classes(classes), as_labels(labels, "labels")
        columns: Any = encode_labels(labels, classes, "labels") if len(labels) else []
        if np.any(unknown := np.less(columns, 0)):
            raise ValueError(
                f"labels holds {labels[unknown][:1].tolist()[0]!r}, which is not among "
                "the classes. Give a class for every row, with no abstentions."
            )
        if not (score_name is None or isinstance(score_name, str)):
            raise ValueError(f"score_name must be text or None; got {score_name!r}.")
        self._hold(
            classes=classes,
            columns=np.asarray(columns, dtype=np.intp),
            uncertainty=_as_scores(uncertainty),
            proba=None if proba is None else read_proba(proba, classes),
            segments=None if segments is None else as_segments(segments),
            score_name=score_name,
            must_refer=_as_marks(must_refer),
        )

    @classmethod
    def from_proba(
        cls,
        proba: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        uncertainty: Measure | ArrayLike = "least_confidence",
        segments: ArrayLike | None = None,
        must_refer: ArrayLike | None = None,
    ) -> Self:
        """Take the most probable class of logged probabilities as the label.

        Parameters
        ----------
        proba : array-like of shape (n_rows, n_classes)
            Probabilities, which may have been rounded; not logits or logarithms.
        classes : array-like of shape (n_classes,), default=None
            The label of each column; by default 0, 1, 2 and so on, in the order of a
            frame's header if those are its names.
        uncertainty : str, callable or array-like, default="least_confidence"
            A measure that is not epistemic, or a score for each row.
        segments : array-like of shape (n_rows,), default=None
            The segment of each row.
        must_refer : array-like of bool, of shape (n_rows,), default=None
            Rows that go to a person whatever their score.

        Returns
        -------
        Predictions
            With a copy of the probabilities.
        """
        classes = None if classes is None else _as_classes(classes)
        proba = read_proba(proba, classes)
        name = None
        if isinstance(uncertainty, str) or callable(uncertainty):
            name = full_name(uncertainty)
            if is_epistemic(uncertainty):
                raise ValueError(
                    f"{name} is epistemic, and so is 0 for single distributions. Use "
                    "'least_confidence', 'margin' or 'entropy'."
                )
            points = ProbabilityIntervals._from_points(proba)
            uncertainty = get_measure(uncertainty)(points)
        return cls._of(
            classes=np.arange(proba.shape[1]) if classes is None else classes,
            columns=most_probable(proba),
            uncertainty=_as_scores(uncertainty),
            proba=proba,
            segments=None if segments is None else as_segments(segments),
            score_name=name,
            must_refer=_as_marks(must_refer),
            _on_sets=False if depends_on_sets(name) else None,
        )

    @classmethod
    def from_confidence(
        cls, confidence: ArrayLike, *, segments: ArrayLike | None = None
    ) -> Self:
        """Take the answers of any task, of which only a confidence is known.

        Wherever true labels are asked for, give whether each answer was right.

        Parameters
        ----------
        confidence : array-like of shape (n_rows,)
            Any numbers that are higher for surer answers.
        segments : array-like of shape (n_rows,), default=None
            The segment of each row.

        Returns
        -------
        Predictions
            Every label is True, for "this answer is right". The uncertainty is
            ``-confidence``, so a threshold of -0.8 accepts a confidence of 0.8 or more.
        """
        scores = 0 - _as_scores(confidence, "confidence")
        return cls._of(
            classes=np.array([False, True]),
            columns=np.ones(len(scores), dtype=np.intp),
            uncertainty=scores,
            segments=None if segments is None else as_segments(segments),
            score_name=CONFIDENCE,
        )

    @property
    def labels(self) -> Labels:
        """The predicted class of each row."""
        return _read_only(self.classes[self.columns])

    @property
    def model_fingerprint(self) -> str | None:
        """A hash of the fitted classifier, as in a certificate that was issued for it.

        Storing the model keeps it, and a fit that gives another model changes it. It is
        None for logged predictions, and for a model that cannot be pickled.
        """
        if self._origin is None or self._places is None or not len(self):
            return self._fingerprint
        return self._origin.fingerprint(self._places, self.uncertainty)

    @classmethod
    def _of(cls, **fields: Any) -> Self:
        """Build from arrays that are checked already, and that nobody will change."""
        predictions = cls.__new__(cls)
        predictions._hold(**fields)
        return predictions

    @classmethod
    def _join(cls, parts: list[Self]) -> Self:
        """Concatenate predictions that have the same classes and fields."""
        names = [name for name in _PER_ROW if getattr(parts[0], name) is not None]
        return parts[0]._replace(
            **{n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
        )

    def _replace(self, **fields: Any) -> Self:
        return self._of(**vars(self) | fields)

    def _with_classes(self, classes: Labels) -> Self:
        """Add further classes, with a probability of 0."""
        if (places := places_among(self.classes, classes)) is None:
            return self._replace(classes=classes)
        proba = self.proba
        proba = None if proba is None else spread_columns(proba, places, len(classes))
        return self._replace(classes=classes, columns=places[self.columns], proba=proba)

    def _hold(self, **fields: Any) -> None:
        for name in _PER_ROW:
            values = fields.setdefault(name, None)
            if values is not None and len(values) != len(fields["columns"]):
                raise ValueError(
                    f"Found inconsistent numbers of samples: there are "
                    f"{len(fields['columns'])} labels, but {name} has {len(values)}."
                )
        for name, value in fields.items():
            is_array = isinstance(value, np.ndarray)
            self.__dict__[name] = _read_only(value) if is_array else value

    def _check_rows(self, y: Labels | None) -> RowCheck:
        """Look for signs that the model was trained on these rows."""
        if self._origin is not None and self._places is not None:
            return self._origin.check_rows(self._places, self.uncertainty, y)
        leak = Leak(*self._stored_leak) if self._stored_leak else None
        reach = self._rows_checked if self._stored_leak is None else Reach.MOST
        return RowCheck(leak, Reach(reach))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"_origin": None, "_places": None}
        state |= {"_whole_groups": None, "_rows_checked": int(self._rows_checked)}
        if self._origin is not None and len(self) >= _MIN_ROWS_TO_CHECK:
            state["_fingerprint"] = self.model_fingerprint
            leak, reach = self._check_rows(None)
            if leak or reach:
                state["_stored_leak"] = list(leak or [])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._hold(**vars(self))  # Loaded arrays are writeable.

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("Predictions cannot be changed; make new ones.")

    __delattr__ = __setattr__

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        index: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        if not isinstance(index, slice):
            if isinstance(rows, tuple) or index.ndim != 1:
                raise IndexError("Predictions are indexed by rows only.")
            index = index if index.size else np.arange(0)
        fields = {name: getattr(self, name) for name in _PER_ROW}
        selected = {n: a[index] for n, a in fields.items() if a is not None}
        # What was found in all the rows need not be in these.
        is_all = len(selected["columns"]) == len(self)
        return self._replace(
            **selected, _stored_leak=self._stored_leak if is_all else None
        )

    def __repr__(self) -> str:
        return (
            f"Predictions(n_rows={len(self)}, classes={self.classes.tolist()}, "
            f"score_name={self.score_name!r})"
        )


def check_predictions(predictions: Any) -> None:
    """Refuse probabilities, labels or X where `Predictions` belong."""
    if not isinstance(predictions, Predictions):
        raise TypeError(
            f"predictions must be Predictions; got {type(predictions).__name__}. Use "
            "predict_details(model, X) or Predictions.from_proba(proba)."
        )


def depends_on_sets(score_name: str | None) -> bool:
    """Tell if the score may differ between a credal set and its centre."""
    return score_name not in (None, "least_confidence", "margin", "entropy")


def canonical_score_name(
    name: str | None, on_sets: bool | None, n_classes: int
) -> str | None:
    """Give one name to the measures that are the same score without credal sets."""
    if on_sets is False and name in _ENTROPIES:
        return "entropy"
    if on_sets is False and name in _PREDICTIVE and n_classes == 2:
        return "least_confidence"
    return name


def most_probable(proba: Floats) -> Ints:
    """Find the column of each row's label, if no classifier has its own rule."""
    return proba.argmax(axis=1)


def _read_only(array: Labels) -> Labels:
    view = array.view()
    view.flags.writeable = False
    return view


def _as_classes(classes: ArrayLike) -> Labels:
    classes = as_labels(classes, "classes").copy()
    if not len(classes) or len(np.unique(classes)) < len(classes):
        raise ValueError(f"classes must be distinct, and not none; got {classes}.")
    return classes


def _as_marks(must_refer: ArrayLike | None) -> Bools | None:
    return None if must_refer is None else as_flags(must_refer, "must_refer").copy()


def _as_scores(values: Any, name: str = "uncertainty") -> Floats:
    try:
        scores = as_column(values, name, float).copy()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be one number a row: {error}") from error
    if np.isnan(scores).any():
        raise ValueError(f"{name} contains NaN, which has no rank.")
    return scores


@dataclass(frozen=True, eq=False)
class Decisions(VersionedMixin):
    """For each row, a label, whether to hand it to a person, and the labels in play.

    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        A class for every row, also where the policy abstains.
    abstained : ndarray of bool, of shape (n_rows,)
        The rows that go to a person.
    label_sets : ndarray of bool, of shape (n_rows, n_classes)
        The label alone where a row is answered. Elsewhere, the classes that the policy
        has not ruled out, which for a policy on the uncertainty alone is all of them.

    See Also
    --------
    Predictions : What a policy decides on.

    Notes
    -----
    Lists and Series become arrays, and zeros and ones become booleans.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn.predictions import Decisions
    >>> sets = np.array([[True, False], [True, True]])
    >>> len(Decisions(np.array(["no", "yes"]), np.array([False, True]), sets))
    2
    """

    labels: Labels
    abstained: Bools
    label_sets: Bools

    def __post_init__(self) -> None:
        fields = {
            "labels": as_column(self.labels, "labels"),
            "abstained": as_flags(self.abstained, "abstained"),
        }
        if self.label_sets is not None:
            fields["label_sets"] = as_flags(self.label_sets, "label_sets", ndim=2)
        lengths = {name: len(values) for name, values in fields.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"Found inconsistent numbers of samples: {lengths}.")
        vars(self).update(fields)

    def __len__(self) -> int:
        return len(self.labels)


def read_proba(given: Any, classes: Labels | None) -> Floats:
    """Copy probabilities that a log may have rounded, and make them sum to 1."""
    if np.ndim(given) != 2 or not np.shape(given)[1]:
        raise ValueError(
            f"proba must have shape (n_rows, n_classes); got {np.shape(given)}. For "
            "the probability p of the second of two classes, give np.c_[1 - p, p]. "
            "For how sure an answer is, use Predictions.from_confidence."
        )
    try:
        proba = as_finite(given, "proba")
    except ValueError as error:
        raise ValueError(
            f"{error} It must hold probabilities, not logits or log-probabilities."
        ) from error
    totals = np.einsum("nk->n", proba)[:, None]
    slack = min(0.005 * proba.shape[1], 0.1) + 1e-9  # Two decimals, at worst.
    errors = np.abs(totals - 1)
    if (errors > slack).any() or proba.min(initial=0) < -1e-6:
        raise ValueError(_diagnose(proba, totals, slack))
    names = [str(name) for name in header(given)]
    if classes is None:
        proba = _in_numbered_order(proba, names)
    else:
        if proba.shape[1] != len(classes):
            raise ValueError(
                f"proba must have a column for each of the {len(classes)} classes; "
                f"got {proba.shape[1]}."
            )
        if (places := find_classes(names, classes)) and places != sorted(places):
            raise ValueError(
                f"The columns of proba are named {names}, but classes has them in the "
                f"order {[str(label) for label in classes]}. Put both in one order."
            )
    np.divide(proba, totals, out=proba, where=errors > 1e-12)
    return np.clip(proba, 0, 1, out=proba)


def _in_numbered_order(proba: Floats, names: list[str]) -> Floats:
    """Without ``classes`` the labels count from 0, and a frame's header may say how."""
    numbers = np.arange(proba.shape[1])
    if places := find_classes(names, numbers):
        return proba[:, places]
    if names and all(re.fullmatch(r"-?\d+(\.0)?", name) for name in names):
        warn_caller(
            f"The columns of proba are named {names}, but with no classes given they "
            f"are read as the classes {', '.join(map(str, numbers))}. Give classes."
        )
    return proba


def _diagnose(values: Floats, totals: Floats, slack: float) -> str:
    """Say what these numbers seem to be, if not probabilities."""
    if values.max() <= 0 and np.allclose(np.exp(values).sum(axis=1), 1, atol=slack):
        return "proba holds log-probabilities. Give np.exp(proba)."
    if np.allclose(totals, 100, atol=100 * slack):
        return "proba holds percentages. Give proba / 100."
    if values.min() < 0 or values.max() > 1:
        return (
            "proba must lie in [0, 1], but seems to hold logits or other scores. For "
            "logits, give scipy.special.softmax(proba, axis=1)."
        )
    return (
        "Each row of proba must sum to 1, as logits and one-against-rest scores do "
        f"not; found a sum of {totals.flat[np.abs(totals - 1).argmax()]:g}."
    )
