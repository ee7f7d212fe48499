"""Fitting a classifier and its uncertainty, and scoring rows that neither has seen."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from .._utils.crossfit import (
    Sample,
    Splits,
    code_groups,
    cross_fit,
    fit_classifier,
    held_out_rows,
    make_splits,
    one_of_each,
    stratified_holdout,
)
from .._utils.typing import Bools, Data, Estimator, Ints
from ..policies import Policy
from ..predictions import Predictions
from ..scorers._uncertainty import fit_scorer, learns_from_rows, predict_with_scorer
from ._familiarity.score import Familiarity, fit_familiarity

# The refitted model is more certain than those of the folds; with many, only a little.
_N_FOLDS = 10
_HOLDOUT = 0.3
# Where only the familiarity has anything to learn.
_FROZEN_HOLDOUT = 0.5


class Parts(NamedTuple):
    """All that comes before the policy, fitted or not."""

    model: Estimator
    scorer: Estimator
    novelty: float | None = None
    familiarity: Familiarity | None = None

    @property
    def scores_are_fixed(self) -> bool:
        """Whether the classifier and its uncertainty owe nothing to the rows."""
        is_frozen = isinstance(self.model, FrozenEstimator)
        return is_frozen and not learns_from_rows(self.scorer, self.model)

    @property
    def learns(self) -> bool:
        """Whether fitting looks at the rows."""
        return not self.scores_are_fixed or self.novelty is not None

    def fit(self, sample: Sample) -> "Parts":
        """Fit a copy of the classifier, and then the scorer and familiarity for it."""
        model = fit_classifier(self.model, sample)
        scorer, familiarity = fit_scorer(self.scorer, model, sample), None
        if self.novelty is not None:
            if (weights := sample.metadata.weights) is not None:
                sample = sample.take(np.flatnonzero(weights))
            groups = sample.metadata.splitter.get("groups")
            familiarity = fit_familiarity(
                model, sample.X, sample.y, groups=groups, random_state=sample.seed
            )
        return Parts(model, scorer, self.novelty, familiarity)

    def predict(self, X: Data) -> Predictions:
        """Labels, scores, probabilities, and the unfamiliar rows."""
        found = predict_with_scorer(self.model, self.scorer, X)
        return found._replace(must_refer=unfamiliar(self.familiarity, self.novelty, X))


def unfamiliar(
    familiarity: Familiarity | None, novelty: float | None, X: Data
) -> Bools | None:
    """The rows that must be referred, if there is a ``novelty``."""
    if familiarity is None or novelty is None:
        return None
    return familiarity.predict(X) <= novelty


def choose_splits(parts: Parts, sample: Sample, cv: Any, policy: Policy) -> Splits:
    """The rows to fit on and to calibrate on."""
    X, y, split_params = sample.X, sample.y, sample.metadata.splitter
    groups = split_params.get("groups")
    if cv is None and not parts.learns:
        splits = [(np.arange(len(y)), np.arange(len(y)))]
    else:
        if cv is None:
            cv = _HOLDOUT if policy.promises else _N_FOLDS
            cv = _FROZEN_HOLDOUT if parts.scores_are_fixed else cv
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
    chosen = one_of_each(units, order)
    owners = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    return [
        (train, rows[chosen[owners[chosen] == i]])
        for i, (train, _) in enumerate(splits)
    ]


def fit_and_hold_out(
    parts: Parts, sample: Sample, splits: Splits, n_jobs: int | None, verbose: int
) -> tuple[Parts, list[Predictions], Ints]:
    """The parts to keep, the held-out predictions of each split, and their rows.

    After one split the parts are kept as they are; after several they are fitted on all
    rows.
    """
    keep = len(splits) == 1
    used = [(train, test) for train, test in splits if len(test)]
    if not used:
        raise ValueError("cv holds out no rows to calibrate on.")
    folds = cross_fit(
        parts.fit, _predict, sample, used, keep=keep, n_jobs=n_jobs, verbose=verbose
    )
    fitted = folds[0].model if keep else parts.fit(sample)
    return fitted, [fold.output for fold in folds], held_out_rows(folds)


def _predict(parts: Parts, test: Sample) -> Predictions:
    return parts.predict(test.X)
