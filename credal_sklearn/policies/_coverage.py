"""Answering a given share of the rows."""

import numpy as np

from .._inputs.validation import check_number
from ..metrics import Ranking
from ._promises import percent
from ._rows import Calibration
from ._threshold import ThresholdPolicy


class Coverage(ThresholdPolicy):
    """Accept a share of the rows: the least uncertain. It promises nothing.

    Parameters
    ----------
    coverage : float
        The share of the calibration rows to accept, or more if scores tie.
    per_class : bool, default=False
        Accept that share of each predicted class. A class that is never predicted gets
        the threshold of all rows together.

    Attributes
    ----------
    threshold_ : float or ndarray of shape (n_classes,)
        The highest uncertainty that is accepted; -inf accepts nothing.
    tolerance_ : float or ndarray of shape (n_classes,)
        A score this little above the threshold ties with it: a few millionths, which
        is what a log's rounding does, and less than the way to the next score.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows. With them, each table has them as its first axis.

    See Also
    --------
    credal_sklearn.monitoring.review_queue : Refers an exact number of rows.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Coverage
    >>> logged = Predictions([0, 1], [0, 1, 1, 0], uncertainty=[0.4, 0.1, 0.3, 0.2])
    >>> Coverage(0.75).fit(logged, [0, 1, 1, 1]).threshold_
    0.3
    """

    sees_must_refer = True

    def __init__(self, coverage: float, *, per_class: bool = False) -> None:
        self.coverage = coverage
        self.per_class = per_class

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        super().check_parameters()
        check_number(self.coverage, "coverage", "(0, 1]")

    def calibrate(self, rows: Calibration) -> None:
        self._choose_in_cells(rows, self._lowest_that_covers)

    def _aims(self) -> list[str]:
        aim = f" that accepts at least {percent(self.coverage)} of the rows"
        return [aim] * len(self.classes_)

    def _lowest_that_covers(self, ranking: Ranking) -> float:
        if self.coverage == 1:
            return np.inf
        accepted = ranking.rows.cumsum()
        place = np.searchsorted(accepted, self.coverage * accepted[-1] * (1 - 1e-12))
        return float(ranking.thresholds[place])
