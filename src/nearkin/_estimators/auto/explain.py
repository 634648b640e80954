"""The training rows behind an Auto estimator's predictions."""

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from nearkin._estimators.predict.explain import VALUES_PER_BATCH, ListedVotes
from nearkin._holdout.splits import Matrix
from nearkin._learning.model import Model
from nearkin._learning.novelty import Novelty


def points_of(model: Model, novelty: Novelty, queries: Matrix) -> np.ndarray:
    """In the learnt space.

    A query with unknown cells lies at the mean of the rows that its donors complete.
    """
    return novelty.answer(queries, lambda cases: cases.mean(model.place(cases.matrix).points))


def row_weights(model: Model, novelty: Novelty, queries: Matrix) -> csr_array:
    """The weight that each query gives to each of the model's rows."""
    positions, parts = [], []
    for rows, cases in novelty.cases(queries):
        by_donor = model.row_weights(cases.matrix, cases.later).tocoo()
        cells = by_donor.row // cases.donors, by_donor.col
        parts.append(csr_array((by_donor.data / cases.donors, cells), (len(rows), by_donor.shape[1])))
        positions.append(rows)
    return vstack(parts, "csr")[np.concatenate(positions).argsort()]


def listed_votes(
    model: Model, novelty: Novelty, training: np.ndarray | None, queries: Matrix
) -> tuple[ListedVotes, np.ndarray | None]:
    """The votes, by the rows' places in the model.

    For dense rows, also each column's share of each distance.
    """
    weights, points = row_weights(model, novelty, queries).tocoo(), points_of(model, novelty, queries)
    stored, beyond = model.learnt.index.rows(), novelty.distances_beyond(queries)
    has_shares = training is not None and not issparse(queries)
    count = (
        1
        + weights.nnz
        * max(len(model.column_shares) * has_shares, *model.learnt.space.axes.shape)
        // VALUES_PER_BATCH
    )
    distances, shares = [], []
    for asked, rows in zip(
        np.array_split(weights.row, count), np.array_split(weights.col, count), strict=True
    ):
        within = np.linalg.norm(np.subtract(points[asked], stored[rows], dtype=np.float64), axis=1)
        distances.append(whole := np.hypot(within, np.hypot.reduce(beyond[asked], axis=1, initial=0)))
        if training is not None and has_shares:
            units = np.where(whole > 0, whole, 1)[:, None]
            inside = model.distance_shares(queries[asked], training[model.rows[rows]])
            shares.append(inside * np.square(within[:, None] / units) + np.square(beyond[asked] / units))
    votes = ListedVotes(weights.row.astype(np.intp), weights.col, np.concatenate(distances), weights.data)
    order = np.lexsort((votes.rows, votes.distances, votes.queries))
    return ListedVotes._make(each[order] for each in votes), np.vstack(shares)[order] if shares else None
