"""Run SciPy's own kd-tree tests, as installed with it, on nearkin's classes.

Arguments go to pytest.
"""

import scipy.spatial
from exceptions import Exceptions, run

import nearkin.spatial

LEFT_OUT = {
    "test_kdtree_comparisons": "makes SciPy's nodes",
    "test_ckdtree_view": "walks the nodes",
    "test_kdtree_tree_access": "walks the nodes",
    "test_multithreaded_tree_access": "walks the nodes",
    "test_kdtree_duplicated_inputs": "counts and walks the nodes",
    "test_kdtree_weights": "reads the weight of each node",
}
DIFFERENT = {
    "test_ckdtree_parallel": "ends by expecting an error where os.cpu_count() is None; nearkin works there",
}
if tuple(map(int, scipy.__version__.split(".")[:2])) < (1, 18):
    DIFFERENT["test_kdtree_attributes"] = (
        "ends by expecting the caller's array as `data`, which is now a view of it"
    )


def pytest_configure(config):
    for name in nearkin.spatial.__all__:
        setattr(scipy.spatial, name, getattr(nearkin.spatial, name))
    config.pluginmanager.register(Exceptions(LEFT_OUT, DIFFERENT))


if __name__ == "__main__":
    run("run_scipy", ["scipy.spatial.tests.test_kdtree"])
