"""The median of a small window by a sorting network: a fixed list of minima and maxima.

Each row of the window is sorted, and the rows are merged. Three things keep the list short:

- Windows that lie one below the other share most rows, and those are merged once for all of them.
- While m samples are still to be merged in, only the middle m + 1 of those so far can become the median.
- A step that no result depends on is left out.
"""

import functools

import numpy as np

from features.batch import room, unravel
from scratchnet.kernels import Array, device_of, kernel, lanes, prange, to_device, to_host
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.kernels.simd.comparators import Network, vector_length, window_function

LARGEST_SIZE = 9  # beyond this a network takes too long to compile
ROWS = 4  # of results from one network


class Builder:
    """Notes the steps. A value is a number: first the window's pixels, then the result of each step."""

    def __init__(self, size: int) -> None:
        self.size, self.pixels = size, size * (size + ROWS - 1)
        self.steps: dict[tuple[int, int, bool], int] = {}

    def exchange(self, a: int, b: int) -> list[int]:
        """The minimum and the maximum. Asking twice gives the same values."""
        steps = self.steps
        return [steps.setdefault((a, b, larger), self.pixels + len(steps)) for larger in (False, True)]

    def merge(self, a: list[int], b: list[int]) -> list[int]:
        """Batcher's odd-even merge of two sorted lists."""
        if not a or not b:
            return a or b
        if len(a) == len(b) == 1:
            return self.exchange(a[0], b[0])
        (first, *even), odd = self.merge(a[::2], b[::2]), self.merge(a[1::2], b[1::2])
        pairs = min(len(even), len(odd))
        middle = [value for k in range(pairs) for value in self.exchange(odd[k], even[k])]
        return [first, *middle, *odd[pairs:], *even[pairs:]]

    def merge_all(self, lists: list[list[int]]) -> list[int]:
        if len(lists) < 2:
            return lists[0] if lists else []
        half = len(lists) // 2
        return self.merge(self.merge_all(lists[:half]), self.merge_all(lists[half:]))

    def sorted_row(self, row: int) -> list[int]:
        return self.merge_all([[row * self.size + c] for c in range(self.size)])

    def medians(self, tops: range, core: list[int], merged: range) -> list[int]:
        """The medians of the windows that start at the rows `tops`. `core` is left of the `merged` rows."""
        shared = range(tops[-1], tops[0] + self.size)
        core = self.merge(core, self.merge_all([self.sorted_row(r) for r in shared if r not in merged]))
        to_come = self.size * (self.size - len(shared))
        hopeless = max(0, (len(core) - to_come - 1) // 2)
        core, half = core[hopeless : len(core) - hopeless], len(tops) // 2
        if len(tops) == 1:
            return core
        return self.medians(tops[:half], core, shared) + self.medians(tops[half:], core, shared)


def median_network(size: int) -> Network:
    builder = Builder(size)
    outputs = builder.medians(range(ROWS), [], range(0))
    needed = {*range(builder.pixels), *outputs}
    for (a, b, _), value in reversed(builder.steps.items()):
        if value in needed:
            needed |= {a, b}
    number = {value: k for k, value in enumerate(sorted(needed))}
    steps = [(number[a], number[b], larger) for (a, b, larger), v in builder.steps.items() if v in needed]
    return Network(size // 2, tuple(steps), tuple(number[value] for value in outputs))


def median_by_network(images: Array, size: int) -> np.ndarray:
    (_, height, width), device, itemsize = images.shape, device_of(images), images.dtype.itemsize
    columns = vector_length(itemsize) if device == "cpu" else 1
    if height < ROWS or width < columns + size // 2:  # too small for one vector: repeat its edges
        larger = np.pad(to_host(images), [(0, 0), (0, ROWS), (0, columns + size)], "edge")
        return median_by_network(to_device(larger, device), size)[:, :height, :width].copy()
    out = room(images.shape, images.dtype, device)
    _kernel_for(size, itemsize)(images, columns, out)
    return to_host(out)


@functools.cache
def _kernel_for(size: int, itemsize: int) -> Kernel:
    apply, radius = window_function(median_network(size), vector_length(itemsize)), size // 2

    @kernel(serial_below=(1 << 22) // (itemsize * size**3))
    @specialised(size, itemsize)
    def medians(images: Array, columns: int, out: Array) -> None:
        count, height, width = images.shape
        bands, vectors = -(-height // ROWS), -(-width // columns)
        for task in prange(count * bands):
            n, band, _ = unravel(task, bands, 1)
            for v in lanes(vectors):
                # The last band and the last vector overlap their neighbours, so that they fit.
                left = v * columns if columns == 1 else min(v * columns, width - columns - radius)
                left = width - columns if v == vectors - 1 else left
                apply(images, n, min(band * ROWS, height - ROWS), left, out)

    return medians
