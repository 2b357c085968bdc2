"""KNN."""

import numpy as np

from scratchnet.classic import KNN


def case_knn(device, large):
    """Rows on a grid of tenths, so that many distances tie up to rounding."""
    rng = np.random.default_rng(0)
    count, features, asked = (5000, 108, 700) if large else (9, 3, 2)
    X, y = rng.integers(0, 3, (count, features)) / 10, rng.integers(0, 4, count)
    queries = rng.integers(0, 3, (asked, features)) / 10
    results = []
    for settings in ({}, {"metric": "cosine"}, {"metric": "minkowski", "p": 3}):
        results += KNN(40 if large else 3, device=device, **settings).fit(X, y).kneighbors(queries)
    return results
