"""The kd-tree, for few columns."""

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods.method import Compiled, Request
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Rows


class Tree(Compiled):
    shortest_chunk = 512

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        super().__init__(metric, X)
        count, columns = X.values.shape
        leaf = 32 if columns < 5 else 64
        self.seconds = 1e-7 * 1.5 ** min(columns, 16)
        self.longest_chunk = min(max(4096, count // 4), 1 << 17)  # a chunk is sorted to sweep the tree
        tree = self.engine = simd.kernels.Tree(metric.compiled, X.values, X.extent, leaf)
        threads = threads if count > 12_000 else 1
        in_chunks(tree.load, count, max(1 << 17, min(1 << 22, -(-count // threads))), threads)

        def halve(start: int, end: int, slot: int, slots: int) -> list[tuple[int, int, int, int]]:
            middle = tree.partition.split(start, end) if slots > 1 and end - start > leaf else end
            if middle == end:
                return [(start, end, slot, slots)]
            left = simd.kernels.share_of_slots(slots, middle - start, end - start)
            return [(start, middle, slot, left), (middle, end, slot + left, slots - left)]

        # The root's first cuts are made here, so that threads can take a part each.
        parts = [(0, count, 0, tree.slots)]
        for _ in range((threads - 1).bit_length() + (threads > 1 and count > 100_000)):
            halves = in_chunks(lambda i, _: halve(*parts[i]), len(parts), 1, threads)  # noqa: B023
            parts = [part for pair in halves for part in pair]
        parts.sort(key=lambda part: part[0] - part[1])
        in_chunks(lambda i, _: tree.grow(*parts[i]), len(parts), 1, threads)
        tree.seal()

    def effort(self, request: Request) -> float:
        """How many rows a query has to compiled, on average."""
        batch, count = self._batch(request), len(request.Q.values)
        self.engine.search(batch, 0, count)
        return batch.visited / count
