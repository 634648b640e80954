"""The bounds never rule out a true neighbour, and nothing but the data decides the answer."""

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from shapes import SHAPES, sample

from nearkin import Index
from nearkin._runtime.simd import usable
from nearkin._search.metrics.table import FORMULAS, TABLE, Traits, names_with, traits_of

ALGORITHMS = ("brute", "kd_tree")
POWERS = [0.5, 1.7, 3, 70]


def metrics_with(trait):
    """Names from the table, so that a new entry is tested at once. A number is Minkowski's p."""
    names = names_with(trait)
    return [name for name in names if name != "minkowski"] + (POWERS if "minkowski" in names else [])


METRICS = metrics_with("tree")


def options_for(metric, d, rng):
    if not isinstance(metric, str):
        return {"metric": "minkowski", "p": metric}
    root = rng.normal(size=(d, d)) + 2 * np.eye(d)
    params = {
        "seuclidean": {"V": rng.uniform(0.1, 9, d)},
        "mahalanobis": {"VI": root @ root.T + np.eye(d)},
        "haversine": {"wrap": True},
    }
    return {"metric": metric, "metric_params": params.get(metric)}


def unscreened(index, Q):
    """With k = every row nothing can be ruled out, so this is the answer without any bound."""
    return index.search(Q, len(index))


def check_all_routes(X, Q, k, use_instruction_set, rtol=1e-11, atol=0.0, **options):
    everything = unscreened(Index(X, algorithm="brute", **options), Q)
    expected = [part[:, :k] for part in everything]
    assert_nearest(expected, pairwise(Q, X, **options), rtol, atol)
    radii = np.minimum(expected[0][:, -1], 1e300)
    inside = everything.distances <= radii[:, None]
    for name in usable():
        use_instruction_set(name)
        for algorithm in ALGORITHMS:
            index = Index(X, algorithm=algorithm, **options)
            assert_same(index.search(Q, k), expected)
            found = index.within(Q, radii)
            assert_same(found[:2], [part[inside] for part in everything])
            np.testing.assert_array_equal(np.diff(found.offsets), inside.sum(1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_every_route_gives_the_true_neighbours(metric, shape, use_instruction_set):
    rng = np.random.default_rng([METRICS.index(metric), list(SHAPES).index(shape)])
    n, m, k = rng.choice([65, 700, 2600, 5000]), rng.choice([3, 33, 45]), rng.choice([1, 2, 10, 33])
    d = 2 if metric == "haversine" else rng.choice([2, 3, 5, 15, 16, 17, 37])
    X, Q = sample(shape, n, m, d, rng.choice([np.float32, np.float64]))
    if metric == 70:  # so that the oracle's powers stay in range
        X, Q = (np.arctan(A).round(3) for A in (X, Q))
    options = options_for(metric, d, rng)
    if traits_of(options["metric"]).takes_weights and rng.random() < 0.4:
        options["feature_weights"] = np.r_[1, rng.choice([0, 0.3, 1, 50], d - 1)]
    loose = {
        "cosine": (1e-9, 1e-14),
        "correlation": (1e-7, 1e-9),
        "haversine": (1e-9, 1e-7),
        "inner_product": (1e-9, 1e-15 * np.median(np.abs(X)) * np.abs(Q).max()),
    }
    check_all_routes(X, Q, int(k), use_instruction_set, *loose.get(metric, ()), **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_many_cells_and_threads(metric, shape, instruction_set):
    X, Q = sample(shape, 13_000, 200, 19, np.float32, seed=1)
    expected = Index(X, metric, algorithm="kd_tree", n_jobs=1).search(Q, 10)
    assert_nearest([part[:9] for part in expected], pairwise(Q[:9], X, metric))
    assert_same(Index(X, metric, algorithm="brute", n_jobs=3).search(Q, 10), expected)


def with_missing(A, rng):
    """Some rows stay complete, and some are nearly empty."""
    return np.where(rng.random(A.shape) < rng.choice([0, 0.1, 0.95], (len(A), 1)), np.nan, A)


@pytest.mark.parametrize("metric", [m for m in metrics_with("takes_categories") if m != 70])
@pytest.mark.parametrize("weighted", [False, True])
def test_categories(metric, weighted, use_instruction_set):
    rng = np.random.default_rng(5)
    X, Q = sample("normal", 3000, 40, 18)
    for A in (X, Q):
        A[:, [1, 4, 17]] = rng.integers(-1, [2, 5, 10_000], (len(A), 3))
    options = {**options_for(metric, 18, rng), "categorical": [1, 4, 17]}
    if metric == "seuclidean":
        options["metric_params"]["V"][[1, 4, 17]] = 1  # a category has no variance to divide by
    weights = rng.uniform(0, 2, 18) if weighted else None
    check_all_routes(X, Q, 7, use_instruction_set, feature_weights=weights, **options)


@pytest.mark.parametrize("metric", metrics_with("missing"))
@pytest.mark.parametrize("where", ["rows", "queries", "both"])
@pytest.mark.parametrize(("d", "mixed"), [(3, False), (4, True), (18, False), (18, True)])
def test_missing_values(metric, where, d, mixed, use_instruction_set):
    rng = np.random.default_rng([d, mixed])
    X, Q = sample("normal", 2000, 40, d)
    options = {"metric": metric}
    if mixed:
        options |= {"categorical": [0, 2], "feature_weights": rng.uniform(0, 2, d)}
        for A in (X, Q):
            A[:, [0, 2]] = rng.geometric([0.6, 0.01], (len(A), 2)) - 2
    X = X if where == "queries" else with_missing(X, rng)
    Q = Q if where == "rows" else with_missing(Q, rng)
    check_all_routes(X, Q, 7, use_instruction_set, **options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", 3])
@pytest.mark.parametrize("d", [2, 17])
@pytest.mark.parametrize("weighted", [False, True])
def test_columns_that_wrap_round(metric, d, weighted, use_instruction_set):
    rng = np.random.default_rng(d)
    sizes = np.resize([3.0, 0, 7], d)
    X, Q = np.split(rng.random((2040, d)) * np.where(sizes > 0, sizes, 5), [2000])
    options = {**options_for(metric, d, rng), "metric_params": {"boxsize": sizes}}
    weights = rng.uniform(0, 2, d) if weighted else None
    check_all_routes(X, Q, 7, use_instruction_set, feature_weights=weights, **options)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("missing", [False, True])
def test_any_entry_is_exact_or_refused(formula, p, missing, monkeypatch):
    """No oracle knows these metrics, so each is held to its own distances."""
    learn = next(traits.learn for traits in TABLE.values() if traits.formula == formula)
    try:
        monkeypatch.setitem(TABLE, "new", Traits(formula, p, (), learn, missing=missing))
    except ValueError:
        assert (formula, p, missing) not in {(each.formula, each.p, each.missing) for each in TABLE.values()}
        return
    rng = np.random.default_rng(6)
    rows = rng.integers(-6, 7, (2050, 2 if formula == "HAVERSINE" else 6)) / 4
    X, Q = np.split(with_missing(rows, rng) if missing else rows, [2000])
    for algorithm in ALGORITHMS:
        index = Index(X, "new", algorithm=algorithm)
        assert_same(index.search(Q, 5), [part[:, :5] for part in unscreened(index, Q)])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_rounding_that_all_points_the_wrong_way(metric, use_instruction_set):
    """Rows and queries sit at every phase of a grid step in all columns at once: the bound's worst case."""
    rng = np.random.default_rng(2)
    X, Q = (np.repeat(rng.uniform(-1, 1, (n, 1)), 40, 1) for n in (1500, 300))
    check_all_routes(X, Q, 3, use_instruction_set, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_more_columns_than_32_bits_can_sum(metric, use_instruction_set):
    rng = np.random.default_rng(3)
    X = np.where(rng.random((12, 140_000)) < np.linspace(0, 1, 12)[:, None], 1, -1).astype(np.float32)
    truth = pairwise(-np.tile(X, (3, 1)), X, metric)
    for name in usable():
        use_instruction_set(name)
        assert_nearest(Index(X, metric, algorithm="brute").search(-np.tile(X, (3, 1)), 2), truth)


@pytest.mark.parametrize("power", [-1000, -560, -500, 500, 520, 990])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "minkowski"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_extreme_magnitudes(power, metric, algorithm, instruction_set):
    X, Q = np.split(np.random.default_rng(4).normal(size=(2640, 5)), [2600])
    distances, indices = Index(X * 2.0**power, metric, 3, algorithm=algorithm).search(Q * 2.0**power, 4)
    distances = distances if metric == "cosine" else distances * 2.0**-power
    assert_nearest((distances, indices), pairwise(Q, X, metric, 3))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("shape", ["normal", "bits", "clusters"])
@pytest.mark.parametrize("k", [1, 31, 32, 33, 64, 200, 3999])
def test_every_k_is_a_prefix_of_the_whole_order(algorithm, shape, k):
    X, Q = sample(shape, 4000, 70, 6)
    index = Index(X, algorithm=algorithm)
    everything = unscreened(index, Q)
    assert_nearest(everything, pairwise(Q, X))
    assert_same(index.search(Q, k), [part[:, :k] for part in everything])


@pytest.mark.parametrize("d", [2, 3, 7, 64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batch_size_and_threads_change_nothing(d, dtype):
    X, Q = sample("normal", 120_000, 3000, d, dtype)
    expected = Index(X, n_jobs=1).search(Q, 5)
    assert_nearest([part[:3] for part in expected], pairwise(Q[:3], X))
    index = Index(X, n_jobs=4)
    for count in (1, 2, 7, 3000):
        assert_same(index.search(Q[:count], 5), [part[:count] for part in expected])
