"""Takes the plain state of an estimator that was pickled in format 2 to today's."""

from nearkin._runtime.records import State


def migrate(state: State) -> State:
    """Records are still dicts here. A field that has gained a default needs no line."""
    if "_model" in state:
        state["_model"] = _model(state["_model"])
    for blend in state.get("_table", {}).get("blends", {}).values():
        blend["models"] = [*map(_model, blend["models"])]
    return state


def _model(old: State) -> State:
    """That of an Auto classifier or regressor, or of one round for one column of an Auto imputer."""
    return {name: value for name, value in old.items() if name != "labels"}
