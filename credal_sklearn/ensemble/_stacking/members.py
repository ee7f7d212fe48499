"""Which members a stack has by default, and what each sees of the table."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from ..._inputs.validation import check_weights
from ..._tables.encoder import TableEncoder
from ..._typing import Data, Estimator, Floats, Labels
from .boosting import Boosting, choose_styles
from .kernel import Kernel
from .linear import Linear
from .scaling import separations
from .trees import ExtraTrees

# Past the first number of columns, the members that pay for each of them in each fold
# get only the second.
_MAX_WIDTH, _N_SCREENED = 1000, 100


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


class Screened(ClassifierMixin, BaseEstimator):
    """A member that sees only the columns which, singly, best separate the classes."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Floats, y: Labels, sample_weight: Floats | None = None) -> Self:
        scores = separations(X, y, check_weights(sample_weight, len(y)))
        self.columns_ = np.argsort(-scores, kind="stable")[:_N_SCREENED]
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X[:, self.columns_], y, sample_weight)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return self.estimator_.predict_proba(X[:, self.columns_])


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
    if encoder.sparse_:
        return members
    is_wide = width > _MAX_WIDTH
    # It stretches the columns by the labels, so no row is left out of it but by folds.
    relevance = Kernel(
        0 if is_wide else n_indicators,
        n_landmarks=500,
        sharpnesses=(1.0,),
        relevance=True,
        tune=not has_groups,
    )
    members["relevance_kernel"] = Member(
        Screened(relevance) if is_wide else relevance, flat
    )
    coded = slice(n_indicators or None, None)
    for name, style in choose_styles(n_rows, n_classes).items():
        members[name] = (
            Member(Screened(Boosting(0, style)), flat)
            if is_wide
            else Member(Boosting(encoder.n_codes_, style), coded)
        )
    return members
