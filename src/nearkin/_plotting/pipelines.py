"""A model that may be a pipeline: scikit-learn's, or imbalanced-learn's with samplers among its steps."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline


def steps_of(model: Any) -> list[Any]:
    """The model itself is its only step."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def predict_interval(model: Any, X: Any, coverage: float, adaptive: bool) -> tuple[np.ndarray, np.ndarray]:
    *earlier, last = steps_of(model)
    for step in earlier:
        X = step.transform(X) if hasattr(step, "transform") else X
    # The Auto regressor has no such option: its intervals always adapt.
    options = {"adaptive": adaptive} if "adaptive" in signature(last.predict_interval).parameters else {}
    return last.predict_interval(X, coverage, **options)


def listed_as_categorical(model: Any) -> list[Any]:
    """The names or positions that the first step was given, and the names that later ones were."""
    listed = []
    for place, step in enumerate(steps_of(model)):
        given = getattr(step, "categorical", None)
        given = [] if given is None else np.atleast_1d(np.asarray(given, object)).tolist()
        if given and all(isinstance(each, bool) for each in given):
            given = np.flatnonzero(given).tolist()
        listed += [each for each in given if place == 0 or isinstance(each, str)]
    return listed


def feature_names(model: Any, count: int) -> list[Any]:
    """Of the `count` columns that the last step takes."""
    *earlier, last = steps_of(model)
    if hasattr(last, "feature_names_in_"):
        return list(last.feature_names_in_)
    transformers = [step for step in earlier if hasattr(step, "transform")]
    if not transformers or not all(hasattr(step, "get_feature_names_out") for step in transformers):
        return [f"feature {j}" for j in range(count)]
    names = None
    for step in transformers:
        names = step.get_feature_names_out(names)
    return list(np.asarray(names))
