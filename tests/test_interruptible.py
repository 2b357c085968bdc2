"""Long work can be stopped by Ctrl-C, and gives the same results for it."""

import threading

import numba
import numpy as np
import pytest

from scratchnet.classic import SVM, RandomForest, knn
from scratchnet.classic._fast import cart
from scratchnet.kernels import compiler, threads
from scratchnet.ops._fast.convolution import winograd
from scratchnet.ops.convolution import Geometry

RNG = np.random.default_rng(0)
X, DY = RNG.normal(size=(2, 3, 25, 25, 32)).astype(np.float32)
W = RNG.normal(size=(3, 3, 32, 32)).astype(np.float32)
SAME = Geometry(
    image=(25, 25), output=(25, 25), kernel=(3, 3), stride=(1, 1), dilation=(1, 1), padding=(1, 1)
)
ROWS = RNG.normal(size=(90, 12))


@pytest.mark.parametrize(
    "compute",
    [
        lambda: winograd.forward(X, W, None, SAME),
        lambda: winograd.weight_gradient(X, DY, SAME),
        lambda: knn.nearest(ROWS, ROWS + 1, 3, 1.0),
    ],
)
def test_many_launches_give_the_result_of_one(compute, monkeypatch):
    calls, launch = [], compiler.Kernel.__call__
    monkeypatch.setattr(compiler.Kernel, "__call__", lambda *arguments: calls.append(launch(*arguments)))
    expected, few = compute(), len(calls)
    monkeypatch.setattr(threads, "STEPS_PER_LAUNCH", 1)
    np.testing.assert_allclose(compute(), expected, atol=1e-3)
    assert len(calls) - few > few


def test_a_tree_that_grows_a_level_at_a_time_is_the_same_tree(monkeypatch):
    def forest():
        return RandomForest(n_estimators=3, max_depth=5).fit(ROWS, np.arange(90) % 3).state_dict()

    expected = forest()
    monkeypatch.setattr(cart, "VALUES_PER_CALL", 0)
    np.testing.assert_equal(forest(), expected)


def test_an_svm_in_a_thread_stops_when_its_result_is_no_longer_wanted(monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: 2)
    began, finished = threading.Event(), []

    def job(number):
        if number == 0:
            began.wait()
            raise KeyboardInterrupt
        began.set()
        threads._this_thread.abandoned.wait()
        finished.append(SVM().fit(ROWS, np.arange(90) % 2))

    with pytest.raises(KeyboardInterrupt):
        threads.in_threads(job, [0, 1], work=1e12)
    assert not finished
