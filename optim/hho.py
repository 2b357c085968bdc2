"""Harris hawks optimisation (HHO): hawks close in on the best point so far, the rabbit b, as it tires.

In iteration t = 0..T-1 the hawks x move one after another. Each draws the rabbit's escaping energy
E = 2 (1 - t/T) U(-1, 1), its jump J = 2 (1 - U(0, 1)), and uniform numbers q, r1 and r2. With m the hawks'
mean, and x_k a random hawk, the new position is:

    exploration    |E| ≥ 1         q < 0.5   perch by a hawk   x_k - r1 |x_k - 2 r2 x|
                                   q ≥ 0.5   perch at random   (b - m) - r1 (lower + r2 (upper - lower))
    exploitation   0.5 ≤ |E| < 1   q ≥ 0.5   soft besiege      (b - x) - E |J b - x|
                                   q < 0.5   soft dive         Y = b - E |J b - x|
                   |E| < 0.5       q ≥ 0.5   hard besiege      b - E |b - x|
                                   q < 0.5   hard dive         Y = b - E |J b - m|

A diving hawk takes Y if that is better than x, else Z = Y + a Lévy flight if that is, else it stays.
b - x and b - m are steps, but are used as positions. So hawks land at the origin, wherever the optimum is.

Source: Heidari, Mirjalili, Faris, Aljarah, Mafarja and Chen 2019. Here one draw q serves as the paper's q and
its r, since a hawk needs only one of them.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from optim.search import Callback, Cost, Search, SearchResult, Seed
from scratchnet.dispatch import definition
from scratchnet.kernels import jit

BETA = 1.5  # the Lévy flight's exponent
SIGMA = (  # of Mantegna's algorithm for its steps
    math.gamma(1 + BETA)
    * math.sin(math.pi * BETA / 2)
    / (math.gamma((1 + BETA) / 2) * BETA * 2 ** ((BETA - 1) / 2))
) ** (1 / BETA)


@definition
@jit  # Numba compiles the loops
def hunt(
    X: np.ndarray,
    first: int,
    total: np.ndarray,
    b: np.ndarray,
    energy: float,
    draws: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    Y: np.ndarray,
) -> int:
    """Move the hawks X in place, from hawk `first` on, until one dives.

    A dive needs the cost function, which compiled code cannot call. So this returns the diving hawk's index,
    with its aim in Y, or -1 when all have moved. `total` is kept as the sum of X, for the mean m. b is the
    rabbit, `energy` is 2 (1 - t/T), and a row of `draws` holds uniform numbers for E, J, q, k, r1 and r2.
    """
    N = len(X)
    for i in range(first, N):
        E, J, q = energy * (2 * draws[i, 0] - 1), 2 * (1 - draws[i, 1]), draws[i, 2]
        k, r1, r2 = int(N * draws[i, 3]), draws[i, 4], draws[i, 5]
        for j in range(len(b)):
            x, m = X[i, j], total[j] / N
            if abs(E) >= 1 and q < 0.5:  # perch by a hawk
                Y[j] = X[k, j] - r1 * abs(X[k, j] - 2 * r2 * x)
            elif abs(E) >= 1:  # perch at random
                Y[j] = (b[j] - m) - r1 * (lower[j] + r2 * (upper[j] - lower[j]))
            elif q < 0.5:  # soft or hard dive
                Y[j] = b[j] - E * abs(J * b[j] - (x if abs(E) >= 0.5 else m))
            elif abs(E) >= 0.5:  # soft besiege
                Y[j] = (b[j] - x) - E * abs(J * b[j] - x)
            else:  # hard besiege
                Y[j] = b[j] - E * abs(b[j] - x)
        if abs(E) < 1 and q < 0.5:
            return i
        for j in range(len(b)):
            total[j] += Y[j] - X[i, j]
            X[i, j] = Y[j]
    return -1


def dive(search: Search, Y: np.ndarray, to_beat: float) -> np.ndarray | None:
    """Y or Z, whichever first costs less than `to_beat`. None if neither does, or the budget runs out."""
    if search.evaluations < search.budget and search.score(Y)[0] < to_beat:
        return Y[0]
    if search.evaluations < search.budget:
        d = Y.shape[1]
        add_levy_flight(Y[0], search.rng.random((d,)), search.rng.standard_normal((2, d)))
        if search.score(Y)[0] < to_beat:
            return Y[0]
    return None


@jit
def add_levy_flight(Y: np.ndarray, S: np.ndarray, normal: np.ndarray) -> None:
    """Z = Y + S σ u / |v|^(1/β), in place, for uniform S and the two rows u and v of `normal`.

    This follows the authors' code. Their text takes uniform u and v, and a hundredth of the step.
    """
    for j in range(len(Y)):
        Y[j] += S[j] * SIGMA * normal[0, j] / abs(normal[1, j]) ** (1 / BETA)


@definition
def harris_hawks(
    cost: Cost,
    lower: ArrayLike,
    upper: ArrayLike,
    population: int = 30,
    iterations: int | None = None,
    seed: Seed = 0,
    *,
    budget: int | None = None,
    start: ArrayLike | None = None,
    callback: Callback | None = None,
) -> SearchResult:
    """Minimise `cost` with hawks that close in on the best point so far.

    As in the authors' code, dives are scored one by one and unclipped, so `cost` may be asked about a point
    outside the bounds; the result never is one. Dives count as evaluations, so under a `budget`, t/T is the
    share of it that is spent.

    Parameters
    ----------
    cost : callable
        Maps an (n, d) array of positions to their n costs.
    lower, upper : array of shape (d,), or float
        The bounds of each coordinate.
    population, iterations, seed, budget, start, callback
        The same for every search: see `optim.search`.

    Returns
    -------
    SearchResult

    References
    ----------
    A. A. Heidari, S. Mirjalili, H. Faris, I. Aljarah, M. Mafarja and H. Chen, "Harris hawks optimization:
    algorithm and applications", Future Generation Computer Systems 97, 849-872, 2019.

    Examples
    --------
    >>> from optim import harris_hawks
    >>> found = harris_hawks(lambda x: ((x - [1, -2]) ** 2).sum(axis=1), [-5, -5], 5, budget=3000)
    >>> found.position.round(1).tolist()
    [1.0, -2.0]
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    hawks = search.positions
    for t, costs in search.generations():  # clips `search.positions` to the bounds, and scores them
        rabbit = search.best  # a dive that beats it takes its place in the next iteration
        elapsed = max(t / search.iterations, (search.evaluations - population) / search.budget)
        energy = 2 * (1 - elapsed)
        draws = search.rng.random((population, 6))
        total, Y = hawks.sum(axis=0), np.empty((1, len(rabbit)))
        i = -1  # `hunt` cannot call the cost, so it stops at each hawk i that dives, and goes on after it
        while (i := hunt(hawks, i + 1, total, rabbit, energy, draws, search.lower, search.upper, Y[0])) >= 0:
            landing = dive(search, Y, costs[i])
            if landing is not None:
                total += landing - hawks[i]
                hawks[i] = landing
    return search.result()
