"""Axes and legends, shared by all Displays."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._utils.messages import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: "Axes | None") -> "Axes":
    """Return the given axes, or those of a new figure."""
    pyplot = import_optional("matplotlib.pyplot", "Plotting")
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def add_to_legend(ax: "Axes", artists: Iterable[Any]) -> None:
    """Add entries to the legend, with their labels as plain text.

    Left to itself, matplotlib typesets what stands between dollar signs, and drops a
    label that starts with an underscore.
    """
    entries: dict[str, Any] = {}
    if (legend := ax.get_legend()) is not None:
        labels = (text.get_text() for text in legend.get_texts())
        entries.update(zip(labels, legend.legend_handles, strict=True))
    entries.update((artist.get_label(), artist) for artist in artists)
    for text in ax.legend(entries.values(), entries, fontsize="small").get_texts():
        text.set_parse_math(False)
