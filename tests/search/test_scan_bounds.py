"""The scan's bounds in their worst cases, where each term is needed.

In most of these rows all columns are alike, so their rounding errors all point along the rows themselves.
"""

import sys

import numpy as np
import pytest
from oracle import pairwise
from stages import force, scanned

from nearkin._input import Rows
from nearkin._runtime import simd
from nearkin._search.internals import fitted_metric
from nearkin._search.methods import tuning
from nearkin._search.methods.scan.plan import Planner


def in_phase(values, columns):
    return np.repeat(np.asarray(values, float)[:, None], columns, 1)


def assert_found_at_the_limit(index, X, Q, targets):
    """Each query's radius is the distance to its target, so a bound that is too high loses that row."""
    everything = index.search(Q, len(X))
    radii = everything.distances[everything.indices == targets[:, None]]
    counts = np.diff(index.within(Q, radii).offsets)
    np.testing.assert_array_equal(counts, (everything.distances <= radii[:, None]).sum(1))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "inner_product"])
@pytest.mark.parametrize("columns", [1, 40])
@pytest.mark.parametrize("farthest", [1, 3, 40])
@pytest.mark.parametrize("rows", [3, 200])
def test_a_cell_keeps_a_row_at_the_limit(metric, columns, farthest, rows, monkeypatch, instruction_set):
    force("cells", monkeypatch)
    rng = np.random.default_rng([columns, farthest, rows])
    for _ in range(600 // rows):
        X = in_phase([-1, 1, *rng.uniform(-1, 1, rows - 2)], columns)
        Q = in_phase(rng.uniform(-farthest, farthest, 2 * rows + 24), columns)
        assert_found_at_the_limit(scanned(X, metric, n_jobs=1), X, Q, rng.integers(rows, size=len(Q)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_a_cell_keeps_a_row_at_the_limit_when_nothing_is_rounded(metric, monkeypatch, instruction_set):
    """With no residuals, only the margin on the score covers its floors."""
    force("cells", monkeypatch)
    rng = np.random.default_rng(0)
    X = np.vstack([[[-127] * 3, [127] * 3], rng.integers(-127, 128, (200, 3))]).astype(float)
    Q = rng.integers(-60, 61, (600, 3)) * rng.choice([1.0, 4.0], (600, 1))
    assert_found_at_the_limit(scanned(X, metric), X, Q, rng.integers(len(X), size=len(Q)))


@pytest.mark.parametrize("stage", ["cells", "codes", "heads"])
@pytest.mark.parametrize("offset", [0, 1e9, 2.0**52])
def test_products_keep_a_row_at_the_limit(stage, offset, monkeypatch, instruction_set):
    """Far from the origin, the rounding of a distance is larger than the differences between rows."""
    force(stage, monkeypatch)
    rng = np.random.default_rng(1)
    X, Q = offset + 9 * worst_rows(rng, 2100, 40), worst_rows(rng, 100, 40)
    assert_found_at_the_limit(scanned(X, "inner_product"), X, Q, rng.integers(len(X), size=len(Q)))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_box_keeps_a_row_at_the_limit_far_from_the_origin(weighted, monkeypatch):
    """The rows lie along one axis, so boxes are as tight as rounding allows, and that is coarse here."""
    force("cells", monkeypatch)
    rng = np.random.default_rng(1)
    X = 1e9 + in_phase(np.arange(2000) * 1e-6, 20)
    Q = 1e9 + in_phase(rng.uniform(-1e-3, 3e-3, 300), 20)
    index = scanned(X, feature_weights=rng.uniform(0.5, 2, 20) if weighted else None)
    nearest = index.search(Q, len(X)).indices[:, 0]
    assert_found_at_the_limit(index, X, Q, nearest)


def codes_of(X, quantiser):
    codes = simd.kernels.Codes(*X.shape)
    quantiser.quantise(codes, X, np.arange(len(X), dtype=np.int32), 0, len(X))
    return codes


def quantised(X, metric):
    """The codes of the rows, and the reduced distance of every pair, in the units of the codes."""
    quantiser = Planner(fitted_metric(scanned(X, metric)), Rows(X, np.abs(X).max()), 1).quantiser
    codes = codes_of(X, quantiser)
    if metric == "euclidean":
        return codes, pairwise(X, X, "sqeuclidean") / 2 * quantiser.scale**2
    exact = X.astype(np.longdouble) * quantiser.scale
    return codes, quantiser.centre_square - exact @ exact.T


def bounds_of(codes):
    offsets = codes.terms()[1]
    return offsets[:, None] + offsets - simd.kernels.PackedCodes(codes).products(codes)


def worst_rows(rng, count, columns):
    """The first column sets each row's step, and the others round alike. Each row has its opposite."""
    X = in_phase(rng.uniform(0.3, 1, count // 2), columns)
    X[:, 0] = 1
    return np.vstack([X, -X]) * rng.uniform(0.9, 1, (count, 1))


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("offset", [0, 1e3, 1e12])
def test_no_bound_of_wide_codes_exceeds_its_reduced_distance(metric, offset, instruction_set):
    codes, reduced = quantised(offset + worst_rows(np.random.default_rng(2), 600, 256), metric)
    spare = reduced - bounds_of(codes)
    margins = codes.terms()[2]
    margins = margins[:, None] + margins
    assert spare.min() >= 0
    assert (spare <= 2 * margins).all()  # so a bound plus twice its margins is an upper bound
    if not offset:
        assert (spare / margins).min() < 0.01  # these rows do come close


def test_the_product_of_two_residuals_is_within_the_margins(instruction_set):
    """It is a few thousandths of them, so the rows must be nearly parallel to their residuals."""
    X = worst_rows(np.random.default_rng(2), 600, 4096)
    quantiser = Planner(fitted_metric(scanned(X)), Rows(X, 1), 1).quantiser
    squares = np.square(X).sum(1) / 2
    reduced = (squares[:, None] + squares - X @ X.T) * quantiser.scale**2
    assert (bounds_of(codes_of(X, quantiser)) <= reduced).all()


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("kind", ["orthonormal", "mixed", "long", "repeated", "zero"])
def test_no_bound_of_heads_exceeds_that_of_all_codes(metric, kind, instruction_set):
    """With any directions at all. The rows lie partly along them, and their tails are parallel."""
    rng = np.random.default_rng(3)
    X = worst_rows(rng, 400, 64)
    directions = {
        "orthonormal": np.eye(16, 64, 1),
        "mixed": np.linalg.qr(rng.normal(size=(64, 16)))[0].T.copy(),
        "long": np.eye(16, 64, 1) * 1.5,
        "repeated": np.full((16, 64), 1 / 8),
        "zero": np.zeros((16, 64)),
    }[kind]
    codes, reduced = quantised(X, metric)
    subspace = simd.kernels.Subspace(np.float32(directions), 0.5)
    heads = subspace.empty_heads(len(X))
    subspace.project(codes, np.arange(len(X), dtype=np.int32), heads, 0, len(X))
    steps, offsets = heads.terms()[:2].astype(float)
    vectors = np.column_stack([heads.matrix() * steps[:, None], heads.tails])
    spare = bounds_of(codes) - (offsets[:, None] + offsets - vectors @ vectors.T)
    assert 0 <= spare.min() < 0.02 * np.ptp(reduced)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_product_of_parallel_heads_does_not_overflow(sign, monkeypatch, instruction_set):
    """A head's columns are all of a size here, so its codes are as long as they can be."""
    force("heads", monkeypatch)
    X = np.random.default_rng(7).normal(size=(2100, 256))
    X[1::2] = -X[::2]
    found = scanned(X).search(sign * X[:200], 1, radius=1)
    np.testing.assert_array_equal(found.indices[:, 0], np.arange(200) ^ (sign < 0))


@pytest.mark.parametrize("stage", ["codes", "heads"])
@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("rows", [worst_rows, lambda rng, *shape: rng.normal(size=shape)])
def test_a_shortlist_keeps_a_row_at_the_limit(stage, metric, rows, monkeypatch, instruction_set):
    """Estimates are made far too low, so that only the check of each answer can save it."""
    force(stage, monkeypatch)
    monkeypatch.setattr(tuning, "ERROR_MARGINS", -20)
    rng = np.random.default_rng(4)
    X, Q = rows(rng, 2400, 48), rows(rng, 200, 48)
    index = scanned(X, metric)
    expected = [part[:, :5] for part in index.search(Q, len(X))]
    for radius in (None, expected[0][:, -1]):
        np.testing.assert_array_equal(index.search(Q, 5, radius=radius), expected)


@pytest.mark.parametrize("longest", [9.0, 9.01, 9.02])
def test_the_length_of_a_row_stops_no_inner_product_early(longest, monkeypatch, instruction_set):
    """All rows are parallel to the queries, so each product is that of the lengths."""
    force("codes", monkeypatch)
    rng = np.random.default_rng(5)
    lengths = np.r_[longest + rng.random(20) * 1e-4, rng.random(3000) + 4]
    X, Q = in_phase(lengths, 1), in_phase(rng.uniform(1, 2, 30), 1)
    expected = np.argsort(-lengths)[:5]
    found = scanned(X, "inner_product").search(Q, 5, radius=-Q[:, 0] * lengths[expected[-1]])
    np.testing.assert_array_equal(found.indices, np.tile(expected, (30, 1)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_rows_beyond_31_bits_of_values(tmp_path):
    count, columns = 2**21 + 2, 1024
    X = np.memmap(tmp_path / "X", np.float32, "w+", shape=(count, columns))
    X[-2:] = [[3], [1]]
    compiled = fitted_metric(scanned(X[:1], "chebyshev")).compiled
    scan = simd.kernels.CellScan(compiled, X, 3, [], {"strip_bytes": 1, "panel_queries": 2, "poor_one_in": 4})
    partition, edges = simd.kernels.Partition(3, 0, False), np.array([0, 3], np.int64)
    scan.load(partition, np.int32([0, count - 2, count - 1]), 0, 3)
    scan.add(partition, edges, True)
    scan.fill(partition, edges, None, 0, 1)
    scan.seal()
    batch = simd.kernels.Batch(np.full((1, columns), 4.0), 2)
    scan.search(batch, 0, 1)
    assert (batch.rows.tolist(), batch.distances.tolist()) == ([[count - 2, count - 1]], [[1, 3]])


@pytest.mark.parametrize("stage", ["cells", "codes"])
def test_weights_round_rows_far_from_the_origin(stage, monkeypatch):
    """The rows differ in their last few bits, and embedding rounds those again."""
    force(stage, monkeypatch)
    rng = np.random.default_rng(6)
    X, Q = (2.0**52 + rng.integers(9, size=(count, 24)) for count in (2100, 100))
    index = scanned(X, feature_weights=rng.uniform(0.5, 2, 24))
    expected = [part[:, :5] for part in index.search(Q, len(X))]
    np.testing.assert_array_equal(index.search(Q, 5), expected)
