"""How many calibration rows a promise takes."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.stats import nbinom

from .._utils.typing import Floats


class Demand(NamedTuple):
    """A rate of failures that must be shown to be low, in each segment."""

    promise: str  # for messages, such as "risk=0.05"
    rate: float
    confidence: float | None  # for each segment; None for on average
    column: int | None = None  # the true class whose rows count; None for all rows
    # The share of the calibration rows that it gets, and whether the rows that count
    # are known to be no more than the class's. Those of a predicted class may be.
    portion: float = 1.0
    is_exact: bool = True

    def rows_needed(self, n_failures: int) -> int:
        """Count the calibration rows with which so many failures still pass."""
        if self.confidence is None:
            n_rows = round((n_failures + 1) / self.rate - 1, 9)
        else:
            n_right = nbinom.isf(1 - self.confidence, n_failures + 1, self.rate)
            n_rows = n_right + n_failures + 1
        return ceil(ceil(n_rows) / self.portion)


def demands_by_class(
    promise: str,
    rates: Floats,
    confidence: float | None,
    n_segments: int,
    is_exact: bool = True,
) -> list[Demand]:
    """Make a demand for each class whose rate is not NaN; they share the confidence."""
    columns = np.flatnonzero(~np.isnan(rates)).tolist()
    each = confidence and confidence ** (1 / (n_segments * len(columns)))
    return [Demand(promise, rates[k], each, k, is_exact=is_exact) for k in columns]
