"""What users could have saved with a released nearkin, and the questions to ask of it.

`python tests/released.py N`, run on the release that writes format N, saves each case with its answers.
A case is never changed, since older records hold its tables' answers; new ones may be added.
"""

import lzma
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import KFold

import nearkin as nk
from nearkin import spatial

FIXTURES = Path(__file__).parent / "fixtures"
ROWS, LONG_ROWS, QUERIES = 48, 600, 12


def tables():
    """Training rows and queries of each kind. RandomState's streams never change."""
    random = np.random.RandomState(0)
    size = ROWS + QUERIES
    numbers = random.normal(size=(size, 3)) * [1, 2, 3]
    mixed = pd.DataFrame(
        {
            "length": numbers[:, 0],
            "count": random.randint(0, 9, size),
            "tree": random.choice(["ash", "elm", "oak"], size),
            "grade": pd.Categorical(random.choice(["low", "high"], size), ["low", "high"], ordered=True),
            "felled": random.rand(size) < 0.5,
            "planted": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.randint(0, 900, size), "D"),
        },
        index=np.arange(size) + 100,
    )
    kinds = {
        "numbers": numbers,
        "float32": numbers.astype(np.float32),
        "tied": random.randint(0, 3, (size, 2)).astype(float),
        "missing": np.where(random.rand(size, 3) < 0.2, np.nan, numbers),
        "sparse": sparse.csr_array(np.where(random.rand(size, 3) < 0.3, 0, numbers)),
        "dated": mixed[["length", "planted"]],
        "zoned": mixed.assign(planted=mixed.planted.dt.tz_localize("Asia/Tokyo")),
        "dummies": pd.get_dummies(mixed[["length", "tree"]]),
        "mixed": mixed,
        "mixed_missing": mixed.assign(
            length=mixed.length.where(random.rand(size) > 0.2), tree=mixed.tree.where(random.rand(size) > 0.2)
        ),
        "distances": np.abs(numbers[:, :1] - numbers[:ROWS, 0]),
    }
    return {kind: (table[:ROWS], table[ROWS:]) for kind, table in kinds.items()}


def long_tables():
    """Tables with enough rows for kriging, a trend, principal components and lists, and their outcomes."""
    random = np.random.RandomState(2)
    size = LONG_ROWS + QUERIES
    numbers = random.normal(size=(size, 5))
    shops = pd.DataFrame(numbers, columns=list("abcde")).assign(
        shop=random.choice(list("klmnopqrstuvwxyz"), size),
        day=pd.Timestamp("2021-01-01") + pd.to_timedelta(random.randint(0, 700, size), "D"),
    )
    wide = (numbers @ random.normal(size=(5, 200)) + random.normal(size=(size, 200))).round(1)
    kinds = {
        "long": numbers,
        "shops": shops,
        "shops_missing": shops.assign(a=shops.a.where(random.rand(size) > 0.1)),
        "wide": wide[-250 - QUERIES :],
        "wide_sparse": sparse.csr_array(np.where(abs(wide) > 3, wide, 0)[-250 - QUERIES :]),
        "copies": np.vstack([numbers[:400], numbers[:200], numbers[-QUERIES:]]),
        "clusters": (3 * random.randint(0, 2, (size, 24)) + random.normal(size=(size, 24))).astype("f4"),
    }
    a, b, c = numbers[:LONG_ROWS, :3].T
    noise = random.normal(size=LONG_ROWS)
    outcomes = {
        "steps": 3.0 * (a > 0) * (b > 0) + np.sign(c) + 0.05 * noise,
        "skewed": np.exp(0.4 * numbers[:LONG_ROWS].sum(axis=1) + 0.3 * noise),
        "weak": numbers[:LONG_ROWS].sum(axis=1) + 2 * noise > 1,
        "three": np.digitize(a * b + c + 0.3 * noise, [-0.7, 0.7]),
    }
    return {kind: (table[:-QUERIES], table[-QUERIES:]) for kind, table in kinds.items()}, outcomes


LONG_TABLES, LONG_OUTCOMES = long_tables()
TABLES = tables() | LONG_TABLES
LABELS = np.array(["a", "b", "a", "c", "a", "b"] * (ROWS // 6))
VALUES = np.random.RandomState(1).normal(size=ROWS)
WEIGHTS = np.arange(ROWS) % 4 * 1.5
DRAW_COUNTS = np.arange(ROWS) % 3


def fitted(model, kind, y=None, weights=None):
    if y is None:
        y = VALUES if is_regressor(model) else LABELS
    return model.fit(TABLES[kind][0], y, *[weights] * (weights is not None)), kind


def edited_index():
    index = nk.Index(TABLES["numbers"][0], "mahalanobis")
    index.add(TABLES["numbers"][1][:4])
    index.remove([1, 7])
    return index, "numbers"


def grown(model, y):
    X = TABLES["mixed"][0]
    return model.fit(X[:30], y[:30]).partial_fit(X[30:], y[30:]), "mixed"


def resampled(sampler, kind):
    sampler.fit_resample(TABLES[kind][0], LABELS)
    return sampler, kind


def cases():
    """Each case's name, its object, and the kind of table that the object takes."""
    for kind in "numbers", "tied", "mixed":
        for model in (
            nk.KNeighborsClassifier(),
            nk.KNeighborsRegressor(),
            nk.RadiusNeighborsClassifier(3, outlier_label="most_frequent"),
            nk.RadiusNeighborsRegressor(4),
            nk.KNeighborsClassifierCV(),
            nk.KNeighborsRegressorCV(),
            nk.NearestNeighbors(radius=3),
            nk.KNeighborsTransformer(),
            nk.RadiusNeighborsTransformer(radius=3),
        ):
            yield f"{type(model).__name__} on {kind}", *fitted(model, kind)
        for sampler in (
            nk.SMOTE(random_state=0),
            nk.RandomOverSampler(random_state=0),
            nk.EditedNearestNeighbours(),
            nk.CondensedNearestNeighbour(random_state=0),
        ):
            yield f"{type(sampler).__name__} on {kind}", *resampled(sampler, kind)
    for kind in "missing", "mixed_missing":
        yield f"KNNImputer on {kind}", *fitted(nk.KNNImputer(), kind)
        imputer = nk.KNNImputer(metric="gower", weights="triangular", statistic="median", add_indicator=True)
        yield f"KNNImputer with options on {kind}", *fitted(imputer.set_output(transform="pandas"), kind)
        yield f"gower on {kind}", *fitted(nk.KNeighborsRegressor(metric="gower"), kind)
        yield f"nan_euclidean on {kind}", *fitted(nk.KNeighborsClassifier(metric="nan_euclidean"), kind)
    for kind in "float32", "sparse", "dated", "zoned", "dummies":
        yield f"regressor on {kind}", *fitted(nk.KNeighborsRegressor(), kind)
        yield f"scaled classifier on {kind}", *fitted(nk.KNeighborsClassifier(scale="robust"), kind)
    for kind in "numbers", "float32", "sparse":
        yield f"Index on {kind}", nk.Index(TABLES[kind][0], "cosine"), kind
    yield "edited Index", *edited_index()
    yield "precomputed", *fitted(nk.KNeighborsRegressor(metric="precomputed"), "distances")
    metric = DistanceMetric.get_metric("minkowski", p=3)
    yield "metric object", *fitted(nk.KNeighborsRegressor(metric=metric), "numbers")
    yield "all ties", *fitted(nk.KNeighborsRegressor(weights="rank", include_ties=True), "tied")
    yield "weights", *fitted(nk.KNeighborsRegressor(weights="distance"), "numbers", weights=WEIGHTS)
    yield "draw counts", *fitted(nk.KNeighborsRegressor(), "numbers", weights=DRAW_COUNTS)
    costly = nk.KNeighborsClassifier(cost=[[0, 1, 1], [5, 0, 1], [2, 1, 0]], class_weight="balanced")
    yield "cost", *fitted(costly, "mixed", weights=WEIGHTS)
    yield "two labels", *fitted(nk.KNeighborsClassifier(), "numbers", np.c_[LABELS, LABELS[::-1]])
    yield "two values", *fitted(nk.KNeighborsRegressor(), "numbers", np.c_[VALUES, VALUES[::-1]])
    yield "grown classifier", *grown(nk.KNeighborsClassifier(feature_weights={"count": 2}), LABELS)
    yield "grown regressor", *grown(nk.KNeighborsRegressor(), VALUES)
    wide = nk.KNeighborsRegressorCV(
        [2, 9], weights=["uniform", "biweight"], scale=[None, "minmax"], cv=KFold()
    )
    yield "wide grid", *fitted(wide, "numbers")
    calibrated, kind = fitted(nk.KNeighborsRegressor(), "numbers")
    calibrated.predict_interval(None)
    yield "calibrated", calibrated, kind
    for kind in "numbers", "mixed_missing":
        for model in nk.AutoKNNClassifier(), nk.AutoKNNRegressor(), nk.KNeighborsRegressorCV(degree=1):
            yield f"learning {type(model).__name__} on {kind}", *fitted(model, kind)
    for kind in "missing", "mixed_missing":
        yield f"AutoKNNImputer on {kind}", *fitted(nk.AutoKNNImputer(), kind)
        yield f"expected on {kind}", *fitted(nk.KNeighborsRegressor(metric="expected_euclidean"), kind)
    yield "learnt weights", *fitted(nk.KNeighborsClassifier(feature_weights="learn"), "mixed")
    yield "LocalOutlierFactor", *fitted(nk.LocalOutlierFactor(5, novelty=True), "numbers")
    for tree in nk.KDTree, nk.BallTree, spatial.KDTree, spatial.cKDTree:
        yield f"{tree.__module__}.{tree.__name__}", tree(TABLES["numbers"][0]), "numbers"
    for dtype in "float16", "uint8", "bool":
        yield f"Index of {dtype}", nk.Index(TABLES["tied"][0].astype(dtype), "inner_product"), "tied"
    yield from long_cases()
    yield "never fitted", nk.KNeighborsClassifier(3, weights="distance"), None
    yield "Report", nk.diagnose(TABLES["mixed_missing"][0], LABELS), None
    yield "Neighbors", nk.Index(TABLES["numbers"][0]).search(None, 2), None
    yield "RadiusNeighbors", nk.Index(TABLES["numbers"][0]).within(None, 1), None


def long_cases():
    def auto(outcome):
        return nk.AutoKNNRegressor() if outcome in ("steps", "skewed") else nk.AutoKNNClassifier()

    for outcome, y in LONG_OUTCOMES.items():
        for kind in "long", "shops", "shops_missing":
            yield f"Auto for {outcome} on {kind}", *fitted(auto(outcome), kind, y)
    for outcome in "skewed", "weak":
        y = LONG_OUTCOMES[outcome]
        yield f"Auto for {outcome} on wide", *fitted(auto(outcome), "wide", y[-250:])
        yield f"Auto for {outcome} on wide_sparse", *fitted(auto(outcome), "wide_sparse", y[-250:])
        yield f"Auto for {outcome} on copies", *fitted(auto(outcome), "copies", np.r_[y[:400], y[:200]])
        yield (
            f"Auto for weighted {outcome}",
            *fitted(auto(outcome), "long", y, np.arange(LONG_ROWS) % 4 * 0.7),
        )
    both = np.c_[LONG_OUTCOMES["steps"], LONG_OUTCOMES["skewed"]]
    yield "Auto for two values", *fitted(nk.AutoKNNRegressor(), "long", both)
    both = np.c_[LONG_OUTCOMES["weak"], LONG_OUTCOMES["three"]]
    yield "Auto for two labels", *fitted(nk.AutoKNNClassifier(), "long", both)
    yield (
        "AutoKNNImputer on shops_missing",
        *fitted(nk.AutoKNNImputer(), "shops_missing", np.zeros(LONG_ROWS)),
    )
    yield "dated CV", *fitted(nk.KNeighborsRegressorCV(), "shops", LONG_OUTCOMES["steps"])
    yield (
        "regressor with recall",
        *fitted(nk.KNeighborsRegressor(recall=0.9), "clusters", LONG_OUTCOMES["steps"]),
    )
    yield "Index with recall", nk.Index(TABLES["clusters"][0], recall=0.9), "clusters"


def listed_rows():
    """Rows of so few dimensions, and so many, that `recall` builds lists; and queries like them."""
    random = np.random.RandomState(3)
    rows = random.normal(size=(45_000 + QUERIES, 3)) @ random.normal(size=(3, 12))
    rows = 8 * rows + 2 * random.normal(size=rows.shape)
    return np.split(rows.round().astype(np.int8), [-QUERIES])


def index_files():
    """Each case's name, an index to save as a file, and its queries."""
    for name, saved, kind in cases():
        if isinstance(saved, nk.Index):
            yield name, saved, TABLES[kind][1]
    X, Q = listed_rows()
    yield "Index with lists", nk.Index(X, recall=0.8), Q


def dask_cases():
    """A fitted one holds futures of its cluster, so only its parameters can be saved."""
    import nearkin.dask

    yield "Dask classifier", nearkin.dask.KNeighborsClassifier(3), None
    yield "Dask regressor", nearkin.dask.KNeighborsRegressor(3), None


def answers(saved, kind):
    """What `saved` says about the queries of that kind of table, as lists."""
    if kind is None:
        if isinstance(saved, tuple):
            return {name: values.tolist() for name, values in saved._asdict().items()}
        return {"n_neighbors": saved.n_neighbors} if hasattr(saved, "fit") else {"text": repr(saved)}
    Q = TABLES[kind][1]
    questions = {
        "search": lambda: saved.search(Q, 4),
        "query": lambda: saved.query(Q, 4),
        "score_samples": lambda: saved.score_samples(Q),
        "kneighbors": lambda: saved.kneighbors(Q, 4),
        "radius_neighbors_graph": lambda: saved.radius_neighbors_graph(Q, mode="distance").toarray(),
        "predict": lambda: saved.predict(Q),
        "predict_proba": lambda: saved.predict_proba(Q),
        "predict_quantiles": lambda: saved.predict_quantiles(Q, [0.2, 0.5]),
        "predict_interval": lambda: saved.predict_interval(Q, 0.8),
        "explain": lambda: [saved.explain(Q)[column] for column in ("query", "neighbor", "weight")],
        "transform": lambda: saved.transform(Q),
    }
    for name in "ids", "best_score_", "standard_errors_", "sample_indices_", "parents_", "feature_names_in_":
        questions[name] = lambda name=name: getattr(saved, name)
    with warnings.catch_warnings(action="ignore"):
        return {name: as_lists(ask()) for name, ask in questions.items() if hasattr(saved, name)}


def as_lists(answer):
    if isinstance(answer, pd.DataFrame):
        return [
            as_lists(column if column.dtype == float else column.map(str)) for _, column in answer.items()
        ]
    if isinstance(answer, tuple | list):
        return [as_lists(part) for part in answer]
    return (answer.toarray() if sparse.issparse(answer) else np.asarray(answer)).tolist()


def read(version, record="public-classes"):
    """Each case's name, with its pickle or file, its kind of table or its queries, and its answers."""
    return pickle.loads(lzma.decompress((FIXTURES / f"{record}-{version}.xz").read_bytes()))


def write(version, record, content):
    (FIXTURES / f"{record}-{version}.xz").write_bytes(lzma.compress(pickle.dumps(content)))


if __name__ == "__main__":
    record = {}
    for name, saved, kind in [*cases(), *dask_cases()]:
        record[name] = pickle.dumps(saved), kind, answers(saved, kind)
    write(sys.argv[1], "public-classes", record)
    files = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, index, Q in index_files():
            index.save(path := Path(folder, "index"))
            files[name] = path.read_bytes(), Q, as_lists(nk.Index.load(path).search(Q, 4))
    write(sys.argv[1], "index-files", files)
