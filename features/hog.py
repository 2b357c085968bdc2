"""Histograms of oriented gradients (HOG), after Dalal and Triggs (2005).

Each pixel votes for its gradient's direction, with the gradient's magnitude. Votes are summed in cells. Cells
are grouped into overlapping blocks, and each block is normalised. For the cell (i, j) of a block:

    h[i, j, bin] = Σ_y Σ_x  wy[i, y]  wx[j, x]  magnitude[y, x]  share[y, x, bin]

The weights wy and wx say how much a row or a column of the block belongs to the cell. So the sum goes in two
steps: down each column of pixels, and then across the columns.
"""

import functools
from typing import Any

import numpy as np

from features.batch import for_each_image, require_contrast
from features.gradient import vote_table
from features.hog_sums import sum_across, sum_down
from features.levels import black_and_white
from features.padding import pad
from scratchnet.arguments import one_of, whole_number
from scratchnet.kernels import Array, device_of, empty, to_device, to_host

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys", None)


def hog_descriptor(
    image: Array,
    cell: int | tuple[int, int] = 8,
    block: int | tuple[int, int] | None = None,
    bins: int = 9,
    *,
    stride: int | tuple[int, int] | None = None,
    signed: bool = False,
    norm: str | None = "L2-Hys",
    interpolate: bool | None = None,
    convention: str = "matlab",
    device: str | None = None,
) -> np.ndarray:
    """The normalised histograms of all blocks, as one flat vector.

    `cell` is in pixels; `block`, and the `stride` from one block to the next, are in cells. Each is a number
    or (rows, columns). Pixels beyond the last whole block are left out. The bins cover 180°, or 360° if
    `signed`. With `interpolate`, a vote is shared between the two nearest bins and the four nearest cells,
    and weighted by a Gaussian over the block. Without, it goes whole to its own bin and cell.

                      "matlab"                                  "skimage"
        block         2                                         3
        stride        half a block, at least 1                  1
        interpolate   yes                                       no
        angles        anticlockwise                             clockwise
        border        one-sided difference                      no gradient across it
        order         bin, then cells and blocks down columns   bin, then cells and blocks along rows
        epsilon       2⁻²³ of one of 255 grey levels            1e-5, in the pixels' own unit

    `norm` is "L1", "L1-sqrt", "L2", "L2-Hys" (L2, cap at 0.2, L2 again) or None.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    cell = _pair("cell", cell)
    block = _pair("block", (2 if matlab else 3) if block is None else block)
    usual_stride = (max(block[0] // 2, 1), max(block[1] // 2, 1)) if matlab else 1
    stride = _pair("stride", usual_stride if stride is None else stride)
    bins, norm = whole_number("bins", bins, 1, 360), one_of("norm", norm, NORMS)
    interpolate = matlab if interpolate is None else bool(interpolate)
    size, step = (cell[0] * block[0], cell[1] * block[1]), (cell[0] * stride[0], cell[1] * stride[1])

    def compute(images: Array, _: None) -> np.ndarray:
        (count, height, width), device = images.shape, device_of(images)
        if height < max(size[0], 2) or width < max(size[1], 2):
            raise ValueError(
                f"an image of {height}×{width} pixels is smaller than 2×2, or than one block of"
                f" {size[0]}×{size[1]}: choose a smaller cell or block"
            )
        tops, lefts = np.arange(0, height - size[0] + 1, step[0]), np.arange(0, width - size[1] + 1, step[1])
        wy, wx = (_cell_weights(cell[k], block[k], size[0] / 2, interpolate) for k in (0, 1))
        # Repeating the edge makes a central difference one-sided. Reflecting it makes it zero.
        padded = pad(images, 1, "edge" if matlab else "reflect")
        columns = empty((count, len(tops), block[0], bins, width), np.float64, device)
        rule = bins, bool(signed), interpolate, matlab
        table = vote_table(rule) if images.dtype == np.uint8 and device == "cpu" else None
        sum_down(to_device(tops, device), padded, to_device(wy, device), rule, table, columns)
        blocks = empty((count, len(tops) * len(lefts), block[0] * block[1] * bins), np.float64, device)
        sum_across(to_device(lefts, device), columns, to_device(wx, device), matlab, blocks)
        return _normalise(to_host(blocks), norm, matlab, _grey_level(images)).reshape(count, -1)

    def scratch(height: int, width: int) -> int:
        rows_of_blocks = max(height - size[0], 0) // step[0] + 1
        return height * width + 8 * rows_of_blocks * block[0] * bins * (width + width // step[1] * block[1])

    return for_each_image(compute, image, None, device, scratch)


def _pair(name: str, value: Any) -> tuple[int, int]:
    rows, columns = value if np.shape(value) == (2,) else (value, value)
    return whole_number(name, rows, 1), whole_number(name, columns, 1)


@functools.lru_cache
def _cell_weights(cell: int, cells: int, sigma: float, interpolate: bool) -> np.ndarray:
    """Along one side of a block, the weight of each pixel in each cell: (cells, cells * cell)."""
    pixel = np.arange(cells * cell) + 0.5
    distance = np.abs(pixel / cell - (np.arange(cells)[:, None] + 0.5))  # to the cell's centre, in cells
    if not interpolate:
        return (distance < 0.5) / cell  # a cell holds the mean of its votes
    gaussian = np.exp(-((pixel - cells * cell / 2) ** 2) / (2 * sigma**2))
    return np.maximum(1 - distance, 0) * gaussian / gaussian.sum()


def _grey_level(images: Array) -> Any:
    """The step from one of 255 grey levels to the next, in each image's own unit: (N, 1, 1), or 1 for all."""
    if images.dtype == np.uint8:
        return 1
    black, white = black_and_white(images, None, None).T
    require_contrast(white - black)
    return np.where(white > black, (white - black) / 255, 1)[:, None, None]


def _normalise(h: np.ndarray, norm: str | None, matlab: bool, unit: Any = 1) -> np.ndarray:
    """Normalise each block, along the last axis, in place. Epsilon keeps a blank block at zero."""
    epsilon = 2.0**-23 * unit if matlab else 1e-5
    if norm in ("L1", "L1-sqrt"):
        h /= h.sum(axis=-1, keepdims=True) + epsilon
    elif norm is not None:
        squares = np.einsum("...k,...k", h, h)[..., None]
        h *= 1 / (np.sqrt(squares) + epsilon if matlab else np.sqrt(squares + epsilon**2))
    if norm == "L2-Hys":
        return _normalise(np.minimum(h, 0.2, out=h), "L2", matlab)
    return np.sqrt(h, out=h) if norm == "L1-sqrt" else h
