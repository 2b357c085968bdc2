"""One op, forward plus backward, against PyTorch in each of its memory formats."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from benchmarks._timing import OPENMP_PAUSE, close, race, wanted
from scratchnet import Tensor, ops
from scratchnet.kernels.arrays.layout import arrange
from tests.oracles import torch_ops

CHANNELS_LAST = (0, 2, 3, 1)
torch.set_num_threads(numba.get_num_threads())


def race_op(
    label: str,
    call: Callable[..., Any],
    shapes: list[tuple[int, ...]],
    weight_order: tuple[int, ...] | None = None,
    backward: bool = True,
    positive: bool = False,
    peer: Any = torch_ops,
) -> float | None:
    """`call(library, *inputs)` runs the op. We get images channels-last, and weights as layers keep them."""
    if not wanted(label):
        return None
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.5 if positive else -1, 1, shape).astype(np.float32) for shape in shapes]
    orders = [CHANNELS_LAST if x.ndim == 4 else tuple(range(x.ndim)) for x in arrays]
    if weight_order:
        orders[1] = weight_order
    ours = [Tensor(arrange(x, order), backward) for x, order in zip(arrays, orders, strict=True)]
    y = call(ops, *ours).numpy()
    upstream = np.empty_like(y)
    upstream[...] = rng.standard_normal(y.shape)

    def step(library: Any, inputs: list[Any], dy: Any) -> Callable[[], Any]:
        def forward_and_backward() -> Any:
            for x in inputs:
                x.grad = None
            y = call(library, *inputs)
            y.backward(dy)
            return [y.detach(), *[x.grad for x in inputs]]

        return forward_and_backward if backward else lambda: call(library, *inputs)

    def in_torch(x: np.ndarray, memory_format: Any) -> Any:
        return torch.tensor(x).contiguous(
            memory_format=memory_format if x.ndim == 4 else torch.contiguous_format
        )

    formats = {"PyTorch": torch.contiguous_format}
    if arrays[0].ndim == 4:
        formats["PyTorch, channels last"] = torch.channels_last
    peers = {
        name: step(
            peer, [in_torch(x, form).requires_grad_(backward) for x in arrays], in_torch(upstream, form)
        )
        for name, form in formats.items()
    }
    return race(label, step(ops, ours, Tensor(upstream)), peers, close(1e-4), pause=OPENMP_PAUSE)
