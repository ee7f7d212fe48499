"""Libraries of the ``plot`` extra, imported on first use."""

from importlib import import_module
from types import ModuleType


def import_optional(name: str, purpose: str) -> ModuleType:
    """Import ``name``, or say how to install it for ``purpose``."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {name.partition('.')[0]}. Install credal_sklearn with "
            'its "plot" extra: pip install ".[plot]" in a clone of the project.'
        ) from error
