"""What counts of successes and failures say about a probability."""

import numpy as np
from numpy.typing import ArrayLike

from credal_sklearn._typing import Floats


def bernoulli_cut(
    successes: ArrayLike, failures: ArrayLike, alpha: float
) -> tuple[Floats, Floats]:
    """Return the ends of the α-cut for each pair of non-negative counts."""
    successes, failures = np.broadcast_arrays(
        np.asarray(successes, dtype=float), np.asarray(failures, dtype=float)
    )
    total = successes + failures
    mode = successes / np.where(total > 0, total, 1.0)
    lower = mode * np.exp(_log_shrinkage(successes, failures, alpha))
    upper = mode - (1 - mode) * np.expm1(_log_shrinkage(failures, successes, alpha))
    return lower, upper


def _log_shrinkage(successes: Floats, failures: Floats, alpha: float) -> Floats:
    """Return log(lower end of the cut / mode), or -inf without successes."""
    drop = -np.log(alpha)
    # Zero counts and alpha = 1 make Newton's step NaN; they have closed forms below.
    with np.errstate(all="ignore"):
        odds = successes / failures

        def newton(t: Floats) -> Floats:
            gap = -np.expm1(t)
            excess = successes * t + failures * np.log1p(odds * gap) + drop
            return t - excess * (1 + odds * gap) / (successes * gap * (1 + odds))

        # log f is concave in t, so after one step the iterates rise to the root.
        t = newton(-np.sqrt(2 * drop / (successes * (1 + odds))))
        while (rising := (step := newton(t)) > t).any():
            t = np.where(rising, step, t)
        t = np.where(np.isnan(t), -drop / successes, np.minimum(t, 0))
    return np.where(successes > 0, t, -np.inf)
