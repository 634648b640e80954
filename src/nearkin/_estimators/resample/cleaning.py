"""Samplers that drop rows: the redundant ones, or the noisy ones."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from nearkin._estimators.resample.finder import Finder, read_finder
from nearkin._estimators.resample.sampling import Classes, SearchingSampler
from nearkin._runtime.public import public
from nearkin._search.index import Index
from nearkin._tables.encoding import Encoder
from nearkin._tables.writing import take
from nearkin._votes.weights import Neighborhoods, weigh

# How many of a candidate's nearest fellow candidates are looked at before it is kept.
RIVALS = 8


class Cleaner(SearchingSampler):
    """Keeps some rows of the chosen classes, and every row of the others."""

    _sampling_type = "clean-sampling"

    @abstractmethod
    def _select(
        self, matrix: Any, options: dict[str, Any], classes: Classes, open_: np.ndarray
    ) -> np.ndarray:
        """A mask of the rows to keep. Only those marked in `open_` may go."""

    def _plan(self, strategy: Any, classes: Classes) -> dict[Any, int]:
        if isinstance(strategy, str):
            strategy = classes.named(strategy, auto="not minority")
        elif not isinstance(strategy, list | tuple):
            raise ValueError(
                f"{type(self).__name__} cannot promise a number of rows, so sampling_strategy must be a name "
                f"such as 'all' or a list of classes, got {strategy!r}."
            )
        return {
            classes.labels[code]: int(classes.counts.min()) for code in sorted(map(classes.code, strategy))
        }

    def _resample(
        self, X: Any, y: Any, encoder: Encoder, matrix: Any, classes: Classes, plan: dict[Any, int]
    ) -> tuple[Any, Any]:
        open_ = np.array([label in plan for label in classes.labels])[classes.codes]
        options = self._finder().index_options | encoder.index_options()
        kept = np.flatnonzero(self._select(encoder.scaled(matrix, self.n_jobs), options, classes, open_))
        self.sample_indices_ = kept[np.argsort(classes.codes[kept], kind="stable")]
        return take(X, self.sample_indices_), take(y, self.sample_indices_)


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class CondensedNearestNeighbour(Cleaner):
    """Keep only the rows that nearest-neighbour classification needs, by Hart's rule.

    From a few seeds, a row is kept when the rows kept so far mislabel it. This repeats until they label
    every training row rightly, identical rows with different labels aside. imbalanced-learn stops
    after one pass, and so keeps fewer rows but mislabels some.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes to thin: "all", "majority", "minority", "not majority", "not minority" (which "auto"
        means), or a list of labels.
    random_state : int or RandomState, optional
        Chooses the seeds and the order in which rows are visited.
    n_neighbors : int or estimator, optional
        Neighbours that vote; 1 by default.
    n_seeds_S : int, default=1
        Seeds per class to thin.
    n_jobs : int, optional
        Threads; all usable cores by default.
    metric, scale, categorical, feature_weights
        As in `KNeighborsClassifier`. Give the same values to the model that uses the kept rows.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The positions in X of the kept rows, class by class.
    sampling_strategy_ : dict
        Its keys are the thinned classes.

    Examples
    --------
    >>> from nearkin import CondensedNearestNeighbour
    >>> X, y = [[0], [1], [2], [20], [21], [22]], list("aaabbb")
    >>> CondensedNearestNeighbour(sampling_strategy="all").fit_resample(X, y)[1]
    ['a', 'b']
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = None
    n_seeds_S: int = 1
    n_jobs: int | None = None
    metric: Any = "euclidean"
    scale: str | None = "auto"
    categorical: Any = None
    feature_weights: Any = None

    def _finder(self) -> Finder:
        check_scalar(self.n_seeds_S, "n_seeds_S", Integral, min_val=1)
        return read_finder(self, "n_neighbors", 1 if self.n_neighbors is None else self.n_neighbors, 0)

    def _select(
        self, matrix: Any, options: dict[str, Any], classes: Classes, open_: np.ndarray
    ) -> np.ndarray:
        k = self._finder().k
        # Ties go to the lowest row, so work in the order in which the rows will be returned.
        order = np.argsort(classes.codes, kind="stable")
        labels, kept = classes.codes[order], ~open_[order]
        visits = check_random_state(self.random_state).permutation(np.flatnonzero(~kept))
        for code in np.unique(labels[visits]):
            kept[visits[labels[visits] == code][: self.n_seeds_S]] = True
        kept[visits[~kept[visits]][: max(0, k - kept.sum())]] = True
        _condense(matrix[order], options, labels, kept, visits[~kept[visits]], k)
        return kept[np.argsort(order)]


def _condense(
    matrix: Any, options: dict[str, Any], labels: np.ndarray, kept: np.ndarray, waiting: np.ndarray, k: int
) -> None:
    """Move mislabelled rows from `waiting` into the mask `kept` until none is left.

    Each round keeps a batch of rows too far apart to correct one another, which is what visiting
    them one at a time would do. Waiting rows are then compared with that batch alone.
    """
    # Metrics such as Gower learn from the data, and must not learn again from each batch.
    options = options | {"metric": Index(matrix, **options, algorithm="brute").metric}
    distances, neighbors = np.empty((len(waiting), 0)), np.empty((len(waiting), 0), np.int64)
    added, batch, n_classes = np.flatnonzero(kept), RIVALS, int(labels[-1]) + 1
    while len(waiting):
        new_distances, new = Index(matrix[added], **options).search(matrix[waiting], min(k, len(added)))
        distances, neighbors = _nearest(
            np.hstack([distances, new_distances]), np.hstack([neighbors, added[new]]), k
        )
        winners = weigh(Neighborhoods.nearest(distances, neighbors, k)).winners(labels, n_classes)
        # A row whose voters are all copies of it cannot be helped.
        candidates = np.flatnonzero((winners != labels[waiting]) & (distances[:, -1] > 0))[:batch]
        if not len(candidates):
            return
        chosen = candidates[_independent(matrix[waiting[candidates]], options, distances[candidates, -1])]
        added, batch = np.sort(waiting[chosen]), max(RIVALS, 4 * len(chosen))
        kept[added] = True
        still = ~kept[waiting]
        waiting, distances, neighbors = waiting[still], distances[still], neighbors[still]


def _nearest(distances: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    first = np.lexsort((rows, distances))[:, :k]
    return np.take_along_axis(distances, first, axis=1), np.take_along_axis(rows, first, axis=1)


def _independent(candidates: Any, options: dict[str, Any], radii: np.ndarray) -> np.ndarray:
    """Mask of the candidates known to have no earlier one within their radius."""
    safe = np.ones(len(radii), bool)
    if len(radii) > 1:
        distances, rivals = Index(candidates, **options).search(None, min(RIVALS, len(radii) - 1))
        close = (distances <= radii[:, None]) & np.isfinite(distances)
        doubtful: Any = (close & (rivals < np.arange(len(radii))[:, None])).any(axis=1)
        if len(radii) - 1 > RIVALS:
            doubtful |= close[:, -1]
        safe[1:] = ~doubtful[1:]
    return safe


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class EditedNearestNeighbours(Cleaner):
    """Drop the rows whose neighbours disagree with their label, by Wilson's rule.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes to clean, as in `CondensedNearestNeighbour`.
    n_neighbors : int or estimator, default=3
        Neighbours asked, besides the row itself.
    kind_sel : {"all", "mode"}, default="all"
        Whether a row needs all of them to agree, or only to win their vote.
    n_jobs : int, optional
        Threads; all usable cores by default.
    metric, scale, categorical, feature_weights, recall
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The positions in X of the kept rows, class by class.
    sampling_strategy_ : dict
        Its keys are the cleaned classes.

    Examples
    --------
    >>> from nearkin import EditedNearestNeighbours
    >>> X, y = [[0], [1], [2], [3], [20], [21], [22], [23]], list("aabbbbbb")
    >>> EditedNearestNeighbours().fit_resample(X, y)[0]
    [[0], [1], [20], [21], [22], [23]]
    """

    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    kind_sel: str = "all"
    n_jobs: int | None = None
    metric: Any = "euclidean"
    scale: str | None = "auto"
    categorical: Any = None
    feature_weights: Any = None
    recall: float | None = None

    def _finder(self) -> Finder:
        if self.kind_sel not in ("all", "mode"):
            raise ValueError(f"kind_sel must be 'all' or 'mode', got {self.kind_sel!r}.")
        return read_finder(self, "n_neighbors", self.n_neighbors, 1)

    def _select(
        self, matrix: Any, options: dict[str, Any], classes: Classes, open_: np.ndarray
    ) -> np.ndarray:
        k, rows, kept = self._finder().k, np.flatnonzero(open_), ~open_
        distances, neighbors = Index(matrix, **options).search(None, k, ids=rows)
        own = classes.codes[rows]
        if self.kind_sel == "all":
            kept[rows] = ((classes.codes[neighbors] == own[:, None]) | np.isinf(distances)).all(axis=1)
        else:
            votes = weigh(Neighborhoods.nearest(distances, neighbors, k))
            kept[rows] = (votes.winners(classes.codes, len(classes.labels)) == own) | votes.silent()
        return kept
