"""How much each training row counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._input.targets import as_row_weights
from nearkin._input.types import ArrayInput
from nearkin._runtime.lazy import lazy


@dataclass(frozen=True, eq=False)
class RowWeights:
    """The default has every row count once.

    Attributes
    ----------
    given : ndarray or None
        The sample weights.
    repeats : bool
        Whether they are draw counts, so that a row of weight 3 takes three of the k places.
    masses : ndarray or None
        What each row's vote is multiplied by: `given` times its class's weight, up to a common factor.
    """

    given: np.ndarray | None = None
    repeats: bool = False
    masses: np.ndarray | None = None

    @classmethod
    def of(cls, given: np.ndarray | None, repeats: bool = False, by_class: np.ndarray | None = None) -> Self:
        masses = given if by_class is None else by_class if given is None else given * by_class
        if masses is not None and not masses.any():
            raise ValueError("Every row has weight zero. Give at least one a weight above zero.")
        return cls(given, repeats, None if masses is None else shrunk(masses))

    @classmethod
    def read(cls, sample_weight: ArrayInput | None, n_rows: int) -> Self:
        """Whole numbers that sum to at most the number of rows are draw counts, as bagging passes them."""
        if sample_weight is None:
            return cls()
        given = as_row_weights(sample_weight, n_rows)
        return cls.of(given, bool(given.max() <= n_rows and given.sum() <= n_rows and not (given % 1).any()))

    def take(self, rows: np.ndarray | slice) -> Self:
        """The sample weights of some rows, with the meaning that they have for the whole."""
        return self.of(None if self.given is None else self.given[rows], self.repeats)

    @lazy
    def allow(self) -> np.ndarray | None:
        """A mask of the rows that may be neighbours, or None if all may."""
        return None if self.masses is None or self.masses.all() else self.masses > 0

    @lazy
    def places(self) -> np.ndarray | None:
        """How many of the k places each row takes, or None if each takes one."""
        if self.allow is None:
            return self.given if self.repeats else None
        return np.where(self.allow, self.given if self.repeats and self.given is not None else 1.0, 0.0)

    @lazy
    def n_places(self) -> int | None:
        """The sum of `places`."""
        return None if self.places is None else int(self.places.sum())

    def appended(self, n_rows: int, sample_weight: ArrayInput | None, n_new: int) -> Self:
        """The sample weights of these rows followed by those of new ones, read as a whole."""
        if self.given is None and sample_weight is None:
            return type(self)()
        old = np.ones(n_rows) if self.given is None else self.given
        new = as_row_weights(1 if sample_weight is None else sample_weight, n_new)
        return self.read(np.append(old, new), n_rows + n_new)


UNWEIGHTED = RowWeights()


def shrunk(weights: np.ndarray) -> np.ndarray:
    """Exactly the same ratios along the last axis, in numbers whose sum cannot overflow."""
    return np.ldexp(weights, -np.frexp(weights.max(axis=-1, keepdims=True))[1])
