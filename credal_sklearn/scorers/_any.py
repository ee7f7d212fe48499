"""A measure, one of our scorers or any transformer, as a model's uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, get_tags

from .._metadata import Metadata
from .._predict import predict_with
from .._typing import Data, Estimator, Floats, Labels, Seed
from .._wrappers import seeded_clone
from ..measures._registry import check_measure, measure_name
from ._base import BaseScorer
from ._uncertainty import UncertaintyScorer


def is_transformer(uncertainty: Any) -> bool:
    """Whether an uncertainty is a transformer, and not a measure."""
    return hasattr(uncertainty, "fit") and hasattr(uncertainty, "transform")


def as_scorer(uncertainty: Any, name: str, y: Labels) -> Estimator:
    """The unfitted transformer that the parameter called ``name`` stands for."""
    if not is_transformer(uncertainty):
        check_measure(uncertainty, name, len(np.unique(y)))
        return UncertaintyScorer(measure=uncertainty)
    if isinstance(uncertainty, BaseScorer):
        uncertainty._check_parameters(y)
    return clone(uncertainty)


def shares_model(scorer: Any) -> bool:
    """Whether this is a scorer of ours with no classifier of its own."""
    return isinstance(scorer, BaseScorer) and scorer.estimator is None


def learns_beside(scorer: Estimator, model: Estimator) -> bool:
    """Whether fitting the scorer looks at the rows, once the model is fitted."""
    if shares_model(scorer):
        return scorer._learns_beside(model)
    if isinstance(scorer, BaseScorer) and isinstance(scorer.estimator, FrozenEstimator):
        return scorer._learns_beside(scorer.estimator)
    return not isinstance(scorer, FrozenEstimator) and get_tags(scorer).requires_fit


def fit_scorer(
    scorer: Estimator,
    model: Estimator,
    X: Data,
    y: Labels,
    metadata: Metadata,
    seed: Seed,
) -> Estimator:
    """Fit a copy of the scorer for a model that was fitted on the same rows."""
    scorer = seeded_clone(scorer, seed)
    if shares_model(scorer):
        if scorer.cv is None:  # Then the groups are for another's folds, not its own.
            metadata = replace(metadata, splitter={})
        return scorer._attach(model, X, y, metadata)
    scorer.fit(X, y, **metadata.transformer)
    return scorer


def labels_and_uncertainty(
    model: Estimator, scorer: Estimator, X: Data
) -> tuple[Labels, Floats]:
    """The model's labels and the scorer's one column, in one pass if they share."""
    if shares_model(scorer):
        labels, output = scorer._labels_and_scores(X)
    else:
        (labels,), output = predict_with(model, X, []), scorer.transform(X)
    if np.shape(output) not in ((len(labels),), (len(labels), 1)):
        raise ValueError(
            f"The uncertainty must be one column of {len(labels)} numbers, but "
            f"{measure_name(scorer)} gave the shape {np.shape(output)}."
        )
    scores = check_array(output, dtype=float, ensure_2d=False, ensure_all_finite=False)
    if np.isnan(scores).any():
        raise ValueError(f"The uncertainty from {measure_name(scorer)} contains NaN.")
    return labels, scores.ravel()
