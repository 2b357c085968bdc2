"""Learning-rate schedules.

A schedule is a function `(step, steps) -> factor` for step 0 to steps - 1, and the factor multiplies the
optimiser's `lr`. It keeps no state, so a resumed run needs nothing but its step number.
"""

import math
from collections.abc import Callable, Sequence

Schedule = Callable[[int, int], float]


def cosine_decay(warmup: float = 0.0, final: float = 0.0) -> Schedule:
    """Rise linearly over the first `warmup` share of the run, then fall to `final` along half a cosine."""
    _require_shares("cosine_decay", warmup=warmup, final=final)

    def factor(step: int, steps: int) -> float:
        rising = int(warmup * steps)
        if step < rising:
            return (step + 1) / rising
        progress = (step - rising) / max(steps - rising, 1)
        return final + (1 - final) * (1 + math.cos(math.pi * progress)) / 2

    return factor


def step_decay(at: Sequence[float] = (0.5, 0.75), gamma: float = 0.1) -> Schedule:
    """Multiply by `gamma` at each of these shares of the run."""
    for share in at:
        _require_shares("step_decay", at=share, gamma=gamma)
    return lambda step, steps: gamma ** sum(step >= round(share * steps) for share in at)


def exponential_decay(final: float = 0.01) -> Schedule:
    """Shrink by the same ratio at every step, to reach `final` as the run ends."""
    _require_shares("exponential_decay", final=final)
    return lambda step, steps: final ** (step / steps)


def _require_shares(schedule: str, **shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{schedule}: {name} is a share, from 0 to 1, not {share}")
