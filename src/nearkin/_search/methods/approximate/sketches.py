"""Sketches: the rows' coordinates along a basis of their leading directions, in 8-bit codes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin._input import LARGEST, Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.learning import Codes, Singles, leading_directions, variance_held
from nearkin._search.methods.method import build_in_chunks

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric, Sketcher

WORD = 8  # a sketch has whole words of this many columns

Arrays = Mapping[str, NDArray[Any]]


def checked(
    arrays: Arrays, name: str, dtype: DTypeLike, shape: tuple[int, ...], *bounds: float
) -> NDArray[Any]:
    """One of some arrays that may come from anywhere, if the kernels can safely take it."""
    array = arrays.get(name)
    if array is None or array.dtype != dtype or array.shape != shape:
        raise ValueError(
            f"The array {name!r} for approximate search must be {np.dtype(dtype)} of shape {shape}."
        )
    if bounds and not bounds[0] <= array.min() <= array.max() <= bounds[1]:
        raise ValueError(
            f"The values of {name!r} for approximate search must be from {bounds[0]} to {bounds[1]}."
        )
    return np.ascontiguousarray(array)


class Frame(NamedTuple):
    """What a sketch is measured from, and along."""

    origin: Floats  # among the embedded rows
    unit: Floats  # one number: how far a typical row's farthest column is from the origin
    basis: Codes  # nearly orthogonal rows

    @classmethod
    def learn(
        cls, compiled: "CompiledMetric", X: Rows, widths: list[int], rng: np.random.Generator, threads: int
    ) -> "Frame":
        """Of the first of the ascending `widths` that holds enough of the variance, or else of the last."""
        sample = X.values[rng.choice(len(X.values), tuning.LARGE_SAMPLE, replace=False)]
        origin = origin_of(compiled, X)
        codes, extents = simd.kernels.rounded_rows(compiled, sample, origin)
        unit = np.median(extents, keepdims=True).clip(1 / LARGEST)
        return cls(origin, unit, _basis(codes, compiled.embedded, widths, rng, threads))

    @classmethod
    def read(cls, arrays: Arrays, compiled: "CompiledMetric", X: Rows) -> "Frame":
        padded, top = simd.kernels.embedded_rows(compiled, X.values[:1]).shape[1], simd.kernels.SMALL_CODE
        width = max(WORD, min(padded, np.size(arrays.get("basis", ())) // padded // WORD * WORD))
        return cls(  # of copies, which hold no file open
            checked(arrays, "origin", np.float64, (padded,), -LARGEST, LARGEST).copy(),
            checked(arrays, "unit", np.float64, (1,), 1 / LARGEST, 2 * LARGEST).copy(),
            checked(arrays, "basis", np.int8, (width, padded), -top, top).copy(),
        )

    def sketcher(self, compiled: "CompiledMetric") -> "Sketcher":
        return simd.kernels.Sketcher(compiled, self.origin, self.unit[0], self.basis)


class Sketches(NamedTuple):
    """A row's coordinates along the basis are its codes times its step."""

    codes: Codes
    steps: Singles
    tails: Singles  # the squared length of what the basis leaves out

    def take(self, which: Ids | slice) -> "Sketches":
        return Sketches(self.codes[which], self.steps[which], self.tails[which])


def sketched(sketcher: "Sketcher", X: Rows, threads: int, codes: Codes | None = None) -> Sketches:
    """`codes` is where to write them, if their rows are to be padded."""
    count = len(X.values)
    codes = np.empty((count, sketcher.width), np.int8) if codes is None else codes
    out = Sketches(codes, *np.empty((2, count), np.float32))

    def sketch(start: int, end: int) -> None:
        sketcher.sketch(X.values[start:end], *out.take(slice(start, end)))

    build_in_chunks(sketch, count, X.values.size, threads)
    return out


def origin_of(compiled: "CompiledMetric", X: Rows) -> Floats:
    """The median of a sample of the embedded rows."""
    drawn = np.random.default_rng(1).integers(len(X.values), size=tuning.FEW_ROWS - 1)  # odd, so no mean
    return np.asarray(np.median(simd.kernels.embedded_rows(compiled, X.values[drawn]), axis=0))


def _basis(sample: Codes, columns: int, widths: list[int], rng: np.random.Generator, threads: int) -> Codes:
    """A random basis of the leading principal components, so that all coordinates vary alike."""
    kernels = simd.kernels
    projected = [width for width in widths if width < columns]
    if projected:
        directions = leading_directions(sample, projected[-1], threads)
        if len(widths) > 1:
            held = variance_held(directions, sample).cumsum()
            projected = [
                width for width in projected if held[width - 1] >= tuning.VARIANCE_HELD or width == widths[-1]
            ]
    if projected:
        width = projected[0]
        by_column = np.ascontiguousarray(kernels.small_codes(directions[:width]).T)
        vectors = kernels.byte_products(_random_codes(rng, width, width), by_column).astype(np.float32)
    else:
        mixed = _random_codes(rng, -(-columns // WORD) * WORD, columns)
        vectors = np.pad(mixed, ((0, 0), (0, sample.shape[1] - columns))).astype(np.float32)
    kernels.orthonormalise(vectors)
    return kernels.small_codes(vectors)


def _random_codes(rng: np.random.Generator, rows: int, columns: int) -> Codes:
    top = simd.kernels.SMALL_CODE
    return rng.integers(-top, top, (rows, columns), np.int8, endpoint=True)
