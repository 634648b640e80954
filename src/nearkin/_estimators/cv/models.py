"""The models that one cross-validation fits: to all the rows, or to a split."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin._estimators import quirks
from nearkin._estimators.base import Encoded
from nearkin._estimators.cv.folds import Fold
from nearkin._estimators.predict.predictor import Predictor, fit_split
from nearkin._votes.outcomes import Outcomes

# The values of the parameters that need an index of their own.
Setting = dict[str, Any]


class Models:
    """`new` makes an unfitted model from a setting, and `whole` holds the unscaled rows.

    Each metric among `settings` is fitted to all the rows at once, so that a fault in the data is named by
    its row in X and not in a fold.
    """

    def __init__(
        self,
        new: Callable[..., Predictor[Any]],
        whole: Encoded,
        y: Any,
        sample_weight: Any,
        settings: list[Setting],
    ) -> None:
        self.new = new
        self.whole = whole
        self._first_setting = settings[0]
        self._first = self._fit(new(**settings[0]), y, sample_weight)
        self.outcomes: Outcomes = self._first.voters_.outcomes
        for metric in {id(each["metric"]): each["metric"] for each in settings}.values():
            if metric is not settings[0]["metric"]:
                self._fit(
                    new(metric=metric, scale=None, feature_weights=None), self.outcomes.take(slice(None))
                )

    def of_all_rows(self, setting: Setting) -> Predictor[Any]:
        if all(value is self._first_setting[key] for key, value in setting.items()):
            return copy.copy(self._first)
        return self._fit(self.new(**setting), self.outcomes.take(slice(None)))

    def of_split(self, setting: Setting, train: np.ndarray, test: np.ndarray) -> Fold:
        model = self.new(**setting)
        queries = fit_split(model, self.whole, self.outcomes, train, test)
        return Fold(model, model.voters_, queries, test)

    def _fit(self, model: Predictor[Any], y: Any, sample_weight: Any = None) -> Predictor[Any]:
        encoder, matrix, source, _ = self.whole
        if quirks.refusal_waits_for_a_query(model, matrix.shape[1]):
            raise quirks.late_refusal(matrix.shape[1])
        encoder = encoder.rescaled(matrix, model.scale, model.metric, model.n_jobs)
        return model.fit(Encoded(encoder, matrix, source), y, sample_weight)
