"""Chooses how to search a block of rows."""

from functools import partial

import numpy as np

from nearkin._runtime.threads import thread_count
from nearkin._search.methods import sparse
from nearkin._search.methods.approximate import Lists
from nearkin._search.methods.method import Method, Request
from nearkin._search.methods.pairwise import Blocks
from nearkin._search.methods.precomputed import Precomputed
from nearkin._search.methods.scan import Scan
from nearkin._search.methods.tree import Tree
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Rows

ALGORITHMS = ("auto", "brute", "kd_tree")


def build(metric: Metric, algorithm: str, recall: float | None, n_jobs: int | None, X: Rows) -> Method:
    threads = thread_count(n_jobs)
    if metric.name == "precomputed":
        return Precomputed(metric, X)
    if X.sparse:
        return sparse.build(metric, X, threads)
    if metric.compiled is None:
        return Blocks(metric, X)
    if algorithm == "kd_tree":
        return Tree(metric, X, threads)
    if algorithm == "auto" and (tree := _tree_if_faster(metric, X, threads)) is not None:
        return tree
    has_means = metric.coded and not metric.mixed and not metric.entry.missing  # lists need centres
    large = len(X.values) >= 20_000 and X.values.size >= 500_000  # below this, exact search is as fast
    if recall is not None and recall < 1 and has_means and large:
        return Lists(metric, X, threads, recall, partial(build, metric, "brute", None, n_jobs))
    return Scan(metric, X, threads)


def _tree_if_faster(metric: Metric, X: Rows, threads: int) -> Tree | None:
    """Build the tree and count the rows that some queries must compiled. The columns alone cannot tell:
    rows on a surface, or in tight groups, suit a tree in any number of them.
    """
    count, columns, width = len(X.values), metric.compiled.transformed, metric.compiled.embedded
    coded = metric.coded and not X.missing
    if columns <= 4 or (columns < 16 and count <= 200):
        return Tree(metric, X, threads)
    if columns > (24 if coded else 64) or count <= 200:
        return None

    # Rough nanoseconds: for the tree to measure a row, and for the scan to answer a query.
    per_row = (0.3 + 0.09 * columns) * (1 if columns < 16 and not metric.entry.missing else 1.8)
    scan = (350 + 2.4 * count**0.5) * max(1, width / 16) ** 0.6 if coded else 0.5 * count * per_row
    scan *= 2.5 if metric.mixed else 1  # the codes tell categories apart poorly
    rng = np.random.default_rng(0)
    trials = Request(X.take(rng.integers(count, size=24)), 6, 1)
    if count > 6000:  # a tree of all rows would take more effort still, so this may save building it
        size = max(1024, count // 32)
        effort = Tree(metric, X.take(rng.integers(count, size=size)), 1).effort(trials)
        if 1.5 * effort * per_row > scan or effort > 0.9 * size:
            return None
    tree = Tree(metric, X, threads)
    return tree if tree.effort(trials) * per_row < scan else None
