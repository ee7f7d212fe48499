"""Displays, in scikit-learn's manner. Drawing needs the ``plot`` extra."""

from ._budget import BudgetDisplay
from ._curves import AccuracyRejectionDisplay, RiskCoverageDisplay
from ._evidence import EvidenceDisplay
from ._menu import MenuDisplay
from ._possibility import PossibilityDisplay
from ._sets import CredalSetDisplay

__all__ = [
    "AccuracyRejectionDisplay",
    "BudgetDisplay",
    "CredalSetDisplay",
    "EvidenceDisplay",
    "MenuDisplay",
    "PossibilityDisplay",
    "RiskCoverageDisplay",
]
