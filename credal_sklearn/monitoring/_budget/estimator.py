"""Routing a stream so that its errors stay bounded under any drift."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import datetime, timedelta
from importlib import import_module
from itertools import compress
from math import ceil, inf, log10
from secrets import randbelow
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ..._utils.messages import import_optional, warn_caller
from ..._utils.storage import VersionedMixin
from ..._utils.typing import Bools, Ints, Labels, Seed
from ..._utils.validation import atomic_fit, check_fitted, check_number, group_segments
from ...policies import Certificate
from ...policies._claims import check_levels, levels_by_class, to_jsonable
from ...predictions import Predictions
from ...predictions._predictions import canonical_score_name, check_predictions
from .._locks import lock_of, locked
from .._review import derive_seed
from .accounts import Terms, make_certificate
from .ids import as_ids, first_places, id_array, name_ids
from .inputs import (
    check_one_id_a_row,
    check_retries,
    find_corrections,
    find_new_labels,
    find_new_rows,
    read_predictions,
    read_truth,
)
from .ledger import Ledger, MemoryLedger, Rows, is_pending, now, select
from .routing import Routing, make_log
from .state import State
from .status import check_window, make_status, read_window
from .stores import MemoryStore, Store
from .urls import hide_password, without_password

# The parameters that an account holds for, and those that all its workers share.
_FIXED = ("risk", "recall", "confidence", "reserve", "name")
_SETTINGS = ("audit", "reserve", "max_unsettled", "remember")
# A default id is the row's position, plus a random multiple of this after a jump.
_ID_STRIDE, _N_STRIDES = 2**32, 2**20


class ErrorBudget(VersionedMixin, BaseEstimator):
    """Answer what a share of errors allows, and bound the errors made, under any drift.

    It routes each batch, audits a random share of its own answers, and moves its
    thresholds as labels come back. With probability ``confidence``, every claim of its
    certificate holds at every moment, however the rows, the model and the delays of
    labels behave: at most "most_errors" of the first "n_settled" answers are wrong, and
    each class of ``recall`` has at least the recall that is claimed.

    It *aims* to keep each bound under a line: what ``risk`` or ``recall`` allows, plus
    a reserve. Rows in flight when the model goes bad can overshoot the line; it is then
    "overdrawn", and repays the debt by answering only safer rows.

    If the predictions given to `fit` have segments, each segment has its own accounts.
    It abstains on the rows of any other segment.

    Parameters
    ----------
    risk : float, default=None
        The share of wrong answers to aim for. Give it, ``recall``, or both.
    recall : dict or float, default=None
        For each class to protect, the share of its rows that should be answered rightly
        or abstained on; one number stands for all classes. It needs probabilities, and
        the labels of the abstained rows.
    storage : str, URL or Engine, default=None
        An SQLite or PostgreSQL database, as SQLAlchemy takes it, that any number of
        workers may share: for example "sqlite:///budget.db". It needs the extra
        ``sql``. None keeps the budget in memory, for the threads of one process.
    name : str, default="default"
        The budget's name in the database, which may hold several.
    timeout : float, default=30.0
        The seconds to wait for a database that is locked or cannot be reached. Then the
        call raises an ``OSError``.
    confidence : float, default=0.9
        The probability, over the audit's draws, that no bound ever fails.
    audit : float, default=0.05
        The least chance that an answered row is checked. While ``risk`` seems to be
        exceeded, it rises up to sixfold. It may be changed between batches, but never
        to less than it was at `fit`.
    reserve : float, default=None
        The errors or misses that each account allows on top of its aim, since an audit
        leaves some doubt. By default ``25 / audit``, and as much again for each tenfold
        of the number of bounds, or of ``1 / (1 - confidence)`` beyond ten.
    max_unsettled : int, default=None
        The most answers from the oldest audit that is still out. It abstains on further
        rows, with a warning. By default 100,000 plus the rows of the batch, so that
        one of any size fits. That suits labels a week late at up to 14,000 rows a day;
        for more, raise it and ``remember``.
    remember : int, default=100_000
        In memory, an id is remembered until at least this many rows have been routed
        after its batch, and an audit until it is settled and for as long after its
        label. A database remembers all, until `forget` is called.
    random_state : int, RandomState instance or None, default=None
        Seeds the audit. Whoever knows it knows which rows will be checked.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that the budget is for.
    reserve_ : float
        The reserve of each account.

    See Also
    --------
    credal_sklearn.policies.Risk : A promise made in advance, which assumes no drift.
    credal_sklearn.plot.BudgetDisplay : Draws the bound against its line.
    even_sample : Turns the labels that come back into rows to calibrate on.

    Notes
    -----
    The bound holds whenever every settled label is right; `correct` replaces one that
    is not. It assumes that a row's truth does not depend on its own draw or later ones.
    An audited answer that is wrong counts as an error, even if the reviewer mends it.
    A bound is of the whole stream so far; `status` has estimates for the last days.

    A change to ``audit``, ``max_unsettled`` or ``remember`` is stored by the next call
    that writes, and then holds for every worker.

    A stored budget with a ``storage`` holds only where that is, without a password.
    If that came in a query, a ``URL`` or an ``Engine``, the place is left out too. Give
    ``storage`` again by `set_params`, or use `open`.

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

    _store: Any
    _identity: str  # of its account
    _next_id: int | None  # the default id after those that this object has routed

    def __init__(
        self,
        risk: float | None = None,
        *,
        recall: Mapping[Any, float] | float | None = None,
        storage: Any = None,
        name: str = "default",
        timeout: float = 30.0,
        confidence: float = 0.9,
        audit: float = 0.05,
        reserve: float | None = None,
        max_unsettled: int | None = None,
        remember: int = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.risk = risk
        self.recall = recall
        self.storage = storage
        self.name = name
        self.timeout = timeout
        self.confidence = confidence
        self.audit = audit
        self.reserve = reserve
        self.max_unsettled = max_unsettled
        self.remember = remember
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, hide_password(value) if name == "storage" else value)

    @classmethod
    def open(
        cls, storage: Any, name: str = "default", *, timeout: float = 30.0
    ) -> Self:
        """Go on with a budget that a database holds.

        One that an earlier release stored is upgraded, after which that release
        refuses it.

        Parameters
        ----------
        storage : str, URL or Engine
            The database.
        name : str, default="default"
            The budget's name in it.
        timeout : float, default=30.0
            The seconds to wait for a database that is locked or cannot be reached.

        Returns
        -------
        ErrorBudget
            Fitted, with the parameters of its account.
        """
        budget = cls(storage=storage, name=name, timeout=timeout)
        store = budget._connect()
        store.check_exists()
        with store.transaction(write=False, wait=timeout) as (state, _):
            terms = state.terms
        labels = terms.classes[terms.protected].tolist()
        recall = dict(zip(labels, terms.recalls, strict=True)) or None
        budget.set_params(risk=terms.risk, recall=recall, confidence=terms.confidence)
        return budget.set_params(**_settings_of(state))._attach(store, state)

    @locked
    @atomic_fit
    def fit(self, predictions: Predictions, y: ArrayLike) -> Self:
        """Open a new account, with labelled rows that guide the first thresholds.

        It refuses to replace an account that ``storage`` already holds.

        Parameters
        ----------
        predictions : Predictions
            For rows that the model has not seen. The bounds owe them nothing.
        y : array-like of shape (n_rows,)
            Their true labels.

        Returns
        -------
        self
            The budget, with no memory of earlier rows. To keep that, use `retune`.
        """
        self._check_parameters()
        check_predictions(predictions)
        terms = self._make_terms(predictions)
        settings = to_jsonable({key: getattr(self, key) for key in _SETTINGS})
        state = State(terms, derive_seed(self.random_state), settings)
        _steer_by(state, predictions, y, predictions.model_fingerprint)
        store = MemoryStore(state, MemoryLedger.empty(len(terms.protected)))
        had_account = "classes_" in vars(self)
        self._attach(store, state)
        if not had_account:
            self._next_id = 0
        if self.storage is not None:
            self._move(store)
        return self

    def retune(self, predictions: Predictions, y: ArrayLike) -> Self:
        """Steer by a new model or score from here on, and keep the account.

        Parameters
        ----------
        predictions : Predictions
            The new model's, with the same classes and segments, for rows that it has
            not seen.
        y : array-like of shape (n_rows,)
            Their true labels.

        Returns
        -------
        self
            The budget. Audits that are still out count as before.
        """
        check_predictions(predictions)
        # This runs the model and hashes it, which must not keep other workers waiting.
        model = predictions.model_fingerprint
        with self._transaction() as (state, _):
            _steer_by(state, predictions, y, model)
        return self

    def route(self, predictions: Predictions, ids: ArrayLike | None = None) -> Routing:
        """Answer or abstain on each row, and draw the audit.

        Parameters
        ----------
        predictions : Predictions
            The next rows, any number of them.
        ids : array-like of shape (n_rows,), default=None
            A key for each row. A remembered id gets its first result again and is not
            counted twice, so a retry is safe. With other predictions it is an error,
            even after a `retune`. By default, ids are a running number from 0. It jumps
            unless this very object routed the last row, as after loading, so that no
            label of another copy's row can pass for one of this budget's.

        Returns
        -------
        Routing
            The ``ids`` and ``labels``, and the rows ``abstained`` on and ``audited``.
        """
        with self._transaction() as (state, ledger):
            rows = read_predictions(predictions, state.terms)
            start = self._first_default_id(state.tally.n_routed)
            keys = (
                [*range(start, start + len(predictions))]
                if ids is None
                else as_ids(ids)
            )
            check_one_id_a_row(keys, len(predictions))
            is_known, known = ledger.find(keys)
            if ids is None and is_known.any():
                raise ValueError(
                    f"The running numbers {name_ids(keys, is_known)} are taken by ids "
                    "that were given earlier. Give ids for every batch, or for none."
                )
            new = find_new_rows(keys, rows, is_known)
            if is_known.any():
                again = list(compress(keys, is_known)), select(rows, is_known)
                check_retries(*again, known)
            score_name = state.thresholds.score_name
            if len({_score_of(predictions), score_name} - {None}) > 1:
                warn_caller(
                    f"The budget steers by {score_name!r}, but the score is "
                    f"{predictions.score_name!r}. The bound holds; call retune to "
                    "answer the right rows."
                )
            routed = select(rows, new)
            if len(new):
                routed = state.route(routed, self.audit, self.max_unsettled)
                state.has_own_ids |= ids is not None
                if isinstance(self._store, MemoryStore):
                    self._store.sweep(self.remember, keep=known["position"])
                ledger.add([keys[place] for place in new], routed)
            ledger.touch(known["position"], state.tally.n_routed)
            self._next_id = start + len(new)
        if len(new) < len(keys):
            # Put the rows that came again back among the new ones.
            order = np.r_[new, np.flatnonzero(is_known)]
            places = np.empty(len(keys), dtype=np.intp)
            places[order] = np.arange(len(order))
            both = {name: np.concatenate([routed[name], known[name]]) for name in known}
            routed = select(both, places[first_places(keys)])
        return Routing(
            ids=id_array(keys),
            labels=self.classes_[routed["label"]],
            abstained=~routed["answered"],
            audited=routed["audited"],
            label_probability=routed["chance"],
        )

    def update(self, ids: ArrayLike, y: ArrayLike) -> Self:
        """Take true labels, however late and in any order.

        Every audited row needs one. Those of abstained rows show a change sooner, and a
        ``recall`` counts them as found. Those of other rows, such as complaints, are no
        fair sample, and only go into the `log`. The same label twice is harmless; to
        replace one, call `correct`.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            Of rows that were routed, and are remembered.
        y : array-like of shape (n_rows,)
            Their true labels, each one of ``classes_``.

        Returns
        -------
        self
            The budget.
        """
        with self._transaction() as (state, ledger):
            keys = as_ids(ids)
            truth = read_truth(y, self.classes_, len(keys), is_warm_start=False)
            is_known, known = self._find(keys, state, ledger)
            if (is_news := find_new_labels(keys, truth, is_known, known)).any():
                changes = _labelled(truth[is_known][is_news])
                state.relabel(ledger, select(known, is_news), changes)
        return self

    def correct(self, ids: ArrayLike, y: ArrayLike) -> Self:
        """Replace labels that `update` has taken, as when a reviewer has slipped.

        The counts, the bounds and the `log` then rest on the new labels. Decisions
        that were made meanwhile stand, and so do the earlier moments of `history_`.
        Repeating the call changes nothing.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            Of rows that have a label, and are remembered.
        y : array-like of shape (n_rows,)
            Their right labels, each one of ``classes_``.

        Returns
        -------
        self
            The budget.

        Notes
        -----
        The bounds hold whenever every settled label is right. To recheck only the
        labels that disagree with the model removes the false errors and leaves the
        hidden ones, which makes a bound too low.
        """
        with self._transaction() as (state, ledger):
            keys = as_ids(ids)
            truth = read_truth(y, self.classes_, len(keys), is_warm_start=False)
            is_known, known = ledger.find(keys)
            self._refuse_unknown(keys, ~is_known)
            if (differs := find_corrections(keys, truth, known)).any():
                state.relabel(ledger, select(known, differs), _labelled(truth[differs]))
        return self

    def write_off(self, ids: ArrayLike) -> Self:
        """Settle audits that will never come back, as errors and as misses.

        That is dear: each adds a little over ``1 / audit`` to the bound, 20 to 25
        errors by default. A label replaces it, if that comes while it is remembered.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            Of audited rows; see `pending_ids_`. Any that have a label keep it.

        Returns
        -------
        self
            The budget.
        """
        with self._transaction() as (state, ledger):
            keys = list(dict.fromkeys(as_ids(ids)))
            is_known, known = self._find(keys, state, ledger)
            if not known["audited"].all():
                names = name_ids(list(compress(keys, is_known)), ~known["audited"])
                raise ValueError(
                    f"The ids {names} were not audited, and need no label. Only those "
                    "in pending_ids_ can be written off."
                )
            if (pending := is_pending(known)).any():
                changes = {"written_off": pending[pending]}
                state.relabel(ledger, select(known, pending), changes)
        return self

    def status(
        self, window: int | timedelta | None = None, *, until: datetime | None = None
    ) -> dict[str, Any]:
        """Estimate how each account did on recent rows.

        Unlike the bounds of `certificate_`, these are estimates. They take the labels
        that are back for a fair sample of those that were asked for.

        Parameters
        ----------
        window : int or timedelta, default=None
            So many rows, or those routed in so long a time. By default 10,000 rows.
        until : datetime, default=None
            The end of the window, with a time zone. By default, now.

        Returns
        -------
        dict
            Columns that pandas and polars take, with a row for each account:

            - "segment", "measure" ("risk" or "recall"), "class" and "aim" name it.
            - "estimate" is its error rate among the answers, or its recall, and is NaN
              if labels are lacking. "low" and "high" are its range, at ``confidence``.
            - "n_rows" are its segment's rows in the window, "abstained" is the share of
              them abstained on, and "n_audits" counts the audits that are back.
            - "n_pending" counts its audits that are still out, in the window or not.
              The oldest is "oldest_pending_id", routed at "oldest_pending_at" in UTC.
            - "statement" has the estimate in words.
        """
        check_window(window, until)
        with self._transaction(write=False) as (state, ledger):
            rows = read_window(ledger, state.tally.n_routed, window, until)
            pending = ledger.read(state.tally.frontier, only_pending=True)
        return make_status(state.terms, rows, *pending)

    def log(self, start: int = 0) -> dict[str, Any]:
        """Give the routed rows in their order, each with its label once that is back.

        Parameters
        ----------
        start : int, default=0
            The position of the first row, counted over all rows routed. If rows have
            been forgotten, the log starts after the last of those.

        Returns
        -------
        dict
            Columns that pandas and polars take: "position", "id", "label", "score",
            "segment", "abstained", "audited", "drawn" (either of those two),
            "label_probability", "written_off", and the true label "y" or None. For each
            class of ``recall``, its probability is under ``"proba_"`` and its name.
            "model" counts the calls of `retune` before the row. Calibrate on the rows
            of one model only. "routed_at" and "labelled_at" are times in UTC, by the
            workers' clocks; a correction renews the latter. They are NaT where there is
            no label, or where a release before 0.5.0 did the work.
        """
        check_number(start, "start", "[0, inf)")
        with self._transaction(write=False) as (state, ledger):
            ids, rows = ledger.read(start)
        return make_log(ids, rows, state)

    def forget(self) -> Self:
        """Delete the settled rows that are more than ``remember`` rows old.

        The bounds are unchanged. A deleted id is no longer in the `log`, takes no
        label, and counts as new if it is routed again. In memory this happens unasked.

        Returns
        -------
        self
            The budget.
        """
        with self._transaction() as (state, ledger):
            tally = state.tally
            ledger.forget(tally.frontier, tally.n_routed - int(self.remember))
        return self

    @locked
    @atomic_fit
    def move_to(self, storage: Any) -> Self:
        """Move a budget from memory into a database, with its account and its rows.

        Parameters
        ----------
        storage : str, URL or Engine
            A database that holds no budget of this ``name``.

        Returns
        -------
        self
            The budget, which from now on works on the database.
        """
        self._check_running()
        if not isinstance(store := self._store, MemoryStore):
            raise ValueError("This budget is in a database already.")
        self.storage = storage
        self._move(store)
        return self

    @property
    def pending_ids_(self) -> Labels:
        """The ids of the audits that are still out, oldest first."""
        with self._transaction(write=False) as (state, ledger):
            return id_array(ledger.read(state.tally.frontier, only_pending=True)[0])

    @property
    def certificate_(self) -> Certificate:
        """The bounds now, with one of its "claims" for each account.

        They cover the rows up to the first audit that is still out. As totals over the
        segments it has "most_errors" among "n_settled" answers, "reserve", "overdrawn",
        "n_routed", "n_answered", "n_pending" and "n_written_off". Without a ``risk``,
        "most_errors" is None. "calibrated_at" and "model_fingerprint" are of the last
        `fit` or `retune`, though the bounds cover the answers of every model.
        """
        state = self._read_state()
        return make_certificate(state.terms, state.tally, state.origin)

    @property
    def history_(self) -> dict[str, Ints]:
        """Columns "n_routed", "n_answered", "n_settled" and the bounds, over time.

        The bounds are "most_errors" for a ``risk`` and, for each class of ``recall``,
        ``"most_missed_"`` and ``"least_found_"`` with its name. All are totals over the
        segments. It has at most 1,024 moments: of a stretch, the one that was worst for
        the lines.
        """
        state = self._read_state()
        return state.history.columns(state.terms, state.tally)

    @property
    def expected_load_(self) -> float:
        """The share of rows that people will see, abstained on or audited.

        It holds for a stream that is like the rows given to `fit` or `retune`.
        """
        return self._read_state().thresholds.expected_load

    @property
    def min_rows_(self) -> float:
        """The length of such a stream at which every reserve is down to its aim.

        On a shorter one, some account allows more than twice the errors or misses that
        were asked for; use a policy there.
        """
        return self._read_state().thresholds.min_rows or inf

    @locked
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.storage is not None:
            state["storage"] = without_password(self.storage)
        if "_store" in state:
            is_in_memory = isinstance(self._store, MemoryStore)
            state["_store"] = self._store.to_stored() if is_in_memory else None
            state["_connected_to"] = state["_next_id"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if vars(self).get("_store") is not None:
            self._store = MemoryStore.from_stored(vars(self)["_store"])

    def _make_terms(self, predictions: Predictions) -> Terms:
        classes, segments = predictions.classes, predictions.segments
        levels = np.full(len(classes), np.nan)
        if self.recall is not None:
            levels = levels_by_class(self.recall, "recall", classes)
        protected = np.flatnonzero(~np.isnan(levels))
        terms = Terms(
            classes=classes,
            segments=None if segments is None else group_segments(segments)[0],
            risk=None if self.risk is None else float(self.risk),
            protected=protected.tolist(),
            recalls=levels[protected].tolist(),
            confidence=float(self.confidence),
            least_audit=float(self.audit),
            reserve=0,
        )
        usual = ceil(round(25 * max(-log10(terms.level), 1) / self.audit, 6))
        terms.reserve = float(usual if self.reserve is None else self.reserve)
        return terms

    def _attach(self, store: Store, state: State) -> Self:
        terms, self._identity = state.terms, state.identity
        self.classes_, self._least_audit = terms.classes, terms.least_audit
        self.reserve_ = int(terms.reserve) if terms.reserve % 1 == 0 else terms.reserve
        self._started_with = {key: copy(getattr(self, key)) for key in _FIXED}
        self._store = store
        self._connected_to: Any = self.storage, self.timeout
        self._settings = {key: getattr(self, key) for key in _SETTINGS}
        self._next_id = None
        return self

    def _first_default_id(self, n_routed: int) -> int:
        """Go on counting, unless another copy of the account may have come between."""
        if self._next_id is not None and self._next_id % _ID_STRIDE == n_routed:
            return self._next_id
        return _ID_STRIDE * (1 + randbelow(_N_STRIDES)) + n_routed

    def _connect(self) -> Any:
        check_number(self.timeout, "timeout", "(0, 1e6]")
        if not (isinstance(self.name, str) and self.name.isprintable()):
            raise ValueError(f"name must be printable text; got {self.name!r}.")
        import_optional("sqlalchemy", "storage", extra="sql")
        database = import_module(f"{__package__}.database")
        return database.DatabaseStore(self.storage, self.name, self.timeout)

    def _move(self, memory: MemoryStore) -> None:
        store = self._connect()
        store.create(memory.state, *memory.ledger.read(0))
        self._store, self._connected_to = store, (self.storage, self.timeout)
        self._started_with = self._started_with | {"name": self.name}

    @contextmanager
    def _transaction(self, write: bool = True) -> Iterator[tuple[State, Ledger]]:
        check_fitted(self)
        with self._take_turn() as wait:
            if write:
                self._check_running()
            if isinstance(self._store, MemoryStore) != (self.storage is None):
                raise ValueError(
                    "storage has been changed since fit. To take a budget from memory "
                    "into a database, set it back and call move_to."
                )
            target = self.storage, self.timeout
            if self.storage is not None and self._connected_to != target:
                self._store, self._connected_to = self._connect(), target
            with self._store.transaction(write, wait) as (state, ledger):
                self._check_account(state)
                if write:
                    self._share_settings(state)
                yield state, ledger
            if write:
                self._settings = _settings_of(state)

    @contextmanager
    def _take_turn(self) -> Iterator[float]:
        """Wait for other threads, and give the seconds that are left of ``timeout``."""
        lock, start = lock_of(self), monotonic()
        if self.storage is None:
            with lock:
                yield inf
            return
        check_number(self.timeout, "timeout", "(0, 1e6]")
        if not lock.acquire(timeout=float(self.timeout)):
            raise OSError(
                f"The database could not be used, after a wait of at most timeout="
                f"{self.timeout:g} seconds: another thread has the lock, and may be "
                "waiting for it too. The budget is unchanged, and it is safe to repeat "
                "the call."
            )
        try:
            # To PostgreSQL, a wait of 0 has no end.
            yield max(self.timeout - (monotonic() - start), 0.001)
        finally:
            lock.release()

    def _check_account(self, state: State) -> None:
        # An object that release 0.4.0 stored knows only how its identity begins.
        if not state.identity.startswith(self._identity):
            raise ValueError(
                f"The budget named {self.name!r} in {without_password(self.storage)} "
                "is not the account that this object was fitted or opened with: "
                "storage points elsewhere, or the account was replaced. Nothing has "
                "been changed. To work on that one, call ErrorBudget.open."
            )
        self._identity = state.identity

    def _share_settings(self, state: State) -> None:
        """Store what was set on this object, and take what other workers have set."""
        for key, stored in _settings_of(state).items():
            if (own := getattr(self, key)) != self._settings[key]:
                state.settings = state.settings | to_jsonable({key: own})
            elif own != stored:
                self._settings[key] = stored
                setattr(self, key, stored)

    def _read_state(self) -> State:
        with self._transaction(write=False) as (state, _):
            return state

    def _find(
        self, keys: list[Hashable], state: State, ledger: Ledger
    ) -> tuple[Bools, Rows]:
        """Look ids up. Only a running number that is forgotten may be unknown."""
        is_known, known = ledger.find(keys)
        is_wrong, first_remembered = ~is_known, state.tally.n_routed - self.remember
        for place in np.flatnonzero(is_wrong & (not state.has_own_ids)):
            if isinstance(key := keys[place], int) and key >= 0:
                is_wrong[place] = key % _ID_STRIDE >= first_remembered
        self._refuse_unknown(keys, is_wrong)
        return is_known, known

    def _refuse_unknown(self, keys: list[Hashable], is_wrong: Bools) -> None:
        if is_wrong.any():
            lost = "were dropped by forget"
            if self.storage is None:
                lost = f"are older than remember={self.remember} rows and forgotten"
            raise ValueError(
                f"The ids {name_ids(keys, is_wrong)} were never routed by this budget, "
                f"or {lost}. Nothing has been changed. Those in pending_ids_ are "
                "always taken."
            )

    def _check_parameters(self) -> None:
        if self.risk is None and self.recall is None:
            raise ValueError("Give risk, recall, or both.")
        if self.risk is not None:
            check_number(self.risk, "risk", "(0, 1)")
        if self.recall is not None:
            check_levels(self.recall, "recall")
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
        fixed = {
            k: v for k, v in self._started_with.items() if k != "name" or self.storage
        }
        if any(getattr(self, key) != value for key, value in fixed.items()):
            raise ValueError(
                f"The budget started with {fixed}, and its account holds for those "
                "alone. Set them back, or fit a new one."
            )
        if self.audit < self._least_audit:
            raise ValueError(
                f"audit cannot fall below {self._least_audit:g}, for which the bound "
                f"was set up; got {self.audit!r}. Fit a new budget for that."
            )


def _steer_by(
    state: State, predictions: Predictions, y: ArrayLike, model: str | None
) -> None:
    rows = read_predictions(predictions, state.terms)
    truth = read_truth(y, state.terms.classes, len(predictions), is_warm_start=True)
    rows["truth"] = truth
    state.steer_by(rows, _score_of(predictions), model)


def _labelled(truth: Ints) -> Rows:
    """Give the columns that change when rows get these labels."""
    return {
        "truth": truth,
        "written_off": np.zeros(len(truth), dtype=bool),
        "labelled_at": np.full(len(truth), now()),
    }


def _score_of(predictions: Predictions) -> str | None:
    name, n_classes = predictions.score_name, len(predictions.classes)
    return canonical_score_name(name, predictions._on_sets, n_classes)


def _settings_of(state: State) -> dict[str, Any]:
    return {key: inf if v == "inf" else v for key, v in state.settings.items()}
