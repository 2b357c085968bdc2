"""Losses. Each takes a tensor and the truth, which may be a NumPy array, and returns a number to minimise.

Each has a formula for one term of its sum, and beside it that term's gradient. `share` is one over the number
of terms, and dL is the gradient that arrives at the loss. The cross-entropies are in entropies.py.
"""

from typing import Any

import numpy as np

from scratchnet.kernels.elementwise import add, elementwise, multiply
from scratchnet.kernels.scalar import ONE, TWO, ZERO
from scratchnet.nn.truth import as_binary_target, as_finite_target, as_labels, require_probabilities
from scratchnet.ops.reductions import total
from scratchnet.tensor import Tensor


def mse_loss(prediction: Tensor, target: Any) -> Tensor:
    """The mean of (prediction - target)²."""
    target = as_finite_target("mse_loss", prediction, target)
    x, t, share = prediction.array, target.array, 1 / target.array.size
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


def dice_loss(probabilities: Tensor, target: Any, smooth: float = 1.0, pooled: bool = False) -> Tensor:
    """The mean, over images and channels, of 1 - (2 Σ p t + smooth) / (Σ p + Σ t + smooth).

    Both are (N, C, H, W); one channel's target may be (N, H, W). With `pooled` the sums run over the whole
    batch, which is steadier when many masks are empty. `smooth` gives two empty masks a loss of 0.
    """
    target = as_binary_target("dice_loss", probabilities, target)
    if target.ndim < 3 or not 0 < smooth < np.inf:
        raise ValueError(f"dice_loss: needs (N, C, H, W) and smooth > 0, not {target.shape} and {smooth}")
    require_probabilities("dice_loss", probabilities)
    pixels = (1, 2) if target.ndim == 3 else tuple(range(2, target.ndim))
    p, t, axes = probabilities.array, target.array, (0, *pixels) if pooled else pixels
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
    operands = lengths.array, T.array, float(high), float(low), float(absent), 1 / len(T)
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
