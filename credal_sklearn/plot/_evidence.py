"""A monitor's evidence against its alarm line."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..monitoring import BaseMonitor
from ._axes import add_to_legend, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class EvidenceDisplay:
    """A monitor's evidence, row by row, against its alarm line.

    Make one with `from_monitor`.

    Parameters
    ----------
    rows : array-like of shape (n_points,)
        The number of rows seen.
    evidence : array-like of shape (n_points,)
        The highest evidence since the point before.
    threshold : float
        The alarm line.
    alarm_at : int, default=None
        The row that raised the alarm, counted from 0.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The evidence.
    threshold_line_ : matplotlib Line2D
        The alarm line.
    alarm_line_ : matplotlib Line2D or None
        The row of the alarm.
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.

    See Also
    --------
    credal_sklearn.monitoring.RiskMonitor : Evidence from labels.
    credal_sklearn.monitoring.ShiftMonitor : Evidence from scores.

    Examples
    --------
    >>> from credal_sklearn.monitoring import RiskMonitor
    >>> from credal_sklearn.plot import EvidenceDisplay
    >>> monitor = RiskMonitor(0.02).update([False] * 500 + [False, True] * 20)
    >>> EvidenceDisplay.from_monitor(monitor).ax_.get_yscale()
    'log'
    """

    def __init__(
        self,
        *,
        rows: ArrayLike,
        evidence: ArrayLike,
        threshold: float,
        alarm_at: int | None = None,
    ) -> None:
        self.rows = rows
        self.evidence = evidence
        self.threshold = threshold
        self.alarm_at = alarm_at

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        name: str = "evidence",
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the evidence on a logarithmic scale, up to well past the alarm line.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        name : str, default="evidence"
            The line's entry in the legend.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot`` for that line.

        Returns
        -------
        EvidenceDisplay
            With its artists.
        """
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        # Evidence can grow by hundreds of powers of ten, which would flatten the rest.
        top = 1e4 * self.threshold
        (self.line_,) = ax.plot(
            self.rows, np.minimum(self.evidence, 1e3 * top), label=name
        )
        self.line_.set(**(curve_kwargs or {}))
        self.threshold_line_ = ax.axhline(
            self.threshold, color="0.4", linestyle="--", label="alarm line"
        )
        artists, self.alarm_line_ = [self.line_, self.threshold_line_], None
        if self.alarm_at is not None:
            self.alarm_line_ = ax.axvline(
                self.alarm_at + 1,
                color=self.line_.get_color(),
                linestyle=":",
                label=f"alarm after {self.alarm_at + 1:,} rows",
            )
            artists.append(self.alarm_line_)
        ax.set(xlabel="Rows seen", ylabel="Evidence", yscale="log")
        ax.set_ylim(
            min(ax.dataLim.y0, 1) / 2, min(10 * max(ax.dataLim.y1, self.threshold), top)
        )
        add_to_legend(ax, artists)
        return self

    @classmethod
    def from_monitor(
        cls,
        monitor: BaseMonitor,
        *,
        ax: "Axes | None" = None,
        name: str = "evidence",
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw all that a monitor has seen.

        Parameters
        ----------
        monitor : RiskMonitor or ShiftMonitor
            One that has been updated.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        name : str, default="evidence"
            The line's entry in the legend.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot`` for that line.

        Returns
        -------
        EvidenceDisplay
            With its artists.
        """
        if not (isinstance(monitor, BaseMonitor) and monitor.n_seen_):
            raise ValueError(
                f"monitor must be a monitor that has seen rows; got {monitor!r}."
            )
        rows, evidence = monitor.history_
        threshold = 1 / (1 - monitor.confidence)
        display = cls(
            rows=rows,
            evidence=evidence,
            threshold=threshold,
            alarm_at=monitor.alarm_at_,
        )
        return display.plot(ax, name=name, curve_kwargs=curve_kwargs)
