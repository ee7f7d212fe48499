"""Kernels for Numba, and the one place where they are chosen over NumPy.

Each gives the same bits as the NumPy code that it stands in for. So none may fuse or
reorder arithmetic that reaches a result; `_utils.arrays` defines the order of the sums.
"""

from .choice import kernels, part_of, warm_up

__all__ = ["kernels", "part_of", "warm_up"]
