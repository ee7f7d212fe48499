"""A promise about the errors among the answered rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.caller import warn_caller
from .._utils.text import first_few, quote
from .._utils.typing import Floats
from .._utils.validation import check_number
from ._advice import explain_failure
from ._certify import certified_threshold
from ._promises import (
    check_levels,
    least_rows,
    levels_by_class,
    percent,
    share_confidence,
    write_certificate,
)
from ._rows import Calibration, Cell
from ._threshold import ThresholdPolicy

_MOST_ADVICE = 3  # Advice takes several certifications, and a paragraph.


class Risk(ThresholdPolicy):
    """Promise that at most a share of the answered rows is wrong.

    Where nothing can be certified it warns, with advice, and abstains on every row.

    Parameters
    ----------
    risk : float or dict
        The highest share of errors, or a dict of one for each *predicted* class. Rows
        predicted as a class that the dict leaves out are all answered.
    confidence : float, default=0.9
        The probability, over the draw of the calibration rows, that the promise holds,
        for all classes and segments at once.
    per_class : bool, default=False
        Promise ``risk`` for each predicted class. A dict implies it.

    Attributes
    ----------
    certificate_ : dict
        The promise, with "risk", "confidence", "threshold" (None if it accepts
        nothing), "n_calibration", "n_accepted" and "n_errors".
    threshold_ : float or ndarray of shape (n_classes,)
        The highest uncertainty that is accepted; -inf accepts nothing.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows. With them, each table has them as its first axis.

    See Also
    --------
    Recall : A promise about a true class, which may be rare.
    credal_sklearn.monitoring.RiskMonitor : Says when the promise has stopped holding.

    References
    ----------
    .. [1] A. Angelopoulos, S. Bates, E. Candès, M. Jordan and L. Lei, "Learn then
       Test: calibrating predictive algorithms to achieve risk control", 2021.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Risk
    >>> p = np.linspace(0, 1, 2001)
    >>> y = np.random.default_rng(0).random(2001) < p
    >>> logged = Predictions.from_proba(np.c_[1 - p, p], classes=[False, True])
    >>> policy = Risk(0.1).fit(logged, y)
    >>> round(policy.threshold_, 2), policy.certificate_["exact"]
    (0.14, True)
    """

    promises = True

    def __init__(
        self,
        risk: float | Mapping[Any, float],
        *,
        confidence: float = 0.9,
        per_class: bool = False,
    ) -> None:
        self.risk = risk
        self.confidence = confidence
        self.per_class = per_class

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        super().check_parameters()
        check_levels(self.risk, "risk")
        check_number(self.confidence, "confidence", "(0, 1)")

    def _calibrate(self, rows: Calibration) -> None:
        is_dict, found = isinstance(self.risk, Mapping), rows.predictions
        per_class = is_dict or self.per_class
        risks = levels_by_class(self.risk, "risk", self.classes_)
        cells = rows.cells(found.columns if per_class else None)
        bound = [cell for cell in cells if not np.isnan(risks[cell.column])]
        each = share_confidence(
            self.confidence, [c.size for c in bound], [risks[c.column] for c in bound]
        )

        records, failed, is_wrong = [], [], found.columns != rows.truth
        for cell in cells:
            wrong, scores = is_wrong[cell.rows], found.uncertainty[cell.rows]
            threshold = np.inf
            if not np.isnan(risk := risks[cell.column]):
                threshold = certified_threshold(wrong, scores, risk, each)
            if threshold == -np.inf:
                failed.append(cell)
            accepted = (scores <= threshold) & (threshold > -np.inf)
            counts = np.count_nonzero(accepted), np.count_nonzero(wrong & accepted)
            records.append((threshold, cell.size, *counts))
        if failed:
            self._warn(rows, failed, risks, per_class, sum(c.size > 0 for c in bound))

        names = "threshold", "n_calibration", "n_accepted", "n_errors"
        figures = {
            name: self._shape(values, per_class)
            for name, values in zip(names, zip(*records, strict=True), strict=True)
        }
        self.threshold_ = figures["threshold"]
        self.certificate_ = write_certificate(
            self._claim(risks, per_class),
            self.confidence,
            rows,
            risk=risks if is_dict else self.risk,
            **figures,
        )

    def _claim(self, risks: Floats, per_class: bool) -> str:
        if not isinstance(self.risk, Mapping):
            each = ", among those of each predicted class" * per_class
            return f"at most {percent(self.risk)} of the answered rows are wrong{each}"
        return " and ".join(
            f"at most {percent(risk)} of the rows answered as {quote(label)} are wrong"
            for label, risk in zip(self.classes_, risks, strict=True)
            if not np.isnan(risk)
        )

    def _warn(
        self,
        rows: Calibration,
        failed: list[Cell],
        risks: Floats,
        per_class: bool,
        n_cells: int,
    ) -> None:
        # With enough rows every cell takes its share of the confidence.
        each, found, words = (
            self.confidence ** (1 / max(n_cells, 1)),
            rows.predictions,
            [],
        )
        for place, cell in enumerate(failed):
            label, risk = quote(self.classes_[cell.column]), risks[cell.column]
            name = f"every row{f' predicted as {label}' * per_class}{cell.where}"
            least = least_rows(risk, each)
            reason = f"It has {cell.size} calibration rows, and needs at least {least}."
            if place < _MOST_ADVICE:
                wrong = found.columns[cell.rows] != rows.truth[cell.rows]
                scores = found.uncertainty[cell.rows]
                reason = explain_failure(wrong, scores, risk, each, rows.given_per_row)
            words.append(f"The policy abstains on {name}. {reason}")
        risk = self.risk if isinstance(self.risk, Mapping) else f"{self.risk:g}"
        warn_caller(
            f"risk={risk} cannot be certified at confidence={self.confidence:g}. "
            + first_few(words, " ")
        )
