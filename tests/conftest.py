import os

# Test processes share the cores, and a thread pool that spins while it waits would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest

from scratchnet.kernels import CudaUnavailableError, require_device


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            require_device("cuda")
        except CudaUnavailableError as error:
            pytest.skip(str(error))
