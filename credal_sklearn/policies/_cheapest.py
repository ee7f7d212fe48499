"""The policy behind ``SelectiveClassifier(abstain_cost=...)``."""

import numpy as np

from .._inputs.validation import check_number
from ..metrics import Ranking
from ._rows import Calibration
from ._threshold import ThresholdPolicy


class CheapestThreshold(ThresholdPolicy):
    """The threshold that costs least on the calibration rows, where an error costs 1.

    Unlike `Cost` it works on any score, and never changes a label.
    """

    def __init__(self, abstain_cost: float, *, per_class: bool = False) -> None:
        self.abstain_cost = abstain_cost
        self.per_class = per_class

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        super().check_parameters()
        check_number(self.abstain_cost, "abstain_cost", "[0, inf)")

    def calibrate(self, rows: Calibration) -> None:
        self._choose_in_cells(rows, self._highest_of_least_cost)

    def _aims(self) -> list[str]:
        return [" that costs least"] * len(self.classes_)

    def _highest_of_least_cost(self, ranking: Ranking) -> float:
        saved = np.append(
            0, np.cumsum(self.abstain_cost * ranking.rows - ranking.errors)
        )
        best = np.flatnonzero(saved >= saved.max() - 1e-12 * ranking.rows.sum())[-1]
        return float(np.r_[-np.inf, ranking.thresholds[:-1], np.inf][best])
