"""What the gradient optimisers share: the loop over parameters, their state, and clipping."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from optim.clipping import clip_grad_norm
from scratchnet.arguments import positive_number
from scratchnet.kernels import Array, to_host
from scratchnet.kernels.arrays.layout import contiguous, copy, like, zeros_like
from scratchnet.kernels.arrays.strides import flat, is_dense, order_of
from scratchnet.nn.module import copy_like
from scratchnet.tensor import Tensor


class Optimizer:
    """A subclass names the arrays that it keeps for each parameter, and writes `update`."""

    slots: tuple[str, ...] = ()
    lr_scales: Sequence[float] = ()  # one for each parameter, once `scale_lr` has been called

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, max_grad_norm: float | None
    ) -> None:
        is_one = isinstance(parameters, Tensor) or not isinstance(parameters, Iterable)
        given: list[Any] = [parameters] if is_one else [*parameters]
        if not given or not all(isinstance(parameter, Tensor) for parameter in given):
            raise TypeError(f"{type(self).__name__}: needs one or more tensors, such as model.parameters()")
        self.parameters = [*{id(parameter): parameter for parameter in given}.values()]
        self.require_below(math.inf, lr=lr, weight_decay=weight_decay)
        if max_grad_norm is not None:
            positive_number(f"{type(self).__name__}: max_grad_norm", max_grad_norm)
        self.lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self.steps = [0] * len(self.parameters)
        self.state: list[list[Array]] = [[] for _ in self.parameters]  # filled at a parameter's first step
        self._views: dict[int, tuple[Any, ...]] = {}

    def scale_lr(self, parameters: Iterable[Tensor], factor: float) -> Self:
        """Let these parameters move at `factor` times the rate: pretrained layers want smaller steps."""
        self.require_below(math.inf, factor=factor)
        chosen = {id(parameter) for parameter in parameters}
        if not chosen <= {id(parameter) for parameter in self.parameters}:
            raise ValueError(f"scale_lr: this {type(self).__name__} does not hold all of those parameters")
        self.lr_scales = [
            factor if id(parameter) in chosen else self._lr_scale(index)
            for index, parameter in enumerate(self.parameters)
        ]
        return self

    def _lr_scale(self, index: int) -> float:
        return self.lr_scales[index] if self.lr_scales else 1.0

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
            w, g = parameter.array, parameter.grad.array
            if w.shape != g.shape or w.dtype != g.dtype or type(w) is not type(g):
                raise ValueError(
                    f"step: parameter {parameter.describe()} has gradient {parameter.grad.describe()}"
                )
            if index not in self._views or self._views[index][0] is not w:
                self._views[index] = self._lay_out(index)
            w, order, weights, state = self._views[index]
            self.steps[index] += 1
            parameter.guard.writes += 1
            gradient = contiguous(g.transpose(order)).ravel()
            self.update(weights, gradient, state, lr * self._lr_scale(index), self.steps[index])

    def _lay_out(self, index: int) -> tuple[Any, ...]:
        """A parameter's array, its memory order, and flat views of it and of its state in that order.

        They are kept until the parameter gets another array, as from `model.to`. The state then follows.
        """
        parameter = self.parameters[index]
        if not is_dense(parameter.array):  # a slice of some larger array
            parameter.replace(copy(parameter.array))
        w = parameter.array
        state = [_follow(array, w) for array in self.state[index]] or [zeros_like(w) for _ in self.slots]
        self.state[index] = state
        return w, order_of(w.strides), flat(w), [*map(flat, state)]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_views": {}}  # a copy of a view would no longer be a view

    def settings(self) -> dict[str, Any]:
        """The optimiser's name and its numbers, as plain Python values."""
        names = [
            name for name in vars(self) if name not in ("parameters", "steps", "state", "slots", "_views")
        ]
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
        self.steps, self._views = steps, {}
        self.state = [
            [copy_like(state[f"{index}.{slot}"], parameter.array) for slot in self.slots if steps[index]]
            for index, parameter in enumerate(self.parameters)
        ]

    def require_below(self, limit: float, **settings: float) -> None:
        for name, value in settings.items():
            if not 0 <= value < limit:
                raise ValueError(f"{type(self).__name__}: {name} must lie in [0, {limit}), not {value}")


def _follow(array: Array, w: Array) -> Array:
    """`array` with the dtype, device and memory order of `w`."""
    if array.dtype != w.dtype or type(array) is not type(w):
        return copy_like(to_host(array), w)
    return like(array, w)
