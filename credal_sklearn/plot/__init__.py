"""Displays, in scikit-learn's manner. Drawing needs the ``plot`` extra."""

from ._curves import AccuracyRejectionDisplay, RiskCoverageDisplay
from ._sets import CredalSetDisplay

__all__ = ["AccuracyRejectionDisplay", "CredalSetDisplay", "RiskCoverageDisplay"]
