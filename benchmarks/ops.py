"""Every other op against PyTorch: forward plus backward at three sizes, and a tiny forward call."""

import numpy as np

from benchmarks._versus_torch import race_op

SIZES = {
    "tiny": (2, 3, 4, 4),
    "small": (4, 16, 24, 24),
    "medium": (8, 48, 56, 56),
    "large": (16, 64, 112, 112),
}
PICKED = np.array([1, 0, 1])


def image(n, c, h, w):
    return [(n, c, h, w)]


def two_images(n, c, h, w):
    return [(n, c, h, w)] * 2


def per_channel(n, c, h, w):
    return [(n, c, h, w), (c, 1, 1)]


def matrix(n, c, h, w):
    return [(n * h * w // 4, 4 * c)]


def capsules(n, c, h, w):
    return [(n, c * h * w // 32 + 1, 3, 16)]


def unary(name):
    return lambda f, x: getattr(f, name)(x), image


def binary(name):
    return lambda f, a, b: getattr(f, name)(a, b), two_images


OPS = {
    **{name: binary(name) for name in ("add", "subtract", "multiply", "divide", "power", "maximum")},
    **{
        name: unary(name)
        for name in ("negative", "exp", "log", "sqrt", "abs", "relu", "leaky_relu", "sigmoid", "tanh")
    },
    "add, broadcast": (lambda f, a, b: a + b, per_channel),
    "multiply, by a number": (lambda f, x: x * 3.0, image),
    "clip": (lambda f, x: f.clip(x, -0.5, 0.5), image),
    **{name: unary(name) for name in ("sum", "mean", "max", "global_avg_pool2d", "global_max_pool2d")},
    "sum, channels": (lambda f, x: f.sum(x, 1), image),
    "max, channels": (lambda f, x: f.max(x, 1), image),
    "softmax, rows": (lambda f, x: f.softmax(x, 1), matrix),
    "softmax, columns": (lambda f, x: f.softmax(x, 0), matrix),
    "log_softmax, channels": (lambda f, x: f.log_softmax(x, 1), image),
    "flatten": (lambda f, x: f.flatten(x, 1), lambda n, c, h, w: [(n, c, h * w)]),
    "transpose": (lambda f, x: f.transpose(x, (1, 0)), matrix),
    "concatenate": (lambda f, a, b: f.concatenate([a, b], 1), two_images),
    "stack": (lambda f, a, b: f.stack([a, b], 0), two_images),
    "pad": (lambda f, x: f.pad(x, ((0, 0), (0, 0), (1, 2), (2, 1))), image),
    "index, slices": (lambda f, x: x[:, 1:, ::2], image),
    "index, array": (lambda f, x: x[PICKED], image),
    "max_pool2d, 2x2": (lambda f, x: f.max_pool2d(x, 2), image),
    "max_pool2d, 3x3 stride 2": (lambda f, x: f.max_pool2d(x, 3, 2, 1), image),
    "avg_pool2d, 2x2": (lambda f, x: f.avg_pool2d(x, 2), image),
    "avg_pool2d, 3x3 stride 1": (lambda f, x: f.avg_pool2d(x, 3, 1, 1), image),
    "resize, nearest": (lambda f, x: f.resize(x, scale_factor=2), image),
    "resize, bilinear": (lambda f, x: f.resize(x, scale_factor=2, mode="bilinear"), image),
    "batch_norm": (
        lambda f, x, gamma, beta: f.batch_norm(x, None, None, gamma, beta, True),
        lambda n, c, h, w: [(n, c, h, w), (c,), (c,)],
    ),
    "local_response_norm": (lambda f, x: f.local_response_norm(x, 5), image),
    "matmul": (lambda f, a, b: f.matmul(a, b), lambda n, c, h, w: [(n * h, c * n), (c * n, w * n)]),
    "matmul, batched": (lambda f, a, b: f.matmul(a, b), lambda n, c, h, w: [(n * n, h, c), (n * n, c, w)]),
    "linear": (
        lambda f, *inputs: f.linear(*inputs),
        lambda n, c, h, w: [(4 * n, c * h), (n * w, c * h), (n * w,)],
    ),
    "squash": (lambda f, x: f.squash(x), lambda n, c, h, w: [(n, c * h * w // 8, 8)]),
    "length": (lambda f, x: f.length(x), lambda n, c, h, w: [(n, c * h * w // 16, 16)]),
    "capsule_predictions": (
        lambda f, u, weight: f.capsule_predictions(u, weight),
        lambda n, c, h, w: [(n, c * h, 8), (c * h, 3, 16, 8)],
    ),
    "dynamic_routing": (lambda f, u: f.dynamic_routing(u * 0.1), capsules),
}
POSITIVE = {"divide", "power", "log", "sqrt"}


def run():
    for size, shape in SIZES.items():
        for name, (call, shapes) in OPS.items():
            order = (1, 2, 3, 0) if name == "capsule_predictions" else None
            race_op(f"{size}: {name}", call, shapes(*shape), order, size != "tiny", name in POSITIVE)
