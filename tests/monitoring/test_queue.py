import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from credal_sklearn import Predictions
from credal_sklearn.monitoring import review_queue

DAY = Predictions([0, 1], [0] * 8, uncertainty=[1, 5, 3, 5, 0, np.inf, 5, 2])


@pytest.mark.parametrize("n", [0, 2, 3, 8, 20])
def test_exactly_n_rows_worst_first_whatever_the_ties(n):
    queue = review_queue(DAY, n)
    assert queue.referred.tolist() == [5, 1, 3, 6, 2, 7, 0, 4][:n]
    assert not queue.audited.size
    assert not queue.waiting.size


@pytest.mark.parametrize(
    ("n", "referred", "waiting", "audited"),
    [(2, [3, 0], [4], [1, 2, 5, 6, 7]), (4, [3, 0, 4, 5], [], [1, 2, 6, 7])],
)
def test_abstentions_go_first_and_are_never_answered(n, referred, waiting, audited):
    abstained = pd.Series(np.isin(range(8), [0, 3, 4]), index=range(8, 0, -1))
    queue = review_queue(DAY, n, audit=9, abstained=abstained)
    found = queue.referred, queue.audited, queue.waiting
    assert [rows.tolist() for rows in found] == [referred, audited, waiting]


def test_every_answered_row_is_as_likely_to_be_audited():
    audits = [review_queue(DAY, 3, audit=2, random_state=s).audited for s in range(600)]
    shares = np.bincount(np.concatenate(audits)) / 600
    assert_allclose(shares, [0.4, 0, 0.4, 0, 0.4, 0, 0.4, 0.4], atol=0.06)
    assert review_queue(DAY, 3, audit=2, random_state=0).audited.tolist() == list(
        audits[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": -1}, "n must be"),
        ({"n": 1, "audit": 0.1}, "audit must be a whole number"),
        ({"n": 1, "abstained": [True]}, "each of the 8 rows"),
        ({"n": 1, "abstained": range(8)}, "must hold a boolean"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        review_queue(DAY, **options)
