"""Grad-CAM: where in an image a network finds its evidence for a class.

With A the map (C, h, w) that one layer gives, and y the class's score before the softmax:

    α_c = mean_ij ∂y/∂A_cij         the importance of channel c for the class
    L_ij = relu(Σ_c α_c A_cij)      where such channels are active

The mean forgets where the gradient was. So if the network reads only a part of its map, as when it pools
under a mask, L also lights up places that it never reads. Without the mean, each cell is weighted by its own
gradient, L_ij = relu(Σ_c ∂y/∂A_cij A_cij), which is known as HiResCAM.

Selvaraju et al. (2017), equations 1 and 2.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import ops, tape
from scratchnet.arguments import refuse_masked, whole_number
from scratchnet.dispatch import definition
from scratchnet.kernels import to_host
from scratchnet.modes import frozen, recording, switched
from scratchnet.nn.dataset import Arrays, as_tuple, count_rows
from scratchnet.nn.inference import evaluating, run
from scratchnet.nn.module import Module
from scratchnet.tensor import Tensor


@definition
def class_activation_map(A: np.ndarray, dA: np.ndarray, pooled: bool) -> np.ndarray:
    """L (N, h, w), from the feature maps A (N, C, h, w) and their gradient dA = ∂y/∂A."""
    alpha = dA.mean(axis=(2, 3), keepdims=True) if pooled else dA  # equation 1
    return np.maximum((alpha * A).sum(axis=1), 0)  # equation 2


@definition
def grad_cam(
    model: Module,
    inputs: Arrays,
    layer: Module | str,
    classes: ArrayLike | None = None,
    *,
    pooled: bool = True,
    batch_size: int = 8,
) -> np.ndarray:
    """A heat map for each image of where the model finds evidence for a class.

    The model runs in eval mode, and is left as it was, gradients included.

    Parameters
    ----------
    model : Module
        The class scores are its output or, of a tuple, the first member of the shape (N, classes). A single
        score z, (N, 1) or (N,), stands for two classes: class 1 scores z, and class 0 scores -z.
    inputs : ndarray (N, ...), or a tuple of them
    layer : Module or str
        A module in `model`, or its name, which runs once and gives (N, C, h, w).
    classes : int or array_like (N,), optional
        The class to explain, for all rows or for each. By default it is the one with the highest score.
    pooled : bool
        True is Grad-CAM. False leaves out the mean of the gradient, which is HiResCAM.
    batch_size : int

    Returns
    -------
    ndarray, (N, h, w)
        Each map is divided by its maximum. Without any evidence it is all 0.

    References
    ----------
    Selvaraju, Cogswell, Das, Vedantam, Parikh and Batra (2017). Grad-CAM: visual explanations from deep
    networks via gradient-based localization. ICCV.

    Examples
    --------
    Here the score of class c is simply the mean of channel c.

    >>> import numpy as np
    >>> from scratchnet import nn
    >>> model = nn.Sequential(nn.ReLU(), nn.GlobalAvgPool2d())
    >>> image = np.array([[[[4, 2, 0]], [[0, 0, 1]]]])
    >>> nn.grad_cam(model, image, model[0]).tolist(), nn.grad_cam(model, image, model[0], 1).tolist()
    ([[[1.0, 0.5, 0.0]]], [[[0.0, 0.0, 1.0]]])
    """
    inputs = as_tuple("grad_cam: the input", inputs)
    batch_size = whole_number("grad_cam: batch_size", batch_size, least=1)
    refuse_masked("grad_cam: classes", classes)
    layer, rows = _find_layer(model, layer), count_rows("grad_cam", inputs)
    if classes is not None and np.shape(classes) not in ((), (1,), (rows,)):
        raise ValueError(f"grad_cam: classes needs one index, or {rows}, not the shape {np.shape(classes)}")
    chosen = None if classes is None else np.broadcast_to(classes, rows)
    maps, weights = [], frozenset(map(id, model.parameters()))  # frozen, they cost no time for gradients
    for start in range(0, rows, batch_size):
        batch = slice(start, start + batch_size)
        with evaluating(model), switched(recording, True), switched(frozen, weights):
            A, scores = _run_from(layer, model, tuple(x[batch] for x in inputs))
            dA = _gradient(A, _for_each_class(scores), None if chosen is None else chosen[batch])
        maps.append(class_activation_map(A.numpy(), dA, pooled))
    L = np.concatenate(maps)
    highest = L.max(axis=(1, 2), keepdims=True)
    return L / np.where(highest > 0, highest, 1)


def _run_from(layer: Module, model: Module, inputs: tuple[np.ndarray, ...]) -> tuple[Tensor, Tensor]:
    """The layer's map and the class scores. The map is made a leaf, so the tape starts there."""
    leaves = []

    def make_leaf(name: str, module: Module, output: Any) -> Tensor | None:
        if module is not layer:
            return None
        if not isinstance(output, Tensor) or output.ndim != 4:
            raise ValueError(f"grad_cam: the layer {name!r} must give one tensor of the shape (N, C, h, w)")
        leaves.append(Tensor(output, requires_grad=True))
        return leaves[-1]

    with model.watch(make_leaf):
        outputs = run(model, inputs)
    if len(leaves) != 1:
        raise ValueError(f"grad_cam: the layer must run once in a forward pass, but ran {len(leaves)} times")
    members = outputs if isinstance(outputs, tuple | list) else [outputs]
    for axes in (2, 1):
        for scores in members:
            if isinstance(scores, Tensor) and scores.ndim == axes:
                return leaves[0], scores
    raise ValueError("grad_cam: the model gives no class scores of the shape (N, classes)")


def _for_each_class(scores: Tensor) -> Tensor:
    """(N, classes). A single score means class 1 where it is above 0, or after a sigmoid above ½."""
    if scores.ndim == 2 and scores.shape[1] > 1:
        return scores
    last = scores.node
    while last is not None and last.name in ("reshape", "transpose", "index"):
        last = last.parents[0]
    z = scores.reshape(-1, 1) - (0.5 if last is not None and last.name == "sigmoid" else 0)
    return ops.concatenate([-z, z], axis=1)


def _gradient(A: Tensor, scores: Tensor, classes: np.ndarray | None) -> np.ndarray:
    """∂y/∂A. In eval mode no row affects another, so one backward pass serves them all."""
    count = scores.shape[1]
    classes = scores.numpy().argmax(axis=1) if classes is None else classes
    if classes.dtype.kind not in "iu" or classes.min() < 0 or classes.max() >= count:
        raise ValueError(f"grad_cam: classes must be whole numbers from 0 to {count - 1}")
    # `scores.backward` would add to `.grad`s, and refuse if another thread has taken a training step.
    upstream = scores.constant(np.eye(count)[classes]).array
    arrivals = tape.backward(scores.node, upstream, retain_graph=False) if scores.node else ()
    shares = [to_host(dA) for leaf, dA in arrivals if leaf is A]
    if not shares:
        raise ValueError("grad_cam: the class scores do not depend on this layer")
    return np.sum(shares, axis=0)


def _find_layer(model: Module, layer: Module | str) -> Module:
    for name, module in model.named_modules():
        if layer is module or layer == name:
            return module
    named = repr(layer) if isinstance(layer, str) else f"this {type(layer).__name__}"
    raise ValueError(f"grad_cam: {named} is not among the model's named_modules()")
