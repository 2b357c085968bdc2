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

import math
from types import ModuleType

from scratchnet.kernels import Array, device_of, zeros
from scratchnet.kernels.arrays.layout import contiguous, padded
from scratchnet.ops._fast.convolution import blocks, stages
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.convolution.transforms import POINTS, tile_starts


def suits(batch: int, inputs: int, outputs: int, geometry: Geometry) -> bool:
    """The transforms do not pay with few channels or pixels, nor if the tiles lie mostly off the image."""
    (r, columns), (d, across) = geometry.kernel, geometry.dilation
    if not (r == columns and r in POINTS and d == across and geometry.stride == (1, 1)):
        return False
    pixels, n = math.prod(geometry.output), len(POINTS[r]) + 1
    tiles = math.prod(len(tile_starts(size, n - r + 1, d)) for size in geometry.output)
    return min(inputs, outputs) >= 8 and batch * pixels >= 32 and 1.25 * tiles * n * n <= pixels * r * r


def _runner(x: Array) -> ModuleType:
    return stages if device_of(x) == "cuda" else blocks


def _widened(x: Array, *sizes: int) -> Array:
    """x, dense, with channels of zeros added until its last axes have these sizes."""
    shape = (*x.shape[: -len(sizes)], *sizes)
    if shape == x.shape:
        return contiguous(x)
    return contiguous(padded(x, tuple((0, new - old) for old, new in zip(x.shape, shape, strict=True))))


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    runner = _runner(x)
    C, O = (max(channels, runner.WIDTH) for channels in w.shape[2:])  # at least one vector of each
    bias = zeros((O,), x.dtype, device_of(x)) if bias is None else _widened(bias, O)
    return contiguous(runner.forward(_widened(x, C), _widened(w, C, O), bias, geometry)[..., : w.shape[3]])


def input_gradient(dy: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    """A convolution of dy with the kernel turned round, and with its input and output channels swapped."""
    reach = (geometry.kernel[0] - 1) * geometry.dilation[0]
    padding = reach - geometry.padding[0], reach - geometry.padding[1]
    backward = geometry._replace(image=geometry.output, output=geometry.image, padding=padding)
    return forward(dy, w[::-1, ::-1].swapaxes(2, 3), bias, backward)


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    runner, inputs, outputs = _runner(x), x.shape[3], dy.shape[3]
    C, O = max(inputs, runner.WIDTH), outputs + -outputs % runner.WIDTH  # dw is summed in whole vectors
    return runner.weight_gradient(_widened(x, C), _widened(dy, O), geometry)[:, :, :inputs, :outputs]
