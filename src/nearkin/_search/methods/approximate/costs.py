"""What a query costs, in the seconds of `estimates`, and a forecast of that before any build."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin._input import Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate.effort import log_miss
from nearkin._search.methods.approximate.sketches import origin_of
from nearkin._search.methods.estimates import screening_seconds, verifying_seconds
from nearkin._search.methods.learning import squares_of

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric


def exact_cost(X: Rows, queries: int = tuning.QUERIES_PER_CALL) -> float:
    """Of each query in a call for so many, or by default among many. Heads or boxes spare about half."""
    return screening_seconds(*X.values.shape) / 2 * max(1, tuning.QUERIES_PER_CALL / queries)


def _query_cost(X: Rows, verified: float) -> float:
    return float(tuning.SKETCH_SECONDS + verifying_seconds(verified, X.values.shape[1]))


def lists_cost(X: Rows, width: int, estimated: float, verified: float) -> float:
    """Of a query that estimates and verifies so many rows, whose sketches have this width."""
    return float(screening_seconds(estimated, width) + _query_cost(X, verified))


def graph_cost(X: Rows, node_bytes: int, met: float, verified: float) -> float:
    """Likewise. Most of a walk is waiting for memory: for a row's node, and about a line more."""
    return float(
        met * (node_bytes + simd.kernels.NODE_LINE) * tuning.READING_SECONDS + _query_cost(X, verified)
    )


class Difficulty(NamedTuple):
    """How well lists would suit some rows, as shown by random rows that stand in for the centres."""

    rank: float  # the share of the centres that a row finds nearer than its neighbour's: a half by chance
    tied: float  # the share of the rows that are too near a row for their codes to rank them

    @property
    def is_noise(self) -> bool:
        """Whether even a single query would have to probe most lists."""
        return self.rank > tuning.NOISE_RANK

    def cost(self, X: Rows, target: float) -> float:
        count, columns = X.values.shape
        share = min(1, tuning.PROBED_PER_RANK * self.rank * log_miss(target) * log_miss(target))
        return lists_cost(X, min(columns, tuning.SKETCH_WHOLE_UP_TO), share * count, self.tied * count)


def difficulty(compiled: "CompiledMetric", X: Rows, rows: Ids, neighbours: Ids, centres: Ids) -> Difficulty:
    """From some rows, their true neighbours and some other rows.

    Centres are ranked by angle, since by distance the few that lie nearest the origin would get most rows.
    """
    drawn = np.concatenate([rows, neighbours.ravel(), centres])
    codes, extents = simd.kernels.rounded_rows(compiled, X.values[drawn], origin_of(compiled, X))
    first_centre = len(drawn) - len(centres)
    codes[first_centre:] //= 2  # as `byte_products` needs
    lengths = np.sqrt(squares_of(codes).clip(1))
    products = simd.kernels.byte_products(codes[:first_centre], codes[first_centre:])
    cosines = products / lengths[first_centre:] / lengths[:first_centre, None]
    own = cosines[: len(rows)]
    labels = cosines[len(rows) :].argmax(axis=1).reshape(neighbours.shape)
    nearer = own[:, None] > np.take_along_axis(own, labels, axis=1)[:, :, None]

    extents, centre_extents = extents[: len(rows), None], extents[first_centre:]
    alike = np.abs(extents - centre_extents) < tuning.TIED_WITHIN * extents
    tied = alike & (own > 1 - tuning.TIED_WITHIN * tuning.TIED_WITHIN / 2)
    return Difficulty(float(nearer.mean()), float(tied.mean()))
