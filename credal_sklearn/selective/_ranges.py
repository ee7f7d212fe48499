"""The usual ranges, as `explain` reads them."""

from .._familiarity.ranges import Ranges, farthest_values, fit_ranges

__all__ = ["Ranges", "farthest_values", "fit_ranges"]
