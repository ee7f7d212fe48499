"""Batches of credal sets: convex sets of distributions over the classes."""

from ._base import CredalSet
from ._ensemble import EnsembleCredalSet
from ._intervals import ProbabilityIntervals

__all__ = ["CredalSet", "EnsembleCredalSet", "ProbabilityIntervals"]
