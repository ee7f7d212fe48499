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
    """Format a class or a segment for a message, with quotes only around text."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def format_distinct(value: float, limit: float) -> tuple[str, str]:
    """Format two numbers with three digits, or enough digits to tell them apart."""
    for digits in range(3, 18):
        # Adding 0 turns -0.0 into 0.0.
        rounded = [float(f"{number:.{digits}g}") + 0 for number in (value, limit)]
        if rounded[0] != rounded[1] or value == limit:
            break
    one, other = (repr(number).removesuffix(".0") for number in rounded)
    return one, other


def first_few(items: list[str], separator: str = ", ", limit: int = 10) -> str:
    """Join the first ``limit`` items, and say how many more there are."""
    if len(items) > limit:
        items = [*items[:limit], f"and {len(items) - limit} more"]
    return separator.join(items)


def warn_caller(message: str) -> None:
    """Issue a UserWarning at the nearest line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)


def import_optional(name: str, purpose: str, extra: str = "plot") -> ModuleType:
    """Import ``name``, or say that ``purpose`` needs it and which extra brings it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {name.partition('.')[0]}. Install credal_sklearn with "
            f'its "{extra}" extra: pip install ".[{extra}]" in a clone of the project.'
        ) from error
