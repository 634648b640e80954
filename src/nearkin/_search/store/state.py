"""The parts of an index as plain settings and arrays, and back. Files and pickles both hold these."""

from typing import Any

import numpy as np

from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import LAYOUTS, MOST_SPARSE_COLUMNS, Ids

Plain = dict[str, Any]
_PARAMETER = "metric_params."


def describe(metric: Metric, algorithm: str, recall: float | None, n_jobs: int | None) -> tuple[Plain, Plain]:
    settings = {
        "metric": metric.name,
        "p": str(metric.p),  # JSON has no infinity
        "columns": metric.columns,
        "feature_names": None if metric.names is None else [str(name) for name in metric.names],
        "algorithm": algorithm,
        "recall": None if recall is None else float(recall),
        "n_jobs": None if n_jobs is None else int(n_jobs),
    }
    arrays: Plain = {"categorical": np.flatnonzero(metric.categorical).astype(np.int64)}
    if metric.feature_weights is not None:
        arrays["feature_weights"] = metric.feature_weights
    for key, value in metric.params.items():
        arrays[_PARAMETER + key] = value if callable(metric.name) else np.asarray(value, np.float64)
    return settings, arrays


def to_metric(settings: Plain, arrays: Plain) -> Metric:
    columns, names = settings["columns"], settings["feature_names"]
    widest = arrays["rows"].shape[-1] if "rows" in arrays else MOST_SPARSE_COLUMNS
    if type(columns) is not int or not 0 < columns <= widest or (names is not None and len(names) != columns):
        raise ValueError(f"{columns!r} columns do not match the rows or their names.")
    params = {key.removeprefix(_PARAMETER): arrays[key] for key in arrays if key.startswith(_PARAMETER)}
    weights, categorical = arrays.get("feature_weights"), arrays["categorical"]
    return Metric(settings["metric"], float(settings["p"]), params, columns, weights, categorical, names)


def from_matrix(matrix: Any) -> Plain:
    if isinstance(matrix, np.ndarray):
        return {"rows": matrix}
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def to_matrix(settings: Plain, arrays: Plain) -> Any:
    layout = settings["layout"]
    if layout not in LAYOUTS:
        raise ValueError(f"The layout must be one of {LAYOUTS}, not {layout!r}.")
    if layout == "ndarray":
        return arrays["rows"]
    import scipy.sparse

    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return getattr(scipy.sparse, layout)(parts, shape=(len(parts[2]) - 1, settings["columns"]))


def to_ids(settings: Plain, arrays: Plain, count: int) -> tuple[Ids | int, int]:
    """The ids of the `count` rows, or the first if they are consecutive, and the next to give out."""
    ids, next_id = arrays.get("ids"), settings["next_id"]
    if type(next_id) is int and ids is None and next_id == count:
        return 0, next_id
    if type(next_id) is int and ids is not None and 0 <= next_id < 2**62 and ids.shape == (count,):
        bounded = np.concatenate([[-1], ids, [next_id]], dtype=np.int64)
        if (bounded[:-1] < bounded[1:]).all() and settings["metric"] != "precomputed":
            return bounded[1:-1], next_id
    raise ValueError("The ids must be one for each row, ascending, and below the next id.")
