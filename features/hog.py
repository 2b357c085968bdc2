"""Histograms of oriented gradients (HOG): which way the edges run in each part of an image.

1. Each pixel votes for the direction of its gradient, with the gradient's magnitude.
2. The votes are summed in cells of pixels. To avoid aliasing, a vote is shared between the two nearest bins
   and the four nearest cells (trilinear interpolation). For the cell (i, j) of a block:

       h[i, j, b] = Σ_y Σ_x  wy[i, y]  wx[j, x]  magnitude[y, x]  share[y, x, b]

   share is the part of the pixel's vote that goes to bin b. wy and wx are the parts that go to the cells of
   row i and column j, times a Gaussian over the block. A part falls linearly with distance from the centre.

3. Each block of cells is normalised, which removes the local contrast. Blocks overlap.

Dalal and Triggs (2005), "Histograms of oriented gradients for human detection", section 6.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from features.batch import Image, for_each_image, pad, require_contrast
from features.levels import black_and_white
from scratchnet.arguments import one_of, whole_number
from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host, to_host

Pair = tuple[int, int]  # rows, columns
NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys", None)
COLUMNS_FIRST = (0, 2, 1, 4, 3, 5)  # MATLAB's order of the axes of `block_histograms`


class Voting(NamedTuple):
    bins: int
    signed: bool  # the bins cover 360°, and not 180°
    interpolate: bool
    matlab: bool  # angles turn anticlockwise; otherwise clockwise, as in scikit-image


@definition  # the textbook form; _fast/hog.py computes the same, faster
@on_host  # GPU arrays arrive as NumPy arrays
def block_histograms(padded: np.ndarray, wy: Array, wx: Array, step: Pair, voting: Voting) -> np.ndarray:
    """h of every block: (N, blocks down, blocks across, cells down, cells across, bins).

    `padded` (N, H + 2, W + 2) holds the images in a frame of one pixel. Blocks are `step` pixels apart.
    """
    bins, signed, interpolate, anticlockwise = voting
    I = padded.astype(float)
    gx = I[:, 1:-1, 2:] - I[:, 1:-1, :-2]  # the filter [-1, 0, 1] along the rows
    gy = I[:, 2:, 1:-1] - I[:, :-2, 1:-1]  # and down the columns
    magnitude, angle = np.hypot(gx, gy), np.arctan2(-gy if anticlockwise else gy, gx)
    position = bins * angle / (2 * np.pi if signed else np.pi)  # bin b spans b to b + 1, around a circle
    if interpolate:
        lower, fraction = np.divmod(position - 0.5, 1)  # between the centres of bins lower and lower + 1
    else:
        lower, fraction = np.floor(position + 1e-10), 0  # an angle on an edge belongs to the upper bin
    h = []
    for b in range(bins):
        share = (1 - fraction) * (lower % bins == b) + fraction * ((lower + 1) % bins == b)
        votes = sliding_window_view(magnitude * share, (wy.shape[1], wx.shape[1]), (1, 2))
        h.append(wy @ votes[:, :: step[0], :: step[1]] @ wx.T)  # Σ_y Σ_x wy[i, y] votes[y, x] wx[j, x]
    return np.stack(h, axis=-1)


@functools.lru_cache
def cell_weights(cell: int, cells: int, sigma: float, interpolate: bool) -> np.ndarray:
    """wy or wx: along one side of a block, the weight of each pixel in each cell, (cells, cells * cell)."""
    pixel = np.arange(cells * cell) + 0.5
    distance = np.abs(pixel / cell - (np.arange(cells)[:, None] + 0.5))  # to the cell's centre, in cells
    if not interpolate:
        return (distance < 0.5) / cell  # a cell holds the mean of its own pixels' votes
    gaussian = np.exp(-((pixel - cells * cell / 2) ** 2) / (2 * sigma**2))  # the block's edge counts less
    return np.maximum(1 - distance, 0) * gaussian / gaussian.sum()


def normalise(v: np.ndarray, norm: str | None, matlab: bool, unit: Any = 1) -> np.ndarray:
    """Normalise each block's vector v, along the last axis, in place. ε keeps a blank block at zero.

    L2 is v / √(‖v‖² + ε²) in the paper, and v / (‖v‖ + ε) in MATLAB. `unit` is the size of one grey level.
    """
    epsilon = 2.0**-23 * unit if matlab else 1e-5
    if norm in ("L1", "L1-sqrt"):
        v /= v.sum(axis=-1, keepdims=True) + epsilon  # v / (‖v‖₁ + ε)
    elif norm is not None:
        squares = np.einsum("...k,...k", v, v)[..., None]  # ‖v‖²
        v *= 1 / (np.sqrt(squares) + epsilon if matlab else np.sqrt(squares + epsilon**2))
    if norm == "L2-Hys":
        return normalise(np.minimum(v, 0.2, out=v), "L2", matlab)  # clip at 0.2, and normalise again
    return np.sqrt(v, out=v) if norm == "L1-sqrt" else v


@definition
def hog_descriptor(
    image: Image,
    cell: int | Pair = 8,
    block: int | Pair | None = None,
    bins: int = 9,
    *,
    stride: int | Pair | None = None,
    signed: bool = False,
    norm: str | None = "L2-Hys",
    interpolate: bool | None = None,
    convention: str = "matlab",
    device: str | None = None,
) -> np.ndarray:
    """The normalised histograms of gradient directions in all blocks, as one flat vector.

                      "matlab"                                  "skimage"
        block         2                                         3
        stride        half a block, at least 1                  1
        interpolate   yes                                       no
        angles        anticlockwise                             clockwise
        border        one-sided difference                      no gradient across it
        order         bin, then cells and blocks down columns   bin, then cells and blocks along rows
        epsilon       2⁻²³ of one of 255 grey levels            1e-5, in the pixels' own unit

    Parameters
    ----------
    image : array, (H, W) or (N, H, W)
        Pixels beyond the last whole block are left out.
    cell : int or (rows, columns)
        The size of a cell, in pixels.
    block, stride : int or (rows, columns), optional
        The size of a block, and the distance from one block to the next, in cells.
    bins : int
        The number of directions, up to 360.
    signed : bool
        Let the bins cover 360°, so that dark-to-bright differs from bright-to-dark. By default, 180°.
    norm : {"L2-Hys", "L2", "L1", "L1-sqrt", None}
        "L2-Hys" is L2, then clipping at 0.2, then L2 again.
    interpolate : bool, optional
        Share each vote between bins and between cells, and weight it by a Gaussian over the block. Otherwise
        it goes whole to its own bin and cell.
    convention : {"matlab", "skimage"}
        The column of the table, which also fills in the arguments that are None.
    device : {"cpu", "cuda"}, optional
        By default, where `image` is.

    Returns
    -------
    ndarray, (values,) or (N, values)
        `bins` values for each cell of each block.

    References
    ----------
    Dalal and Triggs (2005). Histograms of oriented gradients for human detection. CVPR.

    Examples
    --------
    A ramp that brightens to the right has the direction 0°. That lies halfway between the centres of the
    first bin (22.5°) and the last (157.5°, or -22.5°), so they share its votes:

    >>> from features import hog_descriptor
    >>> hog_descriptor([[0, 1, 2, 3]] * 4, cell=4, block=1, bins=4, norm="L1").round(3).tolist()
    [0.5, 0.0, 0.0, 0.5]
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    cell = _pair("cell", cell)
    block = _pair("block", (2 if matlab else 3) if block is None else block)
    usual_stride = (max(block[0] // 2, 1), max(block[1] // 2, 1)) if matlab else 1
    stride = _pair("stride", usual_stride if stride is None else stride)
    bins, norm = whole_number("bins", bins, 1, 360), one_of("norm", norm, NORMS)
    voting = Voting(bins, bool(signed), matlab if interpolate is None else bool(interpolate), matlab)
    size, step = (cell[0] * block[0], cell[1] * block[1]), (cell[0] * stride[0], cell[1] * stride[1])

    def compute(images: Array, _: None) -> np.ndarray:
        count, height, width = images.shape
        if height < max(size[0], 2) or width < max(size[1], 2):
            raise ValueError(
                f"an image of {height}×{width} pixels is smaller than 2×2, or than one block of"
                f" {size[0]}×{size[1]}: choose a smaller cell or block"
            )
        wy, wx = (cell_weights(cell[k], block[k], size[0] / 2, voting.interpolate) for k in (0, 1))
        # Repeating the edge makes a central difference one-sided. Reflecting it makes it zero.
        h = to_host(block_histograms(pad(images, 1, "edge" if matlab else "reflect"), wy, wx, step, voting))
        blocks = (h.transpose(COLUMNS_FIRST) if matlab else h).reshape(count, -1, block[0] * block[1] * bins)
        return normalise(blocks, norm, matlab, _grey_level(images)).reshape(count, -1)

    def scratch(height: int, width: int) -> int:
        """The working memory for one image, which decides how many are computed at once."""
        rows_of_blocks = max(height - size[0], 0) // step[0] + 1
        return height * width + 8 * rows_of_blocks * block[0] * bins * (width + width // step[1] * block[1])

    return for_each_image(compute, image, None, device, scratch)


def _pair(name: str, value: Any) -> Pair:
    rows, columns = (value, value) if isinstance(value, int) or np.shape(value) != (2,) else value
    return whole_number(name, rows, 1), whole_number(name, columns, 1)


def _grey_level(images: Array) -> Any:
    """The step from one of 255 grey levels to the next, in each image's own unit: (N, 1, 1), or 1 for all."""
    if images.dtype == np.uint8:
        return 1
    black, white = black_and_white(images, None, None).T
    require_contrast(white - black)
    return np.where(white > black, (white - black) / 255, 1)[:, None, None]
