"""Puts a function of a framework's tensors into the form that the checks take.

The result takes NumPy arrays and returns `(value, pullback)`. Its gradients are those of each float input, as
"input 0" and so on, but for the `constants`. The framework is handed in, so none is ever imported here.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from scratchnet.arguments import one_of, refuse_masked
from scratchnet.check.precision import dtype_name
from scratchnet.check.running import Arrays, Fault, as_array, first_part
from scratchnet.kernels.arrays.layout import move
from scratchnet.nn.module import Module
from scratchnet.tensor import Tensor

Function = Callable[..., Any]


def with_gradients(
    function: Function, device: str = "cpu", module: Module | None = None, constants: Collection[int] = ()
) -> Any:
    """For our own tensors. The parameters of `module`, or of `function` if that is one, get gradients too."""
    module = function if isinstance(function, Module) else module

    def on_arrays(*arrays: np.ndarray) -> tuple[Any, Callable[[np.ndarray], Arrays]]:
        refuse_masked("an input", arrays)
        inputs = [Tensor(move(x, device)) if x.dtype.kind == "f" else x for x in arrays]
        leaves = _leaves(inputs, arrays, constants)
        for x in leaves.values():
            x.requires_grad = True
        if module is not None:
            module.zero_grad()
            leaves.update(module.named_parameters())
        output = function(*inputs)

        def pullback(upstream: np.ndarray) -> Arrays:
            first_part(output).backward(upstream)
            return {
                name: np.zeros(x.shape, x.dtype) if x.grad is None else x.grad.numpy()
                for name, x in leaves.items()
            }

        return _each(Tensor.numpy, output), pullback

    return on_arrays


def in_torch(
    torch: Any,
    function: Function,
    device: Any = "cpu",
    module: Any = None,
    constants: Collection[int] = (),
    bfloat16: bool = False,
) -> Any:
    """The same for PyTorch. With `bfloat16`, the float arrays that come and go stand for that dtype."""
    module = function if isinstance(function, torch.nn.Module) else module

    def tensor(x: np.ndarray) -> Any:
        dtype = torch.bfloat16 if bfloat16 and x.dtype.kind == "f" else None
        return torch.from_numpy(np.array(x)).to(device, dtype)

    def on_arrays(*arrays: np.ndarray) -> Any:
        inputs = [tensor(x) for x in arrays]
        leaves = {name: x.requires_grad_() for name, x in _leaves(inputs, arrays, constants).items()}
        leaves.update(() if module is None else module.named_parameters())
        inputs = [x.clone() for x in inputs]  # a leaf would refuse to be changed, which hides the real fault
        output = function(*inputs)
        for x, after in zip(arrays, map(as_array, inputs), strict=True):
            if not np.array_equal(x, after, equal_nan=True):
                x[...] = after  # where `observe` looks for a change

        def pullback(upstream: np.ndarray) -> Arrays:
            dy = tensor(upstream)
            gradients = torch.autograd.grad(
                first_part(output), [*leaves.values()], dy, materialize_grads=True
            )
            return dict(zip(leaves, map(as_array, gradients), strict=True))

        value = _to_numpy(output, bfloat16)
        return (value, pullback) if getattr(first_part(output), "requires_grad", False) else value

    return on_arrays


def in_jax(jax: Any, function: Function, constants: Collection[int] = (), bfloat16: bool = False) -> Any:
    """The same for JAX, on its default device."""

    def array(x: np.ndarray) -> Any:
        return jax.device_put(x.astype(jax.numpy.bfloat16) if bfloat16 and x.dtype.kind == "f" else x)

    def on_arrays(*arrays: np.ndarray) -> Any:
        inputs = [array(x) for x in arrays]
        leaves = _leaves(inputs, arrays, constants)
        if not leaves:
            return _to_numpy(function(*inputs), bfloat16)

        def of_leaves(leaves: dict[str, Any]) -> Any:
            output = function(*[leaves.get(f"input {index}", x) for index, x in enumerate(inputs)])
            return first_part(output), output

        _, backward, output = jax.vjp(of_leaves, leaves, has_aux=True)
        return _to_numpy(output, bfloat16), lambda upstream: backward(array(upstream))[0]

    return on_arrays


def adapt(
    function: Function,
    framework: Any,
    device: Any,
    names: Sequence[str],
    constants: Collection[int],
    dtype: str,
) -> Any:
    """`function` for the module `framework`. A PyTorch layer is loaded with the inputs after the first."""
    name = one_of("framework", getattr(framework, "__name__", framework), ("torch", "jax", "scratchnet"))
    if isinstance(framework, str):
        raise TypeError(f"framework is the module itself: import {name}, and pass framework={name}")
    if name == "scratchnet":
        return with_gradients(function, device, constants=constants)
    if name == "jax":
        return in_jax(framework, function, constants, dtype == "bfloat16")
    if isinstance(function, framework.nn.Module) and function.state_dict():
        function = _taking_weights(framework, copy.deepcopy(function).to(device), names[1:])
    return in_torch(framework, function, device, None, constants, dtype == "bfloat16")


def _taking_weights(torch: Any, layer: Any, names: Sequence[str]) -> Function:
    keys = [key for key, tensor in layer.state_dict().items() if tensor.is_floating_point()]
    if sorted(keys) != sorted(names):
        raise ValueError(f"the layer has the weights {keys}, but the reference has {list(names)}")
    return lambda x, *weights: torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), x)


def _leaves(inputs: list[Any], arrays: Sequence[np.ndarray], constants: Collection[int]) -> dict[str, Any]:
    """The inputs that get a gradient."""
    wanted = [index for index, x in enumerate(arrays) if x.dtype.kind == "f" and index not in constants]
    return {f"input {index}": inputs[index] for index in wanted}


def _each(convert: Function, output: Any) -> Any:
    if isinstance(output, Mapping):
        return {name: convert(part) for name, part in output.items()}
    if isinstance(output, tuple | list):
        return tuple(_each(convert, part) for part in output)
    return convert(output)


def _to_numpy(output: Any, bfloat16: bool) -> Any:
    """Once a result is a NumPy array, bfloat16 and float32 look alike. So they are told apart here."""
    dtype = dtype_name(getattr(first_part(output), "dtype", ""))
    if (bfloat16 and dtype == "float32") or (not bfloat16 and dtype == "bfloat16"):
        raise Fault(f"the value is {dtype}, unlike the inputs")
    return None if output is None else _each(as_array, output)
