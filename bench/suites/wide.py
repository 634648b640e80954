"""Every public class and method

Speed-up over scikit-learn, SciPy or imbalanced-learn (for the Auto predictors, a default random forest),
given the same container, for `fit` plus the method named. For `search`, `kneighbors` and k-nearest `predict`,
it is over scikit-learn-intelex where that is faster. imbalanced-learn fails on polars, and is given pandas
there. The shapes are used nowhere else: 200 x 5 float64, 20,000 x 23 float32 and 1,000,000 x 4 float64, of
skewed, correlated columns, with 100, 2,000 and 20,000 queries. A time is shown where there is no peer.
Condensing is compared by each class's number of rows kept, which depends on the order of the visits."""

import warnings
from functools import cache, partial
from itertools import product
from types import SimpleNamespace

import imblearn.over_sampling
import imblearn.under_sampling
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
import scipy.spatial
import sklearn.ensemble
import sklearn.impute
import sklearn.neighbors
import sklearnex.neighbors
from sklearn.model_selection import GridSearchCV, KFold

import nearkin
import nearkin.spatial
from bench.harness import Case, Contender, same_values
from bench.machine import THREADS

DEFAULT = False
SHAPES = [(200, 5, 100, "float64"), (20_000, 23, 2000, "float32"), (1_000_000, 4, 20_000, "float64")]
KS = [1, 5, 15]
# At a million rows these take seconds, and run on arrays only. Condensing, whose work grows as rows x rows
# kept, does not run at all.
LONG = ("Auto", "LocalOutlierFactor", "spatial", "KDTree", "BallTree")
INTELEX_DOES = (".search", ".kneighbors", "KNeighborsClassifier.predict", "KNeighborsRegressor.predict")


def columns(X):
    return {f"x{place}": column for place, column in enumerate(X.T)}


CONTAINERS = {
    "array": lambda X: X,
    "pandas": lambda X: pd.DataFrame(columns(X)),
    "polars": lambda X: pl.DataFrame(columns(X), nan_to_null=True),
}
VECTOR_COLUMNS = {"pandas": lambda X: pd.Series(list(X)), "polars": pl.Series}


@cache
def table(rows, width, queries, dtype):
    rng = np.random.default_rng(8)
    X = (rng.gamma(3, size=(rows + queries, width)) @ rng.normal(size=(width, width))).astype(dtype)
    value = (X[queries:, 0] + X[queries:, 1] + rng.normal(size=rows)).astype(float)
    X, Q = X[queries:], X[:queries]
    incomplete = np.where(rng.random(Q.shape) < 0.02, np.nan, Q)
    # Between two rows, since libraries round differently a row that lies at the radius.
    radius = np.median([np.sort(np.linalg.norm(X - q, axis=1))[10:12].mean() for q in Q[:5]])
    label = np.digitize(value, np.quantile(value, [0.6, 0.9]))
    n_jobs = THREADS if rows > 200 else None  # starting scikit-learn's threads would cost more than the job
    return (
        SimpleNamespace(
            n_jobs=n_jobs, X=X, Q=Q, incomplete=incomplete, value=value, label=label, radius=float(radius)
        ),
    )


def contained(containers, container, library, data):
    if container == "polars" and library.__name__.startswith("imblearn"):
        container = "pandas"
    wrap = containers[container]
    warnings.simplefilter("ignore")  # some queries have no row within the radius
    return library, SimpleNamespace(
        **vars(data) | {name: wrap(getattr(data, name)) for name in ("X", "Q", "incomplete")}
    )


def method(kind, name, target="label", **options):
    """The job of fitting a class and calling one of its methods on the queries."""

    def job(library, data):
        radius = {"radius": data.radius} if "adius" in kind + name else {}
        model = getattr(library, kind)(n_jobs=data.n_jobs, **radius, **options).fit(
            data.X, getattr(data, target)
        )
        return getattr(model, name)(data.Q)

    return f"{kind}.{name}", job


def resampler(kind, **options):
    def job(library, data):
        threads = {"n_jobs": data.n_jobs} if "Edited" in kind else {}
        return np.bincount(getattr(library, kind)(**threads, **options).fit_resample(data.X, data.label)[1])

    return f"{kind}.fit_resample", job


def tuned(kind, target, scoring):
    def job(library, data):
        folds = KFold(3)
        if library is nearkin:
            model = getattr(library, f"{kind}CV")(n_neighbors=KS, weights="uniform", scale=None, cv=folds)
        else:
            base = getattr(library, kind)(n_jobs=data.n_jobs)
            model = GridSearchCV(base, {"n_neighbors": KS}, cv=folds, scoring=scoring)
        return model.fit(data.X, getattr(data, target)).cv_results_["mean_test_score"]

    return f"{kind}CV.fit", job


def from_neighbours(kind, name, ours, theirs):
    """A method that scikit-learn lacks, beside the few lines that a user would write on `kneighbors`."""

    def job(library, data):
        y = data.label if "Classifier" in kind else data.value
        model = getattr(library, kind)(n_jobs=data.n_jobs).fit(data.X, y)
        return ours(model, data.Q) if library is nearkin else theirs(model, data.Q, y)

    return f"{kind}.{name}", job


def outcomes(model, Q, y):
    return y[model.kneighbors(Q, return_distance=False)]


def conformal(model, Q, y):
    half_width = np.quantile(abs(y - model.predict(None)), 0.9)
    return model.predict(Q) + np.array([[-half_width], [half_width]])


def search(library, data):
    if library is nearkin:
        return nearkin.Index(data.X).search(data.Q, 7)
    return library.NearestNeighbors(n_jobs=data.n_jobs).fit(data.X).kneighbors(data.Q, 7)


def within(library, data):
    if library is nearkin:
        return np.diff(nearkin.Index(data.X).within(data.Q, data.radius)[2])
    found = library.NearestNeighbors(n_jobs=data.n_jobs).fit(data.X).radius_neighbors(data.Q, data.radius)
    return np.array([*map(len, found[1])])


def stored_as(convert, metric="euclidean"):
    """Other types of input. Only arrays have them."""

    def job(library, data):
        X, Q = convert(data.X), convert(data.Q)
        if library is nearkin:
            return nearkin.Index(X, metric).search(Q, 7)
        return library.NearestNeighbors(metric=metric, n_jobs=data.n_jobs).fit(X).kneighbors(Q, 7)

    return job


def vector_column(library, data):
    """The peer needs the vectors stacked first."""
    X, Q = data.X, data.Q
    if library is not nearkin:
        X, Q = np.stack(X.to_numpy()), np.stack(Q.to_numpy())
    return search(library, SimpleNamespace(X=X, Q=Q, n_jobs=data.n_jobs))


def other_groups(library, data):
    """The peer asks for more, and drops the rows of the query's group."""
    rows, queries = np.arange(len(data.X)) // 4, np.arange(len(data.Q))
    if library is nearkin:
        return nearkin.Index(data.X).search(data.Q, 7, exclude=(rows, queries)).indices
    found = library.NearestNeighbors(n_jobs=data.n_jobs).fit(data.X).kneighbors(data.Q, 7 + 4)[1]
    return np.take_along_axis(found, (rows[found] == queries[:, None]).argsort(kind="stable")[:, :7], 1)


def tree(kind, ask):
    return lambda library, data: ask(getattr(library, kind)(data.X), data)


def spatial(ask):
    """SciPy's tree is at its best unbalanced, and on all threads."""

    def job(library, data):
        def build(X):
            return library.KDTree(np.asarray(X), balanced_tree=False, compact_nodes=False)

        return ask(build, data, data.n_jobs or 1)

    return job


def auto(kind, target):
    """Beside a default random forest. The models differ, so only the length of the answer is compared."""

    def job(library, data):
        model = getattr(library, f"{'AutoKNN' if library is nearkin else 'RandomForest'}{kind}")()
        return len(model.fit(data.X, getattr(data, target)).predict(data.Q))

    return f"AutoKNN{kind}.predict", job


def partial_fit(library, data):
    """The peer can only fit again."""
    model = library.KNeighborsClassifier(n_jobs=data.n_jobs).fit(data.X, data.label)
    labels = data.label[: len(data.Q)]
    if library is nearkin:
        model.partial_fit(data.Q, labels)
    else:
        model.fit(np.vstack([data.X, data.Q]), np.r_[data.label, labels])
    return model.predict(data.Q)


NEIGHBOURS = [
    ("Index.search", search),
    ("Index.within", within),
    *(
        method("NearestNeighbors", name + graph)
        for name in ("kneighbors", "radius_neighbors")
        for graph in ("", "_graph")
    ),
    method("KNeighborsTransformer", "transform"),
    method("RadiusNeighborsTransformer", "transform"),
    ("kneighbors_graph", lambda library, data: library.kneighbors_graph(data.X, 3, n_jobs=data.n_jobs)),
    (
        "radius_neighbors_graph",
        lambda library, data: library.radius_neighbors_graph(data.X, data.radius / 2, n_jobs=data.n_jobs),
    ),
    method("KNeighborsClassifier", "predict"),
    method("KNeighborsClassifier", "predict_proba", weights="distance"),
    ("KNeighborsClassifier.partial_fit", partial_fit),
    from_neighbours(
        "KNeighborsClassifier",
        "explain",
        lambda model, Q: len(model.explain(Q)),
        lambda *given: outcomes(*given).size,
    ),
    method("KNeighborsRegressor", "predict", "value"),
    from_neighbours(
        "KNeighborsRegressor",
        "predict, return_std",
        lambda model, Q: model.predict(Q, return_std=True)[1],
        lambda *given: outcomes(*given).std(axis=1, ddof=1),
    ),
    from_neighbours(
        "KNeighborsRegressor",
        "predict_quantiles",
        lambda model, Q: np.ravel(model.predict_quantiles(Q, [0.5])),
        lambda *given: np.median(outcomes(*given), axis=1),
    ),
    from_neighbours(
        "KNeighborsRegressor",
        "predict_interval",
        lambda model, Q: np.mean(model.predict_interval(Q), axis=0),
        lambda *given: conformal(*given).mean(axis=0),
    ),
    method("RadiusNeighborsClassifier", "predict", outlier_label="most_frequent"),
    method("RadiusNeighborsClassifier", "predict_proba", outlier_label="most_frequent"),
    method("RadiusNeighborsRegressor", "predict", "value"),
    ("Index.search, exclude", other_groups),
    *(
        (f"{kind}.query", tree(kind, lambda built, data: built.query(data.Q, 7)))
        for kind in ("KDTree", "BallTree")
    ),
    (
        "KDTree.query_radius",
        tree("KDTree", lambda built, data: [*map(len, built.query_radius(data.Q, data.radius))]),
    ),
    (
        "LocalOutlierFactor.fit_predict",
        lambda library, data: library.LocalOutlierFactor(n_jobs=data.n_jobs).fit_predict(data.X),
    ),
    tuned("KNeighborsClassifier", "label", "accuracy"),
    tuned("KNeighborsRegressor", "value", "neg_mean_squared_error"),
]
SPATIAL = {
    "query": lambda build, data, workers: build(data.X).query(data.Q, 7, workers=workers),
    "query_ball_point": lambda build, data, workers: [
        *map(len, build(data.X).query_ball_point(data.Q, data.radius, workers=workers))
    ],
    "query_ball_tree": lambda build, data, _: [
        *map(len, build(data.Q).query_ball_tree(build(data.X), data.radius))
    ],
    "query_pairs": lambda build, data, _: len(
        build(data.X).query_pairs(data.radius / 2, output_type="ndarray")
    ),
    "count_neighbors": lambda build, data, _: build(data.Q).count_neighbors(build(data.X), data.radius),
    "sparse_distance_matrix": lambda build, data, _: len(
        build(data.Q).sparse_distance_matrix(build(data.X), data.radius, output_type="ndarray")
    ),
}
STORED = {
    "float16": stored_as(lambda X: X.astype(np.float16)),
    "int8": stored_as(lambda X: X.clip(-128, 127).astype(np.int8)),
    "booleans, Jaccard": stored_as(
        lambda X: (X[:, :, None] > np.linspace(-20, 20, 8)).reshape(len(X), -1), "jaccard"
    ),
    "cosine": stored_as(np.asarray, "cosine"),
}
# Peer's name, its module, and the jobs that it can do.
JOBS = [
    ("scikit-learn", sklearn.neighbors, NEIGHBOURS),
    (
        "scikit-learn",
        sklearn.impute,
        [
            (
                "KNNImputer.transform",
                lambda library, data: library.KNNImputer().fit(data.X).transform(data.incomplete),
            )
        ],
    ),
    (
        "imbalanced-learn",
        imblearn.over_sampling,
        [resampler(kind, random_state=0) for kind in ("SMOTE", "RandomOverSampler")],
    ),
    (
        "imbalanced-learn",
        imblearn.under_sampling,
        [resampler("EditedNearestNeighbours"), resampler("CondensedNearestNeighbour", random_state=0)],
    ),
    ("SciPy", scipy.spatial, [(f"spatial.KDTree.{name}", spatial(ask)) for name, ask in SPATIAL.items()]),
    ("random forest", sklearn.ensemble, [auto("Classifier", "label"), auto("Regressor", "value")]),
    (
        None,
        None,
        [
            ("diagnose", lambda library, data: str(library.diagnose(data.X, data.label))),
            (
                "AutoKNNImputer.transform",
                lambda library, data: library.AutoKNNImputer().fit(data.X).transform(data.incomplete),
            ),
        ],
    ),
]


def comparable(answer):
    """Neighbours by their sorted distances, and a graph by the sum of each row's column numbers."""
    if isinstance(answer, tuple):
        return np.array([np.sum(row) for row in answer[0]])
    if scipy.sparse.issparse(answer):
        return (answer != 0) @ np.arange(answer.shape[1])
    return answer


def case(name, job, shape, container, peer, module, containers=CONTAINERS):
    libraries = {"nearkin": nearkin.spatial if module is scipy.spatial else nearkin, peer: module}
    if name.endswith(INTELEX_DOES) or (name.startswith("Index.search, ") and "Jaccard" not in name):
        libraries["intelex"] = sklearnex.neighbors
    return Case(
        f"{name} @ {shape[0]:,} {container}",
        partial(table, *shape),
        {
            each: Contender(job, partial(contained, containers, container, library))
            for each, library in libraries.items()
            if library
        },
        lambda answer, ours, data: same_values(comparable(answer), comparable(ours)),
        limit=1,
        rounds=1,
    )


def cases_of(shape):
    for peer, module, jobs in JOBS:
        for (name, job), container in product(jobs, CONTAINERS):
            if shape[0] < 10**6 or (
                container == "array" if name.startswith(LONG) else "Condensed" not in name
            ):
                yield case(name, job, shape, container, peer, module)
    for name, job in STORED.items():
        yield case(f"Index.search, {name}", job, shape, "array", "scikit-learn", sklearn.neighbors)
    for container in VECTOR_COLUMNS:
        name = "Index.search, a column of vectors"
        yield case(name, vector_column, shape, container, "scikit-learn", sklearn.neighbors, VECTOR_COLUMNS)


CASES = [each for shape in SHAPES for each in cases_of(shape)]
