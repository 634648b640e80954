import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from frames import CONTAINERS, trees
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.utils import estimator_checks

from nearkin import (
    SMOTE,
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    KNeighborsClassifier,
    NearestNeighbors,
    RandomOverSampler,
)
from nearkin._tables.encoding import fit_encoder

SAMPLERS = [CondensedNearestNeighbour, EditedNearestNeighbours, SMOTE, RandomOverSampler]
X, y = make_classification(
    300, 4, n_informative=4, n_redundant=0, n_classes=3, weights=[0.3, 0.1, 0.6], random_state=0
)


def seeded(cls, **options):
    return cls(**options) if cls is EditedNearestNeighbours else cls(random_state=0, **options)


@pytest.mark.parametrize("seed", range(5))
def test_condensing_repeats_until_every_row_is_right(seed):
    rows, labels = np.array([[0], [-1], [20], [12], [5], [2]]), np.array([1, 1, 0, 0, 0, 0])
    kept, kept_labels = CondensedNearestNeighbour(random_state=seed).fit_resample(rows, labels)
    assert_array_equal(kept_labels[cdist(rows, kept).argmin(axis=1)], labels)


@pytest.mark.parametrize("strategy", ["auto", "all"])
@pytest.mark.parametrize("k", [1, 3])
def test_condensed_rows_label_the_dropped_ones(strategy, k):
    grid, first = np.unique(X.round(), axis=0, return_index=True)
    for rows, labels in ((X, y), (grid, y[first])):
        sampler = seeded(CondensedNearestNeighbour, sampling_strategy=strategy, n_neighbors=k)
        kept, kept_labels = sampler.fit_resample(rows, labels)
        voters = kept_labels[np.argsort(cdist(rows, kept), axis=1, kind="stable")[:, :k]]
        wrong = np.flatnonzero([np.bincount(votes).argmax() for votes in voters] != labels)
        assert set(wrong) <= (set(sampler.sample_indices_) if k > 1 else set())
        assert len(kept) < len(rows)


def test_condensing_keeps_one_row_of_each_distant_cluster():
    cluster = np.arange(3000) % 6
    rows = np.random.default_rng(0).random((3000, 2)) + 10 * cluster[:, None]
    kept, _ = seeded(CondensedNearestNeighbour, sampling_strategy="all").fit_resample(rows, cluster % 2)
    assert len(kept) == 6


def test_condensing_stops_at_conflicting_duplicates():
    kept, _ = seeded(CondensedNearestNeighbour, sampling_strategy="all").fit_resample(
        [[0]] * 100, [0, 1] * 50
    )
    assert len(kept) == 2


def test_condensing_measures_gower_on_the_whole_table():
    rows = X * [1, 10, 100, 1000]
    sampler = seeded(CondensedNearestNeighbour, sampling_strategy="all", metric="gower")
    kept, kept_labels = sampler.fit_resample(rows, y)
    ranges = np.ptp(rows, axis=0)
    assert_array_equal(kept_labels[cdist(rows / ranges, kept / ranges, "cityblock").argmin(axis=1)], y)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (EditedNearestNeighbours, {}),
        (EditedNearestNeighbours, {"kind_sel": "mode", "sampling_strategy": "all", "n_neighbors": 4}),
        (EditedNearestNeighbours, {"sampling_strategy": [0]}),
        (EditedNearestNeighbours, {"n_neighbors": NearestNeighbors(n_neighbors=3, p=1)}),
        (SMOTE, {}),
        (SMOTE, {"sampling_strategy": {1: 40, 0: 100}, "k_neighbors": 2}),
        (SMOTE, {"sampling_strategy": "minority"}),
        (RandomOverSampler, {}),
        (RandomOverSampler, {"shrinkage": 0.5}),
        (RandomOverSampler, {"sampling_strategy": lambda y: {1: 99}}),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_gives_imbalanced_learns_rows(cls, options, form):
    imblearn = pytest.importorskip("imblearn")
    ours = seeded(cls, **options)
    module = imblearn.under_sampling if cls is EditedNearestNeighbours else imblearn.over_sampling
    theirs = getattr(module, cls.__name__)(
        **options, **({"random_state": 0} if hasattr(ours, "random_state") else {})
    )
    (rows, labels), (expected_rows, expected_labels) = (
        ours.fit_resample(form(X), y),
        theirs.fit_resample(X, y),
    )
    assert type(rows) is type(form(X))
    assert_allclose(sparse.csr_array(rows).toarray(), expected_rows)
    assert_array_equal(labels, expected_labels)
    assert ours.sampling_strategy_ == theirs.sampling_strategy_


def test_smote_rows_lie_between_neighbouring_parents():
    sampler = seeded(SMOTE)
    rows, labels = sampler.fit_resample(X, y)
    first, second = sampler.parents_.T
    steps = (rows[len(X) :] - X[first]) / (X[second] - X[first])
    assert np.ptp(steps, axis=1).max() < 1e-9 and steps.min() >= 0 and steps.max() <= 1
    assert_array_equal(labels[len(X) :], y[second])
    distances = np.where(y[first, None] == y, cdist(X[first], X), np.inf)
    assert (np.argsort(distances)[:, 1:6] == second[:, None]).any(axis=1).all()


def test_smote_rounds_integers():
    rows = np.array([[10], [20], *[[200]] * 2000], np.uint8)
    new = seeded(SMOTE, k_neighbors=1).fit_resample(rows, rows[:, 0] < 99)[0][len(rows) :]
    assert new.dtype == np.uint8 and (new.min(), new.max()) == (10, 20)
    assert new.mean() == pytest.approx(15, abs=0.2)


def test_smote_votes_on_categories():
    rows = [[1.0, "ash"], [2.0, "oak"], [3.0, "oak"], [4.0, "oak"], *[[9.0, "elm"]] * 40]
    new = seeded(SMOTE, k_neighbors=3).fit_resample(rows, [1] * 4 + [0] * 40)[0][44:]
    assert {kind for _, kind in new} == {"oak"}


def test_smote_names_a_tiny_class():
    with pytest.raises(ValueError, match="'rare' has only 2 rows"):
        SMOTE().fit_resample(X[:12], ["rare"] * 2 + ["common"] * 10)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "sampler",
    [
        seeded(CondensedNearestNeighbour, metric="gower"),
        EditedNearestNeighbours(metric="gower"),
        seeded(SMOTE, metric="gower", k_neighbors=2, sampling_strategy={"a": 30}),
        seeded(RandomOverSampler),
        seeded(RandomOverSampler, shrinkage=0.1),
    ],
)
def test_every_container_comes_back_with_the_same_rows(sampler, container):
    labels = pd.Series(list("aaabba"), name="grove", dtype="category")
    table = CONTAINERS[container](trees())
    rows, new_labels = sampler.fit_resample(table, labels)
    assert type(rows) is type(table)
    assert nw.from_native(rows).schema == nw.from_native(table).schema
    expected, expected_labels = sampler.fit_resample(trees(), labels)
    assert_allclose(fit_encoder(rows, "")[1], fit_encoder(expected, "")[1], rtol=1e-15)
    assert (new_labels.name, new_labels.dtype) == ("grove", labels.dtype)
    assert expected.index.equals(expected_labels.index)


def test_one_hot_labels():
    _, labels = seeded(SMOTE).fit_resample(X, np.eye(3)[y])
    assert_array_equal(labels, np.eye(3)[seeded(SMOTE).fit_resample(X, y)[1]])


def test_ratio():
    _, labels = RandomOverSampler(sampling_strategy=0.5).fit_resample(X[:22], [0] * 20 + [1] * 2)
    assert labels.count(1) == 10


@pytest.mark.parametrize(
    ("sampler", "labels", "message"),
    [
        (SMOTE(sampling_strategy={1: 3}), y, "3 rows of class 1"),
        (SMOTE(sampling_strategy={7: 300}), y, "class 7"),
        (SMOTE(sampling_strategy=0.5), y, "two classes"),
        (SMOTE(sampling_strategy="majority"), y, "'majority'"),
        (SMOTE(k_neighbors=0), y, "k_neighbors"),
        (SMOTE(), X[:, 0], "continuous"),
        (SMOTE(), y * 0, "one class"),
        (SMOTE(), y[1:], "inconsistent"),
        (SMOTE(), [None, *y[1:]], "missing value, first in row 0"),
        (RandomOverSampler(shrinkage={0: 1}), y, "shrinkage"),
        (EditedNearestNeighbours(sampling_strategy={0: 5}), y, "list of classes"),
        (EditedNearestNeighbours(kind_sel="any"), y, "kind_sel"),
    ],
)
def test_bad_input_is_explained(sampler, labels, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(X, labels)


@pytest.mark.parametrize("container", ["pandas", "pandas on Arrow", "polars", "Arrow"])
@pytest.mark.parametrize("other", [{}, {"x": 0.5}])
def test_new_integers_stay_in_their_type(container, other):
    labels = [0, 0, *[1] * 30]
    huge = np.array([2**63, 2**63 + 2**40] * 16, np.uint64)
    table = CONTAINERS[container](pd.DataFrame({"n": huge, **other}))
    grown, _ = SMOTE(k_neighbors=1, random_state=0, scale="minmax").fit_resample(table, labels)
    assert 2**63 <= nw.from_native(grown)["n"].min() < nw.from_native(grown)["n"].max() <= 2**63 + 2**40
    table = CONTAINERS[container](pd.DataFrame({"n": np.array([0, 4] * 16, np.uint8), **other}))
    grown, _ = RandomOverSampler(shrinkage=3, random_state=0).fit_resample(table, labels)
    assert nw.from_native(grown).schema == nw.from_native(table).schema
    assert 4 < nw.from_native(grown)["n"].max() < 30


@pytest.mark.parametrize("cls", SAMPLERS)
def test_in_an_imbalanced_learn_pipeline(cls):
    pipeline = pytest.importorskip("imblearn.pipeline").make_pipeline(seeded(cls), KNeighborsClassifier())
    expected = KNeighborsClassifier().fit(*seeded(cls).fit_resample(X, y)).predict(X)
    assert_array_equal(pipeline.fit(X, y).predict(X), expected)


@estimator_checks.parametrize_with_checks([cls() for cls in SAMPLERS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", SAMPLERS)
def test_column_names(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("options", [{}, {"drop_first": True}, {"sparse": True}])
@pytest.mark.parametrize("sampler", [seeded(SMOTE, scale="standard"), seeded(RandomOverSampler, shrinkage=2)])
def test_dummies_stay_one_category(sampler, options, dtype):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": X[:, 0], "town": random.choice(list("abcd"), 300), "job": random.choice(list("uvw"), 300)}
    )
    table = pd.get_dummies(table, dtype=dtype, **options).sample(frac=1, axis=1, random_state=0)
    grown, _ = sampler.fit_resample(table, y)
    assert grown.dtypes.equals(table.dtypes)
    for prefix in "town", "job":
        before, after = ({*map(tuple, each.filter(like=prefix).to_numpy(float))} for each in (table, grown))
        assert after == before


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("sampler", [seeded(SMOTE, metric="gower"), seeded(RandomOverSampler, shrinkage=1)])
def test_masked_cells_stay_masked(sampler, dtype):
    rows = np.ma.masked_greater((X * 10).astype(dtype), 25)
    grown, _ = sampler.fit_resample(rows, y)
    origins = sampler.parents_[:, 0] if isinstance(sampler, SMOTE) else sampler.sample_indices_[300:]
    assert_array_equal(grown.mask, np.vstack([rows.mask, rows.mask[origins]]))
    assert grown.dtype == dtype


def test_records_come_back_as_records():
    table = pd.DataFrame({"x": X[:, 0], "s": list("abc") * 100})
    grown, _ = seeded(SMOTE).fit_resample(table.to_dict("records"), y)
    assert grown == seeded(SMOTE).fit_resample(table, y)[0].to_dict("records")


def test_a_sparse_y_stays_sparse():
    _, labels = seeded(SMOTE).fit_resample(X, sparse.csr_array(np.eye(3)[y]))
    assert_array_equal(labels.toarray(), np.eye(3)[seeded(SMOTE).fit_resample(X, y)[1]])


class Cityblock:
    """A finder as another library might write it, with no `metric` and no `get_params`."""

    def __init__(self, n_neighbors):
        self.n_neighbors = n_neighbors

    def fit(self, rows):
        self.rows = rows

    def kneighbors(self, queries, n_neighbors):
        distances = cdist(queries, self.rows, "cityblock")
        nearest = distances.argsort(axis=1)[:, :n_neighbors]
        return np.take_along_axis(distances, nearest, axis=1), nearest


@pytest.mark.parametrize(
    ("cls", "name", "count"),
    [
        (SMOTE, "k_neighbors", 6),
        (EditedNearestNeighbours, "n_neighbors", 4),
        (CondensedNearestNeighbour, "n_neighbors", 1),
    ],
)
def test_a_sampler_uses_the_finder_that_it_is_given(cls, name, count):
    rows = X * [1, 5, 1, 1]
    for finder, options in (
        (Cityblock(count), {"metric": "manhattan"}),
        (NearestNeighbors(n_neighbors=count, scale="standard"), {"scale": "standard"}),
        (
            NearestNeighbors(n_neighbors=count, feature_weights=[9, 0, 1, 1]),
            {"feature_weights": [9, 0, 1, 1]},
        ),
    ):
        expected, _ = seeded(cls, **options).fit_resample(rows, y)
        assert_array_equal(seeded(cls, **{name: finder}).fit_resample(rows, y)[0], expected)


@pytest.mark.parametrize("cls", SAMPLERS)
def test_in_an_imbalanced_learn_ensemble(cls):
    bagging = pytest.importorskip("imblearn.ensemble").BalancedBaggingClassifier
    assert bagging(n_estimators=3, sampler=cls(), random_state=0).fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize("k", [1, 3])
def test_condensed_rows_label_the_dropped_ones_when_ties_share(k):
    grid, first = np.unique(X.round(), axis=0, return_index=True)
    sampler = seeded(CondensedNearestNeighbour, sampling_strategy="all", n_neighbors=k)
    predicted = KNeighborsClassifier(k).fit(*sampler.fit_resample(grid, y[first])).predict(grid)
    assert set(np.flatnonzero(predicted != y[first])) <= set(sampler.sample_indices_)


def test_one_odd_row_among_many_copies_is_the_one_edited_out():
    sampler = EditedNearestNeighbours(sampling_strategy="all")
    sampler.fit_resample(np.zeros((50, 1)), [1] + [0] * 49)
    assert sampler.sample_indices_.tolist() == list(range(1, 50))
