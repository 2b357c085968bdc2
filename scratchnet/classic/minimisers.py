"""Minimising a loss over one vector of parameters. A loss returns its value and its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.kernels import jit
from scratchnet.kernels.threads import blocks, one_blas_thread

Loss = Callable[..., tuple[float, np.ndarray]]
BATCH, RATE, PATIENCE = 200, 1e-3, 10  # scikit-learn's


def lbfgs(
    loss: Loss, start: np.ndarray, max_iter: int, tol: float, bounds: Any = None
) -> tuple[np.ndarray, int]:
    """The parameters once no slope exceeds `tol`, or after `max_iter` iterations, and the iterations made."""
    from scipy.optimize import minimize  # slow to import, so only on use

    options = {"maxiter": max_iter, "maxfun": 50 * max_iter, "maxls": 50, "gtol": tol, "ftol": 1e-14}
    with one_blas_thread():
        result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    if result.nit == 0 and np.abs(result.jac).max() > max(tol, 1):
        raise ValueError("the loss is too steep to take a first step: standardise the features")
    return _finite(result.x, result.fun), result.nit


def adam(
    loss: Loss, start: np.ndarray, max_iter: int, tol: float, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The same by Adam on shuffled batches, `loss(parameters, batch)`; optim/adam.py explains the step.

    An iteration is one pass over the rows. It stops once more than PATIENCE in a row gain less than `tol`.
    """
    parameters, m, v = start.copy(), np.zeros_like(start), np.zeros_like(start)
    t, passes, idle, best = 0, 0, 0, np.inf
    while passes < max_iter and idle <= PATIENCE:
        order, mean = rng.permutation(rows), 0.0
        for part in blocks(rows, BATCH):
            batch = order[part]
            value, g = loss(parameters, batch)
            mean += value * len(batch) / rows
            t += 1
            _adam_step(parameters, g, m, v, RATE * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t))
        idle = 0 if mean < best - tol else idle + 1
        best = min(best, mean)
        passes += 1
    return _finite(parameters, best), passes


@jit(fuse=True)
def _adam_step(parameters: np.ndarray, g: np.ndarray, m: np.ndarray, v: np.ndarray, rate: float) -> None:
    for i in range(len(g)):
        m[i] = 0.9 * m[i] + 0.1 * g[i]
        v[i] = 0.999 * v[i] + 0.001 * g[i] * g[i]
        parameters[i] -= rate * m[i] / (np.sqrt(v[i]) + 1e-8)


def _finite(parameters: np.ndarray, value: float) -> np.ndarray:
    if not (np.isfinite(parameters).all() and np.isfinite(value)):
        raise ValueError("the loss overflows: standardise the features")
    return parameters
