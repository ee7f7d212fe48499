"""Fitting a classifier and its uncertainty, and scoring rows that neither has seen."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from .._crossfit import Sample, cross_fit, fit_classifier, held_out_rows
from .._utils.splits import Splits, code_groups, make_splits, stratified_holdout
from .._utils.typing import Data, Estimator, Ints
from ..policies import Policy
from ..predictions import Predictions
from ..scorers import fit_scorer, learns_from_rows, predict_with_scorer

# The refitted model is more certain than those of the folds; with many, only a little.
_N_FOLDS = 10
_HOLDOUT = 0.3


class Pair(NamedTuple):
    """A classifier and its uncertainty, fitted or not."""

    model: Estimator
    scorer: Estimator

    @property
    def learns(self) -> bool:
        """Whether fitting looks at the rows."""
        is_frozen = isinstance(self.model, FrozenEstimator)
        return not is_frozen or learns_from_rows(self.scorer, self.model)

    def fit(self, sample: Sample) -> "Pair":
        """Fit a copy of the classifier, and then one of the scorer for it."""
        model = fit_classifier(self.model, sample)
        return Pair(model, fit_scorer(self.scorer, model, sample))

    def predict(self, X: Data) -> Predictions:
        """Labels, scores and probabilities."""
        return predict_with_scorer(self.model, self.scorer, X)


def choose_splits(pair: Pair, sample: Sample, cv: Any, policy: Policy) -> Splits:
    """The rows to fit on and to calibrate on."""
    X, y, split_params = sample.X, sample.y, sample.metadata.splitter
    groups = split_params.get("groups")
    if cv is None and not pair.learns:
        splits = [(np.arange(len(y)), np.arange(len(y)))]
    else:
        cv = (_HOLDOUT if policy.promises else _N_FOLDS) if cv is None else cv
        if policy.stratify and isinstance(cv, float | np.floating) and groups is None:
            splits = stratified_holdout(y, float(cv), sample.seed)
        else:
            splits = make_splits(cv, X, y, split_params, sample.seed)
    if not policy.promises:
        return splits
    # A promise counts independent rows: each once, and one of each group.
    rows = np.concatenate([test for _, test in splits])
    units, order = rows, np.arange(len(rows))
    if groups is not None:
        order = check_random_state(sample.seed).permutation(order)
        units = code_groups(groups, len(y))[rows]
    chosen = order[np.unique(units[order], return_index=True)[1]]
    owners = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    return [
        (train, rows[chosen[owners[chosen] == i]])
        for i, (train, _) in enumerate(splits)
    ]


def fit_and_hold_out(
    pair: Pair, sample: Sample, splits: Splits, n_jobs: int | None
) -> tuple[Pair, list[Predictions], Ints]:
    """The pair to keep, the held-out predictions of each split, and their rows.

    After one split the pair is kept as it is; after several it is fitted on all rows.
    """
    keep = len(splits) == 1
    used = [(train, test) for train, test in splits if len(test)]
    if not used:
        raise ValueError("cv holds out no rows to calibrate on.")
    folds = cross_fit(pair.fit, _predict, sample, used, keep=keep, n_jobs=n_jobs)
    fitted = folds[0].model if keep else pair.fit(sample)
    return fitted, [fold.output for fold in folds], held_out_rows(folds)


def _predict(pair: Pair, test: Sample) -> Predictions:
    return pair.predict(test.X)
