"""Sequential minimal optimisation: the solver of a two-class SVM.

With labels y = ±1 and βᵢ = yᵢ αᵢ, the classifier is f(x) = Σᵢ βᵢ K(xᵢ, x) + b, and the dual problem is

    maximise  Σᵢ yᵢ βᵢ - ½ Σᵢⱼ βᵢ βⱼ Kᵢⱼ    subject to  Σᵢ βᵢ = 0  and  lowᵢ ≤ βᵢ ≤ highᵢ,

where the bounds are (0, C) if yᵢ = 1 and (-C, 0) if not. Its gradient is gᵢ = yᵢ - Σⱼ Kᵢⱼ βⱼ. Raising βᵢ and
lowering βⱼ by the same λ keeps the sum, and pays while gᵢ > gⱼ. So β is optimal when no row that can rise
has a larger g than one that can fall. SMO (Platt) moves one such pair at a time.

`_move_pairs` is that algorithm. `solve` runs it on a few hundred rows at a time, whose block of K fits in the
processor's cache, and then brings the other rows' g up to date in one product.
"""

import warnings
from typing import Any

import numpy as np

from scratchnet.classic.gram import OVERFLOW, KernelMatrix, LinearKernelMatrix
from scratchnet.kernels import jit
from scratchnet.kernels.threads import stop_if_abandoned

WORKING_SET = 256  # rows; `_argmax` needs a power of two
MAGNITUDE = 2**63 - 1  # all bits of a float but its sign

Matrix = KernelMatrix | LinearKernelMatrix


def solve(
    K: Matrix, y: np.ndarray, C: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """β, b, and f at every row. A row whose C is 0 takes no part, so its f is that of an unseen row."""
    state = np.array([np.zeros(len(y)), y, np.minimum(y * C, 0), np.maximum(y * C, 0)])
    beta, g, low, high = state
    working, steps, steps_left = np.empty(0, np.int64), 0, int(max_iter)
    while True:
        stop_if_abandoned()
        rising, falling = np.where(beta < high, g, -np.inf), np.where(beta > low, g, np.inf)
        top, bottom = rising.max(), falling.min()
        if top - bottom < tol or steps_left <= 0:
            break
        working = _choose(rising, falling, working, laborious=steps > 20 * len(working))
        # A part of the problem is not worth solving exactly while the rest is far from solved.
        enough = tol if len(working) == len(y) else max(tol, (top - bottom) / 10)
        new, steps = _solve_part(K, working, state, float(enough), steps_left)
        change, beta[working] = new - beta[working], new
        g -= K.times(working[change != 0], change[change != 0])
        if not np.isfinite(g).all():
            raise ValueError(OVERFLOW)
        steps_left = steps_left - steps if change.any() else 0  # rounding can swallow every step
    if top - bottom >= tol:
        warnings.warn("the SVM did not converge: standardise X, lower C or raise max_iter", stacklevel=2)
    free = (low < beta) & (beta < high)  # these rows lie on the margin, where f = y and so b = g
    edges = [edge for edge in (top, bottom) if np.isfinite(edge)]  # without such rows, b lies between these
    b = g[free].mean() if free.any() else np.mean(edges or 0)
    return beta, float(b), y - g + b


def _choose(rising: np.ndarray, falling: np.ndarray, previous: np.ndarray, laborious: bool) -> np.ndarray:
    """The rows that most want to rise and to fall, beside those of the last set that are still free.

    If that set took many steps, they went to its free rows. Then few others are added, to keep steps cheap.
    """
    kept = previous[rising[previous] == falling[previous]][: WORKING_SET * 3 // 4]
    size = _whole_vectors(len(kept) + 16) if laborious else WORKING_SET
    if len(rising) <= size:
        return np.arange(len(rising))
    each = (size - len(kept)) // 2
    up, down = np.argpartition(-rising, each)[:each], np.argpartition(falling, each)[:each]
    chosen = np.concatenate([up, down, kept])
    return chosen[np.sort(np.unique(chosen, return_index=True)[1])]  # each once, the newest first


def _solve_part(
    K: Matrix, working: np.ndarray, state: np.ndarray, tol: float, most_steps: int
) -> tuple[np.ndarray, int]:
    """The working set's best β, with all others fixed, and the steps that this took."""
    q = len(working)
    padded = _whole_vectors(q)  # the added rows have no room to move
    block, part = np.zeros((padded, padded)), np.zeros((4, padded))
    K.block(working, block)
    part[:, :q] = state[:, working]
    beta, g, low, high = part
    steps = _move_pairs(block, beta, g, low, high, tol, min(most_steps, 100 * q))
    return beta[:q], steps


def _whole_vectors(rows: int) -> int:
    """Rounded up to a multiple of 32, so that the vectorised loops have no remainder."""
    return -(-rows // 32) * 32


@jit(fuse=True)
def _move_pairs(
    K: np.ndarray, beta: np.ndarray, g: np.ndarray, low: np.ndarray, high: np.ndarray,
    tol: float, most_steps: int,
) -> int:  # fmt: skip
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
            g_k = g[k]  # read before the test, or the loop is not vectorised
            merit[k] = g_k if beta[k] < high[k] else -np.inf
        i = _argmax(merit)
        K_i, K_ii, g_i, improvable = K[i], diagonal[i], merit[i], False
        for k in range(n):
            slope = max(g_i - g[k], 0.0) * (beta[k] > low[k])
            merit[k] = slope * slope / max(K_ii + diagonal[k] - 2.0 * K_i[k], 1e-12)
            improvable |= slope >= tol
        if not improvable:
            return step
        j = _argmax(merit)
        K_j, room_i, room_j = K[j], high[i] - beta[i], beta[j] - low[j]
        lam = min((g_i - g[j]) / max(K_ii + diagonal[j] - 2.0 * K_i[j], 1e-12), room_i, room_j)
        beta[i] = high[i] if lam == room_i else beta[i] + lam  # exactly on the bound, whatever the rounding
        beta[j] = low[j] if lam == room_j else beta[j] - lam
        for k in range(n):
            g[k] -= lam * (K_i[k] - K_j[k])
    return most_steps


@jit(_nrt=False)
def _argmax(values: np.ndarray) -> int:
    """The index of the first largest value, as one maximum of integers, which the compiler can vectorise.

    Read as integers, positive floats keep their order, and negative ones do once their magnitude is inverted.
    Each one's last bits give way to its index.
    """
    best, last = -MAGNITUDE - 1, WORKING_SET - 1
    for k in range(len(values)):
        bits: Any = np.float64(values[k]).view(np.int64)
        bits ^= (bits >> 63) & MAGNITUDE
        best = max(best, (bits & ~last) | (last - k))
    return last - (best & last)
