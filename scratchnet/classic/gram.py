"""An SVM's kernel function K(x, z), and the matrix Kᵢⱼ = K(xᵢ, xⱼ) in bounded memory.

The solver asks two things of that matrix: the `block` of a few rows with each other, and `times`, the product
of a few of its columns with a vector.
"""

from typing import NamedTuple

import numpy as np

from scratchnet.kernels import jit
from scratchnet.kernels.scalar import exp
from scratchnet.kernels.threads import blocks, in_threads

TILE = 512  # columns computed at once, so that the products stay in the processor's cache
DEGREE_BITS = 5
OVERFLOW = "the kernel overflows: standardise the features, or lower gamma or degree"


class Points(NamedTuple):
    x: np.ndarray
    square: np.ndarray  # |x|² of each row

    @staticmethod
    def of(rows: np.ndarray) -> "Points":
        return Points(rows, np.einsum("ij,ij->i", rows, rows))

    def take(self, which: np.ndarray | slice) -> "Points":
        return Points(self.x[which], self.square[which])


def work(rows: int, points: Points) -> float:
    """About the nanoseconds that K takes, between so many rows and the points."""
    return rows * (len(points.x) + points.x.size / 30)


class KernelFunction(NamedTuple):
    """K(x, z) = exp(-γ |x - z|²) if `gaussian`, and (γ x·z + coef0)^degree if not.

    As |x - z|² = |x|² + |z|² - 2 x·z, both come from one matrix product. That is taken in float64, since the
    difference cancels; K itself is float32, as in LIBSVM's cache.
    """

    gaussian: bool
    gamma: float
    coef0: float
    degree: int

    @property
    def linear(self) -> bool:
        return self.degree == 1 and not self.gaussian

    def times(self, a: Points, b: Points, v: np.ndarray) -> np.ndarray:
        """K(a, b) @ v. A linear kernel needs no K; it leaves out `coef0`, which an SVM's Σ β = 0 cancels."""
        return a.x @ (self.gamma * b.x.T @ v) if self.linear else self(a, b) @ v

    def __call__(self, a: Points, b: Points) -> np.ndarray:
        K = np.empty((len(a.x), len(b.x)), np.float32)
        self.fill(a, b, K, np.arange(len(K)), 0)
        return K

    def fill(self, a: Points, b: Points, K: np.ndarray, rows: np.ndarray, first: int) -> None:
        """K[rows[i], first + j] = K(aᵢ, bⱼ)."""
        if not _fill(a.x @ b.x.T, a.square, b.square, *self, K, rows, first):
            raise ValueError(OVERFLOW)


@jit(fuse=True, _nrt=False)
def _fill(
    dots: np.ndarray, a_square: np.ndarray, b_square: np.ndarray,
    gaussian: bool, gamma: float, coef0: float, degree: int,
    K: np.ndarray, rows: np.ndarray, first: int,
) -> bool:  # fmt: skip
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
    return finite


@jit(forceinline=True)
def _power(base: float, degree: int) -> float:
    """By repeated squaring. A fixed number of rounds lets the loop around it be vectorised."""
    result = 1.0
    for bit in range(DEGREE_BITS):
        result = result * base if degree >> bit & 1 else result
        base *= base
    return result


class KernelMatrix:
    """Computes a row when it is first needed, and caches it. The row unused for longest makes room."""

    def __init__(self, function: KernelFunction, points: Points, megabytes: float, least_rows: int) -> None:
        n = len(points.x)
        capacity = min(n, max(least_rows, int(megabytes * 2**20 / (4 * n))))
        self.function, self.points = function, points
        self.cache = np.empty((capacity, n), np.float32)
        self.slot = np.full(n, -1)  # where in the cache each point's row is
        self.owner = np.full(capacity, -1)  # the reverse
        self.last_use, self.clock = np.zeros(capacity, np.int64), 0

    def block(self, rows: np.ndarray, out: np.ndarray) -> None:
        """out[a, b] = K[rows[a], rows[b]]. Many of these rows will not move, so long ones stay unfinished."""
        slots = self.slot[rows] if len(self.slot) > 8 * len(rows) else self._fetch(rows)
        _gather(self.cache, slots, rows, out)
        if len(missing := np.flatnonzero(slots < 0)):
            points = self.points.take(rows)
            out[missing, : len(rows)] = self.function(points.take(missing), points)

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
            self.function.fill(new, self.points.take(part), self.cache, slots, part.start)

        in_threads(fill, blocks(len(self.slot), TILE), work(len(missing), self.points))


class LinearKernelMatrix:
    """K = γ X Xᵀ needs no cache, as K v = γ X (Xᵀ v)."""

    def __init__(self, function: KernelFunction, points: Points) -> None:
        if not function.gamma * points.square.max() < 1e100:
            raise ValueError(OVERFLOW)
        self.function, self.points = function, points

    def block(self, rows: np.ndarray, out: np.ndarray) -> None:
        x = self.points.x[rows]
        np.matmul(self.function.gamma * x, x.T, out=out[: len(rows), : len(rows)])

    def times(self, columns: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.function.times(self.points, self.points.take(columns), v)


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
