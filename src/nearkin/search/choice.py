"""Chooses how to search a block of rows."""

from nearkin.search import sparse
from nearkin.search.blocks import Blocks
from nearkin.search.method import Method
from nearkin.search.metrics import Metric
from nearkin.search.rows import Rows
from nearkin.search.scan import Scan
from nearkin.search.threads import thread_count
from nearkin.search.tree import Tree

ALGORITHMS = ("auto", "brute", "kd_tree")


def build(metric: Metric, algorithm: str, recall: float | None, n_jobs: int | None, X: Rows) -> Method:
    threads = thread_count(n_jobs)
    if metric.name == "precomputed":
        return sparse.Precomputed(metric, X)
    if X.sparse:
        return sparse.build(metric, X, threads)
    if metric.measure is None:
        return Blocks(metric, X)
    if algorithm == "brute" or X.gaps:  # a box cannot bound a row with gaps
        return Scan(metric, X, threads)
    if algorithm == "kd_tree" or metric.measure.placed <= 8:
        return Tree(metric, X, threads)
    return Scan(metric, X, threads)
