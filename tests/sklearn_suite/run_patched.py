"""Run the installed tests of libraries that search for neighbours, under `nearkin.patch()`.

Arguments go to pytest. Their data is small, so here nearkin searches any number of rows.
"""

from exceptions import Exceptions, run

import nearkin
from nearkin._patching import replacement

# Only the files whose code searches.
MODULES = [
    *(
        f"sklearn.cluster.tests.test_{name}"
        for name in ("dbscan", "hdbscan", "hierarchical", "mean_shift", "optics", "spectral")
    ),
    *(
        f"sklearn.manifold.tests.test_{name}"
        for name in ("isomap", "locally_linear", "spectral_embedding", "t_sne")
    ),
    *(
        f"sklearn.neighbors.tests.test_{name}"
        for name in ("ball_tree", "graph", "kd_tree", "kde", "lof", "neighbors", "neighbors_tree")
    ),
    "sklearn.semi_supervised",
    "sklearn.feature_selection.tests.test_mutual_info",
    "sklearn.impute.tests.test_knn",
    "scipy.spatial.tests.test_kdtree",
    "scipy.interpolate.tests.test_ndgriddata",
    "imblearn.over_sampling",
    "imblearn.under_sampling",
    "imblearn.combine",
    "networkx.generators.tests.test_geometric",
]
LEFT_OUT = {}
DIFFERENT = {
    "test_k_and_radius_neighbors_duplicates": "expects a tie to go to row 1, where nearkin takes row 0",
    "test_ckdtree_parallel": "ends by expecting an error where os.cpu_count() is None; nearkin works there",
    "test_tsne_with_different_distance_metrics[barnes_hut-cosine-cosine_distances]": (
        "expects the very bits of scikit-learn's float32 cosines"
    ),
}


def pytest_configure(config):
    replacement.MIN_ROWS = 1
    nearkin.patch()
    config.pluginmanager.register(Exceptions(LEFT_OUT, DIFFERENT))


if __name__ == "__main__":
    run("run_patched", MODULES)
