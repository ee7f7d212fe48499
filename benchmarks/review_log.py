"""How often a promise fails that was calibrated on the labels of a review log."""

import warnings

import numpy as np

from credal_sklearn import Predictions
from credal_sklearn.monitoring import ErrorBudget, even_sample, review_queue
from credal_sklearn.policies import Recall, Risk

from ._harness import run, run_all, write_table

N_DAYS, DAY = 10, 2000
# Probabilities are uniform and calibrated, so these give a rule's true figures.
GRID = (np.arange(20_000) + 0.5) / 20_000


def logged(p):
    return Predictions.from_proba(np.c_[1 - p, p])


def queue_log(p, y, seed):
    """Each day, people decide 600 rows and check exactly 140."""
    days = enumerate(np.split(p, N_DAYS), start=N_DAYS * seed)
    return [review_queue(logged(d), 600, audit=140, random_state=s) for s, d in days]


def budget_log(p, y, seed):
    budget = ErrorBudget(0.15, audit=0.1, random_state=seed)
    budget.fit(logged(GRID), np.random.default_rng(0).random(len(GRID)) < GRID)
    log = []
    for rows in np.split(np.arange(len(p)), N_DAYS):
        log.append(routing := budget.route(logged(p[rows])))
        budget.update(rows[routing.drawn], y[rows[routing.drawn]])
    return log


def broken(p, y):
    """Whether each of two promises, fitted on these rows, is false."""
    with warnings.catch_warnings(action="ignore"):  # `Risk` may certify nothing.
        policies = [rule.fit(logged(p), y) for rule in (Recall({1: 0.95}), Risk(0.1))]
    recall, risk = (policy.decide(logged(GRID)) for policy in policies)
    missed = GRID[~recall.abstained & (recall.labels == 0)].sum() / GRID.sum()
    errors = np.minimum(GRID, 1 - GRID)[~risk.abstained]
    return missed > 0.05, errors.sum() > 0.1 * len(errors)


def trial(make_log, seed):
    rng = np.random.default_rng([seed, 1])
    p = rng.random(N_DAYS * DAY)
    y = (rng.random(len(p)) < p).astype(int)
    log = make_log(p, y, seed)
    chances = np.concatenate([day.label_probability for day in log])
    drawn = np.concatenate([day.drawn for day in log])
    even = even_sample(chances, drawn, random_state=seed)
    return [broken(p[rows], y[rows]) for rows in (drawn, even)]


def promises(args):
    rows, n_runs = [], 4 if args.quick else 1000
    for name, make_log in ("`review_queue`", queue_log), ("`ErrorBudget`", budget_log):
        tasks = [(make_log, seed) for seed in range(n_runs)]
        shares = np.mean(run_all(args, trial, tasks), axis=0)
        samples = "every labelled row", "`even_sample`"
        for sample, found in zip(samples, shares, strict=True):
            rows.append([name, sample, *(f"{share:.1%}" for share in found)])
    header = [
        "log",
        "calibrated on",
        "`Recall({1: 0.95})` broken",
        "`Risk(0.1)` broken",
    ]
    write_table(args, "review_log", header, rows)


if __name__ == "__main__":
    run(__doc__, promises=promises)
