"""Stochastic gradient descent (SGD), with momentum μ and weight decay λ, in PyTorch's form:

    g <- g + λ w
    v <- μ v + g
    w <- w - lr v            or, with Nesterov's momentum, w <- w - lr (g + μ v)

The velocity v is a running sum of gradients. Those that keep their direction add up in it, and those that
swing to and fro cancel.
"""

from collections.abc import Iterable

import numpy as np

from optim.optimizer import Optimizer
from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host
from scratchnet.kernels.arrays.layout import copy
from scratchnet.tensor import Tensor


@on_host  # arrays on a GPU are copied to NumPy, and the result back
def sgd_step(
    w: np.ndarray, g: np.ndarray, v: np.ndarray | float, lr: float, mu: float, decay: float, nesterov: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The new weights w and velocity v, from the gradient g. `decay` is λ."""
    g = g + decay * w
    v = mu * v + g
    direction = g + mu * v if nesterov else v
    return w - lr * direction, v


class SGD(Optimizer):
    """Gradient descent, with momentum and weight decay. The module's docstring has the equations.

    Parameters
    ----------
    parameters : iterable of Tensor
        What to train, such as `model.parameters()`.
    lr : float
        The learning rate.
    momentum : float
        μ, from 0 to below 1.
    weight_decay : float
        λ, the weight of an L2 penalty.
    nesterov : bool
        Step by g + μ v, which looks one step ahead.
    max_grad_norm : float, optional
        If given, each step first calls `clip_grad_norm`.

    References
    ----------
    I. Sutskever, J. Martens, G. Dahl and G. Hinton, "On the importance of initialization and momentum in deep
    learning", ICML, 2013.

    Examples
    --------
    The gradient of w² at 4 is 8:

    >>> from optim import SGD
    >>> from scratchnet import Tensor
    >>> w = Tensor([4.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.item()
    2.0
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
        self.slots = ("velocity",) if momentum else ()  # the names of the arrays in `state`

    @definition
    def update(self, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
        """One step, in place. `use(SGD.update, yours)` replaces it."""
        v = state[0] if state else 0  # without momentum, no velocity is kept
        new = sgd_step(w, g, v, lr, self.momentum, self.weight_decay, self.nesterov)
        for array, values in zip((w, *state), new, strict=False):
            copy(values, out=array)  # array[:] = values, on any device
