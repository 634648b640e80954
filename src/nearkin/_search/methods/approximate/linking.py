"""A graph's edges: each row's nearest in each of several leaves, and the reverse of those, pruned.

The idea is PiPNN's. Leaves have a bounded size, so the work is linear in the rows.
"""

import numpy as np

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.learning import Codes, Labels, Singles, k_means, squares_of


class Linker:
    """Of sketches whose codes are padded to whole cache lines. Rows are named by their int32 numbers."""

    def __init__(self, codes: Codes, steps: Singles, biases: Singles) -> None:
        self._codes, self._steps = codes, steps
        self.points = simd.kernels.SketchedRows(codes, steps, biases)

    def link(self, edges: Labels, threads: int) -> None:
        """Write every row's edges."""
        rows = np.arange(len(edges), dtype=np.int32)
        count = min(len(rows) * tuning.LEAVES_PER_ROW // tuning.LEAF_ROWS, tuning.MOST_LISTS)
        leaves = self._nearest_centres(
            rows, self._centres(rows, count, threads), tuning.LEAVES_PER_ROW, threads
        )
        candidates = self._candidates(leaves, threads)
        reverse = simd.kernels.reversed_edges(candidates)
        order = np.concatenate(_by_label(leaves[:, 0]))  # rows of one leaf share their candidates

        def prune(start: int, end: int) -> None:
            self.points.prune(order[start:end], candidates, *reverse, tuning.PRUNING_FACTOR, edges)

        in_chunks(prune, len(rows), tuning.MOST_QUERIES, threads)

    def _centres(self, rows: Labels, count: int, threads: int) -> Singles:
        size = min(len(rows), count * tuning.ROWS_PER_CENTRE)
        sample = np.random.default_rng(0).choice(rows, size, replace=False)
        codes, steps = self._codes[sample], self._steps[sample]

        def assign(centres: Singles, start: int) -> Labels:
            return self._nearest_centres(sample[start:], centres, 1, threads).ravel()

        return k_means(codes, steps, codes[:count] * steps[:count, None], assign)

    def _nearest_centres(self, rows: Labels, centres: Singles, k: int, threads: int) -> Labels:
        codes = simd.kernels.small_codes(centres)
        steps = np.abs(centres).max(axis=1) / np.float32(simd.kernels.SMALL_CODE)
        points = simd.kernels.SketchedRows(codes, steps, squares_of(codes).astype(np.float32) * steps * steps)
        numbers = np.arange(len(centres), dtype=np.int32)

        def search(start: int, end: int) -> Labels:
            return points.nearest(numbers, self.points, rows[start:end], k)

        return np.concatenate(in_chunks(search, len(rows), tuning.MOST_QUERIES, threads))

    def _candidates(self, leaves: Labels, threads: int) -> Labels:
        """Each row's nearest in each of its `leaves`."""
        count, overlap = leaves.shape
        found = np.empty((count * overlap, tuning.EDGES_PER_LEAF), np.int32)
        by_leaf = _by_label(leaves.ravel())
        firsts = np.cumsum([0, *map(len, by_leaf[:-1])]) // overlap  # so that progress is counted in rows

        def search(start: int, end: int) -> None:
            for places in by_leaf[firsts.searchsorted(start) : firsts.searchsorted(end)]:
                rows = places // overlap
                found[places] = self._nearest(rows, rows)

        in_chunks(search, count, tuning.LEAF_ROWS, threads)
        return found.reshape(count, -1)

    def _nearest(self, members: Labels, rows: Labels) -> Labels:
        """The ascending members that are nearest to each of some of them.

        Too many are split, and each joins two parts.
        """
        if len(members) <= 2 * tuning.LEAF_ROWS:
            return self.points.nearest(members, self.points, rows, tuning.EDGES_PER_LEAF)
        centres = self._centres(members, 4 * len(members) // tuning.LEAF_ROWS, 1)
        parts = self._nearest_centres(members, centres, 2, 1)
        nearest = parts[members.searchsorted(rows), 0]
        found = np.empty((len(rows), tuning.EDGES_PER_LEAF), np.int32)
        for places in _by_label(nearest):
            part = nearest[places[0]]
            near = members[(parts[:, 0] == part) | (parts[:, 1] == part)]
            if len(near) > len(members) * (1 - tuning.SMALL_SHARE):  # the codes cannot tell them apart
                near = near[:: 1 + len(near) // tuning.LEAF_ROWS].copy()
            found[places] = self._nearest(near, rows[places])
        return found


def _by_label(labels: Labels) -> list[Labels]:
    """For each label that occurs, where it does."""
    order = (
        labels.astype(np.min_scalar_type(labels.max())).argsort(kind="stable").astype(np.int32)
    )  # by radix
    return [places for places in np.split(order, np.bincount(labels).cumsum()) if len(places)]
