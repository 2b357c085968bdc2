"""Turn a CPU kernel into a CUDA kernel: the same bytecode, with a few names bound to other things.

CUDA runs a kernel once in every thread of a grid of blocks. Here a block's x axis is the `lanes` loop, and its
y axis, continued over the grid, is the `prange` loop. Each thread starts at its own index and strides by the
number of threads, so one grid serves any size.
"""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from scratchnet.kernels import loops
from scratchnet.kernels.cache import names_in
from scratchnet.kernels.loops import cuda

WARP = 32  # threads that run in step and can read each other's registers


def prange(count: int) -> range:
    first = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    return range(first, count, cuda.gridDim.x * cuda.blockDim.y)


def lanes(count: int) -> range:
    return range(cuda.threadIdx.x, count, WARP)


def lane_sum(partial: Any) -> Any:
    """Each thread adds the value of the thread 16, 8, 4, 2 and 1 away, and then all hold the total."""
    for round_ in range(5):
        partial += cuda.shfl_xor_sync(0xFFFFFFFF, partial, 16 >> round_)
    return partial


def lane_max(partial: Any) -> Any:
    for round_ in range(5):
        other = cuda.shfl_xor_sync(0xFFFFFFFF, partial, 16 >> round_)
        partial = partial if partial > other or partial != partial else other
    return partial


def atomic_add(array: Any, index: Any, value: Any) -> None:
    cuda.atomic.add(array, index, value)


LOOP_WORDS = {word.__name__: word for word in (prange, lanes, lane_sum, lane_max, atomic_add)}


class Translation:
    """`kernel` and all its helpers, rebuilt for CUDA.

    `bindings` gives `cuda` its meaning and may replace loop words. `compile_helper` makes a device function.
    """

    def __init__(self, kernel: Any, bindings: dict[str, Any], compile_helper: Callable[[Any], Any]) -> None:
        self.bindings, self.compile_helper = LOOP_WORDS | bindings, compile_helper
        self.helpers: dict[FunctionType, Any] = {}
        self.uses_lanes = False
        self.kernel = self._rebuild(kernel)

    def _rebuild(self, function: FunctionType) -> FunctionType:
        names = [name for name in names_in(function.__code__) if name in function.__globals__]
        self.uses_lanes |= "lanes" in names
        scope = function.__globals__ | {name: self._global(name, function.__globals__) for name in names}
        cells = tuple(CellType(self._helper(cell.cell_contents)) for cell in function.__closure__ or ())
        rebuilt = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        rebuilt.__qualname__ = function.__qualname__
        return rebuilt

    def _global(self, name: str, scope: dict[str, Any]) -> Any:
        if name not in self.bindings:
            return self._helper(scope[name])
        word = self.bindings[name]
        return self._device_function(word) if isinstance(word, FunctionType) else word

    def _helper(self, value: Any) -> Any:
        function = getattr(value, "py_func", value)
        if getattr(function, "__module__", None) == loops.__name__:  # a loop word under another name
            return self._global(function.__name__, {})
        if isinstance(function, FunctionType) and {"options", "cuda_twin"} & vars(function).keys():
            return self._device_function(vars(function).get("cuda_twin", function))
        return value

    def _device_function(self, function: FunctionType) -> Any:
        if function not in self.helpers:
            self.helpers[function] = self.compile_helper(self._rebuild(function))
        return self.helpers[function]
