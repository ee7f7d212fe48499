"""The monitors' false alarms and delays, beside MAPIE's, and which rows to label."""

import pickle
from time import process_time

import numpy as np
from mapie.exchangeability_testing import OnlineMartingaleTest, RiskMonitoring

from credal_sklearn import CredalRandomForestClassifier, NoveltyScorer
from credal_sklearn.monitoring import RiskMonitor, ShiftMonitor

from ._data import DATA_SETS, load
from ._harness import mean_and_error, run, run_all, split, write_table
from .scores import shifted_copies

QUIET = 5000  # rows before a change
HEALTHY = {
    "`RiskMonitor(0.02)`, error exactly 0.02": None,
    "`ShiftMonitor`, 200 reference rows": (200, 12),
    "`ShiftMonitor`, 2,000 reference rows": (2000, 12),
    "`ShiftMonitor`, 200 rows, tied scores": (200, 0),
}


def healthy_stream(setting, n_rows, seed):
    rng = np.random.default_rng(seed)
    if setting is None:
        return RiskMonitor(0.02).update(rng.random(n_rows) < 0.02).alarm_
    n_reference, decimals = setting
    scores = rng.exponential(size=n_reference + n_rows).round(decimals)
    return ShiftMonitor().fit(scores[:n_reference]).update(scores[n_reference:]).alarm_


def false_alarms(args):
    rows, n_streams = [], 4 if args.quick else 400
    for name, setting in HEALTHY.items():
        tasks = [(setting, 30_000, seed) for seed in range(n_streams)]
        rows.append(
            [name, f"{sum(run_all(args, healthy_stream, tasks))} of {n_streams}"]
        )
    write_table(args, "false_alarms", ["healthy stream", "alarms"], rows)


def delay(alarm_at):
    """The rows from the change to the alarm; below 1 for a false one."""
    return np.inf if alarm_at is None else alarm_at + 1 - QUIET


def mapie_exchangeability(scores, seed):
    """The row at which its default martingale first crosses the line."""
    test = OnlineMartingaleTest(warn=False, random_state=seed)
    for row, score in enumerate(scores):
        p_value = test.compute_p_value(score, scores[:row])
        if test.update_simple_jumper_martingale(p_value) > test.reject_threshold:
            return row
    return None


def rise_trial(seed, with_rivals):
    rates = np.repeat([0.015, 0.06], [QUIET, 5000])
    wrong = np.random.default_rng(seed).random(len(rates)) < rates
    found = [RiskMonitor(0.02).update(wrong).alarm_at_]
    if with_rivals:
        # It spends half of its level on a reference, which a given threshold replaces.
        theirs = RiskMonitoring("accuracy", 0.1, threshold=0.02, warn=False)
        theirs.update(np.ones(len(wrong), dtype=int), 1 - wrong)
        over = np.flatnonzero(theirs.online_risk_lower_bound_sequence_history > 0.02)
        found += [next(iter(over), None), mapie_exchangeability(1.0 * wrong, seed)]
    return [delay(row) for row in found]


def median_delay(delays):
    """Of the streams without a false alarm."""
    delays = np.asarray(delays)
    median = np.median(delays[delays > 0])
    return f"{median:,.0f}" if np.isfinite(median) else "not seen"


def rise(args):
    n_streams, n_rival = (4, 2) if args.quick else (400, 40)
    tasks = [(seed, seed < n_rival) for seed in range(n_streams)]
    trials = run_all(args, rise_trial, tasks)
    names = [
        "`RiskMonitor`",
        "MAPIE's `RiskMonitoring`",
        "MAPIE's exchangeability test",
    ]
    rows = []
    for place, name in enumerate(names):
        delays = [trial[place] for trial in trials if place < len(trial)]
        rows.append([name, len(delays), median_delay(delays)])
    write_table(args, "rise", ["monitor", "streams", "median delay, rows"], rows)


def shift_trial(X, y, seed):
    """Delays on four streams: ours, then MAPIE's."""
    rng = np.random.default_rng(seed)
    X, pool, y, _ = split(X, y, seed)
    scorer = NoveltyScorer(random_state=seed).fit(X, y)
    moved = shifted_copies(pool, X.std(axis=0), rng)["shift of 3 sd"]
    usual, strange = (scorer.transform(rows).ravel() for rows in (pool, moved))
    delays = []
    for _ in range(4):
        reference, stream = rng.choice(usual, 1000), rng.choice(usual, QUIET + 2000)
        is_moved = (rng.random(len(stream)) < 1 / 3) & (np.arange(len(stream)) >= QUIET)
        stream[is_moved] = rng.choice(strange, is_moved.sum())
        ours = ShiftMonitor().fit(reference).update(stream).alarm_at_
        delays.append([delay(ours), delay(mapie_exchangeability(stream, seed))])
    return delays


def shift(args):
    delays = {}
    for name in DATA_SETS:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(1 if args.quick else 3)]
        delays[name] = np.concatenate(run_all(args, shift_trial, tasks))
    rows = []
    for place, name in enumerate(["`ShiftMonitor`", "MAPIE's exchangeability test"]):
        each = [found[:, place] for found in delays.values()]
        slowest = max(each, key=lambda d: np.median(d[d > 0]))
        pooled = np.concatenate(each)
        early = f"{(pooled <= 0).sum()} of {len(pooled)}"
        rows.append([name, median_delay(pooled), median_delay(slowest), early])
    header = ["monitor", "median delay, rows", "on the slowest data", "false alarms"]
    write_table(args, "shift_delay", header, rows)


def million(args):
    """The time over that of sorting as many numbers, and the size of the state."""
    scores, rows = np.random.default_rng(0).random(10**4 if args.quick else 10**6), []
    start = process_time()
    np.argsort(scores)
    sorting = process_time() - start
    for monitor, stream in [
        (RiskMonitor(0.02), scores < 0.015),
        (ShiftMonitor().fit(scores[:2000]), scores),
    ]:
        start = process_time()
        monitor.update(stream)
        time, size = process_time() - start, len(pickle.dumps(monitor)) / 1000
        name = f"`{type(monitor).__name__}`"
        rows.append([name, f"{time:.1f}", f"{time / sorting:.0f}", f"{size:.0f}"])
    header = ["a million rows", "seconds", "over `argsort`", "stored, kB"]
    write_table(args, "monitors_million", header, rows)


STRATEGIES = ["epistemic_predictive", "margin", None]


def labelling_trial(X, y, seed):
    """The accuracy after 20 random rows and eight rounds of ten chosen ones."""
    X, X_test, y, y_test = split(X, y, seed)
    forest, found = CredalRandomForestClassifier(50, random_state=seed), []
    for measure in STRATEGIES:
        known = np.arange(100 if measure is None else 20)
        while len(known) < 100:
            doubt = forest.fit(X[known], y[known]).predict_uncertainty(X, measure)
            doubt[known] = -np.inf
            known = np.r_[known, np.argsort(-doubt, kind="stable")[:10]]
        found.append(forest.fit(X[known], y[known]).score(X_test, y_test))
    return found


def labelling(args):
    rows = []
    for name in ["optdigits", "pendigits", "zernike", "spambase", "qsar"]:
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(2 if args.quick else 10)]
        results = np.transpose(run_all(args, labelling_trial, tasks))
        rows.append([name, *map(mean_and_error, results)])
    write_table(args, "labelling", ["data", "epistemic", "margin", "at random"], rows)


if __name__ == "__main__":
    run(
        __doc__,
        false_alarms=false_alarms,
        rise=rise,
        shift=shift,
        million=million,
        labelling=labelling,
    )
