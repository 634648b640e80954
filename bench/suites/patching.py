"""Other libraries under `nearkin.patch()`

Each program is the same on both sides, with default settings, and is timed whole. The last two spend most
of their time on other things than the search."""

import numpy as np
import scipy.interpolate
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from skimage.metrics import hausdorff_distance
from sklearn import cluster, feature_selection, impute, manifold, metrics, neighbors, semi_supervised

import nearkin
from bench.datasets import load, points
from bench.harness import Case, Contender, same_values


def rows(name, count, dtype="float64"):
    return lambda: (points(name, 0, dtype)[0][:count].copy(),)


def labelled_images(count):
    def data():
        X, y = load("fashion")
        return np.asarray(X[:count], np.float32), np.asarray(y[:count])

    return data


def with_gaps():
    (X,) = rows("glove", 5_000)()
    return (np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X),)


def outlines():
    """Two images of where the cities are."""
    (X,) = rows("cities", 200_000)()
    return tuple(np.histogram2d(*half.T[:2], bins=2000)[0] > 0 for half in (X[::2], X[1::2]))


def dbscan(X):
    radius = np.median(np.sort(metrics.pairwise_distances(X[:20], X), axis=1)[:, 10])
    return cluster.DBSCAN(radius).fit_predict(X)


def classify(X, y):
    """The first 20,000 rows predict the rest."""
    return neighbors.KNeighborsClassifier().fit(X[:20_000], y[:20_000]).predict(X[20_000:])


def information(X):
    return feature_selection.mutual_info_regression(X[:, 1:4], X[:, 0], random_state=0)


def grid(X):
    axes = np.meshgrid(*(np.linspace(column.min(), column.max(), 700) for column in X.T[:2]))
    return scipy.interpolate.griddata(X[:, :2], X[:, 0], tuple(axes), method="nearest")


def spread(X, y):
    return semi_supervised.LabelSpreading("knn").fit(X, np.where(np.arange(len(y)) % 5, -1, y)).transduction_


def patched(*data):
    nearkin.patch()  # each contender has a process of its own
    return data


def case(name, data, program):
    contenders = {"nearkin": Contender(program, patched), "unpatched": program}
    return Case(name, data, contenders, same_values, limit=120, rounds=1)


CASES = [
    case("DBSCAN, 100,000 points of a building", rows("building", 100_000), dbscan),
    case("DBSCAN, 20,000 word vectors", rows("glove", 20_000), dbscan),
    case("KNeighborsClassifier, 20,000 images, 2,000 queries", labelled_images(22_000), classify),
    case("KNeighborsClassifier, 20,000 images, one query", labelled_images(20_001), classify),
    case("LabelSpreading, 10,000 images", labelled_images(10_000), spread),
    case("mutual_info_regression, 50,000 rows", rows("glove", 50_000), information),
    case("KNNImputer, 5,000 word vectors", with_gaps, lambda X: impute.KNNImputer().fit_transform(X)),
    case("PyOD's LOF, 20,000 word vectors", rows("glove", 20_000), lambda X: LOF().fit(X).decision_scores_),
    case("PyOD's KNN, 50,000 flights", rows("flights", 50_000), lambda X: KNN().fit(X).decision_scores_),
    case(
        "imbalanced-learn's editing, 10,000 images",
        labelled_images(10_000),
        lambda X, y: EditedNearestNeighbours().fit(X, y).fit_resample(X, y)[1],
    ),
    case("SciPy's griddata, 200,000 cities", rows("cities", 200_000), grid),
    case("scikit-image's Hausdorff distance", outlines, hausdorff_distance),
    case(
        "imbalanced-learn's SMOTE, 10,000 images",
        labelled_images(10_000),
        lambda X, y: SMOTE(random_state=0).fit_resample(X, y < 3)[0],
    ),
    case("Isomap, 1,500 word vectors", rows("glove", 1_500), lambda X: manifold.Isomap().fit(X).dist_matrix_),
    case(
        "KernelDensity, 5,000 cities",
        rows("cities", 5_000),
        lambda X: neighbors.KernelDensity().fit(X).score(X),
    ),
]
