"""The layers. Each holds its settings and its weights, in PyTorch's shapes, and calls an op.

The mathematics is with the ops: in ops/convolution.py, ops/batch_norm.py, ops/gru.py and so on.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from scratchnet import ops
from scratchnet.arguments import whole_number
from scratchnet.kernels import zeros
from scratchnet.kernels.arrays.layout import arrange
from scratchnet.nn.init import Initialiser, glorot_uniform, he_uniform, normal, uniform
from scratchnet.nn.module import Buffer, Counter, Module, Parameter
from scratchnet.ops.checks import IntOrPair
from scratchnet.tensor import Tensor

GRU_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Linear(Module):
    """A fully connected layer: y = x Wᵀ + b, from (..., in_features) to (..., out_features).

    Parameters
    ----------
    in_features, out_features : int
        W has the shape (out_features, in_features).
    bias : bool
        Whether there is a b. It starts at 0.
    init : callable
        `init(shape, fan_in, fan_out)` draws W; see `nn.init`.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> layer = nn.Linear(2, 1)
    >>> layer.load_state_dict({"weight": [[1, 10]], "bias": [0.5]})
    >>> nn.predict(layer, np.array([[2, 3]])).tolist()
    [[32.5]]
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, init: Initialiser = glorot_uniform
    ) -> None:
        require_sizes("Linear", in_features=in_features, out_features=out_features)
        self.weight = Parameter.owning(init((out_features, in_features), in_features, out_features))
        self.bias = _bias(out_features) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Conv2d(Module):
    """A convolutional layer, from (N, in_channels, H, W) to (N, out_channels, H', W'). See `ops.conv2d`.

    Parameters
    ----------
    in_channels, out_channels : int
    kernel_size : int or (int, int)
        The weight has the shape (out_channels, in_channels, height, width).
    stride : int or (int, int)
        The step between the kernel's positions.
    padding : int, (int, int), ((top, bottom), (left, right)) or "same"
        The zeros around the image. "same" gives H' = ⌈H / stride⌉.
    dilation : int or (int, int)
        The step between the pixels that one kernel reads.
    bias : bool
        Whether each output channel has a bias. It starts at 0.
    init : callable
        `init(shape, fan_in, fan_out)` draws the weight; see `nn.init`.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> nn.predict(nn.Conv2d(1, 4, 3), np.ones((1, 1, 8, 8))).shape
    (1, 4, 6, 6)
    >>> nn.predict(nn.Conv2d(1, 4, 3, stride=2, padding="same"), np.ones((1, 1, 8, 8))).shape
    (1, 4, 4, 4)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | tuple[tuple[int, int], tuple[int, int]] | str = 0,
        dilation: int | tuple[int, int] = 1,
        *,
        bias: bool = True,
        init: Initialiser = he_uniform,
    ) -> None:
        height, width = _pair(kernel_size)
        require_sizes("Conv2d", in_channels=in_channels, out_channels=out_channels)
        require_sizes("Conv2d", height=height, width=width)
        fans = in_channels * height * width, out_channels * height * width
        weight = init((out_channels, in_channels, height, width), *fans)
        self.weight = Parameter.owning(arrange(weight, (2, 3, 1, 0)))  # in memory as the kernels read it
        self.bias = _bias(out_channels) if bias else None
        self.stride, self.padding, self.dilation = stride, padding, dilation

    def forward(self, x: Tensor) -> Tensor:
        return ops.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation)


class ConvTranspose2d(Module):
    """A transposed convolution, which is a learned upsampling. See `ops.conv_transpose2d`.

    Parameters
    ----------
    in_channels, out_channels : int
    kernel_size : int or (int, int)
        The weight has the shape (in_channels, out_channels, height, width).
    stride, padding, dilation : int or (int, int)
        Those of the convolution that is transposed. So `stride` enlarges the output, and `padding` crops it.
    output_padding : int or (int, int)
        More rows at the bottom of the output, and columns at its right.
    bias, init
        As in `Conv2d`.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> nn.predict(nn.ConvTranspose2d(4, 2, 2, stride=2), np.ones((1, 4, 3, 5))).shape
    (1, 2, 6, 10)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        output_padding: IntOrPair = 0,
        *,
        dilation: IntOrPair = 1,
        bias: bool = True,
        init: Initialiser = he_uniform,
    ) -> None:
        (height, width), strides = _pair(kernel_size), _pair(stride)
        sizes = {"in_channels": in_channels, "out_channels": out_channels, "height": height, "width": width}
        require_sizes("ConvTranspose2d", **sizes, stride=min(strides))
        taps = max(height * width / math.prod(strides), 1)  # the weights that reach one output pixel
        fans = in_channels * taps, out_channels * height * width
        weight = init((in_channels, out_channels, height, width), *fans)
        self.weight = Parameter.owning(arrange(weight, (2, 3, 0, 1)))
        self.bias = _bias(out_channels) if bias else None
        self.options: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "output_padding": output_padding,
            "dilation": dilation,
        }

    def forward(self, x: Tensor) -> Tensor:
        return ops.conv_transpose2d(x, self.weight, self.bias, **self.options)


class BatchNorm(Module):
    """Batch normalisation of (N, C, ...), also named `BatchNorm1d` and `BatchNorm2d`. See `ops.batch_norm`.

    In training it uses the batch's mean and variance, and keeps running averages of them for `eval()`.

    Parameters
    ----------
    num_features : int
        The number of channels, C.
    eps : float
        It is added to the variance.
    momentum : float
        The share of each batch in the running averages.
    relu : bool
        Whether a ReLU follows, in the same pass over memory.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> layer, x = nn.BatchNorm(1).astype(float), Tensor([[10.0], [14.0]])
    >>> layer(x).numpy().ravel().round(2).tolist()
    [-1.0, 1.0]
    >>> layer.eval()(x).numpy().ravel().round(2).tolist()  # one batch has hardly moved the averages
    [6.75, 9.82]
    """

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, *, relu: bool = False
    ) -> None:
        require_sizes("BatchNorm", num_features=num_features)
        for name, value in {"eps": eps, "momentum": momentum}.items():
            if value is None or not 0 <= value <= 1:
                raise ValueError(f"BatchNorm: {name} must be a number from 0 to 1, not {value}")
        self.weight = Parameter.owning(np.ones(num_features, np.float32))
        self.bias = _bias(num_features)
        self.running_mean = Buffer(np.zeros(num_features, np.float32))
        self.running_var = Buffer(np.ones(num_features, np.float32))
        self.num_batches_tracked = Counter()
        self.eps, self.momentum, self.relu = eps, momentum, relu

    def forward(self, x: Tensor) -> Tensor:
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        y = ops.batch_norm(x, *tensors, self.training, self.momentum, self.eps, relu=self.relu)
        if self.training:
            self.num_batches_tracked.array += 1
        return y


class GRU(Module):
    """One or more gated recurrent units, each reading the states of the one below. See `ops.gru`.

    `gru(x, h0=None)` takes x (T, N, input_size). It returns the top layer's state after every step, laid out
    like x, and every layer's last state, which is shaped like h0: (layers * directions, N, hidden_size).

    Parameters
    ----------
    input_size, hidden_size : int
        The number of features at each step, and in the state.
    num_layers : int
    batch_first : bool
        Whether x is (N, T, input_size).
    bidirectional : bool
        Whether each layer also reads the sequence backwards, which doubles the width of its output.
    reset_after : bool
        True is PyTorch's reset gate, and False that of Cho et al. (2014).

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> gru = nn.GRU(3, 8, batch_first=True)
    >>> states, last = nn.predict(gru, np.ones((2, 5, 3)))
    >>> states.shape, np.array_equal(states[:, -1], last[0])
    ((2, 5, 8), True)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        batch_first: bool = False,
        bidirectional: bool = False,
        reset_after: bool = True,
    ) -> None:
        require_sizes("GRU", input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first, self.reset_after = batch_first, reset_after
        self.directions = ("", "_reverse") if bidirectional else ("",)
        gates = 3 * hidden_size
        for layer in range(num_layers):
            below = len(self.directions) * hidden_size if layer else input_size
            shapes = (gates, below), (gates, hidden_size), (gates,), (gates,)
            for direction in self.directions:
                for name, shape in zip(GRU_WEIGHTS, shapes, strict=True):
                    weight = Parameter.owning(uniform(shape, hidden_size**-0.5))
                    setattr(self, f"{name}_l{layer}{direction}", weight)

    def forward(self, x: Tensor, h0: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if x.ndim != 3 or x.shape[2] != self.input_size:
            axes = "N, T" if self.batch_first else "T, N"
            raise ValueError(f"GRU: the input has shape {x.shape}, not ({axes}, {self.input_size})")
        x = x.transpose(1, 0, 2) if self.batch_first else x
        shape = (self.num_layers * len(self.directions), x.shape[1], self.hidden_size)
        h0 = Tensor(zeros(shape, x.dtype, x.device)) if h0 is None else h0
        if h0.shape != shape:
            raise ValueError(f"GRU: h0 has shape {h0.shape}, not {shape}")

        last_states: list[Tensor] = []
        for layer in range(self.num_layers):
            outputs = []
            for direction in self.directions:
                weights = {name: getattr(self, f"{name}_l{layer}{direction}") for name in GRU_WEIGHTS}
                sequence = x[::-1] if direction else x
                states = ops.gru(sequence, h0[len(last_states)], **weights, reset_after=self.reset_after)
                last_states.append(states[-1])
                outputs.append(states[::-1] if direction else states)
            x = ops.concatenate(outputs, axis=2) if len(outputs) > 1 else outputs[0]
        return x.transpose(1, 0, 2) if self.batch_first else x, ops.stack(last_states)


class PrimaryCapsules(Module):
    """A convolution whose channels are read as capsules: (N, C, H, W) to (N, H' * W' * types, size).

    Channel t * size + k is number k of type t. The capsules are listed by row, then column, then type.

    Parameters
    ----------
    in_channels : int
    types : int
        The number of capsules at each position.
    size : int
        The numbers in a capsule.
    kernel_size, stride : int
        Those of the convolution.

    References
    ----------
    Sabour, Frosst and Hinton (2017). Dynamic routing between capsules. NeurIPS. Section 4.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> u = nn.predict(nn.PrimaryCapsules(1, types=2, size=3, kernel_size=3), np.ones((1, 1, 7, 7)))
    >>> u.shape, bool(np.linalg.norm(u, axis=2).max() < 1)
    ((1, 18, 3), True)
    """

    def __init__(
        self, in_channels: int, types: int = 32, size: int = 8, kernel_size: int = 9, stride: int = 2
    ) -> None:
        require_sizes("PrimaryCapsules", types=types, size=size)
        self.conv = Conv2d(in_channels, types * size, kernel_size, stride)
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        s = self.conv(x).transpose(0, 2, 3, 1)  # (N, H', W', types * size)
        return ops.squash(s.reshape(x.shape[0], -1, self.size))


class ClassCapsules(Module):
    """One capsule for each class, found by dynamic routing: (N, in_capsules, in_size) to (N, classes, size).

    Parameters
    ----------
    in_capsules, in_size : int
        The number of input capsules, and the numbers in each.
    classes, size : int
        The number of output capsules, and the numbers in each.
    rounds : int
        The iterations of `ops.dynamic_routing`.

    References
    ----------
    Sabour, Frosst and Hinton (2017). Dynamic routing between capsules. NeurIPS. Section 4.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import nn
    >>> nn.predict(nn.ClassCapsules(18, 3, classes=4), np.ones((1, 18, 3))).shape
    (1, 4, 16)
    """

    def __init__(self, in_capsules: int, in_size: int, classes: int, size: int = 16, rounds: int = 3) -> None:
        sizes = {"in_capsules": in_capsules, "in_size": in_size, "classes": classes, "size": size}
        require_sizes("ClassCapsules", **sizes, rounds=rounds)
        # Thousands of predictions add up. Larger weights would start every length at 1, where squash is flat.
        weight = normal((in_capsules, classes, size, in_size), 0.01)
        self.weight = Parameter.owning(arrange(weight, (1, 2, 3, 0)))
        self.rounds = rounds

    def forward(self, u: Tensor) -> Tensor:
        return ops.dynamic_routing(ops.capsule_predictions(u, self.weight), self.rounds)


class Identity(Module):
    """Returns its input. It can stand in for a layer that you want to leave out.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> x = Tensor([1.0])
    >>> nn.Identity()(x) is x
    True
    """

    def forward(self, x: Tensor) -> Tensor:
        return x


class ReLU(Module):
    """max(x, 0). See `ops.relu`.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.ReLU()(Tensor([-2.0, 3.0])).numpy().tolist()
    [0.0, 3.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(x)


@dataclass(eq=False)
class LeakyReLU(Module):
    """x where x > 0, and `negative_slope` · x elsewhere. See `ops.leaky_relu`.

    Parameters
    ----------
    negative_slope : float

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.LeakyReLU(0.25)(Tensor([-2.0, 3.0])).numpy().tolist()
    [-0.5, 3.0]
    """

    negative_slope: float = 0.01

    def forward(self, x: Tensor) -> Tensor:
        return ops.leaky_relu(x, self.negative_slope)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ). See `ops.sigmoid`.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.Sigmoid()(Tensor([-9.0, 0.0, 9.0])).numpy().round(2).tolist()
    [0.0, 0.5, 1.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent. See `ops.tanh`.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.Tanh()(Tensor([-9.0, 0.0, 9.0])).numpy().round(2).tolist()
    [-1.0, 0.0, 1.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


@dataclass(eq=False)
class Softmax(Module):
    """Turns class scores into probabilities. See `ops.softmax`. Leave it out before `cross_entropy`.

    Parameters
    ----------
    axis : int
        The axis of the classes.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.Softmax()(Tensor([[0.0, 1.0]])).numpy().round(2).tolist()
    [[0.27, 0.73]]
    """

    axis: int = 1

    def forward(self, x: Tensor) -> Tensor:
        return ops.softmax(x, self.axis)


@dataclass(eq=False)
class Dropout(Module):
    """In training, sets random elements to 0 and scales up the rest. See `ops.dropout`.

    Parameters
    ----------
    p : float
        The probability that an element is dropped.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> layer, x = nn.Dropout(0.5), Tensor([1.0] * 100)
    >>> sorted(set(layer(x).numpy().tolist())), set(layer.eval()(x).numpy().tolist())
    ([0.0, 2.0], {1.0})
    """

    p: float = 0.5

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.p, self.training)


class Flatten(Module):
    """(N, C, H, W) to (N, C * H * W), channel after channel as in PyTorch.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.Flatten()(Tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])).numpy().tolist()
    [[1.0, 2.0, 3.0, 4.0]]
    """

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)


@dataclass(eq=False)
class _Pool(Module):
    kernel_size: IntOrPair
    stride: IntOrPair | None = None
    padding: IntOrPair = 0
    _: KW_ONLY
    ceil_mode: bool = False


class MaxPool2d(_Pool):
    """The largest value of each window. See `ops.max_pool2d`.

    Parameters
    ----------
    kernel_size, stride, padding : int or (int, int)
        The windows' size, their step (by default their size), and how far they start outside the image.
    ceil_mode : bool
        Whether to keep the windows that hang over the bottom or right edge.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.MaxPool2d(2)(Tensor([[[[1.0, 4.0], [3.0, 2.0]]]])).item()
    4.0
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.max_pool2d(x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)


class AvgPool2d(_Pool):
    """The mean of each window, in which padding counts as zeros. See `ops.avg_pool2d`.

    Parameters
    ----------
    kernel_size, stride, padding, ceil_mode
        As in `MaxPool2d`.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.AvgPool2d(2)(Tensor([[[[1.0, 4.0], [3.0, 2.0]]]])).item()
    2.5
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.avg_pool2d(x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)


class GlobalAvgPool2d(Module):
    """The mean of each channel: (N, C, H, W) to (N, C), whatever the size of the image.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.GlobalAvgPool2d()(Tensor([[[[1.0, 3.0]], [[0.0, 8.0]]]])).numpy().tolist()
    [[2.0, 4.0]]
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.global_avg_pool2d(x)


class GlobalMaxPool2d(Module):
    """The maximum of each channel: (N, C, H, W) to (N, C), whatever the size of the image.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.GlobalMaxPool2d()(Tensor([[[[1.0, 3.0]], [[0.0, 8.0]]]])).numpy().tolist()
    [[3.0, 8.0]]
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.global_max_pool2d(x)


@dataclass(eq=False)
class Upsample(Module):
    """Resizes images (N, C, H, W) by interpolation. See `ops.resize`.

    Parameters
    ----------
    size : int or (int, int), optional
        The new height and width.
    scale_factor : float or (float, float), optional
        In place of `size`: it multiplies the height and width.
    mode : {"nearest", "bilinear"}
    align_corners : bool
        For "bilinear": whether the centres of both images' corner pixels coincide.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.Upsample(scale_factor=2)(Tensor([[[[1.0, 2.0]]]])).numpy()[0, 0].tolist()
    [[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]
    """

    size: IntOrPair | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return ops.resize(x, self.size, self.scale_factor, self.mode, self.align_corners)


@dataclass(eq=False)
class LocalResponseNorm(Module):
    """Cross-channel normalisation of (N, C, ...). See `ops.local_response_norm`.

    Parameters
    ----------
    size : int
        The number of channels in a neighbourhood.
    alpha, beta, k : float
        Each value is divided by (k + alpha · its neighbourhood's mean square) ** beta.

    Examples
    --------
    >>> from scratchnet import Tensor, nn
    >>> nn.LocalResponseNorm(1, alpha=1, beta=1)(Tensor([[1.0, 3.0]])).numpy().round(2).tolist()
    [[0.5, 0.3]]
    """

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return ops.local_response_norm(x, self.size, self.alpha, self.beta, self.k)


def require_sizes(layer: str, **sizes: int) -> None:
    for name, size in sizes.items():
        whole_number(f"{layer}: {name}", size, least=1)


def _bias(size: int) -> Parameter:
    return Parameter.owning(np.zeros((size,), np.float32))


def _pair(value: IntOrPair) -> tuple[int, int]:
    rows, columns = np.broadcast_to(value, 2).tolist()
    return rows, columns
