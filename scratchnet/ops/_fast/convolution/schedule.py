"""How blocks.py cuts one convolution among the threads, and into pieces that fit a core's cache."""

import itertools
from typing import NamedTuple

import numpy as np

from scratchnet.kernels.arrays.memory import remembered
from scratchnet.kernels.arrays.strides import Shape
from scratchnet.kernels.simd import LANES
from scratchnet.kernels.simd.tile import PANEL, ROWS
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.convolution.transforms import corners, transforms

LINE = 16  # floats in a cache line. Each plane gets one more, or all would share a few cache sets
CHUNK = 64  # input channels
RESIDENT_FLOATS = 1 << 20  # the most of U that a thread keeps
BLOCK = 32  # tiles, if U is resident
LONG_BLOCK = 96  # otherwise: more tiles then share the cost of making U again


class Plan(NamedTuple):
    """Sizes for the kernel.

    A thread's scratch holds V [chunk, p, tile, c], M [p, tile, o], a half-transformed patch, a list of
    addresses to prefetch, and U [slot, p, c, o].
    """

    N: int
    H: int
    W: int
    C: int
    rows: int
    columns: int
    O: int
    top: int
    left: int
    dilation: int
    block: int  # tiles
    chunk: int  # input channels
    resident: int  # 1 if U has a slot for each panel and chunk, 0 if they take turns in one
    V_plane: int
    M_plane: int
    U_plane: int
    M_start: int
    half_start: int
    wish_start: int
    U_start: int


class Schedule(NamedTuple):
    plan: Plan
    width: int  # of a panel
    by_tiles: bool  # whether the threads share out the tiles, or else the panels
    shares: np.ndarray  # for each thread: first tile, end, first output channel, end
    tiles: np.ndarray
    steps: np.ndarray  # the register tile's tables: multiples of 1, of a chunk and of a panel
    scratch: int


def _pieces(size: int, piece: int) -> int:
    return -(-size // piece)


def _even_piece(size: int, most: int, unit: int) -> int:
    """The multiple of `unit` that cuts `size` into the most equal pieces of about `most` or less."""
    return _pieces(_pieces(size, _pieces(size, most)), unit) * unit


def _share_out(tiles: int, O: int, width: int, threads: int) -> tuple[bool, list[tuple[int, int, int, int]]]:
    """Threads that share out the tiles each transform all the weights, and the other way round."""
    panels = _pieces(O, width)
    by_tiles = tiles >= O or (panels % threads > 0 and panels < 4 * threads)
    cuts = sorted({thread * (tiles if by_tiles else panels) // threads for thread in range(threads + 1)})
    pieces = itertools.pairwise(cuts)
    shares = [(a, b, 0, panels * width) if by_tiles else (0, tiles, a * width, b * width) for a, b in pieces]
    return by_tiles, shares


@remembered
def make_schedule(x_shape: Shape, O: int, geometry: Geometry, threads: int) -> Schedule:
    m, n = transforms(geometry.kernel[0], LANES)[:2]
    tiles = corners(x_shape[0], geometry.output, m, geometry.dilation[0], "cpu")
    (N, H, W, C), planes = x_shape, n * n
    width = PANEL if O >= PANEL and _pieces(O, LANES) % 2 == 0 else LANES
    by_tiles, shares = _share_out(len(tiles), O, width, threads)
    own_tiles, own_panels = max(b - a for a, b, _, _ in shares), max(b - a for _, _, a, b in shares) // width

    resident = planes * C * own_panels * width <= RESIDENT_FLOATS and own_tiles > 2 * BLOCK
    block = _even_piece(own_tiles, BLOCK if resident else LONG_BLOCK, ROWS)
    chunk = _even_piece(C, CHUNK, LANES)
    while 0 < C % chunk < LANES:  # the last chunk must fill a vector
        chunk += LANES
    chunks, chunk_rows = _pieces(C, chunk), _pieces(chunk, ROWS) * ROWS
    V_plane, M_plane, U_plane = block * chunk + LINE, block * width + LINE, chunk_rows * width + LINE
    M_start = chunks * planes * V_plane
    half_start = M_start + planes * M_plane
    wish_start = half_start + planes * LANES
    U_start = (
        wish_start + _pieces(2 * block * planes * (_pieces(chunk, LINE) + _pieces(width, LINE)), LINE) * LINE
    )
    plan = Plan(
        N, H, W, C, *geometry.output, O, *geometry.padding, geometry.dilation[0],
        block, chunk, int(resident), V_plane, M_plane, U_plane, M_start, half_start, wish_start, U_start,
    )  # fmt: skip
    steps = np.outer([1, chunk, width], np.arange(max(block, chunk_rows)))
    scratch = U_start + planes * U_plane * (own_panels * chunks if resident else 1)
    return Schedule(plan, width, by_tiles, np.array(shares), tiles, steps, scratch)
