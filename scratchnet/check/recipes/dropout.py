"""Dropout is random. So its holes are filled with what would have stood there, and are only counted."""

import math
from typing import Any

import numpy as np

from scratchnet.check.recipe import Arguments, Recipe
from scratchnet.check.running import as_array, first_part, split_pullback


def _filling_holes(dropout: Any, a: Arguments) -> Any:
    p = a["p"] if a["training"] else 0

    def filled(x: np.ndarray) -> Any:
        y, pullback = split_pullback(dropout(x))
        y = as_array(y)
        if y.shape != x.shape:
            return y
        holes = y == 0
        refill = (holes * (1 / (1 - p) if p < 1 else 0)).astype(y.dtype)
        by_chance = abs(holes.mean() - p) <= 6 * math.sqrt(p * (1 - p) / x.size)  # standard deviations
        share = np.array(p if by_chance else holes.mean(), y.dtype)
        value = {"value": y + refill * x, "share of zeros": share}
        if pullback is None:
            return value
        return value, lambda dy: as_array(first_part(pullback(dy))) + refill * dy

    return filled


# No input is 0, so every 0 of the output is a hole.
DROPOUT = Recipe(
    lambda d, a: {"x": d.uniform(*d.shape(d.c, 8 * d.h, 8 * d.w))}, edges=(), wrap=_filling_holes
)
