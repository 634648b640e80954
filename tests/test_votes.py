"""Rules, voters and outcomes against the oracle, on rows with and without ties and copies."""

import pickle
from functools import partial
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, eye_array, issparse
from vote_oracle import BANDWIDTH, FORMULAS, oracle_quantiles, oracle_spreads, oracle_weights

from nearkin import Index, KNeighborsClassifier
from nearkin._core.votes.voting import WEIGHTINGS
from nearkin._search.store import copies
from nearkin._votes import batches, rules
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest, Within
from nearkin._votes.voters import DistinctRows, TrainingRows, Voters

N = 300
LEVELS = np.array([0.1337, 0.7717])
rng = np.random.default_rng(0)
Y = rng.normal(size=(N, 2))
CODES = rng.integers(4, size=(1, N), dtype=np.int32)
TABLES = {
    "continuous": rng.random((N, 3)),
    "tied": np.array(np.unravel_index(rng.permutation(7**3)[:N], (7, 7, 7))).T / 4,
    "copies": rng.integers(5, size=(N, 3)) / 4,
    "zeros": rng.random((N, 3)) * (rng.random((N, 1)) < 0.5),
}
QUERIES = np.vstack([rng.integers(8, size=(9, 3)) / 8, rng.random((2, 3)), np.zeros((2, 3))])


def by_place(distances):
    return np.linspace(2, 1, distances.shape[1]) / (1 + distances)


def asked(Q):
    return Queries(None, np.arange(N)) if Q is None else Queries(Q)


def voters_of(X, weights, metric="euclidean"):
    index = Index(X, metric, n_jobs=2)
    labels = LabelOutcomes([np.arange(4)], CODES, weights=weights)
    return TrainingRows(index, ValueOutcomes(Y, weights=weights)), TrainingRows(index, labels)


def assert_votes_are(shares, rule, values, labels, queries):
    both = rule.answer(values, queries, ValueOutcomes.means_and_spreads)
    assert_allclose(both[..., 0], shares @ Y, atol=1e-12)
    assert_allclose(both[..., 1], oracle_spreads(shares, Y), rtol=1e-6)
    quantiles = rule.answer(values, queries, partial(ValueOutcomes.quantiles, levels=LEVELS))
    assert_array_equal(quantiles, oracle_quantiles(shares, Y, LEVELS))
    found = rule.answer(labels, queries, LabelOutcomes.shares)
    assert_allclose(found, shares @ np.eye(4)[CODES[0]], atol=1e-12)
    assert_array_equal(rule.answer(labels, queries, LabelOutcomes.winners)[:, 0], found.argmax(axis=1))


@pytest.fixture(autouse=True)
def pool_small_tables(monkeypatch):
    monkeypatch.setattr(copies.tuning, "SMALL_SAMPLE", N)
    monkeypatch.setattr(copies.tuning, "COPIES_IN_SAMPLE", 1)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "PAIRS", 900)
    monkeypatch.setattr(rules, "MANY_QUERIES", 100)
    monkeypatch.setattr(Voters, "votes_per_chunk", 200)


def test_the_oracle_knows_every_weighting():
    assert FORMULAS.keys() == WEIGHTINGS.keys()


@pytest.mark.parametrize("weights", [*WEIGHTINGS, by_place])
@pytest.mark.parametrize("include_ties", ["share", True, False])
@pytest.mark.parametrize("table", TABLES)
def test_every_weighting_follows_its_formula(weights, include_ties, table):
    X, row_weights = TABLES[table], np.random.default_rng(1).choice([0, 0.3, 1, 2.5], N)
    voters = voters_of(X, RowWeights.read(row_weights, N))
    for reach in {"k": 7}, {"k": "all"}, {"radius": 0.75}:
        rule = (Nearest if "k" in reach else Within)(*reach.values(), weights, BANDWIDTH, include_ties)
        shares = oracle_weights(X, QUERIES, weights, row_weights, **reach, include_ties=include_ties)
        assert_votes_are(shares, rule, *voters, Queries(QUERIES))


@pytest.mark.parametrize("weights", ["uniform", "distance", "triangular", "rank"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("table", TABLES)
def test_leaving_each_row_out(weights, weighted, table, small_batches):
    X, row_weights = TABLES[table], np.random.default_rng(1).choice([0, 0.3, 1, 2.5] if weighted else [1], N)
    voters = voters_of(X, RowWeights.read(row_weights if weighted else None, N))
    assert isinstance(voters[0].pooled(asked(None)), DistinctRows) == (table in ("copies", "zeros"))
    shares = oracle_weights(X, None, weights, row_weights, k=6)
    assert_votes_are(shares, Nearest(6, weights), *voters, asked(None))


@pytest.mark.parametrize(
    ("weights", "include_ties"),
    [
        *product(["uniform", "gaussian", "biweight"], ["share", True, False]),
        *product(["rank", by_place], ["share", True]),
    ],
)
@pytest.mark.parametrize("table", TABLES)
def test_draw_counts_are_repeats(weights, include_ties, table):
    X, drawn = TABLES[table], np.sort(np.random.default_rng(2).integers(N, size=N))
    counted, _ = voters_of(X, RowWeights.read(np.bincount(drawn, minlength=N), N))
    repeated = TrainingRows(Index(X[drawn]), ValueOutcomes(Y[drawn]))
    rule = Nearest(9, weights, BANDWIDTH, include_ties)
    for combine in (
        ValueOutcomes.means_and_spreads,
        partial(ValueOutcomes.quantiles, levels=np.linspace(0, 1, 7)),
    ):
        found, expected = (rule.answer(each, Queries(QUERIES), combine) for each in (counted, repeated))
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("include_ties", ["share", True, False])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("Q", [QUERIES, None], ids=["queries", "left out"])
def test_one_pass_serves_every_k(include_ties, table, Q):
    values, labels = voters_of(TABLES[table], RowWeights.read(np.arange(N) % 3, N))
    ks = np.array([1, 2, 3, 5, 8, 20])
    for voters, by_k, single in (
        (values, ValueOutcomes.means_by_k, ValueOutcomes.means),
        (labels, LabelOutcomes.winners_by_k, LabelOutcomes.winners),
    ):
        found = Nearest(20, "exponential", 1, include_ties).answer(voters, asked(Q), partial(by_k, ks=ks))
        expected = [Nearest(k, "exponential", 1, include_ties).answer(voters, asked(Q), single) for k in ks]
        assert_allclose(found, np.stack(expected, axis=1), atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "triangular"])
@pytest.mark.parametrize("table", TABLES)
def test_an_earlier_search_is_completed(weights, table):
    X, present = TABLES[table], np.random.default_rng(3).random(N) < 0.5
    values, labels = voters_of(X, RowWeights.of(present * 1.0))
    rule, queries = Nearest(4, weights), Queries(QUERIES)
    earlier = Neighborhoods.of_search(*rule.voters_for(values, queries).index.search(QUERIES, 9))
    queries = queries._replace(found=list(rule.complete(values, queries, earlier)))
    assert_votes_are(oracle_weights(X, QUERIES, weights, present * 1.0, k=4), rule, values, labels, queries)


def test_nothing_to_compare_is_answered_by_every_other_row(small_batches):
    X = np.where(np.arange(N)[:, None] % 2, np.nan, TABLES["continuous"])
    row_weights = np.random.default_rng(4).random(N) + 0.1
    values, labels = voters_of(X, RowWeights.read(row_weights, N), "nan_euclidean")
    empty = np.arange(1, N, 2)
    shares = np.where(np.arange(N) == empty[:, None], 0, row_weights)
    shares /= shares.sum(axis=1, keepdims=True)
    assert_votes_are(shares, Nearest(3), values, labels, Queries(None, empty))


def test_a_row_leaves_its_pool_without_a_trace():
    y = np.r_[1e300, np.ones(N - 1)][:, None]
    weights = RowWeights.read(np.r_[1e30, np.ones(N - 1)], N)
    voters = TrainingRows(Index(np.zeros((N, 1))), ValueOutcomes(y, weights=weights))
    assert Nearest(3).answer(voters, asked(None), ValueOutcomes.means)[0, 0] == 1


@pytest.mark.parametrize("Q", [None, np.random.default_rng(5).random((N, 3))], ids=["left out", "continuous"])
def test_copies_cost_no_more_than_one_row(Q):
    values, _ = voters_of(TABLES["copies"].round(), RowWeights())
    assert sum(found.lengths().sum() for found in Nearest(5).find(values, asked(Q))) <= 8 * N


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_identical_queries_are_combined_once(container, monkeypatch):
    monkeypatch.setattr(Voters, "votes_per_chunk", 200)
    levels = np.arange(N) % 100
    voters, combined = TrainingRows(Index(container(np.eye(100)[levels])), ValueOutcomes(Y)), []

    def means(outcomes, votes):
        combined.append(votes.n_queries)
        return outcomes.means(votes)

    asked_levels = np.random.default_rng(6).integers(3, size=1000)
    found = Nearest(5).answer(voters, Queries(container(np.eye(100)[asked_levels])), means)
    shares = oracle_weights(np.eye(100)[levels], np.eye(100)[:3], "uniform", np.ones(N), k=5)
    assert_allclose(found, (shares @ Y)[asked_levels])
    assert sum(combined) < 100


def short_texts(count, seed, signed, copies):
    """Up to three words of 900, so that a row shares a column with few others."""
    random = np.random.default_rng(seed)
    rows = np.zeros((count, 900))
    for _ in range(3):
        counts = random.choice([0, 1, 1, -1 if signed else 2], count)
        rows[np.arange(count), random.integers(900, size=count)] = counts
    return rows[random.integers(count // 2, size=count)] if copies else rows


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "chebyshev", "jaccard", "yule", "inner_product"])
@pytest.mark.parametrize("signed_copies", [False, True])
def test_sparse_rows_that_share_nothing_with_a_query_vote_as_dense_ones_do(
    metric, signed_copies, monkeypatch
):
    monkeypatch.setattr(batches, "PAIRS", 12 * N)
    X, Q = short_texts(N, 0, signed_copies, signed_copies), short_texts(40, 1, signed_copies, False)
    weights = RowWeights.of(np.random.default_rng(2).choice([0, 0.5, 3], N) if signed_copies else None)
    sparse_voters, dense_voters = (voters_of(form(X), weights, metric) for form in (csr_array, np.asarray))
    rule = Nearest(9, "rank" if metric == "inner_product" else "distance")
    combines = [
        (0, ValueOutcomes.means_and_spreads),
        (0, partial(ValueOutcomes.quantiles, levels=LEVELS)),
        (1, LabelOutcomes.shares),
    ]
    for (kind, combine), (dense, sparse) in product(combines, [(Q, csr_array(Q)), (None, None)]):
        expected = rule.answer(dense_voters[kind], asked(dense), combine)
        assert_allclose(rule.answer(sparse_voters[kind], asked(sparse), combine), expected, atol=1e-9)


def test_rows_that_share_nothing_with_a_query_are_not_listed():
    count = 4000
    values = TrainingRows(Index(eye_array(count, format="csr")), ValueOutcomes(np.ones((count, 1))))
    lists = Nearest(5).find(values, Queries(None, np.arange(count)))
    assert sum(found.lengths().sum() for found in lists) < count * count / 10


def test_identical_queries_keep_their_own_radii():
    values, _ = voters_of(TABLES["copies"], RowWeights())
    found = Within(np.arange(N) % 2 * 9.0).answer(
        values, Queries(np.tile(TABLES["copies"][0], (N, 1))), ValueOutcomes.means
    )
    copies_of_first = (TABLES["copies"] == TABLES["copies"][0]).all(axis=1)
    assert_allclose(found, np.tile([Y[copies_of_first].mean(axis=0), Y.mean(axis=0)], (N // 2, 1)))


@pytest.mark.parametrize("table", ["continuous", "copies"])
@pytest.mark.parametrize(
    "options", [{}, {"tie_break": "nearest"}, {"class_weight": "balanced"}, {"degree": 1}]
)
def test_sparse_indicators_vote_as_dense_ones_do(table, options):
    X, marks = (
        TABLES[table],
        (np.random.default_rng(0).random((N, 5)) < [0, 0.1, 0.5, 0.9, 1]).astype(np.int8),
    )
    dense, sparse = (
        KNeighborsClassifier(4, **options).fit(X, form(marks)) for form in (np.asarray, csr_array)
    )
    assert issparse(sparse.voters_.outcomes.codes)
    for grown in range(3):
        for Q in QUERIES, None:
            assert_array_equal(sparse.predict(Q), dense.predict(Q), strict=True)
            assert_allclose(np.hstack(sparse.predict_proba(Q)), np.hstack(dense.predict_proba(Q)), atol=1e-12)
        assert_array_equal(sparse.explain(QUERIES), dense.explain(QUERIES))
        more = marks[:9] ^ (grown > 0)
        dense.partial_fit(X[:9], more)
        sparse = pickle.loads(pickle.dumps(sparse.partial_fit(X[:9], csr_array(more))))
