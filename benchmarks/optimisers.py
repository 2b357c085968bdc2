"""MFO, EO and HHO against mealpy, with the same cost, population and number of evaluations.

mealpy's updates depart from the authors', so the two sides are checked to do equal work, not to agree.
"""

from functools import partial
from typing import Any

import numpy as np
from mealpy import EO, HHO, MFO, FloatVar

from benchmarks._timing import race, wanted
from optim import SEARCHES

PEERS = {"mfo": MFO.OriginalMFO, "eo": EO.OriginalEO, "hho": HHO.OriginalHHO}
COSTS = {  # each takes one position or many, so both sides call the same code
    "sphere": lambda x: np.vecdot(x, x),
    "rastrigin": lambda x: (x * x - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=-1),
}
CONTESTS = [  # cost, dimensions, population, mealpy's iterations
    ("sphere", 30, 30, 500),
    ("rastrigin", 30, 30, 100),
    ("sphere", 5, 10, 100),
    ("sphere", 30, 200, 20),
    ("sphere", 300, 30, 100),
]


def theirs(method: str, cost: Any, dimensions: int, population: int, iterations: int) -> int:
    """Run mealpy with its log off, and count its evaluations."""
    count = 0

    def counted(x: np.ndarray) -> float:
        nonlocal count
        count += 1
        return cost(x)

    bounds = FloatVar(lb=[-5.0] * dimensions, ub=[5.0] * dimensions)
    problem = {"obj_func": counted, "bounds": bounds, "minmax": "min", "log_to": None}
    PEERS[method](epoch=iterations, pop_size=population).solve(problem, seed=0)
    return count


def ours(method: str, cost: Any, dimensions: int, population: int, budget: int) -> int:
    return SEARCHES[method](cost, np.full(dimensions, -5.0), 5.0, population, budget=budget).evaluations


def run() -> None:
    for name, dimensions, population, iterations in CONTESTS:
        for method in PEERS:
            job = method, COSTS[name], dimensions, population
            label = f"{method}, {name}, d={dimensions}, population {population}"
            if wanted(label):
                peer = partial(theirs, *job, iterations)
                race(label, partial(ours, *job, peer()), {"mealpy": peer}, int.__eq__, rounds=2, pause=0)
