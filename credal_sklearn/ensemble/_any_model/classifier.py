"""Intervals around any classifier."""

from dataclasses import replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import MetadataRouter

from ..._utils.crossfit import Sample
from ..._utils.frames import copy_input_attributes, copy_input_tags
from ..._utils.messages import warn_caller
from ..._utils.metadata import Metadata, make_router, route
from ..._utils.rows import Arrays, take_rows
from ..._utils.typing import Data, Estimator, Floats, Ints, Seed
from ..._utils.validation import atomic_fit, check_choice, encode_labels
from ..._utils.wrappers import is_search, own_copies, unfreeze
from ...sets import CredalSet
from .base import BasePooledClassifier, oversampling_factors
from .folds import (
    Member,
    Training,
    check_unseen,
    find_classes,
    fit_member,
    make_plans,
    member_proba,
)
from .intervals import CalibratedPool
from .labels import favours_rare_class, has_own_rule, label_columns
from .pool import fit_recalibration, model_scores
from .sure_rows import count_rule_rows, find_surest_errors, keep_unrefuted
from .tree_input import TreeInput

# About so many rows show whether a model's labels follow its probabilities.
_N_PROBES = 1000


class CredalClassifierCV(BasePooledClassifier):
    """Put an interval around each probability of any classifier.

    It is to intervals what ``CalibratedClassifierCV`` is to probabilities. The model is
    recalibrated on rows that it has not learned from, and a calibrated forest gives a
    second opinion. Where the model is wrong, the interval is wide or off centre. The
    intervals are measured, but not proved, to hold the true probability for about nine
    rows in ten, and they always contain `predict_proba`.

    Parameters
    ----------
    estimator : estimator
        A classifier with ``predict_proba``, or a Pipeline or search that ends in one.
        It gets X as it is given. One that is already trained goes in as
        ``FrozenEstimator(model)``, and must not have seen the rows given to `fit`.
    cv : int, splitter or iterable of splits, default=5
        How rows are held out. A number makes shuffled folds that keep groups whole, or
        else stratified ones. A frozen model needs none.
    alpha : float, default=0.15
        The level of the cut, in (0, 1]. Lower is wider, and 1 gives a single
        distribution. It can be changed without fitting again.
    keep_labels : bool or "auto", default="auto"
        Whether `predict` gives the model's own label, or the class of the largest
        probability. "auto" keeps it if the model decides by a rule of its own, such as
        a tuned threshold, class weights or oversampling. A frozen model also shows that
        by giving a rare class far more than its share of the probability.
    weights_are_counts : bool or "auto", default="auto"
        Whether a row of weight 5 is five rows of evidence, as in a table of counts, or
        one important row. "auto" takes whole numbers for counts, with a warning, only
        if each distinct row stands once for each label, and most have several labels.
    n_jobs : int, default=None
        The number of jobs that share the folds, the trees, and the rows to predict.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the forest, and the model unless it has a seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The model, fitted on all rows; or a copy of the frozen one.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of all per-class outputs.
    keeps_labels_ : bool
        Whether `predict` gives the model's own label.
    n_groups_ : int
        The number of groups, given or found; a row that stands alone is one.
    suspect_column_ : str, int or None
        A column that looks like the mark of a patient or a product. Rows with a new
        value there are calibrated as rows of a new group.
    weights_are_counts_ : bool
        Whether ``sample_weight`` was taken for counts of rows.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    See Also
    --------
    credal_sklearn.model_selection.check_intervals : Tests the intervals on your table.
    CredalStackingClassifier : The same intervals, around a pool of several models.
    sklearn.calibration.CalibratedClassifierCV : Recalibration without intervals.

    Notes
    -----
    On the scale ``arcsin(sqrt(p))``, let c be the recalibrated probability, and
    ``f ± h`` the forest's interval. Let t, from 0 to 1, be the model's share in the
    best mixture of the two on held-out rows. The interval is centred on
    ``f + t (c - f)``, and stretched to hold c. Its half-width is
    ``hypot(h, 0.6 (c - f))`` at t = 0. As t rises, h counts for less, and both terms
    give way to their averages over rows.

    With two classes, the recalibration keeps the order of the rows. With a suspect
    column, it does so among the rows with a known value, and among the others.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from credal_sklearn import CredalClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = CredalClassifierCV(GaussianNB(), random_state=0).fit(X, y)
    >>> model.predict_interval(X[:2]).shape
    (2, 3, 2)
    >>> model.predict_set([X[0], [6.1, 2.8, 4.9, 1.65]])
    array([[ True, False, False],
           [False,  True,  True]])
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        cv: Any = 5,
        alpha: float = 0.15,
        keep_labels: bool | str = "auto",
        weights_are_counts: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.alpha = alpha
        self.keep_labels = keep_labels
        self.weights_are_counts = weights_are_counts
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model, unless it is frozen, and then its intervals.

        Parameters
        ----------
        X : array-like
            Whatever the model takes. A frozen model must not have seen these rows.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights shape the model and its calibration. They add no evidence, unless
            they are counts; see ``weights_are_counts``.
        groups : array-like of shape (n_rows,), default=None
            The patient, site or the like of each row, if the model is for new ones.
            Whole groups are then held out. None has `fit` look for copies, a slow
            series and a column that marks groups; ``np.arange(n_rows)`` says that the
            rows are independent.
        **params : dict
            Passed to the model's ``fit`` or, with metadata routing on, as requested.

        Returns
        -------
        self
            The fitted classifier.
        """
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise ValueError(
                "estimator must be a classifier with predict_proba; got "
                f"{self.estimator!r}."
            )
        check_choice(self.keep_labels, "keep_labels", ["auto", True, False])
        training = self._prepare(X, y, sample_weight, groups, params)
        (estimator,), _ = own_copies(clone(self.estimator))
        self._fit(training, Member(estimator))
        problem = "The model cannot be calibrated on these rows"
        check_unseen(self.estimator_, training.X, training.y, problem)
        return self

    def _fit(self, training: Training, member: Member) -> None:
        X, y = training.X, training.y
        self.classes_ = find_classes(y, [member.estimator, member.fitted])
        # One number seeds everything, so that no result depends on the jobs.
        seed = check_random_state(self.random_state).randint(2**31 - 100)
        sample = Sample(X, y, self._route(training), seed)
        is_frozen = isinstance(member.estimator, FrozenEstimator)
        plans = make_plans(training, sample, is_frozen=is_frozen)
        model, probas = fit_member(member, sample, plans, self.classes_, self.n_jobs)
        self.estimator_ = model
        truth = encode_labels(y, self.classes_)
        copy_input_attributes(model, self, X)

        probes = take_rows(X, slice(None, None, 1 + len(y) // _N_PROBES))
        if is_frozen:
            is_tilted = favours_rare_class(
                probas[0], truth[plans[0].held_out], plans[0].evidence
            )
        else:
            is_tilted = oversampling_factors(training, self.classes_) is not None
        self.keeps_labels_ = bool(self.keep_labels)
        if self.keep_labels == "auto":
            self.keeps_labels_ = is_tilted or has_own_rule(model, probes, self.classes_)
        self._input = TreeInput().fit(model, X)
        self._pool = CalibratedPool()
        disputes = self._pool.fit(
            fit_recalibration,
            [model_scores(proba) for proba in probas],
            plans,
            training,
            replace(sample, X=self._input.transform(model, X)),
            self.classes_,
            self.n_jobs,
        )
        levels = [
            find_surest_errors(
                proba,
                truth[plan.held_out],
                count_rule_rows(disputed, model, X, truth, self.classes_),
            )
            for proba, plan, disputed in zip(probas, plans, disputes, strict=True)
        ]
        self._surest_errors = np.max(levels, axis=0)

    def _route(self, training: Training) -> Metadata:
        n_rows, weights = len(training.y), training.weights
        grouped = {} if training.groups is None else {"groups": training.groups}
        if isinstance(self.estimator, FrozenEstimator):
            if training.params:
                raise TypeError(
                    f"fit got {sorted(training.params)}, but a frozen model is not "
                    "fitted again."
                )
            return Metadata(n_rows, weights, splitter=grouped)
        if weights is None or _takes_weights(self.estimator):
            return route(self, n_rows, weights, training.params | grouped)
        warn_caller(
            f"{type(self.estimator).__name__} takes no sample_weight, so the weights "
            "shape only the calibration and the intervals."
        )
        metadata = route(self, n_rows, None, training.params | grouped)
        return replace(metadata, weights=weights)

    def _center(self, X: Data) -> Floats:
        own = member_proba(self.estimator_, X, self.classes_)
        center = self._pool.center(model_scores(own), X)
        return keep_unrefuted(own, center, self._surest_errors)

    def _summarize_sets(self, X: Data) -> Arrays:
        # It comes first, so that it is the model that objects.
        own = member_proba(self.estimator_, X, self.classes_)
        table = self._input.transform(self.estimator_, X)
        center, low, high = self._pool.summarize(model_scores(own), X, table)
        summary = keep_unrefuted(own, center, self._surest_errors), low, high
        if not self.keeps_labels_:
            return summary
        return *summary, label_columns(self.estimator_, X, self.classes_)

    def _build_sets(self, *arrays: NDArray[Any]) -> CredalSet:
        return self._build_intervals(arrays[:-1] if self.keeps_labels_ else arrays)

    def _has_label_rule(self) -> bool:
        return self.keeps_labels_

    def _label_columns(self, summary: Arrays, center: Floats) -> Ints:
        return summary[-1]

    def _row_bytes(self) -> int:
        return self._pool.row_bytes()

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata to the model and to ``cv``.

        Returns
        -------
        MetadataRouter
            For scikit-learn's metadata routing.
        """
        return make_router(self, self.estimator, self.cv)

    def __sklearn_tags__(self) -> Tags:
        return copy_input_tags(self.estimator, super().__sklearn_tags__())


def calibrate_fitted(
    model: Estimator, training: Training, is_seen: bool, **params: Any
) -> CredalClassifierCV:
    """Put intervals around a fitted model, which stays as it is.

    If it has seen the rows, clones of it are fitted on folds, and stand in for it.
    """
    member = Member(unfreeze(model), fitted=model) if is_seen else Member(model)
    around = CredalClassifierCV(member.estimator, **params)
    around._fit(training, member)
    return around


def _takes_weights(estimator: Estimator) -> bool:
    """Tell if weights can be passed on; with metadata routing, the requests decide."""
    if get_config()["enable_metadata_routing"]:
        return True
    if is_search(estimator):
        return _takes_weights(estimator.estimator)
    if isinstance(estimator, Pipeline):
        # A sampler changes the rows, and the weights cannot follow.
        has_sampler = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        return not has_sampler and _takes_weights(estimator.steps[-1][1])
    return any(
        name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
        for name, parameter in signature(estimator.fit).parameters.items()
    )
