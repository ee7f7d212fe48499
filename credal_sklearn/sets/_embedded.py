"""Credal sets among more classes than their model knows."""

import numpy as np
from numpy.typing import ArrayLike

from .._numeric.arrays import spread_columns
from .._typing import Floats, Ints
from ._base import CredalSet, Rows


class EmbeddedCredalSet(CredalSet):
    """Sets whose classes stand at ``columns`` of more; the others are impossible."""

    def __init__(self, credal: CredalSet, columns: Ints, n_classes: int) -> None:
        super().__init__(len(credal), n_classes)
        self._credal = credal
        self._columns = columns

    @property
    def center(self) -> Floats:
        return spread_columns(self._credal.center, self._columns, self.n_classes)

    @property
    def lower(self) -> Floats:
        return spread_columns(self._credal.lower, self._columns, self.n_classes)

    @property
    def upper(self) -> Floats:
        return spread_columns(self._credal.upper, self._columns, self.n_classes)

    def minimizer(self, f: Floats) -> Floats:
        points = self._credal.minimizer(self._as_function(f)[:, self._columns])
        return spread_columns(points, self._columns, self.n_classes)

    def lower_ratio(
        self, first: ArrayLike, second: ArrayLike, ceiling: ArrayLike = np.inf
    ) -> Floats:
        own = np.full(self.n_classes, -1)
        own[self._columns] = np.arange(len(self._columns))
        first, second = self._as_classes(first), self._as_classes(second)
        is_possible = self.upper[np.arange(len(self)), second] > 0
        ratios = np.where(is_possible, 0, np.inf)
        if (rows := np.flatnonzero((own[first] >= 0) & (own[second] >= 0))).size:
            pair = own[first[rows]], own[second[rows]]
            ratios[rows] = self._credal[rows].lower_ratio(*pair)
        return np.minimum(ratios, ceiling)

    def _subset(self, rows: Rows) -> "EmbeddedCredalSet":
        return EmbeddedCredalSet(self._credal[rows], self._columns, self.n_classes)
