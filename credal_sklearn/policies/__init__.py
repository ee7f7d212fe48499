"""Policies: from `Predictions` to `Decisions`, with a promise that fits the job.

They see arrays only, so they serve logged probabilities as well as a model inside
`SelectiveClassifier`.
"""

from ._base import Policy
from ._calibration import Calibration
from ._certificate import Certificate
from ._conformal import Conformal
from ._cost import Cost
from ._joint import Joint
from ._menu import RiskMenu
from ._recall import Recall
from ._risk import Risk
from ._shortlist import Shortlist
from ._threshold import CheapestThreshold, Coverage, Threshold

__all__ = [
    "Calibration",
    "Certificate",
    "CheapestThreshold",
    "Conformal",
    "Cost",
    "Coverage",
    "Joint",
    "Policy",
    "Recall",
    "Risk",
    "RiskMenu",
    "Shortlist",
    "Threshold",
]
