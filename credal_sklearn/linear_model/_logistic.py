"""Logistic regression with a possibilistic posterior."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, validate_data

from .._base import BaseCredalClassifier
from .._utils.arrays import blocks, dot
from .._utils.rows import Arrays
from .._utils.typing import Data, Floats
from .._utils.validation import (
    atomic_fit,
    check_choice,
    check_number,
    check_target,
    check_weights,
)
from ..possibility import GaussianPossibility
from ..sets import CredalSet
from ..sets._intervals import BinaryLogOddsIntervals, LogOddsIntervals
from ._objective import (
    LogisticObjective,
    find_origin,
    minimize,
    pair_roots,
    profile_reach,
    recenter,
    restore_origin,
)

_MAX_COEFFICIENTS = 4096
_MAX_CLASSES = 256
_MAX_VALUE = 1e150  # Its square is finite.


class PossibilisticLogisticRegression(BaseCredalClassifier):
    """Logistic regression that also says what the data leave open.

    The coefficients get a Gaussian possibility function of precision ``1 / C`` as their
    prior, and the intercepts total ignorance. The most possible model is then
    :class:`~sklearn.linear_model.LogisticRegression`'s. A row's credal set holds the
    predictions of all the models whose possibility is at least ``alpha``.

    Parameters
    ----------
    C : float, default=1.0
        The variance of the prior; positive and finite. The intervals take the prior
        at its word, so they miss the truth if ``C`` is far too small.
    alpha : float in (0, 1], default=0.15
        The level of the cut, not a penalty. 0.15 gives about a 95% interval for each
        log-odds, and 1 a single distribution. It can be changed without fitting again.
    method : {"gaussian", "profile"}, default="gaussian"
        ``"gaussian"`` cuts `posterior_`. ``"profile"`` cuts the exact posterior, which
        matters on small or separable data. It takes two classes only, keeps the
        training data in the model, and solves two optimisation problems for each row.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have a positive weight.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The most possible coefficients, laid out as ``LogisticRegression``'s.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The most possible intercepts.
    posterior_ : GaussianPossibility
        The Gaussian approximation of the posterior. For each class after the first,
        it covers the coefficients and then the intercept of that class's log-odds
        against the first: ``(n_classes - 1) * (n_features + 1)`` numbers.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    sklearn.linear_model.LogisticRegression : The same predictions, with no intervals.
    credal_sklearn.plot.PossibilityDisplay : Draws one row's cuts at every level.

    Notes
    -----
    With H the Hessian at the mode w, the Gaussian cut bounds a log-odds by
    ``x @ w ± sqrt(-2 log(alpha) * x @ inv(H) @ x)``. With more than two classes,
    these bounds give the dominance between classes exactly, and enclose the
    probabilities from outside.

    H is dense, so `fit` refuses more than 4,096 numbers in `posterior_`, and more than
    256 classes.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    >>> from credal_sklearn.linear_model import PossibilisticLogisticRegression
    >>> X, y = [[0], [1], [2], [3]] * 5, ["no", "no", "yes", "yes"] * 5
    >>> model = PossibilisticLogisticRegression().fit(X, y)
    >>> model.predict_interval([[1.6], [3]])[:, 1].round(2)
    array([[0.26, 0.81],
           [0.69, 0.99]])
    >>> model.predict_set([[1.6], [3]])
    array([[ True,  True],
           [False,  True]])
    """

    def __init__(
        self, C: float = 1.0, *, alpha: float = 0.15, method: str = "gaussian"
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.method = method

    @atomic_fit
    def fit(
        self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the posterior of the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts. Larger weights are more evidence, and give
            narrower intervals.

        Returns
        -------
        self
            The fitted model.
        """
        check_number(self.C, "C", "(0, inf)")
        check_number(self.alpha, "alpha", "(0, 1]")
        check_choice(self.method, "method", ["gaussian", "profile"])
        labels = check_target(self, y)
        X = validate_data(self, X, accept_sparse="csr", dtype=float)
        check_consistent_length(X, labels)
        weights = check_weights(sample_weight, len(labels))
        self._remember_rows(X, weights > 0)
        if not (kept := weights > 0).all():
            X, labels, weights = X[kept], labels[kept], weights[kept]
        self.classes_, encoded = np.unique(labels, return_inverse=True)
        self._check_size(len(self.classes_), X.shape[1])

        if max(X.max(), -X.min()) > _MAX_VALUE:
            raise ValueError(f"X has values beyond {_MAX_VALUE:g}. Scale the features.")
        self._origin = find_origin(X)
        objective = LogisticObjective(
            recenter(X, self._origin), encoded, weights, float(self.C)
        )
        self._mode, _, _, hessian = minimize(
            objective, np.zeros(objective.shape).ravel()
        )
        self._roots = pair_roots(hessian, objective.shape)
        self._objective = objective if self.method == "profile" else None

        theta, hessian = restore_origin(self._mode, hessian, self._origin)
        self.posterior_ = GaussianPossibility(theta.ravel(), hessian)
        if len(self.classes_) > 2:
            theta = np.vstack([np.zeros(theta.shape[1]), theta])
            theta -= theta.mean(axis=0)
        self.coef_, self.intercept_ = theta[:, :-1].copy(), theta[:, -1].copy()
        return self

    def decision_function(self, X: Data) -> Floats:
        """Predict the logits of the most possible model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log-odds of the second.
        """
        return self._map_chunks(lambda X: (self._logits(self._check(X)),), X)[0]

    def predict_logit_interval(self, X: Data) -> Floats:
        """Predict the least and the greatest log-odds between classes.

        Far from the data these intervals grow wide, even where both ends give a
        probability near 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_classes, n_classes, 2)
            The last axis holds the lower, then the upper bound. With two classes they
            bound `decision_function`; with more, ``[:, j, k]`` bounds
            ``log(p[j] / p[k])``.
        """
        return self._map_chunks(lambda X: (self._logit_interval(X),), X)[0]

    def _check_size(self, n_classes: int, n_features: int) -> None:
        if n_classes < 2:
            raise ValueError(
                "y must hold at least 2 classes of positive weight; got 1 class."
            )
        if n_classes > 2 and self.method == "profile":
            raise ValueError(
                "Only binary classification is supported with method='profile'; got "
                f"{n_classes} classes. Use method='gaussian'."
            )
        if n_classes > _MAX_CLASSES:
            raise ValueError(
                f"y must hold at most {_MAX_CLASSES} classes; got {n_classes}."
            )
        if (size := (n_classes - 1) * (n_features + 1)) > _MAX_COEFFICIENTS:
            raise ValueError(
                f"(n_classes - 1) * (n_features + 1) must be at most "
                f"{_MAX_COEFFICIENTS}, since the posterior takes its square in memory; "
                f"got {size}. Reduce the features first, for instance by TruncatedSVD."
            )

    def _check(self, X: Data) -> Data:
        return validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)

    def _logits(self, X: Data) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            logits = X @ self.coef_.T + self.intercept_
        if not np.abs(logits).max() < _MAX_VALUE:
            raise ValueError("X is so large that the logits overflow.")
        return logits.ravel() if len(self.classes_) == 2 else logits

    def _center(self, X: Data) -> Floats:
        logits = self._logits(self._check(X))
        if logits.ndim == 1:
            return BinaryLogOddsIntervals(logits, logits, logits).center
        return softmax(logits, axis=1)

    def _summarize_sets(self, X: Data) -> Arrays:
        """Give (logits, radii), or for two classes the (low, central, high) logit."""
        check_number(self.alpha, "alpha", "(0, 1]")
        X = self._check(X)
        logits, drop = self._logits(X), -np.log(self.alpha)
        X = recenter(X, self._origin)
        if self._objective is not None:
            below, above = _profile(
                self._objective, self._mode, self._roots[0], X, drop
            )
            return logits - below, logits, logits + above
        radii = np.sqrt(2 * drop * _variances(self._roots, X))
        if logits.ndim == 1:
            return logits - radii[:, 0], logits, logits + radii[:, 0]
        return logits, radii

    def _build_sets(self, *arrays: NDArray[Any]) -> CredalSet:
        binary = len(self.classes_) == 2
        return (BinaryLogOddsIntervals if binary else LogOddsIntervals)(*arrays)

    def _logit_interval(self, X: Data) -> Floats:
        if len(self.classes_) == 2:
            low, _, high = self._summarize_sets(X)
            return np.column_stack([low, high])
        logits, radii = self._summarize_sets(X)
        log_odds = logits[:, :, None] - logits[:, None, :]
        first, second = np.triu_indices(len(self.classes_), 1)
        reach = np.zeros_like(log_odds)
        reach[:, first, second] = reach[:, second, first] = radii
        return np.stack([log_odds - reach, log_odds + reach], axis=-1)

    def _row_bytes(self) -> int:
        return 8 * (self.n_features_in_ + 7 * len(self.classes_) ** 2)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.method != "profile"
        return tags


def _variances(roots: Floats, X: Data) -> Floats:
    """Compute the variance of each pair's log-odds, of shape (n_rows, n_pairs)."""
    variances = np.empty((len(roots), X.shape[0]))
    for root, out in zip(roots, variances, strict=True):
        for rows in blocks(X.shape[0], len(root)):
            whitened = X[rows] @ root[:-1]
            whitened += root[-1]
            out[rows] = dot(whitened, whitened)
    return variances.T


def _profile(
    objective: LogisticObjective, mode: Floats, root: Floats, X: Data, drop: float
) -> Floats:
    """Find how far the exact cut reaches below and above each logit: (2, n)."""
    reach = np.empty((2, X.shape[0]))
    for i, x in enumerate(X):
        row = np.append(x.toarray() if sparse.issparse(x) else x, 1)
        whitened = row @ root
        move = root @ whitened * np.sqrt(2 * drop) / np.linalg.norm(whitened)
        reach[:, i] = [
            profile_reach(objective, mode, sign * row, drop, sign * move)
            for sign in (-1, 1)
        ]
    return reach
