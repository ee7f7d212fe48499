"""Curves, areas, reports and scorers that judge abstention and label sets."""

from ._curves import (
    accuracy_rejection_auc,
    accuracy_rejection_curve,
    augrc,
    aurc,
    risk_coverage_curve,
)
from ._report import discounted_accuracy, selective_report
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
