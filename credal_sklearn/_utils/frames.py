"""Reading the names and the columns of arrays and data frames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_array, get_tags

from .arrays import as_finite
from .rows import take_columns, take_rows
from .typing import Data, Estimator, Floats, Labels
from .validation import as_segments


class Column(NamedTuple):
    """One column, still in the container that it came in."""

    name: Any  # Its position, in an array.
    values: Any

    @property
    def dtype(self) -> str:
        """What the container calls its type, in lower case."""
        values = self.values
        return str(values.dtype if hasattr(values, "dtype") else values.type).lower()

    @property
    def is_category(self) -> bool:
        """Whether the user has declared it one."""
        return self.dtype.startswith(("categor", "enum", "dictionary"))

    @property
    def is_text(self) -> bool:
        """Whether its type is one for text alone."""
        return self.dtype.startswith(("str", "large_str", "<u", ">u"))

    def cells(self) -> list[Any]:
        """Each value as text or a number, or None if it is missing."""
        return as_segments(self._objects(), f"Column {self.name!r}").tolist()

    def array(self) -> NDArray[Any]:
        """Numbers and times as NumPy holds them; else objects, with None for a gap."""
        if not self.is_category:
            values = np.asarray(self.values)
            if values.dtype.kind in "biufcmM":
                return values
        cells = (None if _is_missing(cell) else cell for cell in self._objects())
        return np.fromiter(cells, object, len(self.values))

    def _objects(self) -> Any:
        """The values, as the container itself converts them.

        NumPy would make floats of whole numbers, and of intervals' ends, in just those
        batches that have a missing value.
        """
        values = self.values
        if isinstance(values, np.ndarray):
            return values if values.dtype.kind in "mM" else values.tolist()
        if hasattr(values, "to_pylist"):  # pyarrow
            return values.to_pylist()
        return (values.astype(object) if hasattr(values, "iloc") else values).to_list()


def _is_missing(cell: Any) -> bool:
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")


def as_table(X: Data) -> Data:
    """A data frame as it is; anything else as a checked matrix."""
    if hasattr(X, "columns") and min(X.shape):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and is_matrix(X):
        return X  # The check would pass, and take longer than a row's prediction.
    # In an array made from a list, one text would turn all the numbers into text.
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)
    table = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_2d=False
    )
    if table.ndim != 2:
        raise ValueError(
            "The default members and novelty need a 2D table; got a 1D array. Reshape "
            "your data if it is one column, or vectorise it first if it is documents."
        )
    return table


def is_matrix(table: Data) -> bool:
    """Whether a result of `as_table` is a dense or sparse matrix of numbers."""
    return not hasattr(table, "columns") and table.dtype.kind in "biuf"


def has_plain_numbers(table: Data) -> bool:
    """Whether it is a pandas frame with a NumPy type of real numbers in each column."""
    return hasattr(table, "iloc") and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes
    )


def read_columns(table: Data) -> list[Column]:
    """The columns of a dense result of `as_table`."""
    names = header(table) or range(table.shape[1])
    return [Column(name, take_columns(table, j)) for j, name in enumerate(names)]  # type: ignore[arg-type]


def header(X: Data) -> list[Any]:
    """What a data frame calls its columns; nothing, for any other X."""
    if hasattr(type(X), "column_names"):  # pyarrow's columns are the values.
        return list(X.column_names)
    columns: Any = getattr(X, "columns", ())
    # A loop over pandas' index takes six times as long, which one row would feel.
    return columns.tolist() if hasattr(columns, "tolist") else list(columns)


def find_classes(names: Sequence[Any], classes: Labels) -> list[int] | None:
    """The place of each class among names that are just the classes, in any form."""
    for form in str, _as_number:
        given, wanted = [*map(form, names)], [*map(form, classes)]
        if len(given) == len(set(wanted)) == len(wanted) and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
    return None


def _as_number(name: Any) -> str:
    """One form for 1, 1.0 and True, and for the text that a file makes of them."""
    text = str(name)
    return {"false": "0", "true": "1"}.get(text.lower(), text.removesuffix(".0"))


def column_names(X: Data) -> list[str] | None:
    """The names of a data frame's columns, if they are all text."""
    names = header(X)
    return names if names and all(isinstance(name, str) for name in names) else None


def copy_input_attributes(source: Estimator, target: Estimator, X: Data) -> None:
    """Describe the columns that ``target`` takes by X, or else as ``source`` does.

    Other libraries' models rewrite the names, or keep none.
    """
    for name in ("n_features_in_", "feature_names_in_"):
        target.__dict__.pop(name, None)
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))
    if (names := column_names(X)) is not None:
        target.feature_names_in_ = np.array(names, dtype=object)
    if len(getattr(X, "shape", ())) == 2:
        target.n_features_in_ = X.shape[1]


def in_fitted_order(owner: Estimator, X: Data) -> Data:
    """X with its columns as ``owner.fit`` had them, unless the classifier objects.

    Some models match columns by name and others by position, so the parts of one
    estimator could otherwise disagree about which column is which.
    """
    if (given := column_names(X)) is None:
        return X
    fitted = list(getattr(owner, "feature_names_in_", given))
    if fitted == given or not set(fitted) <= set(given):
        return X
    owner.estimator_.predict_proba(take_rows(X, slice(1)))  # Its own error, if any.
    places = {name: place for place, name in enumerate(given)}
    return take_columns(X, np.array([places[name] for name in fitted]))


def copy_input_tags(source: Estimator, tags: Tags) -> Tags:
    """Declare the inputs that ``source`` takes, for a wrapper that passes X on."""
    inner = get_tags(source)
    # Only rows are ever selected, so a square matrix of distances cannot be split.
    tags.input_tags = replace(inner.input_tags, pairwise=False)
    tags.non_deterministic = inner.non_deterministic
    if tags.classifier_tags and inner.classifier_tags:
        tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
    return tags


def cost_matrix(cost: Any, classes: Labels) -> Floats:
    """``cost[true, predicted]`` as an array; with None, every error costs 1.

    A data frame whose rows or columns are named by the classes is read by those names.
    """
    shape = (len(classes), len(classes))
    matrix = 1 - np.eye(len(classes)) if cost is None else as_finite(cost, "cost")
    if matrix.shape != shape:
        raise ValueError(f"cost must have shape {shape}; got {matrix.shape}.")
    rows = list(cost.index) if hasattr(cost, "iloc") else []
    for axis, names in enumerate([rows, header(cost)]):
        if places := find_classes(names, classes):
            matrix = matrix.take(places, axis)
    return matrix
