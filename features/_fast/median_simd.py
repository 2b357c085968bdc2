"""The SIMD steps of the median's fast paths, written in LLVM's own instructions.

Numba widens every integer to 64 bits before it computes, and so would use an eighth of each register for
bytes. Each step here has a Python body that says what it means, and a generator that emits the instructions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from scratchnet.kernels import lane_sum, lanes, primitive, specialised
from scratchnet.kernels.simd import INDEX, LANES, address, repeat, unpack

BAND = 32  # counters that `add_and_count` takes at once
BYTE, WORD = ir.IntType(8), ir.IntType(16)


class Network(NamedTuple):
    """A sorting network. Its values are numbered: first the pixels of a window, row after row.

    Each step (a, b, larger) makes the next value: the minimum of a and b, or their maximum if `larger`.
    """

    radius: int  # the window reaches this far beyond the outputs on every side
    steps: tuple[tuple[int, int, bool], ...]
    outputs: tuple[int, ...]  # the value that is the result for each of some rows, one below the other


def vector_length(itemsize: int) -> int:
    """How many columns the CPU takes at once."""
    return max(8, 4 * LANES // itemsize)


def window_function(network: Network, columns: int) -> Callable[..., None]:
    """`apply(images, n, top, left, out)` for kernels: it fills `out[n]` from row `top` and column `left` on.

    It writes `columns` columns at once, which on CUDA is 1. Beyond the image its edges repeat. The columns
    must either touch the left or right edge, or stay a radius away from it.
    """
    radius, steps, outputs = network
    down, sideways = range(-radius, len(outputs) + radius), range(-radius, radius + 1)
    offsets = tuple((dr, dc) for dr in down for dc in sideways)

    def generate(_context: Any, images: Any, n: Any, top: Any, left: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            source = _Image(context, builder, images, arguments[0], arguments[1:4], columns)
            target = _Image(context, builder, out, arguments[4], arguments[1:4], columns)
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

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, at: Any, columns: int) -> None:
        self.builder, self.columns, self.align = builder, columns, kind.dtype.bitwidth // 8
        n, self.top, self.left = at
        _, self.height, self.width = unpack(builder, context.make_array(kind)(context, builder, array).shape)
        area = builder.mul(self.height, self.width)
        self.start = address(context, builder, kind, array, builder.mul(n, area))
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
        lanes_moved = [min(max(c + dc, 0), columns - 1) for c in range(columns)]
        order = ir.VectorType(ir.IntType(32), columns)(lanes_moved)
        at_edge = builder.icmp_signed("==", column, self.left)
        return builder.select(at_edge, builder.shuffle_vector(pixels, pixels, order), pixels)


# The sliding histograms' steps on short rows of counters. CUDA runs their Python bodies.


def _vector_at(builder: Any, pointer: Any, element: Any, length: int) -> tuple[Any, Any]:
    pointer = builder.bitcast(pointer, ir.VectorType(element, length).as_pointer())
    return pointer, builder.load(pointer, align=1)


def _generate_swap(_context: Any, counts: Any, start: Any, entering: Any, leaving: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, values = _vector_at(builder, address(context, builder, counts, *arguments[:2]), BYTE, 256)
        for pixel, change in ((arguments[2], 1), (arguments[3], -1)):
            above = builder.icmp_unsigned(">", values.type(list(range(256))), repeat(builder, pixel, 256))
            values = builder.select(above, builder.add(values, values.type([change] * 256)), values)
        builder.store(values, pointer, align=1)

    return types.void(counts, types.int64, types.uint8, types.uint8), emit


@primitive(_generate_swap, cpu_only=True)
def swap_sample(counts: Any, start: int, entering: Any, leaving: Any) -> None:
    """The uint8 counts[start + b] is how many samples are below b, for 256 b. One enters, and one leaves."""
    for b in lanes(256):
        counts[start + b] = np.int32(counts[start + b]) + np.int32(entering < b) - np.int32(leaving < b)


def _generate_band(_context: Any, memory: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        band = context.make_array(memory)(context, builder, arguments[0])
        register = cgutils.alloca_once(builder, ir.VectorType(WORD, BAND))
        band.data = builder.bitcast(register, WORD.as_pointer())
        return band._getvalue()

    return memory(memory), emit


@primitive(_generate_band, cpu_only=True)
def private_band(memory: Any) -> Any:
    """Room for BAND uint16 sums, in a function with `_nrt=False`. The CPU uses a register instead."""
    return memory


def _generate_add(_context: Any, sums: Any, counts: Any, plus: Any, minus: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer, values = _vector_at(builder, address(context, builder, sums, arguments[0]), WORD, BAND)
        for start, operation in ((arguments[2], builder.add), (arguments[3], builder.sub)):
            _, terms = _vector_at(builder, address(context, builder, counts, arguments[1], start), BYTE, BAND)
            values = operation(values, builder.zext(terms, values.type))
        builder.store(values, pointer, align=1)
        within = builder.icmp_unsigned("<=", values, repeat(builder, arguments[4], BAND))
        return builder.ctpop(builder.bitcast(within, ir.IntType(BAND)))

    return types.int32(sums, counts, types.int64, types.int64, types.uint16), emit


@primitive(_generate_add, cpu_only=True)
def add_and_count(sums: Any, counts: Any, plus: int, minus: int, limit: int) -> int:
    """Add BAND uint8 `counts` to the uint16 `sums`, take others away, and count the sums up to `limit`."""
    within = 0
    for b in lanes(BAND):
        sums[b] = np.int32(sums[b]) + np.int32(counts[plus + b]) - np.int32(counts[minus + b])
        within += 1 if sums[b] <= limit else 0
    return lane_sum(within)
