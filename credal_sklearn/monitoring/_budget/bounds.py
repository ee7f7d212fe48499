"""Bounds on the number of answers of some kind, from those that a random audit caught.

Take a stake s below every row's chance of an audit. Each answer of the kind multiplies
a capital of 1 by (1 - s / chance) / (1 - s) if it is audited, and by 1 / (1 - s) if
not. That has mean 1 whatever the rows do, so by Ville's inequality the capital,
averaged over several stakes, ever reaches 1 / level with probability at most ``level``.
It grows with the number of such answers, which is thereby bounded from above. With -s
in place of s it falls with their number, which is thereby bounded from below.
"""

import numpy as np

from ..._utils.typing import Floats, Ints

ABOVE, BELOW = 1, -1
# Stakes, as shares of the least chance of an audit. After c are caught the best is near
# 2.5 / sqrt(c). Most weight is on a few hundred: the reserve covers the bound's margin
# for fewer, and for more the margin is a small share of the count.
STAKES = np.array([0.01, 0.04, 0.1, 0.2, 0.4, 0.8])
_WEIGHTS = np.array([0.02, 0.05, 0.2, 0.5, 0.2, 0.03])


def costs_of_catches(chances: Floats, least_chance: float, side: int = ABOVE) -> Floats:
    """Compute what each catch takes off each stake's log capital: (n, stakes)."""
    return -np.log1p(-side * least_chance * STAKES / chances[:, None])


def crossing(
    losses: Floats, least_chance: float, level: float, side: int = ABOVE
) -> float:
    """Find the count at which the capital would reach 1 / ``level``."""
    gains = -np.log1p(-side * least_chance * STAKES)
    starts = np.log(_WEIGHTS * level) - losses
    # Start at the nearest count where one stake alone reaches it, which lies beyond the
    # root. The log capital is convex, so Newton's steps from there never pass the root.
    count, step = side * (-side * starts / gains).min(), np.inf
    while abs(step) > 1e-3:
        capitals = np.exp(starts + count * gains)
        step = np.log(capitals.sum()) * capitals.sum() / (capitals @ gains)
        count -= step
    return float(count)


def whole_bounds(crossings: Floats, sides: Ints) -> Ints:
    """Round each `crossing` to a whole bound; rounding errors must not tighten it."""
    return sides * np.floor(sides * crossings + 1e-6).astype(np.int64)
