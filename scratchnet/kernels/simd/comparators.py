"""Running a fixed network of minima and maxima over a window, for a whole vector of columns at once.

The values of a network are numbered. The first are the pixels of a window, row after row, and each step
(a, b, larger) makes the next: the minimum of values a and b, or their maximum if `larger`. With no branch
in it, a network does for 64 bytes of a row, in one register, what it does for one pixel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from scratchnet.kernels.compiler import on_cuda, primitive, specialised
from scratchnet.kernels.simd import INDEX, LANES, address, unpack


class Network(NamedTuple):
    radius: int  # the window reaches this far beyond the outputs on every side
    steps: tuple[tuple[int, int, bool], ...]
    outputs: tuple[int, ...]  # the value that is the result for each of some rows, one below the other


def vector_length(itemsize: int) -> int:
    """How many columns the CPU takes at once."""
    return max(8, 4 * LANES // itemsize)


def window_function(network: Network, columns: int) -> Callable[..., None]:
    """`apply(images, n, top, left, out)` for kernels: it fills `out[n]` from row `top` and column `left` on.

    It writes `columns` columns on the CPU and one on CUDA. Beyond the image its edges repeat. The columns
    must either touch the left or right edge, or stay a radius away from it.
    """
    on_cpu, one_column = _window_function(network, columns), _window_function(network, 1)
    on_cuda(on_cpu)(lambda images, n, top, left, out: one_column(images, n, top, left, out))
    return on_cpu


def _window_function(network: Network, columns: int) -> Callable[..., None]:
    radius, steps, outputs = network
    offsets = tuple(
        (dr, dc) for dr in range(-radius, len(outputs) + radius) for dc in range(-radius, radius + 1)
    )

    def generate(_context: Any, images: Any, n: Any, top: Any, left: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            source, target = (
                _Image(context, builder, signature.args[k], arguments, k, columns) for k in (0, 4)
            )
            values = [source.load(dr, dc) for dr, dc in offsets]
            for a, b, larger in steps:
                first = source.compare(">" if larger else "<", values[a], values[b])
                values.append(builder.select(first, values[a], values[b]))
            for dr, output in enumerate(outputs):
                builder.store(values[output], target.pointer(dr, target.left), align=target.align)

        return types.void(images, types.int64, types.int64, types.int64, out), emit

    @primitive(generate)
    @specialised(radius, columns)
    def apply(images: Any, n: int, top: int, left: int, out: Any) -> None:
        _, height, width = images.shape
        across = np.arange(left, left + columns)
        values = [
            images[n, min(max(top + dr, 0), height - 1), np.clip(across + dc, 0, width - 1)]
            for dr, dc in offsets
        ]
        for a, b, larger in steps:
            values.append((np.maximum if larger else np.minimum)(values[a], values[b]))
        for dr, output in enumerate(outputs):
            out[n, top + dr, across] = values[output]

    return apply


class _Image:
    """Emits the instructions that reach the pixels near (top, left) of one image in a batch."""

    def __init__(self, context: Any, builder: Any, kind: Any, arguments: Any, k: int, columns: int) -> None:
        self.builder, self.columns, self.align = builder, columns, kind.dtype.bitwidth // 8
        n, self.top, self.left = arguments[1:4]
        _, self.height, self.width = unpack(
            builder, context.make_array(kind)(context, builder, arguments[k]).shape
        )
        self.start = address(
            context, builder, kind, arguments[k], builder.mul(n, builder.mul(self.height, self.width))
        )
        pixel = context.get_data_type(kind.dtype)
        self.type = pixel if columns == 1 else ir.VectorType(pixel, columns)
        comparisons = {"f": builder.fcmp_ordered, "i": builder.icmp_signed, "u": builder.icmp_unsigned}
        self.compare = comparisons[kind.dtype.name[0]]

    def clip(self, index: Any, shift: int, last: Any) -> Any:
        """index + shift, held within 0 to `last`."""
        moved, limit = self.builder.add(index, INDEX(shift)), INDEX(0) if shift < 0 else last
        beyond = self.builder.icmp_signed("<" if shift < 0 else ">", moved, limit)
        return self.builder.select(beyond, limit, moved) if shift else index

    def pointer(self, dr: int, column: Any) -> Any:
        builder = self.builder
        row = self.clip(self.top, dr, builder.sub(self.height, INDEX(1)))
        pixel = builder.gep(self.start, [builder.add(builder.mul(row, self.width), column)])
        return builder.bitcast(pixel, self.type.as_pointer())

    def load(self, dr: int, dc: int) -> Any:
        """At an edge the load cannot move by dc, so its lanes are moved instead."""
        builder, columns = self.builder, self.columns
        column = self.clip(self.left, dc, builder.sub(self.width, INDEX(columns)))
        pixels = builder.load(self.pointer(dr, column), align=self.align)
        if columns == 1 or dc == 0:
            return pixels
        order = ir.VectorType(ir.IntType(32), columns)(
            [min(max(c + dc, 0), columns - 1) for c in range(columns)]
        )
        at_edge = builder.icmp_signed("==", column, self.left)
        return builder.select(at_edge, builder.shuffle_vector(pixels, pixels, order), pixels)
