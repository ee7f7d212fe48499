"""Measures of uncertainty as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._crossfit import Sample
from .._typing import Estimator, Floats, Labels, Seed
from ..measures import Measure, check_measure, full_name, get_measure, name_measures
from ..predictions import Batch, check_measures_apply, measure_batch
from ._base import BaseScorer


class UncertaintyScorer(BaseScorer):
    """Turn X into measures of a classifier's uncertainty.

    Parameters
    ----------
    estimator : estimator, default=None
        A credal classifier, a Pipeline that ends in one, or any classifier with
        ``predict_proba``; it may be frozen. None is a default credal forest.
    measure : str, callable or list of them, default="total_predictive"
        Names from `credal_sklearn.measures`, abbreviations, or functions of a
        `CredalSet`. Each gives a column.
    cv : int or splitter, default=None
        If set, `fit_transform` gives out-of-fold values.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, and the classifier unless it has a seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted classifier.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    See Also
    --------
    ErrorScorer : Learns the classifier's errors.
    BaseScorer : For a score that needs X, or has to learn.

    References
    ----------
    .. [1] E. Hüllermeier, S. Destercke and M. H. Shaker, "Quantification of credal
       uncertainty in machine learning: a critical analysis and empirical comparison",
       UAI, 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from credal_sklearn import UncertaintyScorer
    >>> X, y = load_iris(return_X_y=True)
    >>> scorer = UncertaintyScorer(measure=["AP", "EP"], random_state=0).fit(X, y)
    >>> scorer.transform(X).shape, scorer.get_feature_names_out().tolist()
    ((150, 2), ['AP', 'EP'])
    """

    # Scorers that 0.1.0 stored doubt the most probable class, and their thresholds
    # were set for that.
    _doubts_given_label = False

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        measure: Measure | Sequence[Measure] = "total_predictive",
        cv: Any = None,
        random_state: Seed = None,
    ) -> None:
        super().__init__(estimator, cv=cv, random_state=random_state)
        self.measure = measure

    def _measures(self) -> list[Measure]:
        return list(name_measures(self.measure).values())

    def _check_parameters(self, y: Labels) -> None:
        for measure in self._measures():
            check_measure(measure, "measure", len(np.unique(y)))

    def _learn(self, sample: Sample) -> None:
        check_measures_apply(self.estimator_, self._measures())
        self._doubts_given_label = True
        super()._learn(sample)

    def score_batch(self, batch: Batch) -> Floats:
        """Apply each measure.

        Parameters
        ----------
        batch : Batch
            The rows, and what the classifier makes of them.

        Returns
        -------
        ndarray of shape (n_rows, n_measures)
            Higher means less certain.
        """
        if self._doubts_given_label:
            return np.column_stack([measure_batch(batch, m) for m in self._measures()])
        return np.column_stack([get_measure(m)(batch.credal) for m in self._measures()])

    @property
    def score_name(self) -> str:
        """The name by which a policy recognises this score."""
        return full_name(self._measures()[0])

    def _column_names(self) -> list[str]:
        return list(name_measures(self.measure))
