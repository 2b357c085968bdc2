"""Local binary patterns (LBP), after Ojala, Pietikäinen and Mäenpää (2002).

P neighbours g_p lie on a circle of radius R around the centre g_c, anticlockwise from its right. Each gives a bit:

    code = Σ_p [g_p ≥ g_c] 2^p

A code is uniform if its ones form a single run around the circle, as at an edge, a corner or a spot.
"""

import functools
import math
from typing import Any

import numpy as np

from features.batch import for_each_image, pad, require_pixels, unravel
from features.tally import add_strips, close_tally, end_row, open_tally, strip_count, vote
from scratchnet.classic.checks import one_of, positive_number, whole_number
from scratchnet.kernels import (
    Array,
    device_of,
    empty,
    jit,
    kernel,
    lanes,
    prange,
    to_device,
    to_host,
)
from scratchnet.kernels.warp import count_ones

WHOLE = 1 << 22  # bilinear weights are integers out of this, so that ties between integer pixels are exact
SPAN = 2048  # pixels in one `prange` iteration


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
        uniform              0 if n = 0;  1 + P (n - 1) + rotation;  P (P - 1) + 1 if n = P;  one more for the rest
        both                 n if the code is uniform, else P + 1

    convention="matlab": the rotation is the neighbour at which the ones begin, and beyond the image its edge
    repeats. convention="skimage": the rotation counts the other way round, and beyond the image lie zeros.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    frame = math.ceil(positive_number("radius", radius))

    def compute(images: Array, _: None) -> np.ndarray:
        _require_room(images, radius, frame)
        padded = pad(images, frame, "edge" if matlab else "constant")
        labels = _labels(padded, neighbors, radius, uniform, rotation_invariant, matlab)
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
        labels = _labels(source, P, radius, uniform, rotation_invariant, matlab)
        partial = empty((count, strip_count(count, height, device), bins), np.float64, device)
        _count_labels(labels, masks, frame, matlab, partial)
        histograms = add_strips(to_host(partial)) / (4 * height * width if matlab else 1)
        if rotation_invariant and not uniform:
            histograms = histograms[:, _smallest_rotations(P)]
        size = np.sqrt((histograms**2).sum(axis=1)) if matlab else histograms.sum(axis=1)
        if masks is not None:
            require_pixels(size, "pixel whose neighbours lie in the image")
        return histograms / size[:, None] if normalize else histograms

    return for_each_image(compute, image, mask, device, lambda height, width: 4 * height * width + 8 * bins)


@kernel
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


def _labels(images: Array, P: int, radius: float, uniform: bool, invariant: bool, matlab: bool) -> Array:
    """Labels in the images' shape. Those of pixels whose circle leaves the image mean nothing."""
    P, device, width = whole_number("neighbors", P, 1, 32), device_of(images), images.shape[2]
    rows, columns, weights = _circle(P, float(radius))
    weights = weights.astype(np.int32 if images.dtype == np.uint8 else np.float64)
    # Float pixels that differ only by their rounding count as equal, so scaling an image keeps its codes.
    slack = float(np.finfo(images.dtype).eps) + 2e-15 if images.dtype.kind == "f" else None
    labels = empty(images.shape, np.min_scalar_type(max(2**P - 1, 4)), device)
    circle = to_device(rows * width + columns, device), to_device(weights, device)
    reach, style = math.ceil(radius) * (width + 1), (bool(uniform), bool(invariant), matlab)
    _label_pixels(images.reshape(-1), *circle, reach, slack, *style, labels.reshape(-1))
    return labels


@functools.lru_cache
def _circle(P: int, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and bilinear weights of the four pixels around each neighbour: (P, 4) each."""
    angle = 2 * np.pi * np.arange(P)[:, None] / P
    y, x = np.round(-radius * np.sin(angle), 12), np.round(radius * np.cos(angle), 12)
    rows = np.where([0, 0, 1, 1], np.ceil(y), np.floor(y))
    columns = np.where([0, 1, 0, 1], np.ceil(x), np.floor(x))
    weights = np.where([0, 0, 1, 1], y % 1, 1 - y % 1) * np.where([0, 1, 0, 1], x % 1, 1 - x % 1)
    return rows.astype(np.int64), columns.astype(np.int64), np.round(weights * WHOLE)


@kernel
def _label_pixels(
    pixels: Array,
    offsets: Array,
    weights: Array,
    reach: int,
    slack: Any,
    uniform: bool,
    invariant: bool,
    matlab: bool,
    labels: Array,
) -> None:
    """The batch is one long row here, in which a neighbour is always the same number of places away."""
    P, stop = len(offsets), len(pixels) - reach
    for span in prange(-(-(stop - reach) // SPAN)):
        start = reach + np.int64(span) * SPAN
        codes = labels[start : min(start + SPAN, stop)]
        for c in lanes(len(codes)):
            codes[c] = 0
        for p in range(P):
            _set_bit(pixels, start, offsets[p], weights[p], slack, 1 << p, codes)
        if uniform:
            for c in lanes(len(codes)):
                codes[c] = _uniform_label(codes[c], P, invariant, matlab)
        elif invariant:
            for c in lanes(len(codes)):
                codes[c] = _smallest_rotation(codes[c], P)


@jit
def _set_bit(pixels: Array, start: int, at: Array, w: Array, slack: Any, bit: int, codes: Array) -> None:
    """Compare one neighbour, interpolated between the pixels a, b, d and e, with each centre."""
    real = w.dtype.type
    centre, a, b = pixels[start:], pixels[start + at[0] :], pixels[start + at[1] :]
    d, e = pixels[start + at[2] :], pixels[start + at[3] :]
    wa, wb, wd, we = w[0], w[1], w[2], w[3]
    if slack is None and wa == WHOLE:  # the neighbour lies on a pixel
        for c in lanes(len(codes)):
            codes[c] |= bit if a[c] >= centre[c] else 0
        return
    whole = real(wa + wb + wd + we)
    for c in lanes(len(codes)):
        excess = real(wa * a[c] + wb * b[c] + wd * d[c] + we * e[c] - whole * centre[c])
        if slack is not None:
            excess += slack * (wa * abs(a[c]) + wb * abs(b[c]) + wd * abs(d[c]) + we * abs(e[c]))
        codes[c] |= bit if excess >= 0 else 0


@jit
def _rotate(code: Any, P: int) -> Any:
    """Move each bit on to the next neighbour."""
    code = np.int64(code)
    return (code << 1 | code >> (P - 1)) & ((1 << P) - 1)


@jit
def _uniform_label(code: Any, P: int, invariant: bool, matlab: bool) -> int:
    ones = count_ones(np.int64(code))
    starts = np.int64(code) & ~_rotate(code, P)  # the bits at which a run of ones begins
    first = count_ones((starts if starts else 1) - 1)
    rotation = first if matlab | (first == 0) else P - first
    label = ones if invariant | (ones == 0) else 1 + np.int32(P * (ones - 1)) + rotation
    return label if count_ones(starts) <= 1 else P + 1 if invariant else P * (P - 1) + 2


@jit
def _smallest_rotation(code: Any, P: int) -> int:
    smallest = turned = np.int64(code)
    for _ in range(P - 1):
        turned = _rotate(turned, P)
        smallest = min(smallest, turned)
    return smallest


@functools.lru_cache
def _smallest_rotations(P: int) -> list[int]:
    """The rotation-invariant labels that exist: 36 for 8 neighbours."""
    return [code for code in range(1 << P) if _smallest_rotation(code, P) == code]
