"""Optimisation over the imprecise prior on an ensemble's members."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._compiled import kernels
from .._utils.arrays import lazy, ordered_dot, ordered_sum, ratio
from .._utils.typing import Floats, Ints

# Each level is set this much below the best value so far. At that value itself, the
# rounding error of a likely member could outweigh all that unlikely ones have to gain.
_ROUNDING = 2e-15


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
        weights = self.base + np.pad(self.extra, (0, n_members - len(self.extra)))
        self._ranked_weights = (
            np.array([weights, weights[::-1]], np.float32) / n_members
        )
        self._likelihood_range = np.ptp(likelihoods)
        self._index_mask = (1 << (n_members - 1).bit_length()) - 1

    @staticmethod
    def shared(likelihoods: Floats, delta: float) -> "ImprecisePrior":
        """Make the prior once, since that takes longer than to solve a row with it."""
        return _from_bytes(likelihoods.astype(float).tobytes(), delta)

    @lazy
    def grip(self) -> float:
        """Find g such that each posterior weight is g to 1/g times the centre's."""
        ranked, n_extra = np.sort(self.likelihoods), len(self.extra)
        if not self.base:
            return 0.0
        least, most = (
            self.base + self.extra @ ends[:n_extra] / ranked.sum()
            for ends in (ranked, ranked[::-1])
        )
        return float(self.base * min(least, 1 / most) * (1 - 1e-9))

    def compiled(self, name: str, n_rows: int, n_classes: int) -> Any:
        """Get `kernels` for so many rows and classes, if this prior needs sorting."""
        if not self.base or self.is_precise:
            return None
        return kernels(name, n_rows, n_classes * len(self.likelihoods))

    def for_kernels(self, compiled: Any) -> tuple[Any, ...]:
        """Pack the prior as the kernels of that module take it."""
        steps = compiled.network(len(self.likelihoods), len(self.extra) + 2)
        return self.likelihoods, self.extra, self.base, self._index_mask, steps

    def mean_range(self, values: Floats) -> Floats:
        """Find the least and the greatest Σ w l values / Σ w l over priors w.

        l are the likelihoods. values: (n, M), within [-1, 1]; returns (n, 2).
        """
        if not self.base:  # δ = inf: the vertices are the members themselves.
            return np.column_stack([values.min(axis=1), values.max(axis=1)])
        total, (low, high) = ordered_dot(values, self.likelihoods), self._guess(values)
        least, _ = self._least_mean(values, total, low)
        negated, _ = self._least_mean(-values, -total, -high)
        return np.column_stack([least, 0.0 - negated])

    def favoured(self, values: Floats) -> Ints:
        """Find the (n, len(extra)) members with extra weight at the least mean."""
        if not self.base:
            return values.argmin(axis=1)[:, None]
        total, (low, _) = ordered_dot(values, self.likelihoods), self._guess(values)
        return self._least_mean(values, total, low)[1]

    def first_members(self, values: Floats) -> Ints:
        """Approximate `favoured` quickly; it overwrites ``values``."""
        return self._cheapest(values) if self.base else self.favoured(values)

    def least_ratio(
        self, values: Floats, divisors: Floats, ceiling: Floats, floor: Floats
    ) -> Floats:
        """Minimise Σ w l values / Σ w l divisors, and cut the result to ``ceiling``.

        values, divisors: (n, M), not negative; ceiling, floor: (n,). The search
        stops at any value that does not exceed ``floor``.
        """
        if not self.base:
            return np.minimum(ratio(values, divisors).min(axis=1), ceiling)
        top, bottom = (
            self.base * ordered_dot(a, self.likelihoods) for a in (values, divisors)
        )
        least = np.minimum(ratio(top, bottom), ceiling)
        rows = np.flatnonzero(least > floor)
        while rows.size:
            level = (1 - _ROUNDING) * np.where(least[rows] < np.inf, least[rows], 0)
            some = rows if len(rows) < len(least) else slice(None)  # which saves a copy
            keys = values[some] - level[:, None] * divisors[some]
            weights, cells = self._weigh(self._cheapest(keys), rows)
            found = ratio(
                top[rows] + ordered_dot(weights, values.take(cells)),
                bottom[rows] + ordered_dot(weights, divisors.take(cells)),
            )
            falling = found < least[rows]
            least[rows[falling]] = found[falling]
            rows = rows[falling & (found > floor[rows])]
        return least

    def _least_mean(
        self, values: Floats, total: Floats, level: Floats
    ) -> tuple[Floats, Ints]:
        """Run Dinkelbach's iteration from ``level``; ``total`` is Σ l values.

        The prior that minimises Σ w l (values - level) gives the next level. From a
        close guess, one round is usually enough.
        """
        least = np.full(len(values), np.inf)
        chosen = np.empty((len(values), len(self.extra)), dtype=np.intp)
        rows, keys = np.arange(len(values)), values - level[:, None]
        while rows.size:
            members = self._cheapest(keys)
            weights, cells = self._weigh(members, rows)
            found = self.base * total[rows] + ordered_dot(weights, values.take(cells))
            found /= self.base * self.likelihoods.sum() + ordered_sum(weights)
            # The choice stands if moving to the new level cannot reorder the keys.
            margin = _ROUNDING * np.abs(found)
            shift = (np.abs(found - level) + margin) * self._likelihood_range
            falling = found < least[rows]
            better = slice(None) if falling.all() else falling  # which saves a copy
            least[rows[better]], chosen[rows[better]] = found[better], members[better]
            unsettled = falling & (shift > self._lead(keys))
            rows, level = rows[unsettled], (found - margin)[unsettled]
            keys = values[rows] - level[:, None]
        return least, chosen

    def _guess(self, values: Floats) -> Floats:
        """Both ends, (2, n), if all likelihoods were equal; in single precision."""
        ranked = values.astype(np.float32)
        ranked.sort(axis=1)
        return np.array(
            [ordered_dot(ranked, w) for w in self._ranked_weights], dtype=float
        )

    def _weigh(self, members: Ints, rows: Ints) -> tuple[Floats, Ints]:
        """Give the chosen members' extra w l, and their flat places in (n, M)."""
        weights = self.likelihoods.take(members)
        weights *= self.extra
        return weights, members + rows[:, None] * len(self.likelihoods)

    def _cheapest(self, keys: Floats) -> Ints:
        """Weigh ``keys`` and sort them, in place; return the first members.

        Sorting values is several times faster than sorting indices, so each key
        carries its member's number in its last bits, which are rounding noise.
        """
        keys *= self.likelihoods
        bits = keys.view(np.int64)
        bits &= ~self._index_mask
        bits |= np.arange(keys.shape[1])
        keys.sort(axis=1)
        return bits[:, : len(self.extra)] & self._index_mask

    def _lead(self, sorted_keys: Floats) -> Floats:
        """Find how far two keys must shift against each other to change the choice."""
        last = len(self.extra) - 1
        lead = sorted_keys[:, last + 1] - sorted_keys[:, last]
        if last:
            return np.minimum(lead, sorted_keys[:, last] - sorted_keys[:, last - 1])
        return lead


@lru_cache(maxsize=32)
def _from_bytes(likelihoods: bytes, delta: float) -> ImprecisePrior:
    return ImprecisePrior(np.frombuffer(likelihoods), delta)
