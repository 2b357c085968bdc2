"""How a Python loop becomes machine code for the CPU or for CUDA. The guide is docs/kernels.md.

No definition of an algorithm needs more of this package than `@jit` and `@elementwise`. The modules at the
top are the words in which kernels are written; compiler/, arrays/, simd/ and gpu/ make them work.
"""

from scratchnet.kernels.arrays import Array, DeviceArray
from scratchnet.kernels.arrays.memory import (
    device_of,
    empty,
    on_host,
    release_memory,
    require_device,
    synchronize,
    to_device,
    to_host,
    zeros,
)
from scratchnet.kernels.arrays.pool import DeviceMemoryError
from scratchnet.kernels.compiler import cuda_kernel, jit, kernel, on_cuda, primitive, specialised
from scratchnet.kernels.compiler.cache import announce_compiling
from scratchnet.kernels.gpu.compatibility import CudaUnavailableError
from scratchnet.kernels.warp import atomic_add, cuda, lane_max, lane_sum, lanes, prange

__all__ = [
    "Array",
    "CudaUnavailableError",
    "DeviceArray",
    "DeviceMemoryError",
    "announce_compiling",
    "atomic_add",
    "cuda",
    "cuda_kernel",
    "device_of",
    "empty",
    "jit",
    "kernel",
    "lane_max",
    "lane_sum",
    "lanes",
    "on_cuda",
    "on_host",
    "prange",
    "primitive",
    "release_memory",
    "require_device",
    "specialised",
    "synchronize",
    "to_device",
    "to_host",
    "zeros",
]
