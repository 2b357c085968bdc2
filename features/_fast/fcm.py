"""Fuzzy c-means in one pass over the points.

The definition makes several arrays as large as all the memberships, and each goes through main memory. Here
the points are taken 256 at a time. Their distances, memberships and weighted sums are computed while they are
in the nearest cache, in SIMD loops over the points, and only the sums leave it. For the usual m = 2, no power
is taken. Each thread, or each CUDA warp, sums its own share of the points.

These paths are always chosen. Their kernels take x transposed, with one feature in each row.
"""

import math

import numpy as np

from features import fcm
from features.fcm import TINY
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, empty, jit, kernel, to_device, to_host
from scratchnet.kernels.threads import share, worker_count
from scratchnet.kernels.warp import lane_sum, lanes, prange

SPAN = 256  # points that are taken at once
THREADS_FROM = 1 << 13  # points times features


@accelerates(fcm.update, fused=True)
def update(x: Array, weights: Array, centres: np.ndarray, m: float) -> np.ndarray:
    if x.shape != (len(weights), centres.shape[1]):  # compiled loops would read past the end, and not say so
        raise ValueError(f"x {x.shape} does not fit weights {weights.shape} and centres {centres.shape}")
    if type(x) is np.ndarray and x.size < THREADS_FROM:
        return _update_on_one_thread(x.T, weights, centres, m)
    scratch, device = _scratch(x, centres), device_of(x)
    sums = empty((len(scratch), len(centres), x.shape[1] + 8), np.float64, device)  # spaced: no false sharing
    _weighted_sums(x.T, weights, to_device(centres, device), m, scratch, sums)
    return _weighted_means(to_host(sums), centres)


@accelerates(fcm.assign, fused=True)
def assign(x: Array, centres: np.ndarray, m: float) -> tuple[Array, Array]:
    device = device_of(x)
    u, labels = empty((len(centres), len(x)), np.float32, device), empty((len(x),), np.int16, device)
    _store_memberships(x.T, to_device(centres, device), m, _scratch(x, centres), u, labels)
    return u, labels


def _scratch(x: Array, centres: np.ndarray) -> Array:
    device = device_of(x)
    return empty((worker_count(-(-len(x) // SPAN), device), len(centres) + 2, SPAN), np.float64, device)


@jit(fuse=True, _nrt=False)
def _memberships(x: Array, start: int, count: int, v: Array, m: float, u: Array) -> None:
    """Set u[j, i] for `count` points from `start` on. The last two rows of u are scratch memory."""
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
        d[i] = TINY + odd * (first[i] - at) ** 2
    for f in range(odd, len(x), 2):
        a, b, at_a, at_b = x[f, start:], x[f + 1, start:], centre[f], centre[f + 1]
        for i in lanes(count):
            d[i] = d[i] + (a[i] - at_a) ** 2 + (b[i] - at_b) ** 2


@jit
def _update_on_one_thread(x: np.ndarray, w: np.ndarray, v: np.ndarray, m: float) -> np.ndarray:
    """An iteration on a histogram takes a microsecond, so even the allocations are compiled."""
    sums = np.empty((1, len(v), len(x) + 1))
    _sum_share(x, w, 0, x.shape[1], v, m, np.empty((len(v) + 2, SPAN)), sums[0])
    return _weighted_means(sums, v)


@kernel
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
def _weighted_means(sums: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The new centres, from the sums of all workers."""
    (clusters, features), means = v.shape, np.empty(v.shape)
    for j in range(clusters):
        for worker in range(1, len(sums)):
            for f in range(features + 1):
                sums[0, j, f] += sums[worker, j, f]
        for f in range(features):
            means[j, f] = sums[0, j, f] / sums[0, j, features] if sums[0, j, features] > 0 else v[j, f]
    return means


@kernel(serial_below=THREADS_FROM)
def _store_memberships(x: Array, v: Array, m: float, scratch: Array, u: Array, labels: Array) -> None:
    for worker in prange(len(scratch)):
        first, end = share(x.shape[1], worker, len(scratch))
        for start in range(first, end, SPAN):
            _store_span(x, start, v, m, scratch[worker], u, labels[start : min(start + SPAN, end)])


@jit(_nrt=False)
def _store_span(x: Array, start: int, v: Array, m: float, u: Array, out: Array, labels: Array) -> None:
    _memberships(x, start, len(labels), v, m, u)
    most = u[len(v) + 1]  # the nearest centre's share of `total` was 1
    for j in range(len(v) - 1, -1, -1):
        row = out[j, start:]
        for i in lanes(len(labels)):
            row[i] = u[j, i]
            labels[i] = j if u[j, i] == most[i] else labels[i]
