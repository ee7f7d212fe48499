"""A budget in SQLite or PostgreSQL, which any number of workers share.

Every change is one transaction. It begins by writing to the budget's row, which both
databases allow to one transaction at a time. So the rows have one order, each draw is
made once, and nothing is returned to the caller before it is committed. A reader sees
the state and the rows as of one moment.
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

from ..._utils.messages import first_few
from .ledger import Ledger, Rows
from .sql_ledger import METADATA, ROWS, SqlLedger
from .state import State, from_json, to_json
from .urls import HIDDEN, hide_in_message, parse_url, without_password

# Raise it when the tables or the state change, and add a step to `_migrations`.
SCHEMA = 2
# The number of the advisory lock under which PostgreSQL's tables are made or altered.
_TABLES_LOCK = 0x63726564616C
# A worker on a busy machine may be silent for so many seconds, and not be lost.
_LEAST_SILENCE = 2

# What SQLite's errors mean, where repeating the call does not help.
_LASTING_FAULTS = {
    "SQLITE_NOTADB": "is no SQLite database, or is damaged. Check the path",
    "SQLITE_CORRUPT": "is damaged. Restore it from a backup",
    "SQLITE_CANTOPEN": "cannot be opened. Check that its folder exists and is writable",
    "SQLITE_READONLY": "is read-only, or was moved or deleted while it was open",
}

BUDGETS = sa.Table(
    "credal_budgets",
    METADATA,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("schema_version", sa.Integer, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("history", sa.Text, nullable=False),  # apart, since it seldom changes
)
_OWN_BUDGET = BUDGETS.c.name == sa.bindparam("owner")
_LOCK = (
    BUDGETS.update().where(_OWN_BUDGET).values(schema_version=BUDGETS.c.schema_version)
)
_LOAD = sa.select(BUDGETS.c.schema_version, BUDGETS.c.state, BUDGETS.c.history).where(
    _OWN_BUDGET
)
_SAVE = BUDGETS.update().where(_OWN_BUDGET)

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
        self.storage = self.engine = storage
        if not isinstance(storage, sa.Engine):
            self.engine = _make_engine(storage, timeout)
            finalize(self, self.engine.dispose)
        _check_backend(self.engine.url)
        if isinstance(self.engine.pool, sa.StaticPool):
            raise ValueError(
                "This engine has a StaticPool, whose one connection all its users "
                "share, so they would commit or undo each other's transactions. Leave "
                "poolclass out, or give storage as a URL."
            )
        _ENGINES.add(self.engine)
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        # The texts that this process last saw, and the state that they stand for.
        self._cached: tuple[Any, ...] = None, None, None

    def create(self, state: State, ids: list[Hashable], rows: Rows) -> None:
        """Store a new account, with any rows that it has, unless the name is taken."""
        from ..._migrations.database import upgrade_tables

        texts = dict(zip(("state", "history"), _to_texts(state), strict=True))
        with self._connect(write=True, wait=self.timeout) as connection:
            self._check_is_lasting(connection)
            self._lock_tables(connection)
            METADATA.create_all(connection)
            try:
                entry = {"name": self.name, "schema_version": SCHEMA} | texts
                connection.execute(BUDGETS.insert(), entry)
            except sa.exc.IntegrityError:
                raise ValueError(
                    f"{self._describe()} already holds a budget named {self.name!r}, "
                    "which is never replaced. Go on with it by ErrorBudget.open, or "
                    "give another name."
                ) from None
            upgrade_tables(connection)  # An earlier release may have made them.
            ledger = SqlLedger(connection, self.name, state)
            if ledger.first_position_since(np.iinfo(np.int64).max):
                raise ValueError(
                    f"{self._describe()} still holds rows of a deleted budget named "
                    f"{self.name!r}. Delete them from {ROWS.name}, or give another "
                    "name."
                )
            ledger.add(ids, rows)

    def check_exists(self) -> None:
        """Refuse a name that the database lacks, and create no file or table."""
        url, names = self.engine.url, []
        is_path = self._is_sqlite and "uri" not in url.query
        if not is_path or os.path.exists(url.database or ""):
            with self._connect(write=False, wait=self.timeout) as connection:
                self._check_is_lasting(connection)
                if sa.inspect(connection).has_table(BUDGETS.name):
                    names = sorted(connection.scalars(sa.select(BUDGETS.c.name)))
        if self.name not in names:
            raise self._missing(names)

    @contextmanager
    def transaction(self, write: bool, wait: float) -> Iterator[tuple[State, Ledger]]:
        with self._connect(write, wait) as connection:
            entry = self._read_entry(connection, lock=write)
            if entry.schema_version == SCHEMA:
                stored = self._load(entry.state, entry.history)
                state = copy(stored)
                yield state, SqlLedger(connection, self.name, state)
                if write:
                    self._save(connection, state, stored, entry.history)
                return
        self._upgrade(wait)
        with self.transaction(write, wait) as opened:
            yield opened

    def _upgrade(self, wait: float) -> None:
        """Bring the budget to today's schema in one transaction, unless another has."""
        from ..._migrations.database import upgrade_budget

        with self._connect(write=True, wait=wait) as connection:
            self._lock_tables(connection)
            entry = self._read_entry(connection, lock=True)
            if entry.schema_version < SCHEMA:
                upgrade_budget(connection, self.name, entry.state)

    def _lock_tables(self, connection: sa.Connection) -> None:
        # This comes before any other lock. SQLite has only one writer in any case.
        if not self._is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_TABLES_LOCK)))

    def _read_entry(self, connection: sa.Connection, lock: bool) -> Any:
        owner = {"owner": self.name}
        if lock:
            connection.execute(_LOCK, owner)
        entry = connection.execute(_LOAD, owner).first()
        if entry is None:
            raise self._missing()
        if entry.schema_version > SCHEMA:
            raise ValueError(
                f"The budget {self.name!r} was stored in schema {entry.schema_version} "
                "by a later release of credal_sklearn, and this one reads schemas up "
                f"to {SCHEMA}. Upgrade credal_sklearn to open it."
            )
        return entry

    def _load(self, text: str, history: str) -> State:
        if (text, history) != self._cached[:2]:
            try:
                state = from_json(text)
                state.history.moments = from_json(history)
            except ValueError as error:
                raise OSError(
                    f"{self._describe()} is damaged: the state of the budget "
                    f"{self.name!r} cannot be read. Restore it from a backup."
                ) from error
            self._cached = text, history, state
        return self._cached[2]

    def _save(
        self, connection: sa.Connection, state: State, stored: State, history: str
    ) -> None:
        has_grown = state.history.moments is not stored.history.moments
        text, new_history = _to_texts(state, with_history=has_grown)
        changes = {"state": text} | ({"history": new_history} if has_grown else {})
        connection.execute(_SAVE, {"owner": self.name} | changes)
        self._cached = text, new_history or history, state

    @contextmanager
    def _connect(self, write: bool, wait: float) -> Iterator[sa.Connection]:
        """Run one transaction, and put any failure of the database in plain words."""
        # A user's engine may commit each statement, or fail where this would wait.
        isolation = "READ COMMITTED" if write else "REPEATABLE READ"
        isolation = "SERIALIZABLE" if self._is_sqlite else isolation
        try:
            with self.engine.connect() as connection:
                connection.execution_options(isolation_level=isolation)
                with connection.begin():
                    if self._is_sqlite:
                        _begin_in_sqlite(connection, write, wait)
                    else:
                        _begin_in_postgres(connection, write, wait, self.timeout)
                    yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            problem = self._explain(getattr(error, "orig", error))
        else:
            return
        # Out here, the driver's error, with the values in it, is not attached.
        raise problem from None

    def _explain(self, error: BaseException) -> OSError:
        reason = " ".join(str(error).split())
        reason = hide_in_message(reason, self.storage, self.engine)
        if "no password supplied" in reason:
            reason += ". A pickled budget has none; give it to ErrorBudget.open"
        for name, meaning in _LASTING_FAULTS.items():
            if getattr(error, "sqlite_errorname", "").startswith(name):
                return OSError(f"{self._describe()} {meaning}. SQLite says: {reason}.")
        # PostgreSQL's class 42 is for a table, a column or a privilege that is missing.
        is_incomplete = str(getattr(error, "sqlstate", "")).startswith("42")
        if is_incomplete or getattr(error, "sqlite_errorname", "") == "SQLITE_ERROR":
            return OSError(
                f"{self._describe()} lacks the budget's tables, or the right to use or "
                f"alter them: {reason}."
            )
        return OSError(
            f"{self._describe()} could not be used, after a wait of at most "
            f"timeout={self.timeout:g} seconds: {reason}. The budget is unchanged, "
            "unless the connection broke during the commit. Either way it is safe to "
            "repeat the call with the same ids."
        )

    def _check_is_lasting(self, connection: sa.Connection) -> None:
        """Refuse an SQLite database that has no file, however it was asked for."""
        if not self._is_sqlite:
            return
        main = connection.exec_driver_sql("PRAGMA database_list").all()[0]
        if not os.path.isfile(main.file):
            raise ValueError(
                "An SQLite database in memory is lost, and no worker shares it. Give "
                "it a file, or leave storage out."
            )

    def _describe(self) -> str:
        return f"The database {without_password(self.storage)}"

    def _missing(self, others: Sequence[str] = ()) -> ValueError:
        only = f", only {first_few([*map(repr, others)])}" if others else ""
        return ValueError(
            f"{self._describe()} holds no budget named {self.name!r}{only}. Start one "
            "with ErrorBudget(..., storage=...).fit."
        )


def _begin_in_sqlite(connection: sa.Connection, write: bool, wait: float) -> None:
    driver: Any = connection.connection.dbapi_connection
    if getattr(driver, "autocommit", None) is True:
        raise ValueError(
            "This engine's connections have autocommit=True, under which sqlite3 runs "
            "no transactions, and workers would overwrite each other's counts. Leave "
            "it out of connect_args, or give storage as a URL."
        )
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {ceil(1000 * wait)}")
    # By itself, sqlite3 begins no transaction before a read or a change to a table.
    if not driver.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")


def _begin_in_postgres(
    connection: sa.Connection, write: bool, wait: float, timeout: float
) -> None:
    settings: dict[str, Any] = {
        "lock_timeout": ceil(1000 * wait),
        # A plan that was made while the log was short would go on scanning all of it.
        "enable_seqscan": "off",
    }
    if write:
        # The server ends the transaction of a lost worker before the others give up.
        # One that was lost amid a statement is not idle, so its machine is probed too.
        silence = ceil(max(timeout / 2, _LEAST_SILENCE))
        settings |= {
            "idle_in_transaction_session_timeout": 1000 * silence,
            "tcp_user_timeout": 1000 * silence,
            "tcp_keepalives_idle": 1,
            "tcp_keepalives_interval": 1,
        }
    calls = (f"set_config('{key}', '{value}', true)" for key, value in settings.items())
    connection.exec_driver_sql(f"SELECT {', '.join(calls)}")


def _make_engine(storage: Any, timeout: float) -> sa.Engine:
    if isinstance(storage, str) and storage.rpartition("://")[2] == HIDDEN:
        raise ValueError(
            "This budget was stored without its database's URL, which held a password. "
            "Give the URL to ErrorBudget.open, or to set_params(storage=...)."
        )
    if (url := parse_url(storage)) is None:
        raise ValueError(
            'storage must be an SQLAlchemy URL, such as "sqlite:///budget.db", or an '
            'Engine. In a password or a query, write "@" as "%40" and "/" as "%2F".'
        )
    _check_backend(url)
    waits = {}
    if url.get_driver_name().startswith("psycopg"):
        waits = {
            "connect_timeout": ceil(timeout),
            "tcp_user_timeout": ceil(1000 * timeout),
        }
    return sa.create_engine(
        url,
        connect_args=waits,
        poolclass=sa.QueuePool,
        pool_timeout=timeout,
        # A server drops idle connections, and all of them when it restarts.
        pool_pre_ping=url.get_backend_name() != "sqlite",
    )


def _check_backend(url: sa.URL) -> None:
    backend = url.get_backend_name()
    if backend == "postgres":
        raise ValueError(
            'SQLAlchemy does not take "postgres://". Start the URL with '
            '"postgresql+psycopg://" instead.'
        )
    if backend not in ("sqlite", "postgresql"):
        raise ValueError(f"storage must be SQLite or PostgreSQL; got {backend}.")


def _to_texts(state: State, with_history: bool = True) -> tuple[str, str | None]:
    rest = copy(state)
    del rest.history.moments
    return to_json(rest), to_json(state.history.moments) if with_history else None
