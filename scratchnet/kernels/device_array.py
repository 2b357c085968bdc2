"""An array in GPU memory: it has a shape and views, and no arithmetic."""

from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np


class DeviceArray:
    """Only kernels can read or write it, so no NumPy call can copy it to the host unnoticed.

    `layout` is a NumPy array whose data pointer is the GPU address. NumPy works out the shape, strides and
    start of each view from it. Its elements must never be read on the host, not even to print them.
    """

    __slots__ = ("dtype", "layout", "shape", "strides")
    __array_ufunc__ = None

    def __init__(self, layout: np.ndarray) -> None:
        self.layout = layout
        self.shape, self.strides, self.dtype = layout.shape, layout.strides, layout.dtype

    ndim = property(lambda self: self.layout.ndim)
    size = property(lambda self: self.layout.size)
    itemsize = property(lambda self: self.layout.itemsize)
    nbytes = property(lambda self: self.layout.nbytes)
    flags = property(lambda self: self.layout.flags)
    T = property(lambda self: self.transpose())

    def reshape(self, *shape: Any, copy: Literal[False] = False) -> "DeviceArray":
        """A view with another shape. Raises ValueError where that would take a copy."""
        return DeviceArray(self.layout.reshape(*shape, copy=False))

    def ravel(self) -> "DeviceArray":
        return self if len(self.shape) == 1 else self.reshape(-1)

    def transpose(self, *axes: Any) -> "DeviceArray":
        return DeviceArray(self.layout.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> "DeviceArray":
        return DeviceArray(self.layout.swapaxes(first, second))

    def view(self, dtype: Any) -> "DeviceArray":
        return DeviceArray(self.layout.view(dtype))

    def __getitem__(self, index: Any) -> "DeviceArray":
        parts = index if isinstance(index, tuple) else (index,)
        if not is_basic_index(parts):
            raise TypeError("a CUDA array takes only integers and slices as an index")
        # With an ellipsis NumPy returns a view even of one element, and so reads nothing.
        return DeviceArray(self.layout[parts if ... in parts else (*parts, ...)])

    def __len__(self) -> int:
        return len(self.layout)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a CUDA array cannot be used on the host: copy it with to_host() or Tensor.numpy()")

    __bool__ = __iter__ = __reduce__ = __array__

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"


def is_basic_index(parts: tuple[Any, ...]) -> bool:
    """Whether NumPy answers this index with a view."""
    return all(
        part is None or part is ... or type(part) in (int, slice) or isinstance(part, np.integer)
        for part in parts
    )


Array: TypeAlias = Any  # a NumPy array or a DeviceArray
