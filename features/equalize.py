"""Histogram equalisation of a whole image: one rising curve T maps every grey level l to a new one."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from features.batch import checked_image, for_each_image, intensity_range, require_pixels, room
from features.histogram import histogram, look_up
from features.levels import default_range, quantize
from scratchnet.arguments import one_of, whole_number
from scratchnet.kernels import Array, DeviceArray, jit, to_host


def equalize_histogram(
    image: Array,
    mask: Array | None = None,
    *,
    bins: int = 256,
    value_range: tuple[float, float] | None = None,
) -> np.ndarray:
    """Spread the grey levels so that each is about as common. With C(l) the pixels at level l or below:

        T(l) = white (C(l) - C(darkest)) / (C(brightest) - C(darkest))

    The result has the image's dtype: floats span 0 to 1, and integers their whole range. A constant image is
    returned as it is. With a `mask`, only its pixels are counted and equalised; the others keep their
    brightness. The `bins` cover `value_range`: by default 0 to 255 for uint8, else each image's own range.
    """
    return _equalize(_flattening_curve, image, mask, bins, value_range)


@jit
def _flattening_curve(counts: np.ndarray) -> np.ndarray:
    T, darkest = np.zeros(len(counts)), 0
    while counts[darkest] == 0:
        darkest += 1
    for l in range(darkest + 1, len(counts)):
        T[l] = T[l - 1] + counts[l]
    return T / T[-1]


def equalize_subhistograms(
    image: Array,
    pieces: int = 4,
    mask: Array | None = None,
    *,
    weighting: str = "cdf",
    bins: int = 256,
    value_range: tuple[float, float] | None = None,
) -> np.ndarray:
    """Cut the grey scale into pieces and equalise each within itself, so that dark stays dark.

    This is our reading of equations 2 to 6 of the fcm_hho_cnn paper. Each piece in turn is cut at

        X = Σ l w(l) / Σ w(l)

    until there are `pieces`. The paper's weight w is the "cdf"; "pdf" cuts at a piece's mean brightness.
    The paper omits the mapping. Ours, for the piece from level a to level b whose own CDF is C_k, is

        T(l) = a + (b - a) C_k(l)

    The result and the other arguments are as for `equalize_histogram`.
    """
    whole_number("pieces", pieces, 1, 256)
    by_cdf = one_of("weighting", weighting, ("cdf", "pdf")) == "cdf"

    def curve(counts: np.ndarray) -> np.ndarray:
        T = np.arange(len(counts), dtype=float)
        for a, end in pairwise(_cuts(counts.cumsum() if by_cdf else counts, pieces)):
            if (C := counts[a:end].cumsum())[-1]:
                T[a:end] = a + (end - 1 - a) * C / C[-1]
        return T / (len(counts) - 1)

    return _equalize(curve, image, mask, bins, value_range)


def _cuts(w: np.ndarray, pieces: int) -> list[int]:
    """The first level of each piece, and the end. Every piece is cut once before any is cut twice."""
    waiting = [(0, len(w))]
    done: list[tuple[int, int]] = []
    while waiting and len(waiting) + len(done) < pieces:
        a, end = waiting.pop(0)
        X = int(np.average(np.arange(a, end), weights=w[a:end])) if w[a:end].any() else end - 1
        if end > X + 1:
            waiting += [(a, X + 1), (X + 1, end)]
        else:
            done.append((a, end))
    return [*sorted(a for a, _ in waiting + done), len(w)]


def _equalize(
    curve: Callable[[np.ndarray], np.ndarray], image: Array, mask: Array | None, bins: int, value_range: Any
) -> np.ndarray:
    """`curve` maps a histogram of two or more levels to T, from 0 to 1."""
    bins = whole_number("bins", bins, 2, 1 << 16)
    image = checked_image(image)
    value_range = default_range(image, value_range)

    def compute(images: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        require_masked_pixels(masks)
        level = quantize(images, None, bins, value_range)
        grey = room(images.shape, output_depth(images.dtype), "cpu")
        white = 256**grey.itemsize - 1
        for n in range(len(images)):
            counts = histogram(level[n] if masks is None else level[n][masks[n]], bins)
            T = curve(counts) if np.count_nonzero(counts) > 1 else np.linspace(0, 1, bins)
            _apply(T, white, level[n].ravel(), grey[n].ravel())
            if masks is not None:
                grey[n][~masks[n]] = np.rint(level[n][~masks[n]] * (white / (bins - 1)))
        return keep_blank_slices(spanning(grey, image.dtype), images)

    return for_each_image(compute, image, mask, "cpu")


@jit
def _apply(T: np.ndarray, white: int, level: np.ndarray, out: np.ndarray) -> None:
    table = np.empty(len(T), out.dtype)
    for l in range(len(T)):
        table[l] = np.rint(white * T[l])
    look_up(table, level, out)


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


def require_masked_pixels(masks: Array | None) -> None:
    if masks is not None:
        require_pixels(to_host(masks).any(axis=(1, 2)), "pixel to equalise")


def keep_blank_slices(results: np.ndarray, images: Array) -> np.ndarray:
    """A constant image has no contrast to spread, and any other grey would be an invention."""
    if type(images) is DeviceArray:
        bounds = intensity_range(images)
        for n in (bounds[:, 0] == bounds[:, 1]).nonzero()[0]:
            results[n] = to_host(images[n])
    else:
        for n in range(len(images)):
            if _is_constant(images[n]):
                results[n] = images[n]
    return results


@jit
def _is_constant(image: np.ndarray) -> bool:
    """The middle row comes first, since it nearly always settles the matter."""
    for r in range(-(len(image) // 2), len(image) - len(image) // 2):
        for c in range(image.shape[1]):
            if image[r, c] != image[0, 0]:
                return False
    return True
