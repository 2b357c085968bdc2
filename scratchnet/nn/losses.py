"""Losses. Each takes a tensor and the truth, which may be a NumPy array, and returns a number to minimise.

Each has a formula for one term of its sum, and beside it that term's gradient. `share` is one over the number
of terms, and dL is the gradient that arrives at the loss.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, empty, jit, kernel, lane_max, lane_sum, lanes, prange, to_device
from scratchnet.kernels.arithmetic import add, multiply
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.layout import contiguous
from scratchnet.kernels.reduce import total
from scratchnet.kernels.scalar import INFINITY, ONE, TWO, ZERO, accumulate, exp, log, maximum, sigmoid
from scratchnet.nn.truth import as_binary_target, as_labels, as_target, on_host
from scratchnet.tensor import Tensor

LOG_FLOOR = np.float32(-100)  # PyTorch's: a sure and wrong answer costs much, but not infinitely much
VARIANCE_FLOOR = np.float32(1e-12)


def mse_loss(prediction: Tensor, target: Any) -> Tensor:
    """The mean of (prediction - target)²."""
    target = as_target("mse_loss", prediction, target)
    x, t, share = prediction.data, target.data, 1 / target.data.size
    return Tensor.from_op(
        "mse_loss",
        total(_squared_error(x, t, share)),
        (prediction, lambda dL: _squared_error_gradient(x, t, share, dL)),
        (target, lambda dL: _squared_error_gradient(t, x, share, dL)),
    )


@elementwise
def _squared_error(x: float, t: float, share: float) -> Any:
    return share * (x - t) * (x - t)


@elementwise
def _squared_error_gradient(x: float, t: float, share: float, dL: float) -> Any:
    return dL * share * TWO * (x - t)


def cross_entropy(logits: Tensor, labels: Any, weight: Any = None) -> Tensor:
    """The mean of -log softmax(logits)[label], in which an example of class c counts `weight[c]` times.

    Logits are (N, C) with labels (N,), or (N, C, H, W) with labels (N, H, W). Labels run from 0 to C - 1.
    """
    labels = as_labels("cross_entropy", logits, labels)
    classes, dtype, device = logits.shape[1], logits.dtype, logits.device
    if weight is None:
        share = np.full(classes, 1 / len(labels), dtype)
    elif (weight := on_host(weight)).shape == (classes,):
        share = (weight / (np.bincount(labels, minlength=classes) * weight).sum()).astype(dtype)
    else:
        raise ValueError(f"cross_entropy: weight {weight.shape} does not fit logits {logits.shape}")

    z = logits if logits.ndim == 2 else logits.transpose(0, *range(2, logits.ndim), 1).reshape(-1, classes)
    terms, dz = empty(labels.shape, dtype, device), empty(z.shape, dtype, device)
    y = to_device(labels, device)
    _subtract_maximum(contiguous(z.data), y, dz, terms)
    _cross_entropy(_exp(dz, out=dz), y, to_device(share, device), terms)
    return Tensor.from_op("cross_entropy", total(terms), (z, lambda dL: multiply(dz, dL)))


@kernel(serial_below=1 << 13)
def _subtract_maximum(z: Array, y: Array, shifted: Array, shifted_y: Array) -> None:
    """Softmax does not change, and exp cannot overflow."""
    for n in prange(len(z)):
        top = -INFINITY
        for c in lanes(z.shape[1]):
            top = maximum(top, z[n, c])
        top = lane_max(top)
        for c in lanes(z.shape[1]):
            shifted[n, c] = z[n, c] - top
        shifted_y[n] = z[n, y[n]] - top


@elementwise
def _exp(z: float) -> Any:
    """A pass of its own, which is vectorised however few the classes are."""
    return exp(z)


@kernel(serial_below=1 << 13)
def _cross_entropy(e: Array, y: Array, share: Array, z_y: Array) -> None:
    """In place: z_y becomes the term log Σ_c e_c - z_y, and e its gradient softmax(z) - onehot(y)."""
    for n in prange(len(e)):
        normaliser, label = ZERO, y[n]
        for c in lanes(e.shape[1]):
            normaliser = accumulate(normaliser, e[n, c])
        normaliser, weight = lane_sum(normaliser), share[label]
        scale = weight / normaliser
        for c in lanes(e.shape[1]):
            e[n, c] = scale * e[n, c] - (weight if c == label else ZERO)
        for _ in lanes(1):
            z_y[n] = weight * (log(normaliser) - z_y[n])


def binary_cross_entropy_with_logits(logits: Tensor, target: Any, pos_weight: float = 1.0) -> Tensor:
    """The mean of -w t log sigmoid(z) - (1 - t) log(1 - sigmoid(z)), with w = `pos_weight`.

    Prefer it to a sigmoid followed by `binary_cross_entropy`, whose gradient vanishes where that is sure.
    """
    target = as_binary_target("binary_cross_entropy_with_logits", logits, target)
    z, t, w, share = logits.data, target.data, float(pos_weight), 1 / target.data.size
    return Tensor.from_op(
        "binary_cross_entropy_with_logits",
        total(_logit_term(z, t, w, share)),
        (logits, lambda dL: _logit_gradient(z, t, w, share, dL)),
        (target, lambda dL: _logit_target_gradient(z, w, share, dL)),
    )


@jit
def _softplus(z: float) -> Any:
    """log(1 + exp(z)) = -log(1 - sigmoid(z)), in a form that cannot overflow."""
    return max(z, ZERO) + log(ONE + exp(-abs(z)))


@elementwise
def _logit_term(z: float, t: float, w: float, share: float) -> Any:
    return share * ((ONE - t) * z + (ONE - t + w * t) * _softplus(-z))


@elementwise
def _logit_gradient(z: float, t: float, w: float, share: float, dL: float) -> Any:
    return dL * share * ((ONE - t + w * t) * sigmoid(z) - w * t)


@elementwise
def _logit_target_gradient(z: float, w: float, share: float, dL: float) -> Any:
    return dL * share * ((w - ONE) * _softplus(-z) - z)


def binary_cross_entropy(probabilities: Tensor, target: Any) -> Tensor:
    """The mean of -t log p - (1 - t) log(1 - p). It is NaN if a probability is outside [0, 1]."""
    target = as_binary_target("binary_cross_entropy", probabilities, target)
    p, t, share = probabilities.data, target.data, 1 / target.data.size
    return Tensor.from_op(
        "binary_cross_entropy",
        total(_probability_term(p, t, share)),
        (probabilities, lambda dL: _probability_gradient(p, t, share, dL)),
        (target, lambda dL: _probability_target_gradient(p, share, dL)),
    )


@elementwise
def _probability_term(p: float, t: float, share: float) -> Any:
    return -share * (t * max(log(p), LOG_FLOOR) + (ONE - t) * max(log(ONE - p), LOG_FLOOR))


@elementwise
def _probability_gradient(p: float, t: float, share: float, dL: float) -> Any:
    return dL * share * (p - t) / max(p * (ONE - p), VARIANCE_FLOOR)


@elementwise
def _probability_target_gradient(p: float, share: float, dL: float) -> Any:
    return dL * share * (log(ONE - p) - log(p))


def dice_loss(probabilities: Tensor, target: Any, smooth: float = 1.0, pooled: bool = False) -> Tensor:
    """The mean, over images and channels, of 1 - (2 Σ p t + smooth) / (Σ p + Σ t + smooth).

    Both are (N, C, H, W); one channel's target may be (N, H, W). With `pooled` the sums run over the whole
    batch, which is steadier when many masks are empty. `smooth` gives two empty masks a loss of 0.
    """
    target = as_binary_target("dice_loss", probabilities, target)
    if target.ndim < 3 or not smooth > 0:
        raise ValueError(f"dice_loss: needs (N, C, H, W) and smooth > 0, not {target.shape} and {smooth}")
    pixels = (1, 2) if target.ndim == 3 else tuple(range(2, target.ndim))
    p, t, axes = probabilities.data, target.data, (0, *pixels) if pooled else pixels
    overlap, sizes = total(multiply(p, t), axes, True), total(add(p, t), axes, True)
    sums = overlap, sizes, float(smooth), 1 / overlap.size
    return Tensor.from_op(
        "dice_loss",
        total(_dice_term(*sums)),
        (probabilities, lambda dL: _dice_gradient(t, *sums, dL)),
        (target, lambda dL: _dice_gradient(p, *sums, dL)),
    )


@elementwise
def _dice_term(overlap: float, sizes: float, smooth: float, share: float) -> Any:
    return share * (ONE - (TWO * overlap + smooth) / (sizes + smooth))


@elementwise
def _dice_gradient(t: float, overlap: float, sizes: float, smooth: float, share: float, dL: float) -> Any:
    """The quotient rule: p adds t to the overlap, and 1 to the sizes."""
    dice = (TWO * overlap + smooth) / (sizes + smooth)
    return dL * share / (sizes + smooth) * (dice - TWO * t)


def margin_loss(
    lengths: Tensor, labels: Any, high: float = 0.9, low: float = 0.1, absent: float = 0.5
) -> Tensor:
    """CapsNet's loss on the class capsules' lengths (N, classes), averaged over the batch:

    Σ_j T_j max(0, high - |v_j|)² + absent (1 - T_j) max(0, |v_j| - low)², where T_j is 1 for the label.
    """
    if lengths.ndim != 2:
        raise ValueError(f"margin_loss: takes ops.length(capsules), (N, classes), not {lengths.shape}")
    T = lengths.constant(as_labels("margin_loss", lengths, labels)[:, None] == np.arange(lengths.shape[1]))
    operands = lengths.data, T.data, float(high), float(low), float(absent), 1 / len(T)
    gradient = lengths, lambda dL: _margin_gradient(*operands, dL)
    return Tensor.from_op("margin_loss", total(_margin_term(*operands)), gradient)


@elementwise
def _margin_term(v: float, T: float, high: float, low: float, absent: float, share: float) -> Any:
    short, long = max(high - v, ZERO), max(v - low, ZERO)
    return share * (T * short * short + absent * (ONE - T) * long * long)


@elementwise
def _margin_gradient(
    v: float, T: float, high: float, low: float, absent: float, share: float, dL: float
) -> Any:
    return dL * share * TWO * (absent * (ONE - T) * max(v - low, ZERO) - T * max(high - v, ZERO))
