"""The float32 matrix product on the CPU.

Each thread copies a block of B into panels that fit its cache, then runs the register tile over the rows of
A, which are read where they lie. It runs on Numba's threads: BLAS has its own, which would fight them for
the cores between one layer and the next.
"""

import itertools
import math
from typing import Any

import numba
import numpy as np

from scratchnet.kernels.arrays import Array
from scratchnet.kernels.arrays.memory import empty
from scratchnet.kernels.compiler import jit, kernel
from scratchnet.kernels.simd import LANES
from scratchnet.kernels.simd.tile import PANEL, ROWS, copy_vector, tile_product
from scratchnet.kernels.threads import STEPS_PER_LAUNCH, launches
from scratchnet.kernels.warp import prange
from scratchnet.ops._fast.matrix.tables import Matrix

BLOCK_WIDTH = 256  # columns of B in a block
BLOCK_SIZE = 1 << 16  # elements: a part of the second-level cache
PER_STEP = 32  # multiply-adds in about a nanosecond
LOCAL_ROWS = np.r_[PANEL * np.arange(ROWS), np.zeros(ROWS, int)]  # of a tile, then of a repeated bias
NO_BIAS = np.empty(0, np.float32)
wide_tile, narrow_tile = tile_product(PANEL), tile_product(LANES)


def prefers_transpose(a: Matrix, b: Matrix, c: Matrix) -> bool:
    """Whether Cᵀ = Bᵀ Aᵀ is quicker, by a rough count of cycles."""

    def cycles(a: Matrix, b: Matrix, c: Matrix) -> float:
        m, k, n = a.rows.size, a.columns.size, b.columns.size
        arithmetic = -(-m // ROWS) * ROWS * k * -(-n // LANES) / 2
        return (
            arithmetic
            + k * n * (0.2 if b.columns.comes_in_runs(LANES) else 1)
            + m * n * (0 if c.columns.comes_in_runs(PANEL) else 2)
        )

    return cycles(b.transposed(), a.transposed(), c.transposed()) < cycles(a, b, c)


def count_parts(a: Matrix, b: Matrix) -> int:
    results, k = a.batch.size * a.rows.size * b.columns.size, a.columns.size
    return numba.get_num_threads() if k >= 4096 and results <= 16 * k and a.batch.size == 1 else 1


def _cut(size: int, pieces: int, unit: int) -> list[tuple[int, int]]:
    """`range(size)` in about equal pieces that start at multiples of `unit`."""
    step = -(-size // (pieces * unit)) * unit
    return [(start, min(start + step, size)) for start in range(0, size, step)]


class Product:
    def __init__(self, a: Matrix, b: Matrix, c: Matrix, parts: int, itemsize: int) -> None:
        g, m, k, n = a.batch.size, a.rows.size, a.columns.size, b.columns.size
        self.threads = numba.get_num_threads() if g * m * k * max(n, LANES) > 1 << 19 else 1
        pieces = -(-self.threads // (g * parts))
        # Threads that share out the rows each copy all of B; with the columns, each reads all of A.
        by_rows = 4 * m >= n or n < pieces * PANEL
        rows, columns = _cut(m, pieces if by_rows else 1, ROWS), _cut(n, 1 if by_rows else pieces, PANEL)
        if (steps := rows[0][1] * columns[0][1] * k / parts / PER_STEP) > STEPS_PER_LAUNCH:
            # Too long for one launch. A job takes B a block at a time anyway, so each block becomes a job.
            columns = _cut(n, -(-n // BLOCK_WIDTH), PANEL)
            steps_per_row = columns[0][1] * k / parts / PER_STEP
            rows = _cut(m, pieces * math.ceil(m * steps_per_row / pieces / STEPS_PER_LAUNCH), ROWS)
            steps = rows[0][1] * steps_per_row
        sums = [(part * g * m * n, k * part // parts, k * (part + 1) // parts) for part in range(parts)]
        jobs = np.array([(i, *s, *r, *j) for i, s, r, j in itertools.product(range(g), sums, rows, columns)])
        self.launches = [jobs[part] for part in launches(len(jobs), steps, self.threads)]
        self.tables = (*a.tables("cpu"), *b.tables("cpu"), *c.tables("cpu"), LOCAL_ROWS)
        self.dense = b.columns.comes_in_runs(LANES), c.columns.comes_in_runs(PANEL)
        self.width = min(BLOCK_WIDTH, -(-n // PANEL) * PANEL)
        # Where each k is in another cache line of A, the lines of a block must fit the first-level cache.
        self.depth = min(k, BLOCK_SIZE // self.width if a.columns.step == 1 else 128)

    def __call__(self, a: Array, b: Array, bias: Array, c: Array) -> None:
        scratch = empty((self.threads, (self.depth + ROWS + 1) * self.width), np.float32)
        bias = NO_BIAS if bias is None else bias
        for jobs in self.launches:
            _multiply(scratch, jobs, a, b, bias, c, self.tables, self.dense, self.depth, self.width)


@kernel
def _multiply(
    scratch: Array, jobs: Array, a: Array, b: Array, bias: Array, c: Array,
    tables: Any, dense: tuple[bool, bool], depth: int, width: int,
) -> None:  # fmt: skip
    threads = len(scratch)
    for thread in prange(threads):
        for job in range(len(jobs) * thread // threads, len(jobs) * (thread + 1) // threads):
            _run_job(jobs[job], scratch[thread], a, b, bias, c, tables, dense, depth, width)


@jit(_nrt=False)
def _run_job(
    job: Array, scratch: Array, a: Array, b: Array, bias: Array, c: Array,
    tables: Any, dense: tuple[bool, bool], depth: int, width: int,
) -> None:  # fmt: skip
    g, c_part, k_start, k_end, i_start, i_end, j_start, j_end = job
    a_batch, a_rows, a_depth, b_batch, b_depth, b_columns, c_batch, c_rows, c_columns, local_rows = tables
    a_at, b, c = a_batch[g], b[b_batch[g] :], c[c_batch[g] + c_part :]
    panels = scratch[ROWS * PANEL + width :]  # before them lie a tile on its way to C, and the bias
    for block in range(j_start, j_end, width):
        block_end = min(block + width, j_end)
        for j in range(block, block_end if len(bias) else 0):
            scratch[ROWS * PANEL + j - block] = bias[j]
        for k in range(k_start, k_end, depth):
            ks, later = a_depth[k : min(k + depth, k_end)], k > k_start
            _pack(b, b_depth[k : k + len(ks)], b_columns[block:block_end], dense[0], panels)
            for i in range(i_start, i_end, ROWS):
                for j in range(block, block_end, PANEL):
                    count, at = min(PANEL, block_end - j), (j - block) * len(ks)
                    target = (c, c_columns[j], c_rows, i) if dense[1] else (scratch, 0, local_rows, 0)
                    start = target if later else (scratch, ROWS * PANEL + j - block, local_rows, ROWS)
                    add = dense[1] if later else len(bias) > 0
                    if count > LANES:
                        wide_tile((a, a_at, a_rows, i), ks, panels, at, start, add, target, count)
                    else:
                        narrow_tile((a, a_at, a_rows, i), ks, panels, at, start, add, target, count)
                    if not dense[1]:
                        _scatter(
                            scratch, c, c_rows[i : min(i + ROWS, i_end)], c_columns[j : j + count], later
                        )


@jit(_nrt=False)
def _pack(b: Array, rows: Array, columns: Array, dense: bool, panels: Array) -> None:
    """Copy B[rows, columns] into panels one tile wide, each in the order in which the tile reads it."""
    depth, n = len(rows), len(columns)
    if dense:
        for k in range(depth):
            for j in range(0, n, LANES):
                copy_vector(b, rows[k] + columns[j], panels, _place(k, j, depth, n), min(n - j, LANES))
        return
    for j in range(0, n, LANES):
        for k in range(depth):
            source, target = b[rows[k] :], panels[_place(k, j, depth, n) :]
            for lane in range(LANES):
                target[lane] = source[np.uint64(columns[np.uint64(min(j + lane, n - 1))])]


@jit(_nrt=False, forceinline=True)
def _place(k: int, j: int, depth: int, n: int) -> int:
    """Where B[k, j] lies among the panels. The last panel may be narrow."""
    first = j // PANEL * PANEL
    return first * depth + k * (PANEL if n - first > LANES else LANES) + j - first


@jit(_nrt=False)
def _scatter(tile: Array, c: Array, rows: Array, columns: Array, add: bool) -> None:
    """Write out a tile whose columns are not neighbours in C."""
    for j in range(len(columns)):
        for i in range(len(rows)):
            at = np.uint64(rows[i] + columns[j])
            c[at] = c[at] + tile[i * PANEL + j] if add else tile[i * PANEL + j]
