"""Labels and credal sets from any classifier, however it is wrapped."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from ._base import BaseCredalClassifier
from ._rows import Arrays, map_chunks
from ._typing import Data, Estimator
from ._wrappers import last_step, unwrap
from .ensemble._members import FORESTS
from .measures._registry import Measure, get_measure, is_epistemic, measure_name
from .sets import CredalSet, ProbabilityIntervals


def unwrap_classifier(model: Estimator, X: Data) -> tuple[Estimator, Data]:
    """`unwrap`, and on through a selective classifier to the one that it wraps."""
    step, X = unwrap(model, X)
    return unwrap_classifier(step.estimator_, X) if abstains(step) else (step, X)


def abstains(step: Estimator) -> bool:
    """Whether this is a selective classifier."""
    return hasattr(step, "predict_abstention")


def last_classifier(model: Estimator) -> Estimator:
    """The estimator that `unwrap_classifier` finds."""
    step = last_step(model)
    return last_classifier(step.estimator_) if abstains(step) else step


def is_credal(model: Estimator) -> bool:
    """Whether a fitted model predicts sets, not single distributions."""
    return hasattr(last_classifier(model), "predict_credal")


def predict_credal(step: Estimator, X: Data) -> CredalSet:
    """The sets of an unwrapped classifier; single points for an ordinary one."""
    if hasattr(step, "predict_credal"):
        return step.predict_credal(X)
    proba = step.predict_proba(X).astype(float)
    proba /= proba.sum(axis=1, keepdims=True)
    return ProbabilityIntervals(proba, proba)


def predict_with(
    model: Estimator, X: Data, functions: Sequence[Callable[[CredalSet], NDArray[Any]]]
) -> Arrays:
    """The labels, then each function of the credal sets, from one pass over X."""
    step, X = unwrap_classifier(model, X)

    def evaluate(credal: CredalSet) -> Arrays:
        labels = step.classes_[credal.center.argmax(axis=1)]
        return labels, *(function(credal) for function in functions)

    def evaluate_other(X: Data) -> Arrays:
        labels, *outputs = evaluate(predict_credal(step, X))
        # Some classifiers, such as those with a tuned threshold, overrule the argmax.
        return labels if isinstance(step, FORESTS) else step.predict(X), *outputs

    if isinstance(step, BaseCredalClassifier):
        return step._map_sets(evaluate, X)
    return map_chunks(evaluate_other, X, row_bytes=256 * len(step.classes_))


def check_measures_apply(model: Estimator, measures: Sequence[Measure]) -> None:
    """Refuse an epistemic measure on a fitted model that has no ignorance to show."""
    for measure in measures:
        if is_epistemic(measure) and not is_credal(model):
            raise ValueError(
                f"{measure_name(measure)} is epistemic, and so is 0 for every row: "
                f"{type(last_classifier(model)).__name__} predicts single "
                "distributions. Use 'total_predictive', or a credal classifier such "
                "as CredalEnsembleClassifier."
            )


def predict_measures(model: Estimator, X: Data, measures: Sequence[Measure]) -> Arrays:
    """The labels, then each measure."""
    check_measures_apply(model, measures)
    return predict_with(model, X, [get_measure(measure) for measure in measures])


def predict_scored(model: Estimator, X: Data, measure: Measure | None) -> Arrays:
    """The labels and one measure; by default, the uncertainty the model goes by."""
    step, X = unwrap(model, X)
    if measure is None and abstains(step):
        return step._labels_and_uncertainty(X)
    return predict_measures(
        step, X, ["total_predictive" if measure is None else measure]
    )
