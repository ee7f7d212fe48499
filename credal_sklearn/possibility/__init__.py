"""Possibility functions: what is not known about a fixed quantity.

A possibility function has values in [0, 1] and a supremum of 1. It combines like a
density, with suprema in place of integrals. All the classes here are immutable.
"""

from ._bernoulli import BernoulliPossibility
from ._finite import FinitePossibility
from ._gaussian import GaussianPossibility, laplace_approximation
from ._grid import GridPossibility

__all__ = [
    "BernoulliPossibility",
    "FinitePossibility",
    "GaussianPossibility",
    "GridPossibility",
    "laplace_approximation",
]
