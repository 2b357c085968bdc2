"""A small constant matrix times a line of pixels, a vector of channels at a time.

The matrix is known when the code is compiled, so the product is written out in full, without its zeros.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from scratchnet.kernels import simd as llvm
from scratchnet.kernels.compiler import primitive
from scratchnet.kernels.simd import INDEX


class Line(NamedTuple):
    """Pixel i of a line lies at `at + i·stride` in a flat array, with its channels side by side.

    It exists only if its coordinate in the image, `first + i·step`, is from 0 to below `limit`.
    """

    at: int
    stride: int
    first: int
    step: int
    limit: int


def line_product(M: np.ndarray, width: int) -> Callable[..., None]:
    """A primitive for `width` channels: a vector's worth on the CPU, and one on CUDA."""
    M = M.astype(np.float32)
    rows, columns = M.shape

    def emit_multiply(_: Any, x: Any, source: Any, y: Any, target: Any, z: Any, addend: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def pixels(which: int, count: int) -> list[tuple[Any, Any]]:
                start = llvm.address(context, builder, signature.args[which], arguments[which])
                return _emit_pixels(builder, start, arguments[which + 1], count)

            def emit_body(checked: bool) -> None:
                safe = llvm.address(context, builder, x, arguments[0]) if checked else None
                vectors = [_emit_read(builder, *pixel, safe, width) for pixel in pixels(0, columns)]
                for i, (pointer, exists) in enumerate(pixels(2, rows)):
                    value = _emit_dot(builder, M[i].tolist(), vectors, width)
                    with builder.if_then(exists) if checked else contextlib.nullcontext():
                        if z != types.none:
                            value = builder.fadd(value, llvm.load(builder, pixels(4, rows)[i][0], width))
                        llvm.store(builder, pointer, value)

            # Most lines are whole: their ends exist, so no pixel needs a test. On CUDA tests are free.
            ends = [line[end][1] for line in (pixels(0, columns), pixels(2, rows)) for end in (0, -1)]
            with builder.if_else(functools.reduce(builder.and_, ends, ends[0].type(width > 1))) as (
                whole,
                cut,
            ):
                with whole:
                    emit_body(checked=False)
                with cut:
                    emit_body(checked=True)

        return types.void(x, source, y, target, z, addend), emit

    @primitive(emit_multiply)
    def multiply(x: Any, source: Line, y: Any, target: Line, z: Any, addend: Line) -> None:
        """y's line = M · x's line (+ z's line). Missing pixels read as 0 and stay unwritten."""
        d = np.zeros((columns, width), np.float32)
        for i, channels in _existing(source, columns, width).items():
            d[i] = x[channels]
        for i, channels in _existing(target, rows, width).items():
            y[channels] = M[i] @ d + (0 if z is None else z[addend.at + i * addend.stride :][:width])

    return multiply


def _existing(line: Line, count: int, width: int) -> dict[int, slice]:
    starts = {
        i: line.at + i * line.stride for i in range(count) if 0 <= line.first + i * line.step < line.limit
    }
    return {i: slice(start, start + width) for i, start in starts.items()}


def _emit_pixels(builder: Any, start: Any, line: Any, count: int) -> list[tuple[Any, Any]]:
    """Each pixel's address, and whether it exists. As an unsigned number, a coordinate below 0 is huge."""
    at, stride, first, step, limit = llvm.unpack(builder, line)
    return [
        (
            builder.gep(builder.gep(start, [at]), [builder.mul(INDEX(i), stride)]),
            builder.icmp_unsigned("<", builder.add(first, builder.mul(INDEX(i), step)), limit),
        )
        for i in range(count)
    ]


def _emit_read(builder: Any, pointer: Any, exists: Any, safe: Any, width: int) -> Any:
    """A missing pixel is read from the `safe` address instead, and then replaced with 0."""
    if safe is None:
        return llvm.load(builder, pointer, width)
    value = llvm.load(builder, builder.select(exists, pointer, safe), width)
    return builder.select(exists, value, llvm.constant(0, width))


def _emit_dot(builder: Any, row: list[float], vectors: list[Any], width: int) -> Any:
    terms = [(m, vector) for m, vector in zip(row, vectors, strict=True) if m]
    (m, total), *others = sorted(terms, key=lambda term: term[0] != 1)  # a 1 needs no multiplication
    total = total if m == 1 else builder.fmul(llvm.constant(m, width), total)
    for m, vector in others:
        total = llvm.multiply_add(builder, llvm.constant(m, width), vector, total)
    return total
