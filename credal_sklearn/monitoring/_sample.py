"""From the labels that a deployment yields, to rows that a policy can calibrate on."""

import numpy as np
from numpy.typing import ArrayLike

from .._utils.crossfit import code_groups
from .._utils.messages import warn_caller
from .._utils.typing import Bools, Floats, Ints, Seed
from .._utils.validation import as_column
from ._base import as_stream
from ._draws import draws, own_seed


def even_sample(
    label_probability: ArrayLike,
    drawn: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
) -> Ints:
    """Thin the labelled rows of a review log to a plain sample of all its rows.

    A log has labels for every referred row, and for few of the answered ones. A policy
    that is fitted on all of those gives a false certificate. Here a labelled row is
    kept with the least ``label_probability`` over its own, which evens the chances.

    Parameters
    ----------
    label_probability : array-like of shape (n_rows,)
        For *every* row of the log, labelled or not, the chance that it had of going to
        a person: from `ReviewQueue` or `Routing`, one batch after another.
    drawn : array-like of bool, of shape (n_rows,), or of positions
        The rows that were referred or audited, and no others. Wait until all have their
        labels: slow labels and complaints are no fair sample.
    groups : array-like of shape (n_rows,), default=None
        Rows that depend on each other, such as one customer's. At most one of each is
        kept, and large groups are not favoured, as they would be if ``groups`` went
        only to ``fit``.
    random_state : int, RandomState instance or None, default=None
        Seeds the thinning. To try seeds until a policy pleases voids its promise.

    Returns
    -------
    ndarray of int
        The positions of the rows to calibrate on, in order.

    See Also
    --------
    review_queue : Refers and audits a fixed number of rows.
    ErrorBudget : Refers and audits within a budget of errors.

    Notes
    -----
    If each row was drawn independently, as by `ErrorBudget`, a policy is exact on the
    sample under its usual assumptions. `review_queue` audits a fixed number of rows;
    that case is checked by simulation, not proved.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import even_sample, review_queue
    >>> day = Predictions.from_confidence(np.arange(1000))
    >>> queue = review_queue(day, 200, audit=80, random_state=0)
    >>> rows = even_sample(queue.label_probability, queue.drawn, random_state=0)
    >>> int(queue.drawn.sum()), len(rows)
    (280, 99)
    """
    chances = as_stream(label_probability, "label_probability", "probabilities")
    if not len(chances) or chances.min() < 0 or chances.max() > 1:
        raise ValueError("label_probability must hold a number in [0, 1] for each row.")
    if n_hopeless := np.count_nonzero(chances == 0):
        raise ValueError(
            f"{n_hopeless} rows had no chance of a label, so no sample stands for "
            "them. Audit some answered rows of every batch, and leave none waiting."
        )
    is_drawn = _as_mask(drawn, len(chances))
    _check_draw(chances, is_drawn)
    # Under the budget's own random_state, the thinning must not repeat its audit.
    seed, n_rows = [*own_seed(random_state), 1], len(chances)
    is_kept = is_drawn & (draws(seed, 0, n_rows) < chances.min() / chances)
    if groups is None:
        return np.flatnonzero(is_kept)
    order = np.argsort(draws(seed, n_rows, n_rows))
    chosen = order[np.unique(code_groups(groups, n_rows)[order], return_index=True)[1]]
    return np.sort(chosen[is_kept[chosen]])


def _as_mask(drawn: ArrayLike, n_rows: int) -> Bools:
    given = as_column(drawn, "drawn")
    if given.dtype == object:
        given = np.array(given.tolist())
    if given.dtype.kind in "biuf":
        if len(given) == n_rows and np.isin(given, (0, 1)).all():
            return given.astype(bool)
        mask = np.isin(np.arange(n_rows), given)
        if given.dtype != bool and mask.sum() == len(given):
            return mask
    raise ValueError(
        f"drawn must hold a boolean for each of the {n_rows} rows, or distinct "
        f"positions among them; got {len(given)} values of dtype {given.dtype}."
    )


def _check_draw(chances: Floats, is_drawn: Bools) -> None:
    if n_missing := np.count_nonzero((chances == 1) & ~is_drawn):
        raise ValueError(
            f"{n_missing} rows with a label_probability of 1 are not in drawn. It must "
            "hold all referred and audited rows, and all of them need their labels."
        )
    found, expected = int(is_drawn.sum()), chances.sum()
    if abs(found - expected) > 5 * (1 + np.sqrt(chances @ (1 - chances))):
        warn_caller(
            f"drawn holds {found} rows, but label_probability would draw about "
            f"{expected:.0f}. The sample is even only if both cover every row of the "
            "log, and drawn holds just those that were referred or audited."
        )
