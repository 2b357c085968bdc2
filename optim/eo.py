"""The equilibrium optimiser (EO): particles whose positions C settle like concentrations in a stirred tank.

The equilibrium pool holds four good points found so far, and their mean. In iteration t = 0..T-1, a particle
draws C_eq from the pool, uniform vectors λ and r, and uniform numbers r1 and r2. With the tank's volume at 1:

    τ = (1 - t/T)^(a2 t/T)
    F = a1 sign(r - 0.5) (e^(-λτ) - 1)
    G = g (C_eq - λC) F                       g = r1 / 2 if r2 ≥ GP, else 0
    C <- C_eq + (C - C_eq) F + G (1 - F) / λ

As τ falls, so does F, and the particles land ever nearer to the pool. A particle that got worse first returns
to where it was. The term C_eq - λC changes when the problem is shifted, and vanishes at the origin, which the
method therefore favours.

Source: Faramarzi, Heidarinejad, Stephens and Mirjalili 2020.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from optim.search import Callback, Cost, Search, SearchResult, Seed
from scratchnet.dispatch import definition
from scratchnet.kernels import jit

A1 = 2.0  # the weight of exploration
A2 = 1.0  # the weight of exploitation
GP = 0.5  # the generation probability: the chance of a move without the term G


@definition
@jit  # Numba compiles the loops
def settle(
    C: np.ndarray, pool: np.ndarray, tau: float, lam: np.ndarray, r: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The particles' new positions (N, d). A row of `draws` holds uniform numbers for C_eq, r1 and r2."""
    moved = np.empty_like(C)
    for i in range(len(C)):
        C_eq = pool[int(5 * draws[i, 0])]  # one of the pool's five rows, at random
        g = 0.5 * draws[i, 1] if draws[i, 2] >= GP else 0.0
        for j in range(C.shape[1]):
            F = math.copysign(A1, r[i, j] - 0.5) * (math.exp(-lam[i, j] * tau) - 1)  # the exponential term
            G = g * (C_eq[j] - lam[i, j] * C[i, j]) * F  # the generation rate
            moved[i, j] = C_eq[j] + (C[i, j] - C_eq[j]) * F + G * (1 - F) / lam[i, j]
    return moved


@definition
def equilibrium(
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
    """Minimise `cost` with particles that settle toward a pool of good points.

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
    A. Faramarzi, M. Heidarinejad, B. Stephens and S. Mirjalili, "Equilibrium optimizer: a novel optimization
    algorithm", Knowledge-Based Systems 191, 105190, 2020.

    Examples
    --------
    >>> from optim import equilibrium
    >>> found = equilibrium(lambda x: ((x - [1, -2]) ** 2).sum(axis=1), [-5, -5], 5, budget=3000)
    >>> found.position.round(1).tolist()
    [1.0, -2.0]
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    particles, rng = search.positions, search.rng
    memory, memory_costs = particles.copy(), np.full(population, math.inf)
    pool, pool_costs = np.zeros((5, particles.shape[1])), np.full(4, math.inf)
    for t, costs in search.generations():  # clips `search.positions` to the bounds, and scores them
        update_pool(pool, pool_costs, particles, costs)
        remember(particles, costs, memory, memory_costs)
        tau = (1 - t / search.iterations) ** (A2 * t / search.iterations)
        lam, r = 1 - rng.random(particles.shape), rng.random(particles.shape)  # λ is never 0
        particles = search.positions = settle(particles, pool, tau, lam, r, rng.random((population, 3)))
    return search.result()


@jit
def update_pool(pool: np.ndarray, pool_costs: np.ndarray, C: np.ndarray, costs: np.ndarray) -> None:
    """A particle takes the first of the four slots that it beats, unless it ties with an earlier one.

    As in the authors' code, the point that it displaces is dropped, not moved down a slot. The pool's
    fifth row is the mean of the four.
    """
    for i in range(len(C)):
        slot = 0
        while slot < 4 and costs[i] > pool_costs[slot]:
            slot += 1
        if slot < 4 and costs[i] < pool_costs[slot]:
            pool_costs[slot] = costs[i]
            for j in range(C.shape[1]):
                pool[slot, j] = C[i, j]
    for j in range(C.shape[1]):
        pool[4, j] = (pool[0, j] + pool[1, j] + pool[2, j] + pool[3, j]) / 4


@jit
def remember(C: np.ndarray, costs: np.ndarray, memory: np.ndarray, memory_costs: np.ndarray) -> None:
    """The paper's "memory saving": a particle that got worse returns to its last position, in `memory`."""
    for i in range(len(C)):
        better = memory[i] if memory_costs[i] < costs[i] else C[i]
        memory_costs[i] = min(memory_costs[i], costs[i])
        for j in range(C.shape[1]):
            C[i, j] = memory[i, j] = better[j]
