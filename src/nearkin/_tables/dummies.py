"""Dummies: columns of 0 and 1 that together stand for one category, and must not be set one by one."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._tables.doubts import sample_of
from nearkin._tables.encoding import Encoder


def linked_flags(encoder: Encoder, matrix: Any) -> list[int]:
    """The flags that are never set together with some other flag, as each dummy is, in any column order.

    A sample may link more flags than the whole table would, but never fewer. A sparse frame links all.
    """
    # A plain matrix of floats is interpolated, as imbalanced-learn does it.
    if issparse(matrix):
        others = matrix.indices[(matrix.data != 0) & (matrix.data != 1)]
        return [] if encoder.labels is None else np.setdiff1d(np.arange(matrix.shape[1]), others).tolist()
    kinds = ("boolean", "integer") if encoder.labels is None else ("boolean", "integer", "number")
    flags = flag_columns(encoder, matrix, kinds)
    if len(flags) < 2:
        return []
    sample = np.nan_to_num(sample_of(matrix)[:, flags])
    apart = sample.T @ sample == 0
    np.fill_diagonal(apart, False)
    apart &= np.outer(*[(matrix[:, flags] == 1).any(axis=0)] * 2)  # a flag that is never set excludes nothing
    return np.array(flags)[apart.any(axis=0)].tolist()


def dummy_sets(
    encoder: Encoder, matrix: np.ndarray, kinds: tuple[str, ...] = ("boolean", "integer")
) -> list[list[int]]:
    """Runs of flags, of these kinds, of which each row that has them all has exactly one set.

    Dummies share a prefix, so in order of name they stand together.
    """
    flags = flag_columns(encoder, matrix, kinds)
    if encoder.feature_names is not None:
        flags.sort(key=encoder.name)
    sets, start = [], 0
    while start < len(flags):
        total = np.zeros(len(matrix))
        for end in range(start, len(flags)):
            total += matrix[:, flags[end]]
            if np.fmax.reduce(total) > 1:
                break
            if end > start and np.fmin.reduce(total) == 1:
                sets.append(flags[start : end + 1])
                start = end
                break
        else:
            break
        start += 1
    return sets


def flag_columns(encoder: Encoder, matrix: np.ndarray, kinds: tuple[str, ...]) -> list[int]:
    """The columns of these kinds that hold only 0, 1 and missing values."""

    def are_flags(values: np.ndarray) -> np.ndarray:
        return np.all((values == 0) | (values == 1) | np.isnan(values), axis=0)

    candidates = [j for j, column in enumerate(encoder.columns) if column.kind in kinds]
    likely = are_flags(sample_of(matrix)) if candidates else ()
    return [j for j in candidates if likely[j] and are_flags(matrix[:, j])]
