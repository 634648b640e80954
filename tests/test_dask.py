"""On worker processes that these tests start, on loopback."""

import os
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest

import nearkin

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
spread = pytest.importorskip("nearkin.dask")

CHUNKS = ((300, 2, 0, 398), (4, 2))
rng = np.random.default_rng(0)
# Blocks differ in scale, so what one would learn alone is far from what all do.
X = rng.normal(size=(700, 6)) * np.linspace(1, 9, 700)[:, None] * [1, 10, 100, 1, 1, 1]
X[:, 5], X[500:520] = rng.integers(0, 3, 700), X[:20]
X[:20, 5] = X[500:520, 5] = 1
Q = np.vstack([X[:10], X[40:70] + (np.arange(6) < 5)])
LABELS = np.array(["ash", "elm", "oak", "yew"])[np.where(np.arange(700) < 302, 2, rng.integers(0, 4, 700))]
VALUES = rng.normal(size=(700, 2))


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def assert_same(a, b):
    for left, right in zip(a, b, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


def blocks(array=X):
    return da.from_array(array, CHUNKS)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "minkowski", "p": 3, "feature_weights": [1, 2, 0, 1, 1, 5]},
        {"metric": "seuclidean"},
        {"metric": "gower", "categorical": [5]},
    ],
    ids=lambda options: options["metric"],
)
def test_metrics_answer_as_on_one_machine(options, monkeypatch):
    monkeypatch.setattr("nearkin.dask._shards.GATHERED_VALUES", 1)
    index, alone = spread.Index(blocks(), **options), nearkin.Index(X, **options)
    assert_same(index.search(Q, 7), alone.search(Q, 7))


def test_mahalanobis_learns_one_covariance():
    found, expected = (
        index.search(Q, 5)
        for index in (spread.Index(blocks(), "mahalanobis"), nearkin.Index(X, "mahalanobis"))
    )
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.distances, expected.distances, rtol=1e-12)


def test_every_kind_of_query(monkeypatch):
    monkeypatch.setattr("nearkin.dask._index.BATCH_VALUES", 48)
    monkeypatch.setattr("nearkin.dask._shards.FAN_IN", 2)
    index, alone = spread.Index(blocks()), nearkin.Index(X)
    allow, ids, radii = np.isin(np.arange(700), [3, 301, 503, 600]), [503, 3, 301, 7], np.arange(40) * 5
    assert_same(index.search(da.from_array(Q, (25, 3)), 4, allow), alone.search(Q, 4, allow))
    assert_same(index.search(None, 699, ids=ids), alone.search(None, 699, ids=ids))
    assert_same(index.search(None, 3, allow, ids=ids), alone.search(None, 3, allow, ids=ids))
    assert_same(index.within(Q, radii), alone.within(Q, radii))
    assert_same(index.within(None, 90, ids=ids), alone.within(None, 90, ids=ids))
    assert_same(index.within(Q, 9, allow & False), alone.within(Q, 9, allow & False))
    assert_same(index.search(Q[:0], 2), alone.search(Q[:0], 2))
    with pytest.raises(ValueError, match="k = 4, but only 3"):
        index.search(None, 4, allow)


@pytest.mark.parametrize("step", [3, 2**53 + 1])
def test_ids_groups_and_filters(step, monkeypatch):
    monkeypatch.setattr("nearkin.dask._index.BATCH_VALUES", 150)
    ids, wanted = np.random.default_rng(1).permutation(700) * step, LABELS[290:330]
    options = {"metric": "seuclidean", "groups": LABELS, "dtype": "float16"}
    index = spread.Index(blocks(), ids=da.from_array(ids, 99), **options)
    alone = nearkin.Index(X, ids=ids, **options)
    assert_same([index.ids, index.next_id], [alone.ids, alone.next_id])
    assert [each in index for each in (step, step + 1, -1, "a")] == [True, False, False, False]
    filters = [
        {"group": "ash"},
        {"group": wanted, "among": [*ids[::9], 1, -1]},
        {"exclude": (None, wanted)},
        {"group": "fir"},
    ]
    if step == 3:
        filters += [
            {
                "allow": np.arange(alone.next_id) % 2 == 0,
                "exclude": (np.arange(alone.next_id) % 5, np.arange(40) % 5),
            }
        ]
    for given in filters:
        assert_same(index.search(Q, 30, radius=np.inf, **given), alone.search(Q, 30, radius=np.inf, **given))
        assert_same(index.within(Q, 2, **given), alone.within(Q, 2, **given))
    own = {"ids": ids[[510, 10, 301]], "exclude": (None, None)}
    assert_same(index.search(None, 3, **own), alone.search(None, 3, **own))
    assert_same(index.search(None, 3, radius=0.5), alone.search(None, 3, radius=0.5))
    with pytest.raises(ValueError, match="query 0 has only 0 rows"):
        index.search(Q, 1, group="fir")


def test_blocks_of_unknown_size():
    index = spread.Index(blocks()[blocks()[:, 0] > 0])
    assert_same(index.search(Q, 3), nearkin.Index(X[X[:, 0] > 0]).search(Q, 3))


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "standard", "weights": "distance", "tie_break": "nearest"},
        {"scale": "robust", "weights": "triangular", "metric": "manhattan"},
        {"categorical": [5], "include_ties": True, "weights": "rank", "n_neighbors": 1},
    ],
)
def test_classifier(options, monkeypatch):
    monkeypatch.setattr("nearkin.dask._shards.GATHERED_VALUES", 1)
    model = spread.KNeighborsClassifier(**options).fit(blocks(), da.from_array(LABELS, 100))
    alone = nearkin.KNeighborsClassifier(**options).fit(X, LABELS)
    assert_same(model.kneighbors(Q), alone.kneighbors(Q))
    assert_same([model.predict(None), model.predict_proba(Q)], [alone.predict(None), alone.predict_proba(Q)])


@pytest.mark.parametrize("y", [VALUES, VALUES[:, 0]], ids=["two outputs", "one output"])
def test_regressor(y):
    options = {"scale": "minmax", "weights": "gaussian", "metric": "nan_euclidean"}
    model = spread.KNeighborsRegressor(**options).fit(blocks(), y)
    alone = nearkin.KNeighborsRegressor(**options).fit(X, y)
    assert_same(model.predict(da.from_array(Q, 25), return_std=True), alone.predict(Q, return_std=True))
    blank = np.full((1, 6), np.nan)
    np.testing.assert_allclose(model.predict(blank, True), alone.predict(blank, True))


def test_errors_name_the_row_of_the_whole_array():
    bad = X.copy()
    bad[650, 2] = np.nan
    for metric in ("euclidean", "mahalanobis"):
        with pytest.raises(ValueError, match="NaN in column 2, row 650"):
            spread.Index(blocks(bad), metric)
    model = spread.KNeighborsRegressor().fit(blocks(), VALUES)
    before = model.predict(Q)
    with pytest.raises(ValueError, match="row 650"):
        model.fit(blocks(), bad[:, 2])
    with pytest.raises(ValueError, match="NaN in column 2, row 650"):
        model.predict(blocks(bad))
    with pytest.raises(TypeError, match="must be a Dask array"):
        model.fit(X, VALUES)
    np.testing.assert_array_equal(model.predict(Q), before)


def test_the_client_never_holds_the_rows_or_the_outcomes():
    rows = da.random.default_rng(0).random((2_000_000, 2), chunks=(500_000, 2))
    tracemalloc.start()
    predicted = spread.KNeighborsRegressor(scale="standard").fit(rows, rows[:, 0]).predict([[0.25, 0.5]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(predicted, [0.25], atol=0.01)
    assert peak < rows[:, 0].nbytes / 4


def test_a_worker_dies_during_a_search(client, tmp_path):
    def fatal(a, b, marker, parent):
        """Ends the first worker process that calls it."""
        if os.getpid() != parent and not os.path.exists(marker):
            os.makedirs(marker, exist_ok=True)
            os._exit(1)
        return np.abs(a - b).sum()

    marker = tmp_path / "died"
    metric = partial(fatal, marker=str(marker), parent=os.getpid())
    model = spread.KNeighborsRegressor(metric=metric).fit(blocks(), VALUES)
    predicted = model.predict(Q[:12])
    assert marker.exists()
    np.testing.assert_array_equal(
        predicted, nearkin.KNeighborsRegressor(metric=metric).fit(X, VALUES).predict(Q[:12])
    )
    client.wait_for_workers(2)


def test_a_row_with_nothing_to_compare_is_left_out_of_its_own_answer():
    missing = np.where(np.arange(700)[:, None] % 99, X, np.nan)
    ours, alone = (module.KNeighborsClassifier(metric="gower") for module in (spread, nearkin))
    assert_same(
        ours.fit(blocks(missing), LABELS).predict_proba(None), alone.fit(missing, LABELS).predict_proba(None)
    )
    ours, alone = (module.KNeighborsRegressor(metric="gower") for module in (spread, nearkin))
    np.testing.assert_allclose(
        ours.fit(blocks(missing), VALUES).predict(None, True), alone.fit(missing, VALUES).predict(None, True)
    )


@pytest.mark.parametrize("weights", ["uniform", "rank", "triangular"])
def test_ties_are_shared_across_shards(weights):
    rows, queries = (X / X.std(axis=0)).round(), (Q / X.std(axis=0)).round()
    model, alone = (module.KNeighborsRegressor(weights=weights) for module in (spread, nearkin))
    model.fit(blocks(rows), VALUES)
    alone.fit(rows[::-1], VALUES[::-1])
    np.testing.assert_allclose(model.predict(queries, True), alone.predict(queries, True), atol=1e-12)
    np.testing.assert_allclose(model.predict(None), alone.predict(None)[::-1], atol=1e-12)


def test_every_shard_fills_missing_values_as_the_whole_would(monkeypatch):
    monkeypatch.setattr("nearkin.dask._shards.GATHERED_VALUES", 1)
    rows = np.where(np.arange(X.size).reshape(X.shape) % 11, X, np.nan)
    options = {"metric": "expected_euclidean", "categorical": [5]}
    assert_same(
        spread.Index(blocks(rows), **options).search(rows[:30], 4),
        nearkin.Index(rows, **options).search(rows[:30], 4),
    )


@pytest.mark.parametrize(
    ("name", "y"), [("KNeighborsClassifier", LABELS), ("KNeighborsRegressor", VALUES[:, 0])]
)
def test_score_takes_arrays_of_unknown_size(name, y):
    kept, mask = X[:, 0] > 0, blocks()[:, 0] > 0
    rows, outcomes, weights = blocks()[mask], da.from_array(y, CHUNKS[:1])[mask], blocks()[:, 0][mask]
    found = getattr(spread, name)().fit(rows, outcomes).score(rows, outcomes, weights)
    assert found == getattr(nearkin, name)().fit(X[kept], y[kept]).score(X[kept], y[kept], X[kept, 0])


def test_within_takes_a_frame():
    dd, pl, pa = map(pytest.importorskip, ("dask.dataframe", "polars", "pyarrow"))
    index, expected = spread.Index(blocks()), nearkin.Index(X).within(Q, 90)
    frame = pd.DataFrame(Q, columns=list("abcdef"))
    for queries in frame, dd.from_pandas(frame, 3), pl.from_pandas(frame), pa.table(frame), Q.tolist():
        assert_same(index.within(queries, 90), expected)
