"""Ranking the classes that tie at a list's floor, as all without a forest's vote do.

If the floor is the least probability that occurs, it rules nothing out. The tied
classes are then ranked by their affinity to the row's label: how much probability they
get on other rows with that label, and how often they are the truth there.

The affinities are learned only from rows whose true class lies above the floor. Where
those rows stand in the calibration does not depend on how ties are ranked, so the tied
rows are still exchangeable with a new one, and the proof holds.
"""

import numpy as np

from .._utils.typing import Floats
from ._calibration import Calibration


def learn_affinity(rows: Calibration, floor: float) -> Floats:
    """Tabulate the affinity of each class (column) to each predicted label (row)."""
    proba, n_classes = np.asarray(rows.predictions.proba), len(rows.predictions.classes)
    own = proba[np.arange(len(rows)), rows.truth]
    above = np.flatnonzero((own > floor) & (rows.truth >= 0))
    labels, totals = rows.predictions.columns[above], np.zeros((n_classes, n_classes))
    np.add.at(totals, labels, proba[above])
    np.add.at(totals, (labels, rows.truth[above]), 1)
    # Classes that never met are ranked by how common they are, and then by position.
    common = totals.sum(axis=0) + np.linspace(1, 0.5, n_classes)
    totals += totals.T + common / common.sum()
    np.fill_diagonal(totals, 0)
    # The label has all the affinity to itself, and the other classes share as much.
    return totals / totals.sum(axis=1, keepdims=True) + np.eye(n_classes)
