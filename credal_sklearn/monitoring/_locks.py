"""A lock for each object, kept outside it so that the object can still be stored."""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

MethodT = TypeVar("MethodT", bound=Callable[..., Any])

_LOCKS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def locked(method: MethodT) -> MethodT:
    """Let one thread at a time into the locked methods of an object."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _LOCKS.setdefault(self, RLock()):
            return method(self, *args, **kwargs)

    return cast(MethodT, guarded)
