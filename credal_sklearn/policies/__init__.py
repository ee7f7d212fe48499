"""Policies: from `Predictions` to `Decisions`, with a promise that fits the job.

They see arrays only, so they serve logged probabilities as well as a model inside
`SelectiveClassifier`.
"""

from ..predictions import Decisions as Decisions
from ._base import Policy
from ._base import refuse_weights as refuse_weights
from ._belied import compare_with_rows as compare_with_rows
from ._certificate import Certificate
from ._cheapest import CheapestThreshold as CheapestThreshold
from ._conformal import Conformal
from ._cost import Cost
from ._coverage import Coverage
from ._handling import apply_policy as apply_policy
from ._handling import certifies as certifies
from ._handling import copy_fitted as copy_fitted
from ._handling import fit_policy as fit_policy
from ._joint import Joint
from ._menu import RiskMenu
from ._recall import Recall
from ._risk import Risk
from ._rows import Calibration
from ._seal import certificate_of as certificate_of
from ._seal import menu_caveats as menu_caveats
from ._seal import says_the_same as says_the_same
from ._seal import seal as seal
from ._shortlist import Shortlist
from ._stored import adopt_first_certificate as adopt_first_certificate
from ._threshold import Threshold
from ._threshold import restore_threshold as restore_threshold

__all__ = [
    "Calibration",
    "Certificate",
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
