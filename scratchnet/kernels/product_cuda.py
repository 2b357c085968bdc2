"""The matrix product on CUDA: tiles in shared memory, and within them tiles in registers.

A block of threads computes one tile of C, up to 128×128. It walks along k in slices. The threads fetch a slice
of A and one of B from global memory together, each a few elements, and put them in shared memory. Each
thread then adds that slice's share to its own 8×8 sums, which live in registers. So an element that was
fetched once is used 128 times, and one that was read from shared memory 8 times.

Shared memory holds two slices: the next is on its way while this one is multiplied.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.kernels import gpu
from scratchnet.kernels.compile import CudaKernel, cuda_kernel, jit, specialised
from scratchnet.kernels.device_array import Array
from scratchnet.kernels.loops import cuda
from scratchnet.kernels.tables import Matrix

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
    return max(1, min(1024 * gpu.backend().multiprocessors // threads, a.columns.size // 256))


class Product:
    def __init__(self, a: Matrix, b: Matrix, c: Matrix, parts: int, itemsize: int) -> None:
        g, m, k, n = a.batch.size, a.rows.size, a.columns.size, b.columns.size
        rows, columns = tile_side(m), tile_side(n)
        along_k = a.columns.step < a.rows.step, b.rows.step < b.columns.step
        kernel = _kernel(np.float32 if itemsize == 4 else np.float64, rows, columns, *along_k)
        down, across = -(-m // rows), -(-n // columns)
        self.launch = kernel[g * parts * down * across, rows // SUMS[rows] * columns // SUMS[columns]]
        self.tables = a.tables("cuda"), b.tables("cuda"), c.tables("cuda")
        self.sizes = g, m, n, k, -(-k // parts), down, across

    def __call__(self, a: Array, b: Array, bias: Array, c: Array) -> None:
        self.launch(a, b, c, c[:0] if bias is None else bias, *self.tables, self.sizes)


@jit
def _owned(thread: int, i: int, threads: int) -> int:
    """Where in a slice the i-th value of a thread lies: in quads, with the threads' quads side by side."""
    return (i // QUAD * threads + thread) * QUAD + i % QUAD


def _slice_mover(side: int, threads: int, along_k: bool, sums: int) -> tuple[Callable[..., None], ...]:
    """Three helpers that move slices of one operand, `side` by SLICE, from global to shared memory.

    Neighbouring threads fetch neighbours in memory, along k or across it, so that a warp's loads merge.
    """
    count, owners = side * SLICE // threads, side // sums
    variant = specialised(side, threads, along_k)

    @jit
    @variant
    def place(n: int) -> tuple[int, int]:
        """The line (a row of A, a column of B) and the k of this thread's n-th element."""
        thread = cuda.threadIdx.x & (threads - 1)  # the mask tells the compiler how small it is
        if along_k:
            return thread // SLICE + n * (threads // SLICE), thread % SLICE
        return thread % side, thread // side + n * (threads // side)

    @jit
    @variant
    def locate(lines: Array, first: int, size: int, starts: Array) -> None:
        for n in range(count):  # a tile that hangs over the edge repeats the last line
            starts[n] = lines[np.uint64(min(first + place(n)[0], size - 1))]

    @jit
    @variant
    def fetch(x: Array, starts: Array, depth: Array, first: int, end: int, held: Array) -> None:
        for n in range(count):
            k = first + place(n)[1]
            value = x[np.uint32(starts[n] + depth[np.uint32(min(k, end - 1))])]
            held[n] = value if k < end else np.float32(0)

    @jit
    @variant
    def share(held: Array, slices: Array, turn: int) -> None:
        for n in range(count):
            line, k = place(
                n
            )  # thread t owns the lines t, t + owners, ..., so that its stores to C merge too
            slices[turn, k, _owned(line % owners, line // owners, owners)] = held[n]

    return locate, fetch, share


@functools.cache
def _kernel(dtype: Any, rows: int, columns: int, a_along_k: bool, b_along_k: bool) -> CudaKernel:
    height, width = SUMS[rows], SUMS[columns]  # of a thread's sums
    threads_down, threads_across = rows // height, columns // width
    threads = threads_down * threads_across
    locate_a, fetch_a, share_a = _slice_mover(rows, threads, a_along_k, height)
    locate_b, fetch_b, share_b = _slice_mover(columns, threads, b_along_k, width)
    a_count, b_count = rows * SLICE // threads, columns * SLICE // threads
    a_shape, b_shape = (2, SLICE, rows + QUAD), (2, SLICE, columns + QUAD)  # padded against bank conflicts

    @cuda_kernel(launch_bounds=(threads, 512 // threads if dtype is np.float32 else 1))
    @specialised(dtype, rows, columns, a_along_k, b_along_k)
    def multiply(
        a: Array, b: Array, c: Array, bias: Array, a_at: Any, b_at: Any, c_at: Any, sizes: Any
    ) -> None:
        batches, m, n, depth, part_depth, down, across = sizes
        rest, tile_j = divmod(cuda.blockIdx.x, across)
        rest, tile_i = divmod(rest, down)
        part, g = divmod(rest, batches)
        start, end = part * part_depth, min((part + 1) * part_depth, depth)
        y, x = divmod(cuda.threadIdx.x & (threads - 1), threads_across)

        a_slices = cuda.shared.array(a_shape, dtype, alignment=16)
        b_slices = cuda.shared.array(b_shape, dtype, alignment=16)
        a_starts, b_starts = cuda.local.array(a_count, np.int32), cuda.local.array(b_count, np.int32)
        a_held, b_held = cuda.local.array(a_count, dtype), cuda.local.array(b_count, dtype)
        sums = cuda.local.array((height, width), dtype)
        for i in range(height):
            for j in range(width):
                sums[i, j] = 0

        a_matrix, b_matrix = a[a_at[0][g] :], b[b_at[0][g] :]
        locate_a(a_at[1], tile_i * rows, m, a_starts)
        locate_b(b_at[2], tile_j * columns, n, b_starts)
        fetch_a(a_matrix, a_starts, a_at[2], start, end, a_held)
        fetch_b(b_matrix, b_starts, b_at[1], start, end, b_held)
        for step in range((end - start + SLICE - 1) // SLICE):
            turn, following = step & 1, start + (step + 1) * SLICE
            share_a(a_held, a_slices, turn)
            share_b(b_held, b_slices, turn)
            cuda.syncthreads()
            fetch_a(a_matrix, a_starts, a_at[2], following, end, a_held)
            fetch_b(b_matrix, b_starts, b_at[1], following, end, b_held)
            for k in range(SLICE):
                for i in range(height):
                    a_ik = a_slices[turn, k, _owned(y, i, threads_down)]
                    for j in range(width):
                        sums[i, j] += a_ik * b_slices[turn, k, _owned(x, j, threads_across)]

        c_matrix = c[c_at[0][g] + part * batches * m * n :]
        for j in range(width):
            column = np.uint64(tile_j * columns + j * threads_across + x)
            if column < np.uint64(n):
                offset = bias[column] if len(bias) else np.float32(0)
                for i in range(height):
                    row = np.uint64(tile_i * rows + i * threads_down + y)
                    if row < np.uint64(m):
                        c_matrix[np.uint32(c_at[1][row] + c_at[2][column])] = sums[i, j] + offset

    return multiply
