"""How a sampler finds neighbours: by its own parameters, or by an estimator that it is given."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from nearkin._search.index import Index, Neighbors
from nearkin._tables.encoding import Encoder

# The parameters that an estimator may set in the sampler's place, with their defaults.
SHARED = {"scale": "auto", "categorical": None, "feature_weights": None, "recall": None}


class ForeignIndex:
    """Another library's finder behind `Index.search`. It needs only `fit` and `kneighbors`."""

    def __init__(self, finder: Any, rows: Any) -> None:
        self.finder = clone(finder, safe=False)
        self.finder.fit(rows)
        self.rows = rows

    def search(self, Q: Any, k: int, *, ids: np.ndarray | None = None) -> Neighbors:
        if Q is not None:
            return Neighbors(*map(np.asarray, self.finder.kneighbors(Q, n_neighbors=k)))
        ids = np.arange(self.rows.shape[0]) if ids is None else ids
        distances, indices = self.search(self.rows[ids], k + 1)
        # Among copies, a row need not be its own first neighbour, or be found at all.
        others = np.argsort(indices == ids[:, None], axis=1, kind="stable")[:, :k]
        return Neighbors(*(np.take_along_axis(each, others, axis=1) for each in (distances, indices)))


class Finder(NamedTuple):
    """How many neighbours count, and the arguments of `Index` and of `fit_encoder` that define them."""

    k: int
    index_options: dict[str, Any]
    table_options: dict[str, Any]
    foreign: Any = None  # an estimator that searches in place of `Index`

    @property
    def metric(self) -> Any:
        return self.index_options["metric"]

    def index(self, encoder: Encoder, rows: Any) -> Index | ForeignIndex:
        """An index of scaled rows."""
        if self.foreign is not None:
            return ForeignIndex(self.foreign, rows)
        return Index(rows, **self.index_options, **encoder.index_options())


def read_finder(sampler: Any, name: str, value: Any, itself: int) -> Finder:
    """From the parameter `name`: a number, or an estimator whose count may include the row `itself`."""
    table_options = {key: getattr(sampler, key, default) for key, default in SHARED.items()}
    index_options = {"metric": sampler.metric, "n_jobs": sampler.n_jobs}
    foreign = None
    if hasattr(value, "kneighbors"):
        # Only these libraries' parameters are known to say all about how they search.
        if type(value).__module__.partition(".")[0] in ("nearkin", "sklearn"):
            index_options |= {key: getattr(value, key) for key in ("metric", "p", "metric_params")}
            given = {key: getattr(value, key, default) for key, default in SHARED.items()}
            table_options |= {key: each for key, each in given.items() if not _is_default(each, SHARED[key])}
        else:
            foreign = value
        if not isinstance(getattr(value, "n_neighbors", None), Integral):
            raise TypeError(f"The estimator given as {name} needs a whole number as its n_neighbors.")
        value = value.n_neighbors - itself
    check_scalar(value, name, Integral, min_val=1)
    index_options["recall"] = table_options.pop("recall")
    return Finder(value, index_options, table_options, foreign)


def _is_default(value: Any, default: str | None) -> bool:
    return type(value) is type(default) and value == default
