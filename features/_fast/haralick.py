"""The sums behind the texture features, each in as few passes over the data as it allows.

The definitions make an array the size of their input for every term. Here one pass over a matrix
gives all its distributions: row i adds to the counts of j, of i + j and of j - i as three shifted copies of
itself, which suits SIMD instructions. Empty rows are skipped, and n log n comes from a table, since most
counts are small. This is chosen for the int32 counts that `glcm_matrix` gives.

The pixels' sums take two passes over the image, on either device: one for the means, and one for the
deviations from them. This is always chosen.
"""

import math
from typing import Any

import numpy as np

from features import haralick
from features._fast.glcm import end_row, make_copies, merge_copies, vote
from features.batch import LARGE
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, jit, kernel, lane_sum, lanes, prange, zeros

N_LOG_N = np.arange(1024) * np.log(np.arange(1024).clip(1))


@accelerates(haralick.distributions, when=lambda counts: counts.dtype == np.int32)
def distributions(counts: np.ndarray) -> tuple[np.ndarray, ...]:
    M, L, _ = counts.shape
    parts, whole = np.zeros((4, M, 2 * L), np.int32), np.empty((4, M))
    _marginalise(counts, parts, whole)
    total, sum_of_squares, largest, entropy = whole
    px, py, p_sum, signed = parts / total[:, None]
    p_diff = signed[:, L:]
    p_diff[:, 1:] += signed[:, L - 1 : 0 : -1]
    return px[:, :L], py[:, :L], p_sum, p_diff, sum_of_squares / total**2, largest / total, entropy


@jit(reorder=True)
def _marginalise(counts: np.ndarray, parts: np.ndarray, whole: np.ndarray) -> None:
    """One pass over each matrix, for the counts of i, j, i + j and j - i + L, and what needs every entry."""
    L = counts.shape[1]
    for m in range(len(counts)):
        total, squares, largest, n_log_n = 0, 0, 0, 0.0
        for i in range(L):
            row, in_row, most = counts[m, i], 0, 0
            for j in range(L):
                n: Any = np.int64(row[j])
                in_row, squares, most = in_row + n, squares + n * n, max(most, n)
            if most > 0:
                of_j, of_sum, of_diff = parts[1, m], parts[2, m, i:], parts[3, m, L - i :]
                for j in range(L):
                    of_j[j] += row[j]
                    of_sum[j] += row[j]
                    of_diff[j] += row[j]
            for j in range(L if most > 1 else 0):
                n_log_n += N_LOG_N[np.uint32(row[j] if row[j] < len(N_LOG_N) else 0)]
            for j in range(L if most >= len(N_LOG_N) else 0):
                if row[j] >= len(N_LOG_N):
                    n_log_n += row[j] * math.log(row[j])
            parts[0, m, i], total, largest = in_row, total + in_row, max(largest, most)
        whole[0, m], whole[1, m], whole[2, m] = total, squares, largest
        whole[3, m] = math.log(total) - n_log_n / total if largest < total else 0.0  # -Σ p log p


@accelerates(haralick.pixel_sums)
def pixel_sums(images: Array, masks: Array | None, level: Array) -> Array:
    (count, _, width), device = images.shape, device_of(images)
    histograms, columns = zeros((count, 256), np.int32, device), zeros((count, 4, width), np.float64, device)
    sums = zeros((count, 9), np.float64, device)
    _sum_images(images, masks, level, histograms, columns, sums)
    return sums


@kernel(serial_below=LARGE)
def _sum_images(images: Array, masks: Any, level: Any, histograms: Any, columns: Array, sums: Array) -> None:
    for task in prange(len(images)):
        n = np.int64(task)
        count, total, rms = _sum_columns(images[n], masks, n, columns[n])
        s2, s3, s4, variance, idm = _sum_deviations(images[n], masks, n, total / count, columns[n])
        entropy = _entropy(level[n], masks, n, count, histograms[n])
        sums[n, 0], sums[n, 1], sums[n, 2], sums[n, 3], sums[n, 4] = count, total, s2, s3, s4
        sums[n, 5], sums[n, 6], sums[n, 7], sums[n, 8] = entropy, rms, variance, idm


@jit(reorder=True)
def _sum_columns(image: Array, masks: Any, n: Any, columns: Array) -> tuple[float, float, float]:
    """The count and sum of the pixels, and the columns' RMS. Leaves each column's mean and weight."""
    sizes, means, squares, weights = columns[0], columns[1], columns[2], columns[3]
    for r in range(len(image)):
        for c in lanes(image.shape[1]):
            if masks is None or masks[n, r, c]:
                value = np.float64(image[r, c])
                means[c] += value
                squares[c] += value * value
                if masks is not None:
                    sizes[c] += 1
    count = total = rms = used = 0.0
    for c in lanes(image.shape[1]):
        size = len(image) if masks is None else sizes[c]
        if size:
            count, total, used = count + size, total + means[c], used + 1
            rms += math.sqrt(squares[c] / size)
            means[c] /= size
            weights[c] = 1 / max(size - 1, 1)
    used = lane_sum(used)
    for c in lanes(image.shape[1]):
        weights[c] /= used
    return lane_sum(count), lane_sum(total), lane_sum(rms) / used


@jit(reorder=True)
def _sum_deviations(image: Array, masks: Any, n: Any, mean: float, columns: Array) -> tuple[float, ...]:
    """Σ d², Σ d³ and Σ d⁴ with d = I - mean, the columns' variance, and idm."""
    means, weights = columns[1], columns[3]
    s2 = s3 = s4 = variance = idm = 0.0
    for r in range(len(image)):
        for c in lanes(image.shape[1]):
            if masks is None or masks[n, r, c]:
                value = np.float64(image[r, c])
                d, within, off_diagonal = value - mean, value - means[c], np.float64(r - c)
                s2, s3, s4 = s2 + d * d, s3 + d * d * d, s4 + d * d * d * d
                variance += weights[c] * within * within
                idm += value / (1 + off_diagonal * off_diagonal)
    return lane_sum(s2), lane_sum(s3), lane_sum(s4), lane_sum(variance), lane_sum(idm)


@jit
def _entropy(level: Array, masks: Any, n: Any, count: float, histogram: Array) -> float:
    height, width = level.shape
    state = make_copies(histogram, height, width)
    for r in range(height):
        for c in lanes(width):
            vote(state, c, level[r, c], True if masks is None else masks[n, r, c])
        end_row(state)
    merge_copies(state, histogram)
    entropy = 0.0
    for k in lanes(len(histogram)):
        if histogram[k]:
            entropy += histogram[k] / count * math.log(count / histogram[k])
    return lane_sum(entropy) / math.log(2)
