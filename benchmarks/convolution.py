"""Convolution, forward plus backward, against PyTorch. A label gives batch × height × width, and channels."""

import statistics

import torch

from benchmarks._versus_torch import race_op

# fmt: off
VGG16 = [(4, 224, 3, 64), (4, 224, 64, 64), (4, 112, 64, 128), (4, 112, 128, 128), (8, 56, 128, 256),
         (8, 56, 256, 256), (8, 28, 256, 512), (8, 28, 512, 512), (16, 14, 512, 512)]
UNET = [(16, 128, 1, 16), (16, 128, 16, 16), (16, 64, 16, 32), (16, 64, 32, 32), (16, 32, 32, 64),
        (16, 32, 64, 64), (16, 16, 64, 128), (16, 16, 128, 128), (16, 32, 128, 64), (16, 64, 64, 32),
        (16, 128, 32, 16)]
# fmt: on
ODD = [(1, 224, 64, 64), (1, 28, 512, 512), (1, 14, 512, 512), (3, 91, 48, 88), (5, 37, 112, 56)]
KERNELS = [(1, 1, 1), (2, 1, 1), (5, 1, 1), (7, 1, 1), (3, 2, 1), (6, 4, 1), (9, 2, 1), (3, 1, 2), (5, 2, 3)]
SIZES = [(2, 20, 16, 16), (8, 56, 48, 64), (4, 80, 128, 96)]


def convolution(
    group: str, n: int, side: int, c: int, o: int, k: int = 3, s: int = 1, d: int = 1
) -> float | None:
    return race_op(
        f"{group}, {n}x{side}x{side}, {c} to {o}",
        lambda library, *inputs: library.conv2d(*inputs, s, k // 2 * d, d),
        [(n, c, side, side), (o, c, k, k), (o,)],
        weight_order=(2, 3, 1, 0),
        peer=torch,
    )


def run() -> None:
    ratios = [convolution("3x3 of VGG16", *layer) for layer in VGG16]
    ratios += [convolution("3x3 of the UNet", *layer) for layer in UNET]
    if measured := [ratio for ratio in ratios if ratio]:
        print(f"  geometric mean {statistics.geometric_mean(measured):.2f}x, least {min(measured):.2f}x")
    for layer in ODD:
        convolution("3x3 of others", *layer)
    for k, s, d in KERNELS:
        for size in SIZES:
            convolution(f"{k}x{k}, stride {s}, dilation {d}", *size, k, s, d)
    for k in 2, 4:
        for n, side, c, o in SIZES:
            race_op(
                f"{k}x{k} transposed, stride 2, {n}x{side}x{side}, {c} to {o}",
                lambda library, *inputs: library.conv_transpose2d(*inputs, 2),
                [(n, c, side, side), (c, o, k, k), (o,)],
                weight_order=(2, 3, 0, 1),
            )
