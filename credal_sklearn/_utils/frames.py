"""Arrays and data frames as whole tables: their kind, and their columns' names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_like_dataframe
from sklearn.utils import Tags, check_array, get_tags

from .arrays import as_finite
from .rows import take_columns, take_rows
from .series import as_plain_arrow
from .typing import Data, Estimator, Floats, Labels


def is_frame(X: Data) -> bool:
    """Tell if X is a data frame, of pandas, polars, pyarrow or the like."""
    return type(X) is not np.ndarray and is_into_dataframe(X)


def as_table(X: Data) -> Data:
    """Pass a data frame on as it is, and convert anything else to a checked matrix."""
    X = X if is_frame(X) else as_plain_arrow(X)
    if is_frame(X) and min(X.shape):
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
    """Tell if a result of `as_table` is a dense or sparse matrix of numbers."""
    return not is_frame(table) and table.dtype.kind in "biuf"


def has_plain_numbers(table: Data) -> bool:
    """Tell if it is a pandas frame with a NumPy type of real numbers in each column."""
    return is_pandas_like_dataframe(table) and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes
    )


def whole_if_plain(table: Data) -> Data:
    """Convert a data frame to a matrix, if it has only NumPy's own real numbers.

    Such a frame is far quicker to read whole than column by column.
    """
    if has_plain_numbers(table):
        return np.asfortranarray(table.to_numpy(float))
    if is_frame(table) and not is_pandas_like_dataframe(table):
        frame = nw.from_native(table)
        if all(dtype in (nw.Float64, nw.Int64) for dtype in frame.schema.dtypes()):
            return np.asfortranarray(frame.to_numpy(), dtype=float)
    return table


def header(X: Data) -> list[Any]:
    """List what a data frame calls its columns; nothing, for any other X."""
    return nw.from_native(X).columns if is_frame(X) else []


def row_names(values: Any) -> list[Any]:
    """List the index of a pandas series or frame; nothing, for anything else."""
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    index = None if wrapped is values else nw.maybe_get_index(wrapped)
    return [] if index is None else list(index)


def find_classes(names: Sequence[Any], classes: Labels) -> list[int] | None:
    """Locate each class among ``names``, if those are just the classes in some form."""
    for form in str, _canonical_label:
        given, wanted = [*map(form, names)], [*map(form, classes)]
        if len(given) == len(set(wanted)) == len(wanted) and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
    return None


def _canonical_label(name: Any) -> str:
    """Spell 1, 1.0 and True alike, and also the text that a file makes of them."""
    text = str(name)
    return {"false": "0", "true": "1"}.get(text.lower(), text.removesuffix(".0"))


def column_names(X: Data) -> list[str] | None:
    """List the names of a data frame's columns, if they are all text."""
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
    """Order the columns of X as ``owner.fit`` had them, unless the classifier objects.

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
    """Convert ``cost[true, predicted]`` to an array; with None, every error costs 1.

    A data frame whose rows or columns are named by the classes is read by those names.
    """
    shape = (len(classes), len(classes))
    matrix = 1 - np.eye(len(classes)) if cost is None else as_finite(cost, "cost")
    if matrix.shape != shape:
        raise ValueError(f"cost must have shape {shape}; got {matrix.shape}.")
    for axis, names in enumerate([row_names(cost), header(cost)]):
        if places := find_classes(names, classes):
            matrix = matrix.take(places, axis)
    return matrix
