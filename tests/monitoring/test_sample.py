import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from credal_sklearn import Predictions
from credal_sklearn.monitoring import (
    ErrorBudget,
    ReviewQueue,
    even_sample,
    review_queue,
)
from credal_sklearn.policies import Recall


def test_every_row_is_as_likely_to_be_kept(rng):
    chances = np.tile([0.2, 0.5, 1], 10_000)
    drawn = rng.random(len(chances)) < chances
    rows = even_sample(chances, drawn, random_state=0)
    assert drawn[rows].all()
    assert_allclose(np.bincount(rows % 3) / 10_000, 0.2, atol=0.015)
    for same in np.flatnonzero(drawn), pd.array(drawn), drawn.astype(int):
        assert_array_equal(even_sample(pd.Series(chances), same, random_state=0), rows)


def test_large_groups_are_not_favoured(rng):
    groups = np.r_[np.arange(4000), np.repeat(np.arange(4000, 8000), 10)]
    drawn = rng.random(len(groups)) < 0.2
    rows = even_sample(np.full(len(groups), 0.2), drawn, groups=groups, random_state=0)
    assert len(set(groups[rows])) == len(rows)
    assert_allclose(np.bincount(groups[rows] // 4000) / 4000, 0.2, atol=0.025)


def test_the_budgets_own_seed_gives_an_even_sample():
    rows = Predictions.from_confidence(np.ones(20_000))
    budget = ErrorBudget(0.05, random_state=0).fit(rows, [True] * len(rows))
    first, raised = budget.route(rows), budget.set_params(audit=0.2).route(rows)
    chances = np.r_[first.label_probability, raised.label_probability]
    kept = even_sample(chances, np.r_[first.drawn, raised.drawn], random_state=0)
    assert_allclose(np.bincount(kept // 20_000) / 20_000, 0.05, atol=0.006)

    groups = np.r_[np.arange(10_000), np.repeat(np.arange(10_000, 11_000), 10)]
    kept = even_sample(chances[20_000:], raised.drawn, groups=groups, random_state=0)
    assert_allclose(np.bincount(kept // 10_000) / [10_000, 1000], 0.2, atol=0.04)


def test_a_promise_holds_on_the_sample_and_not_on_all_labels(rng):
    def logged(p):
        return Predictions.from_proba(np.c_[1 - p, p])

    grid, n_broken = np.linspace(0, 1, 2000), np.zeros(2)
    for seed in range(40):
        p = rng.random(6000)
        y = (rng.random(6000) < p).astype(int)
        queue = review_queue(logged(p), 2000, audit=400, random_state=seed)
        even = even_sample(queue.label_probability, queue.drawn, random_state=seed)
        for place, rows in enumerate([even, queue.drawn]):
            found = Recall({1: 0.95}).fit(logged(p[rows]), y[rows]).decide(logged(grid))
            missed = grid[~found.abstained & (found.labels == 0)]
            n_broken[place] += missed.sum() > 0.05 * grid.sum()
    assert n_broken[0] <= 8
    assert n_broken[1] >= 36


def test_a_queues_chances():
    day = Predictions([0, 1], [0] * 6, range(6), must_refer=[True] + [False] * 5)
    queue = review_queue(day, 1, audit=1, abstained=[0, 0, 1, 0, 0, 0], random_state=0)
    assert (queue.referred.tolist(), queue.waiting.tolist()) == ([2], [0])
    assert_array_equal(queue.label_probability, [0, 0.25, 1, 0.25, 0.25, 0.25])
    assert set(np.flatnonzero(queue.drawn)) == {2, *queue.audited}


def test_a_queue_of_three_arrays_still_works():
    queue = ReviewQueue(np.array([0]), np.array([1]), np.array([2]))
    del queue.__dict__["label_probability"]  # as 0.2.0 stored it
    assert pickle.loads(pickle.dumps(queue)).label_probability is None
    assert not hasattr(queue, "drawn")


@pytest.mark.parametrize(
    ("chances", "drawn", "message"),
    [
        ([0, 1], [False, True], "1 rows had no chance"),
        ([0.5, 1], [True, False], "1 rows with a label_probability of 1"),
        ([0.5, 2], [True, True], "in \\[0, 1\\]"),
        ([0.5, 1], [True], "a boolean for each of the 2 rows"),
        ([0.5, 1], [1, 2], "distinct positions"),
    ],
)
def test_a_log_that_has_no_even_sample_is_refused(chances, drawn, message):
    with pytest.raises(ValueError, match=message):
        even_sample(chances, drawn)


def test_a_log_of_labelled_rows_alone_is_noticed():
    with pytest.warns(UserWarning, match="would draw about 10"):
        even_sample([0.05] * 200, [True] * 200)
