"""Ranking the classes that tie at a list's floor, as all without a forest's vote do.

A floor at such a probability rules next to nothing out. The tied classes are then
ranked by their affinity to the row's label: how much probability they get on other rows
with that label, and how often they are the truth there.

The affinities are learned only from rows whose true class lies above the floor. Where
those rows stand in the calibration does not depend on how ties are ranked, so the tied
rows are still exchangeable with a new one, and the proof holds.
"""

import numpy as np

from .._utils.typing import Floats
from ..predictions import Predictions
from ._calibration import Calibration

# Probabilities up to this multiple of a floor differ from it by rounding alone.
TIE = 1 + 1e-9
_MIN_TIED_SHARE = 0.2


def find_tie(predictions: Predictions, floors: Floats) -> float | None:
    """Find a floor that many of all the probabilities equal, rounded down a little."""
    proba = np.asarray(predictions.proba)
    for floor in np.unique(floors) if proba.shape[1] > 2 and proba.size else []:
        tie = float(floor) / TIE**0.5
        if np.mean((tie <= proba) & (proba <= tie * TIE)) >= _MIN_TIED_SHARE:
            return tie
    return None


def learn_affinity(rows: Calibration, floor: float) -> Floats:
    """Tabulate the affinity of each class (column) to each predicted label (row)."""
    proba, n_classes = np.asarray(rows.predictions.proba), len(rows.predictions.classes)
    own = proba[np.arange(len(rows)), rows.truth]
    above = np.flatnonzero((own > floor * TIE) & (rows.truth >= 0))
    labels, totals = rows.predictions.columns[above], np.zeros((n_classes, n_classes))
    np.add.at(totals, labels, np.maximum(proba[above] - floor, 0))
    np.add.at(totals, (labels, rows.truth[above]), 1)
    common = totals.sum(axis=0) + np.linspace(1, 0.5, n_classes)
    # Classes that never met are ranked by the neighbours that they share, then by how
    # common they are, and then by position.
    direct = _shares_of_others(totals + totals.T + 1e-3 * common / common.sum())
    return _shares_of_others(direct + direct @ direct) + np.eye(n_classes)


def _shares_of_others(table: Floats) -> Floats:
    others = table * (1 - np.eye(len(table)))
    return others / others.sum(axis=1, keepdims=True)
