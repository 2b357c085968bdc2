"""Baselines to measure the other searches against. No move of theirs depends on a cost."""

import numpy as np
from numpy.typing import ArrayLike

from optim.search import Callback, Cost, Search, SearchResult, Seed
from scratchnet.dispatch import definition


@definition
def random_search(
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
    """Minimise `cost` by drawing every population afresh, uniformly within the bounds.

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
    J. Bergstra and Y. Bengio, "Random search for hyper-parameter optimization", JMLR 13, 2012.

    Examples
    --------
    >>> from optim import random_search
    >>> found = random_search(lambda x: abs(x[:, 0] - 3), 0, 10, budget=1000)
    >>> found.position.round().tolist(), found.evaluations
    ([3.0], 1000)
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    for _ in search.generations():
        search.positions[:] = search.rng.uniform(search.lower, search.upper, search.positions.shape)
    return search.result()


@definition
def blind_hawks(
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
    """The update that the paper of examples/fcm_hho_cnn.py calls Harris hawks, its equation 14, repaired:

        A <- 2 v2 A + (1 - v1) / v1 · B C            v1 and v2 uniform

    As printed it has the new A as a factor on its right too, which forces A = 0. The paper does not define
    the coefficient B and the distance C, so we take the whale optimiser's, whose step its equation 10 is:
    B = 2 (1 - t/T) U(-1, 1) and C = |2 U(0, 1) A_k - A|, for a random hawk k.

    No move depends on any cost, hence the name, and the step has no finite mean. It is an ablation, not a
    method to use.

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

    Examples
    --------
    >>> from optim import blind_hawks
    >>> paths = [], []
    >>> for sign, path in zip((1, -1), paths):  # opposite costs, and yet the same moves
    ...     _ = blind_hawks(lambda x: path.append(x.tolist()) or sign * x[:, 0], -1, 1, budget=90)
    >>> paths[0] == paths[1]
    True
    """
    search = Search(cost, lower, upper, population, iterations, seed, budget, start, callback)
    A = search.positions
    for t, _ in search.generations():
        v1, v2, r1, r2 = 1 - search.rng.random((4, population, 1))  # v1 is never 0
        B = 2 * (1 - t / search.iterations) * (2 * r1 - 1)
        C = np.abs(2 * r2 * A[search.rng.integers(population, size=population)] - A)
        A[:] = 2 * v2 * A + (1 - v1) / v1 * B * C
    return search.result()
