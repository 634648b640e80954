"""The score of a regressor."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import r2_score

from nearkin._input import as_array


def r_squared(y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
    """scikit-learn's R², in units in which the squares neither overflow nor vanish."""
    y = as_array(y.toarray() if issparse(y) else y, np.float64)
    sample_weight = None if sample_weight is None else as_array(sample_weight)
    exponent = np.frexp(np.abs(y).max(axis=0, initial=0))[1]
    return float(
        r2_score(np.ldexp(y, -exponent), np.ldexp(predicted, -exponent), sample_weight=sample_weight)
    )
