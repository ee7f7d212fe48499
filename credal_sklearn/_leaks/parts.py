"""The frozen estimators inside a model, and X as each of them sees it."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from .._inputs.rows import take_columns
from .._meta.wrappers import nesting, pipeline_steps
from .._typing import Data, Estimator


def frozen_parts(
    model: Estimator, X: Data, is_frozen: bool = False
) -> Iterator[tuple[Estimator, Data]]:
    """Each fitted estimator under a ``FrozenEstimator``, with X as it sees it."""
    if isinstance(model, FrozenEstimator):
        yield from frozen_parts(model.estimator, X, True)
    elif is_frozen or _may_hold_frozen_part(model):
        if is_frozen:
            yield model, X
        for part, X_part in _parts(model, X):
            yield from frozen_parts(part, X_part, is_frozen)


def _may_hold_frozen_part(model: Estimator) -> bool:
    """False for a Pipeline with no frozen part, whose steps need not be run."""
    if not isinstance(model, Pipeline):
        return True
    parts = [*model.get_params().values(), *nesting(model)]
    return any(isinstance(part, FrozenEstimator) for part in parts)


def _parts(model: Estimator, X: Data) -> Iterator[tuple[Estimator, Data]]:
    if isinstance(model, Pipeline):
        yield from pipeline_steps(model, X)
        return
    state = getattr(model, "__dict__", {})
    parts = [state.get(name) for name in ("best_estimator_", "uncertainty_")]
    if "estimators_" not in state:  # An ensemble's estimator_ is only a template.
        parts.append(state.get("estimator_"))
    parts += state.get("named_estimators_", {}).values()
    if "estimators_" in state and "named_estimators_" not in state:
        yield from _first_members(model, X)
    if isinstance(model, RFE):
        X = model.transform(X)
    parts += [pair.estimator for pair in state.get("calibrated_classifiers_", [])]
    if isinstance(model, FeatureUnion):
        parts += [transformer for _, transformer in model.transformer_list]
    # Some wrappers, such as feature selectors, hand on another X.
    width = getattr(model, "n_features_in_", None)
    width = model.get_support().sum() if isinstance(model, RFE) else width
    for part in parts:
        if part is not None and getattr(part, "n_features_in_", width) == width:
            yield part, X


def _first_members(ensemble: Estimator, X: Data) -> Iterator[tuple[Estimator, Data]]:
    """A few members of bagging, one-vs-rest and the like, unless they are trees."""
    columns = getattr(ensemble, "estimators_features_", None)
    for place, member in enumerate(ensemble.estimators_[:2]):
        if isinstance(member, BaseEstimator) and not hasattr(member, "tree_"):
            if columns is not None:
                yield member, take_columns(X, columns[place])
            elif isinstance(ensemble, OneVsRestClassifier | OneVsOneClassifier):
                yield member, X
