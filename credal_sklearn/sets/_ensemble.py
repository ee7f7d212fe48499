"""The credal set of an ensemble whose members' prior is only partly known."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.arrays import as_distributions, as_finite, blocks, mix_rows, ratio
from .._utils.typing import Floats, Ints
from ._base import CredalSet, Rows, memoized
from ._prior import ImprecisePrior

# From here on, smoothing is most of each probability, and it pays to set that aside.
_MANY_CLASSES = 20


class EnsembleCredalSet(CredalSet):
    r"""The posterior means of an ensemble, over a set of priors on its members.

    Parameters
    ----------
    probas : array-like of shape (n_rows, n_members, n_classes)
        Each member's predicted distribution, from any model.
    likelihoods : array-like of shape (n_members,), default=None
        How well each member explains the data; positive, and equal by default.
    delta : float, default=2.0
        The factor by which a member's prior weight may differ from the uniform one.
        1 gives a single distribution, and ``inf`` the members' convex hull.

    See Also
    --------
    ProbabilityIntervals : Sets given by bounds on each class.
    credal_sklearn.CredalEnsembleClassifier : Builds these from a fitted ensemble.

    Notes
    -----
    With :math:`M` members of likelihoods :math:`l_m`, the set is

    .. math::
        Q = \left\{ \frac{\sum_m w_m l_m p_m}{\sum_m w_m l_m} :
        \frac{1}{\delta M} \le w_m \le \frac{\delta}{M}, \sum_m w_m = 1 \right\}

    and its centre belongs to the uniform prior. Bounds are exact.

    References
    ----------
    .. [1] M. H. Shaker and E. Hüllermeier, "Ensemble-based uncertainty quantification:
       Bayesian versus credal inference", 2021.

    Examples
    --------
    >>> from credal_sklearn.sets import EnsembleCredalSet
    >>> credal = EnsembleCredalSet([[[0.2, 0.8], [0.6, 0.4]]], delta=2)
    >>> credal.lower, credal.center, credal.upper
    (array([[0.3, 0.5]]), array([[0.4, 0.6]]), array([[0.5, 0.7]]))
    """

    def __init__(
        self,
        probas: ArrayLike,
        likelihoods: ArrayLike | None = None,
        delta: float = 2.0,
    ) -> None:
        probas = as_distributions(
            probas, "probas", ("n_rows", "n_members", "n_classes")
        )
        n_rows, n_members, n_classes = probas.shape
        if likelihoods is None:
            likelihoods = np.ones(n_members)
        likelihoods = as_finite(likelihoods, "likelihoods")
        if likelihoods.shape != (n_members,) or (likelihoods <= 0).any():
            raise ValueError(
                f"likelihoods must hold one positive number for each of the "
                f"{n_members} members; got {likelihoods}."
            )
        if not (isinstance(delta, Real) and delta >= 1):
            raise ValueError(f"delta must be a number in [1, inf]; got {delta!r}.")
        self._hold(
            probas.reshape(-1, n_classes),
            np.arange(n_rows * n_members).reshape(n_rows, n_members),
            ImprecisePrior(likelihoods / likelihoods.max(), float(delta)),
        )

    @classmethod
    def _from_table(cls, table: Floats, index: Ints, prior: ImprecisePrior) -> Self:
        """Make the batch with ``probas = table[index]``, without building that."""
        credal = cls.__new__(cls)
        credal._hold(table, index, prior)
        return credal

    def _hold(self, table: Floats, index: Ints, prior: ImprecisePrior) -> None:
        super().__init__(len(index), table.shape[1])
        self._table, self._index, self._prior = table, index, prior

    @property
    @memoized
    def center(self) -> Floats:
        """The posterior mean under the uniform prior, of shape (n_rows, n_classes)."""
        likelihoods = self._prior.likelihoods
        center = mix_rows(self._table, self._index, likelihoods / likelihoods.sum())
        return np.minimum(center, 1, out=center)

    @property
    def lower(self) -> Floats:
        """The least probability of each class, of shape (n_rows, n_classes)."""
        return self._bounds()[:, 0]

    @property
    def upper(self) -> Floats:
        """The greatest probability of each class, of shape (n_rows, n_classes)."""
        return self._bounds()[:, 1]

    def minimizer(self, f: Floats) -> Floats:
        """Find in each set a distribution under which ``f`` has the least mean.

        It gives the most prior weight to the members that lower that mean.

        Parameters
        ----------
        f : array-like of shape (n_classes,) or (n_rows, n_classes)
            A value for each class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One distribution for each row.
        """
        f, prior = self._as_function(f), self._prior
        if prior.is_precise:
            return self.center.copy()
        f = f / np.maximum(np.abs(f).max(axis=1, keepdims=True), np.finfo(float).tiny)
        points = np.empty(f.shape)
        base = prior.base * prior.likelihoods.sum()
        for rows, index in self._blocks():
            values = np.empty(index.shape)
            for part in blocks(len(index), index.shape[1] * self.n_classes):
                probas = self._table.take(index[part], axis=0)
                np.matmul(probas, f[rows][part, :, None], out=values[part, :, None])
            chosen = prior.favoured(values)
            weights = prior.likelihoods[chosen] * prior.extra
            leaves = np.take_along_axis(index, chosen, axis=1)
            total = base * self.center[rows] + mix_rows(self._table, leaves, weights)
            points[rows] = total / (base + weights.sum(axis=1, keepdims=True))
        return points

    def lower_ratio(
        self, first: ArrayLike, second: ArrayLike, ceiling: ArrayLike = np.inf
    ) -> Floats:
        """Find the greatest γ with ``q[first] >= γ * q[second]`` in all of a set.

        Parameters
        ----------
        first, second : int or array-like of shape (n_rows,)
            Column numbers of two different classes.
        ceiling : float or array-like of shape (n_rows,), default=inf
            Larger results are cut to this value.

        Returns
        -------
        ndarray of shape (n_rows,)
            From 0 to ``ceiling``.
        """
        pair = self._as_classes(first), self._as_classes(second)
        limits = np.broadcast_to(ceiling, len(self)), np.zeros(len(self))
        return self._pair_ratios(np.arange(len(self)), *pair, *limits)

    def _pair_ratios(
        self, rows: Ints, first: Ints, second: Ints, ceiling: Floats, floor: Floats
    ) -> Floats:
        if self._prior.is_precise:
            top, bottom = self.center[rows, first], self.center[rows, second]
            return np.minimum(ratio(top, bottom), ceiling)
        # The set lies so near its centre that most ratios are sure to pass the ceiling.
        ratios = ceiling.astype(float)
        doubtful = np.flatnonzero(~(self._sure_ratios(rows, first, second) > ceiling))
        for part in blocks(len(doubtful), self._index.shape[1]):
            pairs = doubtful[part]
            starts = np.multiply(
                self._index[rows[pairs]], self.n_classes, dtype=np.intp
            )
            ratios[pairs] = self._prior.least_ratio(
                self._table.take(starts + first[pairs, None]),
                self._table.take(starts + second[pairs, None]),
                ceiling[pairs],
                floor[pairs],
            )
        return ratios

    def _sure_ratios(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        top, bottom = self.center[rows, first], self.center[rows, second]
        grip = self._prior.grip
        sure = np.maximum(top * grip * grip, grip - (1 - top) - 1e-9)
        sure = ratio(sure, bottom + 1e-300)
        if self.n_classes < _MANY_CLASSES or self._prior.is_precise or not grip:
            return sure
        # What each member gives to every class is common to both sides of the ratio.
        common, *ends = self._common_parts()[rows].T
        top = np.maximum(top - common - 1e-12, 0) * grip
        bottom = (bottom - common + 1e-12) / grip
        low, high = ((end + top) / (end + bottom) for end in ends)
        return np.maximum(sure, np.minimum(low, high) * (1 - 1e-12))

    @memoized
    def _common_parts(self) -> Floats:
        """Average the members' least probabilities, and bound such averages."""
        likelihoods, found = self._prior.likelihoods, np.empty((len(self), 3))
        for rows in blocks(len(self), len(likelihoods) * self.n_classes):
            least = self._table.take(self._index[rows], axis=0).min(axis=2)
            found[rows, 0] = least @ likelihoods / likelihoods.sum()
            found[rows, 1:] = self._prior.mean_range(least)
        return found

    def _favouring(self, rows: Ints, classes: Ints) -> Floats:
        prior = self._prior
        base = prior.base * prior.likelihoods.sum()
        points = self.center[rows]
        for part in blocks(len(rows), self._index.shape[1]):
            index = self._index[rows[part]]
            chosen = prior.first_members(-self._table[index, classes[part, None]])
            weights = prior.likelihoods[chosen] * prior.extra
            leaves = np.take_along_axis(index, chosen, axis=1)
            total = base * points[part] + mix_rows(self._table, leaves, weights)
            points[part] = total / (base + weights.sum(axis=1, keepdims=True))
        return points

    def _kernel(self, name: str) -> Callable[..., NDArray[Any]] | None:
        # With two classes there is one pair, which NumPy settles about as quickly.
        n_classes = self.n_classes if self.n_classes > 2 else 0
        if not (compiled := self._prior.compiled("ratios", len(self), n_classes)):
            return None
        sets = self._table, self._index, self.center
        prior = *self._prior.for_kernels(compiled), self._prior.grip
        return partial(getattr(compiled, name), *sets, *prior)

    def _parts(self, width: int | None = None) -> Iterator[tuple[Rows, CredalSet]]:
        self.center  # noqa: B018 - Found once, it is handed to each part.
        return super()._parts(width)

    @memoized
    def _bounds(self) -> Floats:
        """Lower and upper probabilities, of shape (n, 2, K)."""
        center, prior = self.center, self._prior
        n_solved = 1 if self.n_classes == 2 else self.n_classes
        if compiled := prior.compiled("bounds", len(self), n_solved):
            n_members = len(prior.likelihoods)
            return compiled.bounds(
                *(self._table, self._index, center, *prior.for_kernels(compiled)),
                compiled.network(n_members, n_members),
                prior._ranked_weights,
                prior.likelihoods.sum(),
            )
        bounds = np.stack([center, center], axis=1)
        if self._prior.is_precise:
            return bounds
        if self.n_classes == 2:
            # Solve for the less probable class, whose digits 1 - p would lose.
            rare = center.argmin(axis=1)
            for rows, index in self._blocks():
                values = self._table.take(2 * index + rare[rows, None])
                own = self._prior.mean_range(values)
                both = np.stack([own, 1 - own[:, ::-1]], axis=2)
                bounds[rows] = np.where(rare[rows, None, None], both[..., ::-1], both)
        else:
            n_members = self._index.shape[1]
            for rows in blocks(len(self), n_members * self.n_classes):
                probas = self._table.take(self._index[rows], axis=0)
                values = probas.transpose(0, 2, 1).reshape(-1, n_members)
                ends = self._prior.mean_range(np.ascontiguousarray(values))
                bounds[rows] = ends.reshape(-1, self.n_classes, 2).transpose(0, 2, 1)
        np.clip(bounds[:, 0], 0, center, out=bounds[:, 0])
        np.clip(bounds[:, 1], center, 1, out=bounds[:, 1])
        return bounds

    def _blocks(self) -> Iterator[tuple[slice, Ints]]:
        return ((rows, self._index[rows]) for rows in blocks(*self._index.shape))

    def _subset(self, rows: Rows) -> Self:
        subset = self._from_table(self._table, self._index[rows], self._prior)
        for name, values in self._memo.items():
            subset._memo[name] = values[rows]
            subset._memo[name].flags.writeable = False
        return subset
