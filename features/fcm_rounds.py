"""The two steps of fuzzy c-means, repeated until the centres rest.

For points x_i of weight w_i, centres v_j and distances d_ij = |x_i - v_j|:

    u_ij = 1 / Σ_k (d_ij / d_ik)^(2 / (m - 1))            v_j = Σ_i w_i u_ij^m x_i / Σ_i w_i u_ij^m

Each step lowers J = Σ w_i u_ij^m d_ij². The fcm_hho_cnn paper misprints the exponent as 2/m - 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scratchnet.kernels import Array, empty, jit, kernel, lane_sum, lanes, prange, to_device, to_host
from scratchnet.kernels.threads import share, worker_count

SPAN = 256  # points that are worked on at once, so that their distances stay in the nearest cache
NEAREST = 1e-300  # the least d². A point on a centre then belongs to it alone, with no division by zero.


class Settings(NamedTuple):
    m: float
    tolerance: float  # the farthest that a centre at rest may move in a round
    max_iterations: int
    device: str


def settle(x: np.ndarray, w: np.ndarray, v: np.ndarray, settings: Settings) -> tuple[np.ndarray, int]:
    """The centres (clusters, features) that `v` comes to for x (features, points), and the rounds it took."""
    m, tolerance, max_iterations, device = settings
    scratch, v = _scratch(x, v, device), v.copy()
    sums = empty((len(scratch), len(v), len(x) + 8), np.float64, device)  # spaced, for the threads' caches
    points, weights, rounds, moved = to_device(x, device), to_device(w, device), 0, math.inf
    while rounds < max_iterations and moved >= tolerance:
        _weighted_sums(points, weights, to_device(v, device), m, scratch, sums)
        rounds, moved = rounds + 1, _move_centres(to_host(sums), v)
    return v, rounds


def memberships_of(x: np.ndarray, v: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """u as float32 (clusters, points), and each point's likeliest cluster."""
    device = settings.device
    u, labels = empty((len(v), x.shape[1]), np.float32, device), empty((x.shape[1],), np.int16, device)
    _store_memberships(
        to_device(x, device), to_device(v, device), settings.m, _scratch(x, v, device), u, labels
    )
    return to_host(u), to_host(labels)


def _scratch(x: np.ndarray, v: np.ndarray, device: str) -> Array:
    return empty((worker_count(-(-x.shape[1] // SPAN), device), len(v) + 2, SPAN), np.float64, device)


@jit(fuse=True, _nrt=False)
def _memberships(x: Array, start: int, count: int, v: Array, m: float, u: Array) -> None:
    """Set u[j, i] for `count` points from `start` on. The last two rows of u are scratch memory.

    Dividing the smallest distance by each keeps every power within 0 to 1, even as m nears 1.
    """
    nearest, total = u[len(v)], u[len(v) + 1]
    for i in lanes(count):
        nearest[i], total[i] = math.inf, 0
    for j in range(len(v)):
        _squared_distances(x, start, count, v[j], u[j])
        for i in lanes(count):
            nearest[i] = min(nearest[i], u[j, i])
    for j in range(len(v)):
        for i in lanes(count):
            u[j, i] = nearest[i] / u[j, i]
        for i in lanes(0 if m == 2 else count):
            u[j, i] = math.pow(u[j, i], 1 / (m - 1))
        for i in lanes(count):
            total[i] += u[j, i]
    for i in lanes(count):
        total[i] = 1 / total[i]
    for j in range(len(v)):
        for i in lanes(count):
            u[j, i] *= total[i]


@jit(fuse=True, forceinline=True, _nrt=False)
def _squared_distances(x: Array, start: int, count: int, centre: Array, d: Array) -> None:
    """Two features at a time, which halves the loads and stores of d."""
    odd = len(x) % 2
    first, at = x[0, start:], centre[0]
    for i in lanes(count):
        d[i] = NEAREST + odd * (first[i] - at) ** 2
    for f in range(odd, len(x), 2):
        a, b, at_a, at_b = x[f, start:], x[f + 1, start:], centre[f], centre[f + 1]
        for i in lanes(count):
            d[i] = d[i] + (a[i] - at_a) ** 2 + (b[i] - at_b) ** 2


@kernel(serial_below=1 << 13)
def _weighted_sums(x: Array, w: Array, v: Array, m: float, scratch: Array, sums: Array) -> None:
    for worker in prange(len(scratch)):
        first, end = share(x.shape[1], worker, len(scratch))
        _sum_share(x, w, first, end, v, m, scratch[worker], sums[worker])


@jit(reorder=True, _nrt=False)
def _sum_share(x: Array, w: Array, first: int, end: int, v: Array, m: float, u: Array, sums: Array) -> None:
    """sums[j] is Σ w u^m x for each feature, and then Σ w u^m."""
    for start in range(first, end, SPAN):
        count, weights = min(SPAN, end - start), w[start:]
        _memberships(x, start, count, v, m, u)
        for j in range(len(v)):
            for i in lanes(0 if m == 2 else count):
                u[j, i] = math.pow(u[j, i], m / 2)
            total = 0.0
            for i in lanes(count):
                u[j, i] = weights[i] * u[j, i] ** 2
                total += u[j, i]
            _accumulate(sums[j], len(x), total, start > first)
        for f in range(len(x)):
            feature = x[f, start:]
            for j in range(len(v)):
                total = 0.0
                for i in lanes(count):
                    total += u[j, i] * feature[i]
                _accumulate(sums[j], f, total, start > first)


@jit(forceinline=True, _nrt=False)
def _accumulate(sums: Array, k: int, partial: float, add: bool) -> None:
    total = lane_sum(partial)
    for _ in lanes(1):
        sums[k] = sums[k] + total if add else total


@jit
def _move_centres(sums: np.ndarray, v: np.ndarray) -> float:
    """Returns the largest move. A centre that no point belongs to stays where it is."""
    (clusters, features), moved = v.shape, 0.0
    for j in range(clusters):
        for worker in range(1, len(sums)):
            for f in range(features + 1):
                sums[0, j, f] += sums[worker, j, f]
        for f in range(features if sums[0, j, features] > 0 else 0):
            mean = sums[0, j, f] / sums[0, j, features]
            v[j, f], moved = mean, max(moved, abs(mean - v[j, f]))
    return moved


@kernel(serial_below=1 << 13)
def _store_memberships(x: Array, v: Array, m: float, scratch: Array, u: Array, labels: Array) -> None:
    for worker in prange(len(scratch)):
        first, end = share(x.shape[1], worker, len(scratch))
        for start in range(first, end, SPAN):
            _store_span(x, start, v, m, scratch[worker], u, labels[start : min(start + SPAN, end)])


@jit(_nrt=False)
def _store_span(x: Array, start: int, v: Array, m: float, u: Array, out: Array, labels: Any) -> None:
    _memberships(x, start, len(labels), v, m, u)
    most = u[len(v) + 1]  # the nearest centre's share of `total` was 1
    for j in range(len(v) - 1, -1, -1):
        row = out[j, start:]
        for i in lanes(len(labels)):
            row[i] = u[j, i]
            labels[i] = j if u[j, i] == most[i] else labels[i]
