"""Kernels for Numba, and the one place where they are chosen over NumPy.

Each gives the same bits as the NumPy code that it stands in for. So none may fuse or
reorder arithmetic that reaches a result; `_utils.sums` defines the order of the sums.
"""

import os
from functools import cache
from importlib import import_module
from typing import Any


def kernels(name: str) -> Any:
    """This package's module ``name``, or None if the NumPy path is to be taken."""
    return None if os.environ.get("CREDAL_SKLEARN_NUMBA") == "0" else _load(name)


@cache
def _load(name: str) -> Any:
    try:
        numba = import_module("numba")
    except ImportError:  # It is not installed, or not made for this NumPy.
        return None
    return None if numba.config.DISABLE_JIT else import_module(f"{__name__}.{name}")
