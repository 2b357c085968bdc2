"""Losses. Each takes a tensor and the truth, which may be a NumPy array, and returns a number to minimise."""

from typing import Any

import numpy as np

from scratchnet import ops
from scratchnet.kernels import Array, empty, jit, kernel, prange, to_device
from scratchnet.kernels.arithmetic import multiply
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.reduce import total
from scratchnet.kernels.scalar import ONE, ZERO, exp, log, sigmoid
from scratchnet.ops.checks import alike, refuse
from scratchnet.tensor import Tensor

LOG_FLOOR = np.float32(-100)  # PyTorch's: a sure and wrong answer costs much, but not infinitely much
VARIANCE_FLOOR = np.float32(1e-12)


def cross_entropy(logits: Tensor, labels: Any, weight: Any = None) -> Tensor:
    """The mean of -log softmax(logits)[label], in which an example of class c counts `weight[c]` times.

    Logits are (N, C) with labels (N,), or (N, C, H, W) with labels (N, H, W). Labels run from 0 to C - 1.
    """
    labels = _class_numbers("cross_entropy", logits, labels).ravel()
    classes = logits.shape[1]
    weight = np.ones(classes) if weight is None else _on_host(weight)
    if weight.shape != (classes,):
        raise ValueError(f"cross_entropy: weight {weight.shape} does not fit logits {logits.shape}")
    share = weight / (np.bincount(labels, minlength=classes) * weight).sum()
    truth = to_device(labels, logits.device), to_device(share.astype(logits.dtype), logits.device)

    z = logits if logits.ndim == 2 else logits.transpose(0, *range(2, logits.ndim), 1).reshape(-1, classes)
    losses, dz = empty(labels.shape, z.dtype, z.device), empty(z.shape, z.dtype, z.device)
    _cross_entropy(z.data, *truth, losses, dz)
    return Tensor.from_op("cross_entropy", total(losses), (z, lambda upstream: multiply(dz, upstream)))


@kernel(serial_below=1 << 12)
def _cross_entropy(z: Array, labels: Array, share: Array, losses: Array, dz: Array) -> None:
    """loss = log Σ_c exp(z_c) - z_y, and its gradient softmax(z) - onehot(y), for each row z with label y."""
    for n in prange(len(z)):
        y = labels[n]
        top = z[n, 0]  # subtracted, so that exp cannot overflow
        for c in range(z.shape[1]):
            top = max(top, z[n, c])
        normaliser = ZERO
        for c in range(z.shape[1]):
            dz[n, c] = exp(z[n, c] - top)
            normaliser += dz[n, c]
        for c in range(z.shape[1]):
            dz[n, c] = share[y] * (dz[n, c] / normaliser - (ONE if c == y else ZERO))
        losses[n] = share[y] * (log(normaliser) - (z[n, y] - top))


def binary_cross_entropy_with_logits(logits: Tensor, target: Any, pos_weight: float = 1.0) -> Tensor:
    """The mean of -w t log sigmoid(z) - (1 - t) log(1 - sigmoid(z)), with w = `pos_weight`.

    Prefer it to a sigmoid followed by `binary_cross_entropy`, whose gradient vanishes where that is sure.
    """
    t = _binary_target("binary_cross_entropy_with_logits", logits, target)
    z, w, size = logits.data, pos_weight, logits.data.size
    return Tensor.from_op(
        "binary_cross_entropy_with_logits",
        multiply(total(_logit_loss(z, t.data, w)), 1 / size),
        (logits, lambda upstream: _logit_gradient(z, t.data, w, multiply(upstream, 1 / size))),
        (t, lambda upstream: _logit_target_gradient(z, w, multiply(upstream, 1 / size))),
    )


@jit
def _softplus(z: float) -> float:
    """log(1 + exp(z)) = -log(1 - sigmoid(z)), in a form that cannot overflow."""
    return max(z, ZERO) + log(ONE + exp(-abs(z)))


@elementwise
def _logit_loss(z: float, t: float, w: float) -> float:
    return (ONE - t) * z + (ONE - t + w * t) * _softplus(-z)


@elementwise
def _logit_gradient(z: float, t: float, w: float, upstream: float) -> float:
    return upstream * ((ONE - t + w * t) * sigmoid(z) - w * t)


@elementwise
def _logit_target_gradient(z: float, w: float, upstream: float) -> float:
    return upstream * ((w - ONE) * _softplus(-z) - z)


def binary_cross_entropy(probabilities: Tensor, target: Any) -> Tensor:
    """The mean of -t log p - (1 - t) log(1 - p). It is NaN if a probability is outside [0, 1]."""
    t = _binary_target("binary_cross_entropy", probabilities, target)
    p, size = probabilities.data, probabilities.data.size
    return Tensor.from_op(
        "binary_cross_entropy",
        multiply(total(_probability_loss(p, t.data)), 1 / size),
        (probabilities, lambda upstream: _probability_gradient(p, t.data, multiply(upstream, 1 / size))),
        (t, lambda upstream: _probability_target_gradient(p, multiply(upstream, 1 / size))),
    )


@elementwise
def _probability_loss(p: float, t: float) -> Any:
    return -t * max(log(p), LOG_FLOOR) - (ONE - t) * max(log(ONE - p), LOG_FLOOR)


@elementwise
def _probability_gradient(p: float, t: float, upstream: float) -> Any:
    return upstream * (p - t) / max(p * (ONE - p), VARIANCE_FLOOR)


@elementwise
def _probability_target_gradient(p: float, upstream: float) -> float:
    return upstream * (log(ONE - p) - log(p))


def dice_loss(probabilities: Tensor, target: Any, smooth: float = 1.0, pooled: bool = False) -> Tensor:
    """The mean, over images and channels, of 1 - (2 Σ p t + smooth) / (Σ p + Σ t + smooth).

    Both are (N, C, H, W); one channel's target may be (N, H, W). With `pooled` the sums run over the whole
    batch, which is steadier when many masks are empty. `smooth` gives two empty masks a loss of 0.
    """
    t = _binary_target("dice_loss", probabilities, target)
    if probabilities.ndim < 3 or not smooth > 0:
        raise ValueError(f"dice_loss: needs (N, C, H, W) and smooth > 0, not {t.shape} and {smooth}")
    pixels = (1, 2) if t.ndim == 3 else tuple(range(2, t.ndim))
    axes = (0, *pixels) if pooled else pixels
    overlap, sizes = (probabilities * t).sum(axes), probabilities.sum(axes) + t.sum(axes)
    return 1 - ((2 * overlap + smooth) / (sizes + smooth)).mean()


def mse_loss(prediction: Tensor, target: Any) -> Tensor:
    """The mean of (prediction - target)²."""
    error = prediction - _target("mse_loss", prediction, target)
    e, size = error.data, error.data.size
    value = multiply(total(multiply(e, e)), 1 / size)
    return Tensor.from_op(
        "mse_loss", value, (error, lambda upstream: multiply(e, multiply(upstream, 2 / size)))
    )


def margin_loss(
    lengths: Tensor, labels: Any, high: float = 0.9, low: float = 0.1, absent: float = 0.5
) -> Tensor:
    """CapsNet's loss on the class capsules' lengths (N, classes), averaged over the batch:

    Σ_j T_j max(0, high - |v_j|)² + absent (1 - T_j) max(0, |v_j| - low)², where T_j is 1 for the label.
    """
    if lengths.ndim != 2:
        raise ValueError(
            f"margin_loss: takes ops.length(capsules), of shape (N, classes), not {lengths.shape}"
        )
    T = np.eye(lengths.shape[1], dtype=lengths.dtype)[_class_numbers("margin_loss", lengths, labels)]
    too_short, too_long = ops.relu(high - lengths), ops.relu(lengths - low)
    return (too_short * too_short * T + too_long * too_long * (absent * (1 - T))).sum() / len(T)


def _on_host(values: Any) -> np.ndarray:
    return values.numpy() if isinstance(values, Tensor) else np.asarray(values)


def _target(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """The target as a tensor like the prediction. It is never broadcast: (N, 1) - (N,) would be (N, N)."""
    alike(loss, prediction)
    target = prediction.constant(target)
    if prediction.shape[1:2] == (1,) and target.shape == (prediction.shape[0], *prediction.shape[2:]):
        target = target.reshape(prediction.shape)
    alike(loss, prediction, target)
    if target.shape != prediction.shape or 0 in target.shape:
        refuse(
            loss, "the prediction and the target must have one shape, and not be empty", prediction, target
        )
    return target


def _binary_target(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """A mask of 0 and 255 would train without complaint, to no sense. A GPU tensor is not fetched to look."""
    tensor = _target(loss, prediction, target)
    values = np.asarray(target) if not isinstance(target, Tensor) else target.data
    if isinstance(values, np.ndarray) and values.dtype != bool and not 0 <= values.min() <= values.max() <= 1:
        raise ValueError(
            f"{loss}: the target must lie on [0, 1], but runs from {values.min()} to {values.max()}"
        )
    return tensor


def _class_numbers(loss: str, scores: Tensor, labels: Any) -> np.ndarray:
    alike(loss, scores)
    labels = _on_host(labels)
    if scores.ndim < 2 or labels.shape != (scores.shape[0], *scores.shape[2:]) or 0 in scores.shape:
        raise ValueError(
            f"{loss}: scores {scores.shape} must be (N, C, ...), and labels {labels.shape} (N, ...)"
        )
    if labels.dtype.kind not in "biu":
        raise TypeError(f"{loss}: labels must be class numbers of an integer dtype, not {labels.dtype}")
    if labels.min() < 0 or labels.max() >= scores.shape[1]:
        raise ValueError(
            f"{loss}: labels run from {labels.min()} to {labels.max()}, but scores are {scores.shape}"
        )
    return labels.astype(np.int64)
