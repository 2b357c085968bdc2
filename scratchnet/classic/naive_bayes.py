"""Naive Bayes: within a class, the features are taken to be independent.

    P(k | x) ∝ P(k) Πⱼ pₖⱼ(xⱼ)

P(k) is the class's share of the training rows. The two classifiers differ in their densities pₖⱼ.
"""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import positive_number
from scratchnet.classic.estimator import Classifier, softmax
from scratchnet.classic.saving import require_positive
from scratchnet.classic.standardizer import Standardizer
from scratchnet.kernels import jit
from scratchnet.kernels.scalar import accumulate, exp, maximum
from scratchnet.kernels.threads import blocks, in_threads


class GaussianNB(Classifier):
    """Each density is a normal one, with the class's mean `theta_` and variance `var_` (over n).

    `var_smoothing` times the largest variance of any feature is added to all, so that none is 0.
    """

    learned: ClassVar = {
        "class_prior_": "float classes",
        "theta_": "float classes features",
        "var_": "float classes features",
    }

    def __init__(self, var_smoothing: float = 1e-9) -> None:
        self.var_smoothing = var_smoothing

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        self.class_prior_ = np.bincount(classes) / len(rows)
        means, variances = np.empty((2, len(self.classes_), rows.shape[1]))
        for k in range(len(means)):
            own = rows[classes == k]
            own -= rows[0]  # a constant feature is now exactly zero, whatever the rounding of its mean
            means[k] = own.mean(axis=0)
            own -= means[k]
            variances[k] = np.einsum("ij,ij->j", own, own) / len(own)
        prior = self.class_prior_[:, None]
        between_classes = (means - (prior * means).sum(axis=0)) ** 2
        overall = (prior * (variances + between_classes)).sum(axis=0)  # each feature's variance over all rows
        self.theta_ = rows[0] + means
        self.var_ = variances + self.var_smoothing * (overall.max() or 1.0)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        # A feature that is alike in all classes says nothing, and its huge term would drown the others.
        telling = np.ptp(self.theta_, axis=0) + np.ptp(self.var_, axis=0) > 0
        precision = telling / self.var_
        squares = np.empty((len(self.classes_), len(rows))).T  # Σⱼ (xⱼ - θₖⱼ)² / varₖⱼ
        for k, mean in enumerate(self.theta_):
            gap = rows - mean
            squares[:, k] = np.einsum("ij,ij,j->i", gap, gap, precision[k])
        return softmax(np.log(self.class_prior_) - (squares + np.log(self.var_).sum(axis=1)) / 2)

    def _check_settings(self) -> None:
        positive_number("var_smoothing", self.var_smoothing)

    def _check_state(self) -> None:
        require_positive("class_prior_", self.class_prior_)
        require_positive("var_", self.var_)


class KernelNB(Classifier):
    """Each density is the mean of a normal bump on each of the class's n training values:

        p(x) = 1 / (n h √2π) Σᵢ exp(-½ ((x - xᵢ) / h)²),    h = smoothing · σ (4 / 3n)^⅕.

    As in MATLAB, σ is the median absolute deviation over 0.6745. Where most values are equal and that is 0,
    σ is the feature's standard deviation over all classes.
    """

    learned: ClassVar = {
        "columns_": "float features rows",  # the training rows, class by class
        "class_count_": "int classes",
        "bandwidth_": "float classes features",
    }

    def __init__(self, smoothing: float = 1.0) -> None:
        self.smoothing = smoothing

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        parts = [rows[classes == k] for k in range(len(self.classes_))]
        self.columns_, self.class_count_ = np.concatenate(parts).T.copy(), np.bincount(classes)
        deviation = Standardizer().fit(rows).scale_
        mad = np.array([np.median(np.abs(part - np.median(part, axis=0)), axis=0) for part in parts])
        sigma = mad / 0.6745
        sigma = np.where(sigma > 1e-12 * deviation, sigma, deviation)
        h = self.smoothing * sigma * (4 / (3 * self.class_count_[:, None])) ** 0.2
        self.bandwidth_ = np.where(np.ptp(rows, axis=0) > 0, h, 1.0)  # a constant must favour no class

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        scores = np.tile(np.log(self.class_count_), (len(rows), 1))
        edges = np.cumsum([0, *self.class_count_])
        varying = np.flatnonzero(np.ptp(self.columns_, axis=1))

        def add(part: slice) -> None:
            _add_log_densities(rows[part], varying, self.columns_, edges, self.bandwidth_, scores[part])

        in_threads(add, blocks(len(rows), 64), work=len(rows) * self.columns_.size)
        return softmax(scores)

    def _check_settings(self) -> None:
        positive_number("smoothing", self.smoothing)

    def _check_state(self) -> None:
        require_positive("bandwidth_", self.bandwidth_)
        require_positive("class_count_", self.class_count_)
        if sum(self.class_count_.tolist()) != self.columns_.shape[1]:
            raise ValueError("class_count_ must add up to the number of rows")


@jit
def _add_log_densities(
    X: np.ndarray,
    features: np.ndarray,
    columns: np.ndarray,
    edges: np.ndarray,
    h: np.ndarray,
    scores: np.ndarray,
) -> None:
    for j in features:
        for k in range(len(h)):
            values = columns[j, edges[k] : edges[k + 1]]
            for i in range(len(X)):
                scores[i, k] += _log_density(X[i, j], values, h[k, j])


@jit(fuse=True, _nrt=False)
def _log_density(x: float, values: np.ndarray, h: float) -> float:
    """ln p(x), less a constant. The bumps are summed relative to the tallest, so the sum never underflows."""
    scale, tallest, total = -0.5 / (h * h), -np.inf, np.float32(0)
    for i in range(len(values)):
        tallest = maximum(tallest, scale * (x - values[i]) ** 2)
    for i in range(len(values)):
        exponent = min(max(scale * (x - values[i]) ** 2 - tallest, -60.0), 0.0)
        total = accumulate(total, exp(np.float32(exponent)))
    return tallest + math.log(total / (len(values) * h))
