"""The tumour finder of the fcm_hho_cnn paper, in our own reading.

The paper picks "the circle with the most line segments", takes a cluster's centre as the seed, and grows a
region. It gives no source and no settings, and a centre is a brightness, not a place. So the steps here are
our design:

1. Fuzzy c-means clusters the brain. The larger connected parts of the brightest cluster are candidates.
2. The brain's strong edges are linked into short straight segments.
3. A circle of fixed size is put on each candidate, and the one that holds the most segments wins.
4. Its seed is the pixel whose surroundings belong most to the brightest cluster.
5. The region grows from there over pixels that are about as bright, or brighter.

It looks for the most striking bright region, and a healthy brain has one too. It detects nothing.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from features.batch import one_at_a_time
from features.fcm import fuzzy_cmeans
from features.histogram import otsu_threshold
from features.regions import SQUARE, fill_holes, grow_region
from features.skull import brain_mask
from scratchnet.arguments import positive_number, whole_number
from scratchnet.kernels import Array

DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))  # of a gradient, at 0°, 45°, 90° and 135°
SHORTEST_SEGMENT = 3  # pixels


@dataclass(frozen=True, eq=False)
class Finding:
    """Where there is no candidate, `mask` is empty, and `circle` and `seed` are None."""

    mask: np.ndarray = field(repr=False)
    edges: np.ndarray = field(repr=False)  # the pixels of all segments
    circle: tuple[float, float, float] | None = None  # row, column and radius
    seed: tuple[int, int] | None = None
    labels: np.ndarray = field(repr=False, kw_only=True)  # each pixel's cluster, darkest first; -1 for none


def find_tumour(image: Array, brain: Array | None = None, clusters: int = 4, radius: float = 0.35) -> Any:
    """The `Finding` in a scan, or a list of them for a batch.

    `brain` defaults to `brain_mask(image)`. That needs natural contrast, so for an equalised image pass the
    mask of the original. The circle's `radius` is a share of the brain's.
    """
    clusters, radius = whole_number("clusters", clusters, 2, 256), positive_number("radius", radius)
    return one_at_a_time(
        lambda image, brain: _find(image, brain_mask(image) if brain is None else brain, clusters, radius),
        image,
        brain,
    )


def _find(image: np.ndarray, brain: np.ndarray, clusters: int, radius: float) -> Finding:
    size = np.sqrt(brain.sum() / np.pi)  # the brain's radius
    inner = ndimage.minimum_filter(brain, 2 * round(0.04 * size) + 1)  # the skull's edge would always win
    if not inner.any() or image[brain].min() == image[brain].max():
        return Finding(np.zeros_like(brain), np.zeros_like(brain), labels=brain.astype(np.int8) - 1)
    found, speck = fuzzy_cmeans(image, clusters, mask=brain), 2 * round(0.03 * size) + 1
    parts, count = ndimage.label(ndimage.grey_opening(found.labels == clusters - 1, speck), SQUARE)
    edges, midpoints = _segments(image.astype(float), inner, max(size / 50, 0.8))
    if not count:
        return Finding(np.zeros_like(brain), edges, labels=found.labels)

    centres, areas = _centroids(parts)
    held = np.array([np.sum(np.hypot(*(midpoints - centre).T) <= radius * size) for centre in centres])
    large = areas >= areas.max() / 2
    best = np.lexsort((areas, held, large))[-1]  # of the large, the one with most segments; then the largest
    belonging = ndimage.uniform_filter(found.memberships[-1], speck)
    row, column = map(int, np.unravel_index(np.where(parts == best + 1, belonging, -1).argmax(), image.shape))

    second, brightest = found.centers[-2:]
    capped = np.minimum(image, brightest, dtype=float)
    capped[row, column] = brightest
    region = grow_region(capped, (row, column), 0.75 * (brightest - second), brain)
    circle = float(centres[best, 0]), float(centres[best, 1]), float(radius * size)
    return Finding(fill_holes(region), edges, circle, (row, column), labels=found.labels)


def _segments(image: np.ndarray, inside: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of all segments, and each one's midpoint.

    An edge pixel has a strong gradient, and a stronger one than its two neighbours along it. A segment is a
    run of edge pixels whose gradients point the same way.
    """
    down, right = (ndimage.gaussian_filter(image, sigma, order) for order in ((1, 0), (0, 1)))
    strength, direction = np.hypot(down, right), np.rint(np.arctan2(down, right) / (np.pi / 4)) % 4
    strong = inside & (strength > otsu_threshold(strength, inside))
    edges, midpoints = np.zeros_like(inside), []
    for k, (dr, dc) in enumerate(DIRECTIONS):
        behind, ahead = np.roll(strength, (dr, dc), (0, 1)), np.roll(strength, (-dr, -dc), (0, 1))
        crest = (strength >= behind) & (strength > ahead)
        runs, _ = ndimage.label(strong & crest & (direction == k), SQUARE)
        centres, lengths = _centroids(runs)
        edges |= np.append(False, lengths >= SHORTEST_SEGMENT)[runs]
        midpoints.append(centres[lengths >= SHORTEST_SEGMENT])
    return edges, np.concatenate(midpoints)


def _centroids(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (row, column) of the parts 1, 2, ..., and their sizes."""
    where = parts.nonzero()
    sizes = np.bincount(parts[where] - 1)
    return np.column_stack([np.bincount(parts[where] - 1, axis) / sizes for axis in where]), sizes
