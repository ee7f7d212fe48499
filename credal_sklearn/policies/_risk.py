"""A promise about the errors among the answered rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.validation import check_number
from .._messages.caller import warn_caller
from .._messages.text import first_few, quote
from .._typing import Floats
from ._advice import explain_failure
from ._certify import Rules, certify, threshold_rules
from ._promises import (
    cell_claims,
    check_levels,
    least_rows,
    levels_by_class,
    percent,
    plain,
    share_confidence,
)
from ._rows import Calibration, Cell
from ._tables import as_table
from ._threshold import ThresholdPolicy
from ._ties import threshold_is_fine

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
    certificate_ : Certificate
        The promise, with "risk", "confidence", "threshold" (None if it accepts
        nothing), "n_calibration", "n_accepted" and "n_errors".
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
    Recall : A promise about a true class, which may be rare.
    credal_sklearn.monitoring.RiskMonitor : Says when the promise has stopped holding.

    Notes
    -----
    Do not fit it on a review log as it stands: that has mostly the referred rows'
    labels, and the certificate would be false. Draw from it with
    `~credal_sklearn.monitoring.even_sample`.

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

    def calibrate(self, rows: Calibration) -> None:
        certified = self._certify(rows, self.confidence)
        self._adopt(rows, certified)
        self._warn(rows, certified, self.confidence)

    @property
    def _by_class(self) -> bool:
        return isinstance(self.risk, Mapping) or self.per_class

    def _cells(self, rows: Calibration) -> list[tuple[Cell, float]]:
        """Every cell, with its risk; NaN if nothing is promised there."""
        self._check_classes(rows, self._by_class)
        risks = levels_by_class(self.risk, "risk", self.classes_)
        cells = rows.cells(rows.predictions.columns if self._by_class else None)
        return [(cell, risks[cell.column]) for cell in cells]

    def _certify(self, rows: Calibration, confidence: float) -> list[Rules]:
        """For each cell, all the thresholds that may be used."""
        cells, wrong, scores = (
            self._cells(rows),
            rows.wrong,
            rows.predictions.uncertainty,
        )
        bound = [(cell.size, risk) for cell, risk in cells if not np.isnan(risk)]
        each = share_confidence(confidence, *zip(*bound, strict=True))
        certified = []
        for cell, risk in cells:
            if np.isnan(risk):
                whole = np.inf, np.inf, cell.size, np.count_nonzero(wrong[cell.rows])
                certified.append(Rules(*(np.array([value]) for value in whole)))
            else:
                rules = threshold_rules(wrong[cell.rows], scores[cell.rows])
                certified.append(certify(rules, risk, each))
        return certified

    def _adopt(
        self, rows: Calibration, certified: list[Rules], how: str = "", **figures: Any
    ) -> None:
        """Take each cell's highest threshold, and write the certificate."""
        nothing = -np.inf, np.inf, 0, 0
        best = [[f[-1] for f in r] if len(r.limits) else nothing for r in certified]
        thresholds, next_scores, *counts = map(np.array, zip(*best, strict=True))
        self._set_thresholds(thresholds, next_scores, self._by_class)
        cells = [cell for cell, _ in self._cells(rows)]
        n_rows, n_accepted, n_errors = (
            as_table(self, values, self._by_class)
            for values in (np.array([cell.size for cell in cells]), *counts)
        )
        scores = (rows.predictions.uncertainty[cell.rows] for cell in cells)
        if any(map(threshold_is_fine, scores, thresholds, np.ravel(self.tolerance_))):
            figures["unrounded"] = True
        risks = levels_by_class(self.risk, "risk", self.classes_)
        bounds = risks if isinstance(self.risk, Mapping) else self.risk
        self.certificate_ = rows.certify(
            self._claim(risks, self._by_class) + how,
            self.confidence,
            cell_claims(
                "risk", bounds, n_accepted, n_errors, self.classes_, self.segments_
            ),
            risk=bounds,
            threshold=self.threshold_,
            n_calibration=n_rows,
            n_accepted=n_accepted,
            n_errors=n_errors,
            **figures,
        )

    def _aims(self) -> list[str]:
        certificate = self.certificate_ or {}
        if certificate.get("threshold", False) != plain(self.threshold_):
            return super()._aims()
        if certificate.get("shared_threshold"):
            return [" that the risks need together"] * len(self.classes_)
        risks = np.broadcast_to(
            np.array(certificate["risk"], float), len(self.classes_)
        )
        return [f" that a risk of {percent(risk)} needs" for risk in risks]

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
        self, rows: Calibration, certified: list[Rules], confidence: float
    ) -> None:
        cells = self._cells(rows)
        pairs = zip(cells, certified, strict=True)
        failed = [cell for cell, rules in pairs if not len(rules.limits)]
        if not failed:
            return
        # With enough rows every cell takes its share of the confidence.
        n_cells = sum(cell.size > 0 and not np.isnan(risk) for cell, risk in cells)
        each, words = confidence ** (1 / max(n_cells, 1)), []
        for place, (cell, risk) in enumerate(failed):
            label = quote(self.classes_[cell.column])
            name = f"every row{f' predicted as {label}' * self._by_class}{cell.where}"
            least = least_rows(risk, each)
            reason = f"It has {cell.size} calibration rows, and needs at least {least}."
            if place < _MOST_ADVICE and cell.size:
                own = rows.take(np.arange(len(rows))[cell.rows])
                reason = explain_failure(own.wrong, own.predictions, risk, each)
            words.append(f"The policy abstains on {name}. {reason}")
        level = self.risk if isinstance(self.risk, Mapping) else f"{self.risk:g}"
        warn_caller(
            f"risk={level} cannot be certified at confidence={self.confidence:g}. "
            + first_few(words, " ")
        )
