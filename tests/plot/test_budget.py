import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from credal_sklearn import Predictions
from credal_sklearn.monitoring import ErrorBudget
from credal_sklearn.plot import BudgetDisplay

ROWS, RIGHT = Predictions.from_confidence(range(1000)), np.arange(1000) >= 200


@pytest.mark.parametrize("n_axes", [0, 1, 2])
def test_the_bound_the_line_and_the_share(n_axes):
    budget = ErrorBudget(0.05, random_state=0).fit(ROWS, RIGHT)
    shares = [1 - budget.route(ROWS).abstained.mean()]
    assert BudgetDisplay.from_budget(budget).overdrawn_ is None
    budget.write_off(budget.pending_ids_)
    shares.append(1 - budget.route(ROWS).abstained.mean())

    ax = pyplot.subplots(n_axes)[1] if n_axes else None
    display = BudgetDisplay.from_budget(budget, ax=ax, name="_$x$")
    found = budget.certificate_
    assert display.line_.get_ydata()[-1] == found["most_errors"]
    assert display.allowed_line_.get_ydata()[-1] == 0.05 * found["n_settled"] + 500
    assert display.overdrawn_ is not None
    assert_allclose(display.answered_line_.get_ydata()[1:], shares)
    assert display.figure_.axes == list(display.axes_)
    assert not display.ax_.get_legend().get_texts()[1].get_parse_math()


def test_nothing_to_draw():
    for budget in ErrorBudget(0.1), ErrorBudget(0.1).fit(ROWS, RIGHT), None:
        with pytest.raises(ValueError, match="has routed rows"):
            BudgetDisplay.from_budget(budget)


def test_axes_that_cannot_be_split():
    budget = ErrorBudget(0.05).fit(ROWS, RIGHT)
    budget.route(ROWS)
    with pytest.raises(ValueError, match="Give two Axes"):
        BudgetDisplay.from_budget(budget, ax=pyplot.figure().add_axes((0, 0, 1, 1)))


def test_the_missed_rows_of_a_class(rng):
    p = rng.random(2000)
    rows = Predictions.from_proba(np.c_[1 - p, p], classes=["ok", "$bad$"])
    y = np.where(rng.random(2000) < p, "$bad$", "ok")
    budget = ErrorBudget(recall={"$bad$": 0.9}).fit(rows, y)
    budget.update(budget.route(rows).ids, y)
    display, (claim,) = BudgetDisplay.from_budget(budget), budget.certificate_["claims"]
    assert display.line_.get_ydata()[-1] == claim["most_missed"]
    allowed = 0.1 * (claim["most_missed"] + claim["least_found"]) + budget.reserve_
    assert display.allowed_line_.get_ydata()[-1] == pytest.approx(allowed)
    assert display.ax_.get_ylabel() == "Missed rows of $bad$"
    with pytest.raises(ValueError, match="missed_class must be one of"):
        BudgetDisplay.from_budget(budget, missed_class="ok")
