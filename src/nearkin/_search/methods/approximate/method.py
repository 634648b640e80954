"""Which structure approximate search builds, and when it leaves a request to exact search."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._runtime.lazy import lazy, once
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate import costs
from nearkin._search.methods.approximate.calibration import Calibration, Setting
from nearkin._search.methods.approximate.effort import can_check
from nearkin._search.methods.approximate.graph import MOST_ROWS, Graph
from nearkin._search.methods.approximate.lists import Lists, read_lists
from nearkin._search.methods.approximate.sketches import Arrays, checked
from nearkin._search.methods.approximate.structure import Structure, Task
from nearkin._search.methods.method import Method, Request
from nearkin._search.metrics.metric import Metric

TYPICAL_K = 10  # at which the lists and the graph are compared


class Exact(Protocol):
    """Exact search of the same rows."""

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request's mask allows."""

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]: ...


def suits(metric: Metric, algorithm: str, recall: float | None, X: Rows) -> bool:
    """Whether these rows get approximate search. Neither their values nor where they are stored counts."""
    if recall is None or recall == 1 or algorithm == "kd_tree" or X.sparse or metric.compiled is None:
        return False
    count, columns = X.values.shape
    return (
        metric.has_means
        and not metric.traits.skips_missing
        and metric.quantises(X)
        and count >= tuning.APPROXIMATE_FROM_ROWS
        and columns >= tuning.APPROXIMATE_FROM_COLUMNS
        and count * columns >= tuning.APPROXIMATE_FROM_VALUES
    )


class Approximate(Method):
    """Finds `target` of the k nearest rows, on average. Nothing is built until it is needed.

    `learnt` is what an earlier one of the same rows had learnt, if anything.
    """

    def __init__(
        self, metric: Metric, X: Rows, target: float, exact: Callable[[], Exact], learnt: Arrays | None = None
    ) -> None:
        assert metric.compiled is not None  # see `suits`
        self._count = len(X.values)
        self._exact = _Exactly(exact, self._count)
        self._task = Task(metric.compiled, X, target, self._exact)
        self._has_placeholder = "missing_values" in metric.params  # which only a full check replaces
        self._mask_sample = np.random.default_rng(3).integers(self._count, size=tuning.FEW_ROWS)
        self._built: dict[str, Any] = {}  # the difficulty, the lists, and the graph or else None
        self._saved_lists: Arrays = {}
        if learnt:
            self._restore(learnt)

    def _restore(self, learnt: Arrays) -> None:
        if "difficulty" in learnt:
            difficulty = checked(learnt, "difficulty", np.float64, (2,), 0, 1)
            self._built["difficulty"] = costs.Difficulty(*difficulty.tolist())
        if "edges" in learnt:
            self._built["graph"] = Graph.read(self._task, learnt)
        elif set(learnt) != {"difficulty"}:
            read_lists(learnt, self._task)  # so that a fault shows now
            self._saved_lists = {name: np.array(array) for name, array in learnt.items()}
            if Calibration(learnt).arrays():  # they were prepared, so the graph has had its chance
                self._built["graph"] = None

    @property
    def exact(self) -> Exact:
        return self._exact.block

    @property
    def has_graph(self) -> bool:
        return self._built.get("graph") is not None

    def learnt(self, threads: int) -> dict[str, NDArray[Any]]:
        """What spares another `Approximate` of the same rows most of its build."""
        arrays = {"difficulty": np.array(self._difficulty(threads))}
        if self._saved_lists and not {"lists", "graph"} & set(self._built):
            return {**self._saved_lists, **arrays}
        structure = self._structure(1, threads)
        return arrays if structure is None else structure.arrays() | arrays

    def prepare(self, threads: int) -> None:
        if (graph := self._graph(threads)) is not None:
            graph.checks = False  # the exact search of a sample would take about as long as the walks
        elif (lists := self._structure(1, threads)) is not None:
            lists.prepare(threads)

    def recall(self, k: int, threads: int) -> float:
        chosen = self._chosen(k, 1, threads)
        return 1.0 if chosen is None else chosen[1].recall

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self.exact.within(request)

    def nearest_one(self, Q: object, k: object, allowed: Mask | None = None) -> tuple[Floats, Ids] | None:
        """`nearest` for one plain query, in one compiled call. None for any other Q or k, valid or not."""
        structure: Structure | None = self._built.get("graph") or self._built.get("lists")
        if (
            structure is None
            or type(k) is not int
            or self._has_placeholder
            or not self._allows_enough(allowed)
        ):
            return None
        return structure.nearest_one(Q, k, allowed)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        k, size, threads = request.k, request.size, request.threads
        # Under other norms the estimates do not show that a query is missing neighbours. Only a check does.
        if not (self._task.is_euclidean or can_check(size)) or not self._allows_enough(request.allowed):
            return self._exact(request)
        chosen = self._chosen(k, size, threads)
        if chosen is not None and "graph" not in self._built:
            saved = size * (chosen[1].cost - tuning.WALK_SECONDS)
            if saved > self._count * 2 * tuning.WALK_SECONDS and self._graph(threads):
                chosen = self._chosen(k, size, threads)
        return self._exact(request) if chosen is None else chosen[0].nearest(request)

    def _allows_enough(self, allowed: Mask | None) -> bool:
        """By a sample, since counting a whole mask can take longer than one query."""
        least = 2 * tuning.SMALL_SHARE * tuning.FEW_ROWS
        return allowed is None or bool(np.count_nonzero(allowed[self._mask_sample]) >= least)

    def _chosen(self, k: int, queries: int, threads: int) -> tuple[Structure, Setting] | None:
        """None where exact search is as fast, for batches of this size."""
        if k * tuning.APPROXIMATE_ROWS_PER_NEIGHBOUR > self._count:
            return None
        structure = self._structure(queries, threads)
        if structure is None or (setting := structure.setting(k, threads)) is None:
            return None
        return (structure, setting) if setting.cost <= costs.exact_cost(self._task.X, queries) else None

    def _structure(self, queries: int, threads: int) -> Structure | None:
        """The graph if there is one, or else the lists if they promise to beat exact search."""
        if (graph := self._built.get("graph")) is not None:
            return cast(Graph, graph)
        X, difficulty = self._task.X, self._difficulty(threads)
        most_cost = tuning.PROMISING_SHARE * costs.exact_cost(X, queries)
        if difficulty.is_noise or difficulty.cost(X, self._task.target) > most_cost:
            return None
        return self._lists(threads)

    def _difficulty(self, threads: int) -> costs.Difficulty:
        def estimate() -> costs.Difficulty:
            count, k, X = tuning.TRIAL_QUERIES, tuning.TRIAL_K, self._task.X
            drawn = np.random.default_rng(4).choice(self._count, count + isqrt(self._count), replace=False)
            own, centres = drawn[:count], drawn[count:]
            _, neighbours = self._exact(Request(X.take(own), k, threads, own=own))
            return costs.difficulty(self._task.compiled, X, own, neighbours, centres)

        return cast(costs.Difficulty, once(self._built, "difficulty", estimate))

    def _lists(self, threads: int) -> Lists:
        return cast(Lists, once(self._built, "lists", partial(Lists, self._task, self._saved_lists, threads)))

    def _graph(self, threads: int) -> Graph | None:
        """Once there is one, it takes the place of the lists."""
        graph = once(self._built, "graph", partial(self._graph_if_faster, threads))
        if graph is not None:
            self._built.pop("lists", None)
        return cast(Graph | None, graph)

    def _graph_if_faster(self, threads: int) -> Graph | None:
        is_large = tuning.GRAPH_FROM_ROWS <= self._count <= MOST_ROWS
        if not is_large or not self._task.is_euclidean or self._difficulty(threads).is_noise:
            return None
        lists = self._lists(threads)
        setting = lists.setting(TYPICAL_K, threads)
        cost = (
            costs.exact_cost(self._task.X, 1) if setting is None else setting.cost * tuning.LONE_QUERY_FACTOR
        )
        if cost < tuning.WALK_SECONDS:
            return None
        graph = Graph.built(lists, threads)
        if (setting := graph.setting(TYPICAL_K, threads)) is None or setting.cost > cost:
            return None
        graph.prepare(threads)
        return graph


class _Exactly:
    """Searches exactly. Structures hold this and not their `Approximate`, so no cycle keeps rows alive."""

    def __init__(self, build: Callable[[], Exact], count: int) -> None:
        self._build, self._count = build, count

    @lazy
    def block(self) -> Exact:
        return self._build()

    def __call__(self, request: Request) -> tuple[Floats, Ids]:
        eligible = self._count if request.allowed is None else int(np.count_nonzero(request.allowed))
        return self.block.nearest(request, eligible)
