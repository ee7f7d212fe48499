"""Checking intervals on a user's own table."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._rows.frozen import frozen_parts
from .._rows.groups import Grouping, find_groups, warn_of_guesses
from .._utils.crossfit import Sample, Splits, inner_fit, make_splits
from .._utils.messages import quote
from .._utils.rows import progress
from .._utils.typing import Data, Estimator, Floats, Ints, Labels, Seed
from ..ensemble._any_model.tree_input import TreeInput
from ._out_of_fold import fit_clone, make_sample, predict_bounds
from ._report import Columns, IntervalCheck
from ._teachers import TEACHERS, as_dense, draw_labels

_MIN_ROWS = 100
# With two teachers, these make 15 fits.
_N_FOLDS, _N_DRAWS, _N_CURVE_FOLDS = 5, 3, 2
_SHARES = (0.25, 0.5)
_MAX_BINS, _MIN_BIN_ROWS = 10, 30
# For 99%, so that ten bins together rarely raise a false alarm.
_NORMAL_QUANTILE = 2.576


def check_intervals(
    estimator: Estimator,
    X: Data,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> IntervalCheck:
    """Test a classifier's intervals on your own table.

    Real labels do not show a row's true probability, so this answers three questions.

    1. How often would the intervals hold, on a table like this one? Two unlike teachers
       are fitted to the rows. Labels are drawn from their probabilities, the estimator
       is fitted on those, and its intervals are compared with the teacher's
       probabilities on held-out rows. This is a simulation, which cannot see a pattern
       that neither teacher learns.
    2. Do the real labels contradict them? Out-of-fold intervals are set beside the
       observed rates, and their sampling error.
    3. What would more rows buy? The estimator is also fitted on a quarter and on half
       of its rows.

    It takes 15 fits of the estimator, each on at most four fifths of the rows.

    Parameters
    ----------
    estimator : estimator
        A classifier with ``predict_interval``, alone or in a Pipeline or search. It may
        hold a frozen model, as `CredalClassifierCV` can, but not be frozen itself.
    X : array-like
        Whatever the classifier takes; at least 100 rows.
    y : array-like of shape (n_rows,)
        The labels.
    groups : array-like of shape (n_rows,), default=None
        The patient, site or the like of each row, if the model is for new ones. Whole
        groups are held out, and drawn labels agree within them as the real ones do. As
        in scikit-learn, the estimator gets them only through ``params``. None has the
        check look for copies and a slow series.
    params : dict, default=None
        Passed to the estimator's ``fit``, such as ``{"groups": groups}``. Weights are
        refused, since the check counts each row once.
    n_jobs : int, default=None
        The number of fits to work on at once.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the simulation, and each part that has no seed of its own.
    verbose : int, default=0
        If positive, show a progress bar. It needs the ``plot`` extra.

    Returns
    -------
    IntervalCheck
        The answers, to print or to plot.

    See Also
    --------
    cross_val_interval : Each row's out-of-fold intervals.
    credal_sklearn.CredalClassifierCV : Intervals around any classifier.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from credal_sklearn import CredalRandomForestClassifier
    >>> from credal_sklearn.model_selection import check_intervals
    >>> X, y = make_moons(200, noise=0.4, random_state=0)
    >>> too_narrow = CredalRandomForestClassifier(10, alpha=0.95)
    >>> check_intervals(too_narrow, X, y, random_state=0).passed
    False
    """
    # One number seeds everything, so that no result depends on the jobs.
    seed = check_random_state(random_state).randint(2**31 - 100)
    sample = make_sample(X, y, params, seed)
    _check_arguments(estimator, sample)
    classes, truth = np.unique(sample.y, return_inverse=True)
    grouping = find_groups(sample.X, sample.y, groups)
    warn_of_guesses(grouping)
    codes, folds = grouping.codes, _make_folds(truth, grouping, seed)
    is_grouped = grouping.source in ("given", "series") and codes.max() + 1 < len(codes)
    rng = np.random.default_rng(seed)
    smaller = [
        (_subsample(train, share, truth, codes, rng), test)
        for share in _SHARES
        for train, test in folds[:_N_CURVE_FOLDS]
    ]

    def run(fits: list[tuple[Labels, Ints, Ints]], title: str) -> list[Any]:
        results = Parallel(n_jobs, return_as="generator")(
            delayed(_fit_and_predict)(estimator, replace(sample, y=y), classes, *split)
            for y, *split in fits
        )
        return list(progress(results, len(fits), verbose, title))

    # The first fit shows a mistake at once, and which columns the teachers may use.
    with inner_fit():
        model = fit_clone(estimator, sample.take(folds[0][0]))
    real = [predict_bounds(classes, model, sample.take(folds[0][1]))]
    table = _teachers_table(model, sample.X, seed)
    real += run([(sample.y, *split) for split in folds[1:] + smaller], "Real labels")

    teachers = progress(TEACHERS.values(), len(TEACHERS), verbose, "Teachers")
    taught = [teach(table, truth, folds[0], seed) for teach in teachers]
    draws = [
        (proba, folds[turn % _N_FOLDS])
        for turn, proba in enumerate(p for p in taught for _ in range(_N_DRAWS))
    ]
    drawn = run(
        [(classes[draw_labels(p, truth, codes, rng)], *split) for p, split in draws],
        "Drawn labels",
    )

    held_out = np.concatenate([test for _, test in folds])
    is_binary = len(classes) == 2
    return IntervalCheck(
        held_by_teacher=_count_held(drawn, [p[test] for p, (_, test) in draws]),
        observed=_observe(
            np.concatenate(real[:_N_FOLDS]), truth[held_out], codes[held_out]
        ),
        learning_curve=_trace_curve(
            real[_N_FOLDS:] + real[:_N_CURVE_FOLDS],
            smaller + folds[:_N_CURVE_FOLDS],
            truth,
        ),
        subject=f"class {quote(classes[1])}" if is_binary else "the predicted class",
        n_groups=grouping.n_groups if is_grouped else None,
        has_frozen_model=next(frozen_parts(model, sample.X), None) is not None,
    )


def _check_arguments(estimator: Estimator, sample: Sample) -> None:
    if isinstance(estimator, FrozenEstimator):
        raise ValueError(
            "check_intervals fits the estimator on drawn labels, so it cannot be "
            "frozen. For a trained model, check "
            "CredalClassifierCV(FrozenEstimator(model)) on rows that it has not seen."
        )
    if any(name.endswith("sample_weight") for name in sample.metadata.estimator):
        raise ValueError(
            "check_intervals counts each row once, so params may hold no "
            "sample_weight. Expand a table of counts into its rows."
        )
    n_rows, n_classes = len(sample.y), len(np.unique(sample.y))
    if n_rows < _MIN_ROWS or n_classes < 2:
        raise ValueError(
            f"check_intervals needs at least {_MIN_ROWS} rows and 2 classes; got "
            f"{n_rows} and {n_classes}."
        )


def _make_folds(truth: Ints, grouping: Grouping, seed: int) -> Splits:
    """Keep groups whole. Those of one label each, such as copies, are stratified."""
    codes, first = grouping.codes, np.unique(grouping.codes, return_index=True)[1]
    if (truth == truth[first][codes]).all() and len(first) >= _MIN_ROWS:
        folds = [
            (
                np.flatnonzero(np.isin(codes, train)),
                np.flatnonzero(np.isin(codes, test)),
            )
            for train, test in make_splits(_N_FOLDS, None, truth[first], {}, seed)
        ]
    else:
        folds = make_splits(_N_FOLDS, None, truth, {"groups": codes}, seed)
    if len(folds) < _N_FOLDS:
        raise ValueError(
            f"check_intervals needs at least {_N_FOLDS} groups; got {len(folds)}."
        )
    return folds


def _fit_and_predict(
    estimator: Estimator, sample: Sample, classes: Labels, train: Ints, test: Ints
) -> Floats:
    with inner_fit():
        model = fit_clone(estimator, sample.take(train))
    return predict_bounds(classes, model, sample.take(test))


def _teachers_table(model: Estimator, X: Data, seed: int) -> Floats:
    table = TreeInput().fit(model, X).transform(model, X)
    if table is None:
        raise ValueError(
            "check_intervals found no numbers, categories or text in X for its "
            "teachers to learn from. Turn X into a table first."
        )
    return as_dense(table, seed)


def _subsample(
    rows: Ints, share: float, truth: Ints, groups: Ints, rng: np.random.Generator
) -> Ints:
    """Take a share of the rows' groups, evenly from each class of their first rows."""
    units, first = np.unique(groups[rows], return_index=True)
    order = np.lexsort([rng.random(len(units)), truth[rows[first]]])
    return rows[np.isin(groups[rows], units[order[:: round(1 / share)]])]


def _of_predicted_class(bounds: Floats) -> tuple[Ints, Ints]:
    return np.arange(len(bounds)), bounds[..., 2].argmax(axis=1)


def _count_held(predicted: list[Floats], taught: list[Floats]) -> Columns:
    """Compare each fit's intervals with its teacher's probabilities."""
    figures = []
    for bounds, proba in zip(predicted, taught, strict=True):
        cells = _of_predicted_class(bounds)
        (lower, upper, _), true = bounds[cells].T, proba[cells]
        figures.append(np.mean([(lower <= true) & (true <= upper), upper - lower], 1))
    held, width = np.reshape(figures, (len(TEACHERS), _N_DRAWS, 2)).mean(axis=1).T
    return {"teacher": np.array([*TEACHERS]), "held": held, "width": width}


def _observe(bounds: Floats, truth: Ints, groups: Ints) -> Columns:
    """Set the rates of the real labels beside the intervals, in bins of probability."""
    rows, columns = _of_predicted_class(bounds)
    columns = np.ones_like(columns) if bounds.shape[1] == 2 else columns
    lower, upper, proba = bounds[rows, columns].T
    hits = (truth == columns).astype(float)
    n_bins = min(_MAX_BINS, len(rows) // _MIN_BIN_ROWS)
    # Equal probabilities share a bin, or their order would sort the labels.
    edges = np.quantile(proba, np.arange(1, n_bins) / n_bins)
    _, bins, sizes = np.unique(
        edges.searchsorted(proba), return_inverse=True, return_counts=True
    )
    means = [
        np.bincount(bins, values) / sizes for values in (proba, lower, upper, hits)
    ]
    ranges = [
        _rate_range(hits[bins == k], groups[bins == k]) for k in range(len(sizes))
    ]
    least, most = np.transpose(ranges)
    return {
        "n_rows": sizes,
        **dict(zip(["probability", "lower", "upper", "rate"], means, strict=True)),
        "rate_lower": least,
        "rate_upper": most,
        "contradicted": (most < means[1]) | (least > means[2]),
    }


def _rate_range(hits: Floats, groups: Ints) -> tuple[float, float]:
    """Compute Wilson's interval, from as many rows as the groups are worth."""
    rate, sizes = hits.mean(), np.bincount(groups)
    sums = np.bincount(groups, hits - rate)
    if 0 < rate < 1:
        design_effect = max(sums @ sums / (len(hits) * rate * (1 - rate)), 1)
    else:  # All agree, perhaps only because each group does.
        design_effect = sizes @ sizes / len(hits)
    pull = _NORMAL_QUANTILE**2 * design_effect / len(hits)
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    least, most = (rate + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return float(np.clip(least, 0, rate)), float(np.clip(most, rate, 1))


def _trace_curve(predicted: list[Floats], splits: Splits, truth: Ints) -> Columns:
    """Average over the folds of each share of the training rows."""
    figures = []
    for bounds, (train, test) in zip(predicted, splits, strict=True):
        lower, upper, _ = bounds[_of_predicted_class(bounds)].T
        # A class that few training rows lack would otherwise cost infinitely much.
        own = bounds[np.arange(len(test)), truth[test], 2].clip(min=1e-6)
        figures.append([len(train), np.mean(upper - lower), -np.log(own).mean()])
    n_rows, width, loss = np.reshape(figures, (-1, _N_CURVE_FOLDS, 3)).mean(axis=1).T
    return {
        "share": np.array([*_SHARES, 1.0]),
        "n_rows": n_rows.round().astype(int),
        "width": width,
        "log_loss": loss,
    }
