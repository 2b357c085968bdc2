"""An array that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import scratchnet  # its `ops` need Tensor, so they are looked up only when an operator is used
from scratchnet import tape
from scratchnet.arguments import refuse_masked
from scratchnet.guard import Guard
from scratchnet.kernels import Array, DeviceArray, device_of, require_device, to_host
from scratchnet.kernels.arrays.layout import like, may_overlap, move
from scratchnet.kernels.elementwise import add
from scratchnet.modes import frozen, recording
from scratchnet.tape import Gradient, Node


class Tensor:
    """A float32 or float64 array on the CPU or on CUDA, with a gradient if `requires_grad`.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad.numpy()
    array([2., 4.])

    It shares the memory of a float array that it is given. Other numbers are converted to the smaller of the
    two types that holds them: pixels to float32, Python's integers to float64.
    If that memory changes between the forward pass and `backward`, `backward` refuses: see guard.py.
    """

    array: Array  # what ops read; code that may write takes `data`, so that the guard knows
    guard: Guard
    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__
    grad: Any = None  # a Tensor, once `backward` has reached it
    node: Node | None = None  # the op that made it, if that was recorded
    requires_grad = False

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        if isinstance(data, Tensor):
            self.array, self.guard = data.array, data.guard
        else:
            self.array, self.guard = _as_floats(data), Guard()
            self.guard.share(self.array)
        self.requires_grad = requires_grad

    @staticmethod
    def from_op(
        name: str, data: Array, *inputs: tuple[Tensor | None, Gradient], keeps_inputs: bool = True
    ) -> Tensor:
        """An op's result. Each input comes with the function that maps dy to its gradient.

        `data` is a new array, or a view of the only input. `keeps_inputs=False` promises that no gradient
        function reads an input's array, which then needs no guarding.

        A leaf gets a new node at each use, and the shares of those nodes are added up in its `.grad`.
        """
        result = object.__new__(Tensor)
        viewed = inputs[0][0] if len(inputs) == 1 else None
        if viewed is not None and _is_view(data, viewed.array):
            result.array, result.guard, guards = data, viewed._guard_of_view(data), []
        else:
            result.array, result.guard = data, Guard()
            guards = [result.guard]
        if not recording.get():
            return result

        parents, gradients, constants = [], [], frozen.get()
        for x, gradient in inputs:
            if x is not None and x.requires_grad and id(x) not in constants:
                parents.append(x.node or Node("leaf", x.array.shape, [], [], x))
                gradients.append(gradient)
        if parents:
            if keeps_inputs:
                guards += [x.guard for x, _ in inputs if x is not None]
            result.node, result.requires_grad = Node(name, data.shape, parents, gradients), True
            result.node.states = [(guard, guard.state()) for guard in guards]
        return result

    def _guard_of_view(self, view: Array) -> Guard:
        """A view of shared memory has its own checksum, so that a batch does not cost its whole data set."""
        if self.guard.shared is None:
            return self.guard
        guard = Guard()
        guard.share(view)
        return guard

    @property
    def data(self) -> Array:
        """The array, to read or to change."""
        base = getattr(self.array, "base", None)  # a view shares its guard with all of this
        self.guard.share(base if isinstance(base, np.ndarray) else self.array)
        return self.array

    @data.setter
    def data(self, array: Array) -> None:
        if array is not self.array:  # after `x.data -= ...` it is the same
            refuse_masked("the data of a Tensor", array)
            self.replace(array)
            self.guard.share(array)

    def replace(self, array: Array) -> None:
        """Hold another array, which no other code keeps."""
        self.guard.writes += 1
        self.array, self.guard = array, Guard()

    def backward(self, upstream: Any = None, retain_graph: bool = False) -> None:
        """Add ∂L/∂x to `x.grad` for each leaf x behind this tensor y, given `upstream` = ∂L/∂y.

        For a single number, L is y itself. The graph is freed on the way, unless `retain_graph`.
        """
        if not self.requires_grad:
            raise RuntimeError(
                "backward: nothing behind this tensor has requires_grad=True, or no_grad was on"
            )
        if upstream is None and self.array.size != 1:
            raise ValueError(
                f"backward: a tensor of shape {self.shape} needs an upstream gradient of that shape"
            )
        dy = self.constant(np.ones(self.shape) if upstream is None else upstream)
        if (dy.shape, dy.dtype, dy.device) != (self.shape, self.dtype, self.device):
            raise ValueError(
                f"backward: the upstream gradient is {dy.describe()}, but the tensor is {self.describe()}"
            )
        root = self.node or Node("leaf", self.shape, [], [], self)
        tape.require_unchanged(root)
        for leaf, dx in tape.backward(root, dy.array, retain_graph):
            total = like(dx, leaf.array) if leaf.grad is None else add(leaf.grad.array, dx)
            leaf.grad = Tensor.from_op("gradient", total)

    def constant(self, value: Any) -> Tensor:
        """`value` as a tensor of this one's dtype and device. A tensor is returned as it is."""
        if isinstance(value, Tensor):
            return value
        array = move(_as_floats(value, self.array.dtype), self.device)
        result = Tensor.from_op("constant", array)
        result.guard.share(array)
        return result

    def to(self, device: str) -> Tensor:
        """This tensor on "cpu" or "cuda". Gradients flow back across the copy."""
        require_device(device)
        home = self.device
        if device == home:
            return self
        return Tensor.from_op(
            "to", move(self.array, device), (self, lambda dy: move(dy, home)), keeps_inputs=False
        )

    def detach(self) -> Tensor:
        """The same memory, with no history."""
        return Tensor(self)

    def numpy(self) -> np.ndarray:
        """The values: this tensor's own memory on the CPU, and a copy from CUDA."""
        return to_host(self.data)

    def item(self) -> float:
        if self.array.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number")
        return to_host(self.array).item()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return len(self.array.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def device(self) -> str:
        return device_of(self.array)

    def describe(self) -> str:
        return f"{self.shape} {self.dtype} on {self.device}"

    def __repr__(self) -> str:
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        wanted = ", requires_grad=True" if self.requires_grad else ""
        values = np.array2string(to_host(self.array), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, {self.dtype}{device}{wanted})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has its own guard. Both count as shared, since `copy.copy` does not copy the memory."""
        state = vars(self) | {"data": self.data}
        del state["array"], state["guard"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        Tensor.__init__(self, state.pop("data"))
        vars(self).update(state)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __float__(self) -> float:
        return self.item()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Tensor | np.ndarray | np.number | int | float):
            raise TypeError("a Tensor holds only floats, so compare its values: x.numpy() == ...")
        return NotImplemented

    __hash__ = object.__hash__

    def _in_place(self, other: Any) -> Any:
        """`x -= ...` makes a new tensor, which must not silently replace one that is being trained."""
        if self.requires_grad and not recording.get():
            raise TypeError("to update a tensor in place, change its array: x.data -= rate * x.grad.data")
        return NotImplemented  # so Python computes x - ... instead

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _in_place

    def __bool__(self) -> bool:
        return bool(self.item())

    # Operators and methods are other spellings of the functions in `ops`.

    def __add__(self, other: Any) -> Tensor:
        return scratchnet.ops.add(self, other)

    def __radd__(self, other: Any) -> Tensor:
        return scratchnet.ops.add(other, self)

    def __sub__(self, other: Any) -> Tensor:
        return scratchnet.ops.subtract(self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return scratchnet.ops.subtract(other, self)

    def __mul__(self, other: Any) -> Tensor:
        return scratchnet.ops.multiply(self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return scratchnet.ops.multiply(other, self)

    def __truediv__(self, other: Any) -> Tensor:
        return scratchnet.ops.divide(self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return scratchnet.ops.divide(other, self)

    def __pow__(self, other: Any) -> Tensor:
        return scratchnet.ops.power(self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return scratchnet.ops.power(other, self)

    def __matmul__(self, other: Any) -> Tensor:
        return scratchnet.ops.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return scratchnet.ops.matmul(other, self)

    def __neg__(self) -> Tensor:
        return scratchnet.ops.negative(self)

    def __abs__(self) -> Tensor:
        return scratchnet.ops.abs(self)

    def __getitem__(self, index: Any) -> Tensor:
        return scratchnet.ops.index(self, index)

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Tensor:
        return scratchnet.ops.sum(self, axis, keepdims)

    def mean(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Tensor:
        return scratchnet.ops.mean(self, axis, keepdims)

    def max(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Tensor:
        return scratchnet.ops.max(self, axis, keepdims)

    def reshape(self, *shape: Any) -> Tensor:
        return scratchnet.ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self, start: int = 0) -> Tensor:
        return scratchnet.ops.flatten(self, start)

    def transpose(self, *axes: Any) -> Tensor:
        return scratchnet.ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Tensor:
        return self.transpose()


def _is_view(array: Array, source: Array) -> bool:
    owns_its_memory = type(array) is np.ndarray and array.base is None  # the usual case, and a quick test
    return array is source or (not owns_its_memory and may_overlap(array, source))


def _as_floats(data: Any, dtype: np.dtype | None = None) -> Array:
    if isinstance(data, list | tuple) and any(isinstance(item, Tensor) for item in data):
        raise TypeError("a list of tensors would lose their history: join them with ops.stack")
    refuse_masked("the data of a Tensor", data)
    array = data if isinstance(data, DeviceArray) else np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a Tensor holds real numbers, not {array.dtype}")
    dtype = dtype or np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    if isinstance(array, DeviceArray):
        if array.dtype != dtype:
            raise TypeError(f"an array on CUDA must already be {dtype}, not {array.dtype}")
        return array
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype)
