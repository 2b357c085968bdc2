"""The support vector machine. Its solver is in smo.py, and its probabilities are in calibration.py."""

import itertools
import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.classic import calibration, gram, smo
from scratchnet.classic.estimator import Classifier, softmax
from scratchnet.classic.gram import KernelFunction, KernelMatrix, LinearKernelMatrix, Points
from scratchnet.classic.saving import require_indices, require_positive
from scratchnet.classic.settings import finite_number, flag
from scratchnet.kernels.threads import blocks, in_threads, one_blas_thread

WIDTHS = {"fine": 1 / 4, "medium": 1, "coarse": 4}  # MATLAB's kernel scales, in units of √features
MAX_CLASSES = 500  # each pair of them needs an SVM


def gamma_of_width(width: str, features: int) -> float:
    """γ = 1 / s² for one of MATLAB's kernel scales s, which it keeps to two figures."""
    return float(f"{WIDTHS[width] * math.sqrt(features):.2g}") ** -2


class SVM(Classifier):
    """A soft-margin SVM for each pair of classes (one against one). Each finds the f(x) = w·φ(x) + b that
    minimises

        ½ |w|² + C Σᵢ max(0, 1 - yᵢ f(xᵢ)),    where φ(x)·φ(z) = K(x, z).

    kernel        "rbf" exp(-γ |x - z|²), "poly" (γ x·z + coef0)^degree, or "linear" x·z
    gamma         a number; "scale" 1 / (features · variance of X); "auto" 1 / features; or MATLAB's
                  "fine", "medium" and "coarse": 1 / s², with s = √features times ¼, 1 and 4, to two figures
    decoding      "votes": the class that wins most pairs, and of those the one with the widest margins;
                  "hinge": the class with the least hinge loss over its pairs, as in MATLAB
    probability   calibrate `predict_proba` on five inner folds; `predict` then follows it
    class_weight  "balanced" scales each class's C by the inverse of its size
    cache_size    megabytes for rows of the kernel matrix, for each pair being fitted (one to a thread)
    max_iter      the most steps of SMO for a pair
    """

    # Entry [a, b] of a (classes, classes) array belongs to the SVM whose margin is positive for a against b.
    learned: ClassVar = {
        "support_vectors_": "float vectors features",
        "support_classes_": "int vectors",
        "dual_coef_": "float vectors classes",  # α against each other class
        "intercept_": "float classes classes",
        "sigmoid_slope_": "float classes classes",
        "sigmoid_offset_": "float classes classes",
        "centre_": "float features",  # subtracted from every row before the kernel
        "gamma_": "float",
    }

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        decoding: str = "votes",
        probability: bool = False,
        class_weight: str | None = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = 10_000_000,
        seed: int = 0,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.decoding, self.probability, self.class_weight = decoding, probability, class_weight
        self.tol, self.cache_size, self.max_iter, self.seed = tol, cache_size, max_iter, seed

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        count, sizes = len(self.classes_), np.bincount(classes)
        if count > MAX_CLASSES:
            raise ValueError(f"y holds {count} classes, and an SVM takes at most {MAX_CLASSES}")
        self.gamma_ = self._gamma(rows)
        # Moving all rows alike changes no linear or Gaussian SVM, and near 0 less is lost to rounding.
        self.centre_ = np.zeros(rows.shape[1]) if self.kernel == "poly" else rows.mean(axis=0)
        points = Points.of(rows - self.centre_)
        C = self.C * (sizes.mean() / sizes if self.class_weight else np.ones(count))
        pairs = list(itertools.combinations(range(count), 2))
        alpha = np.zeros((len(rows), count))
        self.intercept_, self.sigmoid_slope_, self.sigmoid_offset_ = np.zeros((3, count, count))

        def fit_pair(pair: tuple[int, int]) -> None:
            a, b = pair
            both = np.flatnonzero((classes == a) | (classes == b))
            y = np.where(classes[both] == a, 1.0, -1.0)
            K = self._matrix(points.take(both))
            beta, bias, f = smo.solve(K, y, C[classes[both]], self.tol, self.max_iter)
            slope, offset = self._calibrate(K, y, C[classes[both]], f, groups[both])
            alpha[both, np.where(y > 0, b, a)] = np.abs(beta)
            self.intercept_[a, b], self.intercept_[b, a] = bias, -bias
            self.sigmoid_slope_[a, b] = self.sigmoid_slope_[b, a] = slope
            self.sigmoid_offset_[a, b], self.sigmoid_offset_[b, a] = offset, -offset

        with one_blas_thread():
            in_threads(fit_pair, pairs, gram.work(len(rows), points))
        support = np.flatnonzero(alpha.any(axis=1))
        self.support_vectors_, self.support_classes_ = rows[support], classes[support]
        self.dual_coef_ = alpha[support]

    def _calibrate(
        self, K: smo.Matrix, y: np.ndarray, C: np.ndarray, f: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """A pair's sigmoid. The margins f of its training rows are too good, so inner folds replace them."""
        if not self.probability:
            return np.array([1.0, 0.0])
        for held_out in calibration.held_out_sets(y, groups, self.seed):
            _, _, unseen = smo.solve(K, y, np.where(held_out, 0, C), self.tol, self.max_iter)
            f = np.where(held_out, unseen, f)
        return calibration.fit_sigmoid(f, y)

    def margins(self, X: ArrayLike) -> np.ndarray:
        """f of every pair, (rows, classes, classes): [n, a, b] is positive if row n is nearer a than b."""
        return self._from_margins(X, lambda f: f)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A score for each class. With two classes, as in scikit-learn, only the margin of the second."""
        return self._from_margins(X, lambda f: f[:, 1, 0] if len(self.classes_) == 2 else self._scores(f))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Calibrated if `probability` was set. If not, the softmax of the scores, which only ranks."""
        if self.probability:
            return self._from_margins(X, self._calibrated)
        return softmax(self._from_margins(X, self._scores))

    def _from_margins(self, X: ArrayLike, decode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`decode(f)`, a block of rows at a time: with many classes, the f of all rows would fill memory."""
        queries = Points.of(self._new_rows(X) - self.centre_)
        vectors, kernel = Points.of(self.support_vectors_ - self.centre_), self._function()
        members = [np.flatnonzero(self.support_classes_ == a) for a in range(len(self.classes_))]
        tiles = [
            (a, vectors.take(own[part]), self.dual_coef_[own[part]])
            for a, own in enumerate(members)
            for part in blocks(len(own), gram.TILE)
        ]

        def decode_block(part: slice) -> np.ndarray:
            some = queries.take(part)
            # pull[n, a, b] is Σ α K(x, row n) over class a's vectors x in the SVM against b.
            pull = np.zeros((len(some.x), *self.intercept_.shape))
            for a, tile, alpha in tiles:
                pull[:, a] += kernel.times(some, tile, alpha)
            return decode(pull - pull.transpose(0, 2, 1) + self.intercept_)

        count = len(queries.x)
        with one_blas_thread():
            return np.concatenate(in_threads(decode_block, blocks(count, 128), gram.work(count, vectors)))

    def _calibrated(self, f: np.ndarray) -> np.ndarray:
        r = calibration.sigmoid(self.sigmoid_slope_ * f + self.sigmoid_offset_).clip(1e-7, 1 - 1e-7)
        return calibration.couple(r * (1 - np.eye(len(self.classes_))))

    def _scores(self, f: np.ndarray) -> np.ndarray:
        if self.decoding == "hinge":
            return 1 - np.maximum(0, 1 - f).sum(axis=2)  # the 1 takes out a class's pair with itself
        total = f.sum(axis=2)
        return (f > 0).sum(axis=2) + total / (3 * (np.abs(total) + 1))  # the fraction never outweighs a vote

    def _gamma(self, rows: np.ndarray) -> float:
        features = rows.shape[1]
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma in WIDTHS:
            return gamma_of_width(self.gamma, features)
        return 1 / (features * (rows.var() or 1.0)) if self.gamma == "scale" else 1 / features

    def _function(self) -> KernelFunction:
        if self.kernel == "linear":
            return KernelFunction(gaussian=False, gamma=1.0, coef0=0.0, degree=1)
        return KernelFunction(self.kernel == "rbf", float(self.gamma_), float(self.coef0), int(self.degree))

    def _matrix(self, points: Points) -> smo.Matrix:
        function = self._function()
        if function.linear:
            return LinearKernelMatrix(function, points)
        return KernelMatrix(function, points, self.cache_size, smo.WORKING_SET)

    def _check_settings(self) -> None:
        for name in ("C", "tol", "cache_size"):
            positive_number(name, getattr(self, name))
        one_of("kernel", self.kernel, ("rbf", "poly", "linear"))
        whole_number("degree", self.degree, 1, 2**gram.DEGREE_BITS - 1)
        if isinstance(self.gamma, str):
            one_of("gamma", self.gamma, ("scale", "auto", *WIDTHS))
        else:
            positive_number("gamma", self.gamma)
        finite_number("coef0", self.coef0)
        one_of("decoding", self.decoding, ("votes", "hinge"))
        flag("probability", self.probability)
        one_of("class_weight", self.class_weight, (None, "balanced"))
        whole_number("max_iter", self.max_iter, 1)
        whole_number("seed", self.seed, 0)

    def _check_state(self) -> None:
        require_indices("support_classes_", self.support_classes_, len(self.classes_))
        require_positive("gamma_", np.asarray(self.gamma_))
