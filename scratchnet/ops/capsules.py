"""A capsule is a vector whose length is a probability (Sabour, Frosst and Hinton 2017)."""

from typing import Any

from scratchnet.kernels import Array, kernel, lane_sum, lanes, prange
from scratchnet.kernels.elementwise import elementwise, multiply
from scratchnet.kernels.scalar import ONE, ZERO, accumulate, sqrt
from scratchnet.ops.checks import alike, check_axis
from scratchnet.ops.reductions import total
from scratchnet.ops.rows import blank, rows_along
from scratchnet.tensor import Tensor


def length(x: Tensor) -> Tensor:
    """‖x‖ over the last axis. Its gradient x / ‖x‖ is taken as 0 at 0."""
    alike("length", x)
    values, axis = x.array, check_axis("length", x, -1)
    y = _root(total(multiply(values, values), (axis,)))
    return Tensor.from_op("length", y, (x, lambda dy: multiply(values, _ratio_or_zero(dy, y)[..., None])))


@elementwise
def _root(square: float) -> Any:
    return sqrt(square)


@elementwise
def _ratio_or_zero(a: float, b: float) -> Any:
    return ZERO if b == ZERO else a / b


def squash(x: Tensor) -> Tensor:
    """Equation 1, over the last axis: v = s ‖s‖ / (1 + ‖s‖²), the same direction with a length under 1."""
    alike("squash", x)
    rows = rows_along(x.array, check_axis("squash", x, -1))
    s = rows.of(x.array)
    return Tensor.from_op(
        "squash",
        rows.restore(squash_rows(s)),
        (x, lambda dv: rows.restore(squash_rows_gradient(rows.of(dv), s))),
    )


def squash_rows(s: Array) -> Array:
    v = blank(s)
    _shrink(v, s)
    return v


def squash_rows_gradient(dv: Array, s: Array) -> Array:
    ds = blank(s)
    _shrink_gradient(ds, dv, s)
    return ds


@kernel(fuse=True, serial_below=1 << 12)
def _shrink(v: Array, s: Array) -> None:
    for j in prange(len(s)):
        square = ZERO
        for d in lanes(s.shape[1]):
            square = accumulate(square, s[j, d] * s[j, d])
        square = lane_sum(square)
        scale = sqrt(square) / (ONE + square)
        for d in lanes(s.shape[1]):
            v[j, d] = scale * s[j, d]


@kernel(fuse=True, serial_below=1 << 12)
def _shrink_gradient(ds: Array, dv: Array, s: Array) -> None:
    """With f(n) = n / (1 + n²) and n = ‖s‖: ds = f dv + f′ (s·dv) s / n. Both terms go to 0 with s."""
    for j in prange(len(s)):
        square = along = ZERO
        for d in lanes(s.shape[1]):
            square, along = accumulate(square, s[j, d] * s[j, d]), accumulate(along, s[j, d] * dv[j, d])
        square, along = lane_sum(square), lane_sum(along)
        n, damping = sqrt(square), ONE / (ONE + square)
        radial = ZERO if n == ZERO else (ONE - square) * damping * damping * along / n
        for d in lanes(s.shape[1]):
            ds[j, d] = n * damping * dv[j, d] + radial * s[j, d]
