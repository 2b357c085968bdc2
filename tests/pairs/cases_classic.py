"""The classifiers."""

import numpy as np

from scratchnet.classic import KNN, SVM, AdaBoost, DecisionTree, KernelNB, RandomForest, RUSBoost
from tests.classic.tables import overlapping
from tests.pairs import within


def table(rng, rows, features=5):
    """Three classes, with a constant feature and one of few values."""
    X, y = overlapping(rows, features, seed=rng)
    X[:, 1], X[:, 2] = 7, X[:, 2].round()
    return X, y


def neighbours(rows, features, queries, **settings):
    def case(rng):
        """On a grid of tenths, many distances tie up to rounding."""
        points = rng.integers(0, 8, (rows + queries, features)) / 10
        return KNN(7, **settings).fit(points[:rows], rng.integers(0, 3, rows)).kneighbors(points[rows:])

    return case


def machine(**settings):
    @within(1e-3)
    def case(rng):
        X, y = table(rng, 90)
        model = SVM(tol=1e-5, **settings).fit(X[:70], y[:70])
        return model.margins(X), model.sigmoid_slope_

    return case


def trees(model):
    def case(rng):
        model.set_params(seed=int(rng.integers(100))).fit(*table(rng, 100))
        inner = model.left_ > 0
        splits = model.feature_[inner], model.threshold_[inner], model.gain_
        return model.left_, model.size_, model.shares_, model.tree_weights_, *splits

    return case


@within(1e-3)
def case_svm_of_more_rows_than_a_working_set(rng):
    X, y = overlapping(600, classes=2, seed=rng)
    return SVM(tol=1e-5, cache_size=0.001).fit(X, y).margins(X[:9])


@within(1e-5)
def case_kernel_densities(rng):
    X, y = table(rng, 75)
    return KernelNB().fit(X, y).predict_proba(np.r_[X + 0.1, 40 * X[:5]])


CASES = {
    "knn_by_product": neighbours(150, 11, 20),
    "knn_by_cosine": neighbours(150, 11, 20, metric="cosine"),
    "knn_by_brute_force": neighbours(150, 11, 20, metric="minkowski", p=3),
    "knn_by_kd_tree": neighbours(1300, 2, 256),
    "gaussian_svm": machine(probability=True),
    "cubic_svm": machine(kernel="poly", coef0=1, gamma=0.01, class_weight="balanced"),
    "linear_svm": machine(kernel="poly", degree=1, coef0=2),
    "full_tree": trees(DecisionTree()),
    "limited_tree": trees(DecisionTree(4, 6, min_samples_split=10, min_samples_leaf=3, merge_leaves=True)),
    "forest": trees(RandomForest(3, max_features=1)),
    "samme": trees(AdaBoost(4, max_splits=2)),
    "m2": trees(AdaBoost(4, max_splits=5, algorithm="M2")),
    "tied_nodes": trees(AdaBoost(12, max_splits=12, algorithm="M2")),
    "rusboost": trees(RUSBoost(4, max_splits=3)),
}
