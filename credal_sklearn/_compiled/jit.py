"""How kernels are compiled and called."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Functions that only kernels call borrow their arrays, which saves counting references.
_INNER: dict[str, Any] = _OPTIONS | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

inner = numba.njit(forceinline=True, **_INNER)
# For sums that only show some work to be needless, and so may be added in any order.
rough = numba.njit(fastmath={"reassoc", "nsz"}, **_INNER)

# Numba's cache watches only a kernel's own file, so its name vouches for the others.
_SOURCES = crc32(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
)


def kernel(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function at its first call, once for all layouts of its arguments.

    ``kinds`` has a dtype for each argument, with a pair of brackets for each axis.
    Arrays are converted to it, and are only read.
    """
    dtypes = [np.dtype(kind.strip("[]")) for kind in kinds]
    signature = tuple(
        numba.types.Array(numba.from_dtype(dtype), kind.count("["), "C", readonly=True)
        if "[" in kind
        else numba.from_dtype(dtype)
        for kind, dtype in zip(kinds, dtypes, strict=True)
    )

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{_SOURCES:x}"

        @cache
        def build() -> Callable[..., Any]:
            try:
                return numba.njit(signature, cache=True, **_OPTIONS)(function)
            except (RuntimeError, OSError):  # There is nowhere to write a cache.
                return numba.njit(signature, **_OPTIONS)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return build()(*map(_convert, arguments, dtypes))

        return call

    return decorate


def _convert(argument: Any, dtype: np.dtype[Any]) -> Any:
    if not isinstance(argument, np.ndarray):
        return argument
    narrows = dtype.kind == "i" and argument.itemsize > dtype.itemsize
    if narrows and argument.max(initial=0) > np.iinfo(dtype).max:
        raise OverflowError("A table has 2**31 rows or more. Work on fewer at a time.")
    return np.ascontiguousarray(argument, dtype)
