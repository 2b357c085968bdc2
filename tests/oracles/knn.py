"""k nearest neighbours by sorting every distance."""

import numpy as np


def nearest(rows, queries, k, p):
    distances = np.array([np.linalg.norm(rows - query, p, axis=1) for query in queries])
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices
