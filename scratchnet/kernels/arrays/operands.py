"""Three operations on tuples, with which one loop serves a formula of any number of operands.

Numba cannot build a tuple in a loop, so each is unrolled in LLVM's instructions.
"""

from typing import Any

from numba import types

from scratchnet.kernels.compiler.decorators import primitive
from scratchnet.kernels.simd.instructions import INDEX, address, unpack


def _emit_fetch(_: Any, operands: Any, starts: Any, steps: Any, i: Any) -> Any:
    result = types.Tuple([getattr(kind, "dtype", kind) for kind in operands])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, step = (unpack(builder, argument) for argument in arguments[:3])
        for k, kind in enumerate(operands):
            if isinstance(kind, types.Array):
                at = builder.add(start[k], builder.mul(step[k], arguments[3]))
                values[k] = builder.load(address(context, builder, kind, values[k], at))
        return context.make_tuple(builder, result, values)

    return result(operands, starts, steps, types.int64), emit


@primitive(_emit_fetch)
def fetch(operands: tuple[Any, ...], starts: tuple[int, ...], steps: tuple[int, ...], i: int) -> Any:
    """Element i of each array's run. A number stands for itself."""
    return tuple(x[starts[k] + steps[k] * i] if x.ndim else x for k, x in enumerate(operands))


def _emit_row_starts(_: Any, tiles: Any, tile: Any, steps: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.mul(arguments[1], INDEX(len(steps) + 2))
        starts = []
        for k, step in enumerate(unpack(builder, arguments[2])):
            start = builder.load(address(context, builder, tiles, arguments[0], builder.add(first, INDEX(k))))
            starts.append(builder.add(start, builder.mul(step, arguments[3])))
        return context.make_tuple(builder, steps, starts)

    return steps(tiles, types.int64, steps, types.int64), emit


@primitive(_emit_row_starts)
def row_starts(tiles: Any, tile: int, steps: tuple[int, ...], row: int) -> Any:
    """Where a tile's row starts in each array."""
    return tuple(tiles[tile, k] + step * row for k, step in enumerate(steps))


def _emit_settle(_: Any, steps: Any, kinds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(*(unpack(builder, argument) for argument in arguments), strict=True)
        settled = [
            builder.select(builder.icmp_signed("<", kind, INDEX(0)), step, kind) for step, kind in pairs
        ]
        return context.make_tuple(builder, steps, settled)

    return steps(steps, steps), emit


@primitive(_emit_settle)
def settle(steps: tuple[int, ...], kinds: tuple[int, ...]) -> Any:
    """The same steps, taken from the constant `kinds` where it has them, so that the compiler knows them."""
    return tuple(step if kind < 0 else kind for step, kind in zip(steps, kinds, strict=True))
