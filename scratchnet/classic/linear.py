"""Two ways to find linear class scores: linear discriminant analysis and softmax regression."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import positive_number, whole_number
from scratchnet.classic.estimator import Classifier, softmax
from scratchnet.classic.minimisers import lbfgs
from scratchnet.kernels.threads import one_blas_thread


class LinearClassifier(Classifier):
    """P(k | x) = softmax(coef_ x + intercept_)ₖ."""

    learned: ClassVar = {"coef_": "float classes features", "intercept_": "float classes"}
    coef_: np.ndarray
    intercept_: np.ndarray

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        with one_blas_thread():
            return softmax(self._new_rows(X) @ self.coef_.T + self.intercept_)


class LDA(LinearClassifier):
    """Bayes' rule for normal classes with means μₖ and one covariance Σ (over n). Its scores are

        xᵀ Σ⁻¹ μₖ - ½ μₖᵀ Σ⁻¹ μₖ + ln P(k).

    Directions in which the classes' standardised rows spread by less than `tol` are left out, so constant and
    repeated features do no harm, and there may be more features than rows.
    """

    def __init__(self, tol: float = 1e-4) -> None:
        self.tol = tol

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        n, count, centre = len(rows), len(self.classes_), rows.mean(axis=0)
        centred = rows - centre
        means = np.array([centred[classes == k].mean(axis=0) for k in range(count)])
        residuals = centred - means[classes]
        spread = residuals.std(axis=0)
        spread[spread <= 1e-14 * np.abs(rows).max(axis=0)] = np.inf  # mere rounding: the feature gets no say
        Z = residuals / (spread * np.sqrt(n))  # ZᵀZ is Σ, in units of the spreads
        with one_blas_thread():
            self.coef_ = _times_inverse(means / spread, Z, self.tol**2) / spread
        prior = np.bincount(classes) / n
        self.intercept_ = np.log(prior) - (self.coef_ * (means / 2 + centre)).sum(axis=1)

    def _check_settings(self) -> None:
        positive_number("tol", self.tol)


def _times_inverse(M: np.ndarray, Z: np.ndarray, least: float) -> np.ndarray:
    """M (ZᵀZ)⁻¹, over the eigenvalues above `least`. ZZᵀ has the same ones, so the smaller matrix serves."""
    wide = Z.shape[1] > len(Z)
    values, V = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    values, V = values[values > least], V[:, values > least]
    return (M @ Z.T @ V / values**2) @ V.T @ Z if wide else (M @ V / values) @ V.T


class SoftmaxRegression(LinearClassifier):
    """Multinomial logistic regression: L-BFGS finds the W and b that minimise

        -Σᵢ ln P(yᵢ | xᵢ) + |W|² / 2C.

    With two classes the penalty is on the difference of W's rows, as in ordinary logistic regression.
    """

    def __init__(self, C: float = 1.0, tol: float = 1e-4, max_iter: int = 100) -> None:
        self.C, self.tol, self.max_iter = C, tol, max_iter

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        n, count, centre = len(rows), len(self.classes_), rows.mean(axis=0)
        X = np.vstack([(rows - centre).T, np.ones(n)])  # (features + 1, n); centred, it converges sooner
        truth = np.arange(count)[:, None] == classes
        penalty = np.append(np.full(rows.shape[1], (2 if count == 2 else 1) / self.C), 0)  # b goes free

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            W = parameters.reshape(count, -1)
            z = W @ X
            z -= z.max(axis=0)
            powers = np.exp(z)
            total = powers.sum(axis=0)
            value = np.log(total).sum() - (z * truth).sum() + (penalty * W * W).sum() / 2
            gradient = (powers / total - truth) @ X.T + penalty * W
            return value / n, gradient.ravel() / n

        parameters, self.n_iter_ = lbfgs(loss, np.zeros(count * len(X)), self.max_iter, self.tol)
        W = parameters.reshape(count, -1)
        self.coef_, self.intercept_ = W[:, :-1].copy(), W[:, -1] - (W[:, :-1] * centre).sum(axis=1)

    def _check_settings(self) -> None:
        positive_number("C", self.C)
        positive_number("tol", self.tol)
        whole_number("max_iter", self.max_iter, 1)
