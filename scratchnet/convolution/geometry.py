"""The sizes of one convolution."""

from typing import NamedTuple, TypeAlias

Pair: TypeAlias = tuple[int, int]  # along the rows, and along the columns


class Geometry(NamedTuple):
    image: Pair
    output: Pair
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: Pair  # at the top and left; `output` implies the rest
