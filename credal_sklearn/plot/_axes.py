"""Axes and legends, shared by all Displays."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from .._utils.messages import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# The share of the axes' height between a legend and the data, and the most it may take.
_GAP, _MAX_LEGEND_SHARE = 0.02, 0.5


def get_axes(ax: "Axes | None") -> "Axes":
    """Return the given axes, or those of a new figure."""
    pyplot = import_optional("matplotlib.pyplot", "Plotting")
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def add_to_legend(ax: "Axes", artists: Iterable[Any], n_columns: int = 1) -> "Legend":
    """Add entries to the legend, with their labels as plain text.

    Left to itself, matplotlib typesets what stands between dollar signs, and drops a
    label that starts with an underscore.
    """
    entries: dict[str, Any] = {}
    if (legend := ax.get_legend()) is not None:
        labels = (text.get_text() for text in legend.get_texts())
        entries.update(zip(labels, legend.legend_handles, strict=True))
    entries.update((artist.get_label(), artist) for artist in artists)
    legend = ax.legend(entries.values(), entries, fontsize="small", ncols=n_columns)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return legend


def covers_a_line(ax: "Axes", legend: "Legend") -> bool:
    """Tell if the legend hides part of a line, even in the best place for it."""
    ax.autoscale_view()
    box = legend.get_window_extent().transformed(ax.transData.inverted())
    return any(
        line.get_path().intersects_bbox(box, filled=False) for line in ax.get_lines()
    )


def make_room(ax: "Axes", legend: "Legend", side: Literal["lower", "upper"]) -> None:
    """Extend the y axis on one side, and move the legend into the empty band."""
    legend.set_loc("lower center" if side == "lower" else "upper center")
    box = legend.get_window_extent().transformed(ax.transAxes.inverted())
    share = min((box.y1 if side == "lower" else 1 - box.y0) + _GAP, _MAX_LEGEND_SHARE)
    bottom, top = ax.get_ylim()
    band = (top - bottom) * share / (1 - share)
    limits = (bottom - band, top) if side == "lower" else (bottom, top + band)
    ax.set_ylim(limits, auto=None)  # A curve that is added later still rescales them.
