"""Moth-flame optimisation (Mirjalili 2015, Knowledge-Based Systems 89, 228-249)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from optim.search import Callback, Cost, Search, SearchResult, Seed
from scratchnet.kernels import jit


def moth_flame(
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
    """Minimise `cost` with N moths, each of which spirals round one of the N best points found: the flames.

    In iteration l = 1..T, each coordinate of moth i draws its own t from [a, 1] and moves to

        M_i <- |F_i - M_i| e^t cos(2πt) + F_min(i, n)         a = -1 - l/T,  n = round(N - l (N - 1) / T)

    So the n flames that still draw moths dwindle to one. As in the author's code, a moth beyond n measures
    its distance to its own flame but circles flame n, and the flames learn of a generation one iteration
    late. The arguments are described in `optim.search`.
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    moths, T = search.positions, search.iterations
    previous: list[np.ndarray] = []  # the last generation's moths, and their costs
    for iteration, costs in search.generations():
        l = iteration + 1
        if l == 1:
            flames, flame_costs = brightest(moths, costs, population)
        else:
            old_moths, old_costs = previous
            known = np.concatenate((old_moths, flames))
            known_costs = np.concatenate((old_costs, flame_costs))
            flames, flame_costs = brightest(known, known_costs, population)
        previous = [moths.copy(), costs]
        a = -1 - l / T
        t = a + (1 - a) * search.rng.random(moths.shape, np.float32)
        fly(moths, flames, flame_count(population, l, T), spiral(t))
    return search.result()


def brightest(points: np.ndarray, costs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` cheapest points and their costs, the cheapest first."""
    order = costs.argsort(kind="stable")[:count]
    return points[order], costs[order]


def flame_count(N: int, l: int, T: int) -> int:
    """Halves round up, as in MATLAB."""
    return math.floor(N - l * (N - 1) / T + 0.5)


def spiral(t: np.ndarray) -> np.ndarray:
    """Where a moth lands, in multiples of its distance. NumPy vectorises this for float32."""
    return np.exp(t) * np.cos(2 * math.pi * t)


@jit
def fly(M: np.ndarray, F: np.ndarray, n: int, reach: np.ndarray) -> None:
    """Move the moths M in place, with `reach` from `spiral`."""
    for i in range(len(M)):
        for j in range(M.shape[1]):
            D = abs(F[i, j] - M[i, j])
            M[i, j] = D * reach[i, j] + F[min(i, n - 1), j]
