"""Winograd's method on the CPU: the stages of stages.py, reordered so that their results stay in cache.

V and M are 2.25 times the size of the images, and U four times that of the weights. Written out whole they
would cost more time than the method saves. So a thread takes a *block* of a few dozen tiles through all the
stages, for one *panel* of output channels and one *chunk* of input channels at a time. schedule.py picks
those sizes, and says whether a thread's part of U is *resident*, or is made again for each block.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from scratchnet.kernels import Array, empty, jit, kernel, prange, zeros
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.kernels.simd import LANES
from scratchnet.kernels.simd.tile import ROWS, prefetch, tile_product
from scratchnet.kernels.threads import launches
from scratchnet.ops._fast.convolution.fetching import (
    inlined,
    input_patch,
    output_patch,
    prefetch_taps,
    wish_list,
)
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops._fast.convolution.schedule import Plan, Schedule, make_schedule
from scratchnet.ops._fast.convolution.transforms import in_planes, transforms
from scratchnet.ops.reductions import total

WIDTH = LANES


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
    """What follows V: M, a half-transformed patch, room for a wish list, and U."""
    room = scratch[plan.wish_start : plan.U_start].view(np.int64)
    return scratch[plan.M_start :], scratch[plan.half_start :], room, scratch[plan.U_start :]


@functools.cache
def _common_stages(r: int, width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    _, n, transform = transforms(r, WIDTH)[:3]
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
        planes: Any, add: bool, wishes: Array,
    ) -> None:  # fmt: skip
        """C[p] = A[p] B[p] for every p, or += if `add`. `planes` says how far apart they lie."""
        granted, quota = 0, len(wishes) * ROWS // (n * n * count) + 1
        for p in range(n * n):
            A_p, B_p, C_p = p * planes[0], p * planes[1], p * planes[2]
            for i in range(0, count, ROWS):
                for wish in range(granted, min(granted + quota, len(wishes))):
                    prefetch(wishes[wish])
                granted += quota
                tile = C, C_p, C_rows, i
                multiply_tile((A, A_p, A_rows, i), depth, B, B_p, tile, add, tile, width)

    return transform_inputs, multiply_planes


@functools.cache
def _forward(r: int, width: int) -> Kernel:
    m, n, _, transform_weights, transform_outputs, _, _ = transforms(r, WIDTH)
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
                wishes = room[: wish_list(room, plan, n, m, width, x, soon_read, c, y, soon_written, o)]
                V = scratch[chunk * n * n * plan.V_plane :]  # M += V U
                multiply_planes(V, steps[1], len(block), channels, U, M, steps[2], planes, c > 0, wishes)
                U = U[plan.resident * n * n * plan.U_plane :]
            for t in range(len(block)):  # y = Aᵀ M A + bias
                source, target = in_planes(t * width, n, plan.M_plane), output_patch(plan, block, t, o)
                transform_outputs(M, source, y, target, bias, in_planes(o, 0, 0), width, half)

    return _on_threads(forward_block)


@functools.cache
def _backward(r: int, width: int) -> Kernel:
    m, n, _, _, _, transform_gradients, transform_back = transforms(r, WIDTH)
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
                wishes = room[: wish_list(room, plan, n, m, width, x, soon_x, c, dy, soon_dy, next_o)]
                V = scratch[chunk * n * n * plan.V_plane :]  # dU += Vᵀ dM
                multiply_planes(V, steps[0], len(channels), V_rows, dM, dU, steps[2], planes, add, wishes)
                if not len(following) or not plan.resident:
                    for k in channels:  # dg += Gᵀ dU G
                        u, g = in_planes(k * width, n, plan.U_plane), in_planes((c + k) * O + o, r, C * O)
                        prefetch_taps(dw, g.at, r * r, plan, width)
                        transform_back(dU, u, dw, g, dw, g, width, half)
                dU = dU[plan.resident * n * n * plan.U_plane :]

    return _on_threads(backward_block)
