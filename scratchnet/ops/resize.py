"""Resizing by nearest-neighbour or bilinear interpolation.

Along one axis, with `step` input pixels to each output pixel, output pixel i is

    nearest     y[i] = x[⌊i · step⌋]
    linear      y[i] = (1 - f) x[a] + f x[a + 1]        where a + f = (i + ½) step - ½, and 0 ≤ f < 1

The halves are there because the centre of pixel i lies at i + ½. Either way y[i] = Σₐ R[i, a] x[a] for a
sparse matrix R, so the gradient is dx[a] = Σᵢ R[i, a] dy[i]. An image is resized in width and then in
height, which makes linear interpolation bilinear.

Gonzalez and Woods, Digital Image Processing, section 2.4.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scratchnet.dispatch import definition
from scratchnet.ops.checks import IntOrPair, check_images, pair, refuse
from scratchnet.tensor import Tensor


class Scaling(NamedTuple):
    """How one axis is resized, from `old` pixels to `new`."""

    old: int
    new: int
    step: float
    mode: str
    align_corners: bool

    def weights(self) -> Iterator[tuple[int, int, float]]:
        """(i, a, R[i, a]) for each entry of R that is not 0."""
        old, new, step, mode, align_corners = self
        # `step` is old / new, unless a scale_factor gave it. As in PyTorch, two cases disregard that factor.
        if new == old or (mode == "nearest" and new == 2 * old):
            step = old / new
        for i in range(new):
            if mode == "nearest":  # PyTorch multiplies in float32, which matters next to a whole number
                position = float(math.floor(np.float32(i) * np.float32(step)))
            elif align_corners:  # the first pixels of both images coincide, and so do the last
                position = i * (old - 1) / max(new - 1, 1)
            else:
                position = (i + 0.5) * step - 0.5
            # Split the position into a whole pixel a and a fraction f, which is 0 for "nearest".
            a, f = divmod(min(max(position, 0), old - 1), 1)  # beyond the edge, the edge pixel repeats
            yield i, int(a), 1 - f
            if f > 0:
                yield i, int(a) + 1, f


@np.errstate(invalid="ignore")  # ∞ - ∞ is NaN, and needs no warning
def weighted_sums(R: list[tuple[int, int, float]], x: np.ndarray, length: int) -> np.ndarray:
    """y[i] = Σₐ R[i, a] x[a] along the last axis, for i from 0 to `length` - 1."""
    y = np.zeros_like(x, shape=(*x.shape[:-1], length))
    for i, a, weight in R:
        y[..., i] += weight * x[..., a]
    return y


def interpolate_last_axis(x: Tensor, scaling: Scaling) -> Tensor:
    R = list(scaling.weights())
    R_T = [(a, i, weight) for i, a, weight in R]
    y = weighted_sums(R, x.array, scaling.new)  # y = R x, so dx = Rᵀ dy
    return Tensor.from_op(
        "resize", y, (x, lambda dy: weighted_sums(R_T, dy, scaling.old)), keeps_inputs=False
    )


@definition
def interpolate(x: Tensor, rows: Scaling, columns: Scaling) -> Tensor:
    """Resize x (N, C, H, W) in NumPy: first its width, and then its height."""
    wide = interpolate_last_axis(x.to("cpu"), columns)
    return interpolate_last_axis(wide.transpose(0, 1, 3, 2), rows).transpose(0, 1, 3, 2).to(x.device)


@definition
def resize(
    x: Tensor,
    size: IntOrPair | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
) -> Tensor:
    """Resize images, as PyTorch's `interpolate` does. Shrinking does not smooth first.

    Parameters
    ----------
    x : Tensor, (N, C, H, W)
    size : int or (int, int), optional
        The new height and width.
    scale_factor : float or (float, float), optional
        In place of `size`: it multiplies H and W, which are then rounded down.
    mode : {"nearest", "bilinear"}
    align_corners : bool
        For "bilinear": whether the centres of both images' corner pixels coincide, or their outer edges.

    Returns
    -------
    Tensor, (N, C, H', W')

    References
    ----------
    Gonzalez and Woods. Digital Image Processing, section 2.4.

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> x = Tensor([[[[0.0, 12.0]]]])
    >>> ops.resize(x, (1, 4)).numpy().ravel()
    array([ 0.,  0., 12., 12.])
    >>> ops.resize(x, (1, 4), mode="bilinear").numpy().ravel()
    array([ 0.,  3.,  9., 12.])
    >>> ops.resize(x, (1, 4), mode="bilinear", align_corners=True).numpy().ravel()
    array([ 0.,  4.,  8., 12.])
    """
    check_images("resize", x)
    if mode not in ("nearest", "bilinear") or (align_corners and mode == "nearest"):
        refuse("resize", f"mode must be 'bilinear', or 'nearest' without align_corners, not {mode!r}", x)
    H, W = x.shape[2:]
    if size is not None and scale_factor is None:
        height, width = pair("resize", "size", size)
        steps = H / height, W / width
    elif size is None and scale_factor is not None:
        down, across = scale_factor if isinstance(scale_factor, Sequence) else (scale_factor, scale_factor)
        height, width = pair("resize", "the scaled size", (math.floor(H * down), math.floor(W * across)))
        steps = float(1 / down), float(1 / across)
    else:
        refuse("resize", "give either size or scale_factor", x)
    rows = Scaling(H, height, steps[0], mode, align_corners)
    return interpolate(x, rows, Scaling(W, width, steps[1], mode, align_corners))
