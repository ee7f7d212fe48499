"""Policies: from `Predictions` to `Decisions`, with a promise that fits the job.

They see arrays only, so they serve logged probabilities as well as a model inside
`SelectiveClassifier`.
"""

from ..predictions import Decisions as Decisions
from ._base import Policy
from ._base import with_caveats as with_caveats
from ._certificate import Certificate
from ._cheapest import CheapestThreshold as CheapestThreshold
from ._conformal import Conformal
from ._cost import Cost
from ._coverage import Coverage
from ._recall import Recall
from ._risk import Risk
from ._segmented import fit_policy as fit_policy
from ._segmented import refuse_weights as refuse_weights
from ._shortlist import Shortlist
from ._threshold import Threshold
from ._threshold import restore_threshold as restore_threshold

__all__ = [
    "Certificate",
    "Conformal",
    "Cost",
    "Coverage",
    "Policy",
    "Recall",
    "Risk",
    "Shortlist",
    "Threshold",
]
