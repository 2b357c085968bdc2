"""Five standard benchmark functions, with the bounds of the Harris hawks authors' code. The minima are 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def sphere(x: np.ndarray) -> np.ndarray:
    """One smooth bowl."""
    return (x * x).sum(axis=1)


def rosenbrock(x: np.ndarray) -> np.ndarray:
    """A curved valley with a nearly flat floor."""
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2).sum(axis=1)


def rastrigin(x: np.ndarray) -> np.ndarray:
    """A bowl with a pit near every point of whole numbers."""
    return (x * x - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=1)


def ackley(x: np.ndarray) -> np.ndarray:
    """A funnel in a pitted plain."""
    d = x.shape[1]
    funnel = np.exp(-0.2 * np.sqrt(sphere(x) / d))
    pits = np.exp(np.cos(2 * np.pi * x).sum(axis=1) / d)
    return -20 * funnel - pits + 20 + np.e


def griewank(x: np.ndarray) -> np.ndarray:
    """A wide bowl with fine ripples."""
    return sphere(x) / 4000 - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1) + 1


@dataclass(frozen=True)
class Landscape:
    function: Callable[[np.ndarray], np.ndarray]  # (n, d) -> (n,)
    bound: float  # every coordinate lies within ± this
    optimum: float = 0.0  # in every coordinate

    def shift(self, dimensions: int) -> np.ndarray:
        """A fixed move of up to 40% of the bound.

        It differs from coordinate to coordinate, because a move along the diagonal still flatters HHO.
        """
        return 0.4 * self.bound * np.sin(2.4 * np.arange(dimensions) + 1)


LANDSCAPES = {
    "sphere": Landscape(sphere, 100),
    "rosenbrock": Landscape(rosenbrock, 30, optimum=1),
    "rastrigin": Landscape(rastrigin, 5.12),
    "ackley": Landscape(ackley, 32),
    "griewank": Landscape(griewank, 600),
}
