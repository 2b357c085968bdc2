"""Learning-rate schedules.

A schedule is a function `(step, steps) -> factor` for step 0 to steps - 1, and the factor multiplies the
optimiser's `lr`. It keeps no state, so a resumed run needs nothing but its step number.
"""

import math
from collections.abc import Callable, Sequence

Schedule = Callable[[int, int], float]


def cosine_decay(warmup: float = 0.0, final: float = 0.0) -> Schedule:
    """A linear warm-up, and then cosine annealing: a fall along half a cosine.

    Parameters
    ----------
    warmup : float
        The share of the run over which the factor rises to 1.
    final : float
        The factor that it falls to.

    Returns
    -------
    callable
        `(step, steps) -> factor`.

    References
    ----------
    I. Loshchilov and F. Hutter, "SGDR: stochastic gradient descent with warm restarts", ICLR, 2017.

    Examples
    --------
    >>> from optim import cosine_decay
    >>> [round(cosine_decay(warmup=0.4)(step, 5), 2) for step in range(5)]
    [0.5, 1.0, 1.0, 0.75, 0.25]
    """
    _require_shares("cosine_decay", warmup=warmup, final=final)

    def factor(step: int, steps: int) -> float:
        rising = int(warmup * steps)
        if step < rising:
            return (step + 1) / rising
        progress = (step - rising) / max(steps - rising, 1)
        return final + (1 - final) * (1 + math.cos(math.pi * progress)) / 2

    return factor


def step_decay(at: Sequence[float] = (0.5, 0.75), gamma: float = 0.1) -> Schedule:
    """Keep the learning rate, but cut it at some points of the run.

    Parameters
    ----------
    at : sequence of float
        Those points, as shares of the run.
    gamma : float
        What the factor is multiplied by at each.

    Returns
    -------
    callable
        `(step, steps) -> factor`.

    Examples
    --------
    >>> from optim import step_decay
    >>> [step_decay(at=(0.5, 0.75), gamma=0.5)(step, 4) for step in range(4)]
    [1.0, 1.0, 0.5, 0.25]
    """
    for share in at:
        _require_shares("step_decay", at=share, gamma=gamma)
    return lambda step, steps: gamma ** sum(step >= round(share * steps) for share in at)


def exponential_decay(final: float = 0.01) -> Schedule:
    """Shrink the learning rate by the same ratio at every step.

    Parameters
    ----------
    final : float
        The factor that is reached as the run ends.

    Returns
    -------
    callable
        `(step, steps) -> factor`.

    Examples
    --------
    >>> from optim import exponential_decay
    >>> [round(exponential_decay(final=0.001)(step, 3), 3) for step in range(3)]
    [1.0, 0.1, 0.01]
    """
    _require_shares("exponential_decay", final=final)
    return lambda step, steps: final ** (step / steps)


def _require_shares(schedule: str, **shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{schedule}: {name} is a share, from 0 to 1, not {share}")
