"""What a loss checks of its labels or its target before any kernel runs."""

from typing import Any

import numpy as np

from scratchnet.arguments import refuse_masked
from scratchnet.kernels import to_host
from scratchnet.ops.checks import alike, refuse
from scratchnet.tensor import Tensor


def on_host(name: str, values: Any) -> np.ndarray:
    """The values as a NumPy array, only to be read."""
    refuse_masked(name, values)
    return to_host(values.array) if isinstance(values, Tensor) else np.asarray(values)


def as_target(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """The target as a tensor like the prediction. It is never broadcast: (N, 1) - (N,) would be (N, N)."""
    alike(loss, prediction)
    refuse_masked(f"{loss}: the target", target)
    target, shape = prediction.constant(target), prediction.shape
    if shape[1:2] == (1,) and target.shape == (shape[0], *shape[2:]):
        target = target.reshape(shape)
    alike(loss, prediction, target)
    if target.shape != shape or 0 in shape:
        refuse(loss, "prediction and target must have one shape, and not be empty", prediction, target)
    return target


def as_finite_target(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """A target that a network has computed is passed on, NaN and all, and one on a GPU is not fetched."""
    tensor = as_target(loss, prediction, target)
    if not isinstance(target, Tensor):
        refuse_not_finite(f"{loss}: the target", np.asarray(target))
    elif target.device == "cpu" and not target.requires_grad:
        refuse_not_finite(f"{loss}: the target", target.array)
    return tensor


def refuse_not_finite(name: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f" and values.size and not -np.inf < values.min() <= values.max() < np.inf:
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise ValueError(f"{name} holds NaN or infinity, first in row {row}")


def as_binary_target(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """A mask of 0 and 255 would train without complaint, to no sense. A GPU tensor is not fetched to look."""
    tensor = as_target(loss, prediction, target)
    t = target.array if isinstance(target, Tensor) else np.asarray(target)
    if isinstance(t, np.ndarray) and t.dtype != bool and not 0 <= t.min() <= t.max() <= 1:
        raise ValueError(f"{loss}: the target must lie on [0, 1], but runs from {t.min()} to {t.max()}")
    return tensor


def require_probabilities(loss: str, prediction: Tensor) -> None:
    """Logits would train without complaint too. The first image gives them away, if it is on the CPU."""
    if prediction.device == "cpu":
        low, high = prediction.array[0].min(), prediction.array[0].max()
        if low < -0.01 or high > 1.01:  # rounding may overshoot, and NaN is passed on
            raise ValueError(
                f"{loss}: the prediction must lie on [0, 1], but runs from {low:.3g} to {high:.3g}: "
                "put logits through ops.sigmoid or ops.softmax first"
            )


def as_labels(loss: str, scores: Tensor, labels: Any) -> np.ndarray:
    """Class numbers as a flat int64 array on the host."""
    alike(loss, scores)
    labels, shape = on_host(f"{loss}: labels", labels), scores.shape
    if len(shape) < 2 or labels.shape != (shape[0], *shape[2:]) or 0 in shape:
        raise ValueError(f"{loss}: scores {shape} must be (N, C, ...), and labels {labels.shape} (N, ...)")
    if labels.dtype.kind not in "biu":
        raise TypeError(f"{loss}: labels must be class numbers of an integer dtype, not {labels.dtype}")
    numbers = labels.astype(np.int64, order="C").ravel()
    if numbers.view(np.uint64).max() >= shape[1]:  # unsigned, a negative number is huge
        raise ValueError(f"{loss}: labels run from {labels.min()} to {labels.max()}, but scores are {shape}")
    return numbers
