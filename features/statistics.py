"""The nine statistics of the pixels themselves that a widely copied MATLAB script lists beside its GLCM."""

import math
from typing import Any

import numpy as np

from features.batch import LARGE, require_contrast
from features.levels import black_and_white, quantize_within
from features.tally import close_tally, end_row, open_tally, vote
from scratchnet.kernels import Array, device_of, jit, kernel, lane_sum, lanes, prange, to_host, zeros

NAMES = (
    "mean",
    "standard_deviation",
    "entropy",
    "rms",
    "variance",
    "smoothness",
    "kurtosis",
    "skewness",
    "idm",
)


def pixel_statistics(images: Array, masks: Array | None, value_range: Any) -> np.ndarray:
    """(N, 9) values in the order of NAMES, over the n pixels in the mask. m_k is the mean of (I - mean)^k.

        standard_deviation   sqrt(m_2 n / (n - 1))
        entropy              -Σ p log2 p, of a histogram with 256 bins over `value_range`
        rms, variance        those of each column, averaged over the columns; so variance is not SD²
        smoothness           1 - 1 / (1 + Σ I)
        kurtosis, skewness   m_4 / m_2² and m_3 / m_2^1.5; 0 for a constant image
        idm                  Σ I[r, c] / (1 + (r - c)²)

    Smoothness and idm are the script's misreadings of the textbook formulas, kept to reproduce its results.
    """
    (count, _, width), device = images.shape, device_of(images)
    bounds = black_and_white(images, masks, value_range)
    require_contrast(bounds[:, 1] - bounds[:, 0])
    histograms, columns = zeros((count, 256), np.int32, device), zeros((count, 4, width), np.float64, device)
    sums = zeros((count, 9), np.float64, device)
    _sum_pixels(images, masks, quantize_within(images, bounds, 256), histograms, columns, sums)
    n, total, s2, s3, s4, entropy, rms, variance, idm = to_host(sums).T
    mean = total / n
    # A constant float image deviates from its rounded mean by a hair, which is no shape to measure.
    m2 = np.where(s2 / n > (1e-14 * mean) ** 2, s2 / n, np.inf)
    deviation = np.sqrt(s2 / np.maximum(n - 1, 1))
    smoothness = 1 - 1 / np.where(total == -1, 1, 1 + total)
    kurtosis, skewness = s4 / n / m2**2, s3 / n / m2**1.5
    return np.array([mean, deviation, entropy, rms, variance, smoothness, kurtosis, skewness, idm]).T


@kernel(serial_below=LARGE)
def _sum_pixels(
    images: Array, masks: Any, level: Array, histograms: Array, columns: Array, sums: Array
) -> None:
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
    tally = open_tally(histogram, height, width)
    for r in range(height):
        for c in lanes(width):
            vote(tally, c, level[r, c], True if masks is None else masks[n, r, c])
        end_row(tally)
    close_tally(tally, histogram)
    entropy = 0.0
    for k in lanes(len(histogram)):
        if histogram[k]:
            entropy += histogram[k] / count * math.log(count / histogram[k])
    return lane_sum(entropy) / math.log(2)
