"""A metric described to the kernels: its sum over columns, the space in which it is bounded, and the margins.

docs/exactness.md proves the bounds, and each margin names its section.
"""

from collections.abc import Mapping
from math import floor, frexp, inf
from typing import Any, NamedTuple

import numpy as np

from nearkin._input import LARGEST, Floats, Ids, Mask

Params = Mapping[str, Any]

# "Reach": a sum over d columns errs by at most d * 2**-53 of itself. This allows eight times that.
ROUNDING = 2.0**-50
# "Reach": roundings that are allowed for beyond one for each column, in a distance (the root of a sum near
# the ends of the range errs by several hundred) and in a transform.
DISTANCE_ROUNDINGS = 2048
TRANSFORM_ROUNDINGS = 8
# "Reach": terms that cancel leave an error of a few 2**-53 in a square, and so of its root in a length.
CANCELLATION = 1e-7
# "The one distance": the root of the least sum that is trusted, with room to spare.
LEAST_ROOT = 1e-139
# "The one distance": up to this weight, a power that underflows is too small to count in a trusted sum.
LARGEST_SAFE_WEIGHT = 1e20

LEAST_NORMAL = 2.0**-1022  # below this, a number has fewer digits

MOST_SLOTS = 8  # coordinates of an embedded category
_LARGEST_CHEAP_P = 64  # above this, the largest difference is as good a bound, and cheaper
_LARGEST_HOLDER_EXPONENT = 15  # above this, the factor between two norms might overflow, and bounds nothing


class Moments(NamedTuple):
    """What a missing value stands for under "expected_euclidean"."""

    means: Floats
    variances: Floats  # for a category, half the chance that two rows differ
    missing_place: Floats  # the embedded coordinates of a row with every value missing
    missing_costs: Floats  # for each column, the weighted variance about that place
    categories: Ids  # the positions of the categorical columns
    level_starts: Ids  # column j's levels are levels[level_starts[j] : level_starts[j + 1]], ascending
    levels: Floats
    frequencies: Floats

    def terms_against(self, values: Floats) -> Floats:
        """The unweighted term of a missing value against each of these, which may be missing too."""
        terms = np.square(values - self.means) + self.variances
        for column in self.categories:
            own = slice(self.level_starts[column], self.level_starts[column + 1])
            levels, frequencies = np.append(self.levels[own], inf), np.append(self.frequencies[own], 0)
            at = levels[:-1].searchsorted(values[..., column])
            terms[..., column] = 1 - np.where(levels[at] == values[..., column], frequencies[at], 0)
        return np.where(np.isnan(values), 2 * self.variances, terms)


class Space(NamedTuple):
    """All that `CompiledMetric` is told. The arrays have one value for each column."""

    operations: str  # a name in `choose_operations`, in _core/distance/compiled.pxi
    norm: str  # a member of `Norm`, in _core/distance/terms.pxi
    p: float
    columns: int
    categorical: Mask
    weighted: bool  # whether some column is a category, or has a weight or a share that is not 1
    weights: Floats  # what each term is multiplied by
    scales: Floats  # what each difference is multiplied by to the same effect
    shares: Floats  # what each column counts for in a mean
    skips_missing: bool
    periods: Floats | None  # infinity for a column that does not wrap round
    slots: Ids  # how many coordinates each column has once embedded

    transformed: int  # how many coordinates a transformed row has
    stretch: float  # from a distance to a length between transformed rows, with room for rounding
    squared: bool = False  # whether the distance goes as the square of that length
    relative_error: float = 0.0  # of a transformed row, for each unit of the raw row's largest value ...
    absolute_error: float = 0.0  # ... and besides

    # Where `norm` is "LP": the cheaper norm that bounds it, whose exponent is power / 2**roots.
    bound_norm: str = "LP"
    power: int = 0
    roots: int = 0
    rescales: bool = False  # whether every distance must divide its differences by the largest

    root: Floats | None = None  # for "mahalanobis"
    moments: Moments | None = None

    @property
    def gain(self) -> float:
        """The most that weighting or transforming multiplies a value by, and at least 1."""
        if self.root is not None:
            return max(1.0, np.abs(self.root).sum())
        return max(1.0, self.scales.max() * self.missing_gain) if self.weighted else 1.0

    @property
    def missing_gain(self) -> float:
        """The most that a distance is multiplied by, to make up for the columns that are left out."""
        if not (self.skips_missing and self.weighted):
            return 1.0
        return float(self.shares.sum() / self.shares[self.shares > 0].min()) ** (1 / self.p)

    @property
    def transform_rounding(self) -> float:
        """The relative error of a coordinate that is a sum over all the columns."""
        return (self.columns + TRANSFORM_ROUNDINGS) * ROUNDING


def weighted_sum(
    operations: str,
    p: float,
    weights: Floats,
    shares: Floats,
    categorical: Mask,
    weighted: bool,
    slots: Ids,
    skips_missing: bool,
    periods: Floats | None,
) -> Space:
    """The space of a plain sum of p-th powers, which a formula may then adapt."""
    columns = len(weights)
    space = Space(
        operations=operations,
        norm={0: "L0", 1: "L1", 2: "L2", inf: "LINF"}.get(p, "LP"),
        p=p,
        columns=columns,
        categorical=categorical,
        weighted=weighted,
        weights=weights,
        scales=weights ** (1 / p) if weighted and 0 < p < inf else weights,
        shares=shares,
        skips_missing=skips_missing,
        periods=periods,
        slots=slots,
        transformed=columns,
        stretch=1 + (columns + DISTANCE_ROUNDINGS) * ROUNDING / min(1, p or 1),  # a root of p < 1 magnifies
    )
    if (
        skips_missing and weighted
    ):  # "Reach": a term that underflows is rounded absolutely, and then magnified
        return space._replace(absolute_error=(columns * LEAST_NORMAL) ** (1 / p) * space.missing_gain)
    return space


def _cheap_power(p: float) -> tuple[int, int]:
    """An exponent within an eighth below p, as power / 2**roots: it takes only products and square roots."""
    roots = max(3, 4 - frexp(p)[1])
    power = floor(p * 2**roots)
    while roots and power % 2 == 0:
        power //= 2
        roots -= 1
    return power, roots


def norm_space(space: Space, params: Params) -> Space:
    """The sum is the norm itself only for p = 1 or infinity."""
    if space.norm != "LP":
        return space._replace(operations="euclidean") if space.norm == "L2" else space
    # A root of p < 1 would magnify the rounding of the largest term.
    rescales = space.p < 1 or bool(space.weights.max() > LARGEST_SAFE_WEIGHT)
    space = space._replace(operations="minkowski", rescales=rescales)
    if space.p > _LARGEST_CHEAP_P:
        return space._replace(bound_norm="LINF")
    power, roots = _cheap_power(space.p)
    exponent = 2**roots / power - 1 / space.p  # in Hölder's inequality
    stretch = space.stretch * space.columns**exponent if exponent < _LARGEST_HOLDER_EXPONENT else LARGEST
    return space._replace(power=power, roots=roots, stretch=stretch)


def square_space(space: Space, params: Params) -> Space:
    return space._replace(squared=True)


def mean_space(space: Space, params: Params) -> Space:
    return space._replace(stretch=space.stretch * space.shares.sum())


def product_space(space: Space, params: Params) -> Space:
    """A limit may be negative, so its margin is added and not multiplied."""
    return space._replace(
        norm="PRODUCT",
        stretch=1.0,
        relative_error=space.columns * space.transform_rounding,
    )


def angle_space(space: Space, params: Params) -> Space:
    """The distance is measured between the transformed rows themselves, so their rounding needs no margin."""
    return space._replace(squared=True, stretch=space.stretch * 2**0.5)


def haversine_space(space: Space, params: Params) -> Space:
    """A chord is no longer than its arc. Latitudes past a pole make the haversine's terms cancel."""
    return space._replace(
        transformed=3,
        relative_error=space.transform_rounding,
        absolute_error=CANCELLATION,
    )


def mahalanobis_space(space: Space, params: Params) -> Space | None:
    """None for an indefinite VI, which has no Euclidean form."""
    if "root" not in params:
        return None
    error = np.abs(params["root"]).sum() * space.transform_rounding
    return space._replace(root=params["root"], relative_error=error)


def expected_space(space: Space, params: Params) -> Space:
    """Rows are embedded with means for their missing values, and one more coordinate holds the variance."""
    means, variances = params["means"], params["variances"].copy()
    levels, frequencies = params["levels"], params["frequencies"]
    level_starts = np.concatenate([[0], params["level_counts"].cumsum()]).astype(np.int64)
    slot_starts = np.concatenate([[0], space.slots.cumsum()])
    place = np.repeat(means, space.slots)
    spreads = variances.copy()
    categories = np.flatnonzero(space.categorical).astype(np.int64)
    for column in categories:
        own = slice(level_starts[column], level_starts[column + 1])
        slots = space.slots[column]
        by_slot = np.bincount((np.abs(levels[own]) % slots).astype(np.intp), frequencies[own], slots)
        place[slot_starts[column] : slot_starts[column + 1]] = by_slot * 0.5**0.5
        spreads[column] = max(1 - np.square(by_slot).sum(), 0) / 2
        variances[column] = max(1 - np.square(frequencies[own]).sum(), 0) / 2
    place *= np.repeat(space.scales, space.slots)

    cancellation = CANCELLATION * np.sqrt(space.weights @ (params["level_counts"] + space.categorical))
    with np.errstate(over="ignore"):  # `Metric` then refuses the variances
        costs = space.weights * spreads
    return space._replace(
        transformed=len(place) + 1,
        stretch=1 + (len(place) + DISTANCE_ROUNDINGS) * ROUNDING,
        relative_error=space.scales.max() * space.transform_rounding,
        absolute_error=cancellation + LEAST_ROOT,
        moments=Moments(means, variances, place, costs, categories, level_starts, levels, frequencies),
    )
