"""Stochastic gradient descent."""

from collections.abc import Iterable

from optim.optimizer import Optimizer
from scratchnet.kernels import Array, kernel, prange
from scratchnet.tensor import Tensor


class SGD(Optimizer):
    """Gradient descent with momentum μ and weight decay λ, in PyTorch's form:

        g <- g + λ w
        v <- μ v + g
        w <- w - lr v          or, with `nesterov`, w <- w - lr (g + μ v)

    With `max_grad_norm`, each step first calls `clip_grad_norm`.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, max_grad_norm)
        self.require_below(1, momentum=momentum)
        self.momentum, self.nesterov = momentum, nesterov
        self.slots = ("velocity",) if momentum else ()

    def update(self, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
        real = w.dtype.type
        velocity = state[0] if state else None
        _descend(w, g, velocity, real(lr), real(self.momentum), real(self.weight_decay), bool(self.nesterov))


@kernel(serial_below=1 << 14, fuse=True)
def _descend(w: Array, g: Array, v: Array, lr: float, mu: float, decay: float, nesterov: bool) -> None:
    for i in prange(len(w)):
        direction = g[i] + decay * w[i]
        if v is not None:
            v[i] = mu * v[i] + direction
            direction = direction + mu * v[i] if nesterov else v[i]
        w[i] -= lr * direction
