"""Activations. Where the gradient can be had from the output y, the input is not kept."""

from typing import Any

from scratchnet.dispatch import definition
from scratchnet.kernels import scalar
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.scalar import ONE, ZERO
from scratchnet.ops.checks import alike
from scratchnet.tensor import Tensor


@definition
def relu(x: Tensor) -> Tensor:
    """y = max(x, 0). The gradient at 0 is 0, and NaN passes through."""
    alike("relu", x)
    y = _relu(x.array)
    return Tensor.from_op("relu", y, (x, lambda dy: _relu_gradient(dy, y)), keeps_inputs=False)


@elementwise
def _relu(x: float) -> Any:
    return ZERO if x <= ZERO else x


@elementwise
def _relu_gradient(dy: float, y: float) -> Any:
    return ZERO if y <= ZERO else dy


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    """y = x where x > 0, and negative_slope · x elsewhere."""
    alike("leaky_relu", x)
    values, slope = x.array, float(negative_slope)
    return Tensor.from_op(
        "leaky_relu", _leak(values, values, slope), (x, lambda dy: _leak(dy, values, slope))
    )


@elementwise
def _leak(value: float, x: float, slope: float) -> Any:
    return value if x > ZERO else slope * value


def sigmoid(x: Tensor) -> Tensor:
    """y = 1 / (1 + e⁻ˣ), so dx = dy y (1 - y)."""
    alike("sigmoid", x)
    y = _sigmoid(x.array)
    return Tensor.from_op("sigmoid", y, (x, lambda dy: _sigmoid_gradient(dy, y)), keeps_inputs=False)


@elementwise
def _sigmoid(x: float) -> Any:
    return scalar.sigmoid(x)


@elementwise
def _sigmoid_gradient(dy: float, y: float) -> Any:
    return dy * y * (ONE - y)


def tanh(x: Tensor) -> Tensor:
    """y = tanh x, so dx = dy (1 - y²)."""
    alike("tanh", x)
    y = _tanh(x.array)
    return Tensor.from_op("tanh", y, (x, lambda dy: _tanh_gradient(dy, y)), keeps_inputs=False)


@elementwise
def _tanh(x: float) -> Any:
    return scalar.tanh(x)


@elementwise
def _tanh_gradient(dy: float, y: float) -> Any:
    return dy * (ONE - y * y)
