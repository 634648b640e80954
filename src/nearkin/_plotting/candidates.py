"""Names and marks for the candidates of a search, in the picture of scores against k."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearkin._plotting.style import as_text


def curve_names(params: list[dict[str, Any]]) -> list[str]:
    """For each candidate, its values of the parameters that vary, other than k. A ridge of 0 is left out."""
    first = params[0]
    varied = [
        key for key in first if key != "n_neighbors" and any(each[key] != first[key] for each in params)
    ]
    return [
        ", ".join(_setting(key, each[key]) for key in varied if each[key] or key != "ridge")
        for each in params
    ]


def mark_choice(ax: Axes, k: int, score: float, name: int | str) -> None:
    ax.axvline(k, color="black", linestyle=":", label=f"chosen: k = {name}")
    ax.scatter([k], [score], s=90, facecolors="none", edgecolors="black", zorder=3)


def mark_blend(ax: Axes, ks: np.ndarray, scores: np.ndarray, shares: np.ndarray, score: float) -> None:
    """Label the candidates that have a share, and draw the score of their blend."""
    ax.axhline(score, color="black", linestyle=":", label="the blend, in the shares shown")
    for k in np.unique(ks[shares > 0]):
        chosen = np.flatnonzero((ks == k) & (shares > 0))
        # On alternate sides, since candidates of one k often score alike.
        for place, each in enumerate(chosen[scores[chosen].argsort()]):
            offset, side = ((-5, -2), "right") if place % 2 else ((5, -2), "left")
            style: Any = {"textcoords": "offset points", "ha": side, "va": "top", "fontsize": "small"}
            ax.annotate(f"{shares[each]:.0%}", (k, scores[each]), offset, **style)
    ax.margins(x=0.1)


def _setting(key: str, value: Any) -> str:
    return f"{key} = {value:g}" if isinstance(value, int | float) else as_text(value)
