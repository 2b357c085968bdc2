"""Adam and AdamW: each weight moves by its mean gradient over its root-mean-square gradient.

    g <- g + λ w                       weight decay, as an L2 penalty
    m <- β1 m + (1 - β1) g             the first moment
    v <- β2 v + (1 - β2) g²            the second moment
    w <- w - lr m̂ / (sqrt(v̂) + eps)

m and v start at 0, so at step t they are too small. The bias correction is m̂ = m / (1 - β1^t) and
v̂ = v / (1 - β2^t). AdamW leaves the decay out of g, and first shrinks the weights: w <- (1 - lr λ) w.

Sources: Kingma and Ba 2015, algorithm 1; Loshchilov and Hutter 2019.
"""

import math
from collections.abc import Iterable

from optim.optimizer import Optimizer
from scratchnet.dispatch import definition
from scratchnet.kernels import Array, kernel, prange
from scratchnet.tensor import Tensor


class Adam(Optimizer):
    """Gradient descent with a step size for each weight. The module's docstring has the equations.

    Parameters
    ----------
    parameters : iterable of Tensor
        What to train, such as `model.parameters()`.
    lr : float
        The learning rate, which is about the largest step of a weight.
    betas : (float, float)
        β1 and β2, the decay rates of the two moments.
    eps : float
        Keeps the denominator above 0.
    weight_decay : float, optional
        λ, the weight of an L2 penalty. By default 0.
    max_grad_norm : float, optional
        If given, each step first calls `clip_grad_norm`.

    References
    ----------
    D. P. Kingma and J. Ba, "Adam: a method for stochastic optimization", ICLR, 2015.

    Examples
    --------
    The first step is `lr`, however large the gradient:

    >>> from optim import Adam
    >>> from scratchnet import Tensor
    >>> w = Tensor([1.0, 100.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> Adam([w], lr=0.5).step()
    >>> w.numpy().round(2).tolist()
    [0.5, 99.5]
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
        if weight_decay is None:
            weight_decay = 0.01 if self.decoupled else 0.0
        super().__init__(parameters, lr, weight_decay, max_grad_norm)
        self.require_below(1, beta1=betas[0], beta2=betas[1], eps=eps)
        self.betas, self.eps = betas, eps

    @definition
    def update(self, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
        """One step, in place. `use(Adam.update, yours)` replaces it, for AdamW too."""
        beta1, beta2 = self.betas
        penalty, shrink = (0, 1 - lr * self.weight_decay) if self.decoupled else (self.weight_decay, 1)
        root = math.sqrt(1 - beta2**t)  # both bias corrections are folded into the rate and eps
        rate, eps = lr * root / (1 - beta1**t), self.eps * root
        _adam(w, g, *state, *map(w.dtype.type, (rate, 1 - beta1, 1 - beta2, eps, penalty, shrink)))


class AdamW(Adam):
    """Adam with decoupled weight decay, which shrinks the weights directly and bypasses both moments.

    Parameters
    ----------
    parameters, lr, betas, eps, max_grad_norm
        As for `Adam`.
    weight_decay : float, optional
        λ in w <- (1 - lr λ) w. By default 0.01.

    References
    ----------
    I. Loshchilov and F. Hutter, "Decoupled weight decay regularization", ICLR, 2019.

    Examples
    --------
    With a gradient of 0, only the decay is left:

    >>> from optim import AdamW
    >>> from scratchnet import Tensor
    >>> w = Tensor([8.0], requires_grad=True)
    >>> (0 * w).sum().backward()
    >>> AdamW([w], lr=0.5, weight_decay=0.5).step()
    >>> w.item()
    6.0
    """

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
        gradient = g[i] + penalty * w[i]  # g <- g + λ w
        m[i] += new1 * (gradient - m[i])  # m <- β1 m + (1 - β1) g, as new1 = 1 - β1
        v[i] += new2 * (gradient * gradient - v[i])  # v <- β2 v + (1 - β2) g², as new2 = 1 - β2
        w[i] = shrink * w[i] - rate * m[i] / (math.sqrt(v[i]) + eps)
