"""From the distance to the leaves' boxes to a share of ignorance."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._crossfit import Sample, cross_fit, fit_classifier
from .._inputs.rows import take_rows
from .._meta.metadata import Metadata
from .._meta.splits import Splits, stratified_folds
from .._meta.wrappers import thaw
from .._typing import Bools, Data, Estimator, Floats, Ints, Labels
from .box_table import Boxes
from .boxes import (
    box_distances,
    column_distances,
    fit_boxes,
    numeric_columns,
    numeric_values,
)
from .draws import count_draws, has_out_of_bag_rows
from .walk import find_all_leaves, read_trees


def box_training_rows(
    ensemble: Estimator, X: Data, used: Bools, is_frozen: bool
) -> tuple[Boxes, Ints, Ints]:
    """Box the leaves; also return the rows' leaves, and the trees' draws."""
    leaves = find_all_leaves(ensemble, X)
    draws = count_draws(ensemble, leaves)
    if draws is None and not is_frozen:
        # These are the training rows, but a sampler or a target encoder gave the trees
        # another form of them, or the ensemble keeps no draws. All count in each tree.
        draws = np.ones(leaves.shape, dtype=np.int32)
    if draws is None:
        raise ValueError(
            "Novelty is the distance to the training rows, but the rows given to fit "
            "are not those that the trees were grown on. For a frozen ensemble, fit "
            "the novelty first, on all its training rows in their order and with no "
            "cv. Freeze the result, and then calibrate on other rows."
        )
    in_bag = (draws > 0) & used[:, None]
    values = numeric_values(ensemble, X)
    trees = read_trees(ensemble)
    boxes = fit_boxes(values, leaves, in_bag, trees.n_leaves, trees.n_classes)
    return boxes, leaves, draws


def novelty_of(ensemble: Estimator, boxes: Boxes, X: Data, leaves: Ints) -> Floats:
    """The mean over trees of each row's distance to its leaf's box."""
    distances = box_distances(boxes, numeric_values(ensemble, X), leaves)
    return distances.mean(axis=1, dtype=float)


def novelty_by_column(
    ensemble: Estimator, boxes: Boxes, X: Data, leaves: Ints
) -> tuple[Ints, Any, Floats]:
    """Split `novelty_of` among the d columns of X that count; for a few rows.

    Returns their places in X; their (n, d) parts, which add up to the novelty, as a CSR
    array if the boxes are sparse; and their (2, d) least and greatest training values.
    """
    parts = column_distances(boxes, numeric_values(ensemble, X), leaves)
    return numeric_columns(ensemble), parts, boxes["span"]


def learn_novelty(
    model: Estimator,
    X: Data,
    y: Labels,
    used: Bools,
    share: float,
    splits: Splits | None = None,
) -> tuple[Boxes, float, float]:
    """The boxes, the novelty that ``share`` of new rows exceed, and a scale past it.

    ``splits`` of the used rows, if given, say which rows are new to which.
    """
    ensemble, is_frozen = thaw(model), isinstance(model, FrozenEstimator)
    boxes, leaves, draws = box_training_rows(ensemble, X, used, is_frozen)
    in_bag = (draws > 0) & used[:, None]
    n_trees = (~in_bag).sum(axis=1)
    rows = used & (n_trees > 0)
    if (
        splits is None
        and ensemble.bootstrap
        and rows.any()
        and has_out_of_bag_rows(draws)
    ):
        distances = box_distances(boxes, numeric_values(ensemble, X), leaves)
        distances[in_bag] = 0
        usual = distances.sum(axis=1, dtype=float)[rows] / n_trees[rows]
    else:
        usual = _out_of_fold_novelty(ensemble, take_rows(X, used), y[used], splits)
    # With Weibull's positions, a new row exceeds a quantile as often as it should.
    median, threshold = np.quantile(usual, [0.5, 1 - share], method="weibull")
    return boxes, float(threshold), float(max((threshold - median) / 2, 1e-9))


def _out_of_fold_novelty(
    ensemble: Estimator, X: Data, y: Labels, splits: Splits | None
) -> Floats:
    def fit(train: Sample) -> tuple[Estimator, Boxes]:
        model, used = fit_classifier(ensemble, train), np.ones(len(train.y), bool)
        return model, box_training_rows(model, train.X, used, False)[0]

    def predict(fitted: tuple[Estimator, Boxes], test: Sample) -> Floats:
        return novelty_of(*fitted, test.X, find_all_leaves(fitted[0], test.X))

    sample = Sample(X, y, Metadata(len(y)), seed=None)
    folds = cross_fit(
        fit, predict, sample, splits or stratified_folds(y, 5, random_state=0)
    )
    return np.concatenate([fold.output for fold in folds])


def ignorance(novelty: Floats, threshold: float, scale: float) -> Floats:
    """The share ε of the simplex to mix in: 0 up to the threshold, then toward 1."""
    share = -np.expm1(-np.maximum(novelty - threshold, 0) / scale)
    # What is left of the trees' opinion still picks the label.
    return np.minimum(share, 1 - 1e-9)
