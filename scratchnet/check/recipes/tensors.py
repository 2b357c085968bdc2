"""The inputs of each op. `d` draws arrays, and `a` holds the options and, for `terms`, the inputs too."""

import math
from typing import Any

import numpy as np

from scratchnet.check.conventions import tensors as known
from scratchnet.check.conventions import windows
from scratchnet.check.draws import NUMBER_EDGES, Draw
from scratchnet.check.recipe import Arguments, Recipe
from scratchnet.check.recipes.dropout import DROPOUT
from scratchnet.check.running import Arrays

WITH_NAN = (*NUMBER_EDGES, "NaN")
POSITIVE_EDGES = ("tiny", "large", "column-major")


def any_x(d: Draw, a: Arguments) -> Arrays:
    return {"x": d.numbers(*d.shape())}


def _rows(d: Draw, a: Arguments) -> Arrays:
    return {"x": d.numbers(*d.shape(d.h, d.w))}


def _images(d: Draw, channels: int, span: Any) -> np.ndarray:
    """Large enough for a window that spans these rows and columns."""
    return d.numbers(*d.shape(d.n, channels, d.h + span[0] - 1, d.w + span[1] - 1))


def per_channel(a: Arguments) -> float:
    return a["x"].size / math.prod(a["x"].shape[1:2])


def longest_side(a: Arguments) -> float:
    return max(max(x.shape, default=1) for x in a.values() if isinstance(x, np.ndarray))


def _pair(first: str, second: str, draw_first: Any, draw_second: Any, **more: Any) -> Recipe:
    """With the option `broadcast=True`, the second input lacks the first axis and has 1 for the third."""

    def draw(d: Draw, a: Arguments) -> Arrays:
        shape = d.shape()
        other = [1 if axis == 2 else n for axis, n in enumerate(shape)][1:] if a["broadcast"] else shape
        return {first: draw_first(d, *shape), second: draw_second(d, *other)}

    def terms(a: Arguments) -> float:
        return max(np.size(a[first]) / np.size(a[second]), 1)

    return Recipe(draw, terms, settings={"broadcast": False}, **more)


def _matmul(d: Draw, a: Arguments) -> Arrays:
    left = d.numbers(*d.shape(d.h, d.c))
    return {"left": left, "right": d.normal(left.shape[-1], d.w, fan_in=left.shape[-1])}


def _linear(d: Draw, a: Arguments) -> Arrays:
    x = d.numbers(*d.shape(d.h, d.c))
    return {"x": x, "weight": d.normal(d.k, x.shape[-1], fan_in=x.shape[-1]), "bias": d.normal(d.k)}


def _convolution(transposed: bool) -> Recipe:
    def draw(d: Draw, a: Arguments) -> Arrays:
        kernel = np.broadcast_to(a["kernel_size"], 2).tolist()
        x = _images(d, d.c, (1, 1) if transposed else windows.reach(a, kernel))
        channels = (x.shape[1], d.k) if transposed else (d.k, x.shape[1])
        weight = d.normal(*channels, *kernel, fan_in=x.shape[1] * math.prod(kernel))
        return {"x": x, "weight": weight, "bias": d.normal(d.k)}

    def terms(a: Arguments) -> float:
        return max(a["weight"].size / min(a["weight"].shape[:2]), per_channel(a))

    conventions = windows.TRANSPOSED_CONVOLUTION if transposed else windows.CONVOLUTION
    return Recipe(draw, terms, conventions, settings={"kernel_size": 3})


def _pooled(d: Draw, a: Arguments) -> Arrays:
    return {"x": _images(d, d.c, windows.reach(a, a["kernel_size"]))}


def _window(a: Arguments) -> float:
    return windows.reach(a, a["kernel_size"]).prod()


def _resized(a: Arguments) -> float:
    """A gradient sums over the outputs that share a pixel, and a position is as exact as its size allows."""
    sides = a["x"].shape[2:]
    new = np.multiply(sides, a["scale_factor"]) if a["size"] is None else np.broadcast_to(a["size"], 2)
    return max(*sides, *new, new.prod() / math.prod(sides))


def batch_shape(d: Draw, channels: int) -> tuple[int, ...]:
    """A channel has at least eight numbers: with fewer, its gradient cancels."""
    return d.shape(d.n + 1, channels, d.h + 1, d.w + 1)


def _batch(d: Draw, a: Arguments) -> Arrays:
    x = d.numbers(*batch_shape(d, d.c))
    C = x.shape[1]
    running = {name: d.statistic(name, C) for name in ("running_mean", "running_var")}
    return {"x": x, **running, "weight": d.uniform(C), "bias": d.normal(C)}


def with_statistics(y: Any, a: Arguments) -> dict[str, Any]:
    return {"value": y} | {name: a[name] for name in ("running_mean", "running_var") if a[name] is not None}


def _capsules(d: Draw, a: Arguments) -> Arrays:
    u = d.numbers(*d.shape(d.n, d.w, d.c))
    return {"u": u, "weight": d.normal(u.shape[1], d.k, d.h, u.shape[2], fan_in=u.shape[2])}


def _predictions(d: Draw, a: Arguments) -> Arrays:
    u_hat = d.numbers(*d.shape(d.n, d.w, d.k + 1, d.h))
    return {"u_hat": u_hat / math.sqrt(u_hat.shape[1])}


def _sequence(d: Draw, a: Arguments) -> Arrays:
    x, H = d.numbers(*d.shape(d.h, d.n, d.c)), d.k
    N, F = x.shape[1:]
    weights = {"weight_ih": d.normal(3 * H, F, fan_in=F), "weight_hh": d.normal(3 * H, H, fan_in=H)}
    return {"x": x, "h0": d.normal(N, H), **weights, "bias_ih": d.normal(3 * H), "bias_hh": d.normal(3 * H)}


def _joined(reference: Any, a: Arguments) -> Any:
    return reference([a.pop("first"), a.pop("second")], **a)


POINTWISE = Recipe(any_x)
KINKED = Recipe(any_x, conventions=known.KINKS, edges=WITH_NAN)
POSITIVE = Recipe(lambda d, a: {"x": d.positive(*d.shape())}, edges=POSITIVE_EDGES)
ARITHMETIC = _pair("left", "right", Draw.numbers, Draw.normal)
REDUCTION = Recipe(any_x, lambda a: math.prod(a["x"].shape[axis] for axis in known.reduced_axes(a)))
ROWS = Recipe(_rows, longest_side)
JOINED = Recipe(lambda d, a: {"first": d.numbers(*d.shape()), "second": d.normal(*d.shape())}, call=_joined)
IMAGES = Recipe(any_x, per_channel, windows.IMAGE_LAYOUTS)

OPS = {
    **dict.fromkeys(("negative", "exp", "sigmoid", "tanh", "reshape", "transpose", "pad"), POINTWISE),
    **dict.fromkeys(("abs", "relu", "clip"), KINKED),
    **dict.fromkeys(("log", "sqrt"), POSITIVE),
    **dict.fromkeys(("add", "subtract", "multiply"), ARITHMETIC),
    **dict.fromkeys(("sum", "mean"), REDUCTION),
    **dict.fromkeys(("concatenate", "stack"), JOINED),
    **dict.fromkeys(("length", "squash"), ROWS),
    **dict.fromkeys(("softmax", "log_softmax"), ROWS.but(conventions=known.SOFTMAX)),
    "leaky_relu": KINKED.but(conventions=known.LEAKY_RELU),
    "divide": _pair("left", "right", Draw.numbers, Draw.uniform),
    "power": _pair("base", "exponent", Draw.uniform, Draw.normal, edges=["column-major"]),
    "maximum": _pair("left", "right", Draw.numbers, Draw.numbers, conventions=known.MAXIMUM),
    "max": REDUCTION.but(conventions=known.MAX, edges=WITH_NAN),
    "flatten": POINTWISE.but(conventions=known.FLATTEN),
    "index": Recipe(any_x, longest_side),
    "matmul": Recipe(_matmul, longest_side),
    "linear": Recipe(_linear, longest_side, known.LINEAR),
    "conv2d": _convolution(transposed=False),
    "conv_transpose2d": _convolution(transposed=True),
    "max_pool2d": Recipe(_pooled, _window, windows.MAX_POOL, WITH_NAN),
    "avg_pool2d": Recipe(_pooled, _window, windows.AVERAGE_POOL),
    "global_avg_pool2d": IMAGES,
    "global_max_pool2d": Recipe(any_x, conventions=windows.GLOBAL_MAX_POOL, edges=WITH_NAN),
    "resize": Recipe(any_x, _resized, windows.RESIZE),
    "batch_norm": Recipe(
        _batch, per_channel, known.BATCH_NORM, call=lambda reference, a: with_statistics(reference(**a), a)
    ),
    "local_response_norm": Recipe(any_x, lambda a: a["size"], known.RESPONSE_NORM),
    "dropout": DROPOUT,
    "capsule_predictions": Recipe(_capsules, lambda a: a["weight"].size / a["u"].shape[1]),
    "dynamic_routing": Recipe(_predictions, lambda a: a["rounds"] * a["u_hat"][0].size, known.ROUTING),
    "gru": Recipe(_sequence, lambda a: a["x"].size + a["h0"].size, known.GRU),
}
