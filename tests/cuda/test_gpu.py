"""Every case on a real GPU, tiny and at real sizes: `pytest -m gpu`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet import Tensor
from scratchnet.kernels import DeviceMemoryError, empty, to_device, to_host
from tests.cuda.cases import all_cases, assert_same

CASES = all_cases()


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_gpu_equals_cpu(name):
    for large in (False, True):
        assert_same(CASES[name]("cuda", large), CASES[name]("cpu", large))


@pytest.mark.gpu
def test_a_large_array_survives_the_round_trip():
    x = np.random.default_rng(0).integers(256, size=50_000_003, dtype=np.uint8)
    assert np.array_equal(to_host(to_device(x, "cuda")), x)


@pytest.mark.gpu
def test_running_out_of_memory_suggests_a_smaller_batch_and_harms_nothing():
    kept = Tensor([1.0, 2.0]).to("cuda")
    with pytest.raises(DeviceMemoryError, match="smaller batch"):
        empty((1 << 42,), np.uint8, "cuda")
    assert (kept * 2).numpy().tolist() == [2, 4]


@pytest.mark.gpu
def test_the_main_job_predicts_the_same_on_both_devices(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "figshare_knn.py"
    for device in ("cpu", "cuda"):
        subprocess.run([sys.executable, example, "--device", device, "--out", tmp_path / device], check=True)
    on_cpu, on_cuda = ((tmp_path / device / "predictions.csv").read_bytes() for device in ("cpu", "cuda"))
    assert on_cuda == on_cpu
