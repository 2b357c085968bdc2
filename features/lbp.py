"""Local binary patterns (LBP), after Ojala, Pietikäinen and Mäenpää (2002).

P neighbours g_p lie on a circle of radius R around the centre g_c, anticlockwise from its right:

    code = Σ_p [g_p ≥ g_c] 2^p

A code is uniform if its ones form a single run around the circle, as at an edge, a corner or a spot.
The loop that makes the codes is in patterns.py.
"""

import math
from typing import Any

import numpy as np

from features.batch import LARGE, for_each_image, require_pixels, unravel
from features.padding import pad
from features.patterns import label_images, smallest_rotations
from features.tally import add_strips, close_tally, end_row, open_tally, strip_count, vote
from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.kernels import Array, device_of, empty, jit, kernel, lanes, prange, to_host


def lbp_codes(
    image: Array,
    neighbors: int = 8,
    radius: float = 1,
    *,
    uniform: bool = False,
    rotation_invariant: bool = False,
    convention: str = "matlab",
    device: str | None = None,
) -> np.ndarray:
    """The label of every pixel's pattern, in the image's shape. With n ones in the code, that is:

        by default           the code
        rotation_invariant   the smallest code among its rotations
        uniform              0 if n = 0, else 1 + P (n - 1) + rotation;  P (P - 1) + 2 if it is not uniform
        both                 n if the code is uniform, else P + 1

    convention="matlab": the rotation is the neighbour at which the ones begin, and beyond the image its edge
    repeats. convention="skimage": the rotation counts the other way round, and beyond the image lie zeros.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    frame = math.ceil(positive_number("radius", radius))

    def compute(images: Array, _: None) -> np.ndarray:
        _require_room(images, radius, frame)
        padded = pad(images, frame, "edge" if matlab else "constant")
        labels = label_images(padded, neighbors, radius, uniform, rotation_invariant, matlab)
        return to_host(labels)[:, frame:-frame, frame:-frame].copy()

    return for_each_image(compute, image, None, device)


def lbp_histogram(
    image: Array,
    neighbors: int = 8,
    radius: float = 1,
    mask: Array | None = None,
    *,
    uniform: bool = True,
    rotation_invariant: bool = False,
    convention: str = "matlab",
    normalize: bool = True,
    device: str | None = None,
) -> np.ndarray:
    """The histogram of `lbp_codes` over the pixels in `mask`. With 8 neighbours it has 59 bins.

    convention="matlab" skips pixels whose circle leaves the image, gives pixel (r, c) the weight
    (1 - |r + ½ - H/2| / H) (1 - |c + ½ - W/2| / W), and normalises to length 1.
    convention="skimage" counts every pixel once, and normalises to sum 1.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    frame = math.ceil(positive_number("radius", radius))
    P = whole_number("neighbors", neighbors, 1, 32 if uniform else 16)
    bins = 1 << P if not uniform else P + 2 if rotation_invariant else P * (P - 1) + 3

    def compute(images: Array, masks: Array | None) -> np.ndarray:
        (count, height, width), device = images.shape, device_of(images)
        _require_room(images, radius, 2 * frame + 1 if matlab else frame)
        source = images if matlab else pad(images, frame, "constant")
        labels = label_images(source, P, radius, uniform, rotation_invariant, matlab)
        partial = empty((count, strip_count(count, height, device), bins), np.float64, device)
        _count_labels(labels, masks, frame, matlab, partial)
        histograms = add_strips(to_host(partial)) / (4 * height * width if matlab else 1)
        if rotation_invariant and not uniform:
            histograms = histograms[:, smallest_rotations(P)]
        size = np.sqrt((histograms**2).sum(axis=1)) if matlab else histograms.sum(axis=1)
        if masks is not None:
            require_pixels(size, "pixel whose neighbours lie in the image")
        return histograms / size[:, None] if normalize else histograms

    return for_each_image(compute, image, mask, device, lambda height, width: 4 * height * width + 8 * bins)


@kernel(serial_below=LARGE)
def _count_labels(labels: Array, masks: Any, frame: int, weighted: bool, histograms: Array) -> None:
    strips = histograms.shape[1]
    for task in prange(len(labels) * strips):
        n, strip, _ = unravel(task, strips, 1)
        _count_strip(labels[n], masks, n, strip, strips, frame, weighted, histograms[n, strip])


@jit
def _count_strip(
    labels: Array, masks: Any, n: int, strip: int, strips: int, frame: int, weighted: bool, histogram: Array
) -> None:
    """Weights are scaled by 4 H W. That makes them whole numbers, whose sum is the same in any order."""
    H, W = labels.shape
    rows, width = H - 2 * frame, W - 2 * frame
    corner = frame if weighted else 0  # in the mask; unweighted labels are those of a padded image
    tally = open_tally(histogram, rows // strips, width)
    for r in range(rows * strip // strips, rows * (strip + 1) // strips):
        row, row_weight = labels[frame + r, frame:], 2 * H - abs(2 * (frame + r) + 1 - H)
        for c in lanes(width):
            weight = row_weight * (2 * W - abs(2 * (frame + c) + 1 - W)) if weighted else 1
            vote(tally, c, row[c], weight if masks is None else weight * masks[n, corner + r, corner + c])
        end_row(tally)
    close_tally(tally, histogram)


def _require_room(images: Array, radius: float, side: int) -> None:
    if min(images.shape[1:]) < side:
        raise ValueError(f"radius {radius} needs an image of at least {side}×{side}, not {images.shape[1:]}")
