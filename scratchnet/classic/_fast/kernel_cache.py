"""An SVM's kernel matrix in bounded memory, for the solver in svm.py beside this file.

The whole matrix of 30,000 rows would take 7 GB, and SMO never reads most of it. So a row of K is computed
when it is first needed, and kept in an LRU cache: when that is full, the least recently used row makes room.

As |x - z|² = |x|² + |z|² - 2 x·z, the Gaussian kernel comes from a matrix product just as the polynomial
does. The product is taken in float64, since that difference cancels. K itself is float32, as in LIBSVM's
cache.

The solver asks two things of K: the `block` of a few rows with each other, and `times`, the product of a few
of its columns with a vector.
"""

from typing import NamedTuple

import numpy as np

from scratchnet.classic.svm import MAX_DEGREE, OVERFLOW, Kernel, kernel_cost
from scratchnet.kernels import jit
from scratchnet.kernels.scalar import exp
from scratchnet.kernels.threads import blocks, in_threads

TILE = 512  # columns computed at once, so that the products stay in the processor's cache
DEGREE_BITS = MAX_DEGREE.bit_length()


class Points(NamedTuple):
    x: np.ndarray
    square: np.ndarray  # |x|² of each row

    @staticmethod
    def of(rows: np.ndarray) -> "Points":
        return Points(rows, np.einsum("ij,ij->i", rows, rows))

    def take(self, which: np.ndarray | slice) -> "Points":
        return Points(self.x[which], self.square[which])


def kernel_block(kernel: Kernel, a: Points, b: Points) -> np.ndarray:
    K = np.empty((len(a.x), len(b.x)), np.float32)
    _fill(a.x @ b.x.T, a.square, b.square, *kernel, K, np.arange(len(K)), 0)
    return K


@jit(fuse=True, _nrt=False)
def _fill(
    dots: np.ndarray, a_square: np.ndarray, b_square: np.ndarray,
    gaussian: bool, gamma: float, coef0: float, degree: int,
    K: np.ndarray, rows: np.ndarray, first: int,
) -> None:  # fmt: skip
    """K[rows[i], first + j] = K(aᵢ, bⱼ), from the dot products aᵢ·bⱼ."""
    finite = True
    for i in range(len(dots)):
        dot, k, square = dots[i], K[rows[i], first:], a_square[i]
        if gaussian:
            for j in range(len(dot)):
                distance = square + b_square[j] - 2 * dot[j]
                finite &= distance < np.inf
                k[j] = exp(np.float32(max(-gamma * distance, -60.0)))  # subnormal numbers would be slow
        else:
            for j in range(len(dot)):
                k[j] = _power(gamma * dot[j] + coef0, degree)
                finite &= abs(k[j]) < np.inf
    if not finite:
        raise ValueError(OVERFLOW)


@jit(forceinline=True)
def _power(base: float, degree: int) -> float:
    """By repeated squaring. A fixed number of rounds lets the loop around it use SIMD."""
    result = 1.0
    for bit in range(DEGREE_BITS):
        result = result * base if degree >> bit & 1 else result
        base *= base
    return result


class CachedMatrix:
    def __init__(self, kernel: Kernel, X: np.ndarray, megabytes: float, least_rows: int) -> None:
        n = len(X)
        capacity = min(n, max(least_rows, int(megabytes * 2**20 / (4 * n))))
        self.kernel, self.points = kernel, Points.of(X)
        self.cache = np.empty((capacity, n), np.float32)
        self.slot = np.full(n, -1)  # where in the cache each point's row is
        self.owner = np.full(capacity, -1)  # the reverse
        self.last_use, self.clock = np.zeros(capacity, np.int64), 0

    def block(self, rows: np.ndarray, out: np.ndarray) -> None:
        """out[a, b] = K[rows[a], rows[b]]. Many of these rows will not move, so long ones are not cached."""
        slots = self.slot[rows] if len(self.slot) > 8 * len(rows) else self._fetch(rows)
        _gather(self.cache, slots, rows, out)
        if len(missing := np.flatnonzero(slots < 0)):
            points = self.points.take(rows)
            out[missing, : len(rows)] = kernel_block(self.kernel, points.take(missing), points)

    def times(self, columns: np.ndarray, v: np.ndarray) -> np.ndarray:
        """K[:, columns] @ v. K is symmetric, so its rows serve."""
        total = np.zeros(len(self.slot))
        _add_rows(self.cache, self._fetch(columns), v, total)
        return total

    def _fetch(self, rows: np.ndarray) -> np.ndarray:
        """Bring the rows into the cache, and say where they are."""
        self.clock += 1
        slots = self.slot[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        if len(missing := rows[slots < 0]):
            self._compute(missing, np.argsort(self.last_use, kind="stable")[: len(missing)])
        return self.slot[rows]

    def _compute(self, missing: np.ndarray, slots: np.ndarray) -> None:
        evicted = self.owner[slots]
        self.slot[evicted[evicted >= 0]] = -1
        self.slot[missing], self.owner[slots], self.last_use[slots] = slots, missing, self.clock
        new = self.points.take(missing)

        def fill(part: slice) -> None:
            tile = self.points.take(part)
            _fill(new.x @ tile.x.T, new.square, tile.square, *self.kernel, self.cache, slots, part.start)

        in_threads(fill, blocks(len(self.slot), TILE), kernel_cost(len(missing), self.points.x))


class LinearMatrix:
    """K = γ X Xᵀ needs no cache, as K v = γ X (Xᵀ v). `coef0` is left out: Σ β = 0 cancels it."""

    def __init__(self, kernel: Kernel, X: np.ndarray) -> None:
        if not kernel.gamma * Points.of(X).square.max() < 1e100:
            raise ValueError(OVERFLOW)
        self.gamma, self.X = kernel.gamma, X

    def block(self, rows: np.ndarray, out: np.ndarray) -> None:
        x = self.X[rows]
        np.matmul(self.gamma * x, x.T, out=out[: len(rows), : len(rows)])

    def times(self, columns: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.X @ (self.gamma * self.X[columns].T @ v)


@jit(_nrt=False)
def _gather(cache: np.ndarray, slots: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for a in range(len(slots)):
        if slots[a] >= 0:
            row = cache[slots[a]]
            for b in range(len(columns)):
                out[a, b] = row[np.uint64(columns[b])]


@jit(fuse=True, _nrt=False)
def _add_rows(cache: np.ndarray, slots: np.ndarray, v: np.ndarray, total: np.ndarray) -> None:
    for a in range(len(slots)):
        row, factor = cache[slots[a]], v[a]
        for k in range(len(total)):
            total[k] += factor * row[k]
