"""Possibility functions: what is not known about a fixed quantity.

A possibility function has values in [0, 1] and a supremum of 1. It combines like a
density, with suprema in place of integrals. All the classes here are immutable.
"""

from ._base import Possibility as Possibility
from ._bernoulli import BernoulliPossibility
from ._bernoulli import bernoulli_cut as bernoulli_cut
from ._finite import FinitePossibility
from ._gaussian import GaussianPossibility
from ._grid import GridPossibility
from ._laplace import laplace_approximation

__all__ = [
    "BernoulliPossibility",
    "FinitePossibility",
    "GaussianPossibility",
    "GridPossibility",
    "laplace_approximation",
]
