"""`use` reaches the ops behind Tensor's operators and methods, and behind the layers."""

import numpy as np
import pytest

from scratchnet import Tensor, nn, ops, use

X = Tensor(np.arange(4, dtype=np.float32).reshape(2, 2))
IMAGE = Tensor(np.ones((1, 1, 4, 4), np.float32))


@pytest.mark.parametrize(
    ("target", "compute"),
    [
        (ops.add, lambda: 1 + X),
        (ops.subtract, lambda: X - 1),
        (ops.multiply, lambda: X * X),
        (ops.divide, lambda: X / 2),
        (ops.power, lambda: X**2),
        (ops.negative, lambda: -X),
        (ops.abs, lambda: abs(X)),
        (ops.index, lambda: X[0]),
        (ops.sum, X.sum),
        (ops.mean, X.mean),
        (ops.max, X.max),
        (ops.reshape, X.flatten),
        (ops.transpose, lambda: X.T),
        (ops.matmul, lambda: X @ X),
        (ops.matmul, lambda: nn.Linear(2, 2)(X)),
        (ops.linear, lambda: nn.Linear(2, 2)(X)),
        (ops.conv2d, lambda: nn.Conv2d(1, 1, 3)(IMAGE)),
        (ops.conv_transpose2d, lambda: nn.ConvTranspose2d(1, 1, 2)(IMAGE)),
    ],
)
def test_a_replaced_op_is_called(target, compute):
    calls = []
    with use(target, lambda *arguments, **options: calls.append(1) or target(*arguments, **options)):
        compute()
    assert calls == [1]
