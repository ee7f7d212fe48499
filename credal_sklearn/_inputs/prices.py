"""The price of each error."""

from typing import Any

import numpy as np

from .._numeric.arrays import as_finite
from .._typing import Floats, Labels
from .columns import find_classes, header


def cost_matrix(cost: Any, classes: Labels) -> Floats:
    """``cost[true, predicted]`` as an array; with None, every error costs 1.

    A data frame whose rows or columns are named by the classes is read by those names.
    """
    shape = (len(classes), len(classes))
    matrix = 1 - np.eye(len(classes)) if cost is None else as_finite(cost, "cost")
    if matrix.shape != shape:
        raise ValueError(f"cost must have shape {shape}; got {matrix.shape}.")
    rows = list(cost.index) if hasattr(cost, "iloc") else []
    for axis, names in enumerate([rows, header(cost)]):
        if places := find_classes(names, classes):
            matrix = matrix.take(places, axis)
    return matrix
