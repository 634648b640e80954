"""`feature_weights="learn"`, for any metric that weighs its columns."""

from dataclasses import replace

import numpy as np

from nearkin._estimators import quirks
from nearkin._estimators.base import Encoded
from nearkin._estimators.parameters import SearchParameters
from nearkin._learning.feature_weights import learn_feature_weights
from nearkin._learning.linear import term_power
from nearkin._search.index import Index
from nearkin._search.internals import fitted_metric
from nearkin._search.metrics.table import traits_of
from nearkin._votes.outcomes import Outcomes


def with_learnt_weights(given: SearchParameters, rows: Encoded, outcomes: Outcomes) -> Encoded:
    """The scaled `rows`, with weights in their encoder."""
    if quirks.is_fitted_search(rows.source):
        given = quirks.with_metric_of(given, rows.source)
    if not traits_of(given.metric).takes_weights:
        raise ValueError(f"feature_weights have no meaning for the {given.metric} metric.")
    encoder = replace(rows.encoder, weights=None)
    arguments = quirks.index_arguments(*quirks.effective_metric(given), "auto", encoder.scaler)
    # The index checks the rows, and learns what the metric itself multiplies each column's term by.
    metric = fitted_metric(Index(rows.matrix, **arguments, n_jobs=given.n_jobs, **encoder.index_options()))
    power = term_power(metric.p)
    factors = np.where(metric.categorical, 1, metric.weigh()[0])
    matrix = rows.matrix if (factors == 1).all() else rows.matrix * factors ** (1 / power)
    weights = learn_feature_weights(matrix, outcomes, encoder.category_columns, power, given.n_jobs)
    return rows._replace(encoder=replace(encoder, weights=weights))
