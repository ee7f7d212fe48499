"""A budget's bound against its line, and the share of rows that it answers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._messages.optional import import_optional
from ..monitoring import ErrorBudget
from ._axes import add_to_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_STEPS = 64  # The share answered is noise over fewer rows, and 0 or 1 over one.


class BudgetDisplay:
    """A budget's bound on its errors against its line, over the share that it answers.

    Make one with `from_budget`.

    Parameters
    ----------
    n_routed : array-like of shape (n_points,)
        The rows routed up to each moment.
    n_answered : array-like of shape (n_points,)
        Those of them that were answered.
    most_errors : array-like of shape (n_points,)
        The bound on the errors among the settled answers.
    allowed : array-like of shape (n_points,)
        The line that the budget aims to keep the bound under.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The bound.
    allowed_line_ : matplotlib Line2D
        Its line.
    overdrawn_ : matplotlib PolyCollection or None
        The times at which the bound was over the line.
    answered_line_ : matplotlib Line2D
        The share answered, in up to 64 steps.
    axes_ : tuple of two matplotlib Axes
        Of the errors, and of the share answered.
    ax_ : matplotlib Axes
        The first of them.
    figure_ : matplotlib Figure
        Its figure.

    See Also
    --------
    credal_sklearn.monitoring.ErrorBudget : Keeps the history that is drawn.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import ErrorBudget
    >>> from credal_sklearn.plot import BudgetDisplay
    >>> rows = Predictions.from_confidence(range(1000))
    >>> budget = ErrorBudget(0.05).fit(rows, [False] * 200 + [True] * 800)
    >>> routing = budget.route(rows)
    >>> BudgetDisplay.from_budget(budget).ax_.get_ylabel()
    'Wrong answers'
    """

    def __init__(
        self,
        *,
        n_routed: ArrayLike,
        n_answered: ArrayLike,
        most_errors: ArrayLike,
        allowed: ArrayLike,
    ) -> None:
        self.n_routed = n_routed
        self.n_answered = n_answered
        self.most_errors = most_errors
        self.allowed = allowed

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        name: str = "certified: at most",
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the errors above, and the share answered below.

        Parameters
        ----------
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw; by default, on a new figure. Of one, the lower part is given
            to the share answered.
        name : str, default="certified: at most"
            The bound's entry in the legend.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot`` for that line.

        Returns
        -------
        BudgetDisplay
            With its artists.
        """
        self.axes_ = top, bottom = _two_axes(ax)
        self.ax_, self.figure_ = top, top.figure
        rows = np.asarray(self.n_routed)
        (self.line_,) = top.plot(rows, self.most_errors, label=name, zorder=3)
        self.line_.set(**(curve_kwargs or {}))
        (self.allowed_line_,) = top.plot(
            rows, self.allowed, "--", color="0.4", label="aim: risk × answers + reserve"
        )
        artists: list[Any] = [self.allowed_line_, self.line_]
        self.overdrawn_ = None
        if (is_over := np.greater(self.most_errors, self.allowed)).any():
            self.overdrawn_ = top.fill_between(
                rows,
                0,
                1,
                where=is_over | np.r_[False, is_over[:-1]],  # until the next moment
                transform=top.get_xaxis_transform(),
                facecolor="C3",
                alpha=0.15,
                label="overdrawn",
            )
            artists.append(self.overdrawn_)
        top.set(ylabel="Wrong answers", ylim=(0, None))
        add_to_legend(top, artists)

        marks = np.searchsorted(rows, np.linspace(rows[0], rows[-1], _N_STEPS + 1))
        ends, answered = rows[np.unique(marks)], np.asarray(self.n_answered)
        shares = np.diff(answered[np.unique(marks)]) / np.diff(ends)
        (self.answered_line_,) = bottom.step(
            ends, np.r_[shares[:1], shares], color=self.line_.get_color()
        )
        bottom.set(xlabel="Rows routed", ylabel="Share answered", ylim=(-0.03, 1.03))
        return self

    @classmethod
    def from_budget(
        cls,
        budget: ErrorBudget,
        *,
        ax: "Axes | Sequence[Axes] | None" = None,
        name: str = "certified: at most",
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw a budget's whole life.

        Parameters
        ----------
        budget : ErrorBudget
            One that has routed rows.
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw; by default, on a new figure. Of one, the lower part is given
            to the share answered.
        name : str, default="certified: at most"
            The bound's entry in the legend.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot`` for that line.

        Returns
        -------
        BudgetDisplay
            With its artists.
        """
        is_fitted = isinstance(budget, ErrorBudget) and hasattr(budget, "classes_")
        if not (is_fitted and (history := budget.history_)["n_routed"][-1]):
            raise ValueError(
                f"budget must be an ErrorBudget that has routed rows; got {budget!r}."
            )
        risk = budget.certificate_["risk"]
        display = cls(
            n_routed=history["n_routed"],
            n_answered=history["n_answered"],
            most_errors=history["most_errors"],
            allowed=risk * history["n_settled"] + budget.reserve_,
        )
        return display.plot(ax, name=name, curve_kwargs=curve_kwargs)


def _two_axes(ax: Any) -> tuple["Axes", "Axes"]:
    pyplot = import_optional("matplotlib.pyplot", "Plotting")
    if ax is None:
        _, ax = pyplot.subplots(
            2, sharex=True, height_ratios=[2, 1], layout="constrained"
        )
    elif isinstance(ax, pyplot.Axes):
        if (place := ax.get_subplotspec()) is None:
            raise ValueError("ax is no subplot, and cannot be split. Give two Axes.")
        grid = place.subgridspec(2, 1, height_ratios=[2, 1])
        ax.set_subplotspec(grid[0])
        ax.tick_params(labelbottom=False)
        ax = ax, ax.figure.add_subplot(grid[1], sharex=ax)
    top, bottom = ax
    return top, bottom
