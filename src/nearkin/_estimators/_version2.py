"""Takes the plain state of an estimator that was pickled in format 2 to today's."""

import numpy as np

from nearkin._runtime.records import State


def migrate(state: State) -> State:
    """Records are still dicts here. A field that has gained a default needs no line."""
    if "_model" in state:
        state["_model"] = _model(state["_model"])
        del state["feature_importances_"]  # they were the columns' shares of the distance
    if "best_estimator_" in state:
        state["_stand_ins"] = {}
    for blend in state.get("_table", {}).get("blends", {}).values():
        blend["models"] = [*map(_model, blend["models"])]
    return state


def _model(old: State) -> State:
    """That of an Auto classifier or regressor, or of one round for one column of an Auto imputer."""
    calibration = (_probabilities if old["labels"] else _errors)(old["calibration"])
    return {
        "rows": old["rows"],
        "columns": old["columns"],
        "learnt": {name: old[name] for name in ("space", "index", "forecasts", "outcomes")},
        "blend": {"smoothers": old["smoothers"], "calibration": calibration},
        "column_shares": old["importances"],
    }


def _probabilities(old: State) -> State:
    return old | {"prior": np.zeros_like(old["floor"]), "trust": 0.0}


def _errors(old: State) -> State:
    """No outcome counted as wild."""
    limits = {name: old[name] for name in ("floor", "ceiling", "predicted", "difficulty")}
    return {
        "lowest": old["lowest"],
        "highest": old["highest"],
        "tame": np.array([old["lowest"], old["highest"]]),
        "difficulty": {"slopes": old["slopes"]},
        "conformal": {"scores": old["scores"], "masses": old["masses"], "limits": limits},
    }
