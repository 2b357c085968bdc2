import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.classic import KNN, PRESETS, SVM, DecisionTree, RandomForest, Standardizer, preset
from tests.classic.tables import overlapping

X, y = overlapping(60, features=3)
ONE_OF_EACH_KIND = [
    name
    for name in PRESETS
    if name.startswith(("fine", "linear", "narrow", "sub")) or name.endswith(("bayes", "trees"))
]


def test_a_state_brings_its_settings():
    tuned = preset("medium-gaussian-svm", C=np.float32(8), gamma=0.7, probability=True).fit(X, y)
    loaded = preset("medium-gaussian-svm").load_state_dict(tuned.state_dict())
    assert_array_equal(loaded.predict_proba(X), tuned.predict_proba(X))
    assert loaded.classifier.C == 8


def test_a_standardizer_has_a_state():
    fitted = Standardizer().fit(X)
    assert_array_equal(Standardizer().load_state_dict(fitted.state_dict()).transform(X), fitted.transform(X))


def test_states_of_format_1_still_predict_the_same():
    with np.load(Path(__file__).with_name("states_format_1.npz")) as saved:
        for name in ONE_OF_EACH_KIND:
            state = {key.split("/")[1]: saved[key] for key in saved if key.startswith(f"{name}/")}
            assert_allclose(
                preset(name).load_state_dict(state).predict_proba(saved["X"]), saved[name], atol=1e-5
            )


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_a_missing_cut_or_spoilt_array_is_refused(name):
    state = preset(name).fit(X, y).state_dict()
    for key, array in state.items():
        spoilt = [array[None], np.full(array.shape, np.nan)] + ([array[:0]] if array.ndim else [])
        for damaged in [{k: v for k, v in state.items() if k != key}] + [state | {key: a} for a in spoilt]:
            with pytest.raises(ValueError, match="cannot load this state"):
                preset(name).load_state_dict(damaged)


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_a_wild_index_is_refused_or_harmless(name):
    model = preset(name).fit(X, y)
    state, expected = model.state_dict(), model.predict_proba(X)
    for key in [key for key in state if state[key].dtype.kind == "i" and not key.endswith(".classes_")]:
        for wild in (-5, 10**12):
            damaged = state[key].copy()
            damaged.flat[0] = wild
            with contextlib.suppress(ValueError):
                model.load_state_dict(state | {key: damaged})
            assert_array_equal(model.predict_proba(X), expected)


def test_a_knn_s_row_numbers_are_checked():
    state = KNN().fit(X, y).state_dict()
    with pytest.raises(ValueError, match="order_ must lie between 0 and 59"):
        KNN().load_state_dict(state | {"order_": state["order_"] + 1})


def test_a_cycle_in_a_tree_is_refused():
    state = RandomForest(2).fit(X, y).state_dict()
    for child in (1, len(state["left_"]) - 1):  # node 1 itself, and a node with no sibling after it
        state["left_"][1] = child
        with pytest.raises(ValueError, match="children that come after their parent"):
            RandomForest().load_state_dict(state)


def test_another_kind_or_a_later_format_is_named():
    state = SVM().fit(X, y).state_dict()
    with pytest.raises(ValueError, match="into a DecisionTree: it was saved from a SVM"):
        DecisionTree().load_state_dict(state)
    later = json.dumps(json.loads(str(state["header"])) | {"format": 2})
    with pytest.raises(ValueError, match="format 2"):
        SVM().load_state_dict(state | {"header": np.array(later)})


def test_a_state_shares_no_memory_with_its_model():
    model = KNN().fit(X, y)
    model.state_dict()["rows_"][:] = 0
    assert model.rows_.any()
