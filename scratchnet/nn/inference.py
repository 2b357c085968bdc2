"""Inference: running a network on NumPy arrays, batch by batch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from scratchnet.arguments import whole_number
from scratchnet.kernels import to_device
from scratchnet.modes import no_grad
from scratchnet.nn.dataset import Arrays, as_tuple, count_rows
from scratchnet.nn.module import Module, local_modes
from scratchnet.tensor import Tensor


def predict(model: Module, inputs: Arrays, batch_size: int = 32) -> Any:
    """The model's outputs for all rows of `inputs`, in eval mode and without recording a graph.

    Parameters
    ----------
    model : Module
        It is left in the mode that it was in.
    inputs : ndarray (N, ...), or a tuple of them
        They are given the dtype and device of the weights. A tuple is passed as several arguments.
    batch_size : int
        The rows that run at once, which bounds the memory.

    Returns
    -------
    ndarray (N, ...), or a tuple of them if the model returns a tuple

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> nn.predict(nn.Sequential(nn.ReLU(), nn.Dropout()), np.array([[-1], [2], [3]]), batch_size=2).tolist()
    [[0.0], [2.0], [3.0]]
    """
    inputs = as_tuple("predict: the input", inputs)
    batch_size = whole_number("predict: batch_size", batch_size, least=1)
    with evaluating(model):
        starts = range(0, count_rows("predict", inputs), batch_size)
        return join([run(model, tuple(x[start : start + batch_size] for x in inputs)) for start in starts])


def run(model: Module, inputs: tuple[np.ndarray, ...]) -> Any:
    """The model's output for arrays, which are given the dtype and device of its weights."""
    _, first = next(model.named_parameters(), ("", None))
    dtype, device = (np.float32, "cpu") if first is None else (first.dtype, first.device)
    return model(*[Tensor(to_device(np.asarray(x, dtype), device)) for x in inputs])


@contextlib.contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """`model.eval()` and `no_grad()` for one block, in this thread alone. The model itself is not changed."""
    with local_modes(model), no_grad():
        model.eval()
        yield


def join(batches: list[Any]) -> Any:
    """The outputs of several batches, each a tensor or a tuple of them, as one array or a tuple of them."""
    if isinstance(batches[0], Tensor):
        return np.concatenate([batch.numpy() for batch in batches])
    if not isinstance(batches[0], tuple | list):
        raise TypeError(f"a model must return a Tensor or a tuple of them, not a {type(batches[0]).__name__}")
    return tuple(join([*parts]) for parts in zip(*batches, strict=True))
