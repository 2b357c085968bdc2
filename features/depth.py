"""Between a scan's own numbers and grey levels, so that its copies of any depth are treated alike."""

from typing import Any

import numpy as np

from features.batch import intensity_range
from features.levels import quantize, quantize_within
from scratchnet.kernels import (
    Array,
    device_of,
    empty,
    jit,
    kernel,
    lane_max,
    lanes,
    prange,
    to_device,
    to_host,
)

# What 255 becomes when an 8-bit picture is stored in floats or in more bits.
WHITES = np.array([1.0, 255, 1023, 4080, 4095, 32767, 65280, 65535])


def grey_levels(images: Array, bins: int = 256, value_range: Any = None) -> Array:
    """Each pixel's bin, of `bins` equal ones over `value_range`. By default that is:

    - from black to white, for uint8 and for a widened copy of it, such as 257 I or I / 255;
    - each image's own range, for any other. MRI has no unit, and a 12-bit scan fills little of 16 bits.
    """
    if value_range is not None or images.dtype == np.uint8:
        return quantize(images, None, bins, value_range)
    device, bounds = device_of(images), intensity_range(images)
    in_steps = empty((len(images), len(WHITES)), np.bool_, device)
    _test_steps(images, to_device(WHITES, device), in_steps)
    fits = to_host(in_steps)
    whites = WHITES[fits.argmax(axis=1)]
    bounds = np.where(fits.max(axis=1, keepdims=True), whites[:, None] * (0, 1), bounds)
    return quantize_within(images, bounds, bins)


@kernel(serial_below=1 << 30)  # a true 12-bit scan is told apart within a row or two
def _test_steps(images: Array, whites: Array, in_steps: Array) -> None:
    for n in prange(len(images)):
        for k in range(len(whites)):
            in_steps[n, k] = _is_in_steps(images[n], whites[k])


@jit
def _is_in_steps(image: Array, white: float) -> bool:
    """Whether every pixel is 0 to 255 steps of white / 255, but for the rounding of such a copy."""
    gain, slack = 255 / white, 255 / white if white > 255 else 1e-3
    for r in range(len(image)):
        row, misfits = image[(r + len(image) // 2) % len(image)], 0  # the middle rows are rarely blank
        for c in lanes(len(row)):
            level = row[c] * gain
            misfits += abs(level - np.int32(min(abs(level), 255.0) + 0.5)) >= slack
        if lane_max(misfits):
            return False
    return True


def output_depth(dtype: np.dtype) -> Any:
    """The dtype in which a kernel gives its grey values."""
    return np.uint8 if dtype.itemsize == 1 else np.uint16


def spanning(grey: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """uint8 or uint16 grey values, stretched over all the integers of `dtype`, or over 0 to 1 for floats."""
    if dtype == grey.dtype:
        return grey
    white = np.iinfo(grey.dtype).max
    if dtype.kind == "b":
        return grey > white // 2
    if dtype.kind == "f":
        return np.divide(grey, white, dtype=np.result_type(dtype, np.float32)).astype(dtype, copy=False)
    unsigned = np.dtype(f"u{dtype.itemsize}")
    stretched = grey * unsigned.type(np.iinfo(unsigned).max // white)
    return (stretched.view(f"{dtype.kind}{dtype.itemsize}") ^ np.iinfo(dtype).min).astype(dtype, copy=False)
