"""After deployment: whom to review, and whether the promise still holds."""

from ._base import BaseMonitor as BaseMonitor
from ._queue import ReviewQueue, review_queue
from ._risk import RiskMonitor
from ._shift import ShiftMonitor

__all__ = ["ReviewQueue", "RiskMonitor", "ShiftMonitor", "review_queue"]
