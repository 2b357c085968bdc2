"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019)."""

import math
from collections.abc import Iterable

from optim.optimizer import Optimizer
from scratchnet.kernels import Array, kernel, prange
from scratchnet.tensor import Tensor


class Adam(Optimizer):
    """Each weight moves by its mean gradient over its root-mean-square gradient, so by about `lr` at most.

        g <- g + λ w                  weight decay, as an L2 penalty
        m <- β1 m + (1 - β1) g
        v <- β2 v + (1 - β2) g²
        w <- w - lr m̂ / (sqrt(v̂) + eps)

    m and v start at 0, so at step t they are too small. Hence m̂ = m / (1 - β1^t) and v̂ = v / (1 - β2^t).
    With `max_grad_norm`, each step first calls `clip_grad_norm`.
    """

    slots = ("m", "v")
    decoupled = False

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
        *,
        max_grad_norm: float | None = None,
    ) -> None:
        default_decay = 0.01 if self.decoupled else 0.0
        super().__init__(
            parameters, lr, default_decay if weight_decay is None else weight_decay, max_grad_norm
        )
        self.require_below(1, beta1=betas[0], beta2=betas[1], eps=eps)
        self.betas, self.eps = betas, eps

    def update(self, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
        beta1, beta2 = self.betas
        penalty, shrink = (0, 1 - lr * self.weight_decay) if self.decoupled else (self.weight_decay, 1)
        root = math.sqrt(1 - beta2**t)  # both corrections are folded into the rate and eps
        rate, eps = lr * root / (1 - beta1**t), self.eps * root
        _adam(w, g, *state, *map(w.dtype.type, (rate, 1 - beta1, 1 - beta2, eps, penalty, shrink)))


class AdamW(Adam):
    """Adam whose weight decay, 0.01 by default, bypasses m and v: first w <- (1 - lr λ) w."""

    decoupled = True


@kernel(serial_below=1 << 14, fuse=True)
def _adam(
    w: Array,
    g: Array,
    m: Array,
    v: Array,
    rate: float,
    new1: float,
    new2: float,
    eps: float,
    penalty: float,
    shrink: float,
) -> None:
    for i in prange(len(w)):
        gradient = g[i] + penalty * w[i]
        m[i] += new1 * (gradient - m[i])
        v[i] += new2 * (gradient * gradient - v[i])
        w[i] = shrink * w[i] - rate * m[i] / (math.sqrt(v[i]) + eps)
