"""The local binary pattern around each pixel, and its label. lbp.py gives the definitions."""

import functools
import math
from typing import Any

import numpy as np

from features.batch import LARGE
from scratchnet.arguments import whole_number
from scratchnet.kernels import Array, device_of, empty, jit, kernel, lanes, prange, to_device
from scratchnet.kernels.warp import count_ones

WHOLE = 1 << 22  # bilinear weights are integers out of this, so that ties between integer pixels are exact
SPAN = 4096  # pixels in one `prange` iteration


def label_images(images: Array, P: int, radius: float, uniform: bool, invariant: bool, matlab: bool) -> Array:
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


@kernel(serial_below=LARGE)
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


@jit(_nrt=False)
def _set_bit(pixels: Array, start: Any, at: Array, w: Array, slack: Any, bit: int, codes: Array) -> None:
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
def _uniform_label(code: Any, P: int, invariant: bool, matlab: bool) -> Any:
    ones = count_ones(np.int64(code))
    starts = np.int64(code) & ~_rotate(code, P)  # the bits at which a run of ones begins
    first = count_ones((starts if starts else 1) - 1)
    rotation = first if matlab | (first == 0) else P - first
    label = ones if invariant | (ones == 0) else 1 + np.int32(P * (ones - 1)) + rotation
    return label if count_ones(starts) <= 1 else P + 1 if invariant else P * (P - 1) + 2


@jit
def _smallest_rotation(code: Any, P: int) -> Any:
    smallest = turned = np.int64(code)
    for _ in range(P - 1):
        turned = _rotate(turned, P)
        smallest = min(smallest, turned)
    return smallest


@functools.lru_cache
def smallest_rotations(P: int) -> list[int]:
    """The rotation-invariant labels that exist: 36 for 8 neighbours."""
    return [code for code in range(1 << P) if _smallest_rotation(code, P) == code]
