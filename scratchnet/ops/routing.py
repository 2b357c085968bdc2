"""Routing by agreement (Sabour, Frosst and Hinton 2017, equation 2 and procedure 1).

There are thousands of input capsules i, and a few output capsules j with D values each. So the arrays here
keep i innermost in memory, and every kernel's long loop runs over it.
"""

import operator
from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of, kernel, lane_sum, lanes, prange, zeros
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.elementwise import add, divide, elementwise, multiply
from scratchnet.kernels.scalar import ZERO, accumulate, exp
from scratchnet.ops.capsules import squash_rows, squash_rows_gradient
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.reductions import largest, total
from scratchnet.ops.rows import blank
from scratchnet.tape import once
from scratchnet.tensor import Tensor

RUN = 512  # input capsules in one job


def capsule_predictions(u: Tensor, weight: Tensor) -> Tensor:
    """ûᵢⱼ = Wᵢⱼ uᵢ: what each input capsule predicts for each output capsule.

    u is (N, I, K) and W is (I, J, D, K); û is (N, I, J, D).
    """
    alike("capsule_predictions", u, weight)
    if u.ndim != 3 or weight.ndim != 4 or u.shape[1:] != weight.shape[::3]:
        refuse("capsule_predictions", "the shapes must be (N, I, K) and (I, J, D, K)", u, weight)
    N, (I, J, D, K) = len(u), weight.shape
    inputs = contiguous(u.array.transpose(0, 2, 1))  # (N, K, I)
    W = contiguous(weight.array.transpose(1, 2, 3, 0)).reshape(J * D, K, I)
    by_capsule = once(lambda dy: contiguous(dy.transpose(0, 2, 3, 1)).reshape(N, J * D, I))
    return Tensor.from_op(
        "capsule_predictions",
        _products(inputs, W, transpose_b=True).reshape(N, J, D, I).transpose(0, 3, 1, 2),
        (u, lambda dy: _products(by_capsule(dy), W).transpose(0, 2, 1)),
        (
            weight,
            lambda dy: (
                _products(by_capsule(dy), inputs, transpose_a=True).reshape(J, D, K, I).transpose(3, 0, 1, 2)
            ),
        ),
    )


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


def dynamic_routing(u_hat: Tensor, rounds: int = 3) -> Tensor:
    """The output capsules v (N, J, D) from the predictions û (N, I, J, D). From b = 0, each round does

        cᵢ = softmax of bᵢ over j        sⱼ = Σᵢ cᵢⱼ ûᵢⱼ        vⱼ = squash(sⱼ)        bᵢⱼ += ûᵢⱼ · vⱼ

    The gradient runs back through every round.
    """
    alike("dynamic_routing", u_hat)
    if u_hat.ndim != 4 or 0 in u_hat.shape or operator.index(rounds) < 1:
        refuse(
            "dynamic_routing", f"the input must be (N, I, J, D), and rounds at least 1, not {rounds}", u_hat
        )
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
        v.append(squash_rows(s[-1]))

    def gradient(upstream: Array) -> Array:
        """The weighted sum and the agreement are each other's gradient. Each adds an outer product to dû."""
        dv, db = contiguous(upstream).reshape(N * J, D), None
        outer_products = []
        for round_ in reversed(range(rounds)):
            ds = squash_rows_gradient(dv, s[round_])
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
def _exp_of_difference(b: float, largest: float) -> Any:
    return exp(b - largest)


@elementwise
def _times_difference(c: float, dc: float, mean: float) -> Any:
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
