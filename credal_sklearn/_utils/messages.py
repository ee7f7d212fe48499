"""Text for users: tables, lists, warnings and missing extras."""

import sys
import warnings
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parents[1]


def format_table(table: list[list[str]]) -> str:
    """Align the first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for name, *cells in table
    )


def quote(label: object) -> str:
    """A class or a segment, as it reads in a sentence."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def show_apart(value: float, limit: float) -> tuple[str, str]:
    """Two numbers with three digits, or as many as it takes to tell them apart."""
    for digits in range(3, 18):
        rounded = [float(f"{number:.{digits}g}") + 0 for number in (value, limit)]
        if rounded[0] != rounded[1] or value == limit:
            break
    one, other = (repr(number).removesuffix(".0") for number in rounded)
    return one, other


def first_few(items: list[str], separator: str = ", ", limit: int = 10) -> str:
    """Join a list, of which a sentence can bear only so much."""
    rest = [f"and {len(items) - limit} more"] * (len(items) > limit)
    return separator.join(items[:limit] + rest)


def warn_caller(message: str) -> None:
    """Issue a UserWarning at the nearest line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)


def import_optional(name: str, purpose: str) -> ModuleType:
    """Import ``name``, or say how to install it for ``purpose``."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {name.partition('.')[0]}. Install credal_sklearn with "
            'its "plot" extra: pip install ".[plot]" in a clone of the project.'
        ) from error
