"""The median of a large or weighted window, by counting. Nothing is sorted.

If below(b) of a window's n samples are less than b, its median is the largest b with below(b) ≤ n // 2.
"""

import itertools
from typing import Any

import numpy as np

from features.batch import unravel
from features.histogram import exact_levels
from scratchnet.kernels import Array, empty, jit, kernel, lanes, prange, to_device, to_host
from scratchnet.kernels.simd.counters import BAND, add_and_count, private_band, swap_sample
from scratchnet.kernels.threads import launches, share, worker_count
from scratchnet.kernels.warp import wait_for_lanes

SPAN = 1024  # pixels that are worked on at once, so that their counts stay in the nearest cache
TILE_ROWS, TILE_COLUMNS = 256, 128


def _framed(images: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    return np.pad(images, [(0, 0), *((side // 2, side // 2) for side in window)], "edge")


def median_by_histograms(images: np.ndarray, size: int, device: str) -> np.ndarray:
    """For uint8, in a time that hardly depends on `size`.

    Each column keeps below(b) of its own `size` pixels, for all 256 b. A step down changes two of those
    pixels, and a step right adds one column to the window and takes one away. The median moves slowly, so the
    window keeps its sums only for a band of b around it.
    """
    count, height, width = images.shape
    rows = min(-(-height // 2), TILE_ROWS)
    workers = worker_count(count * -(-height // rows) * -(-width // TILE_COLUMNS), device)
    columns = empty((workers, (TILE_COLUMNS + size) * 256), np.uint8, device)
    bands, out = empty((workers, 256), np.uint16, device), empty(images.shape, np.uint8, device)
    for part in launches(count, 20 * height * width, workers):
        _slide(to_device(_framed(images[part], (size, size)), device), size, rows, columns, bands, out[part])
    return to_host(out)


@kernel
def _slide(framed: Array, size: int, rows: int, columns: Array, bands: Array, out: Array) -> None:
    down, across = -(-out.shape[1] // rows), -(-out.shape[2] // TILE_COLUMNS)
    for worker in prange(len(columns)):
        first, end = share(len(out) * down * across, worker, len(columns))
        for tile in range(first, end):
            n, i, j = unravel(tile, down, across)
            _slide_over_tile(
                framed[n], size, i * rows, rows, j * TILE_COLUMNS, columns[worker], bands[worker], out[n]
            )


@jit(_nrt=False)
def _slide_over_tile(
    framed: Array, size: int, top: int, rows: int, left: int, columns: Array, band: Array, out: Array
) -> None:
    """Column c has its counts at 256 (c + 1). The first 256 stay zero."""
    width = min(TILE_COLUMNS, out.shape[1] - left)
    for k in lanes(256 * (width + size)):
        columns[k] = 0
    for r in range(top, min(top + rows, len(out)) + size - 1):
        entering, leaving, full = framed[r, left:], framed[max(r - size, 0), left:], r - size >= top
        for c in range(width + size - 1):  # to take 255 away changes no count
            swap_sample(columns, 256 * (c + 1), entering[c], leaving[c] if full else np.uint8(255))
        wait_for_lanes()
        if r - top >= size - 1:
            guess = out[r - size, left] if full else 128  # the median above
            _slide_along_row(columns, size, np.int64(guess), band, out[r - size + 1, left : left + width])
        wait_for_lanes()


@jit(_nrt=False)
def _slide_along_row(columns: Array, size: int, guess: Any, memory: Array, medians: Array) -> None:
    """band[k] is below(low + k). If the median is not inside, the band moves, and is added up afresh."""
    band, half, low = private_band(memory), size * size // 2, min(max(guess - BAND // 2, 0), 256 - BAND)
    for c in range(len(medians)):
        if c == 0:
            small = _add_up(columns, c, size, low, band)
        else:
            small = add_and_count(band, columns, 256 * (c + size) + low, 256 * c + low, half)
        while small == 0 or (small == BAND and low < 256 - BAND):
            low = min(max(low + (BAND * 3 // 4 if small else -BAND * 3 // 4), 0), 256 - BAND)
            small = _add_up(columns, c, size, low, band)
        medians[c] = low + small - 1


@jit(forceinline=True, _nrt=False)
def _add_up(columns: Array, c: int, size: int, low: int, band: Array) -> Any:
    for k in lanes(BAND):
        band[k] = 0
    for k in range(c + 1, c + size):
        add_and_count(band, columns, 256 * k + low, 0, 0)
    return add_and_count(band, columns, 256 * (c + size) + low, 0, size * size // 2)


def median_by_bits(images: np.ndarray, weights: np.ndarray, device: str) -> np.ndarray:
    """For any dtype and weights. The median is found a bit at a time, from the highest: a binary search.

    The CPU takes tiles of 256×256 with their frames, whose ranks fit in 16 bits.
    """
    out, (count, height, width) = np.empty_like(images), images.shape
    framed, (extra_rows, extra_columns) = _framed(images, weights.shape), np.subtract(weights.shape, 1)
    side = 257 - max(weights.shape) if device == "cpu" and max(weights.shape) < 64 else max(height, width)
    for n, top, left in itertools.product(range(count), range(0, height, side), range(0, width, side)):
        values, ranks = _ranked(framed[n, top : top + side + extra_rows, left : left + side + extra_columns])
        medians = _median_ranks(np.ascontiguousarray(ranks), weights, (len(values) - 1).bit_length(), device)
        out[n, top : top + side, left : left + side] = values.take(medians, mode="clip")
    return out


def _median_ranks(framed: np.ndarray, weights: np.ndarray, bits: int, device: str) -> np.ndarray:
    """The tile is taken as one long row, in which each sample of a window lies at a fixed offset."""
    stride, (rows, columns) = framed.shape[1], weights.nonzero()
    height, width = len(framed) - len(weights) + 1, stride - weights.shape[1] + 1
    taps = np.zeros((-(-len(rows) // 4) * 4, 2), np.int64)  # offset and weight
    taps[: len(rows), 0], taps[: len(rows), 1] = rows * stride + columns, weights[rows, columns]
    found, length = empty((height * stride,), framed.dtype, device), (height - 1) * stride + width
    scratch = empty((worker_count(-(-length // SPAN), device), 2, SPAN), framed.dtype, device)
    row, half = to_device(framed.ravel(), device), int(weights.sum()) // 2
    for part in launches(length, len(taps) * bits / 8, len(scratch)):
        _search(row[part.start :], to_device(taps, device), half, bits, scratch, found[part])
    return to_host(found).reshape(height, stride)[:, :width]


def _ranked(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rising values, and each pixel's place among them. Only order matters, and a rank has fewer bits."""
    if exact := exact_levels(image) if image.itemsize <= 4 else None:
        return exact[0], exact[1].astype(np.uint16, copy=False)
    values, ranks = np.unique(image, return_inverse=True)
    return values, ranks.reshape(image.shape).astype(np.uint16 if len(values) <= 1 << 16 else np.uint32)


@kernel
def _search(framed: Array, taps: Array, half: int, bits: int, scratch: Array, out: Array) -> None:
    for worker in prange(len(scratch)):
        first, end = share(-(-len(out) // SPAN), worker, len(scratch))
        for start in range(first * SPAN, end * SPAN, SPAN):
            _search_span(framed[start:], taps, half, bits, scratch[worker], out[start : start + SPAN])


@jit(_nrt=False)
def _search_span(framed: Array, taps: Array, half: int, bits: int, scratch: Array, medians: Array) -> None:
    guess, below, rank = scratch[0, : len(medians)], scratch[1], medians.dtype.type
    for i in lanes(len(medians)):
        medians[i] = 0
    for bit in range(bits - 1, -1, -1):
        for i in lanes(len(medians)):
            guess[i], below[i] = medians[i] | rank(1 << bit), 0
        for t in range(0, len(taps), 4):
            _count_four(framed, taps[t:], guess, below)
        for i in lanes(len(medians)):
            medians[i] = guess[i] if below[i] <= rank(half) else medians[i]


@jit(forceinline=True, _nrt=False)
def _count_four(framed: Array, taps: Array, guess: Array, below: Array) -> None:
    """Add the weights of the samples under the guess. Four at a time saves loads and stores of the counts."""
    count, none = below.dtype.type, below.dtype.type(0)
    a, b, c, d = framed[taps[0, 0] :], framed[taps[1, 0] :], framed[taps[2, 0] :], framed[taps[3, 0] :]
    wa, wb, wc, wd = count(taps[0, 1]), count(taps[1, 1]), count(taps[2, 1]), count(taps[3, 1])
    for i in lanes(len(guess)):
        total = count(below[i] + (wa if a[i] < guess[i] else none))
        total = count(total + (wb if b[i] < guess[i] else none))
        total = count(total + (wc if c[i] < guess[i] else none))
        below[i] = total + (wd if d[i] < guess[i] else none)
