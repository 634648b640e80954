import copy
import errno
import json
import os
import pickle
import pickletools
import tracemalloc
import zlib
from pathlib import Path

import joblib
import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same
from scipy import sparse

from nearkin import Index
from nearkin._runtime.simd import usable
from nearkin._search.store import file as storage

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = np.random.default_rng(0).integers(0, 9, (150, 4)) * [1, 0.1, 30, 1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.nearkin"


def copies(index, path):
    index.save(path)
    joblib.dump(index, path.with_suffix(".joblib"))
    yield Index.load(path)
    yield Index.load(str(path), mmap=True)
    yield pickle.loads(pickle.dumps(index))
    yield joblib.load(path.with_suffix(".joblib"), mmap_mode="r")
    yield copy.deepcopy(index)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        (np.float32, {"algorithm": "kd_tree", "n_jobs": np.int64(2)}),
        (np.float64, {"metric": "chebyshev", "feature_weights": [1, 0, 2, 3]}),
        (np.float64, {"metric": "minkowski", "metric_params": {"p": 3, "w": [1, 2, 3, 4]}}),
        (np.float64, {"metric": "gower", "categorical": [3], "feature_names": list("abcd")}),
        (np.float32, {"metric": "seuclidean"}),
        (np.float64, {"metric": "mahalanobis"}),
        (np.float64, {"metric": "canberra", "metric_params": {"w": [1, 2, 3, 4]}}),
        (sparse.csr_array, {"metric": "cosine"}),
        (sparse.csr_matrix, {"metric": "manhattan", "feature_weights": [1, 0, 2, 3]}),
    ],
)
def test_a_copy_has_the_rows_the_edits_and_what_was_learnt(layout, options, path):
    index = Index(layout(X[:100]), **options)
    index.add(layout(X[100:110] * 3))
    index.remove([0, 50, 109])
    for other in copies(index, path):
        assert_same(other.search(X, 5), index.search(X, 5))
        assert_same(other.search(None, 3), index.search(None, 3))
        assert (type(other.rows()), other.rows().dtype) == (type(index.rows()), index.rows().dtype)
        assert (other.algorithm, other.n_jobs) == (index.algorithm, index.n_jobs)
        assert other.add(X[:1]).tolist() == [110]


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_an_emptied_index(layout, path):
    index = Index(layout(X))
    index.remove(index.ids)
    for other in copies(index, path):
        other.add(X[:2])
        assert other.search(X[1:2], 1).indices.tolist() == [[151]]


def test_precomputed_rows_keep_their_places(path):
    D = np.abs(np.arange(6.0) - np.arange(6)[:, None])
    index = Index(D, "precomputed")
    index.remove([0, 1, 2, 4])
    for other in copies(index, path):
        assert other.search(D[:1], 2).indices.tolist() == [[3, 5]]


def test_a_function_pickles_but_does_not_go_in_a_file(path):
    index = Index(X[:9], np.dot)
    assert_same(pickle.loads(pickle.dumps(index)).search(X[:2], 3), index.search(X[:2], 3))
    with pytest.raises(ValueError, match="Pickle this index instead"):
        index.save(path)


def test_another_instruction_set_reads_the_file(path, use_instruction_set):
    index = Index(np.tile(X, 9))
    index.save(path)
    expected = index.search(None, 5)
    for name in usable():
        use_instruction_set(name)
        assert_same(Index.load(path).search(None, 5), expected)


@pytest.mark.parametrize("name", ["index-v1.nearkin", "index-v1.pickle"])
def test_version_1(name):
    """Gower over ages 0 to 10 (weight 3) and a town; row 4 was added, and row 2 removed."""
    index = Index.load(FIXTURES / name) if name.endswith("nearkin") else joblib.load(FIXTURES / name)
    distances, indices = index.search([[8, 1]], 4)
    assert indices.tolist() == [[1, 3, 0, 4]]
    np.testing.assert_allclose(distances, [[0.15, 0.7, 0.85, 0.9]])
    with pytest.raises(ValueError, match="column 'age'"):
        index.add([[np.inf, 0]])


def test_a_pickle_names_no_class_but_the_index_and_is_versioned():
    index = Index(X, "seuclidean")
    names = {text for _, text, _ in pickletools.genops(pickle.dumps(index)) if "nearkin" in str(text)}
    assert names == {"nearkin"}
    with pytest.raises(ValueError, match=r"version 4.*upgrade"):
        Index.__new__(Index).__setstate__(index.__getstate__() | {"version": 4})


@pytest.mark.parametrize("mmap", [False, True])
def test_any_cut_or_changed_byte_is_noticed(mmap, path):
    good = (FIXTURES / "index-v1.nearkin").read_bytes()
    for at in range(len(good)):
        for bad in (good[:at], good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]):
            path.write_bytes(bad)
            with pytest.raises(ValueError, match=r"truncated|damaged|not a nearkin index"):
                Index.load(path, mmap)


def test_newer_and_foreign_files(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 4)
        Index(X).save(path)
    with pytest.raises(ValueError, match=r"version 4.*newer nearkin"):
        Index.load(path)
    with pytest.raises(ValueError, match="not a nearkin index"):
        Index.load(FIXTURES / "index-v1.pickle")


def spoilt(value):
    """Copies of a JSON value, each with one part left out or replaced by nonsense."""
    yield from (None, -1, 0, 3, 64, 2**70, 0.5, "", "|O", "<i4", "<f8", "precomputed", [], [2**40, 2**40], {})
    if isinstance(value, dict):
        for key in value:
            yield {other: part for other, part in value.items() if other != key}
            yield from ({**value, key: part} for part in spoilt(value[key]))
    elif isinstance(value, list):
        for at in range(len(value)):
            yield from ([*value[:at], part, *value[at + 1 :]] for part in spoilt(value[at]))


@pytest.mark.filterwarnings("ignore:non-integer|indices array|indptr array")
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_nonsense_under_a_right_checksum_is_refused_or_harmless(layout, path):
    index = Index(layout(X[:12]), feature_weights=[1, 2, 3, 4])
    index.remove([4])
    index.save(path)
    good, rng = path.read_bytes(), np.random.default_rng(0)
    start = int.from_bytes(good[-12:-4], "little")
    bodies = [
        good[:start] + json.dumps(t).encode() + good[-12:-4] for t in spoilt(json.loads(good[start:-12]))
    ]
    for _ in range(500):
        body = np.frombuffer(good[:-4], np.uint8).copy()
        body[rng.integers(12, len(body), 2)] = rng.choice([0, 1, 48, 127, 128, 255], 2)
        bodies.append(body.tobytes())
    refused = 0
    for body in bodies:
        path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
        try:
            loaded = Index.load(path)
        except ValueError as error:
            assert "is damaged" in str(error)
            refused += 1
        else:
            assert np.isin(loaded.search(None, 2).indices, loaded.ids).all()
    assert len(bodies) / 2 < refused < len(bodies)


def test_row_starts_whose_differences_overflow_are_refused(path):
    Index(sparse.csr_array(np.eye(3))).save(path)
    starts = np.arange(4, dtype="<i4").tobytes()
    body = path.read_bytes()[:-4].replace(starts, starts[:-4] + (2**31).to_bytes(4, "little"))
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with pytest.raises(ValueError, match=r"is damaged.*indptr"):
        Index.load(path)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(error, path, monkeypatch):
    def fail(descriptor):
        raise error

    Index(X[:5]).save(path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(error):
        Index(X).save(path)
    assert (len(Index.load(path)), list(path.parent.iterdir())) == (5, [path])


@pytest.mark.skipif(os.name == "nt", reason="modes, links and replacing a mapped file are POSIX's")
def test_saving_over_a_file_that_is_private_linked_and_mapped(path):
    Index(X).save(path)
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    mapped = Index.load(link, mmap=True)
    mapped.remove(range(100))
    mapped.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert_same(mapped.search(X, 3), Index.load(path).search(X, 3))


def test_saving_where_no_file_can_go(path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        Index(X).save(path / "deeper")
    with pytest.raises(OSError, match="is a folder"):
        Index(X).save(path.parent)


@pytest.mark.parametrize("options", [{"algorithm": "kd_tree"}, {"metric": "cosine"}])
def test_mapped_rows_are_never_copied(options, path, monkeypatch):
    for module in ("store.snapshot", "store.block", "store.building"):
        monkeypatch.setattr(f"nearkin._search.{module}.BATCH_VALUES", 1 << 14)
    rows = np.random.default_rng(0).random((40_000, 128))
    allow = np.arange(40_001) % 5 == 0
    Index(rows, n_jobs=1, **options).save(path)
    tracemalloc.start()
    index = Index.load(path, mmap=True)
    index.remove(np.arange(10_000, 35_000))
    index.add(rows[:1])
    found = index.search(rows[:300], 2, allow)
    index.save(path.with_name("edited"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.indices[0].tolist() == [0, 40_000]
    assert_same(Index.load(path.with_name("edited")).search(rows[:300], 2, allow), found)
    assert peak < rows.nbytes / 3


@pytest.mark.skipif(os.name == "nt" or os.getuid() != 0, reason="only root can be another user")
def test_saving_keeps_the_owner_and_respects_a_read_only_file(path, monkeypatch):
    user = 12345
    Index(X[:5]).save(path)
    os.chown(path, user, user + 1)
    Index(X[:6]).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (user, user + 1)
    path.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda *args, **options: bool(path.stat().st_mode & 0o200))
    with pytest.raises(PermissionError, match=f"{path.name}: it is read-only"):
        Index(X).save(path)
    assert len(Index.load(path)) == 6


def test_a_draft_is_named_after_its_target_and_errors_name_the_target(path, monkeypatch):
    def disk_full(descriptor):
        drafts.extend(each.name for each in path.parent.iterdir())
        raise OSError(errno.ENOSPC, "No space left on device")

    drafts = []
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space") as caught:
        Index(X).save(path)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))
    assert [draft.startswith(path.name) for draft in drafts] == [True]


@pytest.mark.skipif(os.name == "nt", reason="the whole path would be too long")
def test_a_name_of_the_greatest_length(path):
    path = path.with_name("n" * 255)
    Index(X).save(path)
    assert len(Index.load(path)) == len(X)


@pytest.mark.skipif(os.name != "nt", reason="other systems can replace a mapped file")
def test_saving_over_a_mapped_file_on_windows_says_what_to_do(path):
    Index(X).save(path)
    mapped = Index.load(path, mmap=True)
    with pytest.raises(PermissionError, match="Save under another name"):
        mapped.save(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "int8", "uint8", bool])
@pytest.mark.parametrize("rows", [40, 4000], ids=["distinct", "folded"])
def test_a_stored_type_survives_saving_and_mapping(dtype, rows, path):
    values = np.tile(np.random.default_rng(0).integers(0, 3, (40, 21)), (rows // 40, 1)).astype(dtype)
    index = Index(values[:-10], "manhattan")
    index.add(values[-10:])
    index.remove([3])
    index.save(path)
    assert path.stat().st_size < 2000 + rows * (8 + values[0].nbytes / (7 if dtype is bool else 1))
    for loaded in Index.load(path), Index.load(path, mmap=True), pickle.loads(pickle.dumps(index)):
        assert loaded.rows().dtype == values.dtype
        assert (loaded.rows() == np.delete(values, 3, axis=0)).all()
        assert_same(loaded.search(values[:9], 4), index.search(values[:9], 4))


@pytest.mark.parametrize("count", [0, 50])
def test_packed_rows_survive_saving(count, path):
    packed = np.random.default_rng(0).integers(0, 256, (60, 3), np.uint8)
    Index(packed[:count], "jaccard", metric_params={"packed": True}).save(path)
    loaded = Index.load(path, mmap=True)
    assert loaded.rows().shape == (count, 3)
    loaded.add(packed[count:])
    assert (loaded.rows() == packed).all()
    assert_same(
        loaded.search(packed, 3),
        Index(np.unpackbits(packed, axis=1), "jaccard").search(np.unpackbits(packed, axis=1), 3),
    )
