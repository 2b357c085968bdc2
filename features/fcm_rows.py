"""Fuzzy c-means of rows of features. fcm_rounds.py has the equations."""

import warnings
from typing import Any

import numpy as np

from features.batch import LARGEST, all_within
from features.fcm import Clustering, checked_settings, checked_start, in_units_of
from features.fcm_rounds import memberships_of, settle
from scratchnet.arguments import refuse_masked, whole_number
from scratchnet.kernels import Array, device_of, to_host


def fuzzy_cmeans_rows(
    rows: Array,
    clusters: int = 4,
    m: float = 2.0,
    *,
    start: Any = None,
    seed: int = 0,
    tolerance: float = 1e-6,
    max_iterations: int = 500,
    device: str | None = None,
) -> Clustering:
    """Cluster rows (samples, features) by Euclidean distance, so standardise the features first.

    The centres start at `start`, or at rows far from each other, drawn with `seed`. With many features they
    may all drift to the mean, where every membership is 1 / clusters. That gives a warning; lower `m` then.
    """
    device = device_of(rows) if device is None else device
    settings = checked_settings(clusters, m, tolerance, max_iterations, device)
    refuse_masked("rows", rows)
    rows = np.asarray(to_host(rows))
    if rows.ndim != 2 or rows.dtype.kind not in "buif" or not rows.size:
        raise ValueError(
            f"rows must be real numbers of shape (samples, features), not {rows.dtype} {rows.shape}"
        )
    if len(rows) < clusters:
        raise ValueError(f"{clusters} clusters need at least as many rows; the shape of rows is {rows.shape}")
    x = np.array(rows.T, float, order="C")
    if not all_within(x.ravel(), LARGEST):
        raise ValueError(f"rows hold NaN or infinite values, or some beyond ±{LARGEST:g}")
    start, extent = checked_start(start, (clusters, len(x))), np.ptp(x, axis=1).max()
    if start is None:
        start = _far_apart(x, clusters, np.random.default_rng(whole_number("seed", seed, 0)))
    v, rounds = settle(x, np.ones(len(rows)), start, in_units_of(extent, settings))
    v = v[np.lexsort(v.T[::-1])]
    gaps = [np.abs(v[:j] - v[j]).max(axis=1).min() for j in range(1, clusters)]
    if min(gaps, default=np.inf) < 1e-3 * extent:
        warnings.warn(
            "some centres have merged: try a smaller m, fewer clusters or fewer features", stacklevel=2
        )
    u, labels = memberships_of(x, v, settings)
    return Clustering(v, u.T, labels, rounds)


def _far_apart(x: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """The start of k-means++: each point's chance is its squared distance from the nearest one chosen."""
    chosen, nearest = [int(rng.integers(x.shape[1]))], np.inf
    for _ in range(clusters - 1):
        nearest = np.minimum(nearest, sum((feature - feature[chosen[-1]]) ** 2 for feature in x))
        chosen.append(rng.choice(len(nearest), p=nearest / nearest.sum() if nearest.any() else None))
    return x.T[chosen].copy()
