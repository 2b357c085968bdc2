"""Small matrix sandwiches M d Mᵀ on patches of an image, a vector of channels at a time.

M is known when the code is compiled, so both products are written out in full, without their zeros.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from scratchnet.kernels import instructions as llvm
from scratchnet.kernels.compile import primitive
from scratchnet.kernels.instructions import INDEX

EVERYWHERE = 1 << 30


class Patch(NamedTuple):
    """Element (i, j) of a patch lies at `at + i·down + j·across` in a flat array, its channels side by side.

    It is pixel (top + i·step, left + j·step) of an image, and exists only if that is within height × width.
    """

    at: int
    down: int
    across: int
    top: int
    left: int
    step: int
    height: int
    width: int


def _places(patch: Patch, size: int, channel: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    i, j = np.indices((size, size))
    h, w = patch.top + i * patch.step, patch.left + j * patch.step
    exists = (h >= 0) & (h < patch.height) & (w >= 0) & (w < patch.width)
    return exists, (patch.at + i * patch.down + j * patch.across)[exists][:, None] + channel + np.arange(
        count
    )


def sandwich(M: np.ndarray, count: int) -> Callable[..., None]:
    """A primitive that transforms `count` channels of a patch: a vector's worth on the CPU, one on CUDA."""
    M = M.astype(np.float32)
    rows, size = M.shape

    def emit_sandwich(
        _: Any, x: Any, source: Any, y: Any, target: Any, z: Any, addend: Any, channel: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def patch(first: int, side: int) -> list[list[tuple[Any, Any]]]:
                start = llvm.address(context, builder, signature.args[first], arguments[first], arguments[6])
                return _emit_places(builder, start, arguments[first + 1], side)

            def read(pointer: Any, exists: Any) -> Any:
                safe = llvm.address(
                    context, builder, x, arguments[0]
                )  # a missing element is read here, then dropped
                value = llvm.load(builder, builder.select(exists, pointer, safe), count)
                return builder.select(exists, value, llvm.constant(0, count))

            half = [
                _emit_product(builder, M, [read(*place) for place in row], count) for row in patch(0, size)
            ]
            targets, addends = patch(2, rows), None if z == types.none else patch(4, rows)
            for j, column in enumerate(zip(*half, strict=True)):
                for i, value in enumerate(_emit_product(builder, M, column, count)):
                    with builder.if_then(targets[i][j][1], likely=True):
                        total = (
                            builder.fadd(value, llvm.load(builder, addends[i][j][0], count))
                            if addends
                            else value
                        )
                        llvm.store(builder, targets[i][j][0], total)

        return types.void(x, source, y, target, z, addend, types.int64), emit

    @primitive(emit_sandwich)
    def transform(x: Any, source: Patch, y: Any, target: Patch, z: Any, addend: Patch, channel: int) -> None:
        """y's patch = M (x's patch) Mᵀ + z's patch. Missing elements read as 0 and are not written; z may be None."""
        d = np.zeros((size, size, count), np.float32)
        exists, places = _places(source, size, channel, count)
        d[exists] = x[places]
        result = np.einsum("ia,abc,jb->ijc", M, d, M)
        if z is not None:
            result += z[_places(addend, rows, channel, count)[1]].reshape(result.shape)
        exists, places = _places(target, rows, channel, count)
        y[places] = result[exists]

    return transform


def _emit_places(builder: Any, start: Any, patch: Any, size: int) -> list[list[tuple[Any, Any]]]:
    """Each element's address, and whether it exists."""
    at, down, across, top, left, step, height, width = llvm.unpack(builder, patch)

    def within(first: Any, i: int, limit: Any) -> Any:  # as an unsigned number, one below 0 is huge
        return builder.icmp_unsigned("<", builder.add(first, builder.mul(INDEX(i), step)), limit)

    def place(i: int, j: int) -> tuple[Any, Any]:
        row = builder.gep(start, [builder.add(at, builder.mul(INDEX(i), down))])
        exists = builder.and_(within(top, i, height), within(left, j, width))
        return builder.gep(row, [builder.mul(INDEX(j), across)]), exists

    return [[place(i, j) for j in range(size)] for i in range(size)]


def _emit_product(builder: Any, M: np.ndarray, vectors: Any, count: int) -> list[Any]:
    """M times a column of vectors."""
    results = []
    for row in M.tolist():
        terms = sorted(
            [(m, v) for m, v in zip(row, vectors, strict=True) if m], key=lambda term: term[0] != 1
        )
        (m, total), *others = terms
        total = total if m == 1 else builder.fmul(llvm.constant(m, count), total)
        for m, vector in others:
            total = llvm.multiply_add(builder, llvm.constant(m, count), vector, total)
        results.append(total)
    return results
