"""Values that some metrics cannot take. Each function marks them among `cells_of(rows.values)`."""

from math import pi

import numpy as np

from nearkin._input import Floats, Mask, Rows, cells_of
from nearkin._input.numbers import are_exact_integers

_LARGEST_ANGLES = np.array([pi / 2, 2 * pi]) + 1e-6  # a pole in float32 lies just past pi / 2


def not_codes(rows: Rows, categorical: Mask) -> Mask:
    """Values in categorical columns that are neither whole numbers nor missing."""
    cells = cells_of(rows.values)
    coded = categorical[rows.values.indices] if rows.sparse else np.s_[:, categorical]
    codes = cells[coded].astype(np.float64, copy=False)
    wrong = ~are_exact_integers(codes) & (codes == codes)
    marked = np.zeros(cells.shape, bool)
    if wrong.any():
        marked[coded] = wrong
    return marked


def not_radians(rows: Rows) -> Mask:
    """Latitudes past a pole, and longitudes past a full turn."""
    angles = cells_of(rows.values)
    marked = np.empty(angles.shape, bool)
    for column, largest in enumerate(_LARGEST_ANGLES):  # NumPy is slow to broadcast along rows this short
        marked[:, column] = np.abs(angles[:, column], dtype=np.float64) > largest
    return marked


def outside_box(rows: Rows, sizes: Floats, starts: Floats | None) -> Mask:
    """Values outside the period of a column that has one. From 0, as in SciPy, its end is outside too."""
    cells = cells_of(rows.values)
    if starts is None:
        return ((cells < 0) | (cells >= sizes)) & (sizes > 0)
    return ((cells < starts) | (cells - starts > sizes)) & (sizes > 0)
