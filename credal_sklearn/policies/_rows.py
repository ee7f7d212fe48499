"""The rows that calibrate a policy, and their cells: one a segment and class."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.segments import group_segments
from .._utils.splits import code_groups
from .._utils.text import quote
from .._utils.typing import Floats, Ints, Labels
from .._utils.validation import as_labels, check_weights, encode_labels
from ..predictions import Predictions


class Cell(NamedTuple):
    """The rows of one segment, or of one class in it."""

    segment: int
    column: int  # 0 where the classes are not told apart
    rows: Ints | slice
    size: int
    where: str  # " in segment 'north'", or nothing


@dataclass(frozen=True)
class Calibration:
    """Labelled predictions for rows that the model has not seen."""

    predictions: Predictions
    y: Labels
    truth: Ints  # the columns of y; -1 for a label that the model does not know
    weights: Floats
    segments: Ints  # places in ``segment_names``; 0 if there are none
    segment_names: list[Any] | None
    given_per_row: float  # the rows that fit received, for each one of these
    by_group: bool = False  # whether each row stands for a group

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_segments(self) -> int:
        return len(self.segment_names or [None])

    def take(self, rows: Ints, given_per_row: float) -> "Calibration":
        """Some of the rows, among the same segments."""
        names = "predictions", "y", "truth", "weights", "segments"
        fields = {name: getattr(self, name)[rows] for name in names}
        return replace(self, given_per_row=given_per_row, **fields)

    def cells(self, columns: Ints | None = None) -> list[Cell]:
        """Every segment or, given each row's class, every class in every segment."""
        width = 1 if columns is None else len(self.predictions.classes)
        n_cells, names = self.n_segments * width, self.segment_names
        places = [""] if names is None else [f" in segment {quote(n)}" for n in names]
        if n_cells == 1 and columns is None:
            return [Cell(0, 0, slice(None), len(self), places[0])]
        codes = self.segments
        if columns is not None:
            codes = np.where(columns < 0, n_cells, codes * width + columns)
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(n_cells)), kind="stable")
        ends = np.bincount(codes, minlength=n_cells)[:n_cells].cumsum()
        return [
            Cell(code // width, code % width, rows, len(rows), places[code // width])
            for code, rows in enumerate(np.split(order, ends)[:n_cells])
        ]


def read_rows(
    predictions: Predictions,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    n_given: int | None,
) -> Calibration:
    """Check the arguments of ``fit``, and keep one row of each of the ``groups``."""
    labels = as_labels(y)
    if len(labels) != len(predictions) or not len(labels):
        raise ValueError(
            "Found empty input or inconsistent numbers of samples: predictions has "
            f"{len(predictions)} rows, and y has {len(labels)}."
        )
    names, segments = None, np.zeros(len(labels), dtype=np.intp)
    if predictions.segments is not None:
        names, segments = group_segments(predictions.segments)
    n_given = n_given or len(labels)
    rows = Calibration(
        predictions,
        labels,
        encode_labels(labels, predictions.classes),
        check_weights(sample_weight, len(labels)),
        segments,
        names,
        n_given / len(labels),
        groups is not None,
    )
    if groups is None:
        return rows
    order = shuffled(len(labels))
    first = np.unique(code_groups(groups, len(labels))[order], return_index=True)[1]
    return rows.take(np.sort(order[first]), n_given / len(first))


def shuffled(n_rows: int) -> Ints:
    """An order that is the same in every fit, and owes nothing to the data."""
    return np.random.default_rng(n_rows).permutation(n_rows)
