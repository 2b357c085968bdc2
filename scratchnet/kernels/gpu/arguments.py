"""A kernel's arguments as the compiler sees them (types) and as the GPU receives them (8-byte words)."""

import struct
from typing import Any

import numba
import numpy as np

from scratchnet.kernels.device_array import DeviceArray


def check_argument(argument: Any) -> Any:
    if not isinstance(argument, int | float | np.generic | None):
        raise TypeError(f"a kernel on 'cuda' got a {type(argument).__name__} on 'cpu': use to_device()")
    return argument


def flatten(argument: Any, words: list[int]) -> Any:
    """Append the argument to `words` in Numba's calling convention, and return a key for its type."""
    kind = type(argument)
    if kind is DeviceArray:
        layout = argument.layout
        address = layout.__array_interface__["data"][0]
        words += (0, 0, layout.size, layout.itemsize, address, *argument.shape, *argument.strides)
        return argument.dtype, layout.ndim, "C" if layout.flags.c_contiguous else "A"
    if kind is tuple:
        return (tuple, *[flatten(item, words) for item in argument])
    if kind is int:
        words.append(argument)
    elif check_argument(argument) is None:
        words.append(0)
    else:
        words += struct.unpack("q", np.asarray(argument).tobytes().ljust(8, b"\0"))
    return kind


def numba_type(argument: Any) -> Any:
    if isinstance(argument, DeviceArray):
        order = "C" if argument.flags.c_contiguous else "A"
        return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, order)
    if isinstance(argument, tuple):
        return numba.types.Tuple([numba_type(item) for item in argument])
    return numba.typeof(argument)
