"""The JIT decorator, and the two kinds of kernel that Python can launch."""

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast, overload

import numba
from numpy.ma import MaskedArray

from scratchnet.arguments import refuse_masked
from scratchnet.kernels import forking, gpu
from scratchnet.kernels.arrays import DeviceArray
from scratchnet.kernels.compiler.cache import CpuCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's fallback thread pool aborts if two Python threads enter it at once.
_one_launch_at_a_time = threading.RLock()


@overload
def jit(function: Function, /, **options: Any) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, *, fuse: bool = False, reorder: bool = False, **options: Any) -> Any:
    """Compile `function` on its first call, and keep the result on disk.

    Python, other compiled functions and kernels on either device may call it. It releases the GIL, and
    division by zero gives inf or NaN, as in NumPy. `fuse=True` lets a·b + c be one instruction, and
    `reorder=True` also lets sums be regrouped, which vectorises them. Other options go to Numba.
    """
    if function is None:
        return functools.partial(jit, fuse=fuse, reorder=reorder, **options)
    function.options = (fuse, reorder, *sorted(options.items()))  # marks a helper, and enters the fingerprint
    if numba.config.DISABLE_JIT:
        return function
    fastmath = {"reassoc", "contract"} if reorder else {"contract"} if fuse else False
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath, **options)
    compiled._cache = CpuCache(function)
    return compiled


def specialised(*choices: Any) -> Callable[[Function], Function]:
    """Name a nested function after what it is built from, so that each variant has its own cache entry."""

    def rename(function: Function) -> Function:
        names = [f"{c.__module__}.{c.__qualname__}" if callable(c) else repr(c) for c in choices]
        function.__qualname__ += "_" + "_".join(names)
        return function

    return rename


class Kernel:
    """A function with one outer `prange` loop, which runs on the device that holds its arrays."""

    def __init__(self, function: Callable[..., None], serial_below: int = 0, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.function, self.serial_below, self.jit_options = function, serial_below, options
        self.on_threads = jit(function, parallel=True, **options)

    @functools.cached_property
    def on_one_thread(self) -> Callable[..., None]:
        function = self.function
        twin = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        twin.__qualname__ = function.__qualname__ + "_serial"
        return jit(twin, **self.jit_options)

    def __call__(self, *arguments: Any) -> None:
        kinds = set(map(type, arguments))
        if MaskedArray in kinds:
            refuse_masked(f"an argument of {self.function.__name__}", arguments)
        if DeviceArray in kinds:
            gpu.launch(self.function, arguments)
        elif forking.is_forked_child or (self.serial_below and arguments[0].size < self.serial_below):
            self.on_one_thread(*arguments)
        else:
            with _one_launch_at_a_time:
                self.on_threads(*arguments)


@overload
def kernel(function: Callable[..., None], /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """`jit` for a loop that runs in parallel, on CPU threads or on CUDA.

    The iterations of its `prange` must own their outputs. It allocates nothing and returns nothing: the
    caller passes in the arrays to fill. If the first argument has fewer than `serial_below` elements, one
    thread does the work: waking the others would take longer.
    """
    return functools.partial(Kernel, **options) if function is None else Kernel(function, **options)


class CudaKernel:
    """A kernel written for CUDA alone, in `cuda`'s terms. Launch it as `kernel[grid, block](...)`."""

    def __init__(self, function: Callable[..., None], launch_bounds: tuple[int, int] | None = None) -> None:
        self.function, self.__doc__ = function, function.__doc__
        vars(function)["launch_bounds"] = launch_bounds  # (threads a block, blocks a multiprocessor)

    def __getitem__(self, shape: tuple[gpu.Extent, gpu.Extent]) -> Callable[..., None]:
        return lambda *arguments: gpu.launch(self.function, arguments, *shape)


def cuda_kernel(function: Any = None, /, **options: Any) -> Any:
    return functools.partial(CudaKernel, **options) if function is None else CudaKernel(function, **options)


def on_cuda(helper: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make the decorated function take the place of `helper` in CUDA kernels."""

    def register(twin: Function) -> Function:
        vars(getattr(helper, "py_func", helper))["cuda_twin"] = twin
        return twin

    return register


def primitive(generator: Callable[..., Any], cpu_only: bool = False) -> Callable[[Function], Function]:
    """A helper for compiled code that is written in LLVM's own instructions.

    The Python body says what it means, and is what runs with NUMBA_DISABLE_JIT=1. `generator` is a Numba
    intrinsic with the same parameters: it maps their types to a signature and an emitter. If the instructions
    are `cpu_only`, CUDA runs the body too.
    """

    def register(body: Function) -> Function:
        vars(body)["generator"] = generator
        if cpu_only:
            vars(body)["cpu_only"] = True
        if numba.config.DISABLE_JIT:
            return body
        instructions = numba.extending.intrinsic(generator)
        instructions.py_func = body
        return cast(Function, instructions)

    return register
