"""What each risk of a menu can promise, beside what the rows seem to offer."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..policies import RiskMenu
from ._axes import add_to_legend, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MenuDisplay:
    """The share of rows that each certified risk answers, over the empirical curve.

    Make one with `from_menu`.

    Parameters
    ----------
    risks : array-like of shape (n_levels,)
        The promised risks.
    answered : array-like of shape (n_levels,)
        The share of rows that each answers.
    curve_answered : array-like of shape (n_points,)
        The share answered by plain thresholds.
    curve_error : array-like of shape (n_points,)
        The error that the calibration rows showed at each.
    chosen : float, default=None
        One of ``risks``, to be marked.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The empirical curve.
    levels_ : matplotlib Line2D
        The certified points.
    chosen_ : matplotlib Line2D or None
        The chosen one.
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.

    See Also
    --------
    credal_sklearn.policies.RiskMenu : Certifies the levels.
    RiskCoverageDisplay : The curve alone, to compare scores.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.plot import MenuDisplay
    >>> from credal_sklearn.policies import RiskMenu
    >>> logged = Predictions.from_confidence(range(200))
    >>> menu = RiskMenu([0.05, 0.2]).fit(logged, [False] * 50 + [True] * 150)
    >>> MenuDisplay.from_menu(menu, chosen=0.05).chosen_.get_ydata().tolist()
    [0.05]
    """

    def __init__(
        self,
        *,
        risks: ArrayLike,
        answered: ArrayLike,
        curve_answered: ArrayLike,
        curve_error: ArrayLike,
        chosen: float | None = None,
    ) -> None:
        self.risks = risks
        self.answered = answered
        self.curve_answered = curve_answered
        self.curve_error = curve_error
        self.chosen = chosen

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the levels, each with its figures, and the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        MenuDisplay
            With its artists.
        """
        risks, answered = np.asarray(self.risks), np.asarray(self.answered)
        is_chosen = np.isclose(risks, self.chosen or 0, rtol=1e-6, atol=0)
        if self.chosen is not None and not is_chosen.any():
            raise ValueError(
                f"chosen must be one of the levels {risks.tolist()}; got "
                f"{self.chosen!r}."
            )
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        (self.line_,) = ax.plot(
            self.curve_answered, self.curve_error, color="0.6", label="seen, no promise"
        )
        (self.levels_,) = ax.plot(answered, risks, "o", label="promised")
        artists, self.chosen_ = [self.line_, self.levels_], None
        if self.chosen is not None:
            (self.chosen_,) = ax.plot(
                answered[is_chosen],
                risks[is_chosen],
                "o",
                markersize=14,
                fillstyle="none",
                markeredgewidth=2,
                label="chosen",
            )
            artists.append(self.chosen_)
        for risk, share in zip(risks, answered, strict=True):
            ax.annotate(
                f"{100 * risk:.3g}% "
                + (f"answers {share:.0%}" if share else "could not be certified"),
                (share, risk),
                xytext=(-12 if share > 0.3 else 12, 0),
                textcoords="offset points",
                ha="right" if share > 0.3 else "left",
                va="center",
            )
        ax.set(
            xlabel="Share of rows answered",
            ylabel="Error among them",
            xlim=(-0.03, 1.03),
            ylim=(0, 1.5 * risks.max()),
        )
        add_to_legend(ax, artists)
        return self

    @classmethod
    def from_menu(
        cls, menu: RiskMenu, *, chosen: float | None = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw a fitted menu.

        Parameters
        ----------
        menu : RiskMenu
            A fitted one.
        chosen : float, default=None
            One of its risks, to be marked.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        MenuDisplay
            With its artists.
        """
        if not isinstance(menu, RiskMenu):
            raise TypeError(f"menu must be a fitted RiskMenu; got {menu!r}.")
        check_is_fitted(menu, "table_")
        display = cls(
            risks=menu.table_["risk"],
            answered=menu.table_["answered"],
            curve_answered=menu.curve_["answered"],
            curve_error=menu.curve_["error"],
            chosen=chosen,
        )
        return display.plot(ax)
