"""The table of metrics: the one place that says what each metric takes and how it is computed.

An entry that the kernels could not search exactly is refused when it is made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from nearkin._runtime.lazy import lazy
from nearkin._search.metrics import learning, space
from nearkin._search.metrics.space import Params, Space
from nearkin._search.metrics.units import UNIT_POWERS


class Formula(NamedTuple):
    """One way in which the kernels compute a distance."""

    operations: str  # a name in `choose_operations`, in _core/distance/compiled.pxi
    adapt: Callable[[Space, Params], Space | None] | None = None  # changes the plain space and its margins
    powers: tuple[float, ...] | None = (2,)  # the values of p that it is exact for; None: any above 0
    skipping_powers: tuple[float, ...] = ()  # those for which it can leave missing values out
    fills_missing: bool = False  # it takes missing values without leaving them out
    takes_weights: bool = False
    takes_categories: bool = False
    takes_periods: bool = False
    takes_sparse: bool = False
    multiplies: bool = False  # a distance, or what it is learnt from, is a product of values and may overflow
    angular: bool = False  # rows that point the same way are at distance 0 only up to rounding


_BY_COLUMN: dict[str, Any] = {"takes_weights": True, "takes_categories": True}
_SUM: dict[str, Any] = {**_BY_COLUMN, "takes_sparse": True}
FORMULAS = {
    # The p-th root of a sum, the sum of squares itself, and the sum over the shares of its columns.
    "NORM": Formula("sum", space.norm_space, powers=None, skipping_powers=(1, 2), takes_periods=True, **_SUM),
    "SQUARE": Formula("sum", space.square_space, skipping_powers=(2,), multiplies=True, **_SUM),
    "MEAN": Formula("mean", space.mean_space, powers=(0, 1), skipping_powers=(1,), **_SUM),
    "EXPECTED": Formula("expected", space.expected_space, fills_missing=True, multiplies=True, **_BY_COLUMN),
    "PRODUCT": Formula("sum", space.product_space, takes_sparse=True, multiplies=True),
    "COSINE": Formula("cosine", space.angle_space, takes_weights=True, takes_sparse=True, angular=True),
    "CORRELATION": Formula("correlation", space.angle_space, takes_weights=True, angular=True),
    "MAHALANOBIS": Formula("mahalanobis", space.mahalanobis_space),
    "HAVERSINE": Formula("haversine", space.haversine_space),
}


@dataclass(frozen=True)
class Traits:
    """An entry of the table. Without a formula, distances are given, or come from SciPy or a function."""

    formula: str | None = None  # a key of FORMULAS
    p: float | None = 2  # None: the user's; 0: count the columns that differ
    parameters: tuple[str, ...] = ("w",)  # the keys that metric_params may have
    learn: learning.Learner | None = None  # fills in the parameters that are not given
    missing: bool = False  # NaN is a missing value
    sparse: bool = False  # rows may be sparse
    boolean: bool = False  # a value counts only as 0 or not 0
    unscaled: bool = False  # columns are never scaled: it scales them itself, or scaling would ruin them
    own_units: bool = False  # columns are scaled only if the user asks
    precomputed: bool = False  # the rows and queries are distances
    function: bool = False  # the user's own function or object

    def __post_init__(self) -> None:
        if (reason := self._why_inexact()) is not None:
            raise ValueError(f"{self} cannot be searched exactly: {reason}.")

    def _why_inexact(self) -> str | None:
        if self.formula is None:
            return "only a formula can take missing values" if self.missing else None
        if self.formula not in FORMULAS:
            return f"the formulas are {', '.join(FORMULAS)}"
        formula = FORMULAS[self.formula]
        if not (self.p is None or self.p > 0 if formula.powers is None else self.p in formula.powers):
            return "its formula does not take this p"
        if self.missing and not (formula.fills_missing or self.p in formula.skipping_powers):
            return "its formula does not take missing values with this p"
        if self.sparse and (self.missing or self.learns or not formula.takes_sparse):
            return "sparse rows do not take this formula, missing values or learnt parameters"
        if "boxsize" in self.parameters and (self.missing or not formula.takes_periods):
            return "only a norm of complete rows wraps round"
        if "w" in self.parameters and not formula.takes_weights:
            return "its formula does not take weights"
        return "the formulas read numbers, and not truth values" if self.boolean else None

    @property
    def tree(self) -> bool:
        """Whether a kd-tree can search it."""
        return self.formula is not None

    @property
    def learns(self) -> bool:
        return self.learn is not None

    @property
    def negative(self) -> bool:
        """Whether a distance may be below 0."""
        return self.formula == "PRODUCT"

    @lazy  # every vote asks
    def angular(self) -> bool:
        return self.formula is not None and FORMULAS[self.formula].angular

    @property
    def skips_missing(self) -> bool:
        """Whether missing values are left out, so that a nearly empty row may be near every other."""
        return self.formula is not None and self.missing and not FORMULAS[self.formula].fills_missing

    @property
    def finite(self) -> bool:
        """Whether no distance is infinite."""
        return self.formula is not None and not self.skips_missing

    @property
    def has_means(self) -> bool:
        """Whether the mean of some rows can stand for them."""
        return self.formula is not None and self.p != 0 and not self.missing

    @lazy  # every search asks
    def multiplies(self) -> bool:
        """Whether values are multiplied together, and so must stay far from the ends of float64's range."""
        return self.formula is not None and FORMULAS[self.formula].multiplies

    @property
    def relative_weights(self) -> bool:
        """Whether multiplying all weights by one number changes no distance."""
        return self.angular or self.formula == "MEAN"

    @property
    def takes_weights(self) -> bool:
        """Whether it takes `feature_weights`."""
        return self.formula is not None and FORMULAS[self.formula].takes_weights

    @property
    def takes_categories(self) -> bool:
        return self.formula is not None and FORMULAS[self.formula].takes_categories


_WRAPS = ("w", "boxsize", "boxstart")
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
TABLE = {
    "euclidean": Traits("NORM", 2, _WRAPS, sparse=True),
    "sqeuclidean": Traits("SQUARE", sparse=True),
    "manhattan": Traits("NORM", 1, _WRAPS, sparse=True),
    "chebyshev": Traits("NORM", inf, _WRAPS, sparse=True),
    "minkowski": Traits("NORM", None, ("p", *_WRAPS), sparse=True),
    "seuclidean": Traits("NORM", 2, ("V",), learning.variances),
    "expected_euclidean": Traits("EXPECTED", 2, ("w", *learning.MOMENTS), learning.moments, missing=True),
    "nan_euclidean": Traits("NORM", 2, ("w", "missing_values", "squared", "copy"), missing=True),
    "gower": Traits("MEAN", 1, ("w", "ranges"), learning.ranges, missing=True, unscaled=True),
    "hamming": Traits("MEAN", 0, ("w", "packed"), sparse=True, unscaled=True),
    "inner_product": Traits("PRODUCT", parameters=(), sparse=True, own_units=True),
    "cosine": Traits("COSINE", sparse=True, own_units=True),
    "correlation": Traits("CORRELATION", own_units=True),
    "mahalanobis": Traits("MAHALANOBIS", 2, ("V", "VI", "root"), learning.precision),
    "haversine": Traits("HAVERSINE", parameters=("wrap",), unscaled=True),
    "precomputed": Traits(parameters=(), sparse=True, unscaled=True, precomputed=True),
    "braycurtis": Traits(),
    "signed_braycurtis": Traits(),
    "canberra": Traits(),
    **{
        name: Traits(parameters=("w", "packed"), sparse=True, boolean=True, unscaled=True)
        for name in _BOOLEAN
    },
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
FUNCTION = Traits(sparse=True, own_units=True, function=True)
_UNKNOWN = Traits()


def traits_of(metric: object) -> Traits:
    """The traits of a name, an alias, a function, a scikit-learn metric object or an index's `metric`.

    An unknown name has none to speak of, and is left for `Index` to refuse.
    """
    if isinstance(metric, str):
        return FUNCTION if metric == "pyfunc" else TABLE.get(ALIASES.get(metric, metric), _UNKNOWN)
    traits = getattr(metric, "traits", None)
    return traits if isinstance(traits, Traits) else FUNCTION


def names_with(trait: str) -> tuple[str, ...]:
    """The names of the metrics that have this trait, in the table's order."""
    return tuple(name for name, traits in TABLE.items() if getattr(traits, trait))


def keeps_units(metric: object, params: Params | None = None) -> bool:
    """Whether scaling the columns unasked would change what the user means by this metric."""
    traits = traits_of(metric)
    given = (params or {}).get
    return traits.unscaled or traits.own_units or any(given(key) is not None for key in UNIT_POWERS)
