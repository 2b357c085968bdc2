"""Rows of SciPy and scikit-learn for check_frameworks.py, whose `Row` explains them."""

from collections.abc import Callable
from typing import Any

import numpy as np

import features
from scratchnet import classic, nn, ops


def channel_sums(convolve: Callable, x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A convolution layer from a function of one plane and one kernel."""
    return np.array([[sum(map(convolve, image, kernels)) for kernels in weight] for image in x])


def soft_log_loss(log_loss: Callable, p: np.ndarray, t: np.ndarray) -> float:
    """It takes only labels, so a target t is a 1 of weight t and a 0 of weight 1 - t."""
    return log_loss(np.repeat([1, 0], p.size), np.append(p, p), sample_weight=np.append(t, 1 - t))


def classifier(peer: str, ours: classic.Classifier, **settings: Any) -> tuple[Any, ...]:
    return (
        peer,
        ours,
        {},
        lambda f, rows, labels, queries: f(**settings).fit(rows, labels).predict_proba(queries),
    )


CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
WIDE = {"dtype": "float64"}  # these return Python floats
ROWS: list[tuple[Any, ...]] = [
    ("scipy.special.expit", ops.sigmoid),
    ("scipy.special.softmax", ops.softmax, {"axis": -1}),
    ("scipy.special.log_softmax", ops.log_softmax, {"axis": -1}),
    ("scipy.signal.convolve2d", ops.conv2d, {"bias": None}, channel_sums),
    (
        "scipy.ndimage.correlate",
        ops.conv2d,
        {"kernel_size": 5, "padding": "same", "bias": None},
        channel_sums,
    ),
    (
        "scipy.ndimage.zoom",
        ops.resize,
        {"scale_factor": 2, "mode": "bilinear"},
        lambda f, x: f(x, (1, 1, 2, 2), order=1, mode="nearest"),
    ),
    ("scipy.ndimage.median_filter", features.median_filter, {"size": 5}),
    (
        "scipy.ndimage.median_filter",
        features.weighted_median_filter,
        {"weights": CROSS},
        lambda f, x: f(x, footprint=CROSS),
    ),
    ("scipy.signal.medfilt2d", features.median_filter),
    ("sklearn.utils.extmath.softmax", ops.softmax),
    ("sklearn.metrics.mean_squared_error", nn.mse_loss, WIDE, lambda f, x, t: f(t.ravel(), x.ravel())),
    ("sklearn.metrics.log_loss", nn.binary_cross_entropy, WIDE, soft_log_loss),
    (
        "sklearn.preprocessing.StandardScaler",
        classic.Standardizer(),
        {},
        lambda f, rows, labels, queries: f().fit(rows).transform(queries),
    ),
    classifier("sklearn.neighbors.KNeighborsClassifier", classic.KNN()),
    classifier("sklearn.naive_bayes.GaussianNB", classic.GaussianNB()),
    classifier("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", classic.LDA()),
]
