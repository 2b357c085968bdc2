"""The matrix product on CUDA: tiles in shared memory, and within them tiles in registers.

A block of threads computes one tile of C, up to 128×128. It walks along k in slices. The threads fetch a
slice of A and one of B from global memory together, each a few elements, and put them in shared memory.
Each thread then adds that slice's share to its own 8×8 sums, which live in registers. So an element that
was fetched once is used 128 times, and one that was read from shared memory 8 times.

Shared memory holds two slices: the next is on its way while this one is multiplied.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.kernels import gpu
from scratchnet.kernels.arrays import Array
from scratchnet.kernels.compiler import CudaKernel, cuda_kernel, jit, specialised
from scratchnet.kernels.warp import cuda
from scratchnet.ops._fast.matrix.tables import Matrix

SLICE = 8  # values of k in shared memory at a time
QUAD = 4  # neighbours in shared memory, which a thread reads in one instruction
SUMS = {32: 4, 64: 8, 128: 8}  # a tile's side, and the side of each thread's part of it


def tile_side(size: int) -> int:
    return 32 if size <= 32 else 64 if -size % 128 >= 64 and size < 512 else 128


def prefers_transpose(a: Matrix, b: Matrix, c: Matrix) -> bool:
    """Neighbouring threads write neighbouring columns, so those should be neighbours in memory."""
    return c.rows.step < c.columns.step and c.columns.size > 1


def count_parts(a: Matrix, b: Matrix) -> int:
    rows, columns = tile_side(a.rows.size), tile_side(b.columns.size)
    blocks = a.batch.size * -(-a.rows.size // rows) * -(-b.columns.size // columns)
    threads = blocks * rows // SUMS[rows] * columns // SUMS[columns]
    wanted = max(1, min(512 * gpu.backend().multiprocessors // threads, a.columns.size // 256))
    slices = -(-a.columns.size // SLICE)
    return -(-slices // -(-slices // wanted))  # so that no part is left empty


class Product:
    def __init__(self, a: Matrix, b: Matrix, c: Matrix, parts: int, itemsize: int) -> None:
        g, m, k, n = a.batch.size, a.rows.size, a.columns.size, b.columns.size
        rows, columns = tile_side(m), tile_side(n)
        along_k = a.columns.step < a.rows.step, b.rows.step < b.columns.step
        kernel = _kernel(np.float32 if itemsize == 4 else np.float64, rows, columns, *along_k)
        down, across = -(-m // rows), -(-n // columns)
        self.launch = kernel[g * parts * down * across, rows // SUMS[rows] * columns // SUMS[columns]]
        self.tables = a.tables("cuda"), b.tables("cuda"), c.tables("cuda")
        self.sizes = g, m, n, k, -(-k // (parts * SLICE)) * SLICE, down, across

    def __call__(self, a: Array, b: Array, bias: Array, c: Array) -> None:
        self.launch(a, b, c, c[:0] if bias is None else bias, *self.tables, self.sizes)


@jit
def _seat(line: int, owners: int) -> int:
    """Where a line (a row of A, a column of B) lies in a slice.

    Thread t owns the lines t, t + owners, ..., so that a warp's stores to C are neighbours. In the slice
    they lie together in quads, and the threads' quads lie side by side.
    """
    thread, i = line % owners, line // owners
    return (i // QUAD * owners + thread) * QUAD + i % QUAD


def _slice_mover(side: int, threads: int, along_k: bool) -> tuple[Callable[..., None], ...]:
    """Three helpers that move slices of one operand, `side` lines by SLICE, from global to shared memory.

    A thread moves a few lines at one k. Neighbouring threads take neighbours in memory, whether those lie
    along k or across it, so that a warp's loads merge into a few wide ones.
    """
    apart, owners = threads // SLICE, side // SUMS[side]
    variant = specialised(side, threads, along_k)

    @jit
    @variant
    def first_line_and_k() -> tuple[int, int]:
        thread = cuda.threadIdx.x & (threads - 1)  # the mask tells the compiler how small it is
        return (thread // SLICE, thread % SLICE) if along_k else (thread % apart, thread // apart)

    @jit
    @variant
    def locate(batch: int, lines: Array, first: int, size: int, starts: Array) -> None:
        for n in range(side // apart):  # a tile that hangs over the edge repeats the last line
            starts[n] = batch + lines[np.uint32(min(first + first_line_and_k()[0] + n * apart, size - 1))]

    @jit
    @variant
    def fetch(x: Array, starts: Array, depth: Array, k: int, held: Array) -> None:
        offset = depth[np.uint32(k + first_line_and_k()[1])]
        for n in range(side // apart):
            held[n] = x[np.uint32(starts[n] + offset)]

    @jit
    @variant
    def share(held: Array, remaining: int, slices: Array, turn: int) -> None:
        line, k = first_line_and_k()
        for n in range(side // apart):
            value = held[n] if np.int32(k) < np.int32(remaining) else np.float32(0)
            slices[turn, k, _seat(line, owners) + _seat(n * apart, owners)] = value

    return locate, fetch, share


def _slice_multiplier(rows: int, columns: int, count: int = SLICE) -> Callable[..., None]:
    """A helper that adds `count` outer products to a thread's sums: a loop over k, unrolled by halving."""
    height, width = SUMS[rows], SUMS[columns]
    half: Any = _slice_multiplier(rows, columns, count // 2) if count > 1 else None

    def add_one(sums: Array, a: Array, b: Array, turn: int, k: int, y: int, x: int) -> None:
        for i in range(height):
            a_ik = a[turn, k, QUAD * y + _seat(i * (rows // height), rows // height)]
            for j in range(width):
                sums[i, j] += a_ik * b[turn, k, QUAD * x + _seat(j * (columns // width), columns // width)]

    def add_both_halves(sums: Array, a: Array, b: Array, turn: int, k: int, y: int, x: int) -> None:
        half(sums, a, b, turn, k, y, x)
        half(sums, a, b, turn, k + count // 2, y, x)

    return jit(specialised(rows, columns, count)(add_both_halves if half else add_one))


@functools.cache
def _kernel(dtype: Any, rows: int, columns: int, a_along_k: bool, b_along_k: bool) -> CudaKernel:
    height, width = SUMS[rows], SUMS[columns]  # of a thread's sums
    threads_down, threads_across = rows // height, columns // width
    threads = threads_down * threads_across
    locate_a, fetch_a, share_a = _slice_mover(rows, threads, a_along_k)
    locate_b, fetch_b, share_b = _slice_mover(columns, threads, b_along_k)
    multiply_slice = _slice_multiplier(rows, columns)
    a_count, b_count = rows * SLICE // threads, columns * SLICE // threads
    a_shape, b_shape = (2, SLICE, rows + QUAD), (2, SLICE, columns + QUAD)  # padded against bank conflicts

    @cuda_kernel(launch_bounds=(threads, 512 // threads if dtype is np.float32 else 1))
    @specialised(dtype, rows, columns, a_along_k, b_along_k)
    def multiply(
        a: Array, b: Array, c: Array, bias: Array, a_at: Any, b_at: Any, c_at: Any, sizes: Any
    ) -> None:
        batches, m, n, depth, part_depth, down, across = sizes
        rest, tile_j = _divide(cuda.blockIdx.x, across)
        rest, tile_i = _divide(rest, down)
        part, g = _divide(rest, batches)
        y, x = divmod(cuda.threadIdx.x & (threads - 1), threads_across)

        a_slices = cuda.shared.array(a_shape, dtype, alignment=16)
        b_slices = cuda.shared.array(b_shape, dtype, alignment=16)
        a_starts, b_starts = cuda.local.array(a_count, np.uint32), cuda.local.array(b_count, np.uint32)
        a_held, b_held = cuda.local.array(a_count, dtype), cuda.local.array(b_count, dtype)
        sums = cuda.local.array((height, width), dtype)
        for i in range(height):
            for j in range(width):
                sums[i, j] = 0

        k, end = np.int32(part * part_depth), np.int32(min((part + 1) * part_depth, depth))
        locate_a(a_at[0][g], a_at[1], tile_i * rows, m, a_starts)
        locate_b(b_at[0][g], b_at[2], tile_j * columns, n, b_starts)
        fetch_a(a, a_starts, a_at[2], k, a_held)
        fetch_b(b, b_starts, b_at[1], k, b_held)
        while k < end:
            turn = k // SLICE & 1
            share_a(a_held, end - k, a_slices, turn)
            share_b(b_held, end - k, b_slices, turn)
            cuda.syncthreads()
            k = np.int32(k + SLICE)
            fetch_a(a, a_starts, a_at[2], k, a_held)  # past the end the tables repeat their last entry
            fetch_b(b, b_starts, b_at[1], k, b_held)
            multiply_slice(sums, a_slices, b_slices, turn, 0, y, x)

        corner = tile_i * rows + y, tile_j * columns + x
        store(sums, bias, c, c_at[0][g] + part * batches * m * n, c_at[1], c_at[2], corner, m, n)

    @jit
    @specialised(dtype, rows, columns)
    def store(
        sums: Array,
        bias: Array,
        c: Array,
        start: int,
        c_rows: Array,
        c_columns: Array,
        corner: Any,
        m: int,
        n: int,
    ) -> None:
        at, added = cuda.local.array(width, np.uint32), cuda.local.array(width, dtype)
        for j in range(width):
            column = np.uint32(min(corner[1] + j * threads_across, n - 1))
            at[j], added[j] = start + c_columns[column], bias[column] if len(bias) else np.float32(0)
        for i in range(height):
            row = c_rows[np.uint32(min(corner[0] + i * threads_down, m - 1))]
            for j in range(width):
                if (corner[0] + i * threads_down < m) & (corner[1] + j * threads_across < n):
                    c[np.uint32(row + at[j])] = sums[i, j] + added[j]

    return multiply


@jit
def _divide(a: int, b: int) -> tuple[Any, Any]:
    """divmod in 32 bits. Numba's integers have 64, and a GPU divides those very slowly."""
    return np.int64(np.uint32(a) // np.uint32(b)), np.int64(np.uint32(a) % np.uint32(b))
