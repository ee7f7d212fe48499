"""Curves, areas, reports and scorers that judge abstention and label sets."""

from ._curves import Curve as Curve
from ._curves import (
    accuracy_rejection_auc,
    accuracy_rejection_curve,
    augrc,
    aurc,
    risk_coverage_curve,
)
from ._label_sets import discounted_accuracy
from ._ranking import Ranking as Ranking
from ._ranking import rank as rank
from ._report import selective_report
from ._scorer import make_selective_scorer

__all__ = [
    "accuracy_rejection_auc",
    "accuracy_rejection_curve",
    "augrc",
    "aurc",
    "discounted_accuracy",
    "make_selective_scorer",
    "risk_coverage_curve",
    "selective_report",
]
