"""The inputs and conventions of convolution, pooling and resizing.

scratchnet/check/recipe.py explains the names `d`, `a` and `op`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet import ops
from scratchnet.check.calling import Arrays
from scratchnet.check.cases import Draw
from scratchnet.check.recipe import Arguments, Convention, Op, Recipe, switch, with_options
from scratchnet.check.recipes.tensors import IMAGE_LAYOUTS, NAN_DROPPED, WITH_NAN, any_x, per_channel, ties
from scratchnet.tensor import Tensor

# numpy.pad's name of each border, and what lies left of the row a b c d.
BORDERS = {"edge": "a a", "symmetric": "b a", "reflect": "c b", "wrap": "c d", "constant": "0 0"}


def border(mode: str, rewrite: Callable[..., Any]) -> Convention:
    return Convention(f"border: {mode}", f"Left of the row a b c d lies {BORDERS[mode]}.", rewrite)


def reach(a: Arguments, kernel: Any) -> np.ndarray:
    """The rows and columns that a kernel spans."""
    return np.broadcast_to(np.multiply(a.get("dilation", 1), np.subtract(kernel, 1)) + 1, 2)


def _images(d: Draw, channels: int, span: Any) -> np.ndarray:
    """Large enough for a window that spans these rows and columns."""
    return d.numbers(*d.shape(d.n, channels, d.h + span[0] - 1, d.w + span[1] - 1))


# Convolution.


def _convolution(transposed: bool) -> Recipe:
    def draw(d: Draw, a: Arguments) -> Arrays:
        kernel = np.broadcast_to(a["kernel_size"], 2).tolist()
        x = _images(d, d.c, (1, 1) if transposed else reach(a, kernel))
        channels = (x.shape[1], d.k) if transposed else (d.k, x.shape[1])
        weight = d.normal(*channels, *kernel, fan_in=x.shape[1] * math.prod(kernel))
        return {"x": x, "weight": weight, "bias": d.normal(d.k)}

    def terms(a: Arguments) -> float:
        return max(a["weight"].size / min(a["weight"].shape[:2]), per_channel(a))

    conventions = TRANSPOSED_CONVOLUTION if transposed else CONVOLUTION
    return Recipe(draw, terms, conventions, settings={"kernel_size": 3})


def _weights(name: str, meaning: str, axes: tuple[int, ...]) -> Convention:
    return Convention(f"weights: {name}", meaning, layout={"weight": axes})


def _same(a: Arguments) -> np.ndarray:
    """The rows and columns of padding that give ceil(n / stride) outputs."""
    image, stride = np.array(a["x"].shape[2:]), np.array(a["stride"])
    return np.maximum((-(-image // stride) - 1) * stride + reach(a, a["weight"].shape[2:]) - image, 0)


def _sides(before: Any, after: Any) -> list[list[int]]:
    return np.stack([before, after], axis=1).tolist()


def _padding(name: str, meaning: str, sides: Callable[[np.ndarray, np.ndarray], Any]) -> Convention:
    """`sides(same, span)` is the padding (before, after), from `_same` and the kernel's reach."""

    def rewrite(op: Op, a: Arguments) -> Any:
        return op(a | {"padding": _sides(*sides(_same(a), reach(a, a["weight"].shape[2:])))})

    return Convention(f"padding: {name}", meaning, rewrite)


def _border(mode: Any) -> Convention:
    def rewrite(op: Op, a: Arguments) -> Any:
        x, padding = a["x"], a["padding"]
        if isinstance(padding, str):
            total = _same(a) * (padding == "same")
            padding = _sides(total // 2, total - total // 2)
        padding = np.broadcast_to(padding, 2) if np.ndim(padding) < 2 else padding
        rows, columns = (np.pad(np.arange(n), p, mode) for n, p in zip(x.shape[2:], padding, strict=True))
        return op(a | {"x": x[:, :, rows[:, None], columns], "padding": 0})

    return border(mode, rewrite)


FLIPPED = Convention(
    "flipped kernel",
    "The kernel is turned by 180°, as in a true convolution.",
    lambda op, a: op(a | {"weight": a["weight"][:, :, ::-1, ::-1]}),
)
CONVOLUTION = [
    FLIPPED,
    _padding(
        "half the kernel", "Half the kernel on every side, at any stride.", lambda _, k: (k // 2, k // 2)
    ),
    _padding(
        "odd pixel before", "'Same' puts its odd pixel above and left.", lambda s, _: (s - s // 2, s // 2)
    ),
    _padding(
        "odd pixel after", "'Same' puts its odd pixel below and right.", lambda s, _: (s // 2, s - s // 2)
    ),
    _padding("full", "Every overlap of kernel and image gives an output.", lambda _, k: (k - 1, k - 1)),
    with_options("padding: none", "The kernel stays inside the image.", padding=0),
    *[_border(mode) for mode in BORDERS if mode != "constant"],
    *IMAGE_LAYOUTS,
    _weights("HWIO", "Kernels are (height, width, in, out).", (2, 3, 1, 0)),
    _weights("OHWI", "Kernels are (out, height, width, in).", (0, 2, 3, 1)),
]
TRANSPOSED_CONVOLUTION = [
    FLIPPED,
    *IMAGE_LAYOUTS,
    _weights("HWIO", "Kernels are (height, width, in, out).", (2, 3, 0, 1)),
    _weights("HWOI", "Kernels are (height, width, out, in).", (2, 3, 1, 0)),
    _weights("OIHW", "Kernels are (out, in, height, width).", (1, 0, 2, 3)),
]


# Pooling.


def _pooled(d: Draw, a: Arguments) -> Arrays:
    return {"x": _images(d, d.c, reach(a, a["kernel_size"]))}


def _window(a: Arguments) -> float:
    return reach(a, a["kernel_size"]).prod()


def _windows(a: Arguments, y: Tensor) -> tuple[Tensor, np.ndarray]:
    """The pixels under each output, (N, C, h, w, taps), and which of them lie inside the image."""
    x, kernel = a["x"], np.broadcast_to(a["kernel_size"], 2)
    stride, padding = np.broadcast_to(a["stride"] or kernel, 2), np.broadcast_to(a["padding"], 2)
    i, j = np.indices(y.shape[2:])[..., None]
    down, across = np.indices(kernel.tolist()).reshape(2, -1)
    rows, columns = i * stride[0] + down - padding[0], j * stride[1] + across - padding[1]
    within = rows.clip(0, x.shape[2] - 1), columns.clip(0, x.shape[3] - 1)
    return x[:, :, within[0], within[1]], (rows == within[0]) & (columns == within[1])


def _zeros_compete(op: Op, a: Arguments) -> Tensor:
    widths = [(p, p) for p in (0, 0, *np.broadcast_to(a["padding"], 2).tolist())]
    return op(a | {"x": ops.pad(a["x"], widths), "padding": 0})


def _average(counted: bool) -> Callable[[Op, Arguments], Tensor]:
    """The op itself, since the layer has no such option."""
    names = "x", "kernel_size", "stride", "padding", "ceil_mode"
    return lambda op, a: ops.avg_pool2d(**{name: a[name] for name in names}, count_include_pad=counted)


CEIL_MODE = switch(
    "ceil_mode",
    ("windows: ceil mode", "Windows that hang over the far edge are kept."),
    ("windows: floor mode", "Windows that hang over the far edge are dropped."),
)
MAX_POOL = [
    *CEIL_MODE,
    Convention("padding: zeros", "The padding is 0, and beats negative pixels.", _zeros_compete),
    *ties(_windows),
    NAN_DROPPED,
    *IMAGE_LAYOUTS,
]
GLOBAL_MAX_POOL = [*ties(lambda a, y: (a["x"].flatten(2), True)), NAN_DROPPED, *IMAGE_LAYOUTS]
AVERAGE_POOL = [
    *CEIL_MODE,
    Convention("padding: not counted", "A mean is over the pixels inside the image.", _average(False)),
    Convention("padding: counted", "A mean counts the padding as zeros.", _average(True)),
    *IMAGE_LAYOUTS,
]


# Resizing.


def _resized(a: Arguments) -> float:
    """A gradient sums over the outputs that share a pixel, and a position is as exact as its size allows."""
    sides = a["x"].shape[2:]
    new = np.multiply(sides, a["scale_factor"]) if a["size"] is None else np.broadcast_to(a["size"], 2)
    return max(*sides, *new, new.prod() / math.prod(sides))


def _sampling(name: str, meaning: str, mode: str, weights: Callable[..., np.ndarray]) -> Convention:
    """`weights(i, j, step)` says how much output pixel i takes of input pixel j, before they sum to 1."""

    def matrix(old: int, new: int) -> np.ndarray:
        W = weights(*np.ogrid[:new, :old], old / new)
        return W / W.sum(axis=1, keepdims=True)

    def rewrite(op: Op, a: Arguments) -> Tensor:
        x, y = a["x"], op(a)
        if a["mode"] != mode:
            return y
        R, C = map(matrix, x.shape[2:], y.shape[2:])
        return Tensor.from_op("resize", R @ x.numpy() @ C.T, (x, lambda dy: R.T @ dy @ C))

    return Convention(f"sampling: {name}", meaning, rewrite)


def _tent(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - abs(distance), 0)


RESIZE = [
    *switch(
        "align_corners",
        ("sampling: align_corners", "The first and last pixels of both images meet."),
        ("sampling: half-pixel", "The outer edges of both images meet: align_corners is off."),
    ),
    _sampling(
        "asymmetric", "Bilinear output i reads i · step.", "bilinear", lambda i, j, step: _tent(i * step - j)
    ),
    _sampling(
        "antialiased",
        "Shrinking widens the bilinear filter by the step.",
        "bilinear",
        lambda i, j, step: _tent(((i + 0.5) * step - 0.5 - j) / max(step, 1)),
    ),
    _sampling(
        "nearest centre",
        "Nearest output i reads ⌊(i + ½) step⌋.",
        "nearest",
        lambda i, j, step: np.floor((i + 0.5) * step + 1e-9) == j,
    ),
    *IMAGE_LAYOUTS,
]


OPS = {
    "conv2d": _convolution(transposed=False),
    "conv_transpose2d": _convolution(transposed=True),
    "max_pool2d": Recipe(_pooled, _window, MAX_POOL, WITH_NAN),
    "avg_pool2d": Recipe(_pooled, _window, AVERAGE_POOL),
    "global_avg_pool2d": Recipe(any_x, per_channel, IMAGE_LAYOUTS),
    "global_max_pool2d": Recipe(any_x, conventions=GLOBAL_MAX_POOL, edges=WITH_NAN),
    "resize": Recipe(any_x, _resized, RESIZE),
}
