"""An error budget through an outage, with labels that come a batch late."""

import numpy as np

from credal_sklearn import Predictions
from credal_sklearn.monitoring import ErrorBudget
from credal_sklearn.plot import BudgetDisplay

rng = np.random.default_rng(0)
doubt = rng.random(42_000)
right = rng.random(42_000) > 0.005 + 0.4 * doubt**3
right[17_000:21_000] &= rng.random(4000) > 0.6  # The model breaks, and is not told.
rows = Predictions.from_confidence(1 - doubt)

budget = ErrorBudget(0.05, random_state=0).fit(rows[:2000], right[:2000])
out = np.arange(0)
for batch in np.split(np.arange(2000, 42_000), 160):
    routing = budget.route(rows[batch], ids=batch)
    budget.update(out, right[out])
    out = routing.ids[routing.drawn]
BudgetDisplay.from_budget(budget).figure_.savefig("budget.png", dpi=90)
