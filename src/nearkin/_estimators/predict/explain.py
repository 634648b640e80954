"""The table of neighbours behind a prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe
from scipy.sparse import issparse

from nearkin._core.votes.voting import Votes
from nearkin._estimators.parameters import is_count
from nearkin._input.types import Frame
from nearkin._search.index import Index
from nearkin._search.internals import fitted_metric
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.rules import Rule
from nearkin._votes.voters import TrainingRows

# The number of values to compare at a time.
VALUES_PER_BATCH = 1 << 21


class ListedVotes(NamedTuple):
    """A line for each query and row that votes on it, in order of query and then nearest first."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray


def row_labels(X: Any) -> np.ndarray | None:
    """A copy of a pandas frame's index. Other tables have none."""
    return X.index.to_numpy(copy=True) if type(X) is not np.ndarray and is_pandas_dataframe(X) else None


def frame_backend(X: Any) -> str | None:
    """The name of the library that X is a frame of."""
    if X is None or isinstance(X, np.ndarray) or not is_into_dataframe(X):
        return None
    return "pandas" if is_pandas_dataframe(X) else str(nw.from_native(X).implementation.value)


def listed_votes(
    rule: Rule,
    index: Index,
    outcomes: Outcomes,
    queries: Queries,
    weigh: Callable[[Outcomes, Votes], np.ndarray] | None = None,
) -> ListedVotes:
    """`weigh` gives other weights than the votes' own."""
    voters, parts = TrainingRows(index, outcomes, pool=False), []
    for found in rule.find(voters, queries):
        votes = rule.votes(voters, found)
        asked = votes.positions.repeat(np.diff(votes.offsets))
        parts.append(
            (asked, votes.voters, votes.distances, votes.weights if weigh is None else weigh(outcomes, votes))
        )
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = columns[0].argsort(kind="stable")
    return ListedVotes(*(column[order] for column in columns))


def feature_shares(
    index: Index, names: list[Any] | None, matrix: Any, votes: ListedVotes
) -> dict[Any, np.ndarray]:
    """Each feature's share of each distance. `matrix` holds the queries, or is None for the stored rows."""
    if index.metric.traits.precomputed or issparse(matrix) or issparse(index.rows([0])):
        return {}
    names = names or [f"x{j}" for j in range(index.n_features)]
    shares = np.empty((len(votes.rows), len(names)))
    size = max(1, VALUES_PER_BATCH // len(names))
    for start in range(0, len(shares), size):
        span = slice(start, start + size)
        asked = index.rows(votes.queries[span]) if matrix is None else matrix[votes.queries[span]]
        shares[span] = fitted_metric(index).shares(asked, index.rows(votes.rows[span]))
    return dict(zip(names, shares.T, strict=True))


def explanation(
    votes: ListedVotes,
    outcomes: list[np.ndarray],
    shares: dict[Any, np.ndarray],
    *,
    query_labels: np.ndarray | None,
    neighbor_labels: np.ndarray | None,
    backend: str | None,
    top: int | None = None,
    averages: bool = False,
) -> Frame | np.recarray:
    """The result of `explain`: a frame of the library `backend`, or a record array.

    With `top`, each query's other lines become one, which has their mean outcome if `averages`.
    """
    queries, rows, distances, weights = votes
    totals = np.bincount(queries, weights)[queries]
    columns = {
        "query": queries if query_labels is None else query_labels[queries],
        "rank": np.arange(len(queries)) - queries.searchsorted(queries) + 1,
        "neighbor": rows if neighbor_labels is None else neighbor_labels[rows],
        "distance": distances,
        **{"outcome" if len(outcomes) == 1 else f"outcome_{j}": y for j, y in enumerate(outcomes)},
        "weight": weights / np.where(totals > 0, totals, 1),
        **{f"share_{name}": share for name, share in shares.items()},
    }
    if top is not None:
        columns = _with_one_line_for_the_rest(columns, queries, top, averages)
    if backend is None:
        return np.rec.fromarrays(list(columns.values()), [(name, c.dtype) for name, c in columns.items()])
    # polars would keep an array of Python objects as objects, even if they are all text.
    plain = {name: column.tolist() if column.dtype == object else column for name, column in columns.items()}
    library = nw.Implementation(backend).to_native_namespace()
    return nw.from_dict(plain, backend=library).to_native()


def _with_one_line_for_the_rest(
    columns: dict[str, np.ndarray], queries: np.ndarray, top: int, averages: bool
) -> dict[str, np.ndarray]:
    if not is_count(top):
        raise ValueError(f"top must be an integer of 1 or more, or None, got {top!r}.")
    weights = columns["weight"]
    by_weight = np.lexsort((-abs(weights), queries)).argsort() - queries.searchsorted(queries)
    kept = by_weight < top
    owners, firsts, of_line = np.unique(queries[~kept], return_index=True, return_inverse=True)
    totals = np.bincount(of_line, weights[~kept])

    def rest(name: str, column: np.ndarray) -> np.ndarray:
        if name == "query":
            return column[~kept][firsts]
        if name == "weight":
            return totals
        if averages and name.startswith("outcome"):
            return np.bincount(of_line, (weights * column)[~kept]) / np.where(totals != 0, totals, 1)
        return np.full(len(owners), np.nan if column.dtype.kind == "f" else None)

    order = np.append(queries[kept], owners).argsort(kind="stable")
    return {name: np.append(column[kept], rest(name, column))[order] for name, column in columns.items()}
