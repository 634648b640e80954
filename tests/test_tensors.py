"""Every argument that takes an array takes the same tensors, or refuses them by name."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin._input import as_array
from nearkin.spatial import cKDTree

X = np.random.default_rng(0).integers(0, 7, (40, 4)).astype(np.float32)
LABELS = (np.arange(40) % 3 == 0).astype(np.float32)
WEIGHTS = np.float32([1, 2, 3, 4])
NARROW_TYPES = [name for name in dir(ml_dtypes) if name.startswith(("int", "uint", "float", "bfloat"))]


class Bare:
    """A tensor that offers DLPack and nothing else, so `np.asarray` makes one object of it."""

    def __init__(self, array):
        self.__dlpack_device__, self.array = array.__dlpack_device__, array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Negated(Bare):
    """Its memory lacks a negation that is still to be done, and its `take` reads the flattened values."""

    def __init__(self, array):
        super().__init__(-array)

    def __array__(self, dtype=None, copy=None):
        return -self.array

    def take(self, indices):
        return -self.array.take(indices)


class Wrapped:
    """An array-like without DLPack, whose `take` reads the flattened values too."""

    def __init__(self, array):
        self.array, self.ndim, self.take = array, array.ndim, array.take

    def __array__(self, dtype=None, copy=None):
        return self.array


def torch_tensor(change):
    def make(array):
        torch = pytest.importorskip("torch")
        return change(torch, torch.tensor(array))

    return make


def jax_array(dtype):
    return lambda array: pytest.importorskip("jax.numpy").array(array, dtype)


TENSORS = {
    "DLPack alone": Bare,
    "negated": Negated,
    "wrapped": Wrapped,
    "bfloat16 array": lambda array: array.astype(ml_dtypes.bfloat16),
    "float8 array": lambda array: array.astype(ml_dtypes.float8_e5m2),
    "torch, with gradients": torch_tensor(lambda torch, t: t.bfloat16().requires_grad_()),
    "torch, negated": torch_tensor(lambda torch, t: torch.complex(t, -t).conj().imag),
    "torch, float8": torch_tensor(lambda torch, t: t.to(torch.float8_e4m3fn)),
    "torch, in a list": torch_tensor(lambda torch, t: list(t.requires_grad_())),
    "JAX": jax_array(np.float32),
    "JAX, float8": jax_array(ml_dtypes.float8_e4m3fn),
}
CALLS = {
    "Index": lambda of: nk.Index(of(X)).search(of(X), 3),
    "NearestNeighbors": lambda of: (
        nk.NearestNeighbors(feature_weights=of(WEIGHTS)).fit(of(X)).kneighbors(of(X))
    ),
    "KNNImputer": lambda of: [nk.KNNImputer().fit_transform(of(X))],
    "knn": lambda of: nk.knn(of(X), of(X), 3),
    "filters": lambda of: nk.Index(X).within(X, of(X[:, 0]), exclude=(of(LABELS), of(LABELS))),
    "SciPy's tree": lambda of: [
        *cKDTree(of(X)).query(of(X), 3),
        cKDTree(X).query_ball_point(of(X), of(X[:, 0]), return_length=True),
        cKDTree(X).count_neighbors(cKDTree(X), of(WEIGHTS), weights=(of(X[:, 0]), None)),
    ],
    "scikit-learn's tree": lambda of: [
        *nk.BallTree(of(X), sample_weight=of(X[:, 0])).query(of(X), 3),
        nk.KDTree(X).query_radius(of(X), of(X[:, 0]), count_only=True),
    ],
    "labels and weights": lambda of: [
        nk.KNeighborsClassifier().fit(of(X), of(LABELS), sample_weight=of(X[:, 0])).predict_proba(of(X))
    ],
    "values": lambda of: [nk.KNeighborsRegressor().fit(of(X), of(X[:, :2])).predict(of(X))],
    "diagnose": lambda of: [str(nk.diagnose(of(X), of(X[:, 0]), feature_weights=of(WEIGHTS)))],
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("tensor", TENSORS)
def test_a_tensor_gives_the_answers_of_its_array(call, tensor):
    for found, expected in zip(CALLS[call](TENSORS[tensor]), CALLS[call](np.asarray), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("tensor", TENSORS)
def test_a_sampler_returns_rows_of_a_tensor(tensor):
    seeded = [kind(random_state=0) for kind in (nk.RandomOverSampler, nk.SMOTE, nk.CondensedNearestNeighbour)]
    for sampler in (*seeded, nk.EditedNearestNeighbours()):
        found = sampler.fit_resample(TENSORS[tensor](X), TENSORS[tensor](LABELS))
        for pair in zip(found, sampler.fit_resample(X, LABELS), strict=True):
            assert_array_equal(*pair)


@pytest.mark.parametrize("name", NARROW_TYPES)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_type_is_known_by_its_dtype_and_not_its_character(name):
    given = (X - 3 if name.startswith("int") else X + 1).astype(getattr(ml_dtypes, name))
    exact = np.array(given.tolist(), np.float64)
    assert_array_equal(as_array(nk.Index(given).rows()), exact)
    assert_array_equal(as_array(given), exact)
    assert as_array(given).dtype in (np.int8, np.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda torch, t: t.to_sparse(), "sparse tensor"),
        (lambda torch, t: t.to("meta"), "meta tensor"),
        (lambda torch, t: torch.masked.masked_tensor(t, t > 0), "MaskedTensor"),
    ],
)
def test_a_tensor_that_cannot_be_read_is_named(change, message):
    for reader in nk.Index, nk.NearestNeighbors().fit:
        with pytest.raises(TypeError, match=message):
            reader(torch_tensor(change)(X))
