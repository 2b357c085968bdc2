"""Turn a CPU kernel into a CUDA kernel: the same bytecode, with a few names bound to other things.

CUDA runs a kernel once in every thread of a grid of blocks. Here a block's x axis is the `lanes` loop, and
its y axis, continued over the grid, is the `prange` loop. Each thread starts at its own index and strides by
the number of threads, so one grid serves any size.
"""

import dis
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from scratchnet.kernels.arrays import DeviceArray

cuda: Any = None  # stands for `numba.cuda` or the simulator's, which a translation binds to it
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


def _is_helper(value: Any) -> bool:
    function = getattr(value, "py_func", value)
    return isinstance(function, FunctionType) and bool({"options", "generator"} & vars(function).keys())


class Translation:
    """`kernel` and all its helpers, rebuilt for CUDA.

    `bindings` gives `cuda` its meaning and may replace loop words. `compile_helper` makes a device function;
    without it, all stays plain Python.
    """

    def __init__(
        self, kernel: Any, bindings: dict[str, Any], compile_helper: Callable[[Any], Any] | None = None
    ) -> None:
        self.bindings, self.compile_helper = LOOP_WORDS | bindings, compile_helper
        self.helpers: dict[FunctionType, Any] = {}
        self.uses_lanes = False
        self.kernel = self._rebuild(kernel)

    def _rebuild(self, function: FunctionType) -> FunctionType:
        scope, code = dict(function.__globals__), function.__code__
        for name in {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}:
            if name in scope:
                scope[name] = (
                    self._word(name) if name in self.bindings else self._translate(scope[name], code)
                )
        cells = tuple(
            CellType(self._translate(cell.cell_contents, code)) for cell in function.__closure__ or ()
        )
        rebuilt = FunctionType(code, scope, function.__name__, function.__defaults__, cells)
        rebuilt.__qualname__ = function.__qualname__
        return rebuilt

    def _word(self, name: str) -> Any:
        self.uses_lanes |= name == "lanes"
        word = self.bindings[name]
        return self._device_function(word) if isinstance(word, FunctionType) else word

    def _translate(self, value: Any, user: CodeType) -> Any:
        """What a value that `user` refers to becomes. Only helpers change, and modules that hold some."""
        if isinstance(value, ModuleType):
            helpers = [name for name in user.co_names if _is_helper(vars(value).get(name))]
            module = ModuleType(value.__name__)
            vars(module).update(
                vars(value), **{name: self._translate(vars(value)[name], user) for name in helpers}
            )
            return module if helpers else value
        if not _is_helper(value):
            return value
        function = getattr(value, "py_func", value)
        if function.__name__ in LOOP_WORDS:  # a loop word under another name
            return self._word(function.__name__)
        function = vars(function).get("cuda_twin", function)
        if "generator" in vars(function) and "cpu_only" not in vars(function):
            return value if self.compile_helper else function
        return self._device_function(function)

    def _device_function(self, function: FunctionType) -> Any:
        if function not in self.helpers:
            rebuilt = self._rebuild(function)
            self.helpers[function] = self.compile_helper(rebuilt) if self.compile_helper else rebuilt
        return self.helpers[function]


# A kernel's arguments, as the compiler sees them (types) and as the GPU receives them (8-byte words).


def check_argument(argument: Any) -> Any:
    if not isinstance(argument, int | float | np.generic | None):
        raise TypeError(f"a kernel on 'cuda' got a {type(argument).__name__} on 'cpu': use to_device()")
    return argument


def flatten(arguments: tuple[Any, ...], words: list[int]) -> tuple[Any, ...]:
    """Append the arguments to `words` in Numba's calling convention, and return a key for their types."""
    kinds = []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is DeviceArray:
            kind, own = argument.packed or _pack(argument)
            words += own
        elif kind is int:
            words.append(argument)
        elif kind is tuple:
            kind = flatten(argument, words)
        elif check_argument(argument) is None:
            words.append(0)
        else:
            words.append(
                int.from_bytes(np.asarray(argument).tobytes().ljust(8, b"\0"), "little", signed=True)
            )
        kinds.append(kind)
    return tuple(kinds)


def _pack(array: DeviceArray) -> tuple[Any, tuple[int, ...]]:
    layout = array.layout
    kind = layout.dtype.char, layout.ndim, layout.flags.c_contiguous
    array.packed = kind, (0, 0, layout.size, layout.itemsize, array.address, *array.shape, *array.strides)
    return array.packed


def numba_type(argument: Any) -> Any:
    if isinstance(argument, DeviceArray):
        order = "C" if argument.flags.c_contiguous else "A"
        return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, order)
    if isinstance(argument, tuple):
        return numba.types.Tuple([numba_type(item) for item in argument])
    return numba.typeof(argument)
