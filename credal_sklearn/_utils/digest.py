"""The fingerprint of a fitted model: a hash of its parameters and of all it learned.

The bytes of a pickle would not do. They depend on which objects are shared, on the
layout and padding of arrays, and on the order of sets, all of which storing changes.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from pickle import PickleError
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import BallTree, KDTree

from .typing import Estimator
from .wrappers import is_search

# These change no prediction, and differ between copies of one model.
_IGNORED_NAMES = frozenset(
    {"n_jobs", "verbose", "n_threads", "_sklearn_version", "_format", "_stop_words_id"}
)
# A neighbours' tree counts its queries, and its model also keeps the rows themselves.
_IGNORED_TYPES = np.random.RandomState, np.random.Generator, KDTree, BallTree


def fingerprint_model(model: Estimator) -> str | None:
    """Hash a model to sixteen digits; None if it holds what cannot be pickled."""
    try:
        return _digest(model, {}).hex()[:16]
    # Each kind of lock, pointer or session refuses to be pickled in its own way.
    except (PickleError, RuntimeError, TypeError, ValueError):
        return None


def _digest(value: Any, known: dict[int, tuple[Any, bytes]]) -> bytes:
    """Hash a value; ``known`` keeps those that were met alive, with their hashes."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = value.item()
    if isinstance(value, str | int | float | None):
        return ascii(value).encode() + b","
    if isinstance(value, FrozenEstimator):
        return _digest(value.estimator, known)
    if is_search(value) and "best_estimator_" in vars(value):  # The rest has timings.
        return _digest(value.best_estimator_, known)
    if id(value) not in known:
        known[id(value)] = value, b"itself"
        hasher = sha256()
        for piece in _pieces(value, known):
            hasher.update(piece)
        known[id(value)] = value, hasher.digest()
    return known[id(value)][1]


def _pieces(value: Any, known: dict[int, tuple[Any, bytes]]) -> Iterator[Any]:
    """Yield the buffers that stand for a value."""
    if isinstance(value, bytes | bytearray):
        yield value
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield repr(value.shape).encode()
        for name in value.dtype.names or [None]:  # Fields, without their padding.
            yield np.ascontiguousarray(value[name]).reshape(-1).view(np.uint8)
    elif isinstance(value, Mapping):
        yield from sorted(
            _digest(key, known) + _digest(item, known)
            for key, item in value.items()
            if key not in _IGNORED_NAMES
        )
    elif isinstance(value, set | frozenset):
        yield from sorted(_digest(item, known) for item in value)
    elif isinstance(value, list | tuple):
        yield from (_digest(item, known) for item in value)
    elif not isinstance(value, _IGNORED_TYPES):
        yield _digest(_state(value), known)


def _state(value: Any) -> Any:
    """Reduce an object to what storing keeps of it."""
    if isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType):
        return value.__name__
    if isinstance(value, np.ndarray):
        return value.tolist()
    if sparse.issparse(value):
        table = sparse.csr_array(value, copy=True)
        table.sum_duplicates()
        return table.data, table.indices.astype(int), table.indptr.astype(int)
    # The boosters' own states hold settings too, such as the number of threads.
    module = str(type(value).__module__)  # For Cython's functions it is no string.
    library, name = module.partition(".")[0], type(value).__name__
    if (library, name) == ("xgboost", "Booster"):
        return value.save_raw()
    if (library, name) == ("lightgbm", "Booster"):
        return value.model_to_string().partition("end of trees")[0]
    if library == "catboost" and hasattr(value, "is_fitted") and value.is_fitted():
        return value.get_leaf_values(), value.get_scale_and_bias(), value.classes_
    if library in ("pandas", "polars") and hasattr(value, "to_numpy"):
        return value.to_numpy()
    parts = value.__reduce_ex__(4)
    if isinstance(parts, str):
        return parts
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
