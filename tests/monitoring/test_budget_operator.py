"""What an operator needs: corrections, times, and estimates for recent rows."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from credal_sklearn import predict_details
from credal_sklearn.monitoring import ErrorBudget
from tests.monitoring import test_budget_recall as recall
from tests.monitoring.test_budget import RIGHT, ROWS, in_memory, serve, snapshot, stream

MONDAY, DAY = datetime(2030, 1, 7, tzinfo=UTC), timedelta(days=1)
WARM = recall.stream(1500, 0, by_shop=True)


@pytest.fixture
def set_clock(monkeypatch):
    def set_to(time):
        nanoseconds = int(time.timestamp()) * 10**9
        clock = "credal_sklearn.monitoring._budget.ledger.time_ns"
        monkeypatch.setattr(clock, lambda: nanoseconds)

    return set_to


def by_shop(**params):
    params = {"audit": 0.2, "random_state": 0} | params
    return ErrorBudget(0.1, recall={"fraud": 0.8}, **params).fit(*WARM)


def test_corrected_labels_count_as_if_they_had_been_right(place, rng):
    rows, y = recall.stream(1500, 1, by_shop=True)
    ids, slips = np.arange(1500), rng.random(1500) < 0.3
    given = np.where(slips ^ (y == "fraud"), "fraud", "ok")
    budget, twin = by_shop(**place()), by_shop()
    for each in budget, twin:
        audits = np.flatnonzero(each.route(rows, ids).audited)
    late = audits[len(audits) // 2]  # The slips behind it are not settled yet.
    back = ids[ids != late]
    budget.update(back, given[back])
    assert budget.certificate_ != twin.update(back, y[back]).certificate_
    assert budget.correct(back, y[back]).certificate_ == twin.certificate_
    once = snapshot(budget)
    assert_equal(snapshot(budget.correct([*back, 0], y[[*back, 0]])), once)
    for each in budget, twin:
        each.update(ids, y)
    assert budget.certificate_ == twin.certificate_
    assert_array_equal(budget.log()["y"], y)
    assert_equal(budget.status(), twin.status())
    assert_allclose(*(b._read_state().tally.known.losses for b in (budget, twin)))


def test_correcting_an_answer_that_was_not_audited_changes_only_the_log():
    budget = in_memory()
    row = budget.route(ROWS[:100]).drawn.argmin()
    state, _ = snapshot(budget.update(row, True))
    assert snapshot(budget.correct(row, False))[0] == state
    assert budget.log()["y"][row] is False


def test_a_forgotten_or_written_off_id_cannot_be_corrected(place):
    budget = in_memory(remember=500, **place())
    first = serve(budget, ROWS[:3000], RIGHT, 1000)["audited"].argmax()
    with pytest.raises(ValueError, match="forgotten|dropped by forget"):
        budget.forget().correct(first, not RIGHT[first])
    lost = budget.pending_ids_[:1]
    with pytest.raises(ValueError, match="no label to correct"):
        budget.write_off(lost).correct(lost, [True])


def test_the_log_has_the_time_of_each_routing_and_label(place, set_clock):
    budget = in_memory(audit=1, **place())
    steps = [
        lambda: budget.route(ROWS[:3], range(3)),
        lambda: budget.route(ROWS[:4], range(4)),
        lambda: budget.update([0, 1], [True, True]).write_off(budget.pending_ids_),
        lambda: budget.update([0], [True]).correct([0, 1], [True, False]),
    ]
    for day, step in enumerate(steps):
        set_clock(MONDAY + day * DAY)
        step()
    log, monday = pd.DataFrame(budget.log()), pd.Timestamp("2030-01-07")
    assert_array_equal((log.routed_at - monday) / DAY, [0, 0, 0, 1])
    assert_array_equal((log.labelled_at - monday) / DAY, [2, 3, np.nan, np.nan])


def test_the_certificate_names_the_model_that_steers(rng, monkeypatch):
    X = rng.normal(size=(500, 2))
    y = X[:, 0] > 0
    models = (LogisticRegression().fit(X[:n], y[:n]) for n in (100, 200))
    old, new = (predict_details(model, X) for model in models)
    budget = ErrorBudget(0.1).fit(old, y)
    assert budget.certificate_["model_fingerprint"] == old.model_fingerprint
    monkeypatch.undo()  # The clock runs again.
    before = datetime.now(UTC).replace(microsecond=0)
    found = budget.retune(new, y).certificate_
    assert found["model_fingerprint"] == new.model_fingerprint != old.model_fingerprint
    assert before <= datetime.fromisoformat(found["calibrated_at"]) <= datetime.now(UTC)


def test_the_times_are_in_utc():
    before, budget = datetime.now(UTC), in_memory()
    budget.route(ROWS[0])
    routed_at = budget.log()["routed_at"][0].item().replace(tzinfo=UTC)
    assert before <= routed_at <= datetime.now(UTC)


def test_status_is_exact_under_a_full_audit_for_each_kind_of_window(place, set_clock):
    rows, y = recall.stream(1200, 1, by_shop=True)
    budget, days = by_shop(audit=1, **place()), np.arange(1200).reshape(3, 400)
    for day, ids in enumerate(days):
        set_clock(MONDAY + (day + 0.5) * DAY)
        budget.update(budget.route(rows[ids], ids).ids, y[ids])
    log = pd.DataFrame(budget.log())
    wednesday = (MONDAY + 2 * DAY).astimezone(timezone(timedelta(hours=9)))
    for status, window in [
        (budget.status(), log),
        (budget.status(500), log[-500:]),
        (budget.status(1.5 * DAY), log[400:]),
        (budget.status(pd.Timedelta("1D"), until=wednesday), log[400:800]),
        (budget.status(300, until=pd.Timestamp(wednesday)), log[500:800]),
    ]:
        assert len(pl.DataFrame(status)) == 4
        for account in pd.DataFrame(status).itertuples():
            own = window[window.segment == account.segment]
            is_wrong = ~own.abstained & (own.y != own.label)
            expected = is_wrong[~own.abstained].mean()
            if account.measure == "recall":
                expected = 1 - is_wrong[own.y == "fraud"].mean()
            assert_allclose([account.low, account.estimate, account.high], expected)
            assert account.n_rows == len(own)
            assert account.abstained == own.abstained.mean()
            assert "This is an estimate" in account.statement
    empty = budget.status(DAY, until=MONDAY)
    assert not empty["n_rows"].any()
    assert np.isnan(empty["estimate"]).all()


def test_status_names_each_segments_oldest_audit_and_waits_for_labels(place, set_clock):
    rows, y = recall.stream(600, 1, by_shop=True)
    budget = by_shop(**place())
    set_clock(MONDAY)
    routing = budget.route(rows, [f"#{row}" for row in range(600)])
    in_a = rows.segments == "a"
    budget.update(routing.ids[in_a], y[in_a])
    status, out = budget.status(300), routing.ids[routing.audited & ~in_a]
    assert status["oldest_pending_id"].tolist() == [None, None, out[0], out[0]]
    monday = MONDAY.replace(tzinfo=None)
    assert status["oldest_pending_at"].tolist() == [None, None, monday, monday]
    assert status["n_pending"].tolist() == [0, 0, len(out), len(out)]
    assert np.isnan(status["estimate"]).tolist() == [False, False, True, True]
    assert "too few labels" in status["statement"][-1]


def test_under_an_even_audit_the_range_is_clopper_and_pearsons():
    budget = in_memory(audit=0.5)
    routing = budget.route(ROWS)
    audits = routing.ids[routing.audited][:-100]  # Some are still out.
    # Complaints are no fair sample, and must not count.
    complaints = routing.ids[~routing.drawn & ~RIGHT]
    status = budget.update(
        [*audits, *complaints], RIGHT[[*audits, *complaints]]
    ).status()
    test = binomtest(np.sum(~RIGHT[audits]), len(audits))
    found = [status[key][0] for key in ("estimate", "low", "high", "n_audits")]
    assert_allclose(found, [test.statistic, *test.proportion_ci(0.9), len(audits)])
    assert status["statement"][0].endswith("that are still out: 100.")


def test_the_estimate_weighs_each_audit_by_its_chance():
    budget, (rows, right) = in_memory(audit=0.1), stream(20_000)
    right[10_000::4] = False
    first = budget.route(rows[:10_000])
    second = budget.set_params(audit=0.9).route(rows[10_000:])
    status = budget.update(range(20_000), right).status(20_000)
    truth = np.mean(~right[~np.r_[first.abstained, second.abstained]])
    assert truth - 0.04 < status["low"] < truth < status["high"] < truth + 0.04


def test_others_route_while_retune_runs_the_model(tmp_path, rng, monkeypatch):
    X, storage = rng.normal(size=(500, 2)), f"sqlite:///{tmp_path / 'budget.db'}"
    y = X[:, 0] + rng.normal(size=500) > 0
    found = predict_details(LogisticRegression().fit(X, y), X)
    budget = ErrorBudget(0.2, storage=storage).fit(found, y)
    other = ErrorBudget.open(storage, timeout=0.1)
    predict_proba = LogisticRegression.predict_proba

    def route_meanwhile(model, X):
        other.route(found[:1], ["meanwhile"])
        return predict_proba(model, X)

    monkeypatch.setattr(LogisticRegression, "predict_proba", route_meanwhile)
    assert budget.retune(found, y).certificate_["n_routed"] == 1


def test_status_says_when_its_window_has_been_forgotten(place):
    budget = in_memory(remember=500, **place())
    serve(budget, ROWS[:3000], RIGHT)
    n_left = len(budget.forget().log()["id"])
    for window in 2000, DAY:
        with pytest.warns(UserWarning, match="may have been forgotten"):
            assert budget.status(window)["n_rows"] == n_left < 2000


def test_status_reads_no_more_of_a_long_log_with_an_old_audit_out(tmp_path):
    budget, steps = in_memory(storage=f"sqlite:///{tmp_path / 'budget.db'}"), []
    for n_rows in 500, 5000:
        budget.route(ROWS[:n_rows])
        budget.update(out := budget.pending_ids_[1:], RIGHT[out % 6000])
        steps.append([])
        with budget._store.engine.connect() as connection:
            driver = connection.connection.dbapi_connection
            driver.set_progress_handler(lambda: steps[-1].append(None), 100)
        budget.status(100)
        driver.set_progress_handler(None, 0)
    assert 0 < len(steps[1]) < 1.2 * len(steps[0])
