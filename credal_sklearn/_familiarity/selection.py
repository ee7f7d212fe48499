"""Which columns of X reach the classifier. A dropped identifier is always odd."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from .._inputs.columns import column_names
from .._meta.wrappers import nesting, thaw
from .._typing import Data, Estimator, Ints


def used_columns(model: Estimator, table: Data) -> Ints:
    """All but those left out by the first step of a Pipeline that can leave any out."""
    pipeline = next((m for m in nesting(model) if isinstance(m, Pipeline)), None)
    step = next(_steps_that_change_columns(pipeline), None)
    if isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if not isinstance(step, ColumnTransformer):
        return np.arange(table.shape[1])
    names, used = column_names(table) or [], np.zeros(table.shape[1], dtype=bool)
    for _, transformer, keys in step.transformers_:
        if transformer != "drop":
            used[_positions(keys, names)] = True
    return np.flatnonzero(used)


def _steps_that_change_columns(step: Estimator) -> Iterator[Estimator]:
    step = thaw(step)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from _steps_that_change_columns(inner)
    elif not isinstance(step, OneToOneFeatureMixin | str | None):
        yield step


def _positions(keys: Any, names: list[str]) -> Any:
    """A ColumnTransformer's choice of columns, which it keeps only as it was given."""
    if isinstance(keys, slice):
        start, stop = keys.start, keys.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return slice(start, stop, keys.step)
    keys = np.atleast_1d(keys).tolist()
    return [names.index(key) if isinstance(key, str) else key for key in keys]
