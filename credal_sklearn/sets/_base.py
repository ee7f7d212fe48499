"""What follows for any credal set from its linear minimiser."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._compiled import part_of
from .._utils.arrays import as_finite, blocks, dot, ratio
from .._utils.storage import VersionedMixin
from .._utils.typing import Floats, Ints

Rows: TypeAlias = slice | Ints
SetT = TypeVar("SetT", bound="CredalSet")


def memoized(compute: Callable[[SetT], Floats]) -> Callable[[SetT], Floats]:
    """Keep the result of ``compute`` on the batch, read-only.

    `functools.cached_property` would do, but on Python 3.11 it makes all threads
    share one lock.
    """

    @wraps(compute)
    def lookup(credal: SetT) -> Floats:
        if compute.__qualname__ not in credal._memo:
            values = compute(credal)
            values.flags.writeable = False
            credal._memo[compute.__qualname__] = values
        return credal._memo[compute.__qualname__]

    return lookup


class CredalSet(VersionedMixin, ABC):
    """A batch of credal sets, one for each row, over the same classes.

    A new kind of set passes its shape to this constructor and implements
    `minimizer`. Bounds, measures and decision rules follow from that; override
    `center`, `lower`, `upper` or `lower_ratio` where a closed form exists.

    ``len(credal)`` is the number of rows, and ``credal[rows]`` is a smaller batch.

    Parameters
    ----------
    n_rows : int
        Number of sets in the batch.
    n_classes : int
        Number of classes.

    See Also
    --------
    ProbabilityIntervals : Sets given by bounds on each class.
    EnsembleCredalSet : Sets given by the members of an ensemble.

    Examples
    --------
    The set of all distributions, which stands for complete ignorance:

    >>> import numpy as np
    >>> from credal_sklearn.sets import CredalSet
    >>> class Vacuous(CredalSet):
    ...     def minimizer(self, f):
    ...         return np.eye(self.n_classes)[f.argmin(axis=1)]
    >>> Vacuous(n_rows=1, n_classes=3).upper
    array([[1., 1., 1.]])
    """

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self._n_rows = n_rows
        self.n_classes = n_classes
        self._memo: dict[str, Floats] = {}

    @abstractmethod
    def minimizer(self, f: Floats) -> Floats:
        """Find in each set a distribution under which ``f`` has the least mean.

        Parameters
        ----------
        f : ndarray of shape (n_rows, n_classes)
            A finite value for each row and class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One distribution for each row.
        """

    @property
    @memoized
    def center(self) -> Floats:
        """A distribution inside each set, of shape (n_rows, n_classes)."""
        total = np.zeros((len(self), self.n_classes))
        for indicator in np.eye(self.n_classes):
            total += self.minimizer(self._as_function(-indicator))
        return total / self.n_classes

    @property
    @memoized
    def lower(self) -> Floats:
        """The least probability of each class, of shape (n_rows, n_classes)."""
        bounds = [self.lower_expectation(f) for f in np.eye(self.n_classes)]
        return np.minimum(np.column_stack(bounds), self.center)

    @property
    @memoized
    def upper(self) -> Floats:
        """The greatest probability of each class, of shape (n_rows, n_classes)."""
        bounds = [self.upper_expectation(f) for f in np.eye(self.n_classes)]
        return np.maximum(np.column_stack(bounds), self.center)

    def lower_expectation(self, f: ArrayLike) -> Floats:
        """Compute the least mean of ``f`` over each set.

        Parameters
        ----------
        f : array-like of shape (n_classes,) or (n_rows, n_classes)
            A value for each class.

        Returns
        -------
        ndarray of shape (n_rows,)
            The least mean in each row.
        """
        f = self._as_function(f)
        return dot(self.minimizer(f), f)

    def upper_expectation(self, f: ArrayLike) -> Floats:
        """Compute the greatest mean of ``f`` over each set.

        Parameters
        ----------
        f : array-like of shape (n_classes,) or (n_rows, n_classes)
            A value for each class.

        Returns
        -------
        ndarray of shape (n_rows,)
            The greatest mean in each row.
        """
        return 0.0 - self.lower_expectation(-as_finite(f, "f"))

    def lower_ratio(
        self, first: ArrayLike, second: ArrayLike, ceiling: ArrayLike = np.inf
    ) -> Floats:
        """Compute the degree γ to which one class dominates another.

        It is the greatest γ with ``q[first] >= γ * q[second]`` for every q in the
        set, and so it is infinite where ``second`` is impossible.

        Parameters
        ----------
        first, second : int or array-like of shape (n_rows,)
            Column numbers of two different classes.
        ceiling : float or array-like of shape (n_rows,), default=inf
            Larger results are cut to this value, which saves work.

        Returns
        -------
        ndarray of shape (n_rows,)
            From 0 to ``ceiling``.
        """
        identity = np.eye(self.n_classes)
        top = identity[self._as_classes(first)]
        bottom = identity[self._as_classes(second)]
        point = self.minimizer(-bottom)
        best = np.minimum(ratio(dot(point, top), dot(point, bottom)), ceiling)
        rows = np.flatnonzero(np.isfinite(best))
        while rows.size:  # Dinkelbach's iteration
            point = self[rows].minimizer(top[rows] - best[rows, None] * bottom[rows])
            found = ratio(dot(point, top[rows]), dot(point, bottom[rows]))
            falling = found < best[rows] * (1 - 1e-13)
            rows = rows[falling]
            best[rows] = found[falling]
        return best

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: int | slice | ArrayLike) -> "CredalSet":
        if not isinstance(rows, slice):
            positions = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
            if positions.ndim != 1:
                raise IndexError("A batch of credal sets is indexed by rows only.")
            return self._subset(positions)
        return self._subset(rows)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(n_rows={len(self)}, n_classes={self.n_classes})"

    def _subset(self, rows: Rows) -> "CredalSet":
        return _RowView(self, np.arange(len(self))[rows])

    def _pair_ratios(
        self, rows: Ints, first: Ints, second: Ints, ceiling: Floats, floor: Floats
    ) -> Floats:
        """Compute `lower_ratio` in the given rows, which may repeat.

        A result that does not exceed ``floor`` may be any other that does not.
        """
        return self[rows].lower_ratio(first, second, ceiling)

    def _sure_ratios(self, rows: Ints, first: Ints, second: Ints) -> Floats:
        """Compute a quick lower bound on `lower_ratio`.

        It must rise with the centre's ``first``, and fall with its ``second``.
        """
        return np.zeros(len(rows))

    def _favouring(self, rows: Ints, classes: Ints) -> Floats:
        """Quickly find in each set a distribution that favours a given class.

        The more probable it makes the given class, the more work it saves.
        """
        return self.center[rows]

    def _kernel(self, name: str) -> Callable[..., NDArray[Any]] | None:
        """Get a search of `_compiled.ratios` for this batch, if it has that form."""
        return None

    def _parts(self, width: int | None = None) -> Iterator[tuple[Rows, "CredalSet"]]:
        """Split the batch into pieces that are small enough to work on at once.

        The work holds ``width`` numbers for each row, in each of a few arrays.
        """
        # Blocks of rows × classes × classes, the most that a measure holds, may leave
        # the cache: shorter ones would spend their time in Python.
        parts = list(blocks(len(self), max(16, width or self.n_classes**2 // 8)))
        if len(parts) == 1 or type(self)._subset is CredalSet._subset:
            yield slice(None), self  # A view would save nothing.
        else:
            for rows in parts:
                yield rows, self[rows]

    def _map_parts(
        self,
        compute: Callable[["CredalSet"], NDArray[Any]],
        out: NDArray[Any],
        width: int | None = None,
    ) -> NDArray[Any]:
        """Fill ``out`` with a row-wise function of the batch, piece by piece."""
        with part_of(len(self)):
            for rows, part in self._parts(width):
                out[rows] = compute(part)
        return out

    def _as_function(self, f: ArrayLike) -> Floats:
        f = as_finite(f, "f")
        shape = (len(self), self.n_classes)
        if f.shape not in (shape, shape[1:]):
            raise ValueError(
                f"f must have shape {shape[1:]} or {shape}; got {f.shape}."
            )
        return np.broadcast_to(f, shape)

    def _as_classes(self, columns: ArrayLike) -> Ints:
        columns = np.asarray(columns)
        if (
            columns.dtype.kind not in "iu"
            or columns.shape not in ((), (len(self),))
            or ((columns < 0) | (columns >= self.n_classes)).any()
        ):
            raise ValueError(
                f"A class is a column number from 0 to {self.n_classes - 1}, given "
                f"once or for each of the {len(self)} rows; got {columns}."
            )
        return np.broadcast_to(columns, len(self))


def check_credal(credal: object) -> None:
    """Refuse anything but a batch of credal sets."""
    if not isinstance(credal, CredalSet):
        raise TypeError(
            "credal must be a CredalSet, such as predict_credal returns; got "
            f"{type(credal).__name__}."
        )


class _RowView(CredalSet):
    """Some rows of a batch whose kind has no way of its own to select them."""

    def __init__(self, whole: CredalSet, rows: Ints) -> None:
        super().__init__(len(rows), whole.n_classes)
        self._whole = whole
        self._rows = rows

    @property
    def center(self) -> Floats:
        return self._whole.center[self._rows]

    def minimizer(self, f: Floats) -> Floats:
        points = np.empty(f.shape)
        pending = np.arange(len(self))
        while pending.size:  # A row that was selected twice takes two turns.
            rows, turn = np.unique(self._rows[pending], return_index=True)
            padded = np.zeros((len(self._whole), self.n_classes))
            padded[rows] = f[pending[turn]]
            points[pending[turn]] = self._whole.minimizer(padded)[rows]
            pending = np.delete(pending, turn)
        return points


def memoized_by_parts(
    compute: Callable[[CredalSet], Floats], *, is_narrow: bool = False
) -> Callable[[CredalSet], Floats]:
    """Run ``compute`` on small pieces of a batch, and remember the result.

    Narrow work holds a few numbers for each row and class, so it takes longer pieces.
    """

    @memoized
    @wraps(compute)
    def remembered(credal: CredalSet) -> Floats:
        if credal.n_classes <= 2:  # These are closed forms in the batch's own bounds.
            return compute(credal)
        width = credal.n_classes if is_narrow else None
        return credal._map_parts(compute, np.empty(len(credal)), width)

    def lookup(credal: CredalSet) -> Floats:
        check_credal(credal)
        return remembered(credal).copy()

    return lookup


memoized_search = partial(memoized_by_parts, is_narrow=True)
