"""Which members a stack has by default, and what each sees of the table."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from .._utils.typing import Data, Estimator, Floats, Labels
from ._stacking_kernel import Kernel, Linear
from ._stacking_table import TableEncoder
from ._stacking_trees import Boosting, ExtraTrees

# Past this many columns, the members that pay for each of them in each fold stay out.
_MAX_WIDTH = 1000


class Member(NamedTuple):
    """A classifier to be pooled."""

    estimator: Estimator
    # The columns that it takes of the encoded table; None for X as it was given.
    columns: slice | None = None
    # Whether its fit_held_out may stand in for the folds.
    holds_out: bool = False


class TableMember(ClassifierMixin, BaseEstimator):
    """A fitted default member, which takes X as the stack does."""

    def __init__(self, encoder: TableEncoder, columns: slice, model: Estimator) -> None:
        self.encoder = encoder
        self.columns = columns
        self.model = model

    @property
    def classes_(self) -> Labels:
        return self.model.classes_

    def predict(self, X: Data) -> Labels:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Data) -> Floats:
        return self.model.predict_proba(view(self.encoder.transform(X), self.columns))


def view(table: Any, columns: slice) -> Any:
    """Some columns of the encoded table; all of a sparse one, without a copy."""
    return table if columns == slice(None) else table[:, columns]


def without_codes(encoder: TableEncoder) -> slice:
    """The indicators and the numbers."""
    return slice(-encoder.n_codes_ or None)


def default_members(
    encoder: TableEncoder,
    n_rows: int,
    n_classes: int,
    *,
    holds_out: bool,
    is_even: bool,
    has_groups: bool,
    n_jobs: int | None,
) -> dict[str, Member]:
    """The members for a table of this kind and size.

    Single rows are held out only if ``holds_out``, and bagged only if the weights are
    also so even that every row is out of some bags.
    """
    flat, n_indicators = without_codes(encoder), encoder.n_indicators_
    width = n_indicators + int(np.count_nonzero(~encoder.categorical_))
    members = {
        "extra_trees": Member(ExtraTrees(n_jobs=n_jobs), flat, holds_out and is_even),
        "linear": Member(Linear(n_indicators), flat),
        "kernel": Member(Kernel(n_indicators, tune=not has_groups), flat, holds_out),
    }
    if encoder.sparse_ or width > _MAX_WIDTH:
        return members
    # It stretches the columns by the labels, so no row is left out of it but by folds.
    relevance = Kernel(
        n_indicators,
        n_landmarks=500,
        sharpnesses=(1.0,),
        relevance=True,
        tune=not has_groups,
    )
    members["relevance_kernel"] = Member(relevance, flat)
    # It grows trees for each class apart, which takes many rows of each to pay.
    if n_rows >= max(100, 400 * (n_classes - 5)):
        coded = slice(n_indicators or None, None)
        members["boosting"] = Member(Boosting(encoder.n_codes_), coded)
    return members
