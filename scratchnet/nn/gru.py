"""The gated recurrent unit as a layer. The recurrence and its gradient are in `ops.gru`."""

from scratchnet import ops
from scratchnet.kernels import zeros
from scratchnet.nn.init import uniform
from scratchnet.nn.layers import require_sizes
from scratchnet.nn.module import Module, Parameter
from scratchnet.tensor import Tensor

WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class GRU(Module):
    """One or more GRUs, each reading the states of the one below. Gates are stacked in the order r, z, n.

        r = sigmoid(W_r x + b_r + U_r h + c_r)
        z = sigmoid(W_z x + b_z + U_z h + c_z)
        n = tanh(W_n x + b_n + r * (U_n h + c_n))     with `reset_after`, as in PyTorch
        n = tanh(W_n x + b_n + U_n (r * h) + c_n)     without, as in Cho et al. 2014
        h <- (1 - z) * n + z * h

    `gru(x, h0=None)` takes x (T, N, input_size), or (N, T, input_size) with `batch_first`. It returns the top
    layer's state after every step, laid out like x, and every layer's last state, which is shaped like h0:
    (layers * directions, N, hidden_size). A `bidirectional` layer also reads x backwards.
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
                for name, shape in zip(WEIGHTS, shapes, strict=True):
                    setattr(
                        self,
                        f"{name}_l{layer}{direction}",
                        Parameter.owning(uniform(shape, hidden_size**-0.5)),
                    )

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
                weights = {name: getattr(self, f"{name}_l{layer}{direction}") for name in WEIGHTS}
                sequence = x[::-1] if direction else x
                states = ops.gru(sequence, h0[len(last_states)], **weights, reset_after=self.reset_after)
                last_states.append(states[-1])
                outputs.append(states[::-1] if direction else states)
            x = ops.concatenate(outputs, axis=2) if len(outputs) > 1 else outputs[0]
        return x.transpose(1, 0, 2) if self.batch_first else x, ops.stack(last_states)
