"""Identical rows, and exclusion by group

nearkin against itself, build included. "distinct" does the same job on as many rows of normal noise, and
"plain" the same search with no row left out. In the groups, each of 10 rows is a slightly moved copy of
one."""

import numpy as np

from bench.datasets import points
from bench.harness import Case, Contender
from nearkin import Index, KNeighborsRegressor

ROWS = 100_000


def few(rng):
    return rng.integers(0, 2, (ROWS, 6)).astype(float)


def one_hot(rng):
    return np.eye(30)[rng.integers(0, 30, ROWS)]


def half_zeros(rng):
    return rng.normal(size=(ROWS, 8)) * (rng.random((ROWS, 1)) < 0.5)


def graph(X):
    Index(X).search(None, 5)


def predict(X):
    KNeighborsRegressor().fit(X, np.arange(len(X))).predict(X[:20_000])


def noise(X):
    return (np.random.default_rng(1).normal(size=X.shape),)


def grouped(name):
    originals, _ = points(name, 0)
    groups = np.arange(50_000) // 10
    X = originals[groups]
    X += 0.01 * X.std(axis=0) * np.random.default_rng(0).standard_normal(X.shape, np.float32)
    return X, X[::10], groups, groups[::10]


def other_groups(X, Q, row_groups, query_groups):
    Index(X).search(Q, 30, exclude=(row_groups, query_groups))


def any_group(X, Q, row_groups, query_groups):
    Index(X).search(Q, 30)


CASES = [
    *(
        Case(
            f"{job.__name__}: {make.__name__.replace('_', ' ')}",
            lambda make=make: (make(np.random.default_rng(0)),),
            {"nearkin": job, "nearkin distinct": Contender(job, noise)},
            rounds=1,
        )
        for job in (graph, predict)
        for make in (few, one_hot, half_zeros)
    ),
    *(
        Case(
            f"exclude: {name}, k=30",
            lambda name=name: grouped(name),
            {"nearkin": other_groups, "nearkin plain": any_group},
        )
        for name in ("cities", "glove", "minilm")
    ),
]
