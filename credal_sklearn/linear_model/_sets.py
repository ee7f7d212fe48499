"""Credal sets that 0.1.0 stored name their classes by this module."""

from ..sets import BinaryLogOddsIntervals, LogOddsIntervals

__all__ = ["BinaryLogOddsIntervals", "LogOddsIntervals"]
