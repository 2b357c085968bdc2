"""Capsules: the squashing function, prediction vectors, and dynamic routing by agreement.

A capsule is a short vector. Its length is the probability that a thing is present, and its direction
describes that thing. Each capsule uᵢ of one layer predicts every capsule j of the next. Routing then sends
more of uᵢ to the capsules whose output agrees with its prediction.

    squash(s) = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖          equation 1
    ûᵢⱼ = Wᵢⱼ uᵢ        sⱼ = Σᵢ cᵢⱼ ûᵢⱼ              equation 2
    cᵢⱼ = exp(bᵢⱼ) / Σₖ exp(bᵢₖ)                     equation 3
    vⱼ = squash(sⱼ)     bᵢⱼ ← bᵢⱼ + ûᵢⱼ · vⱼ         procedure 1

Routing starts from b = 0, and computes c, s, v and b in turn for a few rounds. The last v is the output.

Sabour, Frosst and Hinton (2017), section 2. They write ûᵢⱼ as û with the subscript j|i.
"""

import operator

import numpy as np

from scratchnet.dispatch import definition
from scratchnet.kernels import scalar
from scratchnet.kernels.elementwise import elementwise, multiply
from scratchnet.ops.checks import alike, check_axis, refuse
from scratchnet.ops.reductions import total
from scratchnet.ops.softmax import softmax
from scratchnet.tensor import Tensor


@definition
def squash_vectors(s: Tensor) -> Tensor:
    """Equation 1, over the last axis. One ‖s‖ is cancelled, so that s = 0 does not divide by 0."""
    norm = length(s)[..., None]  # ‖s‖
    return norm / (1 + norm**2) * s


@definition
def prediction_vectors(u: Tensor, W: Tensor) -> Tensor:
    """ûᵢⱼ = Wᵢⱼ uᵢ, from u (N, I, K) and W (I, J, D, K)."""
    I, J, D, K = W.shape
    # A batch of N, with I input capsules of K numbers, predicts J output capsules of D numbers.
    u_hat = W.reshape(I, J * D, K) @ u.transpose(1, 2, 0)  # one matrix product for each i: (I, J D, N)
    return u_hat.transpose(2, 0, 1).reshape(len(u), I, J, D)


@definition
def route(u_hat: Tensor, rounds: int) -> Tensor:
    """Procedure 1: the output capsules v (N, J, D), from the predictions û (N, I, J, D)."""
    b = u_hat.constant(np.zeros(u_hat.shape[:3]))  # the routing logits bᵢⱼ
    for _ in range(rounds):
        c = softmax(b, axis=2)  # the coupling coefficients: input i divides itself among the outputs j
        s = (c[..., None] * u_hat).sum(axis=1)  # sⱼ = Σᵢ cᵢⱼ ûᵢⱼ
        v = squash(s)
        b = b + (u_hat * v[:, None]).sum(axis=3)  # bᵢⱼ += ûᵢⱼ · vⱼ, the agreement
    return v


@definition
def squash(x: Tensor) -> Tensor:
    """Shrink each vector to a length below 1, and keep its direction.

    Parameters
    ----------
    x : Tensor, (..., D)
        Vectors along the last axis.

    Returns
    -------
    Tensor, (..., D)
        A vector of length n gets the length n² / (1 + n²).

    References
    ----------
    Sabour, Frosst and Hinton (2017). Dynamic routing between capsules. NeurIPS. Equation 1.

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> ops.squash(Tensor([[0.1, 0.0], [1.0, 0.0], [0.0, 3.0]])).numpy().round(2)
    array([[0.01, 0.  ],
           [0.5 , 0.  ],
           [0.  , 0.9 ]])
    """
    alike("squash", x)
    check_axis("squash", x, -1)
    return squash_vectors(x)


@definition
def capsule_predictions(u: Tensor, weight: Tensor) -> Tensor:
    """What each input capsule i predicts for each output capsule j: ûᵢⱼ = Wᵢⱼ uᵢ.

    Parameters
    ----------
    u : Tensor, (N, I, K)
        I input capsules of K numbers.
    weight : Tensor, (I, J, D, K)
        A matrix Wᵢⱼ for each pair of capsules.

    Returns
    -------
    Tensor, (N, I, J, D)

    References
    ----------
    Sabour, Frosst and Hinton (2017). Dynamic routing between capsules. NeurIPS. Equation 2.

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> same, swap = [[1.0, 0.0], [0.0, 1.0]], [[0.0, 1.0], [1.0, 0.0]]
    >>> ops.capsule_predictions(Tensor([[[3.0, 4.0]]]), Tensor([[same, swap]])).numpy()[0, 0]
    array([[3., 4.],
           [4., 3.]])
    """
    alike("capsule_predictions", u, weight)
    if u.ndim != 3 or weight.ndim != 4 or u.shape[1:] != weight.shape[::3]:
        refuse("capsule_predictions", "the shapes must be (N, I, K) and (I, J, D, K)", u, weight)
    return prediction_vectors(u, weight)


@definition
def dynamic_routing(u_hat: Tensor, rounds: int = 3) -> Tensor:
    """Combine predictions into output capsules, favouring those that agree.

    Parameters
    ----------
    u_hat : Tensor, (N, I, J, D)
        The result of `capsule_predictions`.
    rounds : int
        The number of routing iterations. The gradient runs back through all of them.

    Returns
    -------
    Tensor, (N, J, D)

    References
    ----------
    Sabour, Frosst and Hinton (2017). Dynamic routing between capsules. NeurIPS. Procedure 1.

    Examples
    --------
    Two inputs agree about the first output, and contradict each other about the second.

    >>> from scratchnet import Tensor, ops
    >>> u_hat = Tensor([[[[1.0], [1.0]], [[1.0], [-1.0]]]])
    >>> [ops.length(ops.dynamic_routing(u_hat, rounds)).numpy().round(2).tolist() for rounds in (1, 3)]
    [[[0.5, 0.0]], [[0.69, 0.0]]]
    """
    alike("dynamic_routing", u_hat)
    if u_hat.ndim != 4 or 0 in u_hat.shape or operator.index(rounds) < 1:
        refuse(
            "dynamic_routing", f"needs an input (N, I, J, D), and rounds of at least 1, not {rounds}", u_hat
        )
    return route(u_hat, rounds)


@definition
def length(x: Tensor) -> Tensor:
    """The Euclidean length ‖x‖ of each vector. Its gradient x / ‖x‖ is taken to be 0 at x = 0.

    Parameters
    ----------
    x : Tensor, (..., D)

    Returns
    -------
    Tensor, (...)

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> ops.length(Tensor([[3.0, 4.0], [0.0, 0.0]])).numpy()
    array([5., 0.])
    """
    alike("length", x)
    values, axis = x.array, check_axis("length", x, -1)
    y = _root(total(multiply(values, values), (axis,)))  # √Σ x², so dx = x dy / y
    return Tensor.from_op("length", y, (x, lambda dy: multiply(values, _ratio_or_zero(dy, y)[..., None])))


@elementwise
def _root(square: float) -> float:
    return scalar.sqrt(square)


@elementwise
def _ratio_or_zero(a: float, b: float) -> float:
    return scalar.ZERO if b == scalar.ZERO else a / b
