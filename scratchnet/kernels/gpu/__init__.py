"""The door to CUDA. Nothing behind it is imported until a program asks for that device."""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any, TypeAlias

Extent: TypeAlias = int | tuple[int, ...]  # of a grid or a block, along x, y and z


class CudaUnavailableError(RuntimeError):
    """The `cuda` extra, the driver or the GPU is missing."""


class DeviceMemoryError(MemoryError):
    """The GPU has no room for an array."""


@functools.cache
def backend() -> Any:
    """The GPU, or Numba's simulator of one if NUMBA_ENABLE_CUDASIM=1."""
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        from scratchnet.kernels.gpu.simulator import Simulator

        return Simulator()
    if importlib.util.find_spec("numba_cuda") is None:
        raise CudaUnavailableError(
            "CUDA needs the `cuda` extra (Linux or Windows): run `pip install '.[cuda]'` in the checkout"
        )
    from scratchnet.kernels.gpu.driver import Gpu

    return Gpu()


def started() -> bool:
    return backend.cache_info().currsize > 0


def launch(
    function: Callable[..., None],
    arguments: tuple[Any, ...],
    grid: Extent | None = None,
    block: Extent | None = None,
) -> None:
    """Queue a kernel. Without `grid` and `block`, its `prange` and `lanes` loops cover any size."""
    backend().launch(function, arguments, _three(grid), _three(block))


def _three(extent: Extent | None) -> tuple[int, ...] | None:
    if extent is None:
        return None
    return (*extent, 1, 1)[:3] if isinstance(extent, tuple) else (extent, 1, 1)
