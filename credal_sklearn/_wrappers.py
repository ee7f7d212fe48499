"""Seeing through, copying and describing the estimators that wrap others."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from ._typing import Data, Estimator, Seed


def unwrap(model: Estimator, X: Data) -> tuple[Estimator, Data]:
    """Find the last step of a fitted model, and X as that step sees it.

    Pipelines and searches pass on scikit-learn's own methods only. This reaches the
    others, such as ``predict_interval`` and ``predict_abstention``.

    Parameters
    ----------
    model : fitted estimator
        Pipelines, searches and ``FrozenEstimator`` may be nested in any order.
    X : array-like
        Input for ``model``.

    Returns
    -------
    estimator : estimator
        The last step itself, not a copy.
    X : array-like
        X after the transformers that come before that step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from credal_sklearn import CredalRandomForestClassifier, unwrap
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), CredalRandomForestClassifier(10))
    >>> forest, scaled = unwrap(model.fit(X, y), X)
    >>> forest.predict_interval(scaled).shape
    (150, 3, 2)
    """
    while (inner := _inner(model)) is not None:
        if isinstance(model, Pipeline) and len(model) > 1:
            X = model[:-1].transform(X)
        model = inner
    return model, X


def last_step(model: Estimator) -> Estimator:
    """The estimator that `unwrap` finds."""
    inner = _inner(model)
    return model if inner is None else last_step(inner)


def _inner(model: Estimator) -> Estimator | None:
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, Pipeline):
        return model[-1]
    if is_search(model):
        check_is_fitted(
            model,
            "best_estimator_",
            msg="This %(name)s has no best_estimator_. Fit it, with refit=True.",
        )
        return model.best_estimator_
    return None


def is_search(model: Estimator) -> bool:
    """Whether this is a parameter search; their base class is not public."""
    return hasattr(model, "estimator") and hasattr(model, "return_train_score")


def thaw(model: Estimator) -> Estimator:
    """What a ``FrozenEstimator`` holds; any other estimator as it is."""
    return thaw(model.estimator) if isinstance(model, FrozenEstimator) else model


def seeded_clone(estimator: Estimator, random_state: Seed) -> Estimator:
    """Clone an estimator, and seed those of its parts that have no seed."""
    estimator = clone(estimator)
    if random_state is None:
        return estimator
    is_generator = isinstance(random_state, np.random.RandomState)
    rng = check_random_state(random_state)
    first: Any = rng.randint(2**31 - 1) if is_generator else random_state
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    # Different seeds, or the members of a voting ensemble could come out the same.
    seeds = {name: (first + i) % 2**32 for i, name in enumerate(unseeded)}
    estimator.set_params(**seeds)
    return estimator


def copy_input_attributes(source: Estimator, target: Estimator) -> None:
    """Describe the columns that ``target`` takes by those that ``source`` saw."""
    for name in ("n_features_in_", "feature_names_in_"):
        target.__dict__.pop(name, None)
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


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
