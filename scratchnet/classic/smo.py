"""Sequential minimal optimisation: the solver of a two-class SVM.

With labels y = ±1 and βᵢ = yᵢ αᵢ, the classifier is f(x) = Σᵢ βᵢ K(xᵢ, x) + b, and the dual problem is

    maximise  Σᵢ yᵢ βᵢ - ½ Σᵢⱼ βᵢ βⱼ Kᵢⱼ    subject to  Σᵢ βᵢ = 0  and  lowᵢ ≤ βᵢ ≤ highᵢ,

where the bounds are (0, C) if yᵢ = 1 and (-C, 0) if not. Its gradient is gᵢ = yᵢ - Σⱼ Kᵢⱼ βⱼ. Raising βᵢ and
lowering βⱼ by the same λ keeps the sum, and pays while gᵢ > gⱼ. So β is optimal when no row that can rise
has a larger g than one that can fall. SMO (Platt) moves one such pair at a time.

`_move_pairs` is that algorithm. `solve` runs it on a few hundred rows at a time, whose part of K fits in the
processor's cache, and whose rows of K come from one matrix product.
"""

import warnings

import numpy as np

from scratchnet.classic.gram import KernelCache
from scratchnet.kernels import jit
from scratchnet.kernels.scalar import maximum

WORKING_SET = 256  # rows


def solve(
    cache: KernelCache, y: np.ndarray, C: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """β, b, and f at every row. A row whose C is 0 takes no part, so its f is that of an unseen row."""
    low, high = np.minimum(y * C, 0), np.maximum(y * C, 0)
    beta, g = np.zeros(len(y)), y.copy()
    working, steps = np.empty(0, np.int64), 0
    while True:
        rising, falling = np.where(beta < high, g, -np.inf), np.where(beta > low, g, np.inf)
        top, bottom = rising.max(), falling.min()
        if top - bottom < tol:
            break
        if steps >= max_iter:
            warnings.warn(
                f"the SVM stopped short after {steps} steps: standardise X, or lower C", stacklevel=2
            )
            break
        working = _choose(rising, falling, working)
        # A part of the problem is not worth solving exactly while the rest is far from solved.
        enough = tol if len(working) == len(y) else max(tol, (top - bottom) / 10)
        steps += _improve(
            cache.K, cache.slots(working), working, beta, g, low, high, enough, max_iter - steps
        )
    free = (low < beta) & (beta < high)  # these rows lie on the margin, where f = y and so b = g
    b = g[free].mean() if free.any() else np.mean([edge for edge in (top, bottom) if np.isfinite(edge)] or 0)
    return beta, float(b), y - g + b


def _choose(rising: np.ndarray, falling: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The rows that most want to rise and to fall, beside those of the last set that are still free."""
    if len(rising) <= WORKING_SET:
        return np.arange(len(rising))
    kept = previous[rising[previous] == falling[previous]][: WORKING_SET * 3 // 4]
    each = (WORKING_SET - len(kept)) // 2
    chosen = np.concatenate(
        [np.argpartition(-rising, each)[:each], np.argpartition(falling, each)[:each], kept]
    )
    return chosen[np.sort(np.unique(chosen, return_index=True)[1])]


@jit(fuse=True)
def _improve(
    K: np.ndarray, slots: np.ndarray, working: np.ndarray, beta: np.ndarray, g: np.ndarray,
    low: np.ndarray, high: np.ndarray, tol: float, most_steps: int,
) -> int:  # fmt: skip
    """Solve for the working set's β with all others fixed, then bring every row's g up to date."""
    q = len(working)
    small_K, small = np.empty((q, q), np.float32), np.empty((4, q))
    for a, i in enumerate(working):
        small[0, a], small[1, a], small[2, a], small[3, a] = beta[i], g[i], low[i], high[i]
        row = K[slots[a]]
        for b in range(q):
            small_K[a, b] = row[np.uint64(working[b])]
    steps = _move_pairs(small_K, small[0], small[1], small[2], small[3], tol, min(most_steps, 100 * q))
    for a, i in enumerate(working):
        change, row = small[0, a] - beta[i], K[slots[a]]
        if change != 0:
            beta[i] = small[0, a]
            for k in range(len(g)):
                g[k] -= change * row[k]
    return max(steps, 1)


@jit(fuse=True)
def _move_pairs(
    K: np.ndarray,
    beta: np.ndarray,
    g: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tol: float,
    most_steps: int,
) -> int:
    """SMO, with the pairs chosen as in LIBSVM: i has the largest g, and j promises the largest gain with it.

    Along a pair's direction the objective is a parabola, of slope gᵢ - gⱼ and curvature Kᵢᵢ + Kⱼⱼ - 2 Kᵢⱼ.
    Its peak is at λ = slope / curvature, and gains slope² / (2 curvature).
    """
    n = len(beta)
    diagonal, merit = np.empty(n), np.empty(n)
    for k in range(n):
        diagonal[k] = K[k, k]
    for step in range(most_steps):
        for k in range(n):
            merit[k] = g[k] if beta[k] < high[k] else -np.inf
        i = _argmax(merit)
        K_i, K_ii, g_i, steepest = K[i], diagonal[i], merit[i], 0.0
        for k in range(n):
            slope = max(g_i - g[k], 0.0) if beta[k] > low[k] else 0.0
            merit[k] = slope * slope / max(K_ii + diagonal[k] - 2.0 * K_i[k], 1e-12)
            steepest = maximum(steepest, slope)
        if steepest < tol:
            return step
        j = _argmax(merit)
        K_j, room_i, room_j = K[j], high[i] - beta[i], beta[j] - low[j]
        lam = min((g_i - g[j]) / max(K_ii + diagonal[j] - 2.0 * K_i[j], 1e-12), room_i, room_j)
        beta[i] = high[i] if lam == room_i else beta[i] + lam  # exactly on the bound, whatever the rounding
        beta[j] = low[j] if lam == room_j else beta[j] - lam
        for k in range(n):
            g[k] -= lam * (np.float64(K_i[k]) - K_j[k])
    return most_steps


@jit(_nrt=False)
def _argmax(values: np.ndarray) -> int:
    """The index of the first largest value. Two loops without a branch are vectorised; the usual one is not."""
    top, last = -np.inf, len(values) - 1
    for k in range(len(values)):
        top = maximum(top, values[k])
    first = last
    for k in range(len(values)):
        first = min(first, k if values[k] == top else last)
    return first
