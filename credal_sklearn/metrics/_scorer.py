"""The metrics as scorers, for ``scoring=``."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._utils.frames import cost_matrix
from .._utils.storage import VersionedMixin
from .._utils.typing import Data, Estimator, Floats, Labels
from .._utils.validation import (
    as_labels,
    check_choice,
    check_number,
    check_weights,
    encode_labels,
)
from .._utils.wrappers import last_step, unwrap
from ..decisions import get_rule
from ..measures._registry import get_measure
from ..predictions import Decisions, predict_details
from ..predictions._batch import BaseSelective, map_batches
from ._curves import accuracy_rejection_auc, augrc, aurc, check_lengths
from ._report import UTILITIES, discounted_accuracy

_AREAS = {area.__name__: area for area in (accuracy_rejection_auc, aurc, augrc)}
_OPTIONS = {
    **{name: ["measure"] for name in _AREAS},
    **{name: ["rule", "cost"] for name in UTILITIES},
    "coverage": [],
    "cost": ["cost", "abstain_cost"],
    "list_size": [],
}


def make_selective_scorer(
    metric: str | Callable[..., float], **options: Any
) -> Callable[..., float]:
    """Make a scorer for searches and cross-validation; it sees through Pipelines.

    Parameters
    ----------
    metric : str or callable
        Scorers are maximised, so those where less is better are negated.

        - "accuracy_rejection_auc", "aurc" or "augrc", by name or as the function: how
          well the uncertainty ranks errors, whatever the policy.
        - "coverage": the share of the rows that the policy answers.
        - "cost": the mean price of the policy's decisions.
        - "list_size": the mean number of labels on its lists. An empty list helps no
          reviewer, and counts as a full one.
        - "u65" or "u80": the `discounted_accuracy` of ``predict_set``.
    **options : dict
        For an area, ``measure``: by default the ``uncertainty`` of a selective
        classifier, and "total_predictive" for any other. For "cost", ``abstain_cost``
        and optionally ``cost``, as in `credal_sklearn.policies.Cost`. For a utility,
        ``rule`` and ``cost``, as in ``predict_set``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``. With metadata routing, ask for
        the weights by ``scorer.set_score_request(sample_weight=True)``.

    See Also
    --------
    sklearn.metrics.make_scorer : The same for scikit-learn's metrics.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> from credal_sklearn import CredalRandomForestClassifier
    >>> from credal_sklearn.metrics import make_selective_scorer
    >>> forest = CredalRandomForestClassifier(20, random_state=0)
    >>> scoring = make_selective_scorer("u65", rule="maximality")
    >>> scores = cross_val_score(forest, *load_iris(return_X_y=True), scoring=scoring)
    >>> bool(scores.mean() > 0.9)
    True
    """
    name = next((name for name, area in _AREAS.items() if area is metric), metric)
    check_choice(name, "metric", _OPTIONS)
    allowed = _OPTIONS[str(name)]
    if options and not allowed:
        raise ValueError(f"{name} takes no options; got {', '.join(options)}.")
    for option in options:
        check_choice(option, f"An option of {name}", allowed)
    if name == "cost":
        check_number(options.get("abstain_cost"), "abstain_cost", "[0, inf)")
    get_rule(options.get("rule", "maximality"))
    get_measure(options.get("measure") or "total_predictive")
    return _SelectiveScorer(str(name), options)


class _SelectiveScorer(VersionedMixin):
    """A class and not a closure, so that a search that holds it can be stored."""

    def __init__(self, metric: str, options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options
        self.weight_request: bool | str | None = None

    def __call__(
        self,
        estimator: Estimator,
        X: Data,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        if self.metric in _AREAS:
            found = predict_details(
                estimator, X, uncertainty=self.options.get("measure")
            )
            area = _AREAS[self.metric](
                y_true, found.labels, found.uncertainty, sample_weight=sample_weight
            )
            return area if self.metric == "accuracy_rejection_auc" else -area
        if self.metric not in UTILITIES:
            return self._judge_decisions(estimator, X, y_true, sample_weight)
        rule = get_rule(self.options.get("rule", "maximality"))
        classes, (sets,) = map_batches(
            estimator, X, lambda batch: (rule(batch.credal, self.options.get("cost")),)
        )
        return discounted_accuracy(
            y_true,
            sets,
            labels=classes,
            utility=self.metric,
            sample_weight=sample_weight,
        )

    def _judge_decisions(
        self,
        estimator: Estimator,
        X: Data,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None,
    ) -> float:
        truth, (classes, decisions) = (
            as_labels(y_true, "y_true"),
            decisions_of(estimator, X),
        )
        check_lengths(y_true=truth, X=decisions.labels)
        if self.metric == "coverage":
            gains = 1.0 - np.asarray(decisions.abstained)
        elif self.metric == "cost":
            gains = -prices(truth, decisions, classes, **self.options)
        else:
            gains = -list_sizes(decisions)
        return float(
            np.average(gains, weights=check_weights(sample_weight, len(truth)))
        )

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"make_selective_scorer({self.metric!r}{options})"

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under which name, metadata routing should pass weights."""
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Get the request that `set_score_request` made."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # A search with several metrics asks this of each, whatever its type.
        return True


def decisions_of(model: Estimator, X: Data) -> tuple[Labels, Decisions]:
    """Get the classes and decisions of a model; an ordinary one answers all."""
    if isinstance(last_step(model), BaseSelective):
        selective, X = unwrap(model, X)
        decisions = selective.decide(X)
        return selective.classes_, decisions
    classes, (columns,) = map_batches(model, X, lambda batch: (batch.columns,))
    own = columns[:, None] == np.arange(len(classes))
    return classes, Decisions(classes[columns], np.zeros(len(own), dtype=bool), own)


def prices(
    truth: Labels,
    decisions: Decisions,
    classes: Labels,
    abstain_cost: float,
    cost: ArrayLike | None = None,
) -> Floats:
    """Price each decision. To answer a row of an unknown class is the dearest error."""
    matrix = cost_matrix(cost, classes)
    matrix = np.vstack([matrix, np.full(len(classes), matrix.max())])
    rows, columns = (
        encode_labels(np.asarray(v), classes) for v in (truth, decisions.labels)
    )
    return np.where(decisions.abstained, abstain_cost, matrix[rows, columns])


def list_sizes(decisions: Decisions) -> Floats:
    """Count the labels that a reviewer must consider: all, if the list is empty."""
    sizes = np.sum(decisions.label_sets, axis=1)
    return np.where(sizes > 0, sizes, np.shape(decisions.label_sets)[1])
