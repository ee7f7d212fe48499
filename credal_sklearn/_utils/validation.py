"""Checks of parameters, labels, weights and segments, shared by all estimators."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import wraps
from itertools import repeat
from numbers import Number, Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .rows import as_indexable
from .series import as_array, is_missing
from .typing import Bools, Data, Estimator, Floats, Ints, Labels

FitT = TypeVar("FitT", bound=Callable[..., Any])

_CLASSES_HINT = (
    " Predictions.from_proba numbers the classes unless you pass classes, and "
    "Predictions.from_confidence wants True or False: whether each answer was right."
)


def atomic_fit(fit: FitT) -> FitT:
    """Leave the estimator as it was if ``fit`` fails.

    ``fit`` must rebind attributes, not change the objects that they hold.
    """

    @wraps(fit)
    def guarded(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = self.__dict__.copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    return cast(FitT, guarded)


def check_fitted(classifier: Estimator) -> None:
    """Do as ``check_is_fitted``, but skip the tags, which are slow to build."""
    if "classes_" not in vars(classifier):
        check_is_fitted(classifier)


def check_number(value: Any, name: str, interval: str) -> None:
    """Require a real number in an interval written like ``"(0, 1]"``; NaN fails."""
    low, high = (float(end) for end in interval[1:-1].split(","))
    if not (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and (float(value) >= low if interval[0] == "[" else float(value) > low)
        and (float(value) <= high if interval[-1] == "]" else float(value) < high)
    ):
        raise ValueError(f"{name} must be a number in {interval}; got {value!r}.")


def check_choice(value: Any, name: str, choices: Iterable[str | bool]) -> None:
    """Require one of a few strings or booleans."""
    choices = list(choices)
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def as_column(values: ArrayLike, name: str, dtype: type | None = None) -> Labels:
    """Convert one value a row to a 1-D array."""
    array: Labels = as_array(values, dtype)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} should be a 1d array; got the shape {array.shape}.")
    return array.ravel()


def as_flags(values: ArrayLike, name: str, ndim: int = 1) -> Bools:
    """Convert booleans, or zeros and ones; as integers they would index rows."""
    flags = as_column(values, name) if ndim == 1 else np.asarray(values)
    if flags.ndim != ndim:
        raise ValueError(f"{name} should be a {ndim}d array; got {flags.shape}.")
    if flags.dtype != bool:
        for value in set(flags.ravel().tolist()):
            if not (isinstance(value, Real | np.bool_) and value in (0, 1)):
                raise ValueError(f"{name} must hold booleans; got {value!r}.")
    return flags.astype(bool, copy=False)


def as_labels(y: ArrayLike, name: str = "y") -> Labels:
    """Convert labels to a 1-D array of text or numbers, none of them missing."""
    # Going through NumPy first keeps pandas' nullable integers and booleans what
    # they are; column_or_1d alone would turn them into floats.
    labels = as_array(y)
    if labels.dtype.kind == "T":  # StringDType, which scikit-learn does not know
        labels = labels.astype(object)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        _refuse_mixed(np.asarray(y, dtype=object), name)  # NaN has become "nan".
    as_column(labels, name)  # column_or_1d would call it y, whatever its name.
    if labels.ndim > 1 or labels.dtype.kind == "c":  # It objects to nothing else.
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        if all(isinstance(label, Number | np.bool_) for label in labels):
            labels = np.array(labels.tolist())
        else:
            _refuse_mixed(labels, name)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError(f"Input {name} contains NaN or infinity, which is no label.")
    return labels


def _refuse_mixed(labels: Labels, name: str) -> None:
    for label in labels.flat:
        if not isinstance(label, str):
            raise ValueError(
                f"Unknown label type: {name} contains {label!r}. Labels must be all "
                "text or all numbers, with none missing."
            )


def check_target(estimator: Estimator, y: ArrayLike | None) -> Labels:
    """Convert the ``y`` given to a classifier's ``fit``."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )
    labels = as_labels(y)
    check_classification_targets(labels)
    return labels


def check_training_data(
    estimator: Estimator, X: Data, y: ArrayLike | None
) -> tuple[Data, Labels]:
    """Convert the ``y`` given to ``fit``, beside an X that is passed on untouched."""
    y, X = check_target(estimator, y), as_indexable(X)
    check_consistent_length(X, y)
    return X, y


def is_text(labels: Labels) -> bool:
    """Tell if the labels are text, and not numbers or dates."""
    return labels.dtype.kind in "OUST"


def check_same_kind(labels: Labels, name: str, known: Labels, known_name: str) -> None:
    """Refuse to compare text with numbers: every row would count as an error."""
    if is_text(labels) != is_text(known):
        hint = _CLASSES_HINT if is_text(labels) and known[:1].tolist() == [0] else ""
        raise ValueError(
            f"{name} and {known_name} must both hold text or both hold numbers; got "
            f"{labels[:1].tolist()} and {known[:1].tolist()} as their first labels."
            + hint
        )


def encode_labels(y: Labels, classes: Labels, name: str = "y") -> Ints:
    """Find the column of each label in ``classes``, or -1 if it has none."""
    check_same_kind(y, name, classes, "the classes")
    if is_text(y):  # Hashing is many times faster than sorting text.
        columns = {label: column for column, label in enumerate(classes.tolist())}
        return np.fromiter(map(columns.get, y.tolist(), repeat(-1)), np.intp, len(y))
    order = np.argsort(classes)
    places = order[np.searchsorted(classes[order], y).clip(max=len(classes) - 1)]
    return np.where(classes[places] == y, places, -1)


def places_among(known: Labels, classes: Labels) -> Ints | None:
    """Find a model's classes among ``classes``; None if the two are the same."""
    if len(known) == len(classes) and (known == classes).all():
        return None
    return encode_labels(known, classes)


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Convert row weights; None gives ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight,
        dtype=float,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},); got {weights.shape}."
        )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def as_segments(segments: ArrayLike, name: str = "segments") -> Labels:
    """Copy one value a row into an array; None stands for every missing value."""
    # NumPy would turn a list of text and NaN into text.
    values = as_column(segments, name, object if isinstance(segments, list) else None)
    if values.dtype.kind in "biuUS":
        return values.copy()
    if values.dtype.kind in "mM":
        text = values.astype("M8[s]" if values.dtype.kind == "M" else "m8[s]")
        return np.where(np.isnat(values), None, text.astype(str))  # type: ignore[call-overload]
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        if not missing.any():
            return values.copy()
        values = as_column(segments, name, object)  # Nullable integers stay integers.
    given = values.tolist()
    try:
        plain = {value: _as_segment(value) for value in set(given)}
    except TypeError as error:
        raise ValueError(f"{name} must hold text or numbers: {error}") from error
    return np.array([plain[value] for value in given], dtype=object)


def _as_segment(value: Any) -> Any:
    """Convert a segment to text, a Python number, or None if it is missing."""
    if is_missing(value):
        return None
    if isinstance(value, Decimal | Fraction):
        return int(value) if value % 1 == 0 else float(value)
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date | np.datetime64):
        return str(np.datetime64(value).astype("M8[s]"))
    if isinstance(value, timedelta | np.timedelta64):
        return str(np.timedelta64(value).astype("m8[s]"))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def group_segments(segments: Labels) -> tuple[list[Any], Ints]:
    """Sort the distinct results of `as_segments`, and give each row's place."""
    if segments.dtype != object:
        distinct, places = np.unique(segments, return_inverse=True)
        return distinct.tolist(), places
    values = segments.tolist()
    names = sorted(set(values), key=lambda v: (v is None, isinstance(v, str), v))
    place_of = {name: place for place, name in enumerate(names)}
    return names, np.fromiter(map(place_of.get, values), np.intp, len(values))
