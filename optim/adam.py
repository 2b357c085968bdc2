"""Adam and AdamW: each weight moves by its mean gradient over its root-mean-square gradient.

    g <- g + λ w                       weight decay, as an L2 penalty
    m <- β1 m + (1 - β1) g             the first moment
    v <- β2 v + (1 - β2) g²            the second moment
    w <- w - lr m̂ / (sqrt(v̂) + eps)

m and v start at 0, so at step t they are too small. The bias correction is m̂ = m / (1 - β1^t) and
v̂ = v / (1 - β2^t). AdamW leaves the decay out of g, and first shrinks the weights: w <- (1 - lr λ) w.

Sources: Kingma and Ba 2015, algorithm 1; Loshchilov and Hutter 2019.
"""

from collections.abc import Iterable

import numpy as np

from optim.optimizer import Optimizer
from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host
from scratchnet.kernels.arrays.layout import copy
from scratchnet.tensor import Tensor


@on_host  # arrays on a GPU are copied to NumPy, and the result back
def adam_step(
    w: np.ndarray,
    g: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    t: int,
    lr: float,
    betas: tuple[float, float],
    eps: float,
    decay: float,
    decoupled: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new weights w and moments m and v, from the gradient g at step t = 1, 2, ... `decay` is λ."""
    beta1, beta2 = betas
    if decoupled:  # AdamW
        w = (1 - lr * decay) * w
    else:
        g = g + decay * w
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g**2
    m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)
    return w - lr * m_hat / (np.sqrt(v_hat) + eps), m, v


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

    slots = ("m", "v")  # the names of the arrays in `state`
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
        m, v = state
        new = adam_step(w, g, m, v, t, lr, self.betas, self.eps, self.weight_decay, self.decoupled)
        for array, values in zip((w, m, v), new, strict=True):
            copy(values, out=array)  # array[:] = values, on any device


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
