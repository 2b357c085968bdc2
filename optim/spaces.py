"""The ranges of hyperparameters. Each maps a share u of [0, 1] to a value, and a value back to its share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any


@dataclass(frozen=True)
class Real:
    """A number from `low` to `high`. With `log`, each factor of ten gets the same room."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ValueError(f"{self}: the bounds must be finite, and not reversed")
        if self.log and self.low <= 0:
            raise ValueError(f"{self}: a log range must lie above 0")

    @property
    def size(self) -> float:
        """How many values there are."""
        return 1 if self.low == self.high else math.inf

    def value(self, u: float) -> float:
        low, high = self.low, self.high
        value = low ** (1 - u) * high**u if self.log else low * (1 - u) + high * u
        return float(min(max(value, low), high))

    def share(self, value: float) -> float:
        if not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is not in {self}")
        low, here, high = (math.log(v) if self.log else v for v in (self.low, value, self.high))
        return (here - low) / (high - low) if high > low else 0.5


@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `low` to `high`, both included. Each owns the reals that round to it."""

    def __post_init__(self) -> None:
        if not isinstance(self.low, Integral) or not isinstance(self.high, Integral):
            raise ValueError(f"{self}: the bounds must be whole numbers")
        super().__post_init__()

    @property
    def size(self) -> float:
        return self.high - self.low + 1

    def value(self, u: float) -> int:
        return int(min(max(round(self._reals().value(u)), self.low), self.high))

    def share(self, value: float) -> float:
        if not isinstance(value, Integral) or not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is not in {self}")
        return self._reals().share(value)

    def _reals(self) -> Real:
        return Real(self.low - 0.5, self.high + 0.5, self.log)


@dataclass(frozen=True)
class Choice:
    """One of `options`. A search takes neighbours in the list to be alike."""

    options: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not isinstance(self.options, Sequence) or not self.options:
            raise ValueError(f"{self}: needs a list of one or more options")

    @property
    def size(self) -> float:
        return len({self.options.index(option) for option in self.options})

    def value(self, u: float) -> Any:
        return self.options[min(int(u * len(self.options)), len(self.options) - 1)]

    def share(self, value: Any) -> float:
        if value not in self.options:
            raise ValueError(f"{value!r} is not in {self}")
        return (self.options.index(value) + 0.5) / len(self.options)


Range = Real | Integer | Choice
