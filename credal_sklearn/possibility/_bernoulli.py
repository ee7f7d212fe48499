"""What counts of successes and failures say about a probability."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py, xlogy

from .._utils.typing import Floats
from ._base import Possibility, check_alpha, finite


class BernoulliPossibility(Possibility):
    """The possibility of each probability of success, given counts.

    This is the likelihood ``p**successes * (1 - p)**failures`` divided by its
    maximum. Without counts, every ``p`` in [0, 1] is fully possible.

    Parameters
    ----------
    successes, failures : float, default=0
        Non-negative counts, which may be fractional.

    See Also
    --------
    GridPossibility : For a prior or a likelihood of any shape.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    >>> from credal_sklearn.possibility import BernoulliPossibility
    >>> coin = BernoulliPossibility().update(successes=7, failures=3)
    >>> coin.mode
    0.7
    >>> coin.cut(0.15)
    (0.395..., 0.914...)
    >>> coin.necessity(low=0.5)
    0.560...
    """

    def __init__(self, successes: float = 0, failures: float = 0) -> None:
        counts = _check_counts(successes, failures)
        if counts[0].ndim:
            raise ValueError("successes and failures must be single numbers.")
        self._successes, self._failures = map(float, counts)

    @property
    def successes(self) -> float:
        """The count of successes."""
        return self._successes

    @property
    def failures(self) -> float:
        """The count of failures."""
        return self._failures

    @property
    def mode(self) -> float:
        """The share of successes, or 1/2 without counts."""
        total = self.successes + self.failures
        return self.successes / total if total else 0.5

    @property
    def precision(self) -> float:
        """Minus the second derivative of the log at the mode, one-sided at 0 and 1."""
        counts = self.successes, self.failures
        return float(
            sum(sum(counts) * (sum(counts) / count) for count in counts if count)
        )

    def update(self, successes: float = 0, failures: float = 0) -> Self:
        """Return the posterior after further trials.

        Parameters
        ----------
        successes, failures : float, default=0
            The new counts.

        Returns
        -------
        BernoulliPossibility
            A new function; this one is unchanged.
        """
        _check_counts(successes, failures)
        return type(self)(self.successes + successes, self.failures + failures)

    def _log(self, x: Floats) -> Floats:
        p = np.clip(x, 0, 1)
        log = np.zeros_like(p)
        if self.successes:
            log += xlogy(self.successes, p / self.mode)
        if self.failures:
            rest = self.failures / (self.successes + self.failures)
            log += xlog1py(self.failures, ((1 - p) - rest) / rest)
        return np.where(p == x, np.minimum(log, 0), -np.inf)

    def _cut(self, alpha: float) -> tuple[float, float]:
        lower, upper = bernoulli_cut(self.successes, self.failures, alpha)
        return float(lower), float(upper)

    def _inside(self, low: Floats, high: Floats) -> float:
        return self(np.clip(self.mode, low, high))

    def _outside(self, low: Floats, high: Floats) -> float:
        below = self.possibility(high=low) if low > 0 else 0.0
        above = self.possibility(low=high) if high < 1 else 0.0
        return max(below, above)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(successes={self.successes:.12g}, "
            f"failures={self.failures:.12g})"
        )


def bernoulli_cut(
    successes: ArrayLike, failures: ArrayLike, alpha: float
) -> tuple[Floats, Floats]:
    """Compute the α-cut of a :class:`BernoulliPossibility` for many counts at once.

    Parameters
    ----------
    successes, failures : array-like
        Non-negative counts, which may be fractional. They are broadcast together.
    alpha : float in (0, 1]
        The lowest possibility that the cut keeps.

    Returns
    -------
    lower, upper : ndarray
        The ends of each cut, in the shape of the counts.

    Examples
    --------
    >>> lower, upper = bernoulli_cut([0, 7, 70], [0, 3, 30], alpha=0.15)
    >>> lower.round(2), upper.round(2)
    (array([0.  , 0.4 , 0.61]), array([1.  , 0.91, 0.78]))
    """
    check_alpha(alpha)
    successes, failures = _check_counts(successes, failures)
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


def _check_counts(successes: ArrayLike, failures: ArrayLike) -> tuple[Floats, ...]:
    counts = finite(successes, "successes"), finite(failures, "failures")
    if any((count < 0).any() for count in counts):
        raise ValueError("successes and failures must not be negative.")
    return np.broadcast_arrays(*counts)
