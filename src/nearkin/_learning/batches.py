"""Working through many rows a batch at a time, to bound the memory."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from nearkin._holdout.splits import Matrix
from nearkin._runtime.threads import in_chunks

T = TypeVar("T")


def in_batches(
    work: Callable[[Matrix], T], matrix: Matrix, size: int, join: Callable[[list[Any]], Any] = np.concatenate
) -> T:
    """In one thread, since the steps of each batch have threads of their own."""
    if matrix.shape[0] <= size:
        return work(matrix)
    return cast(T, join(in_chunks(lambda start, end: work(matrix[start:end]), matrix.shape[0], size, 1)))
