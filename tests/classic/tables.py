"""Rows of features for the classifiers' tests."""

import numpy as np


def overlapping(rows, features=6, classes=3, seed=0):
    """Normal classes of unequal size, whose centres are about two deviations apart."""
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.integers(0, classes + 1, rows), classes - 1)
    centres = rng.normal(0, 1.5 / np.sqrt(features), (classes, features))
    return centres[y] + rng.normal(size=(rows, features)), y
