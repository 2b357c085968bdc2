"""Contrast-limited adaptive histogram equalisation (CLAHE), in OpenCV's units.

1. Cut the image into tiles, and count the histogram h of each tile's n pixels.
2. Clip it at clip_limit · n / bins, and spread what was cut off evenly over the bins.
3. The tile's curve is T(l) = white · Σ_{k≤l} h[k] / n. Step 2 limits its slope, the gain in contrast.
4. Each pixel takes the bilinear blend of the curves of the four nearest tile centres.

The loops are in clahe_tiles.py.
"""

import functools
from typing import Any

import numpy as np

from features.batch import checked_image, for_each_image, room
from features.clahe_tiles import blend_kernel, make_curves
from features.equalize import keep_blank_slices, output_depth, require_masked_pixels, spanning
from features.levels import default_range, quantize
from scratchnet.arguments import positive_number, whole_number
from scratchnet.kernels import Array, device_of, to_device, to_host
from scratchnet.kernels.threads import worker_count

MOST_COUNTERS = 1 << 24  # tiles times bins


def equalize_clahe(
    image: Array,
    clip_limit: float | None = 2.0,
    tiles: int | tuple[int, int] = (8, 8),
    mask: Array | None = None,
    *,
    bins: int = 256,
    value_range: tuple[float, float] | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Even out the contrast of each part of the image. The result has its dtype: floats span 0 to 1, and
    integers their whole range. A constant image is returned as it is.

    `clip_limit` is a multiple of the mean count of a bin, and None clips nothing. `tiles` is how many there
    are (down, across). With a `mask`, only its pixels are counted and equalised; the others keep their
    brightness. The `bins` cover `value_range`: by default 0 to 255 for uint8, else each image's own range.
    """
    bins = whole_number("bins", bins, 2, 1 << 16)
    clip = bins if clip_limit is None else min(positive_number("clip_limit", clip_limit), bins)
    down, across = _checked_tiles(tiles, bins)
    image = checked_image(image)
    value_range = default_range(image, value_range)

    def compute(images: Array, masks: Array | None) -> np.ndarray:
        (count, height, width), device, depth = images.shape, device_of(images), output_depth(images.dtype)
        require_masked_pixels(masks)
        level = quantize(images, None, bins, value_range)
        rows, columns, first_bin = _counting_order(height, width, down, across, bins, device)
        histograms = room((count, down, across * bins), np.int32, device)
        curves = room((count, down, across, bins), depth, device)
        white = 256**curves.itemsize - 1
        make_curves(level, masks, rows, columns, first_bin, float(clip), white, histograms, curves)

        y = _between_centres(height, rows.shape[1], 1, device)
        x = _between_centres(width, len(columns) // across, bins, device)
        workers = worker_count(count * (down + 1), device)
        scratch = room((workers, width + (across + 1) * bins), f"u{4 * curves.itemsize}", device)
        grey = room(images.shape, depth, device)
        blend_kernel(depth)(level, masks, curves, *y, *x, scratch, grey)
        return keep_blank_slices(spanning(to_host(grey), image.dtype), images)

    return for_each_image(compute, image, mask, device, lambda h, w: 6 * h * w + 16 * down * across * bins)


@functools.lru_cache(maxsize=64)
def _counting_order(height: int, width: int, down: int, across: int, bins: int, device: str) -> list[Array]:
    """The rows of each row of tiles, the columns to count, and where each one's histogram starts.

    Unless the tiles fit both ways, both sides grow by reflection to the next multiple, as in OpenCV. The
    columns visit the tiles in turn, so that a count need not wait for the one before it in the same bin.
    """
    ragged = bool(height % down or width % across)

    def by_tile(side: int, tiles: int) -> np.ndarray:
        extra = tiles - side % tiles if ragged else 0
        return np.pad(np.arange(side, dtype=np.uint32), (0, extra), "reflect").reshape(tiles, -1)

    rows, columns = by_tile(height, down), by_tile(width, across)
    first_bin = np.arange(columns.size, dtype=np.uint32) % across * bins
    return [to_device(table, device) for table in (rows, columns.T.ravel(), first_bin)]


@functools.lru_cache(maxsize=64)
def _between_centres(pixels: int, tile: int, stride: int, device: str) -> list[Array]:
    """Cell k lies between the centres of tiles k - 1 and k. Gives each pixel's k · stride, and k's weight."""
    position = np.arange(pixels, dtype=np.float32) * (1 / np.float32(tile)) - np.float32(0.5)
    cells = (np.floor(position) + 1).astype(np.uint32) * stride
    return [to_device(table, device) for table in (cells, position - np.floor(position))]


def _checked_tiles(tiles: Any, bins: int) -> tuple[int, int]:
    pair = tiles if isinstance(tiles, (tuple, list, np.ndarray)) else (tiles, tiles)
    if len(pair) != 2:
        raise ValueError(f"tiles must be a number or a pair (down, across), not {tiles!r}")
    down, across = whole_number("tiles", pair[0], 1), whole_number("tiles", pair[1], 1)
    if down * across * bins > MOST_COUNTERS:
        raise ValueError(f"{down}×{across} tiles of {bins} bins need more than {MOST_COUNTERS:,} counters")
    return down, across
