"""Optimisation over the imprecise prior on an ensemble's members."""

import numpy as np

from .._typing import Floats, Ints
from ._arrays import dot, ratio


class ImprecisePrior:
    """The priors that weight each of M members between 1/(δM) and δ/M.

    A vertex of this set gives every member the ``base`` weight, and hands out the
    rest, ``extra``, to a few chosen members, of whom all but the last are filled up.
    Only ratios of weights matter, so they are held here without the factor 1/M.
    """

    def __init__(self, likelihoods: Floats, delta: float) -> None:
        self.likelihoods = likelihoods
        n_members = len(likelihoods)
        self.base = 1 / delta
        room, spare = delta - self.base, n_members * (1 - self.base)
        n_full = min(int(n_members / (delta + 1)), n_members - 1)
        self.extra = np.full(n_full + 1, room if n_full else 0.0)
        self.extra[-1] = max(spare - self.extra[:-1].sum(), 0)
        self.is_precise = delta == 1 or n_members == 1
        self._index_mask = (1 << (n_members - 1).bit_length()) - 1

    def minimize(
        self,
        values: Floats,
        divisors: Floats | None = None,
        ceiling: Floats | float = np.inf,
    ) -> tuple[Floats, Ints]:
        """Minimise Σ w l values / Σ w l divisors over priors w, for likelihoods l.

        Parameters
        ----------
        values : (n, M)
        divisors : (n, M), not negative; None stands for ones
        ceiling : (n,); larger minima are cut to it

        Returns
        -------
        minimum : (n,)
        chosen : (n, len(extra)), the members that get the extra weight
        """
        if not self.base:
            return self._best_member(values, divisors, ceiling)
        likelihoods = self.likelihoods
        n_rows, n_members = values.shape
        top = dot(values, likelihoods)
        if divisors is None:
            bottom = np.full(n_rows, likelihoods.sum())
        else:
            bottom = dot(divisors, likelihoods)
        best = np.minimum(ratio(top, bottom), ceiling)
        chosen = np.empty((n_rows, len(self.extra)), dtype=np.intp)

        # Dinkelbach's iteration: the prior that minimises values - best × divisors
        # has a ratio below best, unless best is the minimum.
        rows = np.arange(n_rows)
        level = np.where(np.isfinite(best), best, 0)[:, None]
        keys = values - (level if divisors is None else level * divisors)
        while True:
            keys *= likelihoods
            chosen[rows] = members = self._cheapest(keys)
            weights = likelihoods.take(members)
            weights *= self.extra
            members += rows[:, None] * n_members
            found = ratio(
                self.base * top[rows] + dot(weights, values.take(members)),
                self.base * bottom[rows]
                + (
                    np.einsum("nm->n", weights)
                    if divisors is None
                    else dot(weights, divisors.take(members))
                ),
            )
            step = best[rows] - np.where(np.isfinite(found), found, 0)
            step[np.isinf(found)] = 0
            best[rows] = np.minimum(best[rows], found)
            unsettled = step > 1e-14 * np.abs(found)
            if divisors is None:
                unsettled &= step * np.ptp(likelihoods) >= self._lead(keys)
            rows = rows[unsettled]
            if not rows.size:
                return best, chosen
            level = best[rows, None]
            keys = values.take(rows, axis=0)
            keys -= level if divisors is None else level * divisors.take(rows, axis=0)

    def _cheapest(self, keys: Floats) -> Ints:
        """Sort ``keys`` in place; return the first members in that order.

        Sorting values is several times faster than sorting indices, so each key
        carries its member's number in its last bits, which are rounding noise.
        """
        bits = keys.view(np.int64)
        bits &= ~self._index_mask
        bits |= np.arange(keys.shape[1])
        keys.sort(axis=1)
        return bits[:, : len(self.extra)] & self._index_mask

    def _lead(self, sorted_keys: Floats) -> Floats:
        """How far two keys must shift against each other to change the choice."""
        last = len(self.extra) - 1
        lead = sorted_keys[:, last + 1] - sorted_keys[:, last]
        if last:
            return np.minimum(lead, sorted_keys[:, last] - sorted_keys[:, last - 1])
        return lead

    def _best_member(
        self, values: Floats, divisors: Floats | None, ceiling: Floats | float
    ) -> tuple[Floats, Ints]:
        """The case δ = inf, in which the vertices are the members themselves."""
        ratios = values if divisors is None else ratio(values, divisors)
        return np.minimum(ratios.min(axis=1), ceiling), ratios.argmin(axis=1)[:, None]
