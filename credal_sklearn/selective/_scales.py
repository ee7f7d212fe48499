"""Carrying the folds' scores over to the scale of the model that is fitted on all rows.

A model that tunes itself, as a calibrated forest or a parameter search does, may score
on a different scale each time that it is fitted. A threshold from the folds then means
something else to the final model, whose own scale no held-out row can show.

So a fold's model and the final one also score the same *probes*: the fold's training
rows with their columns shuffled. A held-out score is replaced by the final model's
score of the same rank among the probes. Probes made from held-out rows too would be
easier for the final model, which has seen their values.
"""

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from .._utils.crossfit import Sample
from .._utils.frames import is_frame
from .._utils.rows import take_rows
from .._utils.typing import Data, Estimator, Floats, Ints
from ..predictions import Predictions
from ..predictions._batch import unwrap_classifier
from ..predictions._details import describe_rows, score_name
from ..scorers._uncertainty import scores_batches

# Few probes would add noise to every threshold, so a short table's rows are used again.
_MAX_PROBES, _MAX_USES = 2000, 4
_LEVELS = np.linspace(0.01, 0.99, 50)


def score_probes(
    model: Estimator, scorer: Estimator, sample: Sample
) -> Predictions | None:
    """Predict rows made by shuffling the sample's columns within each class.

    That is done after a Pipeline's transformers, which may rely on real rows. There are
    no probes if the last step takes no table, or the scorer does not work on that step.
    """
    if not scores_batches(scorer):
        return None
    n_rows = len(sample.y)
    rows = (
        np.random.default_rng(0).permutation(_MAX_USES * n_rows)[:_MAX_PROBES] % n_rows
    )
    step, table = unwrap_classifier(model, take_rows(sample.X, rows))
    is_table = np.ndim(take_rows(table, slice(1))) == 2
    if not is_table or get_tags(step).input_tags.pairwise:
        return None
    probes = _shuffle_columns(table, np.unique(sample.y[rows], return_inverse=True)[1])
    return describe_rows(step, probes, scorer._checked_scores, score_name(scorer))[0]


def _shuffle_columns(table: Data, truth: Ints) -> Data:
    """Move each column's values among the rows of a class, alike in every call."""
    order, sizes = np.argsort(truth, kind="stable"), np.bincount(truth)
    starts, places = (sizes.cumsum() - sizes)[truth], np.argsort(order)
    n_rows, n_columns = np.shape(table)
    shifts = np.random.default_rng(0).integers(n_rows, size=(n_columns,))

    def move(rows: Ints, columns: Ints | int) -> Ints:
        """Go round each row's class, by a number of places that differs by column."""
        first = starts[rows]
        return order[first + (places[rows] + shifts[columns]) % sizes[truth[rows]]]

    rows = np.arange(n_rows)
    if sparse.issparse(table):
        cells = table.tocoo(copy=True)
        cells.row = move(cells.row, cells.col).astype(cells.row.dtype)
        return cells.asformat(table.format)
    if is_frame(table):
        columns = nw.from_native(table, eager_only=True).iter_columns()
        moved = [
            nw.maybe_reset_index(column[move(rows, j)]).to_frame()
            for j, column in enumerate(columns)
        ]
        return nw.concat(moved, how="horizontal").to_native()
    table = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    return np.take_along_axis(table, move(rows[:, None], np.arange(n_columns)), axis=0)


def carry_over(
    folds: list[Predictions], probes: list[Predictions], final: list[Predictions]
) -> list[Predictions]:
    """Give each fold's predictions the scale of the final model.

    ``probes`` has each fold's as its own model scored them, and ``final`` as the final
    one did. All have the same classes. Labels stay, and the order within a fold.
    """

    def as_columns(found: Predictions) -> Floats:
        return np.column_stack([found.uncertainty, np.asarray(found.proba)])

    held_out, own, wanted = ([*map(as_columns, f)] for f in (folds, probes, final))
    everything = np.vstack([*held_out, *own, *wanted])
    is_finite = np.isfinite(everything)
    ends = (
        everything.min(axis=0, where=is_finite, initial=np.inf),
        everything.max(axis=0, where=is_finite, initial=-np.inf),
    )
    carried = []
    for found, values, sources, targets in zip(
        folds, held_out, map(_quantiles, own), map(_quantiles, wanted), strict=True
    ):
        arguments = zip(values.T, sources.T, targets.T, *ends, strict=True)
        uncertainty, *columns = (_match_quantiles(*column) for column in arguments)
        proba = np.column_stack(columns)
        totals = proba.sum(axis=1, keepdims=True)
        proba = np.divide(proba, totals, out=values[:, 1:], where=totals > 0)
        carried.append(found._replace(uncertainty=uncertainty, proba=proba))
    return carried


def _quantiles(values: Floats) -> Floats:
    return np.quantile(values, _LEVELS, axis=0, method="nearest")


def _match_quantiles(
    values: Floats, sources: Floats, targets: Floats, low: float, high: float
) -> Floats:
    """Map one model's quantiles to another's. The ends, such as 0 and 1, stay."""
    is_inside = (low < sources) & (sources < high) & np.isfinite(targets)
    if (sources == targets).all() or not is_inside.any():
        return values
    knots, first, n_tied = np.unique(
        sources[is_inside], return_index=True, return_counts=True
    )
    images = targets[is_inside][first + n_tied // 2]
    mapped = np.interp(values, np.r_[low, knots, high], np.r_[low, images, high])
    return np.where(np.isfinite(values), mapped, values)
