"""A budget in SQLite or PostgreSQL, which any number of workers share.

Every change is one transaction. It begins by writing to the budget's row, which both
databases allow to one transaction at a time. So the rows have one order, each draw is
made once, and nothing is returned to the caller before it is committed.
"""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from math import ceil
from typing import Any
from weakref import WeakSet, finalize

import numpy as np
import sqlalchemy as sa
from sqlalchemy.schema import CreateTable

from ..._utils.messages import first_few
from ..._utils.typing import Bools, Ints
from .ids import ids_from_text, ids_to_text
from .ledger import COLUMNS, NO_LABEL, RESENT, Ledger, Rows
from .state import State, from_json, to_json
from .urls import parse_url, without_password

# Raise it when the tables or the state change, and add a step to `_migrations`.
SCHEMA = 1
# SQLite takes so many values in one statement, with room to spare.
_KEYS_A_QUERY = 10_000
# The number of the advisory lock under which PostgreSQL's tables are created.
_CREATION_LOCK = 0x63726564616C

_SQLITE_SETTINGS = "PRAGMA busy_timeout = {wait}"
# A plan that was made while the log was short would go on scanning all of it.
_POSTGRES_SETTINGS = (
    "SELECT set_config('lock_timeout', '{wait}', true), "
    "set_config('enable_seqscan', 'off', true)"
)

_TYPES = {
    np.int64: sa.BigInteger,
    np.int32: sa.Integer,
    np.float64: sa.Double,
    np.bool_: sa.Boolean,
    object: sa.Text,
}
_METADATA = sa.MetaData()
_BUDGETS = sa.Table(
    "credal_budgets",
    _METADATA,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("schema_version", sa.Integer, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("history", sa.Text, nullable=False),  # apart, since it seldom changes
)
_ROWS = sa.Table(
    "credal_budget_rows",
    _METADATA,
    sa.Column("budget", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    *(
        sa.Column(name, sa.LargeBinary if name == "class_scores" else _TYPES[dtype])
        for name, dtype in COLUMNS.items()
        if name not in RESENT
    ),
    *(sa.Column(name, _TYPES[COLUMNS[name]], server_default="0") for name in RESENT),
    sa.PrimaryKeyConstraint("budget", "position"),
    sa.UniqueConstraint("id", "budget"),
)

_OWN_BUDGET = _BUDGETS.c.name == sa.bindparam("owner")
_LOCK = (
    _BUDGETS.update()
    .where(_OWN_BUDGET)
    .values(schema_version=_BUDGETS.c.schema_version)
)
_LOAD = sa.select(
    _BUDGETS.c.schema_version, _BUDGETS.c.state, _BUDGETS.c.history
).where(_OWN_BUDGET)
_SAVE = _BUDGETS.update().where(_OWN_BUDGET)
_OWN_ROWS = _ROWS.c.budget == sa.bindparam("owner")
_COLUMNS = sa.select(_ROWS.c.id, *(_ROWS.c[name] for name in COLUMNS))
_FIND = _COLUMNS.where(
    _ROWS.c.id.in_(sa.bindparam("ids", expanding=True)),
    # As an expression, the budget cannot be looked up in an index. Otherwise
    # PostgreSQL, until it has statistics, reads all the budget's rows to find a few.
    _ROWS.c.budget.concat("") == sa.bindparam("owner"),
)
_FROM_START = _ROWS.c.position >= sa.bindparam("start")
_READ = _COLUMNS.where(_OWN_ROWS, _FROM_START).order_by(_ROWS.c.position)
_IS_PENDING = _ROWS.c.audited & (_ROWS.c.truth == NO_LABEL) & ~_ROWS.c.written_off
_CHANGE = _ROWS.update().where(_OWN_ROWS, _ROWS.c.position == sa.bindparam("place"))

_ENGINES: WeakSet[sa.Engine] = WeakSet()


def _drop_inherited_connections() -> None:
    for engine in _ENGINES:
        engine.dispose(close=False)  # They are the parent's, and it goes on using them.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_connections)


class DatabaseStore:
    """A `Store` in a database, under a name."""

    def __init__(self, storage: Any, name: str, timeout: float) -> None:
        self.name, self.timeout = name, timeout
        self.engine = storage
        if not isinstance(storage, sa.Engine):
            self.engine = _make_engine(storage, timeout)
            finalize(self, self.engine.dispose)
        _check_database(self.engine.url)
        _ENGINES.add(self.engine)
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        # The texts that this process last saw, and the state that they stand for.
        self._cached: tuple[Any, ...] = None, None, None

    def create(self, state: State, ids: list[Hashable], rows: Rows) -> None:
        """Store a new account, with any rows that it has, unless the name is taken."""
        texts = dict(zip(("state", "history"), _to_texts(state), strict=True))
        with self._connect() as connection:
            if not self._is_sqlite:
                # In PostgreSQL, IF NOT EXISTS alone does not prevent a race.
                connection.execute(
                    sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK))
                )
            for table in _METADATA.sorted_tables:
                connection.execute(CreateTable(table, if_not_exists=True))
            try:
                entry = {"name": self.name, "schema_version": SCHEMA} | texts
                connection.execute(_BUDGETS.insert(), entry)
            except sa.exc.IntegrityError:
                raise ValueError(
                    f"{self._describe()} already holds a budget named {self.name!r}, "
                    "which is never replaced. Go on with it by ErrorBudget.open, or "
                    "give another name."
                ) from None
            SqlLedger(connection, self.name, state).add(ids, rows)

    def check_exists(self) -> None:
        """Refuse a name that the database lacks, and create no file or table."""
        url, names = self.engine.url, []
        is_file = self._is_sqlite and "uri" not in url.query
        if not is_file or os.path.exists(url.database):
            with self._connect() as connection:
                if sa.inspect(connection).has_table(_BUDGETS.name):
                    names = sorted(connection.scalars(sa.select(_BUDGETS.c.name)))
        if self.name not in names:
            raise self._missing(names)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[tuple[State, Ledger]]:
        owner = {"owner": self.name}
        with self._connect() as connection:
            if write:
                connection.execute(_LOCK, owner)
            if (entry := connection.execute(_LOAD, owner).first()) is None:
                raise self._missing()
            stored = self._load(*entry)
            state = copy(stored)
            yield state, SqlLedger(connection, self.name, state)
            if write:
                text, history = _to_texts(state, state.history is not stored.history)
                changes = {"state": text} | ({"history": history} if history else {})
                connection.execute(_SAVE, owner | changes)
                self._cached = text, history or entry.history, state

    def _load(self, version: int, text: str, history: str) -> State:
        if version > SCHEMA:
            raise ValueError(
                f"The budget {self.name!r} was stored in schema {version} by a later "
                f"release of credal_sklearn, and this one reads schemas up to "
                f"{SCHEMA}. Upgrade credal_sklearn to open it."
            )
        if (text, history) != self._cached[:2]:
            state = from_json(text)
            state.history = from_json(history)
            self._cached = text, history, state
        return self._cached[2]

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        """Run one transaction, and put any failure of the database in plain words."""
        milliseconds = ceil(1000 * self.timeout)
        # A user's engine may commit each statement, or fail where this would wait.
        isolation = "SERIALIZABLE" if self._is_sqlite else "READ COMMITTED"
        settings = _SQLITE_SETTINGS if self._is_sqlite else _POSTGRES_SETTINGS
        try:
            with self.engine.connect() as connection:
                connection.execution_options(isolation_level=isolation)
                with connection.begin():
                    connection.exec_driver_sql(settings.format(wait=milliseconds))
                    yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            reason = " ".join(str(getattr(error, "orig", error)).split())
            if password := self.engine.url.password:
                reason = reason.replace(password, "***")
            elif "password" in reason:
                reason += ". A pickled budget has none; give it to ErrorBudget.open"
            problem = OSError(
                f"{self._describe()} could not be used, after a wait of at most "
                f"timeout={self.timeout:g} seconds: {reason}. The budget is unchanged, "
                "unless the connection broke during the commit. Either way it is safe "
                "to repeat the call with the same ids."
            )
        else:
            return
        # Out here, the driver's error, with the values in it, is not attached.
        raise problem from None

    def _describe(self) -> str:
        return f"The database {without_password(self.engine)}"

    def _missing(self, others: Sequence[str] = ()) -> ValueError:
        only = f", only {first_few([*map(repr, others)])}" if others else ""
        return ValueError(
            f"{self._describe()} holds no budget named {self.name!r}{only}. Start one "
            "with ErrorBudget(..., storage=...).fit."
        )


def _make_engine(storage: Any, timeout: float) -> sa.Engine:
    if (url := parse_url(storage)) is None:
        raise ValueError(
            'storage must be an SQLAlchemy URL, such as "sqlite:///budget.db", or an '
            'Engine. In a password, write "@" as "%40" and "/" as "%2F".'
        )
    _check_database(url)
    waits = {}
    if url.get_driver_name().startswith("psycopg"):
        waits = {
            "connect_timeout": ceil(timeout),
            "tcp_user_timeout": ceil(1000 * timeout),
        }
    # A server drops idle connections, and all of them when it restarts.
    is_server = url.get_backend_name() != "sqlite"
    return sa.create_engine(
        url, connect_args=waits, pool_timeout=timeout, pool_pre_ping=is_server
    )


def _check_database(url: sa.URL) -> None:
    backend = url.get_backend_name()
    if backend not in ("sqlite", "postgresql"):
        raise ValueError(f"storage must be SQLite or PostgreSQL; got {backend}.")
    if backend == "sqlite" and url.database in (None, "", ":memory:"):
        raise ValueError(
            "An SQLite database in memory is lost, and no worker shares it. Give it a "
            "file, or leave storage out."
        )


def _to_texts(state: State, with_history: bool = True) -> tuple[str, str | None]:
    rest = copy(state)
    del rest.history
    return to_json(rest), to_json(state.history) if with_history else None


class SqlLedger:
    """A `Ledger` of one budget's rows in the table, inside a transaction."""

    def __init__(self, connection: sa.Connection, name: str, state: State) -> None:
        self.connection, self.name = connection, name
        self.n_class_scores = len(state.terms.protected)

    def find(self, ids: list[Hashable]) -> tuple[Bools, Rows]:
        keys = ids_to_text(ids)
        found: dict[str, Any] = {}
        for start in range(0, len(keys), _KEYS_A_QUERY):
            records = self._fetch(_FIND, ids=keys[start : start + _KEYS_A_QUERY])
            found |= {record.id: record for record in records}
        is_known = np.array([key in found for key in keys], dtype=bool)
        return is_known, self._to_rows([found[key] for key in keys if key in found])

    def read(
        self, start: int, only_pending: bool = False
    ) -> tuple[list[Hashable], Rows]:
        records = self._fetch(
            _READ.where(_IS_PENDING) if only_pending else _READ, start=start
        )
        return ids_from_text([record.id for record in records]), self._to_rows(records)

    def read_until_pending(self, start: int) -> Rows:
        query = _READ
        if first := self._fetch(_READ.where(_IS_PENDING).limit(1), start=start):
            query = _READ.where(_ROWS.c.position <= first[0].position)
        return self._to_rows(self._fetch(query, start=start))

    def add(self, ids: list[Hashable], rows: Rows) -> None:
        scores = rows["class_scores"].astype("<f8")
        columns = {name: rows[name].tolist() for name in COLUMNS if name not in RESENT}
        columns |= {
            "budget": [self.name] * len(ids),
            "id": ids_to_text(ids),
            "class_scores": [row.tobytes() for row in scores],
        }
        self._execute_many(_ROWS.insert(), columns)

    def change(self, rows: Rows, names: Sequence[str]) -> None:
        columns = {name: rows[name].tolist() for name in names}
        places = rows["position"].tolist()
        self._execute_many(
            _CHANGE, columns | {"place": places, "owner": [self.name] * len(places)}
        )

    def touch(self, positions: Ints, n_routed: int) -> None:
        """Do nothing: a database forgets by age alone, and only when it is asked to."""

    def forget(self, first_unsettled: int, before: int) -> None:
        is_old = _ROWS.c.position < min(first_unsettled, before)
        self.connection.execute(
            _ROWS.delete().where(_OWN_ROWS, is_old), {"owner": self.name}
        )

    def _fetch(self, query: Any, **values: Any) -> Sequence[Any]:
        return self.connection.execute(query, {"owner": self.name} | values).all()

    def _execute_many(self, statement: Any, columns: dict[str, list[Any]]) -> None:
        entries = [
            dict(zip(columns, row, strict=True))
            for row in zip(*columns.values(), strict=True)
        ]
        if entries:
            self.connection.execute(statement, entries)

    def _to_rows(self, records: Sequence[Any]) -> Rows:
        _, *columns = (
            zip(*records, strict=True) if records else [()] * (1 + len(COLUMNS))
        )
        values = dict(zip(COLUMNS, columns, strict=True))
        scores = np.frombuffer(b"".join(values.pop("class_scores")), "<f8")
        rows: Rows = {
            name: np.array(column, COLUMNS[name]) for name, column in values.items()
        }
        return rows | {
            "class_scores": scores.reshape(len(records), self.n_class_scores)
        }
