"""A kernel's arguments as the compiler sees them (types) and as the GPU receives them (8-byte words)."""

from typing import Any

import numba
import numpy as np

from scratchnet.kernels.arrays.device_array import DeviceArray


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
