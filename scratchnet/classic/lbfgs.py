"""Minimising a smooth loss, with SciPy's L-BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.classic.threads import one_blas_thread

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # parameters -> the loss and its gradient


def minimise(
    loss: Loss, start: np.ndarray, max_iter: int, tol: float, bounds: Any = None
) -> tuple[np.ndarray, int]:
    """The parameters once no slope exceeds `tol`, or after `max_iter` iterations, and the iterations made."""
    from scipy.optimize import minimize  # slow to import, so only on use

    options = {"maxiter": max_iter, "maxfun": 50 * max_iter, "maxls": 50, "gtol": tol, "ftol": 1e-14}
    with one_blas_thread():
        result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    if not np.isfinite(result.x).all() or not np.isfinite(result.fun):
        raise ValueError("the loss overflows: standardise the features")
    return result.x, result.nit
