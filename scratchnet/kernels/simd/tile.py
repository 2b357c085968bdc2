"""The innermost loop of every fast product on the CPU: a small tile of C = A B, held in registers.

For each k the loop loads one row of B (two vectors) and ROWS numbers of A, and does 2·ROWS multiply-adds.
That is more arithmetic than loads, and the sums are independent, so the processor never waits
(Goto and van de Geijn's micro-kernel).
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from scratchnet.kernels import simd as llvm
from scratchnet.kernels.compiler import jit, primitive, specialised
from scratchnet.kernels.simd import INDEX, LANES, REGISTERS

ROWS = 8 if REGISTERS == 32 else 6  # 2·ROWS registers hold the tile; the others hold its operands
PANEL = 2 * LANES  # the columns of a full tile


class Vector(types.Type):
    """`width` float32 values that live in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, llvm.vector_type(kind.width))


def _row_addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The address of x[rows[first + r] + at] for each r, from the first four arguments."""
    x, at, rows, first = arguments[:4]
    table = [llvm.address(context, builder, signature.args[2], rows, first, INDEX(r)) for r in range(ROWS)]
    return [llvm.address(context, builder, signature.args[0], x, builder.load(row), at) for row in table]


def _emit_add_outer(_: Any, a: Any, at: Any, rows: Any, first: Any, b: Any, b_at: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = tile.dtype.width
        b_row = llvm.load(builder, llvm.address(context, builder, b, *arguments[4:6]), width)
        sums = llvm.unpack(builder, arguments[6])
        for r, pointer in enumerate(_row_addresses(context, builder, signature, arguments)):
            sums[r] = llvm.multiply_add(
                builder, llvm.repeat(builder, builder.load(pointer), width), b_row, sums[r]
            )
        return context.make_tuple(builder, tile, sums)

    return tile(a, types.int64, rows, types.int64, b, types.int64, tile), emit


@primitive(_emit_add_outer)
def add_outer(a: Any, at: int, rows: Any, first: int, b: Any, b_at: int, tile: Any) -> Any:
    """The tile plus the outer product of a column of A and a row of B."""
    return tile + np.outer(a[at + rows[first : first + ROWS]], b[b_at : b_at + tile.shape[1]])


def _emit_store_tile(_: Any, c: Any, at: Any, rows: Any, first: Any, tile: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers, count = _row_addresses(context, builder, signature, arguments), arguments[5]
        pairs = list(zip(pointers, llvm.unpack(builder, arguments[4]), strict=True))
        with builder.if_else(builder.icmp_signed("<", count, INDEX(tile.dtype.width))) as (cut, whole):
            with cut:
                for pointer, row in pairs:
                    llvm.store_first(builder, pointer, row, count)
            with whole:  # before AVX-512, a store under a mask can be slow
                for pointer, row in pairs:
                    llvm.store(builder, pointer, row)

    return types.void(c, types.int64, rows, types.int64, tile, types.int64), emit


@primitive(_emit_store_tile)
def store_tile(c: Any, at: int, rows: Any, first: int, tile: Any, count: int) -> None:
    """Write the tile's first `count` columns."""
    c[at + rows[first : first + ROWS, None] + np.arange(count)] = tile[:, :count]


def _emit_copy_vector(_: Any, source: Any, at: Any, target: Any, to: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = llvm.load_first(
            builder, llvm.address(context, builder, source, *arguments[:2]), LANES, arguments[4]
        )
        llvm.store(builder, llvm.address(context, builder, target, *arguments[2:4]), row)

    return types.void(source, types.int64, target, types.int64, types.int64), emit


@primitive(_emit_copy_vector)
def copy_vector(source: Any, at: int, target: Any, to: int, count: int) -> None:
    """Fill a vector of the target with `count` values, then zeros."""
    target[to : to + LANES] = np.pad(source[at : at + count], (0, LANES - count))


def _emit_prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], llvm.FLOAT.as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # to be read, second-level cache, data
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[hint.type for hint in hints]])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *hints]
        )

    return types.void(types.int64), emit


@primitive(_emit_prefetch)
def prefetch(address: int) -> None:
    """Start fetching a cache line. It changes no value, and any address is safe."""


def _tile_loader(width: int) -> Callable[..., Any]:
    tile = types.UniTuple(Vector(width), ROWS)

    def emit_load_tile(_: Any, c: Any, at: Any, rows: Any, first: Any, wanted: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            zeros, before = context.get_constant_null(tile), builder.block
            with builder.if_then(arguments[4]):
                pointers = _row_addresses(context, builder, signature, arguments)
                vectors = [llvm.load_first(builder, pointer, width, arguments[5]) for pointer in pointers]
                loaded = context.make_tuple(builder, tile, vectors)
                inside = builder.block
            result = builder.phi(zeros.type)
            result.add_incoming(zeros, before)
            result.add_incoming(loaded, inside)
            return result

        return tile(c, types.int64, rows, types.int64, types.boolean, types.int64), emit

    @primitive(emit_load_tile)
    def load_tile(c: Any, at: int, rows: Any, first: int, wanted: bool, count: int) -> Any:
        """A tile of zeros, whose first `count` columns come from C if that is wanted."""
        tile = np.zeros((ROWS, width), np.float32)
        if wanted:
            tile[:, :count] = c[at + rows[first : first + ROWS, None] + np.arange(count)]
        return tile

    return load_tile


@functools.cache
def tile_product(width: int) -> Callable[..., None]:
    """The loop for tiles `width` columns wide, over flat arrays.

    A tile's ROWS rows in a matrix are given as (array, at, rows, first): row r starts at
    array[at + rows[first + r]]. Along a row of A, k is at depth[k]. B[k, j] is b[b_at + k·width + j].
    """
    load_tile = _tile_loader(width)

    @jit(inline="always")
    @specialised(width)
    def multiply_tile(
        A: Any, depth: Any, b: Any, b_at: int, start: Any, add: bool, C: Any, count: int
    ) -> None:
        """C = A B, plus the tile `start` if `add`. Only `count` columns of those two exist."""
        a, a_at, a_rows, a_first = A
        tile = load_tile(start[0], start[1], start[2], start[3], add, count)
        for k in range(len(depth)):
            tile = add_outer(a, a_at + depth[k], a_rows, a_first, b, b_at + k * width, tile)
        store_tile(C[0], C[1], C[2], C[3], tile, count)

    return multiply_tile
