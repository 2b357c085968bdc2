"""An SVM's kernel function K(x, z), and a bounded cache of the rows of its matrix."""

from typing import NamedTuple

import numpy as np

from scratchnet.classic.threads import blocks, in_threads
from scratchnet.kernels import jit
from scratchnet.kernels.scalar import exp

TILE = 512  # columns computed at once, so that the products stay in the processor's cache


class Points(NamedTuple):
    x: np.ndarray
    square: np.ndarray  # |x|² of each row

    @staticmethod
    def of(rows: np.ndarray) -> "Points":
        return Points(rows, np.einsum("ij,ij->i", rows, rows))

    def take(self, which: np.ndarray | slice) -> "Points":
        return Points(self.x[which], self.square[which])


class KernelFunction(NamedTuple):
    """K(x, z) = exp(-γ |x - z|²) if `gaussian`, and (γ x·z + coef0)^degree if not.

    As |x - z|² = |x|² + |z|² - 2 x·z, both come from one matrix product. That is taken in float64, since the
    difference cancels; K itself is float32, as in LIBSVM's cache.
    """

    gaussian: bool
    gamma: float
    coef0: float
    degree: int

    def fill(self, a: Points, b: Points, K: np.ndarray, rows: np.ndarray, first: int) -> None:
        """K[rows[i], first + j] = K(aᵢ, bⱼ)."""
        if not _fill(a.x @ b.x.T, a.square, b.square, *self, K, rows, first):
            raise ValueError("the kernel overflows: standardise the features, or lower gamma or degree")


@jit(fuse=True)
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
                k[j] = 1
            for _ in range(degree):
                for j in range(len(dot)):
                    k[j] *= gamma * dot[j] + coef0
                    finite &= abs(k[j]) < np.inf
    return finite


class KernelCache:
    """Rows of the matrix K(xᵢ, xⱼ), computed when first asked for. The row unused for longest makes room."""

    def __init__(self, function: KernelFunction, points: Points, megabytes: float, least_rows: int) -> None:
        n = len(points.x)
        capacity = min(n, max(least_rows, int(megabytes * 2**20 / (4 * n))))
        self.function, self.points = function, points
        self.K = np.empty((capacity, n), np.float32)
        self.slot = np.full(n, -1)  # where in K each point's row is
        self.owner = np.full(capacity, -1)  # the reverse
        self.last_use, self.clock = np.zeros(capacity, np.int64), 0

    def slots(self, wanted: np.ndarray) -> np.ndarray:
        """Where in K the rows of the `wanted` points are, until the next call."""
        self.clock += 1
        slots = self.slot[wanted]
        self.last_use[slots[slots >= 0]] = self.clock
        if len(missing := wanted[slots < 0]):
            self._compute(missing, np.argsort(self.last_use, kind="stable")[: len(missing)])
        return self.slot[wanted]

    def _compute(self, missing: np.ndarray, slots: np.ndarray) -> None:
        evicted = self.owner[slots]
        self.slot[evicted[evicted >= 0]] = -1
        self.slot[missing], self.owner[slots], self.last_use[slots] = slots, missing, self.clock
        new = self.points.take(missing)

        def fill(part: slice) -> None:
            self.function.fill(new, self.points.take(part), self.K, slots, part.start)

        in_threads(fill, blocks(len(self.slot), TILE), work=len(missing) * self.points.x.size / 30)
