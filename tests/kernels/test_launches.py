"""Long work is cut into launches, between which Python notices Ctrl-C. The results stay the same."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from features import median_filter
from scratchnet.kernels import compiler, release_memory, threads
from scratchnet.ops._fast.matrix import cpu as product_cpu
from scratchnet.ops._fast.matrix import matmul

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (40, 30, 30), np.uint8)
A, B = RNG.normal(size=(2, 600, 600)).astype(np.float32)


def test_launches_cover_the_range_once():
    assert threads.launches(5, threads.STEPS_PER_LAUNCH / 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert threads.launches(3, 1e30, threads=2) == [slice(0, 2), slice(2, 3)]
    assert threads.launches(3, 0) == [slice(0, 3)]


@pytest.mark.parametrize(
    "compute",
    [
        lambda: matmul(A, B),
        lambda: matmul(A[:500].T, B[:500, :77]),
        lambda: matmul(A.reshape(36, 100, 100), B.reshape(36, 100, 100)),
        lambda: median_filter(IMAGES, 11),
        lambda: median_filter(IMAGES[0] / 3, 11),
    ],
)
def test_many_launches_give_the_result_of_one(compute, monkeypatch):
    expected, calls, launch = compute(), [], compiler.Kernel.__call__
    monkeypatch.setattr(compiler.Kernel, "__call__", lambda *arguments: calls.append(launch(*arguments)))
    for module in (threads, product_cpu):
        monkeypatch.setattr(module, "STEPS_PER_LAUNCH", 2000)
    release_memory()  # and with it the plans
    assert_array_equal(compute(), expected)
    release_memory()
    assert len(calls) > 1
