"""Run scikit-learn's own neighbour tests, as installed with it, on nearkin's classes.

Arguments go to pytest.
"""

import sklearn.impute
import sklearn.neighbors
from exceptions import Exceptions, run

import nearkin
from nearkin._estimators.neighbors import KNeighborsMixin

MODULES = [
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.impute.tests.test_knn",
]
LEFT_OUT = {
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
}
# These run, and must fail.
DIFFERENT = {
    "test_k_and_radius_neighbors_duplicates": "expects a tie to go to row 1, where nearkin takes row 0",
    "test_lof_duplicate_samples": "expects a warning, but a row with k copies takes k distinct neighbours",
}


def pytest_configure(config):
    for module in sklearn.neighbors, sklearn.impute:
        for name in set(module.__all__) & set(nearkin.__all__):
            setattr(module, name, getattr(nearkin, name))
    # One test tells k estimators from radius estimators by this base class.
    sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin
    config.pluginmanager.register(Exceptions(LEFT_OUT, DIFFERENT))


if __name__ == "__main__":
    run("run", MODULES)
