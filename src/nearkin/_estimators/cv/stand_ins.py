"""The models that answer for a CV estimator's chosen one, where the queries are unlike its training rows."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nearkin._estimators.base import Encoded
from nearkin._estimators.predict.predictor import Predictor
from nearkin._holdout.forward import Timeline
from nearkin._runtime.lazy import lazy, once
from nearkin._runtime.records import State
from nearkin._votes.neighborhoods import Queries

# What `metric="auto"` means for a table with missing values, and for one without.
METRIC_IF_MISSING = "expected_euclidean"
METRIC_IF_COMPLETE = "minkowski"

Model = TypeVar("Model", bound=Predictor[Any])
Answer = TypeVar("Answer", np.ndarray, list[np.ndarray], tuple[np.ndarray, ...])


@dataclass(frozen=True, eq=False)
class StandIns:
    """Queries after the `timeline` get the `later_params`, which folds that run forward chose."""

    timeline: Timeline | None = None
    later_params: State | None = None

    @lazy
    def _models(self) -> dict[tuple[int, str], Any]:
        """By the model that each stands in for, and why."""
        return {}

    def for_gaps(self, model: Model, queries: Queries) -> Model:
        """`model`, or if its Euclidean metric cannot take the queries' gaps, a twin whose metric can."""
        matrix = queries.matrix
        has_gaps = isinstance(matrix, np.ndarray) and matrix.dtype.kind == "f" and np.isnan(matrix.max())
        if (
            not has_gaps
            or model.effective_metric_ != "euclidean"
            or not isinstance(model._index.rows([0]), np.ndarray)
        ):
            return model

        def twin() -> Model:
            refitted = copy.copy(model)
            vars(refitted).update(
                metric=METRIC_IF_MISSING, feature_weights=None
            )  # the encoder has the weights
            refitted.fit(
                Encoded(model._encoder, model._fit_X, is_scaled=True), model._outcomes.take(slice(None))
            )
            kept = ("calibration_", "feature_weights", "_row_labels", "_backend")
            vars(refitted).update({name: vars(model)[name] for name in kept if name in vars(model)})
            return refitted

        return once(self._models, (id(model), "gaps"), twin)

    def parts(self, model: Model, queries: Queries) -> list[tuple[Model, np.ndarray]]:
        """Each model that has queries to answer, with their positions."""
        timeline = self.timeline if isinstance(queries.matrix, np.ndarray) else None
        if timeline is None or not (is_later := timeline.is_later(queries.matrix)).any():
            return [(model, np.arange(queries.size))]

        def twin() -> Model:
            retuned = copy.copy(model)
            vars(retuned).update(self.later_params or {})
            return retuned

        later = once(self._models, (id(model), "later"), twin)
        both = (model, np.flatnonzero(~is_later)), (later, np.flatnonzero(is_later))
        return [(each, rows) for each, rows in both if len(rows)]

    def answer(self, model: Model, queries: Queries, ask: Callable[[Model, Queries], Answer]) -> Answer:
        parts = self.parts(model, queries)
        if len(parts) == 1:
            return ask(parts[0][0], queries)
        model._index.check(queries.matrix)  # An error should name a row among all the queries.
        answers: list[Any] = [ask(each, queries.take(rows)) for each, rows in parts]
        order = np.concatenate([rows for _, rows in parts]).argsort()
        if isinstance(answers[0], np.ndarray):
            return np.concatenate(answers)[order]  # type: ignore[return-value]
        return type(answers[0])(np.concatenate(each)[order] for each in zip(*answers, strict=True))
