"""What is left of each category's effect, once a model has had its say.

A column of many categories is shown to the boosting by its class frequencies, in which
all other columns' effects are noise. The residuals have less of that.
"""

import numpy as np
from scipy.special import log_softmax

from ..._typing import Floats, Ints

_PENALTIES = (np.inf, 100.0, 30.0, 10.0, 3.0, 1.0)
_N_PASSES = 2


def fit_offsets(
    proba: Floats, codes: Floats, truth: Ints, weights: Floats, train: Ints, test: Ints
) -> list[Floats]:
    """For each column of codes, what each category adds to the (n, K) logits.

    They take penalised Newton steps on ``train``, and ``test`` chooses the penalty. A
    last row of zeros stands for unseen categories.
    """
    n_classes = proba.shape[1]
    tables: dict[int, Floats] = {}
    for j, column in [*enumerate(codes.T)] * _N_PASSES:
        fitted, levels = proba[train], column[train].astype(int)
        slopes, curvatures = np.zeros((2, levels.max() + 2, n_classes))
        residuals = (truth[train, None] == np.arange(n_classes)) - fitted
        np.add.at(slopes, levels, weights[train, None] * residuals)
        np.add.at(curvatures, levels, weights[train, None] * fitted * (1 - fitted))
        steps = [(1 - 1 / n_classes) * slopes / (curvatures + p) for p in _PENALTIES]
        tried = (add_offsets(proba[test], column[test, None], [s]) for s in steps)
        fits = [weights[test] @ _log(p[np.arange(len(p)), truth[test]]) for p in tried]
        best = steps[np.argmax(fits)]
        tables[j] = tables.get(j, 0) + best
        proba = add_offsets(proba, column[:, None], [best])
    return list(tables.values())


def add_offsets(proba: Floats, codes: Floats, tables: list[Floats]) -> Floats:
    """The probabilities, corrected for each row's categories."""
    logits = _log(proba)
    for column, table in zip(codes.T, tables, strict=True):
        logits += table[np.fmin(column, len(table) - 1).astype(int)]
    return np.exp(log_softmax(logits, axis=1))


def _log(proba: Floats) -> Floats:
    return np.log(np.maximum(proba, 1e-300))
