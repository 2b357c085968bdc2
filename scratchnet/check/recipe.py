"""What the checker knows about one of our functions: its inputs, and how others define it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scratchnet.check.draws import NUMBER_EDGES, Draw
from scratchnet.check.running import Arrays

Arguments = dict[str, Any]  # a call's inputs and options together, under the reference's own names
Op = Callable[[Arguments], Any]


@dataclass(frozen=True, eq=False)
class Convention:
    """Another definition that is in use. Two whose names agree up to the colon exclude each other."""

    name: str
    meaning: str
    rewrite: Callable[[Op, Arguments], Any] = lambda op, a: op(a)  # its result, computed by way of ours
    layout: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the order of axes, by array
    leaves_open: Callable[[Arguments], Any] = lambda a: False  # true for inputs with no agreed result

    @property
    def topic(self) -> str:
        return self.name.partition(":")[0]

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Recipe:
    draw: Callable[[Draw, Arguments], Arrays]  # the inputs, in the order in which a function gets them
    terms: Callable[[Arguments], float] = lambda a: 1  # of the longest sum, in a value or a gradient
    conventions: Sequence[Convention] = ()
    edges: Sequence[str] = NUMBER_EDGES
    call: Callable[[Any, Arguments], Any] = lambda reference, a: reference(**a)
    settings: Arguments = field(default_factory=dict)  # options that shape the inputs, with their defaults
    defaults: Arguments = field(default_factory=dict)  # of options that `call` adds to the reference's
    dtype: str = "float32"  # unless the user names one
    differentiable: bool = True  # whether the reference takes tensors, or else NumPy arrays
    keeps_dtype: bool = True  # whether a result must have the dtype of the inputs
    hides_kinks: bool = False  # so that rounding in half precision can make a gradient jump
    least_tolerance: float = 0
    lens: Callable[[Any, Arguments], Any] = lambda function, a: function  # through which both are seen

    def but(self, **changes: Any) -> "Recipe":
        return dataclasses.replace(self, **changes)


def with_options(name: str, meaning: str, /, **options: Any) -> Convention:
    """A convention that our own function follows, given these options."""
    return Convention(name, meaning, lambda op, a: op(a | options))


def switch(option: str, on: tuple[str, str], off: tuple[str, str]) -> list[Convention]:
    """The two conventions of an option that is true or false, each as its name and meaning."""
    return [
        with_options(name, meaning, **{option: value})
        for (name, meaning), value in ((on, True), (off, False))
    ]
