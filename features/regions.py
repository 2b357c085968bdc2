"""Finding the head, and growing a region from a seed."""

from typing import Any

import numpy as np
from scipy import ndimage

from features.batch import checked_image, one_at_a_time
from features.levels import default_range, quantize
from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.kernels import Array

Box = tuple[slice, slice]
SQUARE = np.ones((3, 3), bool)


def head_box(image: Array, threshold: int = 45, *, value_range: tuple[float, float] | None = None) -> Any:
    """The (rows, columns) between the head's extreme points, as slices; None if there is no head.

    This is the usual crop of Kaggle's brain scans: blur with a 5×5 Gaussian, keep what is above `threshold`
    of 255 grey levels, erode twice, dilate twice, and take the largest outline. As there, the box leaves out
    the outline's bottom row and right column. A batch gives a list.

    The grey levels cover `value_range`: by default 0 to 255 for uint8, else each image's own range.
    """
    whole_number("threshold", threshold, 0, 254)
    image = checked_image(image)
    value_range = default_range(image, value_range)
    return one_at_a_time(
        lambda image, _: _box(quantize(image[None], None, 256, value_range)[0], threshold), image
    )


def crop_to_head(image: Array, threshold: int = 45, *, value_range: tuple[float, float] | None = None) -> Any:
    """A copy of the image within `head_box`, or of all of it if there is no head. A batch gives a list."""
    boxes, pixels = head_box(image, threshold, value_range=value_range), np.asarray(image)
    if isinstance(boxes, list):
        return [one[box or ...].copy() for one, box in zip(pixels, boxes, strict=True)]
    return pixels[boxes or ...].copy()


def _box(grey: np.ndarray, threshold: int) -> Box | None:
    blurred = np.pad(grey, 2, "reflect").astype(np.uint16)
    for _ in range(4):  # (1, 1) four times is (1, 4, 6, 4, 1), and the sum over both axes is 256
        blurred = blurred[1:] + blurred[:-1]
        blurred = blurred[:, 1:] + blurred[:, :-1]
    bright = blurred >= 256 * threshold + 128
    opened = ~_eroded_twice(~_eroded_twice(bright))  # to erode the background is to dilate
    head = largest_part(fill_holes(opened))
    if not head.any():
        return None
    (top, bottom), (left, right) = (np.flatnonzero(head.any(axis))[[0, -1]] for axis in (1, 0))
    if top == bottom or left == right:
        return None
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def _eroded_twice(mask: np.ndarray) -> np.ndarray:
    """By a 3×3 square. The image's border takes nothing away."""
    mask = np.pad(mask, 2, constant_values=True)
    for _ in range(4):
        mask = mask[1:] & mask[:-1]
        mask = mask[:, 1:] & mask[:, :-1]
    return mask


def largest_part(mask: np.ndarray) -> np.ndarray:
    """The largest set of pixels that touch, at corners too."""
    parts, count = ndimage.label(mask, SQUARE)
    return parts == np.bincount(parts[mask]).argmax() if count > 1 else mask


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """`mask`, and all that it encloses. One labelling is quicker than SciPy's repeated dilation."""
    gaps, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return gaps[1:-1, 1:-1] != gaps[0, 0]


def grow_region(
    image: Array, seed: tuple[int, int], tolerance: float, mask: Array | None = None, *, neighbors: int = 8
) -> np.ndarray:
    """The pixels that can be reached from the `seed` (row, column) by stepping only on pixels I with

        |I - I[seed]| ≤ tolerance

    A step goes to one of 4 or 8 `neighbors`, and never leaves the `mask`.
    """
    tolerance = 0 if tolerance == 0 else positive_number("tolerance", tolerance)
    structure = SQUARE if one_of("neighbors", str(neighbors), ("4", "8")) == "8" else None
    if np.shape(seed) != (2,):
        raise ValueError(f"seed must be (row, column), not {seed!r}")

    def grow(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        at = tuple(
            whole_number(f"the seed's {axis}", k, 0, side - 1)
            for axis, k, side in zip(("row", "column"), seed, image.shape, strict=True)
        )
        if mask is not None and not mask[at]:
            raise ValueError(f"the seed {at} lies outside the mask")
        value = np.float64(image[at])
        alike = (image >= value - tolerance) & (image <= value + tolerance)
        parts, _ = ndimage.label(alike if mask is None else alike & mask, structure)
        return parts == parts[at]

    return np.asarray(one_at_a_time(grow, image, mask))
