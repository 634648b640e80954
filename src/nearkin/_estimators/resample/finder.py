"""How a sampler finds neighbours: by its own parameters, or by an estimator that it is given."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from nearkin._core.votes.voting import Votes
from nearkin._search.index import Index
from nearkin._search.metrics.table import Traits, traits_of
from nearkin._search.metrics.units import in_scaled_units
from nearkin._search.searchable import Neighbors
from nearkin._tables.encoding import Encoder
from nearkin._votes.outcomes import LabelOutcomes
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import Combine, TrainingRows, Voters, as_one_pool, vote_of_all

# The parameters that an estimator may set in the sampler's place, with their defaults.
SHARED = {"scale": "auto", "categorical": None, "feature_weights": None, "recall": None}


class ForeignIndex:
    """Another library's finder behind `Index.search`. It needs only `fit` and `kneighbors`."""

    def __init__(self, finder: Any, rows: Any) -> None:
        self.finder = clone(finder, safe=False)
        self.finder.fit(rows)
        self.rows = rows

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def check(self, Q: Any) -> None:
        """The finder checks its own queries."""

    def search(self, Q: Any, k: int, allow: np.ndarray | None = None, *, ids: Any = None) -> Neighbors:
        if allow is not None:
            raise ValueError("A finder from another library cannot skip missing categories. Fill them first.")
        if Q is not None:
            distances, indices = self.finder.kneighbors(Q, n_neighbors=k)
            found = Neighbors(
                np.array(distances, np.float64, order="C"), np.array(indices, np.int64, order="C")
            )
            if not ((found.indices >= 0) & (found.indices < len(self))).all():
                raise ValueError(
                    f"{type(self.finder).__name__} found fewer than {k} neighbours for some row."
                )
            return found
        ids = np.arange(len(self)) if ids is None else ids
        distances, indices = self.search(self.rows[ids], k + 1)
        # Among copies, a row need not be its own first neighbour, or be found at all.
        others = np.argsort(indices == ids[:, None], axis=1, kind="stable")[:, :k]
        return Neighbors(np.take_along_axis(distances, others, 1), np.take_along_axis(indices, others, 1))


class ForeignRows(Voters[LabelOutcomes]):
    """The rows of a `ForeignIndex` as voters."""

    def __init__(self, index: ForeignIndex, outcomes: LabelOutcomes) -> None:
        self.index = index  # type: ignore[assignment]  # a rule that leaves ties alone never asks for a radius
        self.traits = Traits()
        self.outcomes = outcomes
        self.allow = outcomes.weights.allow

    def combined(self, combine: Combine[LabelOutcomes], votes: Votes) -> np.ndarray:
        return combine(self.outcomes, votes)

    def overall(self, combine: Combine[LabelOutcomes], positions: np.ndarray, ids: Any) -> np.ndarray:
        return vote_of_all(as_one_pool(self.outcomes, ids is not None), combine, positions, ids)


def voters_of(index: Index | ForeignIndex, outcomes: LabelOutcomes) -> Voters[LabelOutcomes]:
    return TrainingRows(index, outcomes) if isinstance(index, Index) else ForeignRows(index, outcomes)


@dataclass(frozen=True)
class Finder:
    """How many neighbours count, and the arguments of `Index` and of `fit_encoder` that define them."""

    k: int
    index_options: dict[str, Any]
    table_options: dict[str, Any]
    foreign: Any = None  # an estimator that searches in place of `Index`

    @property
    def metric(self) -> Any:
        return self.index_options["metric"]

    def index(self, rows: Any) -> Index | ForeignIndex:
        """An index of scaled rows."""
        return Index(rows, **self.index_options) if self.foreign is None else ForeignIndex(self.foreign, rows)

    def rule(self, include_ties: bool | str = "share") -> Nearest:
        """The vote of the k nearest. A foreign finder breaks ties itself."""
        return Nearest(self.k, include_ties=include_ties if self.foreign is None else False)

    def for_table(self, encoder: Encoder, rows: Any) -> "Finder":
        """This finder, told of the columns. Metrics such as Gower learn once, from all the scaled `rows`."""
        options = self.index_options | encoder.index_options()
        if (params := options.get("metric_params")) and not traits_of(self.metric).function:
            options["metric_params"] = in_scaled_units(params, encoder.scaler.centre, encoder.scaler.spread)
        if self.foreign is None and traits_of(self.metric).learns:
            options |= {"metric": Index(rows, **options, algorithm="brute").metric}
        return replace(self, index_options=options)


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
