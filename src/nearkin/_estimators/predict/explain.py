"""The table of neighbours behind a prediction."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from scipy.sparse import issparse

from nearkin._votes.weights import Neighborhoods

# The number of cells to compare at a time.
CELLS = 1 << 21


def row_labels(X: Any) -> np.ndarray | None:
    """A copy of a pandas frame's index. Other tables have none."""
    return X.index.to_numpy(copy=True) if is_pandas_dataframe(X) else None


def frame_backend(X: Any) -> str | None:
    """The name of the library that X is a frame of."""
    if isinstance(X, np.ndarray) or not is_into_dataframe(X):
        return None
    return str(nw.from_native(X).implementation.value)


def explanation(model: Any, X: Any) -> Any:
    """The result of `explain`, for a fitted classifier or regressor."""
    queries = model._queries(X)
    parts: list[tuple[np.ndarray, ...]] = []

    def record(found: Neighborhoods) -> np.ndarray:
        """Keep the votes, and answer with where each query's are."""
        start = sum(len(part[0]) for part in parts)
        parts.append((found.indices, found.distances, model._votes(found).weights))
        return np.column_stack([start + found.offsets[:-1], np.diff(found.offsets)])

    starts, counts = model._answer(queries, record).T
    query = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(query)) - (counts.cumsum() - counts)[query]
    rows, distances, weights = (
        np.concatenate(part)[starts[query] + rank] for part in zip(*parts, strict=True)
    )
    totals = np.bincount(query, weights)[query]

    query_labels = model._row_labels if X is None else row_labels(X)
    outcomes = model._outcomes(rows)
    columns = {
        "query": query if query_labels is None else query_labels[query],
        "rank": rank + 1,
        "neighbor": rows if model._row_labels is None else model._row_labels[rows],
        "distance": distances,
        **{"outcome" if len(outcomes) == 1 else f"outcome_{j}": y for j, y in enumerate(outcomes)},
        "weight": weights / np.where(totals > 0, totals, 1),
        **_feature_shares(model, queries.matrix, query, rows),
    }
    backend = frame_backend(X) or model._backend
    if backend is None:
        return np.rec.fromarrays(list(columns.values()), [(name, c.dtype) for name, c in columns.items()])
    # polars would keep an array of Python objects as objects, even if they are all text.
    plain = {name: column.tolist() if column.dtype == object else column for name, column in columns.items()}
    library = nw.Implementation(backend).to_native_namespace()
    return nw.from_dict(plain, backend=library).to_native()


def _feature_shares(model: Any, matrix: Any, query: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    index = model._index
    if model.metric == "precomputed" or issparse(matrix) or issparse(index.rows([0])):
        return {}
    names = model._encoder.labels or [f"x{j}" for j in range(model.n_features_in_)]
    shares = np.empty((len(rows), len(names)))
    size = max(1, CELLS // len(names))
    for start in range(0, len(rows), size):
        span = slice(start, start + size)
        asked = index.rows(query[span]) if matrix is None else matrix[query[span]]
        shares[span] = index.metric.shares(asked, index.rows(rows[span]))
    return {f"share_{name}": share for name, share in zip(names, shares.T, strict=True)}
