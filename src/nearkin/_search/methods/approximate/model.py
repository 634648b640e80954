"""What approximate search learns: a basis for the rows' sketches, the centres, and each row's list."""

from collections.abc import Mapping
from math import isqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input import LARGEST, Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.learning import Codes, Labels, Singles, k_means, leading_directions
from nearkin._search.methods.method import build_in_chunks

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric, Sketcher

_WORD = 8  # a sketch has whole words of this many columns ...
_BLOCK = 32  # ... or, if it is a projection, of this many
_FARTHEST_CENTRE = 1e12  # beyond any sketch, and its square fits single precision


class Clustering(NamedTuple):
    """An index file holds these arrays, since finding them is most of the build."""

    origin: Floats  # of the sketches, among the embedded rows
    unit: Floats  # one number: how far a typical row's farthest column is from the origin
    basis: Codes  # nearly orthogonal rows
    centres: Singles  # as sketches
    labels: Labels  # each row's centre


class Sketches(NamedTuple):
    """A row's coordinates along the basis are its codes times its step."""

    codes: Codes
    steps: Singles
    tails: Singles  # the squared length of what the basis leaves out

    def take(self, which: Ids | slice) -> "Sketches":
        return Sketches(self.codes[which], self.steps[which], self.tails[which])


def checked(arrays: Mapping[str, NDArray[Any]], compiled: "CompiledMetric", X: Rows) -> Clustering:
    """The model in these arrays, which may come from anywhere, if the kernels can safely take it."""
    if set(arrays) != set(Clustering._fields):
        raise ValueError(
            f"The arrays for approximate search must be {Clustering._fields}, not {tuple(arrays)}."
        )
    model = Clustering(**arrays)
    padded = simd.kernels.embedded_rows(compiled, X.values[:1]).shape[1]
    width = max(_WORD, min(padded, model.basis.size // padded // _WORD * _WORD))
    lists = max(1, model.centres.size // width)
    forms = (
        (np.float64, (padded,), -LARGEST, LARGEST),
        (np.float64, (1,), 1 / LARGEST, 2 * LARGEST),
        (np.int8, (width, padded), -simd.kernels.SMALL_CODE, simd.kernels.SMALL_CODE),
        (np.float32, (lists, width), -_FARTHEST_CENTRE, _FARTHEST_CENTRE),
        (np.int32, (len(X.values),), 0, lists - 1),
    )
    for name, (dtype, shape, low, high) in zip(Clustering._fields, forms, strict=True):
        array = arrays[name]
        if array.dtype != dtype or array.shape != shape or not low <= array.min() <= array.max() <= high:
            raise ValueError(
                f"The array {name!r} for approximate search must be {np.dtype(dtype)} of shape {shape}, "
                f"with values from {low} to {high}."
            )
    return Clustering._make(np.array(array, order="C") for array in model)  # copies, which hold no file open


def learn(compiled: "CompiledMetric", X: Rows, threads: int) -> tuple[Clustering, Sketches]:
    """The model, and the sketches of the rows, which are made on the way."""
    rng = np.random.default_rng(0)
    sample = X.values[rng.choice(len(X.values), tuning.LARGE_SAMPLE, replace=False)]
    origin = origin_of(compiled, X)
    codes, extents = simd.kernels.rounded_rows(compiled, sample, origin)
    unit = np.median(extents, keepdims=True).clip(1 / LARGEST)
    basis = _basis(codes, compiled.embedded, rng, threads)
    sketches = sketched(simd.kernels.Sketcher(compiled, origin, unit[0], basis), X, threads)
    return Clustering(origin, unit, basis, *_lists(sketches, rng, threads)), sketches


def sketched(sketcher: "Sketcher", X: Rows, threads: int) -> Sketches:
    count = len(X.values)
    out = Sketches(np.empty((count, sketcher.width), np.int8), *np.empty((2, count), np.float32))

    def sketch(start: int, end: int) -> None:
        sketcher.sketch(X.values[start:end], *out.take(slice(start, end)))

    build_in_chunks(sketch, count, X.values.size, threads)
    return out


def assigned(centres: Singles, sketches: Sketches, threads: int) -> Labels:
    """The number of each sketch's nearest centre."""
    count = len(sketches.codes)
    labels = np.empty(count, np.int32)
    coded = simd.kernels.ListCentres(centres)

    def assign(start: int, end: int) -> None:
        coded.assign(sketches.codes[start:end], sketches.steps[start:end], labels[start:end])

    build_in_chunks(assign, count, count * len(centres), threads)
    return labels


def origin_of(compiled: "CompiledMetric", X: Rows) -> Floats:
    """The median of a sample of the embedded rows."""
    drawn = np.random.default_rng(1).integers(len(X.values), size=tuning.FEW_ROWS - 1)  # odd, so no mean
    return np.asarray(np.median(simd.kernels.embedded_rows(compiled, X.values[drawn]), axis=0))


def _basis(sample: Codes, columns: int, rng: np.random.Generator, threads: int) -> Codes:
    """A random basis of the leading principal components, so that all coordinates vary alike."""
    kernels = simd.kernels
    if columns <= tuning.SKETCH_WHOLE_UP_TO:
        mixed = _random_codes(rng, -(-columns // _WORD) * _WORD, columns)
        vectors = np.pad(mixed, ((0, 0), (0, sample.shape[1] - columns))).astype(np.float32)
    else:
        width = max(tuning.SKETCH_WHOLE_UP_TO, tuning.SKETCH_WIDTH_FACTOR * isqrt(columns) // _BLOCK * _BLOCK)
        by_column = np.ascontiguousarray(kernels.small_codes(leading_directions(sample, width, threads)).T)
        vectors = kernels.byte_products(_random_codes(rng, width, width), by_column).astype(np.float32)
    kernels.orthonormalise(vectors)
    return kernels.small_codes(vectors)


def _random_codes(rng: np.random.Generator, rows: int, columns: int) -> Codes:
    top = simd.kernels.SMALL_CODE
    return rng.integers(-top, top, (rows, columns), np.int8, endpoint=True)


def _lists(sketches: Sketches, rng: np.random.Generator, threads: int) -> tuple[Singles, Labels]:
    """The centres, found from a sample, and the label of each row. No list is empty."""
    count = len(sketches.steps)
    lists = min(tuning.MOST_LISTS, int(tuning.LISTS_FACTOR * isqrt(count)))
    drawn = rng.choice(count, min(count, lists * tuning.ROWS_PER_CENTRE), replace=False)
    sample = sketches.take(drawn)
    centres: Singles = sample.codes[:lists].astype(np.float32) * sample.steps[:lists, None]
    # Lists are numbered by the nearest of a few, so that near ones lie together in memory.
    regions = assigned(centres[: isqrt(lists)], sample.take(slice(lists)), threads)

    def assign(centres: Singles, start: int) -> Labels:
        return assigned(centres, sample.take(slice(start, None)), threads)

    centres = k_means(sample.codes, sample.steps, centres[regions.argsort(kind="stable")], assign)
    labels = assigned(centres, sketches, threads)
    used = np.bincount(labels, minlength=len(centres)) > 0
    return centres[used], (np.cumsum(used, dtype=np.int32) - 1)[labels]
