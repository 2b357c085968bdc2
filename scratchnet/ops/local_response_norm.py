"""Local response normalisation, also called cross-channel normalisation.

At each pixel, a channel is divided by a term that grows with the energy (the sum of squares) of the n
channels around it, itself included. A strong response thus inhibits its neighbours:

    y[c] = x[c] / (k + α/n Σⱼ x[j]²)ᵝ        j = c - ⌊n/2⌋ ... c + ⌊(n - 1)/2⌋

Channels beyond the first and the last count as 0.

Krizhevsky, Sutskever and Hinton (2012), section 3.3. Unlike them, and like PyTorch, we divide α by n.
"""

import operator

from scratchnet.dispatch import definition
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.shapes import pad
from scratchnet.tensor import Tensor


@definition
def normalise(x: Tensor, n: int, alpha: float, beta: float, k: float) -> Tensor:
    """y for x (N, C, ...). It is made of other ops, so autodiff finds its gradient."""
    channels = x.shape[1]
    squares = pad(x * x, [(0, 0), (n // 2, (n - 1) // 2), *[(0, 0)] * (x.ndim - 2)])
    energy = sum(squares[:, j : j + channels] for j in range(n))  # Σⱼ x[j]², for every c at once
    return x / (k + alpha / n * energy) ** beta


@definition
def local_response_norm(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide each channel by (k + alpha · the mean square of the `size` channels around it) ** beta.

    Parameters
    ----------
    x : Tensor, (N, C, ...)
    size : int
        The number of channels in a neighbourhood.
    alpha, beta, k : float
        The strength, the exponent and the offset.

    Returns
    -------
    Tensor, shaped like x

    References
    ----------
    Krizhevsky, Sutskever and Hinton (2012). ImageNet classification with deep convolutional neural networks.
    NeurIPS.

    Examples
    --------
    The first and the last channel are equal, but the last has a strong neighbour.

    >>> from scratchnet import Tensor, ops
    >>> x = Tensor([[1.0, 0.0, 3.0, 1.0]])
    >>> ops.local_response_norm(x, 3, alpha=3, beta=1).numpy().round(2)
    array([[0.5 , 0.  , 0.27, 0.09]])
    """
    alike("local_response_norm", x)
    if x.ndim < 2 or operator.index(size) < 1:
        refuse("local_response_norm", f"the input must be (N, C, ...), and size at least 1, not {size}", x)
    return normalise(x, int(size), float(alpha), float(beta), float(k))
