"""Score every k and weighting on one fold from a single search."""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse

from nearkin._votes.batches import PAIRS, Queries
from nearkin._votes.weights import TAPERING

# A neighbour's weight does not depend on k, so one running sum serves every k.
CUMULATIVE = (None, "uniform", "distance", "inverse_square", "exponential", "gaussian")


class Rows(NamedTuple):
    """The user's X, y and sample weights."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Rows":
        if is_into_dataframe(self.X):
            X = nw.from_native(self.X)[rows].to_native()
        else:
            X = (self.X.tocsr() if issparse(self.X) else np.asarray(self.X))[rows]
        return Rows(X, self.y[rows], None if self.weights is None else self.weights[rows])


class Fold:
    """A model fitted on the training part of a split, and the held-out rows as queries.

    Scores have shape (ks, weightings). `ks` holds increasing numbers, perhaps followed by "all".
    """

    def __init__(self, model: Any, queries: Queries, ks: Sequence[Any], weightings: Sequence[Any]) -> None:
        self.model, self.queries, self.weightings = model, queries, weightings
        available = model._available(queries)
        self.numbers = [k for k in ks if k != "all" and k <= available]
        self.ks = self.numbers + ["all"] * ("all" in ks)
        look_ahead = model.include_ties or any(weights in TAPERING for weights in weightings)
        self.reach = min(max(self.numbers, default=1) + look_ahead, available)

    def row_scores(
        self, predict: Callable[..., np.ndarray], score: Callable[..., np.ndarray], truth: Any, weights: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of a score that each row has by itself, such as its squared error.

        `predict(votes, cuts)` has shape (queries, cuts, outputs), and `score(that, truth)` drops the last.
        """
        weights = np.ones(len(truth)) if weights is None else weights
        sums = np.zeros((2, len(self.ks), len(self.weightings)))
        size = max(1, PAIRS // self.reach)
        for start in range(0, len(truth), size):
            rows = slice(start, start + size)
            queries = self._searched(self.queries.take(rows))
            for w, weighting in enumerate(self.weightings):
                scores = score(self._every_k(queries, weighting, predict), truth[rows, None])
                sums[0, :, w] += np.einsum("i,ij->j", weights[rows], scores)
                sums[1, :, w] += np.einsum("i,ij,ij->j", weights[rows], scores, scores)
        mean, square = sums / weights.sum()
        return mean, np.sqrt(np.maximum(square - mean**2, 0))

    def scorer_scores(self, scorer: Callable[..., float], held_out: Rows, parts: Any = ()) -> np.ndarray:
        """Any scorer's scores on the held-out rows, followed by those on each of `parts` of them."""
        queries = self._searched(self.queries)
        sets = [(held_out, queries), *((held_out.take(part), queries.take(part)) for part in parts)]
        weighted = held_out.weights is not None and "sample_weight" in inspect.signature(scorer).parameters
        scores = np.empty((len(sets), len(self.ks), len(self.weightings)))
        for s, i, w in np.ndindex(scores.shape):
            (X, y, weights), asked = sets[s]
            model = Replay(self._candidate(self.ks[i], self.weightings[w]), X, asked)
            scores[s, i, w] = scorer(model, X, y, **({"sample_weight": weights} if weighted else {}))
        return scores

    def _searched(self, queries: Queries) -> Queries:
        return queries._replace(found=queries.search(self.model._index, self.reach, self.model._allow))

    def _candidate(self, k: Any, weighting: Any) -> Any:
        model = copy.copy(self.model)
        model.n_neighbors, model.weights = k, weighting
        return model

    def _every_k(self, queries: Queries, weighting: Any, predict: Callable[..., np.ndarray]) -> np.ndarray:
        parts, left = [], self.ks
        comparable = queries.found is not None and np.isfinite(queries.found[0][:, 0]).all()
        if self.numbers and comparable and weighting in CUMULATIVE and not self.model.include_ties:
            cuts, left = np.array(self.numbers, dtype=np.int64), self.ks[len(self.numbers) :]
            model = self._candidate(self.numbers[-1], weighting)
            parts.append(model._predict(queries, lambda votes: predict(votes, cuts)))
        parts += [self._candidate(k, weighting)._predict(queries, predict)[:, None] for k in left]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]


class Replay:
    """Stands in for a model before a scorer, and answers about X from a search that is already done."""

    def __init__(self, model: Any, X: Any, queries: Queries) -> None:
        self._replayed = model, X, queries

    def __getattr__(self, name: str) -> Any:
        model, held_out, queries = self._replayed
        attribute = getattr(model, name)
        if not name.startswith(("predict", "score")):
            return attribute

        @wraps(attribute)
        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            return attribute(queries if X is held_out else X, *args, **kwargs)

        return method
