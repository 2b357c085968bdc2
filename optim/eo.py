"""The equilibrium optimiser (Faramarzi, Heidarinejad, Stephens and Mirjalili 2020)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from optim.search import Callback, Cost, Search, SearchResult, Seed
from scratchnet.kernels import jit

A1 = 2.0  # the weight of exploration
A2 = 1.0  # the weight of exploitation
GP = 0.5  # the chance of a move without the generation term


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
    """Minimise `cost` with particles whose positions C settle like concentrations in a stirred tank.

    In iteration t = 0..T-1, a particle draws C_eq from a pool of four good points and their mean, uniform
    vectors λ and r, and uniform numbers r1 and r2. With the tank's volume at 1:

        τ = (1 - t/T)^(a2 t/T)
        F = a1 sign(r - 0.5) (e^(-λτ) - 1)
        G = g (C_eq - λC) F                       g = r1 / 2 if r2 >= GP, else 0
        C <- C_eq + (C - C_eq) F + G (1 - F) / λ

    A particle that got worse first returns to where it was. The term C_eq - λC changes when the problem is
    shifted, and vanishes at the origin, which the method therefore favours. The arguments are described in
    `optim.search`.
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    particles, rng = search.positions, search.rng
    memory, memory_costs = particles.copy(), np.full(population, math.inf)
    pool, pool_costs = np.zeros((5, particles.shape[1])), np.full(4, math.inf)
    for t, costs in search.generations():
        update_pool(pool, pool_costs, particles, costs)
        remember(particles, costs, memory, memory_costs)
        tau = (1 - t / search.iterations) ** (A2 * t / search.iterations)
        lam, r = 1 - rng.random(particles.shape), rng.random(particles.shape)  # λ is never 0
        settle(particles, pool, tau, lam, r, rng.random((population, 3)))
    return search.result()


@jit
def update_pool(pool: np.ndarray, pool_costs: np.ndarray, C: np.ndarray, costs: np.ndarray) -> None:
    """A particle takes the first of the four slots that it beats, unless it ties with an earlier one.

    As in the authors' code, the point that it displaces is dropped, not moved down a slot.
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
    """Give each particle, and its memory, the better of their two positions."""
    for i in range(len(C)):
        better = memory[i] if memory_costs[i] < costs[i] else C[i]
        memory_costs[i] = min(memory_costs[i], costs[i])
        for j in range(C.shape[1]):
            C[i, j] = memory[i, j] = better[j]


@jit
def settle(
    C: np.ndarray, pool: np.ndarray, tau: float, lam: np.ndarray, r: np.ndarray, draws: np.ndarray
) -> None:
    """Move the particles C in place. A row of `draws` holds the choice from the pool, r1 and r2."""
    for i in range(len(C)):
        C_eq = pool[int(5 * draws[i, 0])]
        g = 0.5 * draws[i, 1] if draws[i, 2] >= GP else 0.0
        for j in range(C.shape[1]):
            F = math.copysign(A1, r[i, j] - 0.5) * (math.exp(-lam[i, j] * tau) - 1)
            G = g * (C_eq[j] - lam[i, j] * C[i, j]) * F
            C[i, j] = C_eq[j] + (C[i, j] - C_eq[j]) * F + G * (1 - F) / lam[i, j]
