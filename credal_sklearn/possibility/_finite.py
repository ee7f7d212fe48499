"""Possibility functions on a finite set of hypotheses."""

from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats
from ._base import TIE, check_alpha, log_of_values, log_posterior, read_only


class FinitePossibility(VersionedMixin):
    """A possibility for each of a few hypotheses, which need not be numbers.

    Parameters
    ----------
    hypotheses : iterable of hashable
        Distinct names, numbers or tuples.
    values : float or array-like of shape (m,), default=1
        The possibility of each hypothesis, in [0, 1]. They are divided by their
        maximum. The default is ignorance.

    See Also
    --------
    GridPossibility : For a real number.

    References
    ----------
    .. [1] N. M. Hieu, J. Houssineau, N. K. Chada and E. Delande, "Decoupling epistemic
       and aleatoric uncertainties using possibility theory", poster.

    Examples
    --------
    Which of three coins gave 7 heads in 10 tosses?

    >>> from scipy.stats import binom
    >>> from credal_sklearn.possibility import FinitePossibility
    >>> coin = FinitePossibility(["tails", "fair", "heads"])
    >>> coin = coin.update(binom.logpmf(7, 10, [0.2, 0.5, 0.8]))
    >>> coin.cut(0.15)
    ('fair', 'heads')
    >>> coin.necessity(["fair", "heads"])
    0.996...
    """

    def __init__(self, hypotheses: Iterable[Hashable], values: ArrayLike = 1.0) -> None:
        hypotheses = tuple(hypotheses)
        if not hypotheses or len(set(hypotheses)) < len(hypotheses):
            raise ValueError("hypotheses must be one or more distinct values.")
        self._hypotheses = hypotheses
        self._log_values = log_of_values(values, len(hypotheses))

    @property
    def hypotheses(self) -> tuple[Hashable, ...]:
        """The hypotheses, in the order given."""
        return self._hypotheses

    @property
    def values(self) -> Floats:
        """The possibility of each hypothesis, of shape (m,)."""
        return read_only(np.exp(self._log_values))

    @property
    def modes(self) -> tuple[Hashable, ...]:
        """All the hypotheses of possibility 1: the variable's expected value."""
        return self.cut(1)

    @property
    def mode(self) -> Hashable:
        """A most possible hypothesis; after an update, the MAP estimate."""
        return self._hypotheses[self._log_values.argmax()]

    def __call__(self, hypothesis: Hashable) -> float:
        """Return the possibility of one hypothesis."""
        return self.possibility([hypothesis])

    def log(self, hypothesis: Hashable) -> float:
        """Return the log of the possibility of one hypothesis, without underflow.

        Parameters
        ----------
        hypothesis : hashable
            One of `hypotheses`.

        Returns
        -------
        float
            At most 0, and -inf if it is ruled out.
        """
        return self._log_values[self._mask([hypothesis])].item()

    def cut(self, alpha: float) -> tuple[Hashable, ...]:
        """Return the hypotheses whose possibility is at least ``alpha``.

        Parameters
        ----------
        alpha : float in (0, 1]
            The level of the cut; 1 gives the modes.

        Returns
        -------
        tuple
            In the order of `hypotheses`.
        """
        check_alpha(alpha)
        kept = np.flatnonzero(self._log_values >= np.log(alpha) - TIE)
        return tuple(self._hypotheses[index] for index in kept)

    def possibility(self, event: Iterable[Hashable]) -> float:
        """Return the highest possibility among the hypotheses in ``event``.

        Parameters
        ----------
        event : iterable of hashable
            Some of `hypotheses`.

        Returns
        -------
        float
            How far the event is from being ruled out.
        """
        return float(self.values[self._mask(event)].max(initial=0))

    def necessity(self, event: Iterable[Hashable]) -> float:
        """Return one minus the highest possibility outside ``event``.

        Parameters
        ----------
        event : iterable of hashable
            Some of `hypotheses`.

        Returns
        -------
        float
            How certain the event is.
        """
        return 1 - float(self.values[~self._mask(event)].max(initial=0))

    def update(self, log_likelihood: ArrayLike) -> Self:
        """Return the posterior: this function times a likelihood, rescaled.

        Parameters
        ----------
        log_likelihood : array-like of shape (m,)
            The log-likelihood of all the data under each hypothesis, up to a
            constant. ``-inf`` rules a hypothesis out.

        Returns
        -------
        FinitePossibility
            A new function; this one is unchanged.
        """
        posterior = type(self)(self._hypotheses)
        posterior._log_values = log_posterior(self._log_values, log_likelihood)
        return posterior

    def _mask(self, event: Iterable[Hashable]) -> Bools:
        if isinstance(event, str):
            raise TypeError(f"An event is a collection of hypotheses: [{event!r}].")
        event = set(event)
        if unknown := event.difference(self._hypotheses):
            raise ValueError(f"Unknown hypotheses: {sorted(unknown, key=repr)}.")
        return np.array([hypothesis in event for hypothesis in self._hypotheses])

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self._hypotheses)} hypotheses, "
            f"mode {self.mode!r}>"
        )
