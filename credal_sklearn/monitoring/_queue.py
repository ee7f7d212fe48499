"""Choosing the rows that people look at."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Ints, Seed
from .._utils.validation import as_column
from ..predictions import Predictions
from ..predictions._predictions import check_predictions


@dataclass(frozen=True, eq=False)
class ReviewQueue(VersionedMixin):
    """The positions of the rows that people look at; no row is in two of these.

    Parameters
    ----------
    referred : ndarray of int
        The rows to decide, worst first.
    audited : ndarray of int
        Answered rows to check, drawn at random, in their own order.
    waiting : ndarray of int
        Rows that the policy abstained on and that found no room, worst first. To answer
        them would void its promise.
    label_probability : ndarray of shape (n_rows,), default=None
        For each row of the batch, the chance that it had of going to a person: 1 if it
        is referred, the audit's share if it is answered, and 0 if it waits.

    See Also
    --------
    review_queue : Makes one.
    even_sample : Turns a log of queues into rows to calibrate on.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import review_queue
    >>> day = Predictions([0, 1], [0, 1, 1], uncertainty=[0.3, 0.1, 0.4])
    >>> review_queue(day, 1, audit=1, abstained=[True, False, True])
    ReviewQueue(referred=array([2]), audited=array([1]), waiting=array([0]))
    """

    referred: Ints
    audited: Ints
    waiting: Ints
    label_probability: Floats | None = field(default=None, repr=False)

    @property
    def drawn(self) -> Bools:
        """For each row of the batch, whether it is referred or audited."""
        if self.label_probability is None:
            raise AttributeError("drawn needs the queue's label_probability.")
        rows = np.arange(len(self.label_probability))
        return np.isin(rows, self.referred) | np.isin(rows, self.audited)


def review_queue(
    predictions: Predictions,
    n: int,
    *,
    audit: int = 0,
    abstained: ArrayLike | None = None,
    random_state: Seed = None,
) -> ReviewQueue:
    """Fill the reviewers' day with the most doubtful rows, and draw a random audit.

    Parameters
    ----------
    predictions : Predictions
        The rows that have come in.
    n : int
        How many to refer: exactly that many, unless there are fewer rows. Of equal
        scores, the earlier row goes first.
    audit : int, default=0
        How many of the answered rows to check, or all if there are fewer. Only their
        labels say whether a promise holds.
    abstained : array-like of bool, of shape (n_rows,), default=None
        A policy's abstentions. They go ahead of all other rows, and are never audited.
        So it is with the rows that ``predictions`` must refer.
    random_state : int, RandomState instance or None, default=None
        Seeds the audit.

    Returns
    -------
    ReviewQueue
        Positions in ``predictions``: ``referred``, ``audited`` and ``waiting``; and
        each row's ``label_probability``.

    See Also
    --------
    RiskMonitor : Takes the results of the audit.
    credal_sklearn.policies.Coverage : Refers a share on average, one row at a time.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import review_queue
    >>> day = Predictions([0, 1], [0, 1, 1, 0], uncertainty=[0.3, 0.1, 0.4, 0.2])
    >>> review_queue(day, 2).referred
    array([2, 0])
    """
    check_predictions(predictions)
    for name, count in ("n", n), ("audit", audit):
        if not isinstance(count, Integral) or isinstance(count, bool) or count < 0:
            raise ValueError(
                f"{name} must be a whole number of rows, 0 or more; got {count!r}."
            )
    flags = (
        np.zeros(len(predictions))
        if abstained is None
        else as_column(abstained, "abstained")
    )
    if len(flags) != len(predictions) or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"abstained must hold a boolean for each of the {len(predictions)} rows; "
            f"got {len(flags)} values of dtype {flags.dtype}."
        )
    if predictions.must_refer is not None:
        flags = (flags == 1) | predictions.must_refer
    order = np.lexsort((-predictions.uncertainty, flags == 0))
    n_held = max(n, np.count_nonzero(flags))
    answered = np.sort(order[n_held:])
    audited = check_random_state(random_state).permutation(answered)[:audit]
    chances = np.zeros(len(predictions))
    chances[order[:n]], chances[answered] = 1, len(audited) / max(len(answered), 1)
    return ReviewQueue(order[:n], np.sort(audited), order[n:n_held], chances)
