"""The classifier that hands doubtful rows to a person."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._utils.inputs import copy_input_attributes, copy_input_tags
from .._utils.metadata import make_router, route
from .._utils.rows import as_indexable, take_rows
from .._utils.typing import Bools, Data, Estimator, Floats, Labels, Seed
from .._utils.validation import (
    atomic_fit,
    check_choice,
    check_number,
    check_target,
    encode_labels,
)
from ..metrics import accuracy_rejection_auc
from ..predictions import (
    BaseSelective,
    Decisions,
    Predictions,
    is_credal,
    is_transformer,
    unwrap_classifier,
)
from ..scorers import as_scorer, or_default, predict_with_scorer, shares_model
from ..sets import CredalSet
from ._holdout import Task, fit_and_hold_out, fit_pair
from ._labels import choose_abstain_label, mark_abstentions
from ._policies import certify, empirical_thresholds

_POLICIES = {
    "threshold": "[-inf, inf]",
    "coverage": "(0, 1]",
    "risk": "(0, 1)",
    "abstain_cost": "[0, inf)",
}


def _wraps_credal_classifier(selective: "SelectiveClassifier") -> bool:
    return is_credal(getattr(selective, "estimator_", or_default(selective.estimator)))


class SelectiveClassifier(
    ClassifierMixin, MetaEstimatorMixin, BaseEstimator, BaseSelective
):
    """A classifier that abstains where its uncertainty is above a threshold.

    Set at most one of the policies ``threshold``, ``coverage``, ``risk`` and
    ``abstain_cost``. With none, every row is accepted.

    Parameters
    ----------
    estimator : estimator, default=None
        A credal classifier, a Pipeline that ends in one, or any classifier with
        ``predict_proba``. One that is already trained goes in as
        ``FrozenEstimator(model)``. None is a default credal forest.
    uncertainty : str, callable or transformer, default="total_predictive"
        A measure, or a transformer from X to one column. A scorer of this library
        with no ``estimator`` of its own shares the selective classifier's.
    threshold : float, default=None
        Accept rows up to this uncertainty.
    coverage : float, default=None
        Accept this share of the rows, or more if scores tie.
    risk : float, default=None
        Promise that at most this share of the accepted rows is wrong. If nothing can
        be certified, `fit` warns and the model abstains on every row.
    abstain_cost : float, default=None
        Minimise the total cost, where an abstention costs this and an error costs 1.
    confidence : float, default=0.9
        The probability, over the draw of the calibration rows, that the promise of
        ``risk`` holds.
    per_class : bool, default=False
        Apply the policy to each predicted class. The promise of ``risk`` then holds
        for all classes together, and ``threshold`` may have a value for each class.
    cv : float, int, splitter or list of splits, default=None
        The rows that calibrate the threshold: a fraction to hold out, or folds. After
        one split the model is kept as it is; after several it is fitted again on all
        rows, which ``risk`` refuses. None means all rows if both the classifier and
        the uncertainty are frozen or learn nothing; otherwise 0.3 for ``risk``, and 10
        folds.
    abstain_label : scalar or None, default="auto"
        What `predict` returns where it abstains. "auto" is "abstain" for text labels
        and -1 for numbers, changed if that is a class. With None, `predict` returns
        a class for every row.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, RandomState instance or None, default=None
        Seeds the splits, and each part of the classifier and the uncertainty that has
        no seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted classifier.
    uncertainty_ : transformer
        The fitted source of uncertainty.
    policy_ : str or None
        The name of the policy that was set.
    threshold_ : float or ndarray of shape (n_classes,)
        The highest uncertainty that is accepted.
    certificate_ : dict or None
        For ``risk``, what was certified: "risk", "confidence", "threshold", and of the
        calibration rows "n_calibration", "n_accepted" and "n_errors". With
        ``per_class``, the last four have a value for each class.
    abstain_label_ : scalar or None
        The label of an abstention.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of all per-class outputs.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    Notes
    -----
    The promise of ``risk`` assumes that calibration rows and future rows are drawn
    independently from the same population, and that nothing that shapes the scores has
    seen the calibration rows. So steps that learn from the labels belong in a Pipeline
    *inside* this classifier, not before it. With ``groups``, one row of each group
    calibrates.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from credal_sklearn import SelectiveClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SelectiveClassifier(coverage=0.8, cv=3, random_state=0).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [6.0, 2.8, 5.0, 1.6]])
    array([ 0, -1])
    """

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        uncertainty: Any = "total_predictive",
        threshold: float | ArrayLike | None = None,
        coverage: float | None = None,
        risk: float | None = None,
        abstain_cost: float | None = None,
        confidence: float = 0.9,
        per_class: bool = False,
        cv: Any = None,
        abstain_label: Any = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.uncertainty = uncertainty
        self.threshold = threshold
        self.coverage = coverage
        self.risk = risk
        self.abstain_cost = abstain_cost
        self.confidence = confidence
        self.per_class = per_class
        self.cv = cv
        self.abstain_label = abstain_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier, and set the threshold on rows that it has not seen.

        Parameters
        ----------
        X : array-like
            Whatever the classifier takes; it is passed on untouched.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            For the classifier and the calibration. ``risk`` refuses weights.
        **params : dict
            ``groups`` for ``cv``, and parameters for the classifier's ``fit``.

        Returns
        -------
        self
        """
        policy = self._check_policy(sample_weight)
        y, X = check_target(self, y), as_indexable(X)
        check_consistent_length(X, y)
        scorer = as_scorer(self.uncertainty, "uncertainty", y)
        metadata = route(self, len(y), sample_weight, params, self._own_transformer())
        labels = np.unique(y)
        self.classes_ = labels
        if isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator)
            self.classes_ = self.estimator.classes_
            unseen = labels[encode_labels(labels, self.classes_) < 0]
            labels = np.concatenate([self.classes_, unseen])
        self.abstain_label_ = choose_abstain_label(self.abstain_label, labels)
        self.certificate_: dict[str, Any] | None = None

        task = Task(self.estimator, scorer, X, y, metadata, self.random_state)
        classes = self.classes_ if self.per_class else None
        if policy is None or policy == "threshold":
            self.threshold_ = self._fixed_threshold()
            self.estimator_, self.uncertainty_ = fit_pair(task)
            self._labels_and_uncertainty(take_rows(X, np.arange(1)))  # Fail early.
        else:
            value, promised = getattr(self, policy), policy == "risk"
            pair, rows = fit_and_hold_out(
                task, self.cv, self.classes_, promised, self.n_jobs
            )
            self.estimator_, self.uncertainty_ = pair
            if promised:
                self.certificate_ = certify(rows, value, self.confidence, classes)
                self.threshold_ = self.certificate_["threshold"]
            else:
                self.threshold_ = empirical_thresholds(rows, policy, value, classes)
        self.policy_ = policy
        copy_input_attributes(self.estimator_, self, X)
        return self

    def predict(self, X: Data) -> Labels:
        """Predict a class, or ``abstain_label_`` where the model abstains.

        Parameters
        ----------
        X : array-like

        Returns
        -------
        ndarray of shape (n_rows,)
            Its dtype is widened to hold the abstain label, if a policy is set.
        """
        labels, abstained = self._decide(X)
        if self.abstain_label_ is None or self.policy_ is None:
            return labels
        return mark_abstentions(labels, abstained, self.abstain_label_)

    def predict_abstention(self, X: Data) -> Bools:
        """Say for each row whether its uncertainty is above ``threshold_``.

        Parameters
        ----------
        X : array-like

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
        """
        return self._decide(X)[1]

    def predict_uncertainty(self, X: Data) -> Floats:
        """Score each row by ``uncertainty``.

        Parameters
        ----------
        X : array-like

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._labels_and_uncertainty(X)[1]

    def predict_proba(self, X: Data) -> Floats:
        """Predict the classifier's probabilities, also where the model abstains.

        Parameters
        ----------
        X : array-like

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        known = self.estimator_.predict_proba(X)
        if known.shape[1] == len(self.classes_):
            return known
        proba = np.zeros((len(known), len(self.classes_)))
        proba[:, encode_labels(self.estimator_.classes_, self.classes_)] = known
        return proba

    @available_if(_wraps_credal_classifier)
    def predict_interval(self, X: Data) -> Floats:
        """The credal classifier's ``predict_interval``, through any Pipeline."""
        step, X = self._unwrap(X)
        return step.predict_interval(X)

    @available_if(_wraps_credal_classifier)
    def predict_credal(self, X: Data) -> CredalSet:
        """The credal classifier's ``predict_credal``, through any Pipeline."""
        step, X = self._unwrap(X)
        return step.predict_credal(X)

    @available_if(_wraps_credal_classifier)
    def predict_set(
        self, X: Data, rule: str = "maximality", cost: ArrayLike | None = None
    ) -> Bools:
        """The credal classifier's ``predict_set``, through any Pipeline."""
        step, X = self._unwrap(X)
        return step.predict_set(X, rule, cost)

    def score(
        self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The area under the accuracy-rejection curve.

        It does not depend on the threshold, so a search cannot win by abstaining on
        everything or on nothing.

        Parameters
        ----------
        X : array-like
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None

        Returns
        -------
        float
        """
        labels, scores = self._labels_and_uncertainty(X)
        return accuracy_rejection_auc(y, labels, scores, sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata to its parts and to the splitter."""
        shares = self.cv is None and shares_model(self.uncertainty)
        cv = self.uncertainty.cv if shares else self.cv
        return make_router(self, self.estimator, cv, self._own_transformer())

    def __sklearn_tags__(self) -> Tags:
        return copy_input_tags(or_default(self.estimator), super().__sklearn_tags__())

    def _own_transformer(self) -> Estimator | None:
        """The uncertainty, if it is fitted apart from the classifier."""
        shares = shares_model(self.uncertainty)
        apart = is_transformer(self.uncertainty) and not shares
        return self.uncertainty if apart else None

    def _check_policy(self, sample_weight: ArrayLike | None) -> str | None:
        check_number(self.confidence, "confidence", "(0, 1)")
        check_choice(self.per_class, "per_class", [False, True])
        policies = [name for name in _POLICIES if getattr(self, name) is not None]
        if len(policies) > 1:
            raise ValueError(
                f"Set at most one of {', '.join(_POLICIES)}; got "
                f"{' and '.join(policies)}."
            )
        for name in policies:
            value = getattr(self, name)
            is_list = name == "threshold" and self.per_class and np.ndim(value) == 1
            for number in value if is_list else [value]:
                check_number(number, name, _POLICIES[name])
        if self.risk is not None and sample_weight is not None:
            raise ValueError(
                "risk cannot be promised with sample_weight: the guarantee counts "
                "errors among equally likely rows. Fit the classifier with weights, "
                "and calibrate it as a FrozenEstimator on other rows."
            )
        if get_tags(or_default(self.estimator)).input_tags.pairwise:
            raise ValueError(
                "estimator must take rows, not a precomputed square matrix."
            )
        return policies[0] if policies else None

    def _fixed_threshold(self) -> float | Floats:
        values = np.array(np.inf if self.threshold is None else self.threshold, float)
        if values.shape not in ((), self.classes_.shape):
            raise ValueError(
                f"threshold must be one number, or one for each of the "
                f"{len(self.classes_)} classes; got {len(values)}."
            )
        return np.full(len(self.classes_), values) if self.per_class else float(values)

    def _unwrap(self, X: Data) -> tuple[Estimator, Data]:
        check_is_fitted(self)
        return unwrap_classifier(self, X)

    def _labels_and_uncertainty(self, X: Data) -> tuple[Labels, Floats]:
        check_is_fitted(self)
        found = self._predict_details(X)
        return found.labels.copy(), found.uncertainty.copy()

    def _predict_details(self, X: Data, *, proba: bool = True) -> Predictions:
        found = predict_with_scorer(self.estimator_, self.uncertainty_, X, proba=proba)
        return found._with_classes(self.classes_)

    def _segments(self, X: Data) -> Labels | None:
        return None

    def decide(self, X: Data) -> Decisions:
        """Decide."""
        labels, abstained = self._decide(X)
        sets = (labels[:, None] == self.classes_) | abstained[:, None]
        return Decisions(labels, abstained, sets)

    def _decide(self, X: Data) -> tuple[Labels, Bools]:
        labels, scores = self._labels_and_uncertainty(X)
        threshold = np.asarray(self.threshold_)
        if threshold.ndim:
            threshold = threshold[encode_labels(labels, self.classes_)]
        return labels, (scores > threshold) | (threshold == -np.inf)
