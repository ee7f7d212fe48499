"""What a meta-estimator says about the X that it passes on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags

from .._typing import Data, Estimator, Labels
from .rows import take_columns, take_rows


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
