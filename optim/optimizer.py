"""What the gradient optimisers share: the loop over parameters, their state, and clipping."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from optim.clipping import clip_grad_norm
from scratchnet.arguments import positive_number
from scratchnet.kernels import Array, device_of, to_host
from scratchnet.kernels.layout import copy, flat, like, zeros_like
from scratchnet.kernels.strides import is_dense
from scratchnet.nn.module import copy_like
from scratchnet.tensor import Tensor


class Optimizer:
    """A subclass names the arrays that it keeps for each parameter, and writes `update`."""

    slots: tuple[str, ...] = ()

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, max_grad_norm: float | None
    ) -> None:
        given = [parameters] if isinstance(parameters, Tensor) else [*parameters]
        if not given or not all(isinstance(parameter, Tensor) for parameter in given):
            raise TypeError(f"{type(self).__name__}: needs one or more tensors, such as model.parameters()")
        self.parameters = [*{id(parameter): parameter for parameter in given}.values()]
        self.require_below(math.inf, lr=lr, weight_decay=weight_decay)
        if max_grad_norm is not None:
            positive_number(f"{type(self).__name__}: max_grad_norm", max_grad_norm)
        self.lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self.steps = [0] * len(self.parameters)
        self.state: list[list[Array]] = [[] for _ in self.parameters]  # filled at a parameter's first step

    def update(self, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
        """Take step t, counted from 1, in place. Weights, gradient and state are flat arrays."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, lr_factor: float = 1.0) -> None:
        """Move every parameter that has a gradient. A schedule gives the `lr_factor`."""
        if self.max_grad_norm is not None:
            clip_grad_norm(self.parameters, self.max_grad_norm)
        lr = self.lr * lr_factor
        for index, parameter in enumerate(self.parameters):
            if parameter.grad is None:
                continue
            if not is_dense(parameter.data):  # a slice of some larger array
                parameter.data = copy(parameter.data)
            w, g = parameter.data, parameter.grad.data
            if (w.shape, w.dtype, device_of(w)) != (g.shape, g.dtype, device_of(g)):
                raise ValueError(
                    f"{type(self).__name__}: parameter {_describe(w)} has gradient {_describe(g)}"
                )
            state = [_follow(array, w) for array in self.state[index]] or [zeros_like(w) for _ in self.slots]
            self.state[index] = state
            self.steps[index] += 1
            self.update(flat(w), flat(like(g, w)), [*map(flat, state)], lr, self.steps[index])

    def settings(self) -> dict[str, Any]:
        """The optimiser's name and its numbers, as plain Python values."""
        names = [name for name in vars(self) if name not in ("parameters", "steps", "state", "slots")]
        numbers = {name: np.asarray(getattr(self, name)).tolist() for name in names}
        return {"optimizer": type(self).__name__, **numbers}

    def state_dict(self) -> dict[str, np.ndarray]:
        """NumPy copies of the state, under "steps" and names such as "0.velocity"."""
        arrays = {
            f"{index}.{slot}": np.array(to_host(array), order="C")
            for index, state in enumerate(self.state)
            for slot, array in zip(self.slots, state, strict=False)
        }
        return {"steps": np.array(self.steps, np.int64), **arrays}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        steps = np.asarray(state.get("steps", [])).tolist()
        shapes = {"steps": (len(self.parameters),)} | {
            f"{index}.{slot}": parameter.shape
            for index, (parameter, taken) in enumerate(zip(self.parameters, steps, strict=False))
            for slot in (self.slots if taken else ())
        }
        found = {name: np.shape(array) for name, array in state.items()}
        if faults := sorted({name for name, _ in shapes.items() ^ found.items()}):
            raise ValueError(f"the state dict does not fit this {type(self).__name__} at {', '.join(faults)}")
        self.steps = steps
        self.state = [
            [copy_like(state[f"{index}.{slot}"], parameter.data) for slot in self.slots if steps[index]]
            for index, parameter in enumerate(self.parameters)
        ]

    def require_below(self, limit: float, **settings: float) -> None:
        for name, value in settings.items():
            if not 0 <= value < limit:
                raise ValueError(f"{type(self).__name__}: {name} must lie in [0, {limit}), not {value}")


def _follow(array: Array, w: Array) -> Array:
    """State goes where its parameter has gone, after `model.to` or `model.astype`."""
    if array.dtype != w.dtype or type(array) is not type(w):
        return copy_like(to_host(array), w)
    return array if array.strides == w.strides else like(array, w)


def _describe(array: Array) -> str:
    return f"{array.shape} {array.dtype} on {device_of(array)}"
