"""KNN, fit plus predict, against the faster of scikit-learn's brute force and its own choice of method."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks._timing import race
from scratchnet.classic import KNN

CONTESTS: list[tuple[int, int, dict[str, Any]]] = [  # rows, features, settings
    (300, 108, {"k": 1}),
    (3000, 108, {"k": 1}),
    (3000, 108, {"k": 10}),
    (3000, 108, {"k": 100}),
    (3000, 13, {"k": 5}),
    (3000, 1000, {"k": 5}),
    (30000, 108, {"k": 5}),
    (30000, 3, {"k": 5}),
    (3000, 108, {"k": 10, "metric": "cosine"}),
    (3000, 108, {"k": 10, "metric": "minkowski", "p": 1}),
    (1000, 108, {"k": 10, "metric": "minkowski", "p": 3}),
]


def one_fold(rows: int, features: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Four overlapping classes: four fifths of the rows, their labels, and the other fifth."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, rows)
    X = rng.standard_normal((4, features))[y] / 2 + rng.standard_normal((rows, features))
    return X[rows // 5 :], y[rows // 5 :], X[: rows // 5]


def fit_and_predict(model: Any, X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return model.fit(X, y).predict(queries)


def run() -> None:
    for rows, features, settings in CONTESTS:
        fold = one_fold(rows, features)
        theirs = {"n_neighbors" if name == "k" else name: value for name, value in settings.items()}
        peers = {
            f"scikit-learn, {method}, n_jobs={jobs}": partial(
                fit_and_predict, KNeighborsClassifier(**theirs, algorithm=method, n_jobs=jobs), *fold
            )
            for method, jobs in [("brute", 1), ("kd_tree", 1), ("kd_tree", -1)][: 3 if features <= 15 else 1]
        }
        label = f"{rows}×{features}, " + ", ".join(f"{name}={value}" for name, value in settings.items())
        race(label, partial(fit_and_predict, KNN(**settings), *fold), peers, np.array_equal, 3)
