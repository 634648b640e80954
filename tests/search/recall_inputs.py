"""Rows and queries that approximate search finds hard, and how its answers are scored."""

import numpy as np

rng = np.random.default_rng
BATCH_TOLERANCE, SINGLE_TOLERANCE = 0.02, 0.05


def low_rank(rows, rank, columns):
    values = rng(0).normal(size=(rows, rank)) @ rng(1).normal(size=(rank, columns))
    return (values + 0.3 * rng(2).normal(size=values.shape)).astype(np.float32)


X, Q = np.split(low_rank(31_000, 7, 50), [30_000])
LABELS = rng(0).integers(0, 150, 40_000)
CLUSTERS = (rng(1).normal(size=(150, 48))[LABELS] + 0.7 * rng(2).normal(size=(40_000, 48))).astype(np.float32)


def share_found(found, exact):
    """By distance, so that any row of a tie will do."""
    return (found <= exact[:, -1:]).mean()


def one_at_a_time(index, queries, k, allow=None):
    return np.vstack([index.search(query[None], k, allow).distances for query in queries])


def views(distinct, copies, noise):
    rows, queries = np.split(rng(0).normal(size=(distinct + 500, 24)), [distinct])
    return np.tile(rows, (copies, 1)) + noise * rng(1).normal(size=(distinct * copies, 24)), queries, None


def block_near_zero(scale):
    rows = np.r_[scale * X, X[::-1] + 0.5]
    return rows, Q[:500], None


def outliers():
    rows = X.copy()
    rows[::500] *= 10.0 ** rng(0).integers(1, 25, (60, 1))
    return rows, Q[:500], None


def between_a_tight_block_and_the_rest():
    """The block's many lists have the nearest centres, but the nearest rows are often in wider lists."""
    rows = rng(0).normal(size=(60_500, 12)) @ rng(1).normal(size=(12, 64))
    rows[:35_000] *= 1e-3
    return rows[:60_000], rows[60_000:] * (rng(2).random((500, 64)) < 0.5), None


def a_second_source():
    """The queries are like a fifteenth of the rows, which lie in directions of their own."""
    topics = rng(0).normal(size=(100, 400))[LABELS[:28_000] % 100] + 0.19 * low_rank(28_000, 10, 400)
    second = 0.1 * rng(3).normal(size=(2500, 24)) @ rng(4).normal(size=(24, 400))
    return np.r_[topics, second[500:]].astype(np.float32), second[:500], None


def means_of_rows_of_many_lengths():
    """They lie near the origin, where the shortest rows are at the edges of many lists."""
    rows = (CLUSTERS + 0.5 * rng(9).normal(size=CLUSTERS.shape)) * rng(4).lognormal(0, 0.2, (40_000, 1))
    return rows, rows[rng(3).integers(0, len(rows), (500, 12))].mean(axis=1), None


AWKWARD = {
    "means of many rows": means_of_rows_of_many_lengths,
    "a second source": a_second_source,
    "beside a tight block": between_a_tight_block_and_the_rest,
    "every row twice": lambda: (np.r_[X, X], Q[:500], None),
    "12 views": lambda: views(3000, 12, 0.02),
    "100 views": lambda: views(400, 100, 0.05),
    "a block of zeros": lambda: block_near_zero(0),
    "a block near zero": lambda: block_near_zero(1e-3),
    "outliers": outliers,
    "between clusters": lambda: (CLUSTERS, CLUSTERS[rng(3).integers(0, 40_000, (500, 8))].mean(1), None),
    "another distribution": lambda: (CLUSTERS, rng(3).normal(size=(500, 48)), None),
    "off the rows' subspace": lambda: (X, 3 * rng(3).normal(size=(500, 50)), None),
    "own clusters not allowed": lambda: (CLUSTERS, CLUSTERS[LABELS < 30][:500], LABELS >= 30),
}
