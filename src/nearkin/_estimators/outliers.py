"""Outlier detection by local density."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.base import NeighborsBase
from nearkin._estimators.neighbors import KNeighborsMixin, checked_k
from nearkin._estimators.parameters import is_count
from nearkin._input.types import TableInput
from nearkin._runtime.public import public
from nearkin._runtime.records import State
from nearkin._search.metrics.table import traits_of
from nearkin._votes.densities import Densities, OutlierFactors
from nearkin._warnings import FewRowsWarning, RepeatedRowsWarning, warn

# As in scikit-learn.
AUTO_OFFSET = -1.5  # an inlier scores about -1
FACTOR_OF_COPIES = 1e7  # only a neighbour with k copies, whose density is all but infinite, gives more


def _needs_novelty(wanted: bool, method: str) -> Callable[["LocalOutlierFactor"], bool]:
    def check(estimator: "LocalOutlierFactor") -> bool:
        if bool(estimator.novelty) != wanted:
            purpose = "score new rows" if wanted else "label the training rows"
            raise AttributeError(
                f"{method} is not available when novelty={not wanted}. Use novelty={wanted} to {purpose}."
            )
        return True

    return check


@public("nearkin")
@dataclass(eq=False, repr=False)
class LocalOutlierFactor(KNeighborsMixin, OutlierMixin, NeighborsBase):
    """Finds rows that lie in sparser surroundings than their neighbours do.

    A row with `n_neighbors` copies would be infinitely dense. Its density comes from that many distinct rows.

    Parameters
    ----------
    n_neighbors : int, default=20
        It is lowered to one less than the number of rows.
    contamination : "auto" or float, default="auto"
        The share of training rows to call outliers, up to 0.5. With "auto", those that score under -1.5.
    novelty : bool, default=False
        False gives `fit_predict`, for the training rows. True gives `predict`, `decision_function` and
        `score_samples`, for new rows.
    include_ties : {"share", True, False}, default="share"
        Rows at the k-th distance share the places left, all count in full, or the earliest count.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        The training rows' scores: about -1 for an inlier, and lower for an outlier.
    offset_ : float
        The score under which a row is an outlier.
    n_neighbors_ : int

    Examples
    --------
    >>> from nearkin import LocalOutlierFactor
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [3], [50]])
    array([ 1,  1,  1,  1, -1])
    """

    n_neighbors: int = 20
    _: KW_ONLY
    contamination: float | str = "auto"
    novelty: bool = False
    include_ties: bool | str = "share"

    def fit(self, X: TableInput, y: object = None) -> Self:
        """Index the rows of X and score them. `y` is ignored."""
        self._check_own_parameters()
        fitted = copy.copy(self)._fit(self._encoded(X))
        count = fitted.n_samples_fit_
        if self.n_neighbors > count:
            warn(
                f"n_neighbors ({self.n_neighbors}) is more than the {count} rows, so "
                "n_neighbors will be set to (n_samples - 1).",
                FewRowsWarning,
            )
        k = checked_k(max(1, min(self.n_neighbors, count - 1)), count, count, fitted._queries(None))
        scorer = OutlierFactors(fitted._index, k, self.include_ties)
        factors, training = scorer.of_training_rows()
        # A sparse graph of distances may hold nothing past a row's copies.
        if not self.novelty and factors.max() > FACTOR_OF_COPIES and not training.k_distances.all():
            warn(
                "Duplicate values are leading to incorrect results. Increase the number of neighbors for "
                f"more accurate results. Row {factors.argmax()} has a neighbour with {k} copies or more.",
                RepeatedRowsWarning,
            )
        single = fitted._index.rows([]).dtype == np.float32
        scores: np.ndarray = (-factors).astype(np.float32 if single else np.float64)
        automatic = isinstance(self.contamination, str)
        state = {
            "n_neighbors_": k,
            "negative_outlier_factor_": scores,
            "offset_": AUTO_OFFSET if automatic else np.percentile(scores, 100 * float(self.contamination)),
            "_training": training._asdict(),
            "_ties": self.include_ties,
            "_scorer": scorer,
        }
        self.__dict__ = vars(fitted) | state
        return self

    def _check_own_parameters(self) -> None:
        share = self.contamination
        if not is_count(self.n_neighbors):
            raise ValueError(f"n_neighbors must be an integer of 1 or more, got {self.n_neighbors!r}.")
        if not (0 < float(share) <= 0.5 if isinstance(share, Real) else share == "auto"):
            raise ValueError(f"contamination must be 'auto', or above 0 and at most 0.5, got {share!r}.")
        if not isinstance(self.novelty, bool | np.bool_):
            raise ValueError(f"novelty must be True or False, got {self.novelty!r}.")
        if traits_of(self.metric).negative:
            raise ValueError(f"A density needs distances of 0 or more, which {self.metric!r} does not give.")

    @available_if(_needs_novelty(False, "fit_predict"))
    def fit_predict(self, X: TableInput, y: object = None) -> np.ndarray:
        """Fit, and label the training rows: -1 for an outlier and 1 for an inlier."""
        return self.fit(X)._predict()

    @available_if(_needs_novelty(True, "predict"))
    def predict(self, X: TableInput | None = None) -> np.ndarray:
        """Label new rows, or with None the training rows: -1 for an outlier and 1 for an inlier."""
        return self._predict(X)

    def _predict(self, X: TableInput | None = None) -> np.ndarray:
        return np.where(self._scores(X) < self.offset_, -1, 1)

    @available_if(_needs_novelty(True, "decision_function"))
    def decision_function(self, X: TableInput) -> np.ndarray:
        """The scores of new rows less `offset_`, so that outliers are below 0."""
        return self._scores(X) - self.offset_

    @available_if(_needs_novelty(True, "score_samples"))
    def score_samples(self, X: TableInput) -> np.ndarray:
        """Minus the local outlier factor of new rows: about -1 for an inlier, and lower for an outlier."""
        return self._scores(X)

    def _scores(self, X: TableInput | None) -> np.ndarray:
        check_is_fitted(self)
        if X is None:
            return self.negative_outlier_factor_
        factors = self._scorer.of_queries(self._queries(X), Densities(**self._training))
        return -factors.astype(self.negative_outlier_factor_.dtype)

    def __getstate__(self) -> State:
        return {name: value for name, value in super().__getstate__().items() if name != "_scorer"}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if "_index" in state:
            self._scorer = OutlierFactors(self._index, self.n_neighbors_, self._ties)
