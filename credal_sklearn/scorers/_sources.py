"""A measure, one of our scorers or any transformer, as a model's uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .._crossfit import Sample
from .._meta.cloning import seeded_clone
from .._typing import Data, Estimator, Floats, Labels
from ..measures import check_measure
from ..predictions import (
    BatchScore,
    Predictions,
    describe_rows,
    is_transformer,
    score_name,
    transformer_scores,
)
from ._base import BaseScorer
from ._uncertainty import UncertaintyScorer


def as_scorer(uncertainty: Any, name: str, y: Labels) -> Estimator:
    """The unfitted transformer that the parameter called ``name`` stands for."""
    if not is_transformer(uncertainty):
        check_measure(uncertainty, name, len(np.unique(y)))
        return UncertaintyScorer(measure=uncertainty)
    if isinstance(uncertainty, BaseScorer):
        uncertainty._check_parameters(y)
    return clone(uncertainty)


def shares_model(scorer: Any) -> bool:
    """Whether this is a scorer with no classifier of its own."""
    return isinstance(scorer, BaseScorer) and scorer.estimator is None


def learns_from_rows(scorer: Estimator, model: Estimator) -> bool:
    """Whether fitting the scorer looks at the rows, once the model is fitted."""
    if shares_model(scorer):
        return scorer._learns_from_rows(model)
    if isinstance(scorer, BaseScorer) and isinstance(scorer.estimator, FrozenEstimator):
        return scorer._learns_from_rows(scorer.estimator)
    return not isinstance(scorer, FrozenEstimator) and get_tags(scorer).requires_fit


def fit_scorer(scorer: Estimator, model: Estimator, sample: Sample) -> Estimator:
    """Fit a copy of the scorer for a model that was fitted on the same rows."""
    scorer = seeded_clone(scorer, sample.seed)
    if not shares_model(scorer):
        scorer.fit(sample.X, sample.y, **sample.metadata.transformer)
    elif type(scorer).fit is BaseScorer.fit:
        if scorer.cv is None:  # Then the groups are for another's folds, not its own.
            sample = replace(sample, metadata=replace(sample.metadata, splitter={}))
        scorer._fit_around(model, replace(sample, seed=scorer.random_state))
    else:  # A subclass's own fit is obeyed, and is shown the model that it shares.
        scorer.estimator = FrozenEstimator(model)
        scorer.fit(sample.X, sample.y)
        scorer.estimator, scorer.estimator_ = None, model
    return scorer


def predict_with_scorer(
    model: Estimator, scorer: Estimator, X: Data, *, proba: bool = True
) -> Predictions:
    """The model's labels and the scorer's one column, in one pass if they share."""
    score = score_source(scorer, X)
    return describe_rows(model, X, score, score_name(scorer), proba=proba)[0]


def score_source(scorer: Estimator, X: Data) -> BatchScore | Floats:
    """How to score the shared classifier's batches; or else the scores of X."""
    if shares_model(scorer) and type(scorer).transform is BaseScorer.transform:
        return scorer._checked_scores
    return transformer_scores(scorer, X)
