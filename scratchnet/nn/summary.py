"""A table of a network's layers."""

import math
from typing import Any

import numpy as np

from scratchnet.nn.inference import evaluating, run
from scratchnet.nn.module import Module


def summary(model: Module, *input_shapes: tuple[int, ...]) -> str:
    """Each layer in the order that it runs, with its output's shape and its number of parameters.

    An input shape includes the batch: `print(summary(model, (1, 1, 128, 128)))`. The model is left as it was.
    """
    rows = [("layer", "type", "output", "parameters")]
    counted: set[int] = set()

    def add_row(name: str, module: Module, output: Any) -> None:
        # A module ends after those inside it, so the parameters that are left are its own.
        own = [parameter for parameter in module.parameters() if id(parameter) not in counted]
        counted.update(map(id, own))
        if own or len([*module.named_modules()]) == 1:
            rows.append((name, type(module).__name__, _shapes(output), f"{_count(own):,}"))

    with evaluating(model), model.watch(add_row):
        run(model, tuple(np.zeros(shape, np.float32) for shape in input_shapes))

    a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [f"{name:<{a}}  {kind:<{b}}  {shape:<{c}}  {count:>{d}}" for name, kind, shape, count in rows]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    total = f"{_count(model.parameters()):,} parameters, {_count(trainable):,} of them trainable"
    return "\n".join([*lines, total])


def _count(parameters: list[Any]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters)


def _shapes(output: Any) -> str:
    return ", ".join(map(_shapes, output)) if isinstance(output, list | tuple) else str(output.shape)
