"""Finding the classifier inside a model, and who has the last word on its labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import BaseCredalClassifier
from .._inputs.columns import in_fitted_order
from .._meta.wrappers import last_step, layers, nesting
from .._typing import Data, Estimator, Labels
from ._decisions import Decisions
from ._predictions import Predictions


class BaseSelective(ABC):
    """What the earlier layers need to know of a classifier that may abstain."""

    estimator_: Estimator
    classes_: Labels

    @abstractmethod
    def decide(self, X: Data) -> Decisions:
        """Apply the policy."""

    @abstractmethod
    def _predict_details(self, X: Data, *, proba: bool = True) -> Predictions:
        """What the policy is given."""

    @abstractmethod
    def _place(self, predictions: Predictions, X: Data) -> Predictions:
        """Add what X says beside the classifier: segments, and unfamiliar rows."""


def classifier_layers(model: Estimator, X: Data) -> Iterator[tuple[Estimator, Data]]:
    """`layers`, and on through a selective classifier to the one that it wraps."""
    for layer, rows in layers(model, X):
        yield layer, rows
    if isinstance(layer, BaseSelective):
        check_is_fitted(layer)
        yield from classifier_layers(layer.estimator_, in_fitted_order(layer, rows))


def unwrap_classifier(model: Estimator, X: Data) -> tuple[Estimator, Data]:
    """The innermost classifier, and X as it sees it."""
    *_, innermost = classifier_layers(model, X)
    return innermost


def last_classifier(model: Estimator) -> Estimator:
    """The estimator that `unwrap_classifier` finds."""
    step = last_step(model)
    if isinstance(step, BaseSelective):
        return last_classifier(getattr(step, "estimator_", None))
    return step


def is_credal(model: Estimator) -> bool:
    """Whether a fitted model predicts sets, not single distributions."""
    return hasattr(last_classifier(model), "predict_credal")


def inherits(model: Estimator, method: str, *owners: type) -> bool:
    """Whether the model's method is that of one of ``owners``, and not an override."""
    found = getattr(type(model), method, None)
    # Methods that exist only sometimes are wrapped anew on each access.
    code = getattr(found, "__wrapped__", found)
    theirs = (getattr(owner, method) for owner in owners)
    return method not in vars(model) and any(
        code is getattr(own, "__wrapped__", own) for own in theirs
    )


def passes_labels_on(wrapper: Estimator) -> bool:
    """Whether a wrapper's ``predict`` is that of the estimator inside it."""
    return type(wrapper) is FrozenEstimator or inherits(
        wrapper, "predict", Pipeline, GridSearchCV
    )


def predicts_most_probable(step: Estimator) -> bool:
    """Whether ``predict`` is known to be an argmax, so that one pass gives both."""
    owners = BaseCredalClassifier, RandomForestClassifier, BaggingClassifier
    return inherits(step, "predict", *owners)


def follows_probabilities(model: Estimator) -> bool:
    """Whether no layer of a model has a rule of its own for its labels."""
    *wrappers, step = nesting(model)
    if isinstance(step, BaseSelective):
        return follows_probabilities(step.estimator_)
    return all(map(passes_labels_on, wrappers)) and predicts_most_probable(step)
