"""How like the training rows a row is, whatever the model, and which column is not."""

from .ranges import Ranges, describe_by_ranges, fit_ranges
from .score import Familiarity, fit_familiarity

__all__ = [
    "Familiarity",
    "Ranges",
    "describe_by_ranges",
    "fit_familiarity",
    "fit_ranges",
]
