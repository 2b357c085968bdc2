"""Capsule ops with the input capsules in the innermost loop.

There are thousands of input capsules i, but only a few output capsules j, of a few numbers each. So the
definitions' matrix products and sums are all too short for SIMD instructions. The arrays here keep i
innermost in memory, and every kernel's long loop runs over it.

Routing also skips the last round's agreement, which nothing reads, and never stores a product as large as û.
Its gradient is written by hand, and visits dû once for all the rounds. These are chosen for every input.
"""

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, kernel, lane_sum, lanes, prange, zeros
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.elementwise import add, divide, elementwise, multiply
from scratchnet.kernels.scalar import ONE, ZERO, accumulate, exp, sqrt
from scratchnet.ops._fast.rows import blank, rows_along
from scratchnet.ops.capsules import prediction_vectors, route, squash_vectors
from scratchnet.ops.reductions import largest, total
from scratchnet.tape import once
from scratchnet.tensor import Tensor

RUN = 512  # input capsules in one job


@accelerates(squash_vectors, fused=True)
def squash_in_one_pass(s: Tensor) -> Tensor:
    rows = rows_along(s.array, s.ndim - 1)
    matrix = rows.of(s.array)
    v = rows.restore(_squash(matrix))
    return Tensor.from_op("squash", v, (s, lambda dv: rows.restore(_squash_gradient(rows.of(dv), matrix))))


def _squash(s: Array) -> Array:
    v = blank(s)
    _shrink(v, s)
    return v


def _squash_gradient(dv: Array, s: Array) -> Array:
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


@accelerates(prediction_vectors, fused=True)
def predictions_side_by_side(u: Tensor, W: Tensor) -> Tensor:
    N, (I, J, D, K) = len(u), W.shape
    inputs = contiguous(u.array.transpose(0, 2, 1))  # (N, K, I)
    weights = contiguous(W.array.transpose(1, 2, 3, 0)).reshape(J * D, K, I)
    by_capsule = once(lambda dy: contiguous(dy.transpose(0, 2, 3, 1)).reshape(N, J * D, I))

    def weight_gradient(dy: Array) -> Array:
        return _products(by_capsule(dy), inputs, transpose_a=True).reshape(J, D, K, I).transpose(3, 0, 1, 2)

    u_hat = _products(inputs, weights, transpose_b=True).reshape(N, J, D, I).transpose(0, 3, 1, 2)
    gradients = (u, lambda dy: _products(by_capsule(dy), weights).transpose(0, 2, 1)), (W, weight_gradient)
    return Tensor.from_op("capsule_predictions", u_hat, *gradients)


def _products(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    """A small matrix product a[:, :, i] @ b[:, :, i] for every i."""
    out = blank(a, a.shape[transpose_a], b.shape[not transpose_b], a.shape[2])
    _multiply_side_by_side(out, a, b, transpose_a, transpose_b)
    return out


@kernel(fuse=True, serial_below=1 << 13)
def _multiply_side_by_side(out: Array, a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> None:
    rows, columns, I = out.shape
    for job in prange(-(-I // RUN) * rows):
        run, m = divmod(np.int64(job), rows)
        first, count = run * RUN, min(RUN, I - run * RUN)
        for n in range(columns):
            sums = out[m, n, first:]
            for i in lanes(count):
                sums[i] = ZERO
            for k in range(a.shape[0] if transpose_a else a.shape[1]):
                left = a[k, m, first:] if transpose_a else a[m, k, first:]
                right = b[n, k, first:] if transpose_b else b[k, n, first:]
                for i in lanes(count):
                    sums[i] += left[i] * right[i]


@accelerates(route, fused=True)
def fused_routing(u_hat: Tensor, rounds: int) -> Tensor:
    N, I, J, D = u_hat.shape
    u = contiguous(u_hat.array.transpose(0, 2, 3, 1)).reshape(N * J, D, I)
    b = zeros((N, J, I), u.dtype, device_of(u))
    c: list[Array] = []
    s: list[Array] = []
    v: list[Array] = []
    for round_ in range(rounds):
        if round_:
            add(b, _agreement(u, v[-1]).reshape(b.shape), out=b)
        c.append(_softmax_over_outputs(b))
        s.append(_weighted_sum(u, c[-1]))
        v.append(_squash(s[-1]))

    def gradient(upstream: Array) -> Array:
        """The weighted sum and the agreement are each other's gradient. Each adds an outer product to dû."""
        dv, db = contiguous(upstream).reshape(N * J, D), None
        outer_products = []
        for round_ in reversed(range(rounds)):
            ds = _squash_gradient(dv, s[round_])
            outer_products.append((ds, c[round_]))
            if round_:
                through_c = _softmax_gradient(_agreement(u, ds).reshape(N, J, I), c[round_])
                db = through_c if db is None else add(db, through_c)
                dv = _weighted_sum(u, db)
                outer_products.append((v[round_ - 1], db))
        return _sum_outer_products(u, outer_products).reshape(N, J, D, I).transpose(0, 3, 1, 2)

    return Tensor.from_op("dynamic_routing", v[-1].reshape(N, J, D), (u_hat, gradient))


def _softmax_over_outputs(b: Array) -> Array:
    powers = _exp_of_difference(b, largest(b, (1,), keepdims=True))
    return divide(powers, total(powers, (1,), keepdims=True), out=powers)


def _softmax_gradient(dc: Array, c: Array) -> Array:
    return _times_difference(c, dc, total(multiply(dc, c), (1,), keepdims=True), out=dc)


@elementwise
def _exp_of_difference(b: float, largest: float) -> float:
    return exp(b - largest)


@elementwise
def _times_difference(c: float, dc: float, mean: float) -> float:
    return c * (dc - mean)


def _weighted_sum(u: Array, c: Array) -> Array:
    s = blank(u, *u.shape[:2])
    _sum_over_inputs(u, c.reshape(len(u), -1), s)
    return s


@kernel(fuse=True, serial_below=1 << 15)
def _sum_over_inputs(u: Array, c: Array, s: Array) -> None:
    for job in prange(s.size):
        j, d = divmod(np.int64(job), s.shape[1])
        total = ZERO
        for i in lanes(u.shape[2]):
            total = accumulate(total, c[j, i] * u[j, d, i])
        s[j, d] = lane_sum(total)


def _agreement(u: Array, v: Array) -> Array:
    b = blank(u, len(u), 1, u.shape[2])
    _combine_rows(u, v.reshape(len(v), 1, -1), b)
    return b


def _sum_outer_products(u: Array, pairs: list[tuple[Array, Array]]) -> Array:
    (capsules, D, I), du = u.shape, blank(u)
    short, long = blank(u, capsules, D, len(pairs)), blank(u, capsules, len(pairs), I)
    for k, (over_d, over_i) in enumerate(pairs):
        copy(over_d, out=short[:, :, k])
        copy(over_i.reshape(capsules, I), out=long[:, k])
    _combine_rows(long, short, du)
    return du


@kernel(fuse=True, serial_below=1 << 14)
def _combine_rows(rows: Array, weights: Array, out: Array) -> None:
    """out[j] = weights[j] @ rows[j], for a few very long rows."""
    I = rows.shape[2]
    runs = -(-I // RUN)
    for job in prange(len(rows) * runs):
        j, run = divmod(np.int64(job), runs)
        first, count = run * RUN, min(RUN, I - run * RUN)
        for m in range(out.shape[1]):
            sums = out[j, m, first:]
            for i in lanes(count):
                sums[i] = ZERO
            for k in range(rows.shape[1]):
                weight, row = weights[j, m, k], rows[j, k, first:]
                for i in lanes(count):
                    sums[i] += weight * row[i]
