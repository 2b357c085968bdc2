"""Fuzzy c-means (FCM): each point belongs to every cluster, to a degree.

Here the points are an image's pixels, and in fcm_rows.py rows of features. fcm_rounds.py has the equations.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from features.batch import LARGEST, one_at_a_time, require_contrast
from features.fcm_rounds import Settings, memberships_of, settle
from features.histogram import exact_levels, histogram, look_up
from features.levels import quantize_within
from features.median import median_filter
from scratchnet.arguments import positive_number, refuse_masked, whole_number
from scratchnet.kernels import Array, device_of, empty, require_device

MOST_CLUSTERS = 256
COARSE_BINS = 2048


@dataclass(frozen=True, eq=False)
class Clustering:
    """Clusters are numbered in the order of their centres. A batch adds a first axis to everything."""

    centers: np.ndarray  # (clusters,) of an image; (clusters, features) of rows
    memberships: np.ndarray = field(repr=False)  # float32, summing to 1: (clusters, H, W), (rows, clusters)
    labels: np.ndarray = field(repr=False)  # the cluster of the largest membership; -1 outside the mask
    iterations: Any


def fuzzy_cmeans(
    image: Array,
    clusters: int = 4,
    m: float = 2.0,
    mask: Array | None = None,
    *,
    spatial: bool = False,
    window: int = 3,
    start: Any = None,
    tolerance: float = 1e-6,
    max_iterations: int = 500,
    device: str | None = None,
) -> Clustering:
    """Cluster the pixels in `mask` by brightness. The fuzziness `m` is above 1; near 1 this is k-means.

    Equal pixels have equal memberships, so an integer image is clustered through its histogram, with the
    same result. Any other is too, coarsely, and then finished pixel by pixel.

    The centres start evenly spread, or at `start`, and rest when none moves by `tolerance` times the range.
    `spatial` resists noise: it clusters the median of the `window` around each pixel, and then averages the
    memberships over that window. Outside the mask, memberships are 0.
    """
    device = device_of(image) if device is None else device
    settings = checked_settings(clusters, m, tolerance, max_iterations, device)
    start = checked_start(start, (clusters,))
    if whole_number("window", window, 1, 255) % 2 == 0:
        raise ValueError(f"window must be odd, not {window}")

    def cluster(image: np.ndarray, mask: np.ndarray | None) -> tuple[Any, ...]:
        if spatial:
            image = median_filter(image, window, device=settings.device)
        pixels = image.ravel() if mask is None else image[mask]
        if not pixels.size:
            raise ValueError("the mask leaves no pixel to cluster")
        centers, u, labels, rounds = _cluster_pixels(pixels, clusters, start, settings)
        if mask is not None:
            u, labels = _scatter(u, mask, 0), _scatter(labels, mask, -1)
        u, labels = u.reshape(clusters, *image.shape), labels.reshape(image.shape)
        return centers, *(_vote(u, labels >= 0, window) if spatial else (u, labels)), rounds

    results = one_at_a_time(cluster, image, mask)
    return Clustering(*(map(np.stack, zip(*results, strict=True)) if type(results) is list else results))


def _cluster_pixels(pixels: np.ndarray, clusters: int, start: Any, settings: Settings) -> tuple[Any, ...]:
    low, high = _usual_range(pixels)
    if exact := exact_levels(pixels):
        values, level = exact
        counts = histogram(level, len(values))
    else:
        level = quantize_within(pixels[None], np.array([[low, high]]), COARSE_BINS)[0]
        counts = histogram(level, COARSE_BINS)
        values = np.bincount(level, pixels, COARSE_BINS) / np.maximum(counts, 1)  # each bin's mean
    x, w = values[counts > 0].astype(float), counts[counts > 0].astype(float)
    settings = in_units_of(high - low, settings)
    evenly_spread = low + (high - low) * (np.arange(clusters) + 0.5) / clusters
    v, rounds = settle(x[None], w, (evenly_spread if start is None else start)[:, None], settings)
    v.sort(axis=0)
    if exact:
        u, labels = memberships_of(values[None].astype(float), v, settings)
        return v[:, 0], *_of_each_pixel(u, labels, level), rounds
    x = np.require(pixels[None], float, "W")
    rest = settings._replace(max_iterations=settings.max_iterations - rounds)
    v, more = settle(x, np.ones(len(pixels)), v, rest)
    v.sort(axis=0)
    return v[:, 0], *memberships_of(x, v, settings), rounds + more


def _usual_range(pixels: np.ndarray) -> tuple[float, float]:
    """From dark to bright. The rarest pixels at each end are passed over: they may be faults."""
    sample = np.sort(pixels[:: len(pixels) // 2048 | 1])
    low, high = sample[len(sample) // 1000], sample[-1 - len(sample) // 1000]
    return (float(low), float(high)) if low < high else (float(pixels.min()), float(pixels.max()))


def _of_each_pixel(u: np.ndarray, labels: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    results = empty((len(u), len(level)), u.dtype), empty(level.shape, labels.dtype)
    for table, row in zip([*u, labels], [*results[0], results[1]], strict=True):
        look_up(table, level, row)
    return results


def _scatter(values: np.ndarray, mask: np.ndarray, outside: int) -> np.ndarray:
    full = np.full((*values.shape[:-1], *mask.shape), outside, values.dtype)
    for plane, row in zip(full.reshape(-1, *mask.shape), np.atleast_2d(values), strict=True):
        plane[mask] = row
    return full


def _vote(u: np.ndarray, inside: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    votes = ndimage.uniform_filter(u, (1, window, window), mode="nearest").clip(0) * inside
    u = votes / np.where(inside, votes.sum(axis=0), 1)
    return u, np.where(inside, u.argmax(axis=0), -1).astype(np.int16)


def in_units_of(extent: float, settings: Settings) -> Settings:
    """The tolerance as a distance, for points that span `extent`. If all are equal, one round will do."""
    require_contrast(extent)
    if not extent:
        return settings._replace(max_iterations=1)
    return settings._replace(tolerance=settings.tolerance * extent)


def checked_settings(clusters: int, m: float, tolerance: float, max_iterations: int, device: str) -> Settings:
    whole_number("clusters", clusters, 1, MOST_CLUSTERS)
    require_device(device)
    if not 1 < positive_number("m", m) <= 100:
        raise ValueError(f"the fuzziness m must be above 1 and at most 100, not {m}")
    tolerance = 0.0 if tolerance == 0 else positive_number("tolerance", tolerance)
    return Settings(float(m), tolerance, whole_number("max_iterations", max_iterations, 1), device)


def checked_start(start: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if start is None:
        return None
    refuse_masked("start", start)
    centres = np.array(start, float, order="C")
    if centres.shape != shape or not (abs(centres) < LARGEST).all():
        raise ValueError(f"start must be finite centres of shape {shape}; its shape is {centres.shape}")
    return centres
