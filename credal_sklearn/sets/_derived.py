"""Credal sets made from other sets: widened by ignorance, or among more classes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .._utils.arrays import spread_columns
from .._utils.typing import Floats, Ints
from ._base import CredalSet, Rows, memoized


class WidenedCredalSet(CredalSet):
    """The mixture (1 - ε) Q + ε × simplex, with one ``ignorance`` ε for each row."""

    def __init__(self, credal: CredalSet, ignorance: Floats) -> None:
        super().__init__(len(credal), credal.n_classes)
        self._credal = credal
        self._ignorance = ignorance

    @property
    def inner(self) -> CredalSet:
        """The sets before they were widened."""
        return self._credal

    @property
    def ignorance(self) -> Floats:
        """The share ε of each row."""
        return self._ignorance

    @property
    @memoized
    def center(self) -> Floats:
        return self._mix(self._credal.center, 1 / self.n_classes)

    @property
    @memoized
    def lower(self) -> Floats:
        return self._mix(self._credal.lower, float(self.n_classes == 1))

    @property
    @memoized
    def upper(self) -> Floats:
        return self._mix(self._credal.upper, 1.0)

    def minimizer(self, f: Floats) -> Floats:
        f = self._as_function(f)
        corner = np.arange(self.n_classes) == f.argmin(axis=1, keepdims=True)
        return self._mix(self._credal.minimizer(f), corner.astype(float))

    def _favouring(self, rows: Ints, classes: Ints) -> Floats:
        share = self._ignorance[rows]
        points = (1 - share[:, None]) * self._credal._favouring(rows, classes)
        points[np.arange(len(rows)), classes] += share
        return points

    def _mix(self, inner: Floats, outer: Floats | float) -> Floats:
        share = self._ignorance[:, None]
        return (1 - share) * inner + share * outer

    def _subset(self, rows: Rows) -> "WidenedCredalSet":
        return WidenedCredalSet(self._credal[rows], self._ignorance[rows])

    def _parts(self, width: int | None = None) -> Iterator[tuple[Rows, CredalSet]]:
        """Hand over untouched rows as they were, so that closed forms still apply."""
        widened = self._ignorance > 0
        plain, strange = np.flatnonzero(~widened), np.flatnonzero(widened)
        for rows, part in self._credal[plain]._parts(width):
            yield plain[rows], part
        for rows, part in CredalSet._parts(self[strange], width):
            yield strange[rows], part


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
