"""Convolution by Winograd's method. transforms.py derives it for one tile of one channel.

The transforms are linear, so the sum over input channels can be taken between them. Each of the n² positions
p in a transformed tile then has one matrix product of its own, over all tiles at once:

    V[p] = Bᵀ d B   (tiles, C)        U[p] = G g Gᵀ   (C, O)        M[p] = V[p] U[p]        y = Aᵀ M A

and the chain rule, step by step, gives the weights' gradient:

    dM[p] = A dy Aᵀ                   dU[p] = V[p]ᵀ dM[p]           dg = Gᵀ dU G

A transform costs a few additions for each channel, and the products one multiplication for each *pair* of
channels, so the products dominate. CUDA runs the stages as they stand in stages.py; the CPU runs them a
cacheful at a time, in blocks.py.
"""

from types import ModuleType

from scratchnet.convolution import blocks, stages
from scratchnet.convolution.geometry import Geometry
from scratchnet.convolution.transforms import POINTS
from scratchnet.kernels import Array, device_of, zeros
from scratchnet.kernels.layout import contiguous, padded


def suits(pixels: int, inputs: int, outputs: int, geometry: Geometry) -> bool:
    """With few channels or few pixels, the transforms cost more than they save."""
    (r, columns), (d, across) = geometry.kernel, geometry.dilation
    square = r == columns and d == across and geometry.stride == (1, 1)
    return square and r in POINTS and min(inputs, outputs) >= 8 and pixels >= 32


def _runner(x: Array) -> ModuleType:
    return stages if device_of(x) == "cuda" else blocks


def _whole_vectors(x: Array, axes: int = 1) -> Array:
    """x, dense, with channels of zeros added on its last `axes` axes until they fill whole vectors."""
    extra = [
        (0, -size % _runner(x).WIDTH if axis >= x.ndim - axes else 0) for axis, size in enumerate(x.shape)
    ]
    return contiguous(padded(x, tuple(extra)))


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    O = w.shape[3]
    bias = zeros((O,), x.dtype, device_of(x)) if bias is None else bias
    y = _runner(x).forward(_whole_vectors(x), _whole_vectors(w, 2), _whole_vectors(bias), geometry)
    return contiguous(y[..., :O])


def input_gradient(dy: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    """A convolution of dy with the kernel turned round, and with its input and output channels swapped."""
    reach = (geometry.kernel[0] - 1) * geometry.dilation[0]
    padding = reach - geometry.padding[0], reach - geometry.padding[1]
    backward = geometry._replace(image=geometry.output, output=geometry.image, padding=padding)
    return forward(dy, w[::-1, ::-1].swapaxes(2, 3), bias, backward)


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    dw = _runner(x).weight_gradient(_whole_vectors(x), _whole_vectors(dy), geometry)
    return dw[:, :, : x.shape[3], : dy.shape[3]]
