"""Possibility functions as curves."""

from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._utils.rows import as_indexable, count_rows
from .._utils.typing import Data, Estimator
from .._utils.validation import check_number
from ..linear_model import PossibilisticLogisticRegression
from ..possibility import FinitePossibility, GridPossibility
from ..possibility._base import Possibility
from ..predictions._batch import unwrap_classifier
from ._axes import add_to_legend, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A curve below this level cannot be told from the axis.
_FLOOR = 1e-3


class PossibilityDisplay:
    """Plot a possibility function of one variable, with an optional α-cut.

    Make one with `from_function` or `from_estimator`.

    Parameters
    ----------
    points : array-like of shape (n_points,)
        Numbers in increasing order, which are joined by a curve, or the names of
        hypotheses, which get a dot each.
    values : array-like of shape (n_points,)
        The possibility of each point.
    alpha : float in (0, 1], default=None
        The level of a cut to mark.
    name : str, default=None
        The entry in the legend.
    xlabel : str, default="Value"
        What the variable is.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    line_ : matplotlib Line2D
        The curve or the dots.
    cut_ : matplotlib Collection or None
        The shade under the points of possibility at least ``alpha``.

    See Also
    --------
    CredalSetDisplay : The sets of several rows, at one level.

    Examples
    --------
    >>> from credal_sklearn.plot import PossibilityDisplay
    >>> from credal_sklearn.possibility import BernoulliPossibility
    >>> coin = BernoulliPossibility(7, 3)
    >>> display = PossibilityDisplay.from_function(coin, alpha=0.15, name="7 of 10")
    >>> display.line_.get_label()
    '7 of 10'
    """

    def __init__(
        self,
        points: ArrayLike,
        values: ArrayLike,
        *,
        alpha: float | None = None,
        name: str | None = None,
        xlabel: str = "Value",
    ) -> None:
        self.points = points
        self.values = values
        self.alpha = alpha
        self.name = name
        self.xlabel = xlabel

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        name: str | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the function.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        name : str, default=None
            The entry in the legend, in place of the stored one.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot``.

        Returns
        -------
        self
            The Display.
        """
        points, values = np.asarray(self.points), np.asarray(self.values, dtype=float)
        if points.ndim != 1 or points.shape != values.shape:
            raise ValueError(
                "points and values must be vectors of one length; got shapes "
                f"{points.shape} and {values.shape}."
            )
        if self.alpha is not None:
            check_number(self.alpha, "alpha", "(0, 1]")
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure

        named = points.dtype.kind in "OU"
        x = np.arange(len(points)) if named else points
        (self.line_,) = ax.plot(x, values, "o" if named else "")
        self.line_.set(**(curve_kwargs or {}))
        if named:
            ax.set_xticks(x, points, parse_math=False)
        self.cut_: Any = None
        if self.alpha is not None:
            # The ends of the cut equal alpha only up to rounding.
            kept = values >= self.alpha * (1 - 1e-9)
            shade: dict[str, Any] = {"color": self.line_.get_color(), "alpha": 0.2}
            self.cut_ = (
                ax.vlines(x[kept], 0, values[kept], linewidth=8, **shade)
                if named
                else ax.fill_between(x, values, where=list(kept), linewidth=0, **shade)
            )
            ax.axhline(self.alpha, color="gray", linestyle=":", linewidth=1)
        ax.set_xlabel(self.xlabel, parse_math=False)
        ax.set(ylabel="Possibility", ylim=(0, 1.05))
        if (name := self.name if name is None else name) is not None:
            self.line_.set_label(name)
            add_to_legend(ax, [self.line_])
        return self

    @classmethod
    def from_function(
        cls,
        function: Possibility | FinitePossibility,
        points: ArrayLike | None = None,
        *,
        alpha: float | None = None,
        name: str | None = None,
        ax: "Axes | None" = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw a function from :mod:`credal_sklearn.possibility`.

        Parameters
        ----------
        function : possibility function of one variable
            The function to draw.
        points : array-like of shape (n_points,), default=None
            Where to evaluate it; by default, wherever it is visibly above 0.
        alpha : float in (0, 1], default=None
            The level of a cut to mark.
        name : str, default=None
            The entry in the legend.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot``.

        Returns
        -------
        PossibilityDisplay
            It holds the drawing, and can draw it again.
        """
        if isinstance(function, FinitePossibility):
            shown: Any = function.hypotheses if points is None else points
            values = [function(hypothesis) for hypothesis in shown]
            points, xlabel = [str(hypothesis) for hypothesis in shown], "Hypothesis"
        elif not isinstance(function, Possibility):
            raise TypeError(
                "function must come from credal_sklearn.possibility; got "
                f"{type(function).__name__}."
            )
        elif np.ndim(function.mode):
            raise ValueError("Choose one coordinate to draw: function.marginal(index).")
        else:
            points = _visible_points(function, alpha) if points is None else points
            values, xlabel = function(points), "Value"
        display = cls(points, values, alpha=alpha, name=name, xlabel=xlabel)
        return display.plot(ax, curve_kwargs=curve_kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        *,
        pos_label: Any = None,
        name: str | None = None,
        ax: "Axes | None" = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw how possible each probability of a class is, for one row.

        The curve stacks the row's intervals at every level, and marks the model's own
        ``alpha``.

        Parameters
        ----------
        estimator : fitted PossibilisticLogisticRegression
            It may be the last step of a Pipeline, or the best model of a search.
        X : {array-like, sparse matrix} of shape (1, n_features)
            The row.
        pos_label : label, default=None
            The class; by default, the last of ``classes_``.
        name : str, default=None
            The entry in the legend.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot``.

        Returns
        -------
        PossibilityDisplay
            It holds the drawing, and can draw it again.
        """
        if (n_rows := count_rows(as_indexable(X))) != 1:
            raise ValueError(f"Choose one row to draw; got {n_rows}.")
        model, X = unwrap_classifier(estimator, X)
        if not isinstance(model, PossibilisticLogisticRegression):
            raise TypeError(
                "estimator must be or end in a PossibilisticLogisticRegression; got "
                f"{type(model).__name__}."
            )
        check_is_fitted(model)
        classes = model.classes_.tolist()
        label = classes[-1] if pos_label is None else pos_label
        if label not in classes:
            raise ValueError(f"pos_label must be one of {classes}; got {label!r}.")

        # These levels give evenly spaced points on a Gaussian curve.
        levels = np.union1d(_FLOOR ** np.linspace(0, 1, 50) ** 2, model.alpha)
        cuts = [copy(model).set_params(alpha=a).predict_interval(X) for a in levels]
        lower, upper = np.array(cuts)[:, 0, classes.index(label)].T
        display = cls(
            np.append(lower, upper[::-1]),
            np.append(levels, levels[::-1]),
            alpha=model.alpha,
            name=name,
            xlabel=f"Probability of {label}",
        )
        return display.plot(ax, curve_kwargs=curve_kwargs)


def _visible_points(function: Possibility, alpha: float | None) -> ArrayLike:
    """Choose a grid over the range where the function is visibly above 0."""
    low, high = function.cut(_FLOOR)
    if not 0 < high - low < np.inf:  # A single point, or total ignorance.
        low, high = function.mode - 1, function.mode + 1
    # The grid includes the peak and the ends of the cut, so they are drawn exactly.
    landmarks = [function.mode, *function.cut(1 if alpha is None else alpha)]
    if isinstance(function, GridPossibility):
        landmarks.extend(function.points)
    points = np.union1d(np.linspace(low, high, 401), landmarks)
    return points[(low <= points) & (points <= high)]
