"""From scored calibration rows to the thresholds of each policy."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Bools, Floats, Ints, Labels
from ..metrics import Ranking, rank
from ._risk import certified_threshold, explain_failure, least_rows


class Calibration(NamedTuple):
    """Rows that were scored by a model that had not seen them."""

    wrong: Bools
    scores: Floats
    weights: Floats
    columns: Ints  # of the predicted classes
    n_given: int  # the rows that fit received, these among them


def coverage_threshold(ranking: Ranking, coverage: float) -> float:
    """The lowest score that accepts at least the share ``coverage``."""
    if coverage == 1:
        return np.inf
    accepted = ranking.rows.cumsum()
    place = np.searchsorted(accepted, coverage * accepted[-1] * (1 - 1e-12))
    return float(ranking.thresholds[place])


def cost_threshold(ranking: Ranking, abstain_cost: float) -> float:
    """The threshold of least cost; of equally cheap ones, the highest."""
    savings = np.append(0, np.cumsum(abstain_cost * ranking.rows - ranking.errors))
    best = np.flatnonzero(savings >= savings.max() - 1e-12 * ranking.rows.sum())[-1]
    return float(np.r_[-np.inf, ranking.thresholds[:-1], np.inf][best])


_EMPIRICAL = {"coverage": coverage_threshold, "abstain_cost": cost_threshold}


def empirical_thresholds(
    rows: Calibration, policy: str, value: float, classes: Labels | None
) -> float | Floats:
    """One threshold or, given ``classes``, one for each predicted class."""

    def choose(weights: Floats) -> float:
        return _EMPIRICAL[policy](rank(rows.wrong, rows.scores, weights), value)

    if not rows.weights.any():
        raise ValueError("sample_weight is zero for every calibration row.")
    if classes is None:
        return choose(rows.weights)
    by_class = (rows.weights * (rows.columns == k) for k in range(len(classes)))
    # A class that was never predicted gets the threshold of all rows together.
    return np.array([choose(w if w.any() else rows.weights) for w in by_class])


def certify(
    rows: Calibration, risk: float, confidence: float, classes: Labels | None
) -> dict[str, Any]:
    """Certify one threshold or, given ``classes``, one for each predicted class."""
    if classes is None:
        groups = {"every row": np.ones(len(rows.wrong), dtype=bool)}
    else:
        groups = {
            f"every row predicted as {label!r}": rows.columns == column
            for column, label in enumerate(classes.tolist())
        }
    # Given the predicted classes their tests are independent, so confidences multiply.
    # A class with too few rows can pass no test, and takes no share.
    n_tested = sum(g.sum() >= least_rows(risk, confidence) for g in groups.values())
    each = confidence ** (1 / max(n_tested, 1))

    records, failures = [], []
    for name, group in groups.items():
        wrong, scores = rows.wrong[group], rows.scores[group]
        threshold = certified_threshold(wrong, scores, risk, each)
        accepted = scores <= threshold
        records.append((threshold, len(wrong), accepted.sum(), wrong[accepted].sum()))
        if not accepted.any():
            reason = explain_failure(wrong, scores, risk, each, rows.n_given)
            failures.append(f"The model abstains on {name}. {reason}")
    if failures:
        promise = f"risk={risk:g} cannot be certified at confidence={confidence:g}."
        warnings.warn(" ".join([promise, *failures]), UserWarning, stacklevel=4)

    certificate: dict[str, Any] = {"risk": risk, "confidence": confidence}
    names = ("threshold", "n_calibration", "n_accepted", "n_errors")
    for name, values in zip(names, zip(*records, strict=True), strict=True):
        certificate[name] = (
            np.array(values).item() if classes is None else np.array(values)
        )
    return certificate
