"""The exact k nearest rows to each query.

The definition is `_measure_all`: take every distance, and keep the k smallest. For Euclidean distance,

    |q - x|² = |q|² + (|x|² - 2 q·x),

and the bracket, a row's score, is one matrix product for all pairs. That is fast in float32 but inexact, so
scores serve only as lower bounds that rule rows out. The few rows left are measured in float64, as defined.
With few features, the tree of kdtree.py rules rows out faster still.
"""

import math
from collections.abc import Callable

import numba
import numpy as np

from scratchnet.classic import kdtree
from scratchnet.classic.shortlist import TIE, offer, powered_distance
from scratchnet.kernels import (
    Array,
    empty,
    jit,
    kernel,
    lane_max,
    lane_sum,
    lanes,
    prange,
    to_device,
    to_host,
)
from scratchnet.kernels.threads import launches
from scratchnet.kernels.warp import wait_for_lanes
from scratchnet.ops._fast.matrix import matmul

TILE = {"cpu": (1024, 2560), "cuda": (8192, 32768)}  # the most queries and rows that are scored at once


def nearest(
    rows: np.ndarray, queries: np.ndarray, k: int, p: float, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The Minkowski distances and indices of the k nearest rows, (queries, k) each. Earlier rows win ties."""
    x, q = to_device(rows, device), to_device(queries, device)
    powers = to_device(np.full((len(q), k), np.inf), device)  # for each query, a sorted list of distances^p
    indices = to_device(np.full((len(q), k), -1), device)
    if device == "cpu" and kdtree.pays(rows, queries, k):
        kdtree.search(rows, queries, p, powers, indices)
    elif p == 2:
        _search_euclidean(x, q, rows.mean(axis=0), powers, indices, device)
    else:
        steps = rows.size * (1 if p in (1, math.inf) else 20)  # a power is slow
        for part in launches(len(q), steps, numba.get_num_threads() if device == "cpu" else 1 << 16):
            _measure_all(x, q[part], p, powers[part], indices[part])
    distances = to_host(powers) ** (1 if p == math.inf else 1 / p)
    neighbors = to_host(indices)
    if np.isinf(distances).any():
        raise ValueError("the distances overflow: standardise the features, or take a p nearer to 2")
    seem_equal = distances[:, -1] == 0  # to all k neighbours, which were then picked by their order alone
    if (rows[neighbors[seem_equal, -1]] != queries[seem_equal]).any():
        raise ValueError("the distances underflow: standardise the features, or take a p nearer to 2")
    return distances, neighbors


@kernel
def _measure_all(rows: Array, queries: Array, p: float, powers: Array, indices: Array) -> None:
    for i in prange(len(queries)):
        last = math.inf
        for j in range(len(rows)):
            power = powered_distance(queries[i], rows[j], p)
            if power < last:
                last = offer(power, j, powers[i], indices[i])


def _search_euclidean(
    x: Array, q: Array, centre: np.ndarray, powers: Array, indices: Array, device: str
) -> None:
    count, features = x.shape
    groups = 64 * math.ceil(powers.shape[1] / 16)
    left, right = (empty((len(points), features + 1), np.float32, device) for points in (q, x))
    centre, lengths = to_device(centre, device), empty((len(q),), np.float64, device)
    _factor(x, centre, 1.0, right, empty((count,), np.float64, device))
    _factor(q, centre, -2.0, left, lengths)
    multiply: Callable[..., Array] = matmul
    measure: Callable[..., None] = _measure_likely
    if device == "cpu" and len(q) * (count + 600 * powers.shape[1]) * max(features, 128) < 1 << 29:
        # A search of a few milliseconds is not worth the seconds that the threaded kernels take to compile.
        multiply, measure = np.matmul, _measure_likely.on_one_thread
    many_queries, many_rows = TILE[device]
    for i in range(0, len(q), many_queries):
        part = slice(i, i + many_queries)
        for first in range(0, count, many_rows):
            scores = multiply(left[part], right[first : first + many_rows].T)
            least = empty((len(scores), min(groups, scores.shape[1])), np.float32, device)
            measure(x, first, q[part], scores, lengths[part], least, powers[part], indices[part])


@kernel(reorder=True, serial_below=1 << 20)
def _factor(points: Array, centre: Array, scale: float, factors: Array, lengths: Array) -> None:
    """Rows [x, |x|²] if `scale` is 1, and [-2 q, 1] if it is -2. Their products are the scores.

    Centring keeps the lengths small, and with them the rounding. They are then shortened by more than the
    product can be wrong. Clipping keeps float32 from overflowing, and can only bring two points closer.
    """
    features = len(centre)
    shorten = 1 - (features + 8) * 2.0**-22
    for i in prange(len(points)):
        length = 0.0
        for c in lanes(features):
            value = min(max(points[i, c] - centre[c], -1e15), 1e15)
            factors[i, c] = scale * value
            length += value * value
        lengths[i] = lane_sum(length) * shorten - 1e-30  # the constant covers underflow
        factors[i, features] = lengths[i] if scale == 1 else 1.0


@kernel(serial_below=1)
def _measure_likely(
    rows: Array,
    first: int,
    queries: Array,
    scores: Array,
    lengths: Array,
    least: Array,
    powers: Array,
    indices: Array,
) -> None:
    for i in prange(len(queries)):
        _group_minima(scores[i], least[i])
        _update(rows, first, queries[i], scores[i], lengths[i], least[i], powers[i], indices[i])


@jit(_nrt=False)
def _group_minima(scores: Array, least: Array) -> None:
    """Deal the rows into groups like cards, and note each group's least score: one look rules a group out."""
    groups = len(least)
    for g in lanes(groups):
        least[g] = scores[g]
    for start in range(groups, len(scores), groups):
        dealt = scores[start : start + groups]
        for g in lanes(len(dealt)):
            least[g] = min(least[g], dealt[g])
    wait_for_lanes()


@jit(_nrt=False)
def _update(
    rows: Array,
    first: int,
    query: Array,
    scores: Array,
    length: float,
    least: Array,
    powers: Array,
    indices: Array,
) -> None:
    """Measure about k rows of the lowest scores, and then any that might still beat the kth distance."""
    last = powers[-1]
    low, high = -math.inf, _threshold(least, len(powers), last * TIE - length)
    while low < high:
        for group in range(len(least)):
            if least[group] <= high:
                for j in range(group, len(scores), len(least)):
                    if low < scores[j] <= high:
                        power = powered_distance(query, rows[first + j], 2.0)
                        last = offer(power, first + j, powers, indices)
        low, high = high, last * TIE - length


@jit(_nrt=False)
def _threshold(least: Array, k: int, limit: float) -> float:
    """A score that about k groups reach, by bisection; at most `limit`. A poor one costs only time."""
    low, high = math.inf, -math.inf
    for g in lanes(len(least)):
        low, high = min(low, np.float64(least[g])), max(high, np.float64(least[g]))
    low, high = -lane_max(-low), min(lane_max(high), limit)
    for _ in range(20):
        middle, reached = np.float32((low + high) / 2), 0
        for g in lanes(len(least)):
            reached += least[g] <= middle
        reached = lane_sum(reached)
        low, high = (np.float64(middle), high) if reached < k else (low, np.float64(middle))
        if k <= reached <= k + k // 8 or low >= high:
            break
    return high
