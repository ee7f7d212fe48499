"""Choosing a measure, and checking intervals, by cross-validation."""

from ._check import check_intervals
from ._measures import MeasureComparison, compare_measures
from ._out_of_fold import cross_val_interval
from ._report import IntervalCheck

__all__ = [
    "IntervalCheck",
    "MeasureComparison",
    "check_intervals",
    "compare_measures",
    "cross_val_interval",
]
