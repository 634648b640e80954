"""Colours, markers, text and legends."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's palette, with a darker yellow. Markers repeat it, for those who cannot rely on colour.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#B8A800", "#555555")
MARKERS = "os^DvP*"


def as_text(thing: Any) -> str:
    """Text that matplotlib shows as it is: not as a formula, and not hidden for its leading underscore."""
    text = str(getattr(thing, "__name__", thing)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def add_legend(ax: Axes, title: Sequence[str] = (), beside: bool = False) -> None:
    """A long legend goes `beside` the axes, if they are alone in a figure that will make room."""
    figure = ax.figure.figure
    outside = beside and len(figure.axes) == 1 and figure.get_layout_engine() is not None
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {}
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            title="\n".join(title) or None,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            **place,
        )
