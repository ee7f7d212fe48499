"""Row-wise work on any kind of X, in chunks of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil, prod
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs, parallel_config
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config

# Despite its underscore, _safe_indexing is in scikit-learn's public API reference.
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from .._compiled import part_of
from .messages import import_optional
from .series import as_plain_arrow
from .typing import Data

T = TypeVar("T")
Arrays = tuple[NDArray[Any], ...]

# Each call of a forest has a fixed cost, which chunks of this size already hide.
_CHUNK_MIB = 64
_MIN_ROWS_PER_JOB = 1000


def count_rows(X: Data) -> int:
    """Count the rows of an array, sparse matrix, data frame or list."""
    return X.shape[0] if getattr(X, "shape", ()) else len(X)


def as_indexable(X: Data) -> Data:
    """Pass X on as it is, unless its rows cannot be selected."""
    if (type(X) is np.ndarray and X.ndim) or is_pandas_dataframe(X):
        return X
    if X is None or np.isscalar(X):
        raise ValueError(f"X must hold rows, as an array or data frame; got {X!r}.")
    return indexable(as_plain_arrow(X))[0]


def take_rows(X: Data, rows: slice | NDArray[Any]) -> Data:
    """Select rows by position, keeping the type of X."""
    return _safe_indexing(as_plain_arrow(X), rows)


def take_columns(X: Data, columns: NDArray[Any]) -> Data:
    """Select columns by position, keeping the type of a data frame."""
    table = np.array(X, dtype=object) if isinstance(X, list) else X
    return as_plain_arrow(_safe_indexing(table, columns, axis=1))


def progress(steps: Iterable[T], total: int, verbose: int, title: str) -> Iterable[T]:
    """Show a progress bar while ``steps`` are consumed, if ``verbose``."""
    if not verbose:
        return steps
    bars = import_optional("tqdm.auto", "verbose")
    return bars.tqdm(steps, total=total, desc=title)


def row_chunks(n_rows: int, row_bytes: int, n_jobs: int | None = 1) -> list[slice]:
    """Cut rows into equal chunks, such that all jobs fit in the working memory."""
    jobs = max(1, min(effective_n_jobs(n_jobs), n_rows // _MIN_ROWS_PER_JOB))
    mib = min(get_config()["working_memory"] / jobs, _CHUNK_MIB, 2 * _CHUNK_MIB / jobs)
    most_rows = max(1, int(mib * 2**20 / row_bytes))
    n_chunks = jobs * max(1, ceil(n_rows / (most_rows * jobs)))
    step = max(1, ceil(n_rows / n_chunks))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def _run_part(n_rows: int, function: Callable[..., T], *chunks: Data) -> T:
    # It is all of a job's rows, not a chunk's, that may repay the compiler.
    with part_of(n_rows):
        return function(*chunks)


def _run_alone(function: Callable[..., T], *chunks: Data) -> T:
    # The rows are already shared out; a forest must not share out its trees as well.
    with parallel_config(backend="sequential"):
        return function(*chunks)


def iter_chunks(
    function: Callable[..., T],
    X: Data,
    *aligned: NDArray[Any],
    row_bytes: int,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Iterator[T]:
    """Yield ``function(X[rows], *aligned[rows])`` for consecutive chunks of rows."""
    X = as_indexable(X)
    is_dense = hasattr(X, "shape") and not issparse(X)
    copies = 16 * prod(X.shape[1:]) if is_dense else 0
    n_rows = count_rows(X)
    chunks = row_chunks(n_rows, row_bytes + copies, n_jobs) if n_rows > 1 else []
    if len(chunks) <= 1:
        yield function(X, *aligned)
        return
    jobs = min(effective_n_jobs(n_jobs), len(chunks))
    function = partial(_run_part, n_rows // jobs, function)
    if jobs > 1:
        function = partial(_run_alone, function)
    results = Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)(
        delayed(function)(take_rows(X, rows), *(a[rows] for a in aligned))
        for rows in chunks
    )
    yield from progress(results, len(chunks), verbose, "Chunks of rows")


def map_chunks(
    function: Callable[..., Arrays], X: Data, *aligned: NDArray[Any], **options: Any
) -> Arrays:
    """Join the arrays that ``function`` returns for each chunk; see `iter_chunks`."""
    X = as_indexable(X)
    n_rows, start = count_rows(X), 0
    joined: Arrays = ()
    for arrays in iter_chunks(function, X, *aligned, **options):
        if not joined:
            joined = tuple(np.empty((n_rows, *a.shape[1:]), a.dtype) for a in arrays)
        stop = start + len(arrays[0])
        for whole, part in zip(joined, arrays, strict=True):
            whole[start:stop] = part
        start = stop
    return joined
