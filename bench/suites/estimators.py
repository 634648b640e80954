"""Estimators: prediction, choosing k, radius queries and graphs

Every time includes `fit`. "nearkin Index" is the bare search for the same neighbours. Where rows tie,
the peers break the tie by position, so some predictions differ."""

import warnings
from functools import partial

import numpy as np
import sklearn.neighbors
import sklearnex.neighbors
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from bench.datasets import points
from bench.harness import Case

MODULES = {"nearkin": nearkin, "scikit-learn": sklearn.neighbors, "intelex": sklearnex.neighbors}
KS = list(range(1, 51))
FOLDS = KFold(5, shuffle=True, random_state=0)


def labelled(name, queries, kind):
    X, Q = points(name, queries)
    signal = X[:, 0] + X[:, 1] + X[:, 0].std() * np.random.default_rng(0).normal(size=len(X))
    return X, signal if kind == "Regressor" else np.digitize(signal, np.quantile(signal, [0.3, 0.7])), Q


def with_copies(kind):
    """20,000 training rows, and 5,000 queries, of which few are distinct."""
    rng = np.random.default_rng(0)
    rows = {
        "3 flags": rng.integers(2, size=(25_000, 3)).astype(float),
        "one-hot, 30 levels": np.eye(30)[rng.integers(30, size=25_000)],
        "half zeros": rng.normal(size=(25_000, 3)) * rng.integers(2, size=(25_000, 1)),
    }[kind]
    X, Q = rows[:20_000], rows[20_000:]
    return X, X @ rng.normal(size=X.shape[1]), Q


def with_radius(name, queries, kind):
    """The radius is the one that holds about 30 rows."""
    X, y, Q = labelled(name, queries, kind)
    return X, y, Q, float(np.median(nearkin.Index(X, n_jobs=1).search(Q[:200], 30).distances[:, -1]))


def predict(module, kind, X, y, Q):
    return getattr(module, f"KNeighbors{kind}")(10, n_jobs=-1).fit(X, y).predict(Q)


def bare_search(X, y, Q):
    nearkin.Index(X).search(Q, 10)


def choose_k(kind, X, y, Q):
    model = getattr(nearkin, f"KNeighbors{kind}CV")(KS, cv=FOLDS)
    return model.fit(X, y).cv_results_["mean_test_score"]


def grid_search(kind, X, y, Q):
    pipeline = make_pipeline(StandardScaler(), getattr(sklearn.neighbors, f"KNeighbors{kind}")())
    grid = {f"{pipeline.steps[-1][0]}__n_neighbors": KS}
    scoring = "neg_mean_squared_error" if kind == "Regressor" else "accuracy"
    search = GridSearchCV(pipeline, grid, cv=FOLDS, scoring=scoring, n_jobs=2)
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    get_reusable_executor().shutdown(wait=True)  # The harness ends this process, but not its workers.
    return scores


def predict_within(module, kind, X, y, Q, radius, **options):
    warnings.filterwarnings("ignore", "One or more samples have no neighbors")
    if kind == "Classifier":
        options["outlier_label"] = "most_frequent"
    return getattr(module, f"RadiusNeighbors{kind}")(radius, n_jobs=-1, **options).fit(X, y).predict(Q)


def k_graph(module, X, y, Q, radius, **options):
    model = module.KNeighborsTransformer(n_neighbors=15, n_jobs=-1, **options)
    return model.fit(X).transform(Q).sum(axis=1)


def radius_graph(module, X, y, Q, radius, **options):
    model = module.RadiusNeighborsTransformer(radius=radius, n_jobs=-1, **options)
    return model.fit(X).transform(Q).sum(axis=1)


def against_both_algorithms(run, *arguments, tree_first):
    algorithms = ["kd_tree", "brute"] if tree_first else ["brute", "kd_tree"]
    return {"nearkin": partial(run, nearkin, *arguments)} | {
        f"scikit-learn: {name}": partial(run, sklearn.neighbors, *arguments, algorithm=name)
        for name in algorithms
    }


CASES = [
    *(
        Case(
            f"{kind.lower()}, {name}",
            partial(labelled, name, 5000, kind),
            {library: partial(predict, module, kind) for library, module in MODULES.items()}
            | {"nearkin Index": bare_search},
        )
        for kind, name in [
            ("Classifier", "normal 50000x32"),
            ("Regressor", "normal 20000x128"),
            ("Classifier", "letter"),
        ]
    ),
    *(
        Case(
            f"regressor, {kind}",
            partial(with_copies, kind),
            {library: partial(predict, module, "Regressor") for library, module in MODULES.items()},
        )
        for kind in ("3 flags", "one-hot, 30 levels", "half zeros")
    ),
    *(
        Case(
            f"choose k from 1 to 50, {kind.lower()}, {name}",
            partial(labelled, name, 1, kind),
            {"nearkin": partial(choose_k, kind), "scikit-learn": partial(grid_search, kind)},
            limit=60,
        )
        for kind, name in [("Classifier", "normal 20000x3"), ("Regressor", "normal 20000x8")]
    ),
    *(
        Case(
            f"{title}, {name}",
            partial(with_radius, name, 10000, kind),
            against_both_algorithms(*run, tree_first=name.endswith("x3")),
        )
        for name in ("normal 50000x3", "normal 20000x32")
        for title, kind, *run in [
            ("radius classifier", "Classifier", predict_within, "Classifier"),
            ("radius regressor", "Regressor", predict_within, "Regressor"),
            ("k graph", "Regressor", k_graph),
            ("radius graph", "Regressor", radius_graph),
        ]
    ),
]
