"""Features of a co-occurrence matrix, and the sets of them that libraries and papers use.

p[i, j] is the matrix divided by its sum. Nearly every feature needs only four of its distributions:
px of i, py of j, p_sum of i + j and p_diff of |i - j|. E is an expectation and H an entropy.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from features import statistics
from features.batch import checked_image, for_each_image
from features.glcm import Offsets, cooccurrences, matrix_bytes
from features.levels import default_range
from scratchnet.arguments import one_of
from scratchnet.kernels import Array, jit

N_LOG_N = np.arange(1024) * np.log(np.arange(1024).clip(1))  # a table, since log is slow


class Distributions:
    """What the formulas need of matrices (M, L, L). Levels count from `first`; `base` is that of logs."""

    def __init__(self, counts: np.ndarray, first: int, base: float) -> None:
        L = counts.shape[1]
        self.counts, self.L, self.log_base = counts, L, math.log(base)
        parts: Array = np.zeros((4, len(counts), 2 * L), np.int32)
        whole: Array = np.empty((4, len(counts)))
        _marginalise(counts, parts, whole)
        self.total, self.sum_of_squares, self.largest, entropy = whole
        px, py, self.p_sum, signed = parts / self.total[:, None]
        self.px, self.py, self.p_diff = px[:, :L], py[:, :L], signed[:, L:]
        self.p_diff[:, 1:] += signed[:, L - 1 : 0 : -1]
        self.diff = np.arange(self.L, dtype=float)  # the values of |i - j|, of i, and of i + j
        self.i, self.sum = self.diff + first, np.arange(2.0 * self.L) + 2 * first
        self.hxy = entropy / self.log_base

    def entropy(self, p: np.ndarray) -> np.ndarray:
        return (p * np.log(1 / np.where(p > 0, p, 1))).sum(axis=1) / self.log_base

    hx = cached_property(lambda self: self.entropy(self.px))
    hy = cached_property(lambda self: self.entropy(self.py))
    information = cached_property(lambda self: np.maximum(self.hx + self.hy - self.hxy, 0))
    var_x = cached_property(lambda self: moment(self.px, self.i, 2))
    var_y = cached_property(lambda self: moment(self.py, self.i, 2))
    var_sum = cached_property(lambda self: moment(self.p_sum, self.sum, 2))
    covariance = cached_property(lambda self: (self.var_sum - self.var_x - self.var_y) / 2)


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


def moment(p: np.ndarray, values: np.ndarray, order: int) -> np.ndarray:
    """E[(value - mean)^order]."""
    return (p * (values - expect(p, values)[:, None]) ** order).sum(axis=1)


def expect(p: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("mk,k->m", p, values)


def ratio(top: np.ndarray, bottom: np.ndarray, if_flat: float) -> np.ndarray:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), if_flat)


def maximal_correlation(g: Distributions) -> np.ndarray:
    """The second singular value of p[i, j] / sqrt(px[i] py[j]). The first is always 1."""
    expected = np.sqrt(g.px[:, :, None] * g.py[:, None, :]) * g.total[:, None, None]
    return np.linalg.svd(ratio(g.counts, expected, 0), compute_uv=False)[:, 1]


Formula = Callable[[Any], np.ndarray]  # of Distributions
FORMULAS: dict[str, Formula] = {
    "autocorrelation": lambda g: g.covariance + expect(g.px, g.i) * expect(g.py, g.i),  # E[i j]
    "contrast": lambda g: expect(g.p_diff, g.diff**2),
    "correlation": lambda g: ratio(g.covariance, np.sqrt(g.var_x * g.var_y), if_flat=1),
    "cluster_prominence": lambda g: moment(g.p_sum, g.sum, 4),
    "cluster_shade": lambda g: moment(g.p_sum, g.sum, 3),
    "dissimilarity": lambda g: expect(g.p_diff, g.diff),
    "energy": lambda g: g.sum_of_squares / g.total**2,  # Σ p²
    "entropy": lambda g: g.hxy,
    "homogeneity": lambda g: expect(g.p_diff, 1 / (1 + g.diff)),
    "inverse_difference_moment": lambda g: expect(g.p_diff, 1 / (1 + g.diff**2)),
    "maximum_probability": lambda g: g.largest / g.total,
    "variance": lambda g: g.var_x,
    "sum_average": lambda g: expect(g.p_sum, g.sum),
    "sum_variance": lambda g: g.var_sum,
    "sum_entropy": lambda g: g.entropy(g.p_sum),
    "difference_variance": lambda g: moment(g.p_diff, g.diff, 2),
    "difference_entropy": lambda g: g.entropy(g.p_diff),
    "information_correlation_1": lambda g: ratio(-g.information, np.maximum(g.hx, g.hy), if_flat=0),
    "information_correlation_2": lambda g: np.sqrt(1 - np.exp(-2 * g.information)),
    "inverse_difference_normalized": lambda g: expect(g.p_diff, 1 / (1 + g.diff / g.L)),
    "inverse_difference_moment_normalized": lambda g: expect(g.p_diff, 1 / (1 + (g.diff / g.L) ** 2)),
    "mean": lambda g: expect(g.px, g.i),
    "marginal_entropy": lambda g: g.hx,
    "inverse_variance": lambda g: expect(g.p_diff[:, 1:], 1 / g.diff[1:] ** 2),
    "maximal_correlation": maximal_correlation,
}


class Convention(NamedTuple):
    """A set of formulas, and the settings that go with it."""

    formulas: dict[str, Formula]
    offsets: Offsets = ((0, 1),)
    levels: int = 8
    symmetric: bool = False
    first_level: int = 1
    log_base: float = math.e


def _pick(names: str) -> dict[str, Formula]:
    return {name: FORMULAS[name] for name in names.split()}


HARALICK = {"angular_second_moment": FORMULAS["energy"]} | _pick(
    "contrast correlation variance inverse_difference_moment sum_average sum_variance sum_entropy entropy"
    " difference_variance difference_entropy information_correlation_1 information_correlation_2"
)
SKIMAGE = _pick("contrast dissimilarity correlation mean variance entropy") | {
    "homogeneity": FORMULAS["inverse_difference_moment"],
    "ASM": FORMULAS["energy"],
    "energy": lambda g: np.sqrt(FORMULAS["energy"](g)),
    "std": lambda g: np.sqrt(g.var_x),
}
CONVENTIONS = {
    "matlab": Convention(_pick("contrast correlation energy homogeneity")),
    "haralick": Convention(HARALICK, ((0, 1), (1, 1), (1, 0), (1, -1)), 256, True, first_level=0, log_base=2),
    "extended": Convention(FORMULAS),
    "skimage": Convention(SKIMAGE, levels=256, first_level=0),
}


def glcm_feature_names(convention: str = "matlab") -> tuple[str, ...]:
    """The name of each value that `glcm_features` returns, in its order."""
    names = tuple(CONVENTIONS[one_of("convention", convention, CONVENTIONS)].formulas)
    return names + statistics.NAMES if convention == "matlab" else names


def glcm_features(
    image: Array,
    offsets: Offsets | None = None,
    levels: int | None = None,
    mask: Array | None = None,
    symmetric: bool | None = None,
    *,
    value_range: tuple[float, float] | None = None,
    convention: str = "matlab",
    average: bool = True,
    device: str | None = None,
) -> np.ndarray:
    """Texture features of `glcm_matrix(image, ...)`, named by `glcm_feature_names(convention)`.

        convention   values                                         offsets     levels  symmetric  log
        "matlab"     13: graycoprops' 4, then 9 of the pixels       (0, 1)      1..8    no
        "haralick"   Haralick's 13, as mahotas computes them        all four    0..255  yes        2
        "extended"   25: all of FORMULAS                            (0, 1)      1..8    no         e
        "skimage"    graycoprops' 10; the pixels are the levels     (0, 1)      0..255  no         e

    An argument that is None takes its value from this table. The features of several offsets are averaged;
    with `average=False` the shape is (offsets, features). A flat image has correlation 1, never NaN.
    """
    style = CONVENTIONS[one_of("convention", convention, CONVENTIONS)]
    offsets = style.offsets if offsets is None else offsets
    levels = style.levels if levels is None else levels
    symmetric = style.symmetric if symmetric is None else symmetric
    binned = convention != "skimage"
    image = checked_image(image)
    value_range = default_range(image, value_range) if binned else value_range

    def compute(images: Array, masks: Array | None) -> np.ndarray:
        counts = cooccurrences(images, masks, offsets, levels, symmetric, value_range, binned)
        g = Distributions(counts.reshape(-1, levels, levels), style.first_level, style.log_base)
        values = np.array([formula(g) for formula in style.formulas.values()]).T
        values = values.reshape(*counts.shape[:2], -1)  # (images, offsets, features)
        if convention == "matlab":
            of_pixels = statistics.pixel_statistics(images, masks, value_range)
            values = np.concatenate([values, of_pixels[:, None].repeat(counts.shape[1], axis=1)], axis=2)
        return values.mean(axis=1) if average else values

    return for_each_image(compute, image, mask, device, matrix_bytes(offsets, levels))
