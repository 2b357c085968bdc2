"""The three matrices of Winograd's method, and where its tiles lie.

Multiplying two polynomials takes one multiplication for each of n points: evaluate both there, multiply, and
interpolate (Toom and Cook). A convolution of r taps with m outputs is that computation transposed. With
n = m + r - 1 inputs d and taps g,

    y = Aᵀ [(G g) ⊙ (Bᵀ d)]

where A and G evaluate at the points and B interpolates. In two dimensions each matrix is applied from both
sides (Lavin and Gray 2016). For r = 3 and m = 4 that is 36 multiplications in place of 144.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyvander

from scratchnet.kernels import Array, jit, lanes, to_device
from scratchnet.kernels.compile import specialised
from scratchnet.kernels.patches import EVERYWHERE, Patch, sandwich

# The last point is infinity. Rounding errors grow with the points' powers, so these stay close to 1.
SIX_POINTS = (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)
EIGHT_POINTS = (0, 1, -1, 1 / 2, -1 / 2, 2, -2)
POINTS = {3: SIX_POINTS, 4: EIGHT_POINTS, 5: EIGHT_POINTS, 6: EIGHT_POINTS}  # by r


def matrices(r: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A (n, m), G (n, r) and Bᵀ (n, n)."""
    points = np.array(POINTS[r], float)
    n = len(points) + 1

    def evaluation(terms: int) -> np.ndarray:  # at infinity a polynomial's value is its last coefficient
        return np.vstack([polyvander(points, terms - 1), np.eye(terms)[-1]])

    # Lagrange's polynomial for a point is 0 at the others. G takes the division that makes it 1 at its own.
    others = [np.delete(points, i) for i in range(n - 1)]
    B_T = np.vstack([*[np.append(polyfromroots(roots), 0) for roots in others], polyfromroots(points)])
    at_own_point = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]
    return evaluation(n - r + 1), evaluation(r) / np.append(at_own_point, 1)[:, None], B_T


class Transforms(NamedTuple):
    """Each is `transform(x, source, y, target, z, addend, channels)`: see `patches.sandwich`."""

    m: int  # the side of an output tile
    n: int  # the side of an input tile
    inputs: Callable[..., None]  # Bᵀ d B
    weights: Callable[..., None]  # G g Gᵀ
    outputs: Callable[..., None]  # Aᵀ M A
    output_gradients: Callable[..., None]  # A dy Aᵀ
    weight_gradients: Callable[..., None]  # Gᵀ dU G


@functools.cache
def transforms(r: int, width: int) -> Transforms:
    """For r×r kernels, `width` channels at a time."""
    A, G, B_T = matrices(r)

    def of_all_channels(name: str, M: np.ndarray) -> Callable[..., None]:
        of_some_channels = sandwich(M, width)

        @jit(_nrt=False, forceinline=True)
        @specialised(name, r, width)
        def transform(
            x: Array, source: Patch, y: Array, target: Patch, z: Array, addend: Patch, channels: int
        ) -> None:
            for vector in lanes(channels // width):
                of_some_channels(x, source, y, target, z, addend, vector * width)

        return transform

    return Transforms(
        A.shape[1], len(A), *map(of_all_channels, Transforms._fields[2:], (B_T, G, A.T, A, G.T))
    )


@functools.lru_cache(256)
def corners(batch: int, output: tuple[int, int], m: int, dilation: int, device: str) -> Array:
    """The image, top row and left column of each m×m output tile.

    A dilated kernel joins only pixels `dilation` apart, so its tiles are spread out as far, and interleave.
    """
    starts = [[i for i in range(size) if i % (m * dilation) < dilation] for size in output]
    grid = np.stack(np.meshgrid(np.arange(batch), *starts, indexing="ij"), axis=-1)
    return to_device(grid.reshape(-1, 3), device)


@jit(_nrt=False, forceinline=True)
def in_image(shape: Any, corners: Array, tile: int, padding: Any, dilation: int, channel: int) -> Patch:
    """A tile's patch in images (N, H, W, C), moved up and left by `padding`."""
    _, H, W, C = shape
    n, top, left = corners[tile, 0], corners[tile, 1] - padding[0], corners[tile, 2] - padding[1]
    return Patch(
        ((n * H + top) * W + left) * C + channel, dilation * W * C, dilation * C, top, left, dilation, H, W
    )


@jit(_nrt=False, forceinline=True)
def in_planes(at: int, side: int, plane: int) -> Patch:
    """A side×side patch that has one element in each of side² planes, `plane` apart."""
    return Patch(at, side * plane, plane, 0, 0, 0, EVERYWHERE, EVERYWHERE)
