"""Routing a stream so that its errors stay bounded under any drift."""

from collections.abc import Hashable
from copy import copy
from math import ceil, inf, log10
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.messages import warn_caller
from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Ints, Labels, Seed
from .._utils.validation import atomic_fit, check_fitted, check_number
from ..policies import Certificate
from ..predictions import Predictions
from ..predictions._predictions import canonical_score_name, check_predictions
from ._account import HISTORY, Account
from ._draws import draws, own_seed
from ._ids import as_ids, id_array, name_ids
from ._inputs import new_labels, new_rows, read_rows, read_truth
from ._ledger import NO_BIN, NO_LABEL, Ledger
from ._locks import locked
from ._routing import Routing
from ._steering import Steering, spendable

_FIXED = ("risk", "confidence", "reserve")
_WAITING = 100_000


class ErrorBudget(VersionedMixin, BaseEstimator):
    """Answer what a share of errors allows, and bound the errors made, under any drift.

    It routes each batch, audits a random share of its own answers, and moves its
    threshold as labels come back. With probability ``confidence``, its certificate's
    "most_errors" is at every moment at least the number of wrong answers among the
    first "n_settled", however the rows, the model and the delays of labels behave.

    It *aims* to keep that bound under the line ``risk * n_settled + reserve``. Rows in
    flight when the model goes bad can overshoot the line; it is then "overdrawn", and
    repays the debt from rows that are safer than ``risk``.

    Parameters
    ----------
    risk : float
        The share of wrong answers to aim for.
    confidence : float, default=0.9
        The probability, over the audit's draws, that the bound never fails.
    audit : float, default=0.05
        The chance that an answered row is checked. It may be changed between batches,
        but never to less than it was at `fit`.
    reserve : float, default=None
        The errors allowed on top of ``risk``, since an audit leaves some doubt. By
        default ``25 / audit``: twice that at a confidence of 0.99, thrice at 0.999.
    max_unsettled : int, default=None
        The most answers from the oldest audit that is still out. Further rows are
        referred, with a warning. By default 100,000 plus the rows of the batch, so that
        one of any size fits. That suits labels a week late at up to 14,000 rows a day;
        for more, raise it and ``remember``.
    remember : int, default=100_000
        An id is remembered until at least this many rows have been routed after its
        batch. An audit is remembered until settled, and for as long after its label.
    random_state : int, RandomState instance or None, default=None
        Seeds the audit. Whoever knows it knows which rows will be checked.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that the budget is for.
    reserve_ : float
        The reserve in use.
    expected_load_ : float
        The share of rows that people will see, referred or audited, if the stream is
        like the rows given to `fit` or `retune`.
    min_rows_ : float
        The length of such a stream at which the line comes down to twice ``risk``. For
        a shorter one, use `Risk`.

    See Also
    --------
    credal_sklearn.policies.Risk : A promise made in advance, which assumes no drift.
    credal_sklearn.plot.BudgetDisplay : Draws the bound against its line.
    even_sample : Turns the labels that come back into rows to calibrate on.

    Notes
    -----
    The bound assumes that reviewers are right, and that a row's truth does not depend
    on its own draw or later ones. An audited answer that is wrong counts as an error,
    even if the reviewer corrects it. The bound is of all answers together, and says
    nothing of one segment or one month.

    Threads may share a budget; processes need one each. Store it before releasing the
    answers that it gave, or they will be missing from its count after a restart.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import ErrorBudget
    >>> rng = np.random.default_rng(0)
    >>> confidence = rng.beta(4, 1, 32_000)
    >>> rows = Predictions.from_confidence(confidence)
    >>> right = rng.random(32_000) < confidence
    >>> budget = ErrorBudget(0.1, random_state=0).fit(rows[:2000], right[:2000])
    >>> for batch in np.split(np.arange(2000, 32_000), 30):
    ...     routing = budget.route(rows[batch], ids=batch)
    ...     seen = routing.ids[routing.drawn]
    ...     _ = budget.update(seen, right[seen])
    >>> budget.certificate_["overdrawn"]
    False
    """

    def __init__(
        self,
        risk: float,
        *,
        confidence: float = 0.9,
        audit: float = 0.05,
        reserve: float | None = None,
        max_unsettled: int | None = None,
        remember: int = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.risk = risk
        self.confidence = confidence
        self.audit = audit
        self.reserve = reserve
        self.max_unsettled = max_unsettled
        self.remember = remember
        self.random_state = random_state

    @locked
    @atomic_fit
    def fit(self, predictions: Predictions, y: ArrayLike) -> Self:
        """Open a new account, with labelled rows that guide the first thresholds.

        Parameters
        ----------
        predictions : Predictions
            For rows that the model has not seen. The bound owes them nothing.
        y : array-like of shape (n_rows,)
            Their true labels.

        Returns
        -------
        self
            The budget, with no memory of earlier rows. To keep that, use `retune`.
        """
        self._check_parameters()
        check_predictions(predictions)
        nines = max(-log10(1 - self.confidence), 1)
        reserve = ceil(round(25 * nines / self.audit, 6))
        self.reserve_ = reserve if self.reserve is None else self.reserve
        self.classes_ = predictions.classes
        self._started_with = {name: getattr(self, name) for name in _FIXED}
        self._account = Account(
            *map(float, (self.risk, self.confidence, self.audit, self.reserve_))
        )
        self._ledger, self._seed = Ledger(), own_seed(self.random_state)
        self._has_own_ids = self._is_stalled = False
        return self.retune(predictions, y)

    @locked
    @atomic_fit
    def retune(self, predictions: Predictions, y: ArrayLike) -> Self:
        """Steer by a new model or score from here on, and keep the account.

        Parameters
        ----------
        predictions : Predictions
            The new model's, with the same classes, for rows that it has not seen.
        y : array-like of shape (n_rows,)
            Their true labels.

        Returns
        -------
        self
            The budget. Audits that are still out count as before.
        """
        self._check_running()
        columns, scores, usable = read_rows(predictions, self.classes_)
        wrong = columns != read_truth(y, self.classes_, "predictions", len(columns))
        if not usable.any():
            raise ValueError("A warm start needs rows that may be answered; got none.")
        steering = Steering(scores[usable], wrong[usable], self._account)
        n_bins = steering.n_open_bins(steering.forecast.usual, 0, 0, 0)
        share = float(steering.forecast.shares[:n_bins].sum() * usable.mean())
        if not share:
            warn_caller(
                f"No scores of these {len(scores)} rows look safe enough for "
                f"risk={self.risk:g}. The budget refers rows until their labels do."
            )
        self.expected_load_ = 1 - share * (1 - self.audit)
        self.min_rows_ = ceil(self.reserve_ / self.risk / share) if share else inf
        self._steering, self._score_name = steering, _score_of(predictions)
        self._ledger["bin"][:] = NO_BIN
        return self

    @locked
    def route(self, predictions: Predictions, ids: ArrayLike | None = None) -> Routing:
        """Answer or refer each row, and draw the audit.

        Parameters
        ----------
        predictions : Predictions
            The next rows, any number of them.
        ids : array-like of shape (n_rows,), default=None
            A key for each row; by default, a running number from 0. A remembered id
            gets its first result again and is not counted twice, so a retry is safe.
            A new row needs a new id: an index that restarts in each batch will not do.

        Returns
        -------
        Routing
            The ``ids`` and ``labels``, and the rows ``abstained`` on and ``audited``.
        """
        self._check_running()
        rows = read_rows(predictions, self.classes_)
        ledger, start = self._ledger, self._account.n_routed
        keys = [*range(start, start + len(predictions))] if ids is None else as_ids(ids)
        slots = ledger.find(keys)
        if ids is None and (slots >= 0).any():
            raise ValueError(
                f"The running numbers {name_ids(keys, slots >= 0)} are taken by ids "
                "that were given earlier. Give ids for every batch, or for none."
            )
        new = new_rows(keys, slots, rows, ledger)
        if len({_score_of(predictions), self._score_name} - {None}) > 1:
            warn_caller(
                f"The budget steers by {self._score_name!r}, but the score is "
                f"{predictions.score_name!r}. The bound holds; call retune to answer "
                "the right rows."
            )

        fates = self._decide(rows.scores[new], rows.usable[new]) if len(new) else {}
        ledger["touched"][slots[slots >= 0]] = start + len(new)
        if len(new):
            ledger.forget(start, self.remember)
            fresh = keys if len(new) == len(keys) else [keys[i] for i in new]
            ledger.add(fresh, label=rows.columns[new], **fates)
            self._has_own_ids |= ids is not None
            self._account.n_routed += len(new)
            self._account.n_answered += int(fates["answered"].sum())
            self._account.settle(ledger)
        slots = np.arange(len(ledger.ids) - len(new), len(ledger.ids))
        if len(new) < len(keys):
            slots = ledger.find(keys)
        return Routing(
            ids=id_array(keys),
            labels=self.classes_[ledger["label"][slots]],
            abstained=~ledger["answered"][slots],
            audited=ledger["audited"][slots],
            label_probability=ledger["chance"][slots],
        )

    @locked
    def update(self, ids: ArrayLike, y: ArrayLike) -> Self:
        """Take true labels, however late and in any order.

        Every audited row needs one. Those of referred rows are optional, and show a
        change sooner. Those of other rows, such as complaints, are no fair sample, and
        have no effect. The same label twice is harmless.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            Of rows that were routed, and are remembered.
        y : array-like of shape (n_rows,)
            Their true labels.

        Returns
        -------
        self
            The budget.
        """
        self._check_running()
        ledger, account, keys = self._ledger, self._account, as_ids(ids)
        truth, slots = read_truth(y, self.classes_, "ids", len(keys)), self._find(keys)
        new = new_labels(keys, slots, truth, ledger)
        slots, truth = slots[new], truth[new]

        account.label(ledger, slots, truth)
        self._settle(slots[ledger["audited"][slots]])

        is_drawn = ledger["audited"][slots] | ~ledger["answered"][slots]
        if len(slots := slots[is_drawn & (ledger["bin"][slots] != NO_BIN)]):
            last_row = int(ledger["position"][slots].max())
            wrong = ledger.counts_as_error(slots)
            self._steering.forecast.learn(ledger["bin"][slots], wrong, last_row)
            is_probe = ledger["audited"][slots] & (ledger["chance"][slots] > self.audit)
            if not is_probe.all():
                self._steering.last_heard = account.n_routed
        return self

    @locked
    def write_off(self, ids: ArrayLike) -> Self:
        """Settle audits that will never come back, as errors.

        That is dear: each adds a little over ``1 / audit`` to the bound, 20 to 25
        errors by default. A label replaces it, if that comes within ``remember`` rows.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            Of audited rows; see `pending_ids_`. Any that have a label keep it.

        Returns
        -------
        self
            The budget.
        """
        self._check_running()
        ledger, keys = self._ledger, as_ids(ids)
        slots = self._find(keys)
        is_other = slots >= 0
        is_other[is_other] = ~ledger["audited"][slots[is_other]]
        if is_other.any():
            raise ValueError(
                f"The ids {name_ids(keys, is_other)} were not audited, and need no "
                "label. Only those in pending_ids_ can be written off."
            )
        slots = slots[slots >= 0]
        slots = slots[ledger.is_out(slots)]
        ledger["written_off"][slots] = True
        self._settle(slots)
        return self

    @property
    @locked
    def pending_ids_(self) -> Labels:
        """The ids of the audits that are still out, oldest first."""
        check_fitted(self)
        return id_array([self._ledger.ids[slot] for slot in self._ledger.pending()])

    @property
    @locked
    def certificate_(self) -> Certificate:
        """The bound now: "most_errors" among the first "n_settled" answers.

        Those are all up to the first audit that is still out. It also has "reserve",
        "overdrawn", "n_routed", "n_answered", "n_pending" and "n_written_off".
        """
        check_fitted(self)
        return self._account.certificate(self._ledger)

    @property
    @locked
    def history_(self) -> dict[str, Ints]:
        """Columns "n_routed", "n_answered", "n_settled" and "most_errors", over time.

        It has at most 1,024 moments: of a stretch, the one that was worst for the line.
        """
        check_fitted(self)
        return dict(zip(HISTORY, self._account.history.T.copy(), strict=True))

    @locked
    def __getstate__(self) -> dict[str, Any]:
        # Copies, since other threads may go on while these are written.
        state = dict(super().__getstate__())
        if "_ledger" in state:
            state["_ledger"] = self._ledger.to_state()
            state["_account"] = copy(self._account)
            state["_steering"] = copy(self._steering)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_ledger" in state:
            self._ledger = Ledger.from_state(state["_ledger"])

    def _decide(self, scores: Floats, usable: Bools) -> dict[str, Any]:
        """The ledger's columns for new rows. No row's fate depends on its own draw."""
        account, ledger, steering = self._account, self._ledger, copy(self._steering)
        start, n_rows = account.n_routed, len(scores)
        bins = steering.forecast.bins(scores)
        errors = steering.forecast.errors_at(start + n_rows / 2)
        steering.see(bins[usable], errors)
        room = account.slack(ledger, steering.forecast.errors_now)
        slack, forgone = spendable(*room, account.reserve, account.forgone)
        is_open = bins < steering.n_open_bins(errors, slack, n_rows, start)
        answered = usable & (is_open | steering.probes(bins, start))
        chances = np.where(is_open, float(self.audit), 1.0)
        audited = answered & (draws(self._seed, start, n_rows) < chances)

        n_before = account.n_answered + answered.cumsum() - answered
        oldest: float = account.n_settled
        if not len(ledger.unsettled):
            oldest = n_before[audited.argmax()] if audited.any() else inf
        limit = self.max_unsettled or _WAITING + n_rows
        is_over = answered & (n_before - oldest >= limit)
        if is_over.any() and not self._is_stalled:
            warn_caller(
                f"max_unsettled={limit} answers wait for an audit, so further rows are "
                "referred. Update or write off the oldest pending_ids_, or raise "
                "max_unsettled."
            )
        if answered.any():
            self._is_stalled = bool(is_over.any())
        self._steering, account.forgone = steering, forgone
        answered &= ~is_over
        return {
            "position": start + np.arange(n_rows),
            "n_before": n_before,
            "touched": start + n_rows,
            "truth": NO_LABEL,
            "score": scores,
            "bin": np.where(usable, bins, NO_BIN),
            "chance": np.where(answered, chances, 1.0),
            "answered": answered,
            "audited": audited & answered,
            "written_off": False,
        }

    def _settle(self, audits: Ints) -> None:
        if len(audits):
            self._ledger["touched"][audits] = self._account.n_routed
            self._account.settle(self._ledger)

    def _find(self, keys: list[Hashable]) -> Ints:
        """The slots; -1 for a running number that was issued, and is forgotten."""
        slots = self._ledger.find(keys)
        is_unknown, n_issued = slots < 0, self._account.n_routed
        for place in np.flatnonzero(is_unknown & (not self._has_own_ids)):
            key = keys[place]
            is_unknown[place] = not (isinstance(key, int) and 0 <= key < n_issued)
        if is_unknown.any():
            raise ValueError(
                f"The ids {name_ids(keys, is_unknown)} were never routed, or are older "
                f"than remember={self.remember} rows. Nothing has been changed. Those "
                "in pending_ids_ are always taken; for the others, raise remember."
            )
        return slots

    def _check_parameters(self) -> None:
        check_number(self.risk, "risk", "(0, 1)")
        check_number(self.confidence, "confidence", "(0, 1)")
        check_number(self.audit, "audit", "(0, 1]")
        if self.max_unsettled is not None:
            check_number(self.max_unsettled, "max_unsettled", "[1, inf]")
        check_number(self.remember, "remember", "[1, inf)")
        if self.reserve is not None:
            check_number(self.reserve, "reserve", "[0, inf)")

    def _check_running(self) -> None:
        check_fitted(self)
        self._check_parameters()
        if any(getattr(self, name) != self._started_with[name] for name in _FIXED):
            raise ValueError(
                f"The budget started with {self._started_with}, and its account holds "
                "for those alone. Set them back, or fit a new one."
            )
        if self.audit < self._account.least_audit:
            raise ValueError(
                f"audit cannot fall below {self._account.least_audit:g}, for which the "
                f"bound was set up; got {self.audit!r}. Fit a new budget for that."
            )


def _score_of(predictions: Predictions) -> str | None:
    name, n_classes = predictions.score_name, len(predictions.classes)
    return canonical_score_name(name, predictions._on_sets, n_classes)
