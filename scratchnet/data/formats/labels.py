"""From a mask file's pixels to its labels, also after a colour map, lossy compression or interpolation."""

from functools import reduce

import numpy as np
import scipy

from scratchnet.data.errors import InputError

SMALL_LABELS = 15  # whole numbers up to here are labels as they stand, and no faded greys
LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in JPEG's own grey channel


def labels_of_pixels(pixels: np.ndarray, is_lossy: bool) -> np.ndarray:
    """(H, W) labels from (H, W) greys or (H, W, 3) colours. A colour's label is its brightest channel."""
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    background = _background(pixels, is_lossy)
    if background is not None:
        pixels = np.abs(pixels.astype(float) - background)
    if not is_lossy:
        return as_labels(pixels if pixels.ndim == 2 else reduce(np.maximum, np.moveaxis(pixels, 2, 0)))
    # JPEG keeps luma sharper than colour, but two colours may have the same luma.
    distance = pixels if pixels.ndim == 2 else np.sqrt(np.square(pixels, dtype=float) @ LUMA)
    if 0 < distance.max() <= SMALL_LABELS:
        raise InputError("JPEG cannot keep labels this faint; save the mask as PNG")
    return _sharpened(distance)


def _background(pixels: np.ndarray, is_lossy: bool) -> np.ndarray | None:
    """The background colour, or None for black. A colour map paints the rim in its lowest colour."""
    if not pixels[0, 0].any():
        return None
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    rim = rim.reshape(len(rim), -1)
    if rim.max(axis=1).min() <= 0:
        return None
    if pixels.min() == (top := pixels.max()) and not SMALL_LABELS < top < 255:  # all of it is marked
        return None
    colour = np.median(rim, axis=0)
    if np.mean(np.abs(rim - colour).max(axis=1) <= SMALL_LABELS * is_lossy) < 0.75:
        raise InputError(
            "no colour fills this mask's rim, so its background is unknown; save it as 0 and 255"
        )
    return colour


def as_labels(values: np.ndarray) -> np.ndarray:
    """The labels of a 2-D or 3-D mask, as the smallest unsigned integers that hold them."""
    if values.dtype.kind in "if" and values.min() < 0:
        values = np.maximum(values, 0)  # cubic interpolation undershoots
    top = values.max()
    is_whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    if is_whole and top <= SMALL_LABELS:
        return values.astype(np.uint8, copy=False)
    is_binary = np.count_nonzero(values) == np.count_nonzero(values == top)
    if not is_binary and not _has_sharp_edges(values):
        return (values > 0.5).astype(np.uint8) if 0.5 < top <= 1 else _sharpened(values)
    if not is_whole:  # such as 0.25, 0.5 and 1, which are numbered
        values = np.searchsorted(np.union1d(values, 0), values)
        top = values.max()
    return values.astype(np.min_scalar_type(int(top)), copy=False)


def _has_sharp_edges(values: np.ndarray) -> bool:
    """Whether the values that touch the background are labels: those that also fill a region somewhere."""
    values = values[_box(values)]
    low, high = scipy.ndimage.minimum_filter(values, 3), scipy.ndimage.maximum_filter(values, 3)
    edge = values[(values != 0) & (low == 0)]
    return len(edge) > 0 and np.isin(edge, values[low == high]).mean() >= 0.5


def _sharpened(values: np.ndarray) -> np.ndarray:
    """1 inside a blurred mask, whose true edge lies at half the height of the label behind it.

    The faintest label is the lowest plateau. JPEG's ripples may rise as high, but are too thin to survive a
    morphological opening.
    """
    top = values.max()
    labels = values > top / 2
    if top:
        box = _box(values)
        near = values[box].astype(np.float32)
        low, high = scipy.ndimage.minimum_filter(near, 3), scipy.ndimage.maximum_filter(near, 3)
        plateaus = np.sort(near[(low > top / 12) & (high - low <= 0.15 * low)])
        if len(plateaus) >= 5 and (faintest := plateaus[4]) < 0.6 * top:  # a few may be flat by chance
            labels[box] |= scipy.ndimage.grey_opening(near, 3) > faintest / 2
    return labels.astype(np.uint8)


def _box(values: np.ndarray) -> tuple[slice, ...]:
    """Around all that is not 0, with a margin."""
    return tuple(slice(max(places.min() - 2, 0), places.max() + 3) for places in values.nonzero())
