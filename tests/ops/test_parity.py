"""Every op and loss against PyTorch in float64: values and gradients, to 1e-10 or, in float32, to 1e-4."""

from functools import partial

import numpy as np
import pytest

import scratchnet
from scratchnet import check, ops
from tests.ops.calls import CALLS, OURS, Draw

pytest.importorskip("torch")
from tests.oracles import torch_ops

SEEDS = {(np.float32, "small"): 12, (np.float64, "small"): 8, (np.float32, "large"): 3}


def compare(function, *inputs):
    ours, theirs = (
        check.with_gradients(partial(function, OURS)),
        torch_ops.with_gradients(partial(function, torch_ops)),
    )
    return check.compare(ours, theirs, inputs)


@pytest.mark.parametrize(("dtype", "size"), SEEDS)
@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_pytorch(name, dtype, size):
    for seed in range(SEEDS[dtype, size]):
        function, *inputs = CALLS[name](Draw(seed, size, dtype))
        assert compare(function, *inputs), f"seed {seed}, shapes {[x.shape for x in inputs]}"


def test_the_table_has_every_op():
    missing = {op for op in ops.__all__ if not any(name.startswith(op) for name in CALLS)}
    assert missing == {"dropout"}  # it is random, so tests/nn/test_layers.py checks it by its own mask


def test_reference_mode_agrees_in_float32():
    with scratchnet.reference_mode():
        assert compare(*CALLS["conv2d_3x3"](Draw(0, "large", np.float32)))
