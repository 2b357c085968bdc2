"""Every case on a real GPU, tiny and at real sizes: `pytest -m gpu`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet import Tensor, load_model
from scratchnet.data import make_phantoms
from scratchnet.kernels import DeviceMemoryError, empty, to_device, to_host
from tests.common import assert_same
from tests.cuda.cases import all_cases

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
    tables = []
    for device in ("cpu", "cuda"):
        run_example("figshare_knn", "--device", device, "--out", tmp_path / device)
        tables.append(np.genfromtxt(tmp_path / device / "predictions.csv", None, delimiter=",", names=True))
    assert tables[0]["predicted"].tolist() == tables[1]["predicted"].tolist()
    np.testing.assert_allclose(tables[0]["p_glioma"], tables[1]["p_glioma"], atol=1e-3)


@pytest.mark.gpu
def test_a_segmenter_that_was_trained_on_the_gpu_answers_the_same_on_both_devices(tmp_path):
    run_example("tumour_unet", "--device", "cuda", "--out", tmp_path)
    made = make_phantoms(patients=8, slices=1, seed=1)
    scans = [*made.images, 255 - made.images[0]]
    on_cpu, on_cuda = (load_model(tmp_path, device).predict(scans) for device in ("cpu", "cuda"))
    assert on_cpu.unfamiliar.tolist() == on_cuda.unfamiliar.tolist() == [False] * 8 + [True]
    np.testing.assert_allclose(on_cuda.probabilities, on_cpu.probabilities, atol=1e-3)
    assert np.mean(np.array(on_cuda.masks[:8]) == made.masks) > 0.99


def run_example(name, *arguments):
    subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "examples" / f"{name}.py", *arguments], check=True
    )
