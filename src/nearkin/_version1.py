"""Opens pickles of format 1, which name private classes and the modules that then held them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from numbers import Real
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

State = dict[str, Any]

# Those that defined something that a pickle can hold, by package.
MODULES = {
    "nearkin.estimators": (
        "base classifier cleaning cv graphs imputer neighbors oversampling regressor report"
    ),
    "nearkin.search": "index",
    "nearkin.tables": "columns encoder scaling",
    "nearkin.dask.estimators": "",
}
CALIBRATION_ROWS = 50_000


def _find(module: str, name: str) -> Any:
    """What now stands for the object that format 1 knew by this name."""
    if name in ("Encoder", "Column", "Scaler", "_measure"):
        return SimpleNamespace
    home = import_module("nearkin.dask" if module.startswith("nearkin.dask") else "nearkin")
    if name not in home.__all__:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(home, name)


class _OldModules:
    """Finds and loads them. A pickle is read by importing a module and taking a name from it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        old = name in MODULES or module in MODULES.get(package, "").split()
        return ModuleSpec(name, self, is_package=True) if old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _find(module.__name__, name)


def serve_old_modules() -> None:
    sys.meta_path.append(_OldModules())


def migrate_index(settings: State, arrays: State) -> tuple[State, State]:
    """An index's settings and arrays in format 2, from a file or a pickle."""
    if "rows" in arrays:
        settings = settings | {"stored_type": arrays["rows"].dtype.name}
    if getattr(settings["metric"], "func", None) is SimpleNamespace:  # partial(_measure, a DistanceMetric)
        settings = settings | {"metric": settings["metric"].args[0]}
    if settings["metric"] == "braycurtis":  # it was SciPy's formula, which differs on negative values
        settings = settings | {"metric": "signed_braycurtis"}
    if settings["metric"] == "haversine":  # it took any angle
        arrays = arrays | {"metric_params.wrap": 1.0}
    return settings, arrays


def migrate(state: State) -> State:
    """An estimator's state in format 2."""
    if "_encoder" in state:
        state["_encoder"] = _encoder(state["_encoder"])
    if "_row_weights" in state:
        state["_outcomes"] = _outcomes(state)
    if "_present" in state:
        state |= _donors(state)
    radius_predictor = "radius" in state and "weights" in state
    if radius_predictor or "kind_sel" in state or "keep_empty_features" in state:  # editing, or the imputer
        state["include_ties"] = False
    return state


def _donors(state: State) -> State:
    """Takes an imputer's training table out of its own state."""
    del state["_present"]
    marker, encoder = state["missing_values"], state["_encoder"]
    encoder["placeholder"] = marker if isinstance(marker, Real | str) and marker == marker else None
    n_levels = [2 if each["kind"] == "boolean" else len(each["codes"]) for each in encoder["columns"]]
    table = {
        "index": state.pop("_index"),
        "columns": state.pop("_values").T.copy(),
        "n_levels": np.array(n_levels),
        "origins": np.arange(len(n_levels)),
    }
    return {"_table": table, "_dummies": [], "metric_": state["metric"]}


def _outcomes(state: State) -> State:
    """Takes them out of the estimator's own state. Weights always multiplied votes."""
    weights = {"given": state.pop("_sample_weight"), "repeats": False, "masses": state.pop("_row_weights")}
    if "_labels" in state:
        classes, codes, cost = (state.pop(name) for name in ("_classes", "_labels", "_cost"))
        return {"classes": classes, "codes": codes, "cost": cost, "weights": weights}
    del state["_calibration"]
    # Intervals came from the unweighted leave-one-out errors of these rows.
    rows = np.arange(state["n_samples_fit_"]) if state["_allow"] is None else np.flatnonzero(state["_allow"])
    if len(rows) > CALIBRATION_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, CALIBRATION_ROWS, replace=False))
    state["calibration_"] = {"rows": rows}
    return {"values": state.pop("_values"), "flat": state.pop("_flat"), "weights": weights}


def _encoder(old: SimpleNamespace) -> State:
    """That of a sampler that only copies rows knew just the shape and the labels."""
    fields: State = {"columns": [], "scaler": SimpleNamespace(), "_weights": None} | vars(old)
    columns = [{"source": "text"} | vars(column) for column in fields["columns"]]
    return {name: fields[name] for name in ("owner", "labels", "n_rows", "n_features")} | {
        "widths": {},
        "weights": fields["_weights"],
        "columns": [{key: column[key] for key in ("kind", "codes", "source")} for column in columns],
        "scaler": vars(fields["scaler"]),
    }
