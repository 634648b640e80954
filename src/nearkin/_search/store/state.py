"""An index as plain settings and arrays, and back. Files and pickles both hold these."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin import _version1
from nearkin._input import (
    LAYOUTS,
    MOST_SPARSE_COLUMNS,
    STORED_TYPES,
    Ids,
    common_type,
    converted,
    from_raw,
    raw,
    type_name,
)
from nearkin._search.arguments import ID_LIMIT
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.store.building import SavedArrays
from nearkin._search.store.groups import Groups
from nearkin._search.store.snapshot import NO_IDS, Snapshot

Plain = dict[str, Any]
_PARAMETER = "metric_params."
_LEARNT = "approximate."


class Options(NamedTuple):
    """All that an index has beside its rows."""

    metric: MetricArguments
    algorithm: str
    recall: float | None
    n_jobs: int | None
    stored_type: str | None = None  # that rows are rounded to
    prepared: bool = False


class Saved(NamedTuple):
    """What was saved, checked as far as it can be without looking at the values of the rows."""

    options: Options
    X: Any
    ids: Ids | int  # or just the first, if they are consecutive
    groups: Groups | None
    next_id: int
    removed: Ids
    learnt: SavedArrays


def to_plain(options: Options, state: Snapshot, learnt: SavedArrays, piecemeal: bool) -> tuple[Plain, Plain]:
    """With `piecemeal`, dense rows that would have to be gathered come as an iterator over runs of them."""
    metric, removed = options.metric, np.empty(0, np.int64)
    if metric.traits.precomputed:  # its removed rows keep their places
        removed = np.setdiff1d(np.arange(state.next_id), state.ids(), assume_unique=True)
        state = state.started(replace(state.segments[0], alive=None, live=state.next_id), state.next_id)
    settings: Plain = {
        "metric": metric.name,
        "p": str(metric.p),  # JSON has no infinity
        "columns": metric.n_features,
        "feature_names": None if metric.names is None else [str(name) for name in metric.names],
        "algorithm": options.algorithm,
        "recall": None if options.recall is None else float(options.recall),
        "n_jobs": None if options.n_jobs is None else int(options.n_jobs),
        "layout": state.layout,
        "next_id": state.next_id,
        "dtype": options.stored_type,
        "prepared": options.prepared,
        "guessed": metric.guessed,
        "group_labels": None,
    }
    categorical = np.flatnonzero(metric.categorical).astype(np.int64) if metric.mixed else NO_IDS
    arrays: Plain = {"categorical": categorical, "removed": removed}
    if metric.feature_weights is not None:
        arrays["feature_weights"] = metric.feature_weights
    for key, value in metric.params.items():
        arrays[_PARAMETER + key] = value if metric.traits.function else np.asarray(value, np.float64)
    arrays |= {_LEARNT + name: array for name, array in learnt.items()}
    if state.live < state.next_id:
        arrays["ids"] = state.ids()
    if state.has_groups:
        groups = state.groups(state.ids())
        settings["group_labels"], arrays["groups"] = groups.labels, groups.codes.astype(np.int32)
    if state.layout != "ndarray":
        matrix = state.rows(None).values
        return settings, arrays | {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    if piecemeal and state.live:
        stored_type = common_type(type_name(each.block.take(removed).values) for each in state.segments)
        return settings | {"stored_type": stored_type}, arrays | {"rows": _runs_of_rows(state, stored_type)}
    matrix = state.rows(None).values
    return settings | {"stored_type": type_name(matrix)}, arrays | {"rows": raw(matrix)}


def _runs_of_rows(state: Snapshot, stored_type: str) -> Iterator[Any]:
    ids = state.ids()
    return (raw(converted(state.rows(ids[span]).values, stored_type)) for span in state.spans(len(ids)))


def from_plain(version: int, settings: Plain, arrays: Plain) -> Saved:
    if version == 1:
        settings, arrays = _version1.migrate_index(settings, arrays)
    if version <= 2:
        settings = settings | {"dtype": None, "prepared": False, "guessed": False, "group_labels": None}
    metric = _metric(settings, arrays)
    metric.guessed = settings["guessed"] is True
    X = _matrix(settings, arrays, metric)
    if (rounding := settings["dtype"]) is not None and (rounding not in STORED_TYPES or metric.packed):
        raise ValueError(f"Rows cannot be rounded to {rounding!r}.")
    prepared = settings["prepared"] is True
    options = Options(
        metric, settings["algorithm"], settings["recall"], settings["n_jobs"], rounding, prepared
    )
    ids = _ids(settings, arrays, metric, X.shape[0])
    groups = _groups(settings, arrays, X.shape[0])
    return Saved(options, X, ids, groups, settings["next_id"], arrays["removed"], _under(_LEARNT, arrays))


def _under(prefix: str, arrays: Plain) -> Plain:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _metric(settings: Plain, arrays: Plain) -> MetricArguments:
    columns, names = settings["columns"], settings["feature_names"]
    widest = 8 * arrays["rows"].shape[-1] if "rows" in arrays else MOST_SPARSE_COLUMNS  # if they are bits
    if type(columns) is not int or not 0 < columns <= widest or (names is not None and len(names) != columns):
        raise ValueError(f"{columns!r} columns do not match the rows or their names.")
    params = _under(_PARAMETER, arrays)
    weights, categorical = arrays.get("feature_weights"), arrays["categorical"]
    return MetricArguments(
        settings["metric"], float(settings["p"]), params, columns, weights, categorical, names
    )


def _matrix(settings: Plain, arrays: Plain, metric: MetricArguments) -> Any:
    layout = settings["layout"]
    if layout not in LAYOUTS:
        raise ValueError(f"The layout must be one of {LAYOUTS}, not {layout!r}.")
    if layout == "ndarray":
        matrix = from_raw(settings["stored_type"], arrays["rows"], metric.columns)
        return raw(matrix) if metric.flag("packed") else matrix
    import scipy.sparse

    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return getattr(scipy.sparse, layout)(parts, shape=(len(parts[2]) - 1, metric.columns))


def _ids(settings: Plain, arrays: Plain, metric: MetricArguments, count: int) -> Ids | int:
    ids, next_id = arrays.get("ids"), settings["next_id"]
    if type(next_id) is int and ids is None and next_id == count:
        return 0
    if type(next_id) is int and ids is not None and 0 <= next_id <= ID_LIMIT and ids.shape == (count,):
        bounded = np.concatenate([[-1], ids], dtype=np.int64)
        if (
            (bounded[:-1] < bounded[1:]).all()
            and int(bounded[-1]) < next_id
            and not metric.traits.precomputed
        ):
            return bounded[1:]
    raise ValueError("The ids must be one for each row, ascending, and below the next id.")


def _groups(settings: Plain, arrays: Plain, count: int) -> Groups | None:
    if (labels := settings["group_labels"]) is None:
        return None
    codes = arrays["groups"].astype(np.int64, casting="safe")
    if (
        type(labels) is not list
        or set(map(type, labels)) not in ({int}, {str})
        or len(set(labels)) < len(labels)
        or codes.shape != (count,)
        or not 0 <= codes.min() <= codes.max() < len(labels)
    ):
        raise ValueError("The groups must be one for each row, with distinct labels of one type.")
    return Groups(labels, codes)
