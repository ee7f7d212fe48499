"""A pool of unlike classifiers, with an interval around each probability."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import validate_data

from ..._tables.encoder import TableEncoder
from ..._utils.crossfit import Sample
from ..._utils.ensembles import BYTES_PER_TREE
from ..._utils.frames import column_names
from ..._utils.metadata import Metadata
from ..._utils.rows import Arrays, count_rows, map_chunks
from ..._utils.typing import Data, Estimator, Floats, Ints, Seed
from ..._utils.validation import atomic_fit, check_fitted, check_number, check_weights
from ..._utils.wrappers import own_copies
from ...sets import CredalSet
from .._any_model.base import BasePooledClassifier, oversampling_factors
from .._any_model.folds import (
    Member,
    Plan,
    check_unseen,
    find_classes,
    fit_member,
    make_plans,
    member_proba,
)
from .._any_model.intervals import CalibratedPool
from .._any_model.pool import fit_pool, log_scores
from .._any_model.tree_input import TreeInput
from .._novelty import fit_novelty, widen_by_novelty
from .members import N_TREES, TableMember, default_members, view
from .params import NamedEstimatorsMixin


class CredalStackingClassifier(NamedEstimatorsMixin, BasePooledClassifier):
    """Pool unlike classifiers, and predict an interval around each probability.

    Each member predicts rows that it has not learned from. Those predictions decide
    how much it counts. The intervals are measured, but not proved, to hold the true
    probability for about nine rows in ten. They are those of `CredalClassifierCV`,
    around the pool.

    The default members take missing values, sparse matrices, and data frames with
    categories, text, dates and durations.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers with ``predict_proba``, which get X as it is given. One that
        is already trained goes in as ``FrozenEstimator(model)``, and must not have seen
        the rows given to `fit`. ``"drop"`` in place of a classifier leaves it out. None
        stands for extra trees, a logistic regression, two kernel regressions and
        gradient boosting, as far as they suit the table. CatBoost can be cloned only
        if its ``cat_features`` are a tuple.
    cv : int, splitter or iterable of splits, default=5
        How rows are held out. With a number of folds and no ``groups``, the default
        trees and one kernel hold out single rows instead, and the other default members
        take only as many of the folds as hold out about 10,000 rows. Any other ``cv``,
        such as ``GroupKFold`` or ``TimeSeriesSplit``, binds every member.
    alpha : float, default=0.15
        The level of the cut, in (0, 1]. Lower is wider, and 1 gives a single
        distribution. It can be changed without fitting again.
    novelty : float, default=None
        The share of ordinary rows, in (0, 0.5), that count as unlike the training data,
        by the score of `NoveltyScorer`. The sets of stranger rows widen toward the
        whole simplex. The model then stores up to 3,000 training rows, rescaled.
    column_kinds : dict, default=None
        What some columns hold, by name or index, in place of a guess: "number",
        "category", "datetime", "duration", "text" or "ignore". It binds the default
        members, the intervals and ``novelty``.
    weights_are_counts : bool or "auto", default="auto"
        Whether a row of weight 5 is five rows of evidence, as in a table of counts, or
        one important row. "auto" takes whole numbers for counts, with a warning, only
        if each distinct row stands once for each label, and most have several labels.
    n_jobs : int, default=None
        The number of jobs that share the folds, the default trees, and the
        rows to predict.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, and each member that has no seed of its own.
    verbose : int, default=0
        If positive, joblib reports each fold of each member in `fit`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of all per-class outputs.
    named_estimators_ : Bunch
        The fitted members, by name.
    weights_ : ndarray of shape (n_members,)
        The factor on each member's log-probabilities, in the order of
        `named_estimators_`. None is negative, and they need not sum to 1. A member of
        weight 0 takes no part in predictions.
    biases_ : ndarray of shape (n_classes,)
        What is added to each class's pooled log-probability.
    n_groups_ : int
        The number of groups, given or found; a row that stands alone is one.
    suspect_column_ : str, int or None
        A column that looks like the mark of a patient or a product. Rows with a new
        value there get other weights, biases and widths, as rows of a new group.
    weights_are_counts_ : bool
        Whether ``sample_weight`` was taken for counts of rows.
    novelty_threshold_ : float or None
        The strangeness at which widening starts, if ``novelty`` is set.
    novelty_scale_ : float or None
        The further strangeness at which it reaches 1 - 1/e.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    See Also
    --------
    CredalRandomForestClassifier : Quicker, and less accurate.
    CredalClassifierCV : Intervals around a single model.
    SelectiveClassifier : Turns its uncertainty into a promised error rate.
    sklearn.ensemble.StackingClassifier : Stacking with a single distribution.

    Notes
    -----
    The pool is ``softmax(sum(w[m] * log(p[m] + 0.005 / n_classes)) + b)``.

    If a class was oversampled, its copies count once, so the probabilities are those of
    the real population. `predict` then weighs each class by its number of copies.

    The default kernel members store up to 2,000 and 500 training rows, standardised,
    and the encoder stores the names of the categories that occur more than once.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from credal_sklearn import CredalStackingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = CredalStackingClassifier(random_state=0).fit(X, y)
    >>> model.predict_set([X[0], [6.1, 2.8, 4.9, 1.65]])
    array([[ True, False, False],
           [False,  True,  True]])
    """

    def __init__(
        self,
        estimators: list[tuple[str, Estimator]] | None = None,
        *,
        cv: Any = 5,
        alpha: float = 0.15,
        novelty: float | None = None,
        column_kinds: dict[Any, str] | None = None,
        weights_are_counts: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.alpha = alpha
        self.novelty = novelty
        self.column_kinds = column_kinds
        self.weights_are_counts = weights_are_counts
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the members, unless they are frozen, and then their pool.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,)
            Their labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights shape the members and the pool. They add no evidence, unless they
            are counts; see ``weights_are_counts``.
        groups : array-like of shape (n_rows,), default=None
            The patient, site or the like of each row, if the model is for new ones.
            Every member then holds out whole groups. None has `fit` look for copies, a
            slow series and a column that marks groups; ``np.arange(n_rows)`` says that
            the rows are independent.
        **params : dict
            With metadata routing on, all that the members and ``cv`` request.

        Returns
        -------
        self
            The fitted classifier.
        """
        if self.novelty is not None:
            check_number(self.novelty, "novelty", "(0, 0.5)")
        check_scalar(self.verbose, "verbose", Integral, min_val=0)
        (given,), _ = own_copies(
            {n: clone(m) for n, m in self._check_estimators().items()}
        )
        training = self._prepare(X, y, sample_weight, groups, params)
        X, y = training.X, training.y
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if not _is_ragged(X):
            validate_data(self, X, skip_check_array=True)
        shared, routed = self._route(
            len(y), training.weights, training.groups, training.params
        )
        self._encoder: Any = None
        table = None
        if not given:
            self._encoder = TableEncoder().fit(X, self.column_kinds)
            table = self._encoder.transform(X)
        self.classes_ = find_classes(y, [])
        for name, estimator in given.items():
            with _blame(name):
                known = find_classes(y, [estimator])
            self.classes_ = np.union1d(self.classes_, known)
        self._label_factors = oversampling_factors(training, self.classes_)

        # One number seeds everything, so that no result depends on the jobs.
        seed = check_random_state(self.random_state).randint(2**31 - 100)
        sample = Sample(X, y, shared, seed)
        is_frozen = {isinstance(m, FrozenEstimator) for m in given.values()} == {True}
        plans = make_plans(training, sample, is_frozen=is_frozen, is_default=not given)
        members = {name: Member(estimator) for name, estimator in given.items()}
        members = members or self._default_members(plans[0], training.weights)
        scores = self._fit_members(members, sample, routed, table, plans)

        self._input = TreeInput().fit(self, X, self.column_kinds) if given else None
        self._pool = CalibratedPool()
        self._pool.fit(
            fit_pool,
            scores,
            plans,
            training,
            replace(sample, X=self._tree_input(X, table)),
            self.classes_,
            self.n_jobs,
        )
        ordinary = self._pool.pools[0]
        self.weights_, self.biases_ = ordinary["weights"], ordinary["biases"]
        self._familiarity: Any = None
        self.novelty_threshold_: Any = None
        self.novelty_scale_: Any = None
        if self.novelty is not None:
            weights = check_weights(training.weights, len(y))
            self._familiarity, self.novelty_threshold_, self.novelty_scale_ = (
                fit_novelty(self.novelty, X, y, weights, plans[0].groups, seed, self)
            )
        return self

    @property
    def column_kinds_(self) -> dict[Any, str]:
        """What each column of the table was taken for, by its name or index."""
        check_fitted(self)
        if self._encoder is not None:
            reader = self._encoder.reader_
        elif self._input is not None and self._input.form == "table":
            reader = self._input.reader
        else:
            reader = None
        if reader is None:
            raise AttributeError("This stack has no column_kinds_: it reads no table.")
        kinds = reader.column_kinds()  # A stored stack's reader has no names.
        names = getattr(self, "feature_names_in_", kinds)
        return dict(zip(names, kinds.values(), strict=True))

    def _default_members(self, plan: Plan, weights: Floats | None) -> dict[str, Member]:
        weights = check_weights(weights, len(plan.groups))[plan.train]
        return default_members(
            self._encoder,
            len(weights),
            len(self.classes_),
            holds_out=plan.by_row,
            is_even=weights.max() <= 2 * weights.mean(),
            has_groups=plan.has_groups,
            n_jobs=self.n_jobs,
        )

    def _fit_members(
        self,
        members: dict[str, Member],
        sample: Sample,
        routed: dict[str, Metadata],
        table: Any,
        plans: list[Plan],
    ) -> list[Floats]:
        """Fit the members, and give their (n, K, M) held-out scores for each plan."""
        self.named_estimators_, seed = Bunch(), cast(int, sample.seed)
        shape = len(self.classes_), len(members)
        scores = [np.empty((len(plan.held_out), *shape)) for plan in plans]
        for place, (name, member) in enumerate(members.items()):
            metadata = routed.get(name, sample.metadata)
            own = replace(sample, seed=seed + place, metadata=metadata)
            if member.columns is not None:
                own = replace(own, X=view(table, member.columns))
            with _blame(name):
                model, probas = fit_member(
                    member, own, plans, self.classes_, self.n_jobs, self.verbose
                )
                if member.columns is None:
                    problem = f"The member {name!r} cannot be weighed on these rows"
                    check_unseen(model, sample.X, sample.y, problem)
                else:
                    model = TableMember(self._encoder, member.columns, model)
            self.named_estimators_[name] = model
            for held_out, proba in zip(scores, probas, strict=True):
                held_out[..., place] = log_scores(proba)
        return scores

    def _tree_input(self, X: Data, table: Any) -> Any:
        """Give the rows as numbers, for the forest behind the intervals."""
        if self._input is not None:
            return self._input.transform(self, X)
        if table is None:  # A stored stack may have no such forest.
            return None
        return view(table, slice(self._encoder.n_indicators_ or None, None))

    def _check(self, X: Data) -> Any:
        """Check X against the training columns, and encode it if that is needed."""
        is_flat = len(np.shape(X[:1] if isinstance(X, list) else X)) == 1
        if is_flat and hasattr(self, "n_features_in_"):
            raise ValueError(
                "Expected a 2D array, got a 1D array. Reshape your data using "
                "array.reshape(1, -1) if it is a single row."
            )
        if column_names(X) != list(getattr(self, "feature_names_in_", ())):
            validate_data(self, X, skip_check_array=True, reset=False)
        self._check_with_silent_members(X)
        return None if self._encoder is None else self._encoder.transform(X)

    def _check_with_silent_members(self, X: Data) -> None:
        """Show them a row that is not finite, lest the weights decide what is valid."""
        is_float = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.ndim == 2
        if self.estimators is None or not is_float or self._pool.is_used.all():
            return
        odd = np.flatnonzero(~np.isfinite(X).all(axis=1))[:1]
        pairs = zip(self.named_estimators_.items(), self._pool.is_used, strict=True)
        for (name, model), is_used in pairs:
            if odd.size and not is_used:
                with _blame(name):
                    model.predict_proba(X[odd])

    def _scores(self, X: Data, table: Any) -> Floats:
        """Score X by the members of positive weight, of shape (n, K, members)."""
        pairs = zip(self.named_estimators_.items(), self._pool.is_used, strict=True)
        voters = [member for member, is_used in pairs if is_used]
        scores = np.empty((count_rows(X), len(self.classes_), len(voters)))
        for place, (name, model) in enumerate(voters):
            seen = X
            if isinstance(model, TableMember):
                model, seen = model.model, view(table, model.columns)
            with _blame(name):
                scores[..., place] = log_scores(
                    member_proba(model, seen, self.classes_)
                )
        return scores

    def _summarize_sets(self, X: Data) -> Arrays:
        table = self._check(X)
        scores = self._scores(X, table)
        summary = self._pool.summarize(scores, X, self._tree_input(X, table))
        if self._familiarity is None:
            return summary
        return *summary, self._familiarity.novelty(X)

    def _build_sets(self, *arrays: NDArray[Any]) -> CredalSet:
        if self._familiarity is None:
            return self._build_intervals(arrays)
        credal, novelty = self._build_intervals(arrays[:-1]), arrays[-1]
        return widen_by_novelty(
            credal, novelty, self.novelty_threshold_, self.novelty_scale_
        )

    def _center(self, X: Data) -> Floats:
        if self._familiarity is not None:
            return super()._center(X)
        return self._pool.center(self._scores(X, self._check(X)), X)

    def _has_label_rule(self) -> bool:
        return self._label_factors is not None

    def _label_columns(self, summary: Arrays, center: Floats) -> Ints:
        return (center * self._label_factors).argmax(axis=1)

    def _map_chunks(
        self, function: Callable[..., Arrays], X: Data, *aligned: NDArray[Any]
    ) -> Arrays:
        """Map over chunks without a progress bar, which would need tqdm."""
        check_fitted(self)
        return map_chunks(
            function, X, *aligned, row_bytes=self._row_bytes(), n_jobs=self.n_jobs
        )

    def _row_bytes(self) -> int:
        row_bytes = self._pool.row_bytes()
        if self._encoder is not None:
            row_bytes += N_TREES * BYTES_PER_TREE + self._encoder.row_bytes()
        return row_bytes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [get_tags(member) for member in self._members().values()]
        for kind in ("allow_nan", "sparse"):
            accepted = all(getattr(member.input_tags, kind) for member in members)
            setattr(tags.input_tags, kind, accepted)
        tags.input_tags.positive_only = any(m.input_tags.positive_only for m in members)
        return tags


def _is_ragged(X: Data) -> bool:
    """Tell if the rows differ in length, as lists of tokens do."""
    is_nested = isinstance(X, list) and all(isinstance(r, list | tuple) for r in X)
    return is_nested and len(set(map(len, X))) > 1


@contextmanager
def _blame(name: str) -> Iterator[None]:
    """Name the member under any error's message."""
    try:
        yield
    except Exception as error:
        error.add_note(f"This comes from the stack's member {name!r}.")
        raise
