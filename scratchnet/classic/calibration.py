"""From the outputs f of two-class SVMs to the probabilities of all classes.

Platt scaling (Platt, 1999) fits a sigmoid to each SVM's f on rows that it was not trained on. That gives a
probability for each pair of classes, and pairwise coupling (Wu, Lin and Weng, 2004) reconciles the pairs.
"""

import numpy as np

from scratchnet.classic.linear import lbfgs
from scratchnet.dispatch import definition

FOLDS = 5


@definition
def platt_scaling(f: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """A and B of P(y = 1 | f) = σ(A f + B), by maximum likelihood.

    The targets are (N₊ + 1) / (N₊ + 2) and 1 / (N₋ + 2) in place of 1 and 0, so that few rows never give
    certainty. A is kept from falling below 0, which would reverse the SVM's predictions.
    """
    positives, negatives = (y > 0).sum(), (y < 0).sum()
    t = np.where(y > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = f.mean(), f.std() or 1.0
    u = (f - centre) / spread  # the fit is on this scale, where it converges sooner

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        z = line[0] * u + line[1]  # `line` is (A, B)
        error = sigmoid(z) - t
        cross_entropy = np.logaddexp(0, z) - t * z  # -t ln σ(z) - (1 - t) ln(1 - σ(z))
        return cross_entropy.mean(), np.array([np.mean(error * u), error.mean()])

    (A, B), _ = lbfgs(loss, np.array([1.0, 0.0]), 100, 1e-8, bounds=[(0, None), (None, None)])
    return A / spread, B - A * centre / spread  # back on the scale of f


def sigmoid(z: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(z / 2)) / 2  # 1 / (1 + exp(-z)), in a form that cannot overflow


@definition
def pairwise_coupling(r: np.ndarray) -> np.ndarray:
    """The class probabilities p that best explain r[n, i, j] ≈ pᵢ / (pᵢ + pⱼ), whose diagonal is 0.

    This is the second method of Wu, Lin and Weng, as in LIBSVM: minimise Σᵢⱼ (rⱼᵢ pᵢ - rᵢⱼ pⱼ)², which is
    2 pᵀ Q p, subject to Σ p = 1. Here Qᵢᵢ = Σⱼ rⱼᵢ², and otherwise Qᵢⱼ = -rᵢⱼ rⱼᵢ. At the minimum, Q p is a
    multiple of the vector of ones, e. So p is a multiple of (Q + e eᵀ)⁻¹ e, even if Q is singular.
    """
    count, classes, _ = r.shape
    Q = np.eye(classes) * (r**2).sum(axis=1)[:, None] - r * r.transpose(0, 2, 1)
    p = np.linalg.solve(Q + 1, np.ones((count, classes, 1)))[..., 0].clip(0)
    return p / p.sum(axis=1, keepdims=True)


def held_out_sets(y: np.ndarray, groups: np.ndarray, seed: int) -> list[np.ndarray]:
    """A mask of the rows that each fold of a cross-validation holds out.

    Rows of one group, such as a patient, stay together. If a class has only one group, there are no folds.
    """
    from scratchnet.data.splits import stratified_folds  # only calibration needs the data package

    count = min(FOLDS, *(len(np.unique(groups[y == side])) for side in (-1, 1)))
    if count < 2:
        return []
    fold = stratified_folds(y, groups, count, seed)
    return [fold == number for number in np.unique(fold)]
