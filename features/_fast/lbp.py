"""Local binary patterns with the whole batch as one long row of pixels.

In that row a neighbour is always the same number of places away. So one bit of thousands of codes is set by a
plain loop that SIMD instructions can run, in integers for 8-bit images, and the codes are labelled while they
are still in the cache. Pixels near an edge get neighbours from the wrong row, and are cut off afterwards.

The histogram is fused with this: the labels stay on the device, and are counted as in glcm.py.

Both are always chosen.
"""

import math
from typing import Any

import numpy as np

from features import lbp
from features._fast.glcm import add_strips, end_row, make_copies, merge_copies, strip_count, vote
from features.batch import LARGE, pad, unravel
from features.lbp import WHOLE, Pattern, smallest_rotation, uniform_label
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, empty, jit, kernel, lanes, prange, to_device, to_host

SPAN = 4096  # pixels in one `prange` iteration


@accelerates(lbp.label_pixels)
def label_pixels(padded: Array, pattern: Pattern) -> np.ndarray:
    frame = math.ceil(pattern.R)
    return to_host(_label_all(padded, pattern))[:, frame:-frame, frame:-frame].copy()


@accelerates(lbp.count_labels, fused=True)
def count_labels(images: Array, masks: Array | None, pattern: Pattern, bins: int) -> np.ndarray:
    (count, height, width), device, frame = images.shape, device_of(images), math.ceil(pattern.R)
    labels = _label_all(images if pattern.matlab else pad(images, frame, "constant"), pattern)
    partial = empty((count, strip_count(count, height, device), bins), np.float64, device)
    _count_labels(labels, masks, frame, pattern.matlab, partial)
    # The kernel's weights are 4 H W times too large: whole numbers, whose sum is the same in any order.
    return add_strips(partial) / (4 * height * width if pattern.matlab else 1)


def _label_all(images: Array, pattern: Pattern) -> Array:
    """Labels in the images' shape. Those of pixels whose circle leaves the image mean nothing."""
    device, width = device_of(images), images.shape[2]
    rows, columns, weights = lbp.circle(pattern.P, pattern.R)
    offsets = to_device(rows * width + columns, device)
    weights = to_device(weights.astype(np.int32 if images.dtype == np.uint8 else np.float64), device)
    reach, slack = math.ceil(pattern.R) * (width + 1), lbp.rounding_error(images.dtype) or None
    labels = empty(images.shape, lbp.label_dtype(pattern.P), device)
    _label_spans(images.reshape(-1), offsets, weights, reach, slack, pattern[2:], labels.reshape(-1))
    return labels


@kernel(serial_below=LARGE)
def _label_spans(
    pixels: Array, offsets: Array, weights: Array, reach: int, slack: Any, style: Any, labels: Array
) -> None:
    P, stop, (uniform, invariant, matlab) = len(offsets), len(pixels) - reach, style
    for span in prange(-(-(stop - reach) // SPAN)):
        start = reach + np.int64(span) * SPAN
        codes = labels[start : min(start + SPAN, stop)]
        for c in lanes(len(codes)):
            codes[c] = 0
        for p in range(P):
            _set_bit(pixels, start, offsets[p], weights[p], slack, 1 << p, codes)
        if uniform:
            for c in lanes(len(codes)):
                codes[c] = uniform_label(np.int64(codes[c]), P, invariant, matlab)
        elif invariant:
            for c in lanes(len(codes)):
                codes[c] = smallest_rotation(np.int64(codes[c]), P)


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
    H, W = labels.shape
    rows, width = H - 2 * frame, W - 2 * frame
    corner = frame if weighted else 0  # in the mask; unweighted labels are those of a padded image
    state = make_copies(histogram, rows // strips, width)
    for r in range(rows * strip // strips, rows * (strip + 1) // strips):
        row, row_weight = labels[frame + r, frame:], 2 * H - abs(2 * (frame + r) + 1 - H)
        for c in lanes(width):
            weight = row_weight * (2 * W - abs(2 * (frame + c) + 1 - W)) if weighted else 1
            vote(state, c, row[c], weight if masks is None else weight * masks[n, corner + r, corner + c])
        end_row(state)
    merge_copies(state, histogram)
