"""Every op and loss against PyTorch in float64: values and gradients, to 1e-10 or, in float32, to 1e-4.

With SCRATCHNET_THOROUGH=1 there are more seeds, in every mix of memory layouts. That compiles for minutes.
"""

import os
import re
from functools import partial

import numpy as np
import pytest

import scratchnet
from scratchnet import check, ops
from tests.ops.calls import CALLS, OURS, Draw

pytest.importorskip("torch")
from tests.oracles import torch_ops

THOROUGH = os.environ.get("SCRATCHNET_THOROUGH") == "1"
SEEDS = {(np.float32, "small"): 3, (np.float64, "small"): 2, (np.float32, "large"): 1}
# These are formulas in one shared loop, whose build for threads `multiply` and `relu` test.
POINTWISE = {
    "negative",
    "exp",
    "log",
    "sqrt",
    "abs",
    "clip",
    "sigmoid",
    "tanh",
    "leaky_relu",
    "add",
    "subtract",
}
POINTWISE |= {"divide", "power", "maximum", "operators", "binary_cross_entropy", "mse_loss", "margin_loss"}
MATRIX = [
    (name, *kind)
    for name in CALLS
    for kind in SEEDS
    if THOROUGH or kind[1] == "small" or name not in POINTWISE
]


def compare(function, *inputs):
    ours = check.with_gradients(partial(function, OURS))
    return check.compare(ours, torch_ops.with_gradients(partial(function, torch_ops)), inputs)


@pytest.mark.parametrize(("name", "dtype", "size"), MATRIX)
def test_agrees_with_pytorch(name, dtype, size):
    rich = (
        name.startswith(("conv", "max_pool", "avg_pool", "resize", "pad")) and size == "small"
    )  # in options
    for seed in range(SEEDS[dtype, size] * (4 if THOROUGH else 1) * (5 if rich else 1)):
        function, *inputs = CALLS[name](Draw(seed, size, dtype, THOROUGH))
        assert compare(function, *inputs), f"seed {seed}, shapes {[x.shape for x in inputs]}"


def test_the_table_has_every_op():
    missing = {op for op in ops.__all__ if not any(name.startswith(op) for name in CALLS)}
    assert missing == {"dropout"}  # it is random, so tests/nn/test_layers.py checks it by its own mask


def test_reference_mode_agrees_in_float32():
    with scratchnet.reference_mode():
        assert compare(*CALLS["conv2d_3x3"](Draw(0, "large", np.float32)))


@pytest.mark.parametrize("name", [name for name in CALLS if name != "binary_cross_entropy"])
def test_a_nan_spoils_all_that_it_does_in_pytorch(name):
    """A NaN must never be lost. A fast convolution may spread it over its tile."""
    function, x, *others = CALLS[name](Draw(0, "small", np.float32))
    x.flat[x.size // 2] = np.nan
    ours = check.with_gradients(partial(function, OURS))(x, *others)[0]
    theirs = torch_ops.with_gradients(partial(function, torch_ops))(x, *others)[0]
    assert np.isnan(ours)[np.isnan(theirs)].all()
    assert name.startswith("conv") or np.isnan(ours).sum() == np.isnan(theirs).sum()


def spoiled(x):
    """The array with one axis too long, too short or empty, with an axis more or less, and in float64."""
    for axis, size in enumerate(x.shape):
        for wrong in {size + 1, size - 1, 0}:
            yield np.ones((*x.shape[:axis], wrong, *x.shape[axis + 1 :]), x.dtype)
    yield from (x[None], x[0, ...] if x.ndim else x, x.astype(np.float64))


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("name", CALLS)
def test_what_pytorch_refuses_is_refused_with_its_shape(name):
    function, *inputs = CALLS[name](Draw(0, "small", np.float32))
    for index, x in enumerate(inputs):
        for wrong in spoiled(x):
            arrays = [*inputs[:index], wrong, *inputs[index + 1 :]]
            try:
                torch_ops.with_gradients(partial(function, torch_ops))(*arrays)
            except (RuntimeError, ValueError, IndexError):
                named = re.escape(str(wrong.shape if wrong.dtype == x.dtype else wrong.dtype))
                with pytest.raises((ValueError, TypeError, IndexError), match=rf"^\w+: .*{named}"):
                    check.with_gradients(partial(function, OURS))(*arrays)
