import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from credal_sklearn.monitoring import RiskMonitor, ShiftMonitor
from credal_sklearn.monitoring._monitors import _RISK_ODDS_RATIOS as _ODDS_RATIOS


def risk_case(rng):
    return RiskMonitor(0.05), rng.random(1300) < np.repeat([0.03, 0.3], [1100, 200])


def shift_case(rng):
    monitor = ShiftMonitor().fit(rng.normal(size=300))
    return monitor, rng.normal(np.repeat([0, 1.5], [1100, 200]))


BOTH = pytest.mark.parametrize("case", [risk_case, shift_case])


def state(monitor):
    return monitor.alarm_at_, monitor.n_seen_, monitor.evidence_


def test_evidence_against_a_sum_over_every_start_and_bet(rng):
    wrong, risk = rng.random(60) < 0.3, 0.1
    waiting = np.r_[1, 0.8 / np.sqrt(1 + np.arange(1, 61) / 2000)]
    total = waiting[-1]
    for start, ratio in product(range(60), _ODDS_RATIOS):
        rate = ratio * risk / (1 - risk + ratio * risk)
        size = (rate - risk) / (risk * (1 - risk))
        stake = (waiting[start] - waiting[start + 1]) / len(_ODDS_RATIOS)
        total += stake * np.prod(1 + size * (wrong[start:] - risk))
    assert RiskMonitor(risk).update(wrong).evidence_ == pytest.approx(total)


def test_the_bets_are_fair_and_alarms_rare_over_all_outcomes():
    outcomes = np.array(list(product([0, 1], repeat=8)))
    chances = np.where(outcomes, 0.2, 0.8).prod(axis=1)
    monitors = [RiskMonitor(0.2, confidence=0.7).update(o) for o in outcomes]
    assert chances @ [m.evidence_ for m in monitors] == pytest.approx(1)
    assert 0 < chances @ [m.alarm_ for m in monitors] <= 0.3


def test_a_long_quiet_past_hides_no_change(rng):
    rates = np.repeat([0.015, 0.06], [5000, 2000])
    delays = [
        RiskMonitor(0.02).update(rng.random(7000) < rates).alarm_at_ - 5000
        for _ in range(41)
    ]
    assert 0 < np.median(delays) <= 450


@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("n_reference", [10, 200])
def test_a_small_or_tied_reference_raises_few_false_alarms(rng, n_reference, decimals):
    streams = rng.exponential(size=(30, 3000)).round(decimals)
    alarms = [
        ShiftMonitor().fit(s[:n_reference]).update(s[n_reference:]).alarm_
        for s in streams
    ]
    assert sum(alarms) <= 2


def test_the_rates_bound_the_true_ones(rng):
    n_broken = 0
    for _ in range(200):
        monitor = ShiftMonitor(confidence=0.5).fit(rng.integers(20, size=150))
        true = np.where(monitor.sides_ > 0, 19 - monitor.cuts_, monitor.cuts_) / 20
        n_broken += (true > monitor.rates_).any()
        assert (monitor.rates_ < true + 0.35).all()
    assert n_broken <= 50


@pytest.mark.parametrize(
    ("usual", "changed"),
    [
        (lambda r, n: r.normal(size=n), lambda r, n: r.normal(-1, size=n)),
        (lambda r, n: r.normal(size=n), lambda r, n: r.normal(0, 3, size=n)),
        (lambda r, n: r.normal(size=n), lambda r, n: r.normal(0, 0.1, size=n)),
        (lambda r, n: r.random(n) < 0.1, lambda r, n: r.random(n) < 0.4),
        (lambda r, n: r.random(n) < 0.7, lambda r, n: np.ones(n)),
        (lambda r, n: np.zeros(n), lambda r, n: np.where(r.random(n) < 0.1, np.inf, 0)),
    ],
    ids=["lower", "wider", "narrower", "more ones", "only ones", "constant"],
)
def test_shifts_of_any_kind_are_seen(rng, usual, changed):
    monitor = ShiftMonitor().fit(usual(rng, 1000)).update(usual(rng, 3000))
    assert not monitor.alarm_
    assert monitor.update(changed(rng, 400)).alarm_


@BOTH
def test_batches_and_storage_change_nothing(case, rng):
    monitor, stream = case(rng)
    whole = pickle.loads(pickle.dumps(monitor)).update(stream)
    for part in np.split(stream[:1100], [0, 1, 7, 513, 1025]):
        monitor = pickle.loads(pickle.dumps(monitor.update(part)))
    alarms = [monitor.update(value).alarm_ for value in stream[1100:]]
    assert state(monitor) == pytest.approx(state(whole), rel=1e-12)
    assert whole.alarm_at_ == 1100 + alarms.index(True)
    assert_allclose(monitor.history_, whole.history_)


@BOTH
def test_the_history_keeps_every_peak_in_a_fixed_size(case, rng):
    monitor, stream = case(rng)
    each = [monitor.update(value).evidence_ for value in stream[::-1][:602]]
    rows, peaks = monitor.history_
    assert_array_equal(rows, np.arange(2, 603, 2))
    assert_allclose(peaks, np.reshape(each, (-1, 2)).max(axis=1))
    size = len(pickle.dumps(monitor))
    monitor.update(np.tile(stream[-200:], 200))
    assert len(pickle.dumps(monitor)) <= size + 16
    assert np.isfinite(monitor.evidence_)


def test_an_alarm_stays_until_a_new_start(rng):
    monitor = RiskMonitor(0.1).update([True] * 9).update([False] * 9000)
    assert monitor.alarm_ is True
    assert monitor.evidence_ < 1
    assert state(clone(monitor)) == (None, 0, 1)
    assert not clone(monitor).history_[0].size
    monitor, stream = shift_case(rng)
    assert state(monitor.update(stream).fit(stream)) == (None, 0, 0.5)


@BOTH
@pytest.mark.parametrize(
    "hold",
    [
        list,
        pl.Series,
        pd.DataFrame,
        lambda v: v.astype(object),
        lambda v: pd.Series(v, index=np.arange(len(v))[::-1]).convert_dtypes(),
    ],
)
def test_streams_as_users_hold_them(case, hold, rng):
    monitor, stream = case(rng)
    twin = pickle.loads(pickle.dumps(monitor))
    assert state(monitor.update(hold(stream))) == state(twin.update(stream))


@BOTH
@pytest.mark.parametrize(
    "batch",
    [[1, np.nan], [1, None], ["1"], [[0, 1]], pd.array([True, None], dtype="boolean")],
)
def test_a_bad_batch_changes_nothing(case, batch, rng):
    monitor, stream = case(rng)
    before = pickle.dumps(monitor.update(stream))
    with pytest.raises(ValueError, match="(wrong|scores) must hold"):
        monitor.update(batch)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: RiskMonitor(0.1).update([0, 2]), "booleans.* got 2"),
        (lambda: RiskMonitor(2).update([0]), "risk must be"),
        (lambda: RiskMonitor(0.1, confidence=95).update([0]), "confidence must be"),
        (lambda: RiskMonitor(0.1).update(0).set_params(risk=0.2).update(0), "new one"),
        (lambda: ShiftMonitor().fit([1, 2, 3]), "at least 10 scores"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_a_shift_needs_a_reference():
    with pytest.raises(NotFittedError):
        ShiftMonitor().update([1.0])


@pytest.mark.parametrize(
    "values", [[0.1, 0.3, 0.7], [1 / 3], [-1e4 / 7, 2 / 3, np.inf]]
)
@pytest.mark.parametrize(
    "log",
    [
        lambda v: v.astype(np.float32),
        lambda v: v.round(6),
        lambda v: [float(f"{value:g}") for value in v],
    ],
    ids=["float32", "six decimals", "six digits"],
)
def test_a_tie_that_a_log_has_rounded_is_no_shift(rng, values, log):
    usual, stream = rng.choice(values, 1000), rng.choice(values, 1000)
    expected = state(ShiftMonitor().fit(usual).update(stream))
    assert expected[0] is None
    assert state(ShiftMonitor().fit(log(usual)).update(stream)) == expected
    assert state(ShiftMonitor().fit(usual).update(log(stream))) == expected


@pytest.mark.parametrize(("centre", "scale"), [(0, 1e-9), (1e9, 1)])
def test_a_shift_finer_than_rounding_is_seen(rng, centre, scale):
    monitor = ShiftMonitor().fit(rng.normal(centre, scale, 1000))
    assert monitor.update(rng.normal(centre + scale, scale, 300)).alarm_


@BOTH
def test_threads_lose_no_rows(case, rng):
    monitor, stream = case(rng)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(monitor.update, [stream] * 24))
    assert monitor.n_seen_ == 24 * len(stream)
