"""Puts a function of tensors into the form that `compare` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.kernels.layout import move
from scratchnet.nn.module import Module
from scratchnet.tensor import Tensor


def with_gradients(function: Callable[..., Tensor], device: str = "cpu", module: Module | None = None) -> Any:
    """`function` as one of NumPy arrays that returns `(value, pullback)`.

    Float arrays become tensors on `device`, and others are passed on. The gradients are those of each float
    input, as "input 0" and so on, and of the parameters of `module`, or of `function` if that is one.
    """
    module = function if isinstance(function, Module) else module

    def on_arrays(*arrays: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], dict[str, np.ndarray]]]:
        inputs = [Tensor(move(x, device), requires_grad=True) if x.dtype.kind == "f" else x for x in arrays]
        leaves = {f"input {index}": x for index, x in enumerate(inputs) if isinstance(x, Tensor)}
        if module is not None:
            module.zero_grad()
            leaves.update(module.named_parameters())
        output = function(*inputs)

        def pullback(upstream: np.ndarray) -> dict[str, np.ndarray]:
            output.backward(upstream)
            return {
                name: np.zeros(x.shape, x.dtype) if x.grad is None else x.grad.numpy()
                for name, x in leaves.items()
            }

        return output.numpy(), pullback

    return on_arrays
