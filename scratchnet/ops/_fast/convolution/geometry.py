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

    def windows_tile_the_image(self) -> bool:
        """Whether each pixel lies in exactly one window, and no window holds padding."""
        (rows, columns), (kh, kw) = self.output, self.kernel
        return self == ((rows * kh, columns * kw), self.output, self.kernel, self.kernel, (1, 1), (0, 0))
