"""One account, many workers: on SQLite, and on a real PostgreSQL."""

import multiprocessing
import os
import pickle
import signal
import socket
import sqlite3
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import numpy as np
import pytest
import skops.io
import sqlalchemy as sa
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

from credal_sklearn import Predictions
from credal_sklearn.monitoring import ErrorBudget
from credal_sklearn.monitoring._budget.urls import parse_url
from credal_sklearn.monitoring._review import draws
from tests.monitoring import test_budget_recall as recall
from tests.monitoring.test_budget import RIGHT, ROWS, WARM, in_memory, serve, snapshot
from tests.releases.test_releases import files, load

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks its workers")
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def run_in_processes(work, arguments):
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=work, args=(value,)) for value in arguments]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return [worker.exitcode for worker in workers]


def assert_is_consistent(budget, ids):
    """Each id stands once, in one order, with the one draw of its position."""
    log, certificate = budget.log(), budget.certificate_
    assert sorted(log["id"]) == sorted(ids)
    assert_array_equal(log["position"], range(len(ids)))
    is_drawn = draws(budget._read_state().seed, 0, len(ids)) < log["label_probability"]
    assert_array_equal(log["drawn"], is_drawn)
    assert certificate["n_routed"] == len(ids)
    assert certificate["n_settled"] == np.sum(~log["abstained"])
    (claim,) = certificate["claims"]
    assert claim["n_rows"] == log["audited"].sum()
    assert claim["n_failures"] == np.sum(log["audited"] & ~RIGHT[log["id"]])


def test_a_database_routes_as_memory_does_whichever_worker_is_asked(database):
    warm, (rows, y) = (recall.stream(2000, seed, by_shop=True) for seed in (0, 1))
    params = {"risk": 0.1, "recall": {"fraud": 0.8}, "random_state": 0}
    memory, first = (ErrorBudget(**params, **own).fit(*warm) for own in ({}, database))
    workers = first, ErrorBudget.open(**database)
    assert workers[1].get_params() == first.get_params() | {"random_state": None}
    for turn, batch in enumerate(np.split(np.arange(2000), 10)):
        pair = memory, workers[turn % 2]
        routings = [vars(budget.route(rows[batch], batch)) for budget in pair]
        assert_equal(*routings)
        for budget in memory, workers[turn % 3 == 0]:
            budget.update(batch[:-20], y[batch[:-20]]).write_off(
                budget.pending_ids_[:1]
            )
            if turn == 5:
                budget.retune(*warm)
    assert_equal(snapshot(memory), snapshot(first))
    assert_equal(memory.history_, workers[1].history_)


@forks
def test_workers_that_start_together_count_each_row_once(empty_database):
    database = {"storage": empty_database()}
    barrier = multiprocessing.get_context("fork").Barrier(4)

    def work(worker):
        barrier.wait()
        with suppress(ValueError):
            in_memory(**database)
        budget = ErrorBudget.open(**database)

        def one(rows):
            seen = rows[budget.route(ROWS[rows], rows).drawn]
            budget.update(seen, RIGHT[seen])

        with ThreadPoolExecutor(2) as pool:  # Two workers send each batch.
            [*pool.map(one, np.arange(800).reshape(20, 40)[worker % 2 :: 2])]

    assert run_in_processes(work, range(4)) == [0] * 4
    assert_is_consistent(ErrorBudget.open(**database), range(800))


@forks
def test_a_worker_that_is_killed_at_any_statement_loses_nothing(database, tmp_path):
    budget = in_memory(audit=0.3, **database)  # Its connection must not cross the fork.

    def work(fatal):
        rows, count = np.arange(20) + 20 * fatal, iter(range(99))

        def die(*arguments):
            if next(count) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        for event in "before_cursor_execute", "commit":
            sa.event.listen(sa.Engine, event, die)
        routing = budget.route(ROWS[rows], rows)
        np.save(tmp_path / f"{fatal}.npy", routing.drawn)
        budget.update(rows[routing.drawn], RIGHT[rows[routing.drawn]])

    endings = [run_in_processes(work, [fatal])[0] for fatal in range(20)]
    assert set(endings) == {-signal.SIGKILL, 0}
    assert budget.certificate_["n_routed"] == 20 * len([*tmp_path.glob("*.npy")])
    for fatal, rows in enumerate(np.arange(400).reshape(20, 20)):
        drawn = budget.route(ROWS[rows], rows).drawn
        if (path := tmp_path / f"{fatal}.npy").exists():
            assert_array_equal(drawn, np.load(path))
        budget.update(rows[drawn], RIGHT[rows[drawn]])
    assert_is_consistent(budget, range(400))


def test_a_locked_database_is_an_error_after_the_wait_and_changes_nothing(database):
    budget = in_memory(timeout=0.2, **database)
    with ErrorBudget.open(**database)._transaction():
        start = time.monotonic()
        with pytest.raises(OSError, match=r"at most timeout=0.2 seconds: .*lock"):
            budget.route(ROWS[:10])
        assert time.monotonic() - start >= 0.2
    assert_equal(vars(budget.route(ROWS)), vars(in_memory().route(ROWS)))


def test_threads_wait_for_a_locked_database_together_and_not_in_turn(database):
    budget = in_memory(timeout=0.2, **database)

    def call(row):
        with pytest.raises(OSError, match="at most timeout=0.2 seconds"):
            budget.route(ROWS[row], [row])

    waits, transaction = [], budget._store.transaction
    budget._store.transaction = lambda *a: waits.append(a[1]) or transaction(*a)
    with ErrorBudget.open(**database)._transaction(), ThreadPoolExecutor(8) as pool:
        [*pool.map(call, range(8))]
    assert sum(waits) < 0.8  # In turn, they would be granted 1.6 seconds.
    assert budget.certificate_["n_routed"] == 0


def test_the_others_go_on_when_a_worker_is_lost_in_a_transaction(postgres, monkeypatch):
    monkeypatch.setattr("credal_sklearn.monitoring._budget.database._LEAST_SILENCE", 1)
    lost = in_memory(storage=postgres, name=str(uuid4()), timeout=2)
    other = ErrorBudget.open(postgres, lost.name, timeout=5)

    @sa.event.listens_for(lost._store.engine, "after_cursor_execute")
    def hang(connection, cursor, statement, *rest):
        if statement.startswith("INSERT"):
            other.route(ROWS[:10], range(10))

    with pytest.raises(OSError, match="idle-in-transaction"):
        lost.route(ROWS[10:20], range(10, 20))
    sa.event.remove(lost._store.engine, "after_cursor_execute", hang)
    lost.route(ROWS[10:20], range(10, 20))
    assert other.certificate_["n_routed"] == 20


def test_the_log_is_of_one_moment(database):
    budget = in_memory(**database)
    other = ErrorBudget.open(**database, timeout=0.05)
    budget.route(ROWS[:5])
    interruptions = []

    def interrupt(connection, cursor, statement, *rest):
        if "FROM credal_budget_rows" in statement:
            interruptions.append(statement)
            with suppress(OSError):  # In SQLite, the writer waits for the reader.
                other.retune(*WARM).route(ROWS[5:9])

    sa.event.listen(budget._store.engine, "before_cursor_execute", interrupt)
    assert budget.log()["model"].tolist() == [0] * 5
    assert interruptions


def test_another_account_is_refused(empty_database):
    storage, elsewhere = empty_database(), empty_database()
    budget = in_memory(storage=storage)
    turned = Predictions([True, False], WARM[0].labels, WARM[0].uncertainty)
    other = ErrorBudget(0.05, storage=elsewhere, random_state=0).fit(turned, WARM[1])
    budget.set_params(storage=elsewhere)
    for call in lambda: budget.route(ROWS[:5]), budget.log, lambda: budget.certificate_:
        with pytest.raises(ValueError, match="not the account.*ErrorBudget.open"):
            call()
    assert other.certificate_["n_routed"] == 0
    budget.set_params(storage=storage).route(ROWS[:5])

    with budget._store.engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM credal_budgets")
    with pytest.raises(ValueError, match="still holds rows of a deleted budget"):
        in_memory(storage=storage)
    with budget._store.engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM credal_budget_rows")
    in_memory(storage=storage)  # with the very same terms and seed
    for stale in budget, pickle.loads(pickle.dumps(budget)).set_params(storage=storage):
        with pytest.raises(ValueError, match="not the account"):
            stale.route(ROWS[:5])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has no autocommit")
def test_sqlite3s_own_autocommit_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path / 'budget.db'}"
    without, never = (
        sa.create_engine(url, connect_args={"autocommit": on}, poolclass=sa.NullPool)
        for on in (False, True)
    )
    budget = in_memory(storage=without)
    budget.route(ROWS[:5])
    with pytest.raises(ValueError, match="autocommit=True"):
        budget.set_params(storage=never).route(ROWS[:5])
    assert ErrorBudget.open(without).certificate_["n_routed"] == 5


def test_an_engine_with_one_connection_for_all_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path / 'budget.db'}"
    shared = sa.create_engine(url, poolclass=sa.StaticPool)
    with pytest.raises(ValueError, match="has a StaticPool"):
        in_memory(storage=shared)
    in_memory(storage=url)
    with pytest.raises(ValueError, match="has a StaticPool"):
        ErrorBudget.open(shared)


def test_an_sqlite_that_takes_999_values_in_a_statement(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'budget.db'}")
    limit = sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER
    sa.event.listen(engine, "connect", lambda driver, _: driver.setlimit(limit, 999))
    budget, rows = in_memory(storage=engine), np.arange(2500)
    budget.route(ROWS[rows], rows)
    assert_is_consistent(budget.update(rows, RIGHT[rows]), rows)
    engine.dispose()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"id,label\n" * 500, "is no SQLite database"),
        (lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "is damaged"),
        (lambda data: data.replace(b'{"attributes"', b"?" * 13), "is damaged"),
        (lambda data: data.replace(b"_budget_rows", b"_budget_gone"), "lacks the"),
    ],
)
def test_a_damaged_file_is_named_and_no_retry_is_advised(tmp_path, damage, message):
    path = tmp_path / "budget.db"
    in_memory(storage=f"sqlite:///{path}").route(ROWS[:50])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(OSError, match=message) as caught:
        ErrorBudget.open(f"sqlite:///{path}").route(ROWS[:5])
    assert "repeat" not in str(caught.value)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(OSError, match="its folder exists"):
        in_memory(storage=f"sqlite:///{tmp_path / 'no' / 'budget.db'}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:a@hunter2/hunter3@host/db",
        "postgresql://me:a@hunter2?hunter3@host/db",
        "postgresql://me:a@hunter2:12/b?hunter3=c@host/db",
        "postgresql://me@host:5432/db?password=a@hunter2",
        sa.make_url("postgresql://me:a@hunter2/hunter3@host/db"),
        sa.make_url("postgresql://me:a@/hunter2@host/db"),
        "postgresql:///me:hunter2@host/db",
    ],
    ids=range(7),
)
def test_a_password_that_a_bare_at_sign_cuts_is_hidden_and_refused(url):
    budget = ErrorBudget(0.05, storage=url)
    assert "hunter" not in all_that_shows(budget)
    assert parse_url(budget.storage) is None  # So fit tries no connection.
    with pytest.raises(ValueError, match='write "@" as "%40"'):
        budget.fit(*WARM)


def test_a_full_disk_changes_nothing(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'budget.db'}")
    sa.event.listen(
        engine, "connect", lambda c, _: c.execute("PRAGMA max_page_count=40")
    )
    budget = in_memory(storage=engine)
    before = snapshot(budget)
    with pytest.raises(OSError, match="disk is full"):
        budget.route(ROWS)
    assert_equal(snapshot(budget), before)
    assert_equal(vars(budget.route(ROWS[:9])), vars(in_memory().route(ROWS[:9])))
    engine.dispose()


def test_an_engine_that_commits_each_statement_still_gets_transactions(database):
    engine = sa.create_engine(database["storage"], isolation_level="AUTOCOMMIT")
    budget = in_memory(storage=engine, name=database["name"])

    def fail(connection, cursor, statement, *rest):
        if "SET state" in statement:
            raise KeyboardInterrupt

    sa.event.listen(engine, "before_cursor_execute", fail)
    with pytest.raises(KeyboardInterrupt):
        budget.route(ROWS[:10])
    assert not len(budget.log()["id"])
    engine.dispose()


def test_fit_never_replaces_an_account_and_open_makes_none(database):
    with pytest.raises(ValueError, match="holds no budget named"):
        ErrorBudget.open(**database)
    budget = in_memory(**database)
    budget.route(ROWS[:10])
    for again in budget, clone(budget):
        with pytest.raises(ValueError, match="already holds a budget named"):
            again.fit(*WARM)
    with pytest.raises(ValueError, match="already holds a budget named"):
        in_memory(name=database["name"]).move_to(database["storage"])
    assert budget.certificate_["n_routed"] == 10


def test_open_makes_no_file_and_names_the_budgets_that_there_are(tmp_path):
    storage = f"sqlite:///{tmp_path / 'budget.db'}"
    with pytest.raises(ValueError, match="no budget named 'default'. Start"):
        ErrorBudget.open(storage)
    assert not [*tmp_path.iterdir()]
    in_memory(storage=storage, name="fraud")
    with pytest.raises(ValueError, match="no budget named 'default', only 'fraud'"):
        ErrorBudget.open(storage)


def test_an_older_copy_that_was_moved_refuses_the_lost_default_ids(database):
    budget = in_memory(name=database["name"])
    older = pickle.dumps(budget)
    lost = budget.route(ROWS[:500]).ids
    pickle.loads(older).move_to(database["storage"])
    worker = ErrorBudget.open(**database)
    worker.route(ROWS[500:1000])
    with pytest.raises(ValueError, match="never routed"):
        worker.update(lost, RIGHT[:500])


@pytest.mark.parametrize("restarts", [True, False])
def test_a_restored_backup_refuses_the_lost_default_ids(tmp_path, restarts):
    path = tmp_path / "budget.db"
    budget = in_memory(storage=f"sqlite:///{path}")
    backup = path.read_bytes()
    lost = budget.route(ROWS[:500]).ids
    path.write_bytes(backup)
    worker = ErrorBudget.open(budget.storage) if restarts else budget
    worker.route(ROWS[500:1000])
    with pytest.raises(ValueError, match="never routed"):
        worker.update(lost, RIGHT[:500])


def test_a_changed_setting_reaches_every_worker_and_lasts(database):
    first = in_memory(**database)
    other = ErrorBudget.open(**database)
    first.set_params(audit=0.6, max_unsettled=np.inf).route(ROWS[:10])
    for worker in other, ErrorBudget.open(**database), first:
        assert worker.route(ROWS[:100]).label_probability.min() == 0.6
        assert worker.max_unsettled == np.inf
    other.set_params(audit=0.55).route(ROWS[:10])
    assert first.route(ROWS[:100]).label_probability.min() == 0.55


def test_a_later_schema_is_refused_by_name(tmp_path):
    budget = in_memory(storage=f"sqlite:///{tmp_path / 'budget.db'}")
    with budget._store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE credal_budgets SET schema_version = 99")
    with pytest.raises(ValueError, match="stored in schema 99"):
        budget.route(ROWS)


def test_a_budget_moves_with_its_account(database):
    budget, twin = in_memory(name=database["name"]), in_memory()
    for each in budget, twin:
        serve(each, ROWS[:2000], RIGHT)
    budget.move_to(database["storage"])
    moved = ErrorBudget.open(**database)
    for each in moved, twin:
        each.update(out := each.pending_ids_, RIGHT[out])
        each.route(ROWS[2000:3000], range(2000, 3000))
    assert_equal(snapshot(budget), snapshot(twin))


@files("0.3.0-objects-*.joblib")
def test_a_budget_of_release_0_3_moves_too(path, database):
    budget, twin = (load(path)[0]["budget"] for _ in range(2))
    before = budget.certificate_
    budget.set_params(name=database["name"]).move_to(database["storage"])
    moved = ErrorBudget.open(**database)
    assert moved.certificate_ == before
    assert before["n_pending"] > 0
    for each in moved, twin:
        each.update(out := each.pending_ids_, np.zeros(len(out), int))
    assert moved.certificate_ == twin.certificate_ != before


def all_that_shows(budget):
    shown = [repr(budget), str(budget.get_params()), estimator_html_repr(budget)]
    stored = [
        pickle.dumps(budget),
        pickle.dumps(budget.get_params()),
        skops.io.dumps(budget),
    ]
    return "".join([*shown, *map(str, stored)])


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://me:hunter2@127.0.0.1:{}/db",
        "postgresql+psycopg://me@127.0.0.1:{}/db?password=hunter2&sslmode=disable",
        "postgresql+psycopg://me:a@hunter2@127.0.0.1:{}/db",
        "postgresql+psycopg:/me:hunter2@127.0.0.1:{}/db",
        "postgresql+psycopg://me@corp:hunter2@127.0.0.1:{}/db",
        "postgresql+psycopg://me@127.0.0.1:{}/db?sslpassword=k&password=hunter2",
        "postgresql+psycopg://me@127.0.0.1:{}/db?password=k&sslpassword=hunter2",
        "postgresql+psycopg://me@127.0.0.1:{}/db?conninfo=password%3Dhunter2",
        "host=127.0.0.1 port={} password=hunter2",
    ],
)
def test_an_unreachable_server_is_an_error_that_keeps_the_password(url):
    with socket.socket() as ours:  # Bound, so the port is ours, but not listening.
        ours.bind(("127.0.0.1", 0))
        budget = ErrorBudget(0.05, storage=url.format(ours.getsockname()[1]), timeout=2)
        with pytest.raises(
            (OSError, ValueError), match="not be used|must be an"
        ) as caught:
            budget.fit(*WARM)
    assert not hasattr(budget, "classes_")
    text = "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in text + all_that_shows(budget)


@pytest.mark.parametrize("form", [str, sa.make_url, sa.create_engine])
@pytest.mark.parametrize(
    "url",
    [
        # The password is "a@127.0.0.1:<port>/hunter2?hunter3=b", or ends sooner.
        "me:a@127.0.0.1:{}/hunter2?hunter3=b@127.0.0.1/db",
        "me:a@127.0.0.1:{}/hunter2?hunter3@127.0.0.1/db",
        "me@127.0.0.1:{}/db?password=a&hunter2=hunter3",
        "me@127.0.0.1:{}/db?password=a&sslmode=hunter2",
        "me@127.0.0.1:{}/db?oauth_client_secret=hunter2",
        "me@127.0.0.1:{}/db?PWD=hunter2",
    ],
)
def test_no_part_shows_of_a_password_that_spills_into_the_rest_of_a_url(url, form):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        storage = form("postgresql+psycopg://" + url.format(ours.getsockname()[1]))
        budget = ErrorBudget(0.05, storage=storage, timeout=2)
        with pytest.raises((OSError, ValueError), match="be used|must be an") as caught:
            budget.fit(*WARM)
    shown = [repr(budget), budget.get_params(), estimator_html_repr(budget)]
    shown += [pickle.dumps(budget), *traceback.format_exception(caught.value)]
    assert "hunter" not in str(shown)


@pytest.mark.parametrize("form", [sa.make_url, sa.create_engine])
def test_a_stored_budget_asks_for_a_url_that_was_left_out(postgres, form):
    budget = in_memory(storage=form(postgres), name=str(uuid4()))
    assert "postgresql+psycopg://***" in repr(budget)
    loaded = pickle.loads(pickle.dumps(budget))
    with pytest.raises(ValueError, match="stored without its database's URL"):
        loaded.route(ROWS[:5])
    loaded.set_params(storage=budget.storage).route(ROWS[:5])
    assert budget.certificate_["n_routed"] == 5
    budget._store.engine.dispose()


def test_a_url_that_its_text_cannot_spell_is_used_as_it_was_made():
    url = sa.URL.create("postgresql", "me", "hunter2", "/a/socket", database="d?b")
    assert parse_url(clone(ErrorBudget(0.05, storage=url)).storage) == url


def test_a_database_does_not_blame_remember_for_an_unknown_id(database):
    with pytest.raises(ValueError, match="never routed .* or were dropped by forget"):
        in_memory(**database).correct(["typo"], [0])


@pytest.mark.parametrize("form", [np.str_, sa.make_url, sa.create_engine])
def test_a_password_in_the_query_is_hidden_in_every_form(postgres, form):
    url = sa.make_url(postgres)
    bare = postgres.replace(f":{url.password}@", "@")
    storage = form(f"{bare}?password={url.password}")
    budget = in_memory(storage=storage, name=str(uuid4()))
    assert len(budget.route(ROWS[:5])) == 5
    assert url.password not in repr(budget) + estimator_html_repr(budget)
    assert url.password.encode() not in pickle.dumps(budget)
    budget._store.engine.dispose()


def test_a_connection_that_the_server_dropped_is_replaced(postgres):
    name = str(uuid4())
    budget = in_memory(storage=f"{postgres}?application_name={name}", name=name)
    engine = sa.create_engine(postgres, poolclass=sa.NullPool)
    drop = sa.text(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE application_name = :name"
    )
    with engine.connect() as connection:
        assert connection.scalars(drop, {"name": name}).all() == [True]
    assert len(budget.route(ROWS[:5])) == 5


def test_a_stored_budget_has_no_password_until_it_is_given_again(postgres):
    password = sa.make_url(postgres).password
    budget = in_memory(storage=postgres, name=str(uuid4()))
    assert password not in all_that_shows(budget) + str(budget.certificate_)
    loaded = pickle.loads(pickle.dumps(budget))
    with pytest.raises(OSError, match="password.*ErrorBudget.open"):
        loaded.route(ROWS[:5])
    loaded.set_params(storage=postgres).route(ROWS[:5])
    assert budget.certificate_["n_routed"] == 5


@pytest.mark.parametrize(
    ("storage", "message"),
    [
        ("sqlite://", "in memory is lost"),
        ("sqlite:///file::memory:?uri=true", "in memory is lost"),
        ("sqlite:///file:x?mode=memory&cache=shared&uri=true", "in memory is lost"),
        ("sqlite:///file:/x?vfs=memdb&uri=true", "in memory is lost"),
        ("postgres://host/db", r"postgresql\+psycopg://"),
        ("mysql://host/db", "SQLite or PostgreSQL"),
        ("budget.db", "must be an SQLAlchemy URL"),
    ],
)
def test_other_storages_are_refused(storage, message):
    with pytest.raises(ValueError, match=message):
        in_memory(storage=storage)
