"""Resizing, and whatever else mixes rows with rows and columns with columns:

    y[i, j] = Σₐ Σᵦ R[i, a] C[j, b] x[a, b]        that is, y = R x Cᵀ        so dx = Rᵀ dy C

R and C hold a few weights in each row. One kernel applies each in turn; their transposes give the gradient.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scratchnet.kernels import Array, device_of, kernel, lanes, prange
from scratchnet.kernels.arrays.memory import as_table, remembered
from scratchnet.kernels.scalar import ZERO
from scratchnet.ops.checks import check_images, pair, refuse
from scratchnet.ops.rows import blank, channels_first, channels_last
from scratchnet.tensor import Tensor

JOB = {"cpu": (512, 2048), "cuda": (8, 256)}  # about the fewest elements in a job, and the most
FEW = 8  # elements that are too few for a vector loop


class Taps(NamedTuple):
    """A sparse matrix: row i has weights[t] in column sources[t], for t from starts[i] to starts[i + 1]."""

    starts: Array
    sources: Array
    weights: Array


def both_ways(
    targets: Any, sources: Any, weights: Any, shape: tuple[int, int], dtype: Any, device: str
) -> Any:
    """The matrix with these entries, and its transpose."""
    targets, sources, weights = (part[weights != 0] for part in (targets, sources, weights))

    def taps(rows: np.ndarray, columns: np.ndarray, count: int) -> Taps:
        order = np.argsort(rows, kind="stable")
        parts = (
            np.searchsorted(rows[order], np.arange(count + 1)),
            columns[order],
            weights[order].astype(dtype),
        )
        return Taps(*[as_table(part, device) for part in parts])

    return taps(targets, sources, shape[0]), taps(sources, targets, shape[1])


def resample(op: str, x: Tensor, rows: tuple[Taps, Taps], columns: tuple[Taps, Taps]) -> Tensor:
    y = _apply(x.array, rows[0], columns[0])
    return Tensor.from_op(op, y, (x, lambda dy: _apply(dy, rows[1], columns[1])), keeps_inputs=False)


def _apply(x: Array, rows: Taps, columns: Taps) -> Array:
    """Whole rows mix much quicker than single pixels, so R gets the larger image."""
    images = channels_last(x)
    if len(rows.starts) - 1 < x.shape[2]:
        return channels_first(_along(2, _along(1, images, rows), columns))
    return channels_first(_along(1, _along(2, images, columns), rows))


def _along(axis: int, x: Array, taps: Taps) -> Array:
    before, count, after = x.shape[:axis], len(taps.starts) - 1, x.shape[axis + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    y, (fewest, most) = blank(x, outer, count, inner), JOB[device_of(x)]
    _mix(y, x.reshape(outer, x.shape[axis], inner), *taps, -(-fewest // inner), most)
    return y.reshape(*before, count, *after)


@kernel(fuse=True, serial_below=1 << 14)
def _mix(y: Array, x: Array, starts: Array, sources: Array, weights: Array, height: int, width: int) -> None:
    """y[a, i, c] = Σₜ weights[t] x[a, sources[t], c]. A job takes `height` values of i and `width` of c."""
    outer, count, inner = y.shape
    down, across = -(-count // height), -(-inner // width)
    for job in prange(outer * down * across):
        band, strip = divmod(np.int64(job), across)
        a, top, left = band // down, band % down * height, strip * width
        for i in range(top, min(top + height, count)):
            first, end, size = starts[i], starts[i + 1], min(width, inner - left)
            if size < FEW or first == end:
                for c in lanes(size):
                    total = ZERO
                    for t in range(first, end):
                        total += weights[t] * x[a, sources[t], np.uint64(left + c)]
                    y[a, i, np.uint64(left + c)] = total
            else:  # the same sum with c innermost, which vectorises
                for t in range(first, end):
                    weight, source = weights[t], sources[t]
                    for c in lanes(size):
                        at = np.uint64(left + c)
                        y[a, i, at] = (y[a, i, at] if t > first else ZERO) + weight * x[a, source, at]


def resize(
    x: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool = False
) -> Tensor:
    """Resize images (N, C, H, W) to `size` or by `scale_factor`, like PyTorch's `interpolate`.

    With `step` input pixels to each output pixel, output i reads the input at:
    "nearest": floor(i · step).  "bilinear": (i + ½) step - ½, between pixel centres; or, with
    `align_corners`, the point that makes the first and last pixels of both images meet.
    """
    check_images("resize", x)
    if (size is None) == (scale_factor is None):
        refuse("resize", "give either size or scale_factor", x)
    if mode not in ("nearest", "bilinear") or (align_corners and mode == "nearest"):
        refuse("resize", f"mode must be 'bilinear', or 'nearest' without align_corners, not {mode!r}", x)
    H, W = x.array.shape[2:]
    if size is None:
        down, across = scale_factor if isinstance(scale_factor, tuple | list) else (scale_factor,) * 2
        height, width = pair("resize", "the scaled size", (math.floor(H * down), math.floor(W * across)))
        steps = 1 / down, 1 / across
    else:
        height, width = pair("resize", "size", size)
        steps = H / height, W / width
    rest = mode, align_corners, x.dtype, x.device
    return resample("resize", x, _taps(H, height, steps[0], *rest), _taps(W, width, steps[1], *rest))


@remembered
def _taps(old: int, new: int, step: float, mode: str, align_corners: bool, dtype: Any, device: str) -> Any:
    i = np.arange(new)
    if new == old or (mode == "nearest" and new == 2 * old):
        step = old / new  # here PyTorch disregards a fractional scale_factor
    if mode == "nearest":
        # PyTorch rounds this product to float32, which decides the pixel where it is all but whole.
        nearest = np.minimum(i.astype(np.float32) * np.float32(step), old - 1).astype(np.int64)
        return both_ways(i, nearest, np.ones(new), (new, old), dtype, device)
    position = (
        i * (old - 1) / max(new - 1, 1) if align_corners else np.clip((i + 0.5) * step - 0.5, 0, old - 1)
    )
    below = position.astype(np.int64)
    sources, fraction = np.r_[below, np.minimum(below + 1, old - 1)], position - below
    return both_ways(np.r_[i, i], sources, np.r_[1 - fraction, fraction], (new, old), dtype, device)
