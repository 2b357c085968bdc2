"""Seeded inputs: ordinary ones in several sizes, and the edge cases on which kernels go wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import expit

from scratchnet.check.calling import Arrays
from scratchnet.check.precision import PRECISIONS


class Size(NamedTuple):
    """A recipe builds its shapes from these: batch, channels, height, width, and outputs."""

    n: int
    c: int
    h: int
    w: int
    k: int

    def shrunk(self) -> Iterator["Size"]:
        """Those that are smaller along one axis, the largest step first."""
        for axis, length in self._asdict().items():
            for less in sorted({1, length // 2, length - 1} - {0, length}):
                yield self._replace(**{axis: less})


# The smallest; small and oblong; square and even; and just past 16 and 32, so that SIMD loops and tiles are
# left with a remainder.
SIZES = (Size(1, 1, 1, 1, 1), Size(2, 3, 4, 5, 2), Size(2, 2, 8, 8, 3), Size(3, 17, 2, 35, 9))
SMALL = SIZES[1]
EDGE_SIZES = SMALL, SIZES[3]
REPEATS = 3  # ordinary cases of each size

ORDINARY = "ordinary"
NUMBER_EDGES = ("zeros", "ties", "negative", "tiny", "large", "offset", "column-major")
IMAGE_EDGES = ("zeros", "flat", "ties", "extremes", "noise", "column-major")
EDGES = {*NUMBER_EDGES, *IMAGE_EDGES, "NaN"}


@dataclass(eq=False)
class Case:
    """One set of inputs, by name. A case that the user gave has no `size`."""

    kind: str
    inputs: Arrays
    size: Size | None = None
    repeat: int = 0

    @property
    def elements(self) -> int:
        return sum(x.size for x in self.inputs.values())

    @property
    def dtype(self) -> np.dtype:
        """That of its floats, or else of its pixels."""
        dtypes = [x.dtype for x in self.inputs.values()]
        return next((dtype for dtype in dtypes if dtype.kind == "f"), dtypes[0])

    def __repr__(self) -> str:
        return f"{self.kind}, " + ", ".join(f"{name} {x.shape}" for name, x in self.inputs.items())


def magnitude(kind: str, dtype: str) -> float:
    """1/√ε for large inputs: enough to overflow exp, and to cancel every digit of Σx² - (Σx)²/n."""
    return PRECISIONS[dtype].epsilon ** -0.5 if kind in ("large", "offset") else 1


class Draw:
    """Arrays for one case. Those from `normal` and `uniform` are ordinary whatever its kind."""

    def __init__(
        self, kind: str, size: Size, dtype: str, rng: np.random.Generator, fixed: tuple[int, ...] | None
    ) -> None:
        self.kind, self.dtype, self.rng, self.fixed = kind, dtype, rng, fixed
        self.n, self.c, self.h, self.w, self.k = size

    def shape(self, *usual: int) -> tuple[int, ...]:
        """Of the first input: the user's `input_shape`, else `usual`, else (n, c, h, w)."""
        return self.fixed or usual or (self.n, self.c, self.h, self.w)

    def normal(self, *shape: int, fan_in: int = 1) -> np.ndarray:
        return np.asarray(self.rng.standard_normal(shape) / np.sqrt(fan_in))

    def uniform(self, *shape: int, low: float = 0.5, high: float = 2) -> np.ndarray:
        return self.rng.uniform(low, high, shape)

    def numbers(self, *shape: int) -> np.ndarray:
        x = self.normal(*shape)
        if self.kind == "NaN":  # many, since a maximum may lose a NaN at only one place of its window
            x[self.rng.random(shape) < 0.05] = x.flat[x.size // 2] = np.nan
        large = magnitude("large", self.dtype)
        return {
            "zeros": np.zeros(shape),
            "ties": self.rng.integers(-2, 3, shape) / 2,
            "negative": -0.5 - abs(x),
            "tiny": x / large,
            "large": x * large,
            "offset": x + large,
        }.get(self.kind, x)

    def positive(self, *shape: int) -> np.ndarray:
        large = magnitude("large", self.dtype)
        return self.uniform(*shape) * {"tiny": 1 / large, "large": large}.get(self.kind, 1)

    def statistic(self, name: str, *shape: int) -> np.ndarray:
        """A running mean or variance. Tiny inputs have tiny ones, beside which eps shows."""
        scale = 1 / magnitude("large", self.dtype) if self.kind == "tiny" else 1
        return self.normal(*shape) * scale if name.endswith("mean") else self.uniform(*shape) * scale**2

    def probabilities(self, *shape: int) -> np.ndarray:
        return expit(self.numbers(*shape))

    def image(self, least: int = 1) -> np.ndarray:
        """Grey levels on [0, 1], in blobs with some grain, with sides of at least `least`."""
        shape = self.shape(least + 2 * (self.h - 1), least + 2 * (self.w - 1))
        blobs = uniform_filter(self.normal(*shape), 3, mode="wrap")
        return {
            "zeros": np.zeros(shape),
            "flat": np.full(shape, 200 / 255),
            "ties": self.rng.integers(95, 98, shape) / 255,  # across the edge between two of 8 levels
            "extremes": self.rng.integers(0, 2, shape) / 1,
            "noise": self.rng.random(shape),
        }.get(self.kind, expit(2 * blobs + 0.2 * self.normal(*shape)))
