"""A 1×1 kernel mixes each pixel's channels and nothing else, so it is a plain matrix product."""

from scratchnet.kernels import Array
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.matrix import contract


def suits(batch: int, inputs: int, outputs: int, geometry: Geometry) -> bool:
    unmoved = geometry.padding == (0, 0) and geometry.image == geometry.output
    return geometry.kernel == geometry.stride == (1, 1) and unmoved


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    return contract(x, w[0, 0], bias=bias)


def input_gradient(dy: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    return contract(dy, w[0, 0].T, bias=bias)


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    return contract(x.transpose(3, 0, 1, 2), dy, depth=3)[None, None]
