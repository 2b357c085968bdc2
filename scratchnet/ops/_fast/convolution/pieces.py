"""A large kernel at stride 1 as a sum of small ones.

Cut the taps into four square pieces. The convolution is the sum of the pieces' convolutions, each with the
image moved by the piece's place in the kernel. A 9×9 kernel, with a row and a column of zeros, becomes four
of 5×5: by Winograd's method, 16 multiplications for each output in place of 81.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from scratchnet.kernels import Array, device_of, empty
from scratchnet.kernels.arrays.layout import copy, padded
from scratchnet.kernels.elementwise import add
from scratchnet.ops._fast.convolution import winograd
from scratchnet.ops._fast.convolution.transforms import POINTS
from scratchnet.ops.convolution import Geometry

Taps: TypeAlias = tuple[slice, slice]


def suits(batch: int, inputs: int, outputs: int, geometry: Geometry) -> bool:
    """Each piece pays for its own transforms, so it takes more channels and pixels to gain."""
    (rows, columns), (_, piece) = geometry.kernel, next(_pieces(geometry))
    large = min(inputs, outputs) >= 16 and batch * math.prod(geometry.output) >= 1024
    return large and rows == columns > max(POINTS) and winograd.suits(batch, inputs, outputs, piece)


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    return _summed(winograd.forward, x, w, bias, geometry)


def input_gradient(dy: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    return _summed(winograd.input_gradient, dy, w, bias, geometry)


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    dw = empty((*geometry.kernel, x.shape[3], dy.shape[3]), x.dtype, device_of(x))
    for taps, piece in _pieces(geometry):
        rows, columns = dw[taps].shape[:2]
        copy(winograd.weight_gradient(x, dy, piece)[:rows, :columns], out=dw[taps])
    return dw


def _summed(
    convolve: Callable[..., Array], images: Array, w: Array, bias: Array, geometry: Geometry
) -> Array:
    total = None
    for taps, piece in _pieces(geometry):
        missing = [(0, r - size) for r, size in zip(piece.kernel, w[taps].shape, strict=False)]
        weights = padded(w[taps], (*missing, (0, 0), (0, 0)))
        if total is None:
            total = convolve(images, weights, bias, piece)
        else:
            add(total, convolve(images, weights, None, piece), out=total)
    return total


def _pieces(geometry: Geometry) -> Iterator[tuple[Taps, Geometry]]:
    r, (top, left), (down, across) = -(-geometry.kernel[0] // 2), geometry.padding, geometry.dilation
    for a, b in itertools.product((0, r), repeat=2):
        piece = geometry._replace(kernel=(r, r), padding=(top - a * down, left - b * across))
        yield (slice(a, a + r), slice(b, b + r)), piece
