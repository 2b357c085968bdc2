"""Steps on short rows of small counters, each in a few vector instructions.

Numba widens every integer to 64 bits before it adds, and so would use an eighth of each register.
The Python bodies say what the steps mean, and are what CUDA runs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from scratchnet.kernels.compiler import primitive
from scratchnet.kernels.simd import address, repeat
from scratchnet.kernels.warp import lane_sum, lanes

BAND = 32  # counters that `add_and_count` takes at once
BYTE, WORD = ir.IntType(8), ir.IntType(16)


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
        band.data = builder.bitcast(
            cgutils.alloca_once(builder, ir.VectorType(WORD, BAND)), WORD.as_pointer()
        )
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
