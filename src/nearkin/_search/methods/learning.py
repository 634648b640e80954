"""What the methods learn from a sample of rows in 8-bit codes: leading directions, and centres.

The same codes give the same bits on every instruction set and with any number of threads.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.method import build_in_chunks

Codes = NDArray[np.int8]  # in padded rows
Singles = NDArray[np.float32]
Labels = NDArray[np.int32]


def leading_directions(sample: Codes, count: int, threads: int) -> Singles:
    """Nearly orthonormal directions along which these centred rows spread most, by subspace iteration."""
    sample = sample[len(sample) % simd.kernels.SAMPLE_UNIT :]
    covariance = simd.kernels.Covariance(sample)
    directions = covariance.first_guess(count)
    for _ in range(tuning.SUBSPACE_ITERATIONS):
        build_in_chunks(partial(covariance.multiply, directions), count, count * len(sample), threads)
        simd.kernels.orthonormalise(directions)
    return directions


def squares_of(matrix: NDArray[np.signedinteger]) -> Ids:
    """Each row's sum of squares."""
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix, dtype=np.int64))


def variance_held(directions: Singles, rows: Codes) -> Floats:
    """The share of the rows' squares that lies along each direction."""
    codes = simd.kernels.small_codes(directions)
    along = squares_of(simd.kernels.byte_products(rows, codes).T) / squares_of(codes).clip(1)
    return np.asarray(along / max(squares_of(rows).sum(), 1))


def do_lead(shares: Floats, columns: int) -> bool:
    """Whether directions that hold these shares of the variance are clearly better than any others."""
    return bool(shares.sum() >= min(tuning.LEADING_SHARE, tuning.LEADING_GAIN * len(shares) / columns))


def k_means(
    codes: Codes, steps: Singles, centres: Singles, assign: Callable[[Singles, int], Labels]
) -> Singles:
    """Improve the centres of a shuffled sample, by a round on its last third and a round on all of it.

    `assign(centres, start)` gives the nearest to each row from `start` on. One that gets no row is dropped.
    """
    for start in (len(codes) * 2 // 3, 0):
        labels = assign(centres, start)
        sizes = np.bincount(labels, minlength=len(centres))
        totals = np.zeros_like(centres)
        simd.kernels.add_by_label(codes[start:], steps[start:], labels, totals)
        centres = np.divide(totals[sizes > 0], sizes[sizes > 0, None], dtype=np.float32)
    return centres
