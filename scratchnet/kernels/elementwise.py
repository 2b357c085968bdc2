"""Turn a formula for one element into a function of whole arrays, with NumPy's broadcasting."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.arguments import refuse_masked
from scratchnet.kernels.arrays.device_array import Array, DeviceArray
from scratchnet.kernels.arrays.memory import empty
from scratchnet.kernels.arrays.operands import fetch, row_starts, settle
from scratchnet.kernels.arrays.strides import Shape, flat
from scratchnet.kernels.arrays.walk import Layout, plan_walk
from scratchnet.kernels.compiler.decorators import Kernel, jit, kernel, specialised
from scratchnet.kernels.loops import lanes, prange

ARRAYS = (np.ndarray, DeviceArray)


class Elementwise:
    """`f(*operands, out=None)` applies the formula at every index. Operands are arrays or numbers.

    The result has the dtype of the first array, and the memory order of the first that is not broadcast.
    Python numbers are cast to that dtype. `out` may be any view, or one of the operands itself.
    """

    def __init__(self, formula: Callable[..., Any]) -> None:
        functools.update_wrapper(self, formula)
        self.formula = jit(formula, fuse=True, forceinline=True)

    def __call__(self, *operands: Any, out: Array = None) -> Array:
        model = out
        layouts: list[Layout | None] = []
        values = []
        for x in operands:
            if isinstance(x, ARRAYS):
                if type(x) is not np.ndarray:
                    refuse_masked("an operand", x)
                model = x if model is None else model
                layouts.append((x.shape, x.strides, x.itemsize))
                values.append(flat(x))
            else:
                layouts.append(None)
                values.append(x)
        dtype, device = model.dtype, "cuda" if type(model) is DeviceArray else "cpu"
        if None in layouts:
            values = [dtype.type(x) if isinstance(x, (int, float)) else x for x in values]
        walk = plan_walk(None if out is None else (out.shape, out.strides, out.itemsize), device, *layouts)
        if out is None:
            out = empty(walk.stored_shape, dtype, device)
            memory, out = out.ravel(), out if walk.axes is None else out.transpose(walk.axes)
        else:
            memory = flat(out)
        if walk.tiles is None:
            _flat_loop(self.formula, len(values))(memory, tuple(values))
        else:
            loop = _tiled_loop(self.formula, walk.kinds)
            loop(memory, tuple(values), walk.tiles, walk.row_steps, walk.column_steps)
        return out


elementwise = Elementwise


@functools.cache
def _flat_loop(formula: Callable[..., Any], count: int) -> Kernel:
    """For arrays that all lie alike in memory: element i of one goes with element i of the others."""
    starts, steps = (0,) * count, (1,) * count

    @kernel(serial_below=1 << 16)
    @specialised(formula)
    def flat_loop(out: Array, operands: tuple[Any, ...]) -> None:
        for i in prange(len(out)):
            out[i] = formula(*fetch(operands, starts, steps, i))

    return flat_loop


@functools.cache
def _tiled_loop(formula: Callable[..., Any], kinds: Shape) -> Kernel:
    """For any others. The result comes last in `tiles` and the steps; walk.py explains them."""

    @kernel(serial_below=1 << 16)
    @specialised(formula, kinds)
    def tiled_loop(
        out: Array, operands: tuple[Any, ...], tiles: Array, row_steps: Shape, steps: Shape
    ) -> None:
        for tile in prange(len(tiles)):
            known_steps = settle(steps, kinds)
            for row in range(tiles[tile, -2]):
                starts = row_starts(tiles, tile, row_steps, row)
                for column in lanes(tiles[tile, -1]):
                    at = np.uint64(starts[-1] + column * known_steps[-1])  # unsigned: no test for a[-1]
                    out[at] = formula(*fetch(operands, starts, known_steps, column))

    return tiled_loop
