"""A frame around each image, on either device, so that a pixel at the edge has neighbours too."""

from features.batch import LARGE, unravel
from scratchnet.kernels import Array, device_of, empty, jit, kernel, lanes, prange


def pad(images: Array, width: int, border: str) -> Array:
    """The images in a frame that is "constant" (zero), "edge" or "reflect", as in `numpy.pad`."""
    count, height, columns = images.shape
    padded = empty((count, height + 2 * width, columns + 2 * width), images.dtype, device_of(images))
    _pad(images, width, border == "constant", border == "reflect", padded)
    return padded


@kernel(serial_below=LARGE)
def _pad(images: Array, width: int, zero: bool, reflect: bool, padded: Array) -> None:
    for task in prange(len(padded) * padded.shape[1]):
        n, r, _ = unravel(task, padded.shape[1], 1)
        _pad_row(images[n], r - width, width, zero, reflect, padded[n, r])


@jit
def _pad_row(image: Array, r: int, width: int, zero: bool, reflect: bool, row: Array) -> None:
    nearest = min(max(r, 0), len(image) - 1)
    source, middle = image[2 * nearest - r if reflect else nearest], row[width:]
    for c in lanes(len(source)):
        middle[c] = source[c] * (r == nearest or not zero)
    for k in lanes(width):
        inward = k + 1 if reflect else 0
        row[width - 1 - k] = source[inward] * (not zero)
        middle[len(source) + k] = source[len(source) - 1 - inward] * (not zero)
