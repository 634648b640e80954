"""The parameters of a metric that are in the units of the columns, and so change when those are scaled."""

from typing import Any

import numpy as np

from nearkin._input import Floats, as_array
from nearkin._search.metrics.space import Params

# For each, the power of a column's unit that it is in. A matrix has half of that along each axis.
UNIT_POWERS = {"boxsize": 1, "boxstart": 1, "ranges": 1, "means": 1, "V": 2, "variances": 2, "VI": -2}


def in_scaled_units(params: Params, centre: Floats | None, spread: Floats | None) -> dict[str, Any]:
    """What the parameters mean for columns that have become (x - centre) / spread."""
    if spread is None:
        return dict(params)
    columns, origin = len(spread), 0 if centre is None else centre
    given = {key: as_array(params[key], np.float64) for key in UNIT_POWERS if params.get(key) is not None}
    scaled = {key: value for key, value in params.items() if key != "root"}  # which follows from VI
    if any(set(value.shape) - {columns} for value in given.values()):
        return scaled  # for the metric to refuse
    for key, value in given.items():
        unit = (
            np.outer(spread, spread) ** (UNIT_POWERS[key] / 2)
            if value.ndim == 2
            else spread ** UNIT_POWERS[key]
        )
        scaled[key] = (value - origin if key == "means" else value) / unit
    if "boxsize" in given:  # the ends are rounded as the values are, so no value is left outside
        start = given.get("boxstart", 0)
        scaled["boxstart"] = (start - origin) / spread
        scaled["boxsize"] = (start + given["boxsize"] - origin) / spread - scaled["boxstart"]
    return scaled
