"""The exact k nearest rows to each query.

The definition is `_measure_all`: take every distance, and keep the k smallest. Euclidean distance has a short cut,

    |q - x|² = |q|² + (|x|² - 2 q·x),

where the bracket, a row's score, is one matrix product for all pairs. That is fast in float32 but inexact, so
scores serve only as lower bounds that rule rows out. The few rows left are measured by the definition, in float64.
"""

import math

import numpy as np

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
from scratchnet.kernels.product import matmul

TIE = 1 + 1e-12  # distances within this ratio differ only by rounding, and count as equal
SCORES_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 28}


def nearest(
    rows: np.ndarray, queries: np.ndarray, k: int, p: float, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The Minkowski distances and indices of the k nearest rows, (queries, k) each. Earlier rows win ties."""
    x, q = to_device(rows, device), to_device(queries, device)
    powers, indices = empty((len(q), k), np.float64, device), empty((len(q), k), np.int64, device)
    if p == 2:
        _search_euclidean(x, q, rows.mean(axis=0), powers, indices, device)
    else:
        _measure_all(x, q, p, powers, indices)
    distances = to_host(powers) ** (1 if p == math.inf else 1 / p)
    if np.isinf(distances).any():
        raise ValueError("the distances overflow: standardise the features")
    return distances, to_host(indices)


@jit(reorder=True)
def _powered_distance(a: Array, b: Array, p: float) -> float:
    """Σ |a - b|^p. The usual powers have loops of their own, which the compiler can vectorise."""
    total = 0.0
    if p == 2:
        for c in lanes(len(a)):
            total += (a[c] - b[c]) * (a[c] - b[c])
    elif p == 1 or p == 3:
        for c in lanes(len(a)):
            gap = abs(a[c] - b[c])
            total += gap if p == 1 else gap * gap * gap
    elif p == math.inf:
        for c in lanes(len(a)):
            total = max(total, abs(a[c] - b[c]))
        return lane_max(total)
    else:
        for c in lanes(len(a)):
            total += abs(a[c] - b[c]) ** p
    return lane_sum(total)


@jit
def _start(powers: Array, indices: Array) -> None:
    for _ in lanes(1):  # on CUDA, only a warp's first thread touches its list
        for place in range(len(powers)):
            powers[place], indices[place] = math.inf, -1


@jit
def _offer(power: float, index: int, powers: Array, indices: Array) -> float:
    """Insert a row into the sorted list of the nearest, if it belongs there. Return the list's last distance."""
    last = 0.0
    for _ in lanes(1):
        place = len(powers)
        while place > 0 and _comes_before(power, index, powers[place - 1], indices[place - 1]):
            if place < len(powers):
                powers[place], indices[place] = powers[place - 1], indices[place - 1]
            place -= 1
        if place < len(powers):
            powers[place], indices[place] = power, index
        last = powers[-1]
    return lane_max(last)


@jit
def _comes_before(power: float, index: int, other_power: float, other_index: int) -> bool:
    return power <= other_power * TIE if index < other_index else power * TIE < other_power


@kernel
def _measure_all(rows: Array, queries: Array, p: float, powers: Array, indices: Array) -> None:
    for i in prange(len(queries)):
        _start(powers[i], indices[i])
        last = math.inf
        for j in range(len(rows)):
            power = _powered_distance(queries[i], rows[j], p)
            if power < last:
                last = _offer(power, j, powers[i], indices[i])


def _search_euclidean(
    x: Array, q: Array, centre: np.ndarray, powers: Array, indices: Array, device: str
) -> None:
    count, features = x.shape
    groups = min(count, 64 * math.ceil(powers.shape[1] / 32))
    left, right = (empty((len(points), features + 1), np.float32, device) for points in (q, x))
    centre, lengths = to_device(centre, device), empty((max(len(q), count),), np.float64, device)
    _factor(x, centre, 1.0, right, lengths)
    _factor(q, centre, -2.0, left, lengths)
    step = max(64, SCORES_AT_ONCE[device] // count)
    for start in range(0, len(q), step):
        part = slice(start, start + step)
        scores = matmul(left[part], right.T)
        least = empty((len(scores), groups), np.float32, device)
        _measure_likely(x, q[part], scores, lengths[part], least, powers[part], indices[part])


@kernel(reorder=True)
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


@kernel
def _measure_likely(
    rows: Array, queries: Array, scores: Array, lengths: Array, least: Array, powers: Array, indices: Array
) -> None:
    """Measure k or more rows of low score. Then measure those whose bound does not exceed the kth distance."""
    for i in prange(len(queries)):
        _start(powers[i], indices[i])
        low, high = -math.inf, _score_of_k_rows(scores[i], least[i], powers.shape[1])
        last = math.inf
        for _ in range(2):
            for group in range(least.shape[1]):
                if least[i, group] <= high:
                    for j in range(group, len(rows), least.shape[1]):
                        if low < scores[i, j] <= high:
                            power = _powered_distance(queries[i], rows[j], 2.0)
                            last = _offer(power, j, powers[i], indices[i])
            low, high = high, last * TIE - lengths[i]


@jit
def _score_of_k_rows(scores: Array, least: Array, k: int) -> float:
    """Deal the rows into groups and note each group's least score. At least k rows reach the kth of those."""
    groups = len(least)
    for g in lanes(groups):
        least[g] = scores[g]
    for start in range(groups, len(scores), groups):
        dealt = scores[start : start + groups]
        for g in lanes(len(dealt)):
            least[g] = min(least[g], dealt[g])
    kth = -math.inf
    for _ in range(k):
        above = math.inf
        for g in lanes(groups):
            if kth < least[g] < above:
                above = np.float64(least[g])
        above = -lane_max(-above)
        kth = above if above < math.inf else kth
    return kth
