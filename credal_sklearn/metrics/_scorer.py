"""The metrics as scorers, for ``scoring=``."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._utils.typing import Data, Estimator
from .._utils.validation import check_choice
from ..decisions import get_rule
from ..measures import get_measure
from ..predictions import map_batches, predict_details
from ._curves import accuracy_rejection_auc, augrc, aurc
from ._label_sets import UTILITIES, discounted_accuracy

_AREAS = {area.__name__: area for area in (accuracy_rejection_auc, aurc, augrc)}


def make_selective_scorer(
    metric: str | Callable[..., float], **options: Any
) -> Callable[..., float]:
    """Make a scorer for searches and cross-validation; it sees through Pipelines.

    Parameters
    ----------
    metric : {"accuracy_rejection_auc", "aurc", "augrc", "u65", "u80"}
        One of the three areas, by name or as the function, or a utility of
        `discounted_accuracy`. Scorers are maximised, so "aurc" and "augrc" are negated.
    **options : dict
        For an area, ``measure``: by default the ``uncertainty`` of a selective
        classifier, and "total_predictive" for any other. For a utility, ``rule`` and
        ``cost``, as in ``predict_set``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``. With metadata routing, ask for
        the weights by ``scorer.set_score_request(sample_weight=True)``.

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
    check_choice(name, "metric", [*_AREAS, *UTILITIES])
    for option in options:
        allowed = ["measure"] if name in _AREAS else ["rule", "cost"]
        check_choice(option, f"An option of {name}", allowed)
    get_rule(options.get("rule", "maximality"))
    get_measure(options.get("measure") or "total_predictive")
    return _SelectiveScorer(str(name), options)


class _SelectiveScorer:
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

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"make_selective_scorer({self.metric!r}{options})"

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under which name, metadata routing should pass weights."""
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """The request made by `set_score_request`."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # A search with several metrics asks this of each, whatever its type.
        return True
