"""What can be known of the CUDA kernels without a GPU."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet import Tensor, ops
from scratchnet.kernels import CudaUnavailableError, DeviceArray, gpu, to_host
from scratchnet.kernels.gpu.translate import flatten

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")


def python(*arguments, **variables):
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    return done.returncode, done.stdout[-500:] + done.stderr[-5000:]


@needs_extra
@pytest.mark.parametrize("check", ["simulator", "ptx"])
def test_every_kernel(check):
    status, output = python("-m", "tests.cuda.run", check)
    assert status == 0, output


@needs_extra
def test_the_ptx_check_catches_float64_and_the_compiler_survives_numpy_2_5():
    program = """
import sys, numpy as np
vars(np).pop("row_stack", None)
sys.argv = ["run", "ptx"]
from tests.cuda.run import CompileOnly
from scratchnet.kernels import DeviceArray, prange

def scale(x):
    for i in prange(len(x)):
        x[i] = 0.1 * x[i] + 1

CompileOnly().launch(scale, (DeviceArray(np.ones(1, "f")),), None, None)
"""
    assert "scale works on float32 but holds" in python("-c", program)[1]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + x,
        lambda x: 2 * x,
        lambda x: np.ones(3) * x,
        lambda x: -x,
        lambda x: x < 0,
        lambda x: x @ x,
        lambda x: x[[0, 1]],
        np.asarray,
        np.exp,
        np.sum,
        bool,
        float,
        list,
        lambda x: np.concatenate([x, x]),
        lambda x: np.empty(3).__setitem__(..., x),
    ],
)
def test_the_host_can_neither_compute_with_a_device_array_nor_copy_it(use):
    with pytest.raises(TypeError):
        use(DeviceArray(np.ones(3, np.float32)))


def test_a_device_array_refuses_a_reshape_that_would_copy():
    with pytest.raises(ValueError, match="copy"):
        DeviceArray(np.ones((2, 3))).T.reshape(6)


def test_mixed_devices_are_both_named():
    on_cuda, on_cpu = Tensor(DeviceArray(np.ones((2, 2)))), Tensor(np.ones((2, 2)))
    for op in (ops.add, ops.matmul, ops.linear):
        with pytest.raises(ValueError, match=rf"{op.__name__}.*on cuda.*on cpu"):
            op(on_cuda, on_cpu)
    with pytest.raises(TypeError, match=r"'cuda'.*'cpu'"):
        flatten((on_cuda.data, on_cpu.data), [])
    assert to_host(on_cpu.data) is on_cpu.data


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    with pytest.raises(CudaUnavailableError, match=r"pip install '\.\[cuda\]'"):
        gpu._open()


@needs_extra
def test_a_missing_driver_or_gpu_is_named_and_nothing_falls_back():
    status, output = python(
        "-c", "import scratchnet; scratchnet.Tensor(1.0).to('cuda')", CUDA_VISIBLE_DEVICES=""
    )
    assert status == 1
    assert "CudaUnavailableError" in output
    assert "nvidia.com/drivers" in output or "found no GPU" in output
