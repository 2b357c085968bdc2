"""Convolution and transposed convolution, each of which is the other's gradient.

The arithmetic is in scratchnet/convolution: read its direct.py first.
"""

from typing import Any

from scratchnet.kernels import Array
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.ops._fast.convolution import Geometry, convolver
from scratchnet.ops.checks import alike, check_images, pair, refuse
from scratchnet.ops.reductions import total
from scratchnet.ops.rows import channels_first, channels_last
from scratchnet.tape import once
from scratchnet.tensor import Tensor


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
) -> Tensor:
    """y[n, o, i, j] = bias[o] + Σ w[o, c, a, b] x[n, c, i·s + a·d - p, j·s + b·d - p], over c, a and b.

    x is (N, C, H, W), and 0 outside the image; w is (O, C, kh, kw). As in every framework, w is not flipped.
    `padding` is a number, (rows, columns), ((top, bottom), (left, right)), "valid" or "same". "same" gives
    ceil(H / s) rows at any stride, with the odd row of padding at the bottom, and likewise for the columns.
    """
    _check("conv2d", x, weight, bias, inputs_on=1)
    image, kernel = x.array.shape[2:], weight.array.shape[2:]
    stride, dilation = pair("conv2d", "stride", stride), pair("conv2d", "dilation", dilation)
    before, after = _padding(padding, image, kernel, stride, dilation)
    rows, columns = (
        (n + p + q - (k - 1) * d - 1) // s + 1
        for n, p, q, k, d, s in zip(image, before, after, kernel, dilation, stride, strict=True)
    )
    if rows < 1 or columns < 1:
        refuse("conv2d", "the kernel is larger than the padded image", x, weight)
    geometry = Geometry(image, (rows, columns), kernel, stride, dilation, before)
    images, w, upstream = _pixels(x.array), _taps_first(weight.array), once(_pixels)
    method = convolver(len(images), w, geometry)
    return Tensor.from_op(
        "conv2d",
        channels_first(method.forward(images, w, _dense(bias), geometry)),
        (x, lambda dy: channels_first(method.input_gradient(upstream(dy), w, None, geometry))),
        (weight, lambda dy: _taps_last(method.weight_gradient(images, upstream(dy), geometry))),
        (bias, lambda dy: total(dy, (0, 2, 3))),
    )


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    *,
    dilation: Any = 1,
) -> Tensor:
    """Each pixel of x (N, C, H, W) stamps w (C, O, kh, kw) onto a larger image: `conv2d` run backward.

    The result has (H - 1) s - 2p + (kh - 1) d + 1 + `output_padding` rows, and likewise columns.
    """
    op = "conv_transpose2d"
    _check(op, x, weight, bias, inputs_on=0)
    small, kernel = x.array.shape[2:], weight.array.shape[2:]
    stride, dilation = pair(op, "stride", stride), pair(op, "dilation", dilation)
    padding, extra = pair(op, "padding", padding, 0), pair(op, "output_padding", output_padding, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        refuse(op, f"output_padding {extra} must be less than the stride or the dilation", x, weight)
    rows, columns = (
        (n - 1) * s - 2 * p + (k - 1) * d + 1 + e
        for n, s, p, k, d, e in zip(small, stride, padding, kernel, dilation, extra, strict=True)
    )
    if rows < 1 or columns < 1:
        refuse(op, f"padding {padding} leaves no output", x, weight)
    geometry = Geometry((rows, columns), small, kernel, stride, dilation, padding)
    images, w, upstream = _pixels(x.array), _taps_first(weight.array), once(_pixels)
    method = convolver(len(images), w, geometry)
    return Tensor.from_op(
        op,
        channels_first(method.input_gradient(images, w, _dense(bias), geometry)),
        (x, lambda dy: channels_first(method.forward(upstream(dy), w, None, geometry))),
        (weight, lambda dy: _taps_last(method.weight_gradient(upstream(dy), images, geometry))),
        (bias, lambda dy: total(dy, (0, 2, 3))),
    )


def _check(op: str, x: Tensor, weight: Tensor, bias: Tensor | None, inputs_on: int) -> None:
    alike(op, weight)
    check_images(op, x, weight, bias)
    shape = weight.array.shape
    if len(shape) != 4 or 0 in shape or shape[inputs_on] != x.array.shape[1]:
        wanted = "(O, C, kh, kw)" if inputs_on else "(C, O, kh, kw)"
        refuse(op, f"an input (N, C, H, W) needs a weight {wanted}", x, weight)
    if bias is not None and bias.array.shape != (shape[1 - inputs_on],):
        refuse(op, "the bias needs one value for each output channel", weight, bias)


def _padding(padding: Any, image: Any, kernel: Any, stride: Any, dilation: Any) -> tuple[Any, Any]:
    """(top, left) and (bottom, right)."""
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"conv2d: padding by name is 'same' or 'valid', not {padding!r}")
        needed = [
            max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) if padding == "same" else 0
            for n, k, s, d in zip(image, kernel, stride, dilation, strict=True)
        ]
        padding = [(both // 2, both - both // 2) for both in needed]
    axes = padding if isinstance(padding, tuple | list) and len(padding) == 2 else (padding, padding)
    (top, bottom), (left, right) = (
        pair("conv2d", "padding", axes[0], 0),
        pair("conv2d", "padding", axes[1], 0),
    )
    return (top, left), (bottom, right)


def _pixels(x: Array) -> Array:
    """(N, C, H, W) as (N, H, W, C), with a pixel's channels side by side. A slice stays a view."""
    return x.transpose(0, 2, 3, 1) if x.strides[1] == x.itemsize and x.strides[3] > 0 else channels_last(x)


def _dense(bias: Tensor | None) -> Array:
    return None if bias is None else contiguous(bias.array)


def _taps_first(w: Array) -> Array:
    """(O, C, kh, kw) seen as (kh, kw, C, O)."""
    return w.transpose(2, 3, 1, 0)


def _taps_last(w: Array) -> Array:
    return w.transpose(3, 2, 0, 1)
