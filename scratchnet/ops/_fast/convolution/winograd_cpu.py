"""Winograd's method on the CPU: the stages of winograd.py, reordered to stay in cache (cache blocking).

V and M are 2.25 times the size of the images, and U four times that of the weights. Written out whole they
would cost more time than the method saves. So a thread takes a *block* of a few dozen tiles through all the
stages, for one *panel* of output channels and one *chunk* of input channels at a time. `make_schedule`
picks those sizes, and says whether a thread's part of U is *resident*, or is made again for each block.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from scratchnet.kernels import Array, empty, jit, kernel, prange, zeros
from scratchnet.kernels.arrays.memory import remembered
from scratchnet.kernels.arrays.strides import Shape
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.kernels.simd import LANES
from scratchnet.kernels.simd.tile import PANEL, ROWS, prefetch, tile_product
from scratchnet.kernels.threads import launches
from scratchnet.ops._fast.convolution.transforms import Patch, corners, in_image, in_planes, transforms
from scratchnet.ops.convolution import Geometry
from scratchnet.ops.reductions import total

LINE = 16  # floats in a cache line. Each plane gets one more, or all would share a few cache sets
CHUNK = 64  # input channels
RESIDENT_FLOATS = 1 << 20  # the most of U that a thread keeps
BLOCK = 32  # tiles, if U is resident
LONG_BLOCK = 96  # otherwise: more tiles then share the cost of making U again
AHEAD = 4  # input channels: how early their weights are asked for
inlined = jit(_nrt=False, forceinline=True)


def forward(x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
    y = empty((len(x), *geometry.output, w.shape[3]), np.float32)
    schedule = make_schedule(x.shape, w.shape[3], geometry, numba.get_num_threads())
    _run(_forward(geometry.kernel[0], schedule.width), schedule, x, y, w.reshape(1, -1), bias)
    return y


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    shape = (*geometry.kernel, x.shape[3], dy.shape[3])
    schedule = make_schedule(x.shape, dy.shape[3], geometry, numba.get_num_threads())
    # Threads with the same channels each sum their own.
    copies = len(schedule.shares) if schedule.by_tiles else 1
    dw = zeros((copies, *shape), np.float32)
    _run(_backward(geometry.kernel[0], schedule.width), schedule, x, dy, dw.reshape(copies, -1), None)
    return total(dw, (0,)) if copies > 1 else dw[0]


# The schedule: how one convolution is cut among the threads, and into pieces that fit a core's cache.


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
    prefetch_start: int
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
    prefetch_start = half_start + planes * LANES
    U_start = (
        prefetch_start
        + _pieces(2 * block * planes * (_pieces(chunk, LINE) + _pieces(width, LINE)), LINE) * LINE
    )
    plan = Plan(
        N, H, W, C, *geometry.output, O, *geometry.padding, geometry.dilation[0],
        block, chunk, int(resident), V_plane, M_plane, U_plane, M_start, half_start, prefetch_start, U_start,
    )  # fmt: skip
    steps = np.outer([1, chunk, width], np.arange(max(block, chunk_rows)))
    scratch = U_start + planes * U_plane * (own_panels * chunks if resident else 1)
    return Schedule(plan, width, by_tiles, np.array(shares), tiles, steps, scratch)


# Prefetching. A transform does little arithmetic on pixels that come from main memory, and a product does
# much arithmetic on data in cache. So before a product we list the cache lines that the next transforms will
# touch, and the product asks for a few of them at each step. None of this changes a value.


@inlined
def input_patch(plan: Plan, tiles: Array, t: int, c: int) -> Patch:
    return in_image((plan.N, plan.H, plan.W, plan.C), tiles, t, (plan.top, plan.left), plan.dilation, c)


@inlined
def output_patch(plan: Plan, tiles: Array, t: int, o: int) -> Patch:
    return in_image((plan.N, plan.rows, plan.columns, plan.O), tiles, t, (0, 0), plan.dilation, o)


@inlined
def _address(x: Array, at: int) -> Any:
    return np.int64(x.ctypes.data) + 4 * at


@inlined
def _list_lines(
    addresses: Array, count: int, x: Array, patch: Patch, rows: int, columns: range, channels: int
) -> int:
    for line in range(0, channels, LINE):
        for i in range(rows):
            for j in columns:
                addresses[np.uint64(count)] = _address(x, patch.at + i * patch.down + j * patch.across + line)
                count += 1
    return count


@inlined
def prefetch_list(
    addresses: Array, plan: Plan, n: int, m: int, width: int,
    x: Array, x_tiles: Array, c: int, y: Array, y_tiles: Array, o: int,
) -> int:  # fmt: skip
    """List and count the addresses of one panel of y in `y_tiles`, and of one chunk of x in `x_tiles`."""
    count = 0
    for t in range(len(y_tiles)):
        count = _list_lines(addresses, count, y, output_patch(plan, y_tiles, t, o), m, range(m), width)
    for t in range(len(x_tiles)):  # a tile's first columns are its neighbour's last
        patch, channels = input_patch(plan, x_tiles, t, c), min(plan.chunk, plan.C - c)
        count = _list_lines(addresses, count, x, patch, n, range(n - m, n), channels)
    return count


@inlined
def prefetch_taps(w: Array, at: int, taps: int, plan: Plan, width: int) -> None:
    """A panel's weights are short runs far apart, which the processor does not foresee."""
    for tap in range(taps):
        for line in range(0, width, LINE):
            prefetch(_address(w, at + AHEAD * plan.O + tap * plan.C * plan.O + line))


# The loops that each thread runs.


def _run(loop: Kernel, schedule: Schedule, x: Array, y: Array, w: Array, bias: Array) -> None:
    scratch = empty((len(schedule.shares), schedule.scratch), np.float32)
    for shares in _in_turns(schedule):
        loop(shares, scratch, x.ravel(), y.ravel(), w, bias, schedule.tiles, schedule.steps, schedule.plan)


def _in_turns(schedule: Schedule) -> list[np.ndarray]:
    """The threads' shares, so many blocks at a time that Ctrl-C is noticed. Most layers take one turn."""
    shares, plan = schedule.shares, schedule.plan
    blocks = -(-len(schedule.tiles) // plan.block)
    steps = plan.block * plan.C * plan.O  # a tile takes about a step for each pair of channels
    turns = launches(blocks, steps)
    if len(turns) == 1:
        return [shares]
    first, end, panels = shares[:, :1], shares[:, 1:2], shares[:, 2:]
    bounds = (np.minimum(first + plan.block * np.array([turn.start, turn.stop]), end) for turn in turns)
    return [np.hstack([tiles, panels]) for tiles in bounds]


def _on_threads(work: Callable[..., None]) -> Kernel:
    """Each thread calls `work` on its own tiles, a block at a time."""

    @kernel
    @specialised(work)
    def run_shares(
        shares: Array, scratch: Array, x: Array, y: Array, w: Array, bias: Array,
        tiles: Array, steps: Array, plan: Plan,
    ) -> None:  # fmt: skip
        for t in prange(len(shares)):
            own, panels, weights = tiles[shares[t, 0] : shares[t, 1]], shares[t, 2:], w[np.int64(t) % len(w)]
            for at in range(0, len(own), plan.block):
                block, following = own[at:][: plan.block], own[at + plan.block :][: plan.block]
                work(block, following, at == 0, panels, scratch[t], x, y, weights, bias, steps, plan)

    return run_shares


@inlined
def _parts(scratch: Array, plan: Plan) -> tuple[Array, Array, Array, Array]:
    """What follows V: M, a half-transformed patch, room for the addresses to prefetch, and U."""
    room = scratch[plan.prefetch_start : plan.U_start].view(np.int64)
    return scratch[plan.M_start :], scratch[plan.half_start :], room, scratch[plan.U_start :]


@functools.cache
def _common_stages(r: int, width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    _, n, transform = transforms(r, LANES)[:3]
    multiply_tile = tile_product(width)

    @jit(_nrt=False)
    @specialised(r, width)
    def transform_inputs(x: Array, V: Array, block: Array, plan: Plan) -> None:
        """V = Bᵀ d B. V lies at the start of the scratch."""
        half = V[plan.half_start :]
        for t in range(len(block)):
            for chunk, c in enumerate(range(0, plan.C, plan.chunk)):
                v = in_planes(chunk * n * n * plan.V_plane + t * plan.chunk, n, plan.V_plane)
                transform(x, input_patch(plan, block, t, c), V, v, None, v, min(plan.chunk, plan.C - c), half)

    @jit(_nrt=False)
    @specialised(r, width)
    def multiply_planes(
        A: Array, A_rows: Array, count: int, depth: Array, B: Array, C: Array, C_rows: Array,
        planes: Any, add: bool, addresses: Array,
    ) -> None:  # fmt: skip
        """C[p] = A[p] B[p] for every p, or += if `add`. `planes` says how far apart they lie."""
        fetched, quota = 0, len(addresses) * ROWS // (n * n * count) + 1
        for p in range(n * n):
            A_p, B_p, C_p = p * planes[0], p * planes[1], p * planes[2]
            for i in range(0, count, ROWS):
                for at in range(fetched, min(fetched + quota, len(addresses))):
                    prefetch(addresses[at])
                fetched += quota
                tile = C, C_p, C_rows, i
                multiply_tile((A, A_p, A_rows, i), depth, B, B_p, tile, add, tile, width)

    return transform_inputs, multiply_planes


@functools.cache
def _forward(r: int, width: int) -> Kernel:
    m, n, _, transform_weights, transform_outputs, _, _ = transforms(r, LANES)
    transform_inputs, multiply_planes = _common_stages(r, width)

    @jit(_nrt=False)
    @specialised(r, width)
    def forward_block(
        block: Array, following: Array, is_first: bool, panels: Array, scratch: Array,
        x: Array, y: Array, w: Array, bias: Array, steps: Array, plan: Plan,
    ) -> None:  # fmt: skip
        (M, half, room, U), C, O = _parts(scratch, plan), plan.C, plan.O
        planes = plan.V_plane, plan.U_plane, plan.M_plane
        transform_inputs(x, scratch, block, plan)
        for panel in range(panels[0], panels[1], width):
            o = min(panel, O - width)  # a last panel that would hang over redoes a few channels
            for chunk, c in enumerate(range(0, C, plan.chunk)):
                channels = steps[0, : min(plan.chunk, C - c)]
                if is_first or not plan.resident:
                    for k in channels:  # U = G g Gᵀ
                        g, u = in_planes((c + k) * O + o, r, C * O), in_planes(k * width, n, plan.U_plane)
                        prefetch_taps(w, g.at, r * r, plan, width)
                        transform_weights(w, g, U, u, None, u, width, half)
                soon_read = following if panel + width == panels[1] else block[:0]
                soon_written = block if c + plan.chunk >= C else block[:0]
                addresses = room[
                    : prefetch_list(room, plan, n, m, width, x, soon_read, c, y, soon_written, o)
                ]
                V = scratch[chunk * n * n * plan.V_plane :]  # M += V U
                multiply_planes(V, steps[1], len(block), channels, U, M, steps[2], planes, c > 0, addresses)
                U = U[plan.resident * n * n * plan.U_plane :]
            for t in range(len(block)):  # y = Aᵀ M A + bias
                source, target = in_planes(t * width, n, plan.M_plane), output_patch(plan, block, t, o)
                transform_outputs(M, source, y, target, bias, in_planes(o, 0, 0), width, half)

    return _on_threads(forward_block)


@functools.cache
def _backward(r: int, width: int) -> Kernel:
    m, n, _, _, _, transform_gradients, transform_back = transforms(r, LANES)
    transform_inputs, multiply_planes = _common_stages(r, width)

    @jit(_nrt=False)
    @specialised(r, width)
    def backward_block(
        block: Array, following: Array, is_first: bool, panels: Array, scratch: Array,
        x: Array, dy: Array, dw: Array, _: None, steps: Array, plan: Plan,
    ) -> None:  # fmt: skip
        (dM, half, room, dU), C, O = _parts(scratch, plan), plan.C, plan.O
        planes = plan.V_plane, plan.M_plane, plan.U_plane
        V_rows, add = steps[1, : len(block)], plan.resident > 0 and not is_first
        transform_inputs(x, scratch, block, plan)
        for o in range(panels[0], panels[1], width):
            for t in range(len(block)):  # dM = A dy Aᵀ
                source, target = output_patch(plan, block, t, o), in_planes(t * width, n, plan.M_plane)
                transform_gradients(dy, source, dM, target, None, target, width, half)
            next_tiles, next_o = (following, panels[0]) if o + width == panels[1] else (block, o + width)
            for chunk, c in enumerate(range(0, C, plan.chunk)):
                channels = steps[0, : min(plan.chunk, C - c)]
                soon_x = following if o + width == panels[1] else block[:0]
                soon_dy = next_tiles if c + plan.chunk >= C else block[:0]
                addresses = room[: prefetch_list(room, plan, n, m, width, x, soon_x, c, dy, soon_dy, next_o)]
                V = scratch[chunk * n * n * plan.V_plane :]  # dU += Vᵀ dM
                multiply_planes(V, steps[0], len(channels), V_rows, dM, dU, steps[2], planes, add, addresses)
                if not len(following) or not plan.resident:
                    for k in channels:  # dg += Gᵀ dU G
                        u, g = in_planes(k * width, n, plan.U_plane), in_planes((c + k) * O + o, r, C * O)
                        prefetch_taps(dw, g.at, r * r, plan, width)
                        transform_back(dU, u, dw, g, dw, g, width, half)
                dU = dU[plan.resident * n * n * plan.U_plane :]

    return _on_threads(backward_block)
