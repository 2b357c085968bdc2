"""Conventions of the other tensor ops. `a` holds the arguments, and `op(a)` is our result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from scratchnet import ops
from scratchnet.check.conventions.maxima import NAN_DROPPED, ties
from scratchnet.check.conventions.windows import IMAGE_LAYOUTS
from scratchnet.check.recipe import Arguments, Convention, Op, by_equations, switch, with_options
from scratchnet.tensor import Tensor

NUDGE = 2.0**-50  # off a kink, but far inside any tolerance


def _nudged(op: Op, a: Arguments, side: int) -> Tensor:
    return op(a | {"x": a["x"] + side * NUDGE})


KINKS = [
    Convention(
        "kink: right slope", "At a kink the gradient is that to its right.", lambda op, a: _nudged(op, a, 1)
    ),
    Convention(
        "kink: left slope", "At a kink the gradient is that to its left.", lambda op, a: _nudged(op, a, -1)
    ),
    Convention(
        "kink: mean slope",
        "At a kink the gradient is the mean of both sides'.",
        lambda op, a: (_nudged(op, a, 1) + _nudged(op, a, -1)) * 0.5,
    ),
    NAN_DROPPED,
]
LEAKY_RELU = [
    *[
        with_options(f"slope: {s}", f"The negative slope is {s}.", negative_slope=s)
        for s in (0.01, 0.1, 0.2, 0.3)
    ],
    *KINKS,
]


def reduced_axes(a: Arguments) -> tuple[int, ...]:
    return normalize_axis_tuple(range(a["x"].ndim) if a["axis"] is None else a["axis"], a["x"].ndim)


def _reduced_last(a: Arguments, y: Tensor) -> tuple[Tensor, bool]:
    x, axes = a["x"], sorted(reduced_axes(a))
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose(*kept, *axes).reshape(y.array.size, -1), True


MAX = [*ties(_reduced_last), NAN_DROPPED]
MAXIMUM = ties(lambda a, y: (ops.stack([a[side] + 0 * y for side in ("left", "right")], -1), True))
SOFTMAX = [with_options(f"axis: {k}", f"The softmax runs over axis {k}.", axis=k) for k in (0, 1, -1)]
LINEAR = [Convention("weights: (in, out)", "Weight matrices are transposed.", layout={"weight": (1, 0)})]
FLATTEN = [
    Convention(
        "order: channels last",
        "A pixel's channels follow each other in the flat row.",
        lambda op, a: op(a | {"x": a["x"].transpose(0, *range(2, a["x"].ndim), 1)}),
    )
]
RESPONSE_NORM = [
    Convention(
        "alpha: not divided",
        "α multiplies the sum of squares, not their mean.",
        lambda op, a: op(a | {"alpha": a["alpha"] * a["size"]}),
    ),
    *IMAGE_LAYOUTS,
]


def _spread(name: str, meaning: str, spread: Callable[[Tensor, int, float], Tensor]) -> Convention:
    """Batch norm that divides by `spread(variance, count, eps)`."""

    def rewrite(op: Op, a: Arguments) -> Any:
        results, x, axes = op(a), a["x"], (0, *range(2, a["x"].ndim))
        column = (-1, *[1] * (x.ndim - 2))
        if a["training"]:
            centred, count = x - x.mean(axes, keepdims=True), x.array.size // x.shape[1]
            variance = (centred * centred).mean(axes, keepdims=True)
        else:
            centred, count = x - a["running_mean"].reshape(column), 0
            variance = a["running_var"].reshape(column)
        y = centred / spread(variance, count, a["eps"])
        y = y if a["weight"] is None else y * a["weight"].reshape(column)
        y = y if a["bias"] is None else y + a["bias"].reshape(column)
        return results | {"value": ops.relu(y) if a["relu"] else y}

    return Convention(name, meaning, rewrite)


def _biased_running_variance(op: Op, a: Arguments) -> Any:
    if not a["training"] or a["running_var"] is None:
        return op(a)
    kept, count = (1 - a["momentum"]) * a["running_var"].numpy(), a["x"].array.size // a["x"].shape[1]
    results = op(a)
    return results | {"running_var": Tensor(kept + (results["running_var"].numpy() - kept) * (1 - 1 / count))}


MODES = switch(
    "training",
    ("mode: training", "Batch norm uses the batch's statistics."),
    ("mode: evaluation", "Batch norm uses its running statistics."),
)
BATCH_NORM = [
    *MODES,
    with_options("eps: 0.001", "Batch norm's eps is 0.001.", eps=1e-3),
    with_options("eps: 1e-05", "Batch norm's eps is 0.00001.", eps=1e-5),
    Convention(
        "momentum of the old",
        "The momentum weighs the old running value, not the batch's.",
        lambda op, a: op(a | {"momentum": 1 - a["momentum"]}),
    ),
    Convention("running variance: biased", "The running variance divides by n.", _biased_running_variance),
    _spread(
        "variance: unbiased",
        "The batch is normalised by the variance that divides by n − 1.",
        lambda variance, n, eps: ops.sqrt(variance * (n / (n - 1) if n else 1) + eps),
    ),
    _spread(
        "variance: eps outside the root",
        "The divisor is √variance + eps.",
        lambda variance, n, eps: ops.sqrt(variance + 1e-200) + eps,
    ),
    *IMAGE_LAYOUTS,
]


def _gates(name: str, meaning: str, order: list[int], signs: tuple[int, ...] = (1, 1, 1)) -> Convention:
    """Our gates r, z, n are their blocks of rows in this `order`, with these `signs`."""

    def ours(w: Tensor) -> Tensor:
        blocks = w.reshape(3, -1)
        gates = [blocks[k] * sign for k, sign in zip(order, signs, strict=True)]
        return ops.concatenate(gates).reshape(w.shape)

    def rewrite(op: Op, a: Arguments) -> Any:
        weights = [key for key in a if key.startswith(("weight_", "bias_")) and a[key] is not None]
        return op(a | {key: ours(a[key]) for key in weights})

    return Convention(name, meaning, rewrite)


GRU = [
    _gates("gates: z, r, n", "The update gate's rows come before the reset gate's.", [1, 0, 2]),
    # 1 - sigmoid(a) = sigmoid(-a)
    _gates("update gate swapped", "h ← z n + (1 − z) h.", [0, 1, 2], (1, -1, 1)),
    *switch(
        "reset_after",
        ("reset: after the product", "n = tanh(W x + b + r (U h + c))."),
        ("reset: before the product", "n = tanh(W x + b + U (r h) + c)."),
    ),
    Convention("axes: batch first", "Sequences are (N, T, F).", layout={"x": (1, 0, 2), "value": (1, 0, 2)}),
    Convention(
        "weights: (in, out)",
        "Weight matrices are transposed.",
        layout={f"weight_{kind}{layer}": (1, 0) for kind in ("ih", "hh") for layer in ("", "_l0")},
    ),
]


def _route(a: Arguments) -> Tensor:
    """`ops.dynamic_routing` as its equations, with the choices that the conventions below put into `a`."""
    u_hat = a["u_hat"] if "u_hat" in a else ops.capsule_predictions(a["u"], a["weight"])
    b = Tensor(np.zeros((*u_hat.shape[:3], 1)))
    for _ in range(a["rounds"]):
        v = ops.squash((ops.softmax(b, a.get("over", 2)) * u_hat).sum(1))
        agreement = (u_hat * v[:, None]).sum(3, keepdims=True)
        b = b + (agreement.detach() if a.get("detached") else agreement)
    return v


ROUTING = [
    by_equations("routing: over the inputs", "The softmax runs over the input capsules.", _route, over=1),
    by_equations("couplings detached", "No gradient flows through the agreements.", _route, detached=True),
]
