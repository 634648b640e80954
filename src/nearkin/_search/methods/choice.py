"""Chooses how to search a block of rows."""

from functools import partial

from nearkin._input import Rows
from nearkin._runtime.threads import thread_count
from nearkin._search.methods import bits, missing, sparse
from nearkin._search.methods.method import Method
from nearkin._search.methods.pairwise import Pairwise
from nearkin._search.methods.precomputed import Precomputed
from nearkin._search.methods.scan import Scan
from nearkin._search.methods.tree import Tree
from nearkin._search.methods.trial import tree_if_faster
from nearkin._search.metrics.metric import Metric

ALGORITHMS = ("auto", "brute", "kd_tree")


def exact_method(metric: Metric, algorithm: str, n_jobs: int | None, X: Rows) -> Method:
    threads = thread_count(n_jobs)
    if metric.traits.precomputed:
        return Precomputed(metric, X)
    if X.sparse:
        return sparse.build(metric, X, threads)
    for_numbers = partial(_for_numbers, metric, algorithm, X, threads)
    if algorithm != "kd_tree" and (method := bits.build(metric, X, threads, for_numbers)) is not None:
        return method
    return for_numbers()


def _for_numbers(metric: Metric, algorithm: str, X: Rows, threads: int) -> Method:
    """The method for dense rows that are not searched as bits."""
    if metric.compiled is None:
        return Pairwise(metric, X)
    if algorithm == "kd_tree":
        return Tree(metric, X, threads)
    if algorithm == "auto" and (tree := tree_if_faster(metric, X, threads)) is not None:
        return tree
    if missing.suits(metric, X):
        return missing.MaskedScan(metric, X, threads, partial(Scan, metric, X, threads))
    return Scan(metric, X, threads)
