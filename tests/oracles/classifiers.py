"""Trees and kernel densities, straight from their definitions."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import median_abs_deviation, norm


def impurity(y, w):
    shares = np.bincount(y, w) / w.sum()
    return w.sum() * (1 - (shares**2).sum())


def best_gain(X, y, w, least=1):
    """The most impurity that any cut removes, of those that leave `least` rows on each side."""
    gains = [
        impurity(y, w) - impurity(y[left], w[left]) - impurity(y[~left], w[~left])
        for column in X.T
        for left in (column <= value for value in np.unique(column))
        if least <= left.sum() <= len(y) - least
    ]
    return max(gains, default=0)


def kernel_naive_bayes(X, y, queries):
    scores = []
    for k in np.unique(y):
        own = X[y == k]
        h = median_abs_deviation(own) / 0.6745 * (4 / (3 * len(own))) ** 0.2
        densities = logsumexp(norm.logpdf(queries[:, None], own, h), axis=1) - np.log(len(own))
        scores.append(np.log(len(own) / len(X)) + densities.sum(axis=1))
    return np.exp(scores - logsumexp(scores, axis=0)).T
