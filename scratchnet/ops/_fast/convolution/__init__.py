"""Six ways to compute a convolution and its two gradients. Read them in this order.

direct.py     the definition, as loops. Float64 and `reference_mode` always use it.
pointwise.py  a 1×1 kernel, which is a matrix product as it stands.
windows.py    the same sums as one matrix product. Any kernel, stride and dilation.
winograd.py   fewer multiplications, for kernels of 3×3 to 6×6 at stride 1.
phases.py     a large strided kernel as a small one at stride 1, for winograd.py.
pieces.py     a large kernel at stride 1 as four small ones, for winograd.py.

Each has the same three functions, on images (N, H, W, C) and weights (kh, kw, C, O):

    forward(x, w, bias, geometry)
    input_gradient(dy, w, bias, geometry)      the bias is that of a transposed convolution
    weight_gradient(x, dy, geometry)

repair.py then keeps NaN and infinity where the definition puts them.
"""

import functools
from types import ModuleType

from scratchnet import dispatch
from scratchnet.kernels import Array, device_of
from scratchnet.ops._fast.convolution import direct, phases, pieces, pointwise, windows, winograd
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.convolution.repair import Repaired

__all__ = ["Geometry", "choose_method", "convolver"]

TINY = 1 << 13  # multiply-adds that take less time than planning a faster method


def convolver(batch: int, w: Array, geometry: Geometry) -> ModuleType | Repaired:
    """The chosen method. One that takes other products than the definition has its NaN repaired."""
    method = choose_method(batch, w, geometry)
    return method if method is direct or geometry.windows_tile_the_image() else Repaired(method)


def choose_method(batch: int, w: Array, geometry: Geometry) -> ModuleType:
    if w.itemsize == 8 or dispatch.mode.get().reference or not batch:
        return direct
    if batch * geometry.output[0] * geometry.output[1] * w.size < TINY and device_of(w) == "cpu":
        return direct
    return _fastest(batch, *w.shape[2:], geometry)


@functools.lru_cache(1024)
def _fastest(batch: int, inputs: int, outputs: int, geometry: Geometry) -> ModuleType:
    for method in (pointwise, winograd, phases, pieces):
        if method.suits(batch, inputs, outputs, geometry):
            return method
    return windows
