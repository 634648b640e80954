"""Whatever a released nearkin pickled still opens, and answers the same."""

import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released import FIXTURES, TABLES, answers, as_lists, cases, read
from scipy.sparse import issparse

import nearkin
import nearkin.spatial

RECORD = {f"{name}, format {version}": case for version in (1, 2) for name, case in read(version).items()}
FILES = read(2, "index-files")
# scikit-learn warns of its own version in any older pickle.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_same(found, expected, question, tolerance):
    if isinstance(expected, list) and expected and isinstance(expected[0], list):
        for found_part, expected_part in zip(found, expected, strict=True):
            assert_same(found_part, expected_part, question, tolerance)
    elif isinstance(expected[0] if isinstance(expected, list) and expected else expected, float):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100, err_msg=question)
    else:
        assert_array_equal(found, expected, err_msg=question)


def ordinary_queries(name, kind):
    """A mask of those with no gap, and no value outside the range of the training rows that count."""
    X, Q = (pd.DataFrame(each.toarray() if issparse(each) else each) for each in TABLES[kind])
    X = X[np.arange(len(X)) % (4 if "weight" in name else 3) > 0] if "weight" in name or "draw" in name else X
    ranged = X.select_dtypes(["number", "datetime", "datetimetz"]).columns
    with np.errstate(invalid="ignore"):
        inside = (Q[ranged] >= X[ranged].min()) & (Q[ranged] <= X[ranged].max())
    return (inside.all(axis=1) & Q.notna().all(axis=1)).to_numpy()


def but_for_faults(answer, name, kind, question):
    """Queries unlike the training rows used to get the confidence of ordinary ones."""
    changed = ("predict", "predict_proba", "predict_quantiles", "explain") if "Auto" in name else ()
    if question not in ("predict_interval", *changed):
        return answer
    kept = ordinary_queries(name, kind)
    if question == "explain":
        lines = kept[np.unique(answer[0], return_inverse=True)[1]]
        return np.array(answer)[:, lines].tolist()
    stacked = question == "predict_interval" or len(answer) != len(kept)
    return [np.array(each)[kept].tolist() for each in answer] if stacked else np.array(answer)[kept].tolist()


@pytest.mark.parametrize("name", RECORD)
def test_it_answers_the_same_and_again_once_saved_anew(name):
    saved, kind, expected = RECORD[name]
    opened = pickle.loads(saved)
    # Learnt metrics and local fits go through BLAS, whose rounding differs between CPUs.
    tolerance = 1e-6 if name.startswith(("learn", "Auto")) else 1e-12
    for each in opened, pickle.loads(pickle.dumps(opened)):
        found = answers(each, kind)
        for question, answer in expected.items():
            assert_same(
                *(but_for_faults(each, name, kind, question) for each in (found[question], answer)),
                question,
                tolerance,
            )


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_an_index_file_answers_the_same(name, mmap, tmp_path):
    content, Q, expected = FILES[name]
    (path := tmp_path / "index").write_bytes(content)
    assert_same(as_lists(nearkin.Index.load(path, mmap).search(Q, 4)), expected, "search", 1e-12)


class NameRecorder(pickle.Unpickler):
    def __init__(self, saved):
        super().__init__(io.BytesIO(saved))
        self.names = set()

    def find_class(self, module, name):
        if module.partition(".")[0] == "nearkin":
            self.names.add((module, name))
        return super().find_class(module, name)


@pytest.mark.filterwarnings("ignore")
def test_a_new_pickle_names_only_public_classes():
    public = {(module.__name__, name) for module in (nearkin, nearkin.spatial) for name in module.__all__}
    named = set()
    for name, saved, kind in cases():
        answers(saved, kind)  # whatever it keeps from answering is pickled too
        recorder = NameRecorder(pickle.dumps(saved))
        recorder.load()
        assert recorder.names <= public, name
        named |= recorder.names
    classes = {each for each in public if isinstance(getattr(sys.modules[each[0]], each[1]), type)}
    assert {name for _, name in classes - named if not name.endswith("Warning")} == set()


def test_a_version_1_regressor_of_repeated_rows_keeps_its_intervals():
    """It was fitted on 30 rows, each given twice."""
    model = pickle.loads((FIXTURES / "repeated-rows-1.pickle").read_bytes())
    assert_allclose(model.predict_interval([[0, 0]]), [[-0.49582100785844135], [0.44647673987567144]])
