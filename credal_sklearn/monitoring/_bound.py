"""A bound on the errors made, from those that a random audit has caught.

Take a stake s below every row's chance of an audit. Each wrong answer multiplies a
capital of 1 by (1 - s / chance) / (1 - s) if it is audited, and by 1 / (1 - s) if not.
That has mean 1 whatever the rows do, so by Ville's inequality the capital, averaged
over several stakes, ever reaches 1 / (1 - confidence) with probability at most
1 - confidence. It grows with the number of errors, which is thereby bounded.
"""

import numpy as np

from .._utils.typing import Floats

# Stakes, as shares of the least chance of an audit. After c caught errors the best is
# near 2.5 / sqrt(c). Most weight is on a few hundred: the reserve covers the bound's
# margin for fewer, and for more the margin is a small share of the errors.
_STAKES = np.array([0.01, 0.04, 0.1, 0.2, 0.4, 0.8])
_WEIGHTS = np.array([0.02, 0.05, 0.2, 0.5, 0.2, 0.03])


def log_losses(chances: Floats, least_chance: float) -> Floats:
    """What errors caught with these chances take off each stake's log capital."""
    return -np.log1p(-least_chance * _STAKES[:, None] / chances).sum(axis=1)


def most_errors(losses: Floats, least_chance: float, confidence: float) -> float:
    """The number of errors at which the capital would reach 1 / (1 - confidence)."""
    gains = -np.log1p(-least_chance * _STAKES)
    starts = np.log(_WEIGHTS * (1 - confidence)) - losses
    # The log capital is convex, so Newton's steps from above never pass the root.
    n_errors, step = (-starts / gains).min(), np.inf
    while step > 1e-3:
        capitals = np.exp(starts + n_errors * gains)
        step = np.log(capitals.sum()) * capitals.sum() / (capitals @ gains)
        n_errors -= step
    return float(n_errors)
