"""Colours, markers, text and legends."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's palette. Markers repeat the distinction, for those who cannot rely on colour.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
MARKERS = "os^DvP*"


def as_text(thing: Any) -> str:
    """Text that matplotlib shows as it is: not as a formula, and not hidden for its leading underscore."""
    text = str(getattr(thing, "__name__", thing)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def add_legend(ax: Axes, title: Sequence[str] = ()) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title="\n".join(title) or None, fontsize="small", title_fontsize="small", alignment="left")
