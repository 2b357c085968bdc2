import importlib.util
import tomllib
from pathlib import Path

import pytest

from scratchnet.kernels import CudaUnavailableError
from scratchnet.kernels.gpu.compatibility import RELEASES, require_compatible

TARGETS = {13: [(7, 5), (8, 6), (9, 0), (12, 0)], 12: [(5, 0), (6, 0), (6, 1), (7, 0), (7, 5), (9, 0)]}


def complaint(capability, driver, toolkit):
    try:
        require_compatible("GPU", capability, driver, toolkit, TARGETS[toolkit])
    except CudaUnavailableError as error:
        return str(error)
    return ""


def test_what_works_is_accepted():
    for setup in [((9, 0), 13, 13), ((7, 5), 14, 13), ((9, 0), 13, 12), ((6, 0), 12, 12), ((6, 1), 13, 12)]:
        assert complaint(*setup) == ""


@pytest.mark.parametrize(
    ("setup", "cause", "extra", "new_driver"),
    [
        (((6, 0), 13, 13), "capability 6.0", "cuda12", None),
        (((7, 0), 12, 13), "capability 7.0", "cuda12", None),
        (((6, 1), 11, 13), "capability 6.1", "cuda12", 525),
        (((8, 6), 12, 13), "needs a newer driver", "cuda12", None),
        (((7, 0), 11, 12), "needs a newer driver", None, 525),
        (((12, 0), 13, 12), "capability 12.0", "cuda", None),
        (((3, 7), 11, 12), "too old", None, None),
    ],
)
def test_the_cause_and_the_cure_are_named(setup, cause, extra, new_driver):
    text = complaint(*setup)
    assert cause in text
    assert f"pip install '.[{extra}]'" in text if extra else "pip" not in text
    assert f"driver to {new_driver}" in text if new_driver else "update" not in text


def test_each_extra_installs_its_toolkit():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for version, release in RELEASES.items():
        assert project["optional-dependencies"][release.extra][0].startswith(f"numba-cuda[cu{version}]")


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")
@pytest.mark.parametrize(
    ("capability", "version", "cause"), [((3, 7), 13000, "3.7"), ((7, 5), 11080, "is for CUDA 11")]
)
def test_the_check_comes_before_the_gpu_is_used(monkeypatch, capability, version, cause):
    from scratchnet.kernels.gpu import driver

    attributes = iter(capability)
    monkeypatch.setattr(driver, "first_gpu", lambda: 0)
    monkeypatch.setattr(driver.driver, "cuDeviceGetName", lambda *_: (0, b"Old GPU\0 "))
    monkeypatch.setattr(driver.driver, "cuDeviceGetAttribute", lambda *_: (0, next(attributes)))
    monkeypatch.setattr(driver.driver, "cuDriverGetVersion", lambda: (0, version))
    with pytest.raises(CudaUnavailableError, match=cause):
        driver.Gpu()
