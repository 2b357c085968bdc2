"""Winograd's method one stage after the other, each over the whole batch. This is how CUDA runs it."""

import functools
from typing import Any

import numpy as np

from scratchnet.kernels import Array, cuda, device_of, empty, kernel, prange
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.convolution.transforms import (
    LARGEST_PATCH,
    corners,
    in_image,
    in_planes,
    transforms,
)
from scratchnet.ops._fast.matrix import contract

WIDTH = 1  # a thread transforms one channel


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    (r, _, C, O), device = w.shape, device_of(x)
    T, tiles = transforms(r, WIDTH), _tiles(x, geometry)
    V = _from_images(T.inputs, T.n, x, tiles, geometry.padding, geometry.dilation[0])
    U = empty((T.n**2, C, O), np.float32, device)
    _between_planes(T.weights, r, T.n)(w.ravel(), U.ravel(), C * O)
    M = contract(V, U, batch=1)
    y = empty((len(x), *geometry.output, O), np.float32, device)
    _to_images(T.outputs, T.n)(M.ravel(), y.ravel(), bias, y.shape, tiles, geometry.dilation[0])
    return y


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    r, C, O = geometry.kernel[0], x.shape[3], dy.shape[3]
    T, tiles = transforms(r, WIDTH), _tiles(x, geometry)
    V = _from_images(T.inputs, T.n, x, tiles, geometry.padding, geometry.dilation[0])
    dM = _from_images(T.output_gradients, T.n, dy, tiles, (0, 0), geometry.dilation[0])
    dU = contract(V.swapaxes(1, 2), dM, batch=1)
    dw = empty((r, r, C, O), np.float32, device_of(x))
    _between_planes(T.weight_gradients, T.n, r)(dU.ravel(), dw.ravel(), C * O)
    return dw


def _tiles(x: Array, geometry: Geometry) -> Array:
    m = transforms(geometry.kernel[0], WIDTH).m
    return corners(len(x), geometry.output, m, geometry.dilation[0], device_of(x))


def _from_images(transform: Any, n: int, x: Array, tiles: Array, padding: Any, dilation: int) -> Array:
    planes = empty((n * n, len(tiles), x.shape[3]), np.float32, device_of(x))
    _to_planes(transform, n)(x.ravel(), planes.ravel(), x.shape, tiles, padding, dilation)
    return planes


@functools.cache
def _to_planes(transform: Any, n: int) -> Kernel:
    @kernel
    @specialised(transform)
    def to_planes(x: Array, planes: Array, shape: Any, tiles: Array, padding: Any, dilation: int) -> None:
        half, plane = cuda.local.array(LARGEST_PATCH, np.float32), len(tiles) * shape[3]
        for at in prange(plane):
            tile, c = divmod(at, shape[3])
            source, target = in_image(shape, tiles, tile, padding, dilation, c), in_planes(at, n, plane)
            transform(x, source, planes, target, None, target, WIDTH, half)

    return to_planes


@functools.cache
def _to_images(transform: Any, n: int) -> Kernel:
    @kernel
    @specialised(transform)
    def to_images(planes: Array, y: Array, bias: Array, shape: Any, tiles: Array, dilation: int) -> None:
        half, plane = cuda.local.array(LARGEST_PATCH, np.float32), len(tiles) * shape[3]
        for at in prange(plane):
            tile, o = divmod(at, shape[3])
            source, target = in_planes(at, n, plane), in_image(shape, tiles, tile, (0, 0), dilation, o)
            transform(planes, source, y, target, bias, in_planes(o, 0, 0), WIDTH, half)

    return to_images


@functools.cache
def _between_planes(transform: Any, side_before: int, side_after: int) -> Kernel:
    @kernel
    @specialised(transform)
    def between_planes(before: Array, after: Array, plane: int) -> None:
        half = cuda.local.array(LARGEST_PATCH, np.float32)
        for at in prange(plane):
            source, target = in_planes(at, side_before, plane), in_planes(at, side_after, plane)
            transform(before, source, after, target, None, target, WIDTH, half)

    return between_planes
