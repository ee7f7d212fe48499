"""After deployment: whom to review, and how many errors have been made."""

from ._budget.estimator import ErrorBudget
from ._budget.routing import Routing
from ._monitors import RiskMonitor, ShiftMonitor
from ._review import ReviewQueue, even_sample, review_queue

__all__ = [
    "ErrorBudget",
    "ReviewQueue",
    "RiskMonitor",
    "Routing",
    "ShiftMonitor",
    "even_sample",
    "review_queue",
]
