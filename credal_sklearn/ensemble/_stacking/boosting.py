"""A stack's gradient boosting, which grows with the data.

A column of many categories is shown to the boosting by its class frequencies, in which
all other columns' effects are noise. The residuals have less of that.
"""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import TargetEncoder

from ..._utils.crossfit import Sample, cross_fit, stratified_folds
from ..._utils.metadata import Metadata
from ..._utils.typing import Bools, Estimator, Floats, Ints, Labels, Seed
from ..._utils.validation import check_weights

# A column of more categories is shown to the boosting by its class frequencies alone.
_MAX_NATIVE_LEVELS = 32
_MIN_ROWS_TO_STOP_EARLY = 5000
# scikit-learn finds the bins on a draw of at most so many rows, and fails on a column
# with no value there. One that is expected so often is missed once in 500 million.
_N_BINNED, _MIN_EXPECTED = 200_000, 20

_PENALTIES = (np.inf, 100.0, 30.0, 10.0, 3.0, 1.0)
_N_PASSES = 2


def choose_styles(n_rows: int, n_classes: int) -> dict[str, str]:
    """Name the boosted members, with their styles, that so many rows can support."""
    # Each class has trees of its own, which takes many rows of each to pay.
    if n_rows < max(100, 400 * (n_classes - 5)):
        return {}
    if n_rows < _MIN_ROWS_TO_STOP_EARLY * _trees_a_round(n_classes):
        return {"boosting": "quick"}
    return {"boosting": "deep", "shallow_boosting": "shallow"}


class Boosting(ClassifierMixin, BaseEstimator):
    """Gradient boosting on a table whose last ``n_codes`` columns are categories."""

    def __init__(
        self, n_codes: int = 0, style: str = "quick", *, random_state: Seed = None
    ) -> None:
        self.n_codes = n_codes
        self.style = style
        self.random_state = random_state

    def fit(self, X: Floats, y: Labels, sample_weight: Floats | None = None) -> Self:
        self.classes_, truth = np.unique(y, return_inverse=True)
        weights = check_weights(sample_weight, len(y))
        weights = weights / weights.mean()
        stop_early = len(y) >= _MIN_ROWS_TO_STOP_EARLY
        train: Any = slice(None)
        if stop_early:  # Its own split refuses a class of one row.
            train, test = stratified_folds(truth, 12, self.random_state)[0]
        is_code = np.arange(X.shape[1]) >= X.shape[1] - self.n_codes
        has_many = is_code & (X >= _MAX_NATIVE_LEVELS).any(axis=0)
        can_bin = _can_bin(~np.isnan(X)[train], weights[train])
        self.kept_ = np.flatnonzero(~has_many & can_bin)
        self.encoded_ = np.flatnonzero(has_many)
        table = _join(X[:, self.kept_], self._fit_encoder(X, truth))
        categorical = np.zeros(table.shape[1], dtype=bool)
        categorical[: len(self.kept_)] = is_code[self.kept_]

        self.estimator_ = HistGradientBoostingClassifier(
            **_settings(self.style, len(y), len(self.classes_)),
            categorical_features=categorical if categorical.any() else None,
            early_stopping=stop_early,
            random_state=self.random_state,
        )
        rows, params = table[train], {}
        if stop_early:
            params = {"X_val": table[test], "y_val": truth[test]}
        if np.ptp(weights):
            rows = _coarsen(rows, self.estimator_.max_bins)
            params["sample_weight"] = weights[train]
            if stop_early:
                params["sample_weight_val"] = weights[test]
        self.estimator_.fit(rows, truth[train], **params)
        self.offsets_ = []
        if stop_early and self.encoded_.size:
            many, proba = X[:, self.encoded_], self.estimator_.predict_proba(table)
            self.offsets_ = fit_offsets(proba, many, truth, weights, train, test)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        many = X[:, self.encoded_]
        frequencies = self.encoder_.transform(many) if many.size else many
        proba = self.estimator_.predict_proba(_join(X[:, self.kept_], frequencies))
        return add_offsets(proba, many, self.offsets_) if self.offsets_ else proba

    def _fit_encoder(self, X: Floats, truth: Ints) -> Floats:
        """Encode categories by their class frequencies, each row's from other rows."""
        if not self.encoded_.size:
            return np.empty((len(X), 0), dtype=X.dtype)

        def fit(sample: Sample) -> Estimator:
            encoder = TargetEncoder(smooth=10.0).set_output(transform="default")
            return encoder.fit(sample.X, sample.y)

        sample = Sample(X[:, self.encoded_], truth, Metadata(len(X)), seed=None)
        self.encoder_ = fit(sample)
        frequencies = self.encoder_.transform(sample.X)
        # Unlike the encoder's own folds, these leave every class in every fit.
        splits = stratified_folds(truth, 5, self.random_state)
        for fold in cross_fit(fit, lambda e, s: e.transform(s.X), sample, splits):
            frequencies[fold.rows] = fold.output
        return frequencies


def _can_bin(is_filled: Bools, weights: Floats) -> Bools:
    """Tell if each column is sure to have a value among the rows that are binned."""
    if len(weights) <= _N_BINNED:
        return np.count_nonzero(is_filled, axis=0) > 0
    shares = np.array([weights[rows].sum() for rows in is_filled.T]) / weights.sum()
    return shares * _N_BINNED >= _MIN_EXPECTED


def _coarsen(table: Floats, n_bins: int) -> Floats:
    """Round each value to the nearest of its column's ``n_bins`` quantiles.

    scikit-learn then cuts halfway between them, where it would otherwise sort the
    column again for each weighted quantile.
    """
    table = table.copy()
    for column in table.T:
        values = column[filled := ~np.isnan(column)]
        if len(np.unique(values)) > n_bins:
            levels = (np.arange(n_bins) + 0.5) / n_bins
            grid = np.unique(np.quantile(values, levels, method="nearest"))
            column[filled] = grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, values)]
    return table


def _join(kept: Floats, frequencies: Floats) -> Floats:
    """Side by side, or else one constant column, which gives the classes' shares."""
    table = np.hstack([kept, frequencies])
    return table if table.size else np.zeros((len(table), 1))


def _trees_a_round(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def _schedule(n_rows: int, n_classes: int) -> tuple[int, float]:
    """Choose the most rounds of boosting, and their step: a tree for every 12 rows."""
    n_rounds = int(
        np.clip(max(60, n_rows // 12) // _trees_a_round(n_classes), 25, 1000)
    )
    return n_rounds, max(0.06, 1.2 / n_rounds**0.5)


def _settings(style: str, n_rows: int, n_classes: int) -> dict[str, Any]:
    n_rounds, learning_rate = _schedule(n_rows, n_classes)
    quick = {
        "learning_rate": learning_rate,
        "max_iter": n_rounds,
        "max_leaf_nodes": int(np.clip(np.sqrt(n_rows) / 4.5, 8, 31)),
        "min_samples_leaf": 10,
        "l2_regularization": 1.0,
        "max_features": 0.3,
        "max_bins": 255 if n_rows >= _MIN_ROWS_TO_STOP_EARLY else 63,
        "n_iter_no_change": 20,
    }
    deep = quick | {
        "learning_rate": 0.1,
        "l2_regularization": 10.0,
        "max_features": 0.6,
    }
    # Many small trees learn a sum of simple effects with less noise than deep ones do.
    shallow = deep | {
        "learning_rate": 0.2,
        "max_iter": 2 * n_rounds,
        "max_depth": 3,
        "max_features": 0.5,
        "n_iter_no_change": 100,
    }
    return {"quick": quick, "deep": deep, "shallow": shallow}[style]


def fit_offsets(
    proba: Floats, codes: Floats, truth: Ints, weights: Floats, train: Ints, test: Ints
) -> list[Floats]:
    """Fit what each category of each column of codes adds to the (n, K) logits.

    They take penalised Newton steps on ``train``, and ``test`` chooses the penalty. A
    last row of zeros stands for unseen categories.
    """
    n_classes = proba.shape[1]
    tables: dict[int, Floats] = {}
    for j, column in [*enumerate(codes.T)] * _N_PASSES:
        rows = train[~np.isnan(column[train])]
        fitted, levels = proba[rows], column[rows].astype(int)
        slopes, curvatures = np.zeros((2, levels.max(initial=0) + 2, n_classes))
        residuals = (truth[rows, None] == np.arange(n_classes)) - fitted
        np.add.at(slopes, levels, weights[rows, None] * residuals)
        np.add.at(curvatures, levels, weights[rows, None] * fitted * (1 - fitted))
        steps = [(1 - 1 / n_classes) * slopes / (curvatures + p) for p in _PENALTIES]
        tried = (add_offsets(proba[test], column[test, None], [s]) for s in steps)
        fits = [weights[test] @ _log(p[np.arange(len(p)), truth[test]]) for p in tried]
        best = steps[np.argmax(fits)]
        tables[j] = tables.get(j, 0) + best
        proba = add_offsets(proba, column[:, None], [best])
    return list(tables.values())


def add_offsets(proba: Floats, codes: Floats, tables: list[Floats]) -> Floats:
    """Correct the probabilities by the offsets of each row's categories."""
    logits = _log(proba)
    for column, table in zip(codes.T, tables, strict=True):
        logits += table[np.fmin(column, len(table) - 1).astype(int)]
    return np.exp(log_softmax(logits, axis=1))


def _log(proba: Floats) -> Floats:
    return np.log(np.maximum(proba, 1e-300))
