"""Which of equal maxima get the gradient, and what a maximum does with a NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.check.recipe import Arguments, Convention, Op
from scratchnet.tensor import Tensor

NAN_DROPPED = Convention(
    "NaN dropped", "A NaN need not reach the result.", leaves_open=lambda a: np.isnan(a["x"]).any()
)

# Each maps the winners along the last axis to their shares of the gradient.
TIES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "first": ("The first of equal maxima gets the gradient.", lambda w: w & (w.cumsum(-1) == 1)),
    "last": (
        "The last of equal maxima gets the gradient.",
        lambda w: w & (w.cumsum(-1) == w.sum(-1)[..., None]),
    ),
    "shared": ("Equal maxima share the gradient.", lambda w: w / np.maximum(w.sum(-1)[..., None], 1)),
    "all": ("Each of equal maxima gets the whole gradient.", lambda w: w),
}


def ties(candidates: Callable[[Arguments, Tensor], tuple[Tensor, Any]]) -> list[Convention]:
    """`candidates(a, y)` gives those of each maximum along a last axis, and which of them are real."""

    def convention(name: str) -> Convention:
        def rewrite(op: Op, a: Arguments) -> Tensor:
            y = op(a)
            x, real = candidates(a, y)
            column = (*x.shape[:-1], 1)
            shares = TIES[name][1]((x.numpy() == y.numpy().reshape(column)) & real)
            return Tensor.from_op("ties", y.array, (x, lambda dy: dy.reshape(column) * shares))

        return Convention(f"ties: {name}", TIES[name][0], rewrite)

    return [convention(name) for name in TIES]
