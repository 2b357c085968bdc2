"""From a pixel's gradient (gx, gy) to its vote in a histogram of directions, in three steps.

`math.atan2` would do, but it cannot be vectorised and would take most of HOG's time. These steps can, and
they agree with it to 13 digits.
"""

import functools
import math
from typing import Any

import numpy as np

from scratchnet.kernels import Array, jit

TABLE_ROW = 536  # room for 511 gradients; rows 4096 bytes apart would compete for a place in the cache


@jit(fuse=True, forceinline=True)
def magnitude_and_tangent(gx: float, gy: float) -> tuple[float, float]:
    """The gradient's length, and t = tan(θ/2) = sin θ / (1 + cos θ) of its angle θ to the nearest axis."""
    magnitude = math.sqrt(gx * gx + gy * gy)
    return magnitude, min(abs(gx), abs(gy)) / (max(abs(gx), abs(gy)) + magnitude + 1e-300)


@jit(fuse=True, forceinline=True)
def half_turns(t: float) -> float:
    """θ/π = (2/π) (t - t³/3 + t⁵/5 - ...). As θ ≤ 45°, t < 0.42, and 16 terms are enough."""
    t4, plus, minus = (t * t) * (t * t), 1 / 29, 1 / 31
    for k in range(6, -1, -1):
        plus, minus = plus * t4 + 1 / (4 * k + 1), minus * t4 + 1 / (4 * k + 3)
    return 2 / math.pi * t * (plus - t * t * minus)


@jit(fuse=True, forceinline=True)
def split_vote(gx: float, gy: float, magnitude: float, angle: float, rule: Any) -> tuple[Any, float, float]:
    """A bin, the part of the magnitude that goes there, and the part that goes to the next bin."""
    bins, signed, interpolate, anticlockwise = rule
    angle = 0.5 - angle if abs(gy) > abs(gx) else angle
    angle = 1 - angle if gx < 0 else angle  # now from the x axis, as if gy were positive
    position = angle * (bins / 2 if signed else bins)
    position = bins - position if (-gy if anticlockwise else gy) < 0 else position
    # Bin b is centred on b + ½. A direction on the edge between two bins, such as 45°, belongs to the upper.
    position += 0.5 if interpolate else 1 + 1e-10
    upper = np.int32(position)
    share = magnitude * (position - upper) * interpolate
    return bins - 1 if upper == 0 else 0 if upper > bins else upper - 1, magnitude - share, share


@jit(fuse=True)
def split_votes(gx: Array, gy: Array, rule: Any, lower: Array, here: Array, there: Array) -> None:
    """All three steps for many gradients. Each has a loop: short loops keep the vector units busiest."""
    magnitude, angle = here, there
    for c in range(len(gx)):
        magnitude[c], angle[c] = magnitude_and_tangent(gx[c], gy[c])
    for c in range(len(gx)):
        angle[c] = half_turns(angle[c])
    for c in range(len(gx)):
        lower[c], here[c], there[c] = split_vote(gx[c], gy[c], magnitude[c], angle[c], rule)


@functools.lru_cache(4)
def vote_table(rule: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vote of every gradient that 8-bit pixels can have, at the index (gy + 255) TABLE_ROW + gx + 255."""
    gy, gx = np.indices((511, TABLE_ROW), float).reshape(2, -1) - 255
    table = np.empty(len(gx), np.uint16), np.empty(len(gx)), np.empty(len(gx))
    split_votes(gx, gy, rule, *table)
    return table
