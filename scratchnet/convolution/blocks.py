"""Winograd's method on the CPU: the stages of stages.py, reordered so that their results stay in cache.

V and M are 2.25 times the size of the images, and U four times that of the weights. Written out whole they
would cost more time than the method saves. So a thread takes a *block* of a few dozen tiles through all the
stages, one *panel* of output channels at a time. If the thread's part of U is small it is *resident*:
transformed once and kept. If not, it is transformed again for each block, a *chunk* of input channels at a time.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from scratchnet.convolution.geometry import Geometry
from scratchnet.convolution.transforms import corners, in_image, in_planes, transforms
from scratchnet.kernels import Array, empty, jit, kernel, prange, zeros
from scratchnet.kernels.compile import Kernel, specialised
from scratchnet.kernels.instructions import LANES
from scratchnet.kernels.reduce import total
from scratchnet.kernels.tile import PANEL, ROWS, tile_product

WIDTH = LANES
LINE = 16  # floats in a cache line. Rows and planes are one line longer, or they would share a few cache sets
TUNE = dict(res=1 << 20, blk=1 << 16, lo=32, hi=64, big=128, chunk=64, wlo=64)


class Plan(NamedTuple):
    block: int  # tiles
    chunk: int  # input channels
    resident: bool
    V_row: int
    V_plane: int
    M_plane: int
    U_plane: int


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


@functools.lru_cache(256)
def _plan(
    tiles: int, C: int, O: int, planes: int, threads: int, backward: bool
) -> tuple[Plan, np.ndarray, int]:
    """The sizes, each thread's (first tile, end, first output channel, end), and the floats of U that it needs."""
    width = PANEL if O % PANEL == 0 else LANES
    panels, cuts = O // width, np.arange(threads + 1)
    # Threads that share out the tiles each transform all the weights, and the other way round.
    by_tiles = tiles >= O or panels % threads and panels < 4 * threads
    tile_cuts, panel_cuts = tiles * cuts // threads, panels * cuts // threads * width
    shares = np.array(
        [
            (*tile_cuts[t : t + 2], 0, O) if by_tiles else (0, tiles, *panel_cuts[t : t + 2])
            for t in range(threads)
        ]
    )
    own_tiles, own_panels = (-(-tiles // threads), panels) if by_tiles else (tiles, -(-panels // threads))
    resident = planes * C * own_panels * width <= TUNE["res"] and own_tiles > TUNE["hi"]
    most = (
        min(max(TUNE["blk"] // (planes * C), TUNE["wlo" if backward else "lo"]), TUNE["hi"])
        if resident
        else TUNE["big"]
    )
    block = _round_up(-(-own_tiles // -(-own_tiles // most)), ROWS)
    chunk = C if resident else min(C, _round_up(TUNE["chunk"], ROWS))
    U_plane = _round_up(chunk, ROWS) * width + LINE
    plan = Plan(block, chunk, resident, C + LINE, block * (C + LINE) + LINE, block * width + LINE, U_plane)
    return plan, shares, planes * U_plane * (own_panels if resident else 1)


def _run(loop: Any, x: Array, y: Array, w: Array, bias: Array, geometry: Geometry) -> None:
    r, dilation, C, O = geometry.kernel[0], geometry.dilation[0], x.shape[3], y.shape[3]
    T, width = transforms(r, WIDTH), PANEL if O % PANEL == 0 else LANES
    tiles = corners(len(x), geometry.output, T.m, dilation, "cpu")
    plan, shares, U_size = _plan(len(tiles), C, O, T.n**2, numba.get_num_threads(), bias is None)
    V, M, U = (
        empty((len(shares), size), np.float32)
        for size in (T.n**2 * plan.V_plane, T.n**2 * plan.M_plane, U_size)
    )
    steps = np.outer([1, plan.V_row, width], np.arange(max(plan.block, plan.chunk) + ROWS))
    where = x.shape, y.shape, geometry.padding, dilation
    loop(r, width)(x.ravel(), y.ravel(), w, bias, tiles, shares, V, M, U, steps, np.array(plan), *where)


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    y = empty((len(x), *geometry.output, w.shape[3]), np.float32)
    _run(_forward, x, y, w.reshape(1, -1), bias, geometry)
    return y


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    r, C, O = geometry.kernel[0], x.shape[3], dy.shape[3]
    T = transforms(r, WIDTH)
    tiles = corners(len(x), geometry.output, T.m, geometry.dilation[0], "cpu")
    _, shares, _ = _plan(len(tiles), C, O, T.n**2, numba.get_num_threads(), True)
    copies = (
        len(shares) if shares[-1, 0] or shares[0, 1] < len(tiles) else 1
    )  # threads that share out the tiles each sum their own
    dw = zeros((copies, r * r * C * O), np.float32)
    _run(_backward, x, dy, dw, None, geometry)
    return total(dw, (0,)).reshape(r, r, C, O)


def _on_threads(share: Any) -> Kernel:
    @kernel
    @specialised(share)
    def run_shares(
        x: Array, y: Array, w: Array, bias: Array, tiles: Array, shares: Array, V: Array, M: Array, U: Array,
        steps: Array, plan: Array, x_shape: Any, y_shape: Any, padding: Any, dilation: int,
    ) -> None:  # fmt: skip
        for t in prange(len(shares)):
            own = w[np.int64(t) % len(w)]
            share(
                x,
                y,
                own,
                bias,
                tiles,
                shares[t],
                V[t],
                M[t],
                U[t],
                steps,
                plan,
                x_shape,
                y_shape,
                padding,
                dilation,
            )

    return run_shares


@functools.cache
def _forward(r: int, width: int) -> Kernel:
    _, n, transform_inputs, transform_weights, transform_outputs, _, _ = transforms(r, WIDTH)
    multiply_tile = tile_product(width)

    @jit(_nrt=False)
    @specialised(r, width)
    def forward_share(
        x: Array, y: Array, w: Array, bias: Array, tiles: Array, share: Array, V: Array, M: Array, U: Array,
        steps: Array, plan: Array, x_shape: Any, y_shape: Any, padding: Any, dilation: int,
    ) -> None:  # fmt: skip
        (start, end, o_start, o_end), C, O = share, x_shape[3], y_shape[3]
        block, chunk, resident, V_row, V_plane, M_plane, U_plane = plan
        ones, V_rows, M_rows = steps[0], steps[1], steps[2]
        for first in range(start, end, block):
            count = min(block, end - first)
            for t in range(count):
                d, v = (
                    in_image(x_shape, tiles, first + t, padding, dilation, 0),
                    in_planes(t * V_row, n, V_plane),
                )
                transform_inputs(x, d, V, v, None, v, C)
            for o in range(o_start, o_end, width):
                panel = (o - o_start) // width * n * n * U_plane if resident else 0
                for c in range(0, C, chunk):
                    depth = ones[: min(chunk, C - c)]
                    if first == start or not resident:
                        for k in depth:
                            g, u = (
                                in_planes((c + k) * O + o, r, C * O),
                                in_planes(panel + k * width, n, U_plane),
                            )
                            transform_weights(w, g, U, u, None, u, width)
                    for p in range(n * n):
                        for t in range(0, count, ROWS):  # M[p] += V[p] U[p]
                            multiply_tile(
                                V,
                                p * V_plane + c,
                                V_rows,
                                t,
                                depth,
                                U,
                                panel + p * U_plane,
                                M,
                                p * M_plane,
                                M_rows,
                                t,
                                c > 0,
                            )
                for t in range(count):
                    target = in_image(y_shape, tiles, first + t, (0, 0), dilation, o)
                    transform_outputs(
                        M, in_planes(t * width, n, M_plane), y, target, bias, in_planes(o, 0, 0), width
                    )

    return _on_threads(forward_share)


@functools.cache
def _backward(r: int, width: int) -> Kernel:
    _, n, transform_inputs, _, _, transform_gradients, transform_back = transforms(r, WIDTH)
    multiply_tile = tile_product(width)

    @jit(_nrt=False)
    @specialised(r, width)
    def backward_share(
        x: Array, dy: Array, dw: Array, _: None, tiles: Array, share: Array, V: Array, dM: Array, dU: Array,
        steps: Array, plan: Array, x_shape: Any, y_shape: Any, padding: Any, dilation: int,
    ) -> None:  # fmt: skip
        (start, end, o_start, o_end), C, O = share, x_shape[3], y_shape[3]
        block, chunk, resident, V_row, V_plane, M_plane, U_plane = plan
        ones, V_rows, U_rows = steps[0], steps[1], steps[2]
        for first in range(start, end, block):
            count = min(block, end - first)
            for t in range(count):
                d, v = (
                    in_image(x_shape, tiles, first + t, padding, dilation, 0),
                    in_planes(t * V_row, n, V_plane),
                )
                transform_inputs(x, d, V, v, None, v, C)
            for o in range(o_start, o_end, width):
                panel = (o - o_start) // width * n * n * U_plane if resident else 0
                for t in range(count):
                    source, m = (
                        in_image(y_shape, tiles, first + t, (0, 0), dilation, o),
                        in_planes(t * width, n, M_plane),
                    )
                    transform_gradients(dy, source, dM, m, None, m, width)
                for c in range(0, C, chunk):
                    channels, add = min(chunk, C - c), resident > 0 and first > start
                    for p in range(n * n):
                        for k in range(0, channels, ROWS):  # dU[p] += V[p]ᵀ dM[p]
                            multiply_tile(
                                V,
                                p * V_plane + c,
                                ones,
                                k,
                                V_rows[:count],
                                dM,
                                p * M_plane,
                                dU,
                                panel + p * U_plane,
                                U_rows,
                                k,
                                add,
                            )
                    if first + count == end or not resident:
                        for k in range(channels):
                            u, g = (
                                in_planes(panel + k * width, n, U_plane),
                                in_planes((c + k) * O + o, r, C * O),
                            )
                            transform_back(dU, u, dw, g, dw, g, width)

    return _on_threads(backward_share)
