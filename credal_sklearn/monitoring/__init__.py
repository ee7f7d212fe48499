"""After deployment: whom to review, and how many errors have been made."""

from ._budget import ErrorBudget
from ._queue import ReviewQueue, review_queue
from ._risk import RiskMonitor
from ._routing import Routing
from ._sample import even_sample
from ._shift import ShiftMonitor

__all__ = [
    "ErrorBudget",
    "ReviewQueue",
    "RiskMonitor",
    "Routing",
    "ShiftMonitor",
    "even_sample",
    "review_queue",
]
