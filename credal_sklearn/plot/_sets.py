"""Credal sets as intervals by class, or as polygons on the simplex."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.rows import as_indexable, count_rows, take_rows
from .._utils.typing import Data, Estimator, Floats
from .._utils.validation import check_choice
from ..predictions import Batch
from ..predictions._batch import unwrap_classifier
from ..sets import CredalSet
from ..sets._base import check_credal
from ._axes import add_to_legend, get_axes, make_room

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS = 50
_LEGEND_COLUMNS = 4
_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def _check_size(n_rows: int) -> None:
    if not 1 <= n_rows <= _MAX_ROWS:
        raise ValueError(f"Choose from 1 to {_MAX_ROWS} rows to draw; got {n_rows}.")


def _names(names: ArrayLike | None, length: int, parameter: str) -> list[str]:
    listed = np.arange(length) if names is None else np.asarray(names, dtype=object)
    if listed.shape != (length,):
        raise ValueError(f"{parameter} must have {length} entries; got {names!r}.")
    return [str(name) for name in listed]


def outline(credal: CredalSet, row: int) -> Floats:
    """Find the (V, 2) vertices of a three-class set in the plane, counter-clockwise.

    Each edge is pushed outward to the farthest point of the set, until none moves.
    """

    def farthest(directions: Floats) -> Floats:
        copies = credal[np.full(len(directions), row)]
        return copies.minimizer(-directions @ _CORNERS.T) @ _CORNERS

    vertices = farthest(_CORNERS - _CORNERS.mean(axis=0))
    while True:
        normals = (np.roll(vertices, -1, axis=0) - vertices) @ [[0, -1], [1, 0]]
        normals /= np.maximum(np.hypot(*normals.T), 1e-12)[:, None]
        found = farthest(normals)
        moved = np.flatnonzero(((found - vertices) * normals).sum(axis=1) > 1e-7)
        if not moved.size:
            return vertices
        vertices = np.insert(vertices, moved + 1, found[moved], axis=0)


class CredalSetDisplay:
    """The credal sets of a few rows, with a dot at each centre.

    Make one with `from_estimator` or `from_predictions`.

    Parameters
    ----------
    credal : CredalSet
        At most 50 rows.
    classes : array-like of shape (n_classes,), default=None
        The names of the classes.
    row_names : array-like of shape (n_rows,), default=None
        The names of the rows.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    artists_ : list of matplotlib Artists
        The intervals of each class, or the polygon of each row.

    See Also
    --------
    credal_sklearn.sets.CredalSet : What it draws.

    Examples
    --------
    >>> from credal_sklearn.plot import CredalSetDisplay
    >>> from credal_sklearn.sets import ProbabilityIntervals
    >>> credal = ProbabilityIntervals([[0.4, 0.2, 0.1]], [[0.6, 0.4, 0.3]])
    >>> display = CredalSetDisplay.from_predictions(credal, kind="simplex")
    >>> len(display.artists_)
    1
    """

    def __init__(
        self,
        credal: CredalSet,
        *,
        classes: ArrayLike | None = None,
        row_names: ArrayLike | None = None,
    ) -> None:
        self.credal = credal
        self.classes = classes
        self.row_names = row_names

    def plot(self, ax: "Axes | None" = None, *, kind: str = "intervals") -> Self:
        """Draw the sets.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        kind : {"intervals", "simplex"}, default="intervals"
            Each class's bounds or, for three classes, the set itself.

        Returns
        -------
        self
            The Display.
        """
        check_credal(self.credal)
        _check_size(len(self.credal))
        check_choice(kind, "kind", ["intervals", "simplex"])
        n_classes = self.credal.n_classes
        if kind == "simplex" and n_classes != 3:
            raise ValueError(f"kind='simplex' needs three classes; got {n_classes}.")
        classes = _names(self.classes, n_classes, "classes")
        rows = _names(self.row_names, len(self.credal), "row_names")
        self.ax_ = get_axes(ax)
        self.figure_ = self.ax_.figure
        draw = self._draw_simplex if kind == "simplex" else self._draw_intervals
        self.artists_ = draw(self.ax_, classes, rows)
        return self

    def _draw_intervals(
        self, ax: "Axes", classes: list[str], rows: list[str]
    ) -> list[Any]:
        credal, artists = self.credal, []
        for k, name in enumerate(classes):
            heights = np.arange(len(rows)) + 0.6 * ((k + 0.5) / len(classes) - 0.5)
            (dots,) = ax.plot(credal.center[:, k], heights, "o", markersize=4)
            ends = credal.lower[:, k], credal.upper[:, k]
            artists.append(
                ax.hlines(heights, *ends, colors=dots.get_color(), label=name)
            )
        ax.set_yticks(range(len(rows)), rows, parse_math=False)
        ax.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
        ax.set(xlabel="Probability", ylabel="Row")
        # An interval can span the whole width, so no corner is free for the legend.
        make_room(ax, add_to_legend(ax, artists, _LEGEND_COLUMNS), "upper")
        return artists

    def _draw_simplex(
        self, ax: "Axes", classes: list[str], rows: list[str]
    ) -> list[Any]:
        ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color="black", linewidth=1)
        middle = _CORNERS.mean(axis=0)
        for corner, name in zip(_CORNERS, classes, strict=True):
            # Where the most probable class changes.
            border = np.array([middle, (3 * middle - corner) / 2])
            ax.plot(*border.T, ":", color="0.6", linewidth=1)
            place = corner[0], corner[1] + (0.04 if corner[1] else -0.04)
            ax.text(*place, name, ha="center", va="center", parse_math=False)
        artists = []
        for row, name in enumerate(rows):
            (dot,) = ax.plot(*self.credal.center[row] @ _CORNERS, "o", markersize=3)
            vertices = outline(self.credal, row)
            artists += ax.fill(
                *vertices.T, color=dot.get_color(), alpha=0.4, label=name
            )
        ax.set(aspect="equal", xlim=(-0.15, 1.15), ylim=(-0.1, 0.97))
        ax.set_axis_off()
        add_to_legend(ax, artists)
        return artists

    @classmethod
    def from_predictions(
        cls,
        credal: CredalSet,
        *,
        classes: ArrayLike | None = None,
        row_names: ArrayLike | None = None,
        kind: str = "intervals",
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a batch of sets.

        Parameters
        ----------
        credal : CredalSet
            At most 50 rows.
        classes : array-like of shape (n_classes,), default=None
            The names of the classes.
        row_names : array-like of shape (n_rows,), default=None
            The names of the rows.
        kind : {"intervals", "simplex"}, default="intervals"
            Each class's bounds or, for three classes, the set itself.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        CredalSetDisplay
            It holds the drawing, and can draw it again.
        """
        return cls(credal, classes=classes, row_names=row_names).plot(ax, kind=kind)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        *,
        rows: ArrayLike | None = None,
        row_names: ArrayLike | None = None,
        kind: str = "intervals",
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the sets that a fitted classifier predicts.

        Parameters
        ----------
        estimator : fitted estimator
            A credal classifier, alone or in a Pipeline, search or selective classifier.
        X : array-like
            Whatever the classifier takes.
        rows : array-like of int or bool, default=None
            The positions of the rows to draw; by default, all.
        row_names : array-like of str, default=None
            What to call those rows; by default, their positions.
        kind : {"intervals", "simplex"}, default="intervals"
            Each class's bounds or, for three classes, the set itself.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        CredalSetDisplay
            It holds the drawing, and can draw it again.
        """
        X = as_indexable(X)
        positions = np.arange(count_rows(X))
        if rows is not None:
            positions = positions[np.atleast_1d(rows)]
        _check_size(len(positions))
        step, X = unwrap_classifier(estimator, take_rows(X, positions))
        return cls.from_predictions(
            Batch(step, X).credal,
            classes=step.classes_,
            row_names=positions if row_names is None else row_names,
            kind=kind,
            ax=ax,
        )
