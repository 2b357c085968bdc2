"""Kernels in several Python threads, and in forked processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

WORK = """
import multiprocessing, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import features
from scratchnet.kernels import gpu
from scratchnet.kernels.arrays import memory
from scratchnet.ops._fast.matrix import matmul

def work(seed):
    rng = np.random.default_rng(seed)
    a, image = rng.integers(-9, 9, (200, 200)).astype("f"), rng.integers(0, 256, (150, 150), np.uint8)
    assert (matmul(a, a) == a @ a).all()
    return features.median_filter(image, 11).tolist(), features.equalize_clahe(image).tolist()

expected = [work(seed) for seed in range(4)]
"""
THREADS = """
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(work, [0, 1, 2, 3] * 10)) == expected * 10
"""
FORK = """
def hold():
    with memory.host_pool.lock:
        held.set()
        threading.Event().wait(0.2)

held = threading.Event()
threading.Thread(target=hold).start()
held.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(work, range(4)).get(300) == expected

gpu._open = object
gpu.backend()
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(gpu.backend).get(300)
    except gpu.CudaUnavailableError as error:
        print(error)
"""


def run(program, layer):
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "NUMBA_THREADING_LAYER": layer}
    command, root = [sys.executable, "-c", WORK + program], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_get_the_serial_results(layer):
    run(THREADS, layer)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_pool_answers_on_the_cpu_and_refuses_cuda():
    assert "start worker processes with 'spawn'" in run(FORK, "default")
