"""Naive Bayes: Bayes' rule, with the features taken to be independent within each class.

    P(k | x) ∝ P(k) Πⱼ pₖⱼ(xⱼ)

The prior P(k) is the class's share of the training rows, and pₖⱼ is the density of feature j in class k: a
normal one, or a kernel density estimate. A product of many densities would underflow, so their logarithms are
added, and the softmax of those sums is P(k | x). See Hastie, Tibshirani and Friedman, "The Elements of
Statistical Learning", section 6.6.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import positive_number
from scratchnet.classic.estimator import Classifier, require_positive, softmax
from scratchnet.classic.standardizer import Standardizer
from scratchnet.dispatch import definition


@definition
def gaussian_log_likelihood(X: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Σⱼ ln pⱼ(xⱼ) for each row of X, where p(x) = exp(-(x - μ)² / 2σ²) / √(2π σ²)."""
    gap = X - mean
    squares = np.einsum("ij,ij,j->i", gap, gap, 1 / variance)  # Σⱼ (xⱼ - μⱼ)² / σⱼ²
    return -(squares + np.log(2 * np.pi * variance).sum()) / 2


@definition
def kde_log_likelihood(X: np.ndarray, samples: np.ndarray, h: np.ndarray) -> np.ndarray:
    """The same, where p is the mean of a normal bump of width h on each of the feature's n `samples`:

        p(x) = 1 / (n h √2π) Σᵢ exp(-½ ((x - xᵢ) / h)²).

    X is (rows, features), `samples` is (features, n), and h is (features,).
    """
    total = np.zeros(len(X))
    for j, values in enumerate(samples):
        exponents = -0.5 * ((X[:, j, None] - values) / h[j]) ** 2  # (rows, n)
        log_sum = np.logaddexp.reduce(exponents, axis=1)  # ln Σᵢ exp(...), without underflow
        total += log_sum - np.log(len(values) * h[j] * np.sqrt(2 * np.pi))
    return total


class GaussianNB(Classifier):
    """Naive Bayes with normal densities, of each class's mean `theta_` and variance `var_` (divisor n).

    Parameters
    ----------
    var_smoothing : float
        This share of the largest variance of any feature is added to all variances, so that none is 0.

    References
    ----------
    T. Hastie, R. Tibshirani and J. Friedman, "The Elements of Statistical Learning", 2009, section 6.6.3.

    Examples
    --------
    Both classes have the mean 0, so their spread decides.

    >>> from scratchnet.classic import GaussianNB
    >>> model = GaussianNB().fit([[-1], [1], [-5], [5]], ["narrow", "narrow", "wide", "wide"])
    >>> model.predict([[-4], [0], [4]]).tolist()
    ['wide', 'narrow', 'wide']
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
            own -= rows[0]  # makes a constant feature exactly zero, whatever the rounding of its mean
            means[k] = own.mean(axis=0)
            own -= means[k]
            variances[k] = np.einsum("ij,ij->j", own, own) / len(own)  # (own**2).mean(axis=0)
        # The smoothing needs the overall variance: that within the classes plus that between them.
        prior = self.class_prior_[:, None]
        between_classes = (means - (prior * means).sum(axis=0)) ** 2
        overall = (prior * (variances + between_classes)).sum(axis=0)  # each feature's variance over all rows
        self.theta_ = rows[0] + means
        self.var_ = variances + self.var_smoothing * (overall.max() or 1.0)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        # A feature that is alike in all classes says nothing, and its huge term would drown the others.
        informative = np.ptp(self.theta_, axis=0) + np.ptp(self.var_, axis=0) > 0
        rows = rows if informative.all() else rows.compress(informative, axis=1)
        classes = zip(self.theta_.compress(informative, 1), self.var_.compress(informative, 1), strict=True)
        likelihoods = np.array([gaussian_log_likelihood(rows, mean, variance) for mean, variance in classes])
        return softmax(np.log(self.class_prior_) + likelihoods.T)

    def _check_settings(self) -> None:
        positive_number("var_smoothing", self.var_smoothing)

    def _check_state(self) -> None:
        require_positive("class_prior_", self.class_prior_)
        require_positive("var_", self.var_)


class KernelNB(Classifier):
    """Naive Bayes with kernel density estimates, which can have any shape.

    For a class of n rows, the bandwidth is h = σ (4 / 3n)^⅕, by Silverman's rule. As in MATLAB, σ is the
    median absolute deviation over 0.6745. Where that is 0, σ is the feature's standard deviation over all
    classes.

    Parameters
    ----------
    smoothing : float
        A factor on the bandwidth.

    References
    ----------
    G. John and P. Langley, "Estimating continuous distributions in Bayesian classifiers", UAI, 1995.

    Examples
    --------
    One class has two modes, with the other class between them.

    >>> from scratchnet.classic import KernelNB
    >>> model = KernelNB().fit([[0], [1], [9], [10], [4], [5], [6]], ["outer"] * 4 + ["inner"] * 3)
    >>> model.predict([[0], [5], [10]]).tolist()
    ['outer', 'inner', 'outer']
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
        varying = np.ptp(self.columns_, axis=1) > 0
        rows, edges = rows.compress(varying, axis=1), np.cumsum([0, *self.class_count_])
        likelihoods = [
            kde_log_likelihood(rows, self.columns_[varying, edges[k] : edges[k + 1]], h[varying])
            for k, h in enumerate(self.bandwidth_)
        ]
        return softmax(np.log(self.class_count_) + np.transpose(likelihoods))  # counts ∝ priors

    def _check_settings(self) -> None:
        positive_number("smoothing", self.smoothing)

    def _check_state(self) -> None:
        require_positive("bandwidth_", self.bandwidth_)
        require_positive("class_count_", self.class_count_)
        if sum(self.class_count_.tolist()) != self.columns_.shape[1]:
            raise ValueError("class_count_ must add up to the number of rows")
