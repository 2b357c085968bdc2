"""Cross-entropies: minus the log of the probability that a network gives to the truth.

The terms, gradients and names are laid out as in losses.py.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, empty, jit, kernel, lane_max, lane_sum, lanes, prange, to_device
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.elementwise import elementwise, multiply
from scratchnet.kernels.scalar import INFINITY, ONE, ZERO, accumulate, exp, log, maximum, sigmoid
from scratchnet.nn.truth import as_binary_target, as_labels, on_host, refuse_not_finite
from scratchnet.ops.reductions import total
from scratchnet.tensor import Tensor

LOG_FLOOR = np.float32(-100)  # PyTorch's: a sure and wrong answer costs much, but not infinitely much
VARIANCE_FLOOR = np.float32(1e-12)


def cross_entropy(logits: Tensor, labels: Any, weight: Any = None) -> Tensor:
    """The mean of -log softmax(logits)[label], in which an example of class c counts `weight[c]` times.

    Logits are (N, C) with labels (N,), or (N, C, H, W) with labels (N, H, W). Labels run from 0 to C - 1.
    """
    labels = as_labels("cross_entropy", logits, labels)
    classes, dtype, device = logits.shape[1], logits.dtype, logits.device
    if weight is None:
        share = np.full(classes, 1 / len(labels), dtype)
    elif (weight := on_host("cross_entropy: weight", weight)).shape == (classes,):
        refuse_not_finite("cross_entropy: weight", weight)
        share = (weight / (np.bincount(labels, minlength=classes) * weight).sum()).astype(dtype)
    else:
        raise ValueError(f"cross_entropy: weight {weight.shape} does not fit logits {logits.shape}")

    z = logits if logits.ndim == 2 else logits.transpose(0, *range(2, logits.ndim), 1).reshape(-1, classes)
    terms, dz = empty(labels.shape, dtype, device), empty(z.shape, dtype, device)
    y = to_device(labels, device)
    _subtract_maximum(contiguous(z.array), y, dz, terms)
    _cross_entropy(_exp(dz, out=dz), y, to_device(share, device), terms)
    return Tensor.from_op("cross_entropy", total(terms), (z, lambda dL: multiply(dz, dL)), keeps_inputs=False)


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
    if not 0 <= float(pos_weight) < np.inf:
        raise ValueError(
            f"binary_cross_entropy_with_logits: pos_weight must lie in [0, inf), not {pos_weight}"
        )
    z, t, w, share = logits.array, target.array, float(pos_weight), 1 / target.array.size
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
    p, t, share = probabilities.array, target.array, 1 / target.array.size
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
