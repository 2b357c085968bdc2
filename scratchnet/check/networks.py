"""Finds the first layer at which a framework's activations leave ours.

Our network runs in float64. Wherever the framework's output is known, it is compared with ours and then takes
its place. So every layer starts from the framework's own numbers: rounding does not pile up, and a fault
shows in its own layer alone.
"""

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scratchnet import nn
from scratchnet.check.comparison import Report, judge, relative_error
from scratchnet.check.precision import LOOSEST, dtype_name, narrowest, tolerance_for
from scratchnet.check.recipe import Convention
from scratchnet.check.recipes.layers import OP_OF, fan_in, input_name, weights_of
from scratchnet.check.recording import numbered
from scratchnet.check.running import as_array, leaves
from scratchnet.check.subject import Subject
from scratchnet.check.trial import combinations
from scratchnet.check.verdict import worst_element
from scratchnet.modes import no_grad
from scratchnet.tensor import Tensor

OVERWRITTEN = Convention(
    "overwritten by a ReLU", "An in-place ReLU changed the activation before it was copied."
)


@dataclass
class LayerVerdict:
    name: str
    kind: str
    report: Report
    unseen: list[str]  # the layers that ran since the last known activation; a fault may lie in any
    conventions: tuple[Convention, ...] = ()
    worst: str = ""

    @property
    def cause(self) -> str:
        return " + ".join(convention.name for convention in self.conventions)

    def __repr__(self) -> str:
        before = f", or a layer from {self.unseen[0]} on" if self.unseen and not self.report else ""
        cause = f"; explained by {self.cause}" if self.cause else ""
        return f"{self.name or 'the output'} ({self.kind}){before}: {self.report}{cause}"


@dataclass(repr=False)
class NetworkVerdict:
    """True if every layer agrees. `layers` are in the order in which they ran."""

    layers: list[LayerVerdict] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)  # activations that belong to no layer that ran

    @property
    def first(self) -> LayerVerdict | None:
        """The first layer that diverges."""
        return next((layer for layer in self.layers if not layer.report), None)

    def __bool__(self) -> bool:
        return self.first is None

    def __repr__(self) -> str:
        unused = f". No layer ran under the names {', '.join(self.unused)}" if self.unused else ""
        error = max(layer.report.error for layer in self.layers)
        agreement = f"{len(self.layers)} layers agree to {error:.1e}"
        return (f"first diverges at {self.first}" if self.first else agreement) + unused

    def __str__(self) -> str:
        if self.first is None:
            return repr(self)
        meanings = [f"  {convention.name}. {convention.meaning}" for convention in self.first.conventions]
        later = [f"also at {layer}" for layer in self.layers if not layer.report][1:]
        return "\n".join(filter(None, [repr(self), *meanings, self.first.worst, *later]))


def verify_network(
    model: nn.Module,
    state: Mapping[str, Any] | None,
    inputs: Any,
    activations: Mapping[str, Any],
    *,
    training: bool = False,
    channels_last: bool = False,
    dtype: Any = None,
    tolerance: float | None = None,
) -> NetworkVerdict:
    """Compare `activations` with those of a copy of our `model`, loaded with `state` and run on `inputs`.

    The keys are our layers' names: "" is the whole model's, and "name#2" a layer's second run. Any may be
    left out. With `channels_last`, the images among the inputs and activations are (N, H, W, C). The
    tolerance follows `dtype`, which is by default that of the activations. Dropout is always off.
    """
    if not isinstance(model, nn.Module) or not isinstance(activations, Mapping):
        raise TypeError(
            "verify_network takes one of our models, a state dict, inputs, and activations by name"
        )
    model = copy.deepcopy(model).to("cpu").astype(np.float64).train(training)
    if state is not None:
        model.load_state_dict(
            {key: as_array(x) for key, x in state.items()} if isinstance(state, Mapping) else state
        )

    def arrays(value: Any) -> list[np.ndarray]:
        parts = leaves(value if isinstance(value, tuple) else as_array(value))
        return [np.moveaxis(x, -1, 1) if channels_last and x.ndim == 4 else x for x in parts]

    theirs = {name: arrays(value) for name, value in activations.items()}
    if dtype is None:
        dtype = narrowest([*activations.values(), *itertools.chain(*theirs.values())])
    walk = _Walk(theirs, dtype_name(dtype), tolerance)
    for name, layer in list(model.named_modules()):
        layer.training &= not isinstance(layer, nn.Dropout)
        vars(layer)["forward"] = walk.checking(name, layer)
    with no_grad():
        model(*[Tensor(x.astype(np.float64)) for x in arrays(inputs)])
    if not walk.verdict.layers:
        names = [name for name, _ in model.named_modules()]
        raise ValueError(
            f"no activation has a layer's name: they are {list(theirs)[:5]}, and ours {names[:9]}"
        )
    walk.verdict.unused = sorted(theirs.keys() - {layer.name for layer in walk.verdict.layers})
    return walk.verdict


class _Walk:
    def __init__(self, theirs: dict[str, list[np.ndarray]], dtype: str, tolerance: float | None) -> None:
        self.theirs, self.dtype, self.tolerance = theirs, dtype, tolerance
        self.verdict = NetworkVerdict()
        self.runs: Counter[str] = Counter()
        self.unseen: dict[str, float] = {}  # the terms that each such layer sums

    def checking(self, name: str, layer: nn.Module) -> Callable[..., Any]:
        """The layer's `forward`, followed by the comparison."""
        forward, is_leaf = layer.forward, len(list(layer.named_modules())) == 1
        untouched = (
            copy.deepcopy(layer, {id(p): p for p in layer.parameters()}) if type(layer) in OP_OF else None
        )

        def checked(*inputs: Any, **options: Any) -> Any:
            output, key = forward(*inputs, **options), numbered(name, self.runs)
            ours = list(output) if isinstance(output, tuple | list) else [output]
            if is_leaf:
                pooled = (
                    inputs[0].data.size / max(ours[0].data.size, 1)
                    if inputs and isinstance(inputs[0], Tensor)
                    else 1
                )
                self.unseen[key] = max([pooled, *(fan_in(p.shape) for p in layer.parameters())])
            if key not in self.theirs:
                return output
            theirs = self.theirs[key]
            self.compare(key, layer, untouched if len(inputs) == 1 else None, inputs, ours, theirs)
            for k, x in enumerate(theirs[: len(ours)]):
                if x.shape == ours[k].shape and x.dtype.kind == "f" and np.isfinite(x).all():
                    ours[k] = Tensor(x.astype(np.float64))
            return type(output)(ours) if isinstance(output, tuple | list) else ours[0]

        return checked

    def compare(
        self, key: str, layer: Any, untouched: Any, inputs: Any, ours: list[Any], theirs: list[Any]
    ) -> None:
        """Each layer that ran unseen adds its own rounding. These point either way, so their squares add."""
        each = [tolerance_for(self.dtype, terms) for terms in self.unseen.values() or [1]]
        tolerance = min(math.hypot(*each), LOOSEST) if self.tolerance is None else self.tolerance
        results, expected = _named(theirs), _named([x.numpy() for x in ours])
        unseen, self.unseen = [name for name in self.unseen if name != key], {}
        found = LayerVerdict(key, type(layer).__name__, judge(results, expected, tolerance), unseen)
        self.verdict.layers.append(found)
        if found.report:
            return
        result, wanted = results["value"], expected["value"]
        if result.shape == wanted.shape and result.dtype.kind == "f":
            found.worst = worst_element("value", result, wanted)
            if relative_error(result, np.maximum(wanted, 0)) <= tolerance:
                found.conventions = (OVERWRITTEN,)
        elif result.ndim == 4 and np.moveaxis(result, -1, 1).shape == wanted.shape:
            found.worst = "  if the activations are (N, H, W, C), pass channels_last=True"
        if untouched is not None and not found.conventions:
            found.conventions = _explain(untouched, inputs[0], result, tolerance)


def _named(parts: list[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"output {k}" if k else "value": x for k, x in enumerate(parts)}


def _explain(layer: nn.Module, x: Tensor, result: np.ndarray, tolerance: float) -> tuple[Convention, ...]:
    subject = Subject(layer, "float64", 0, {})
    for conventions in combinations([c for c in subject.recipe.conventions if not c.layout], x.data.size):
        weights = {name: Tensor(w.numpy().copy()) for name, w in weights_of(layer).items()}
        try:
            y = subject.op(conventions)(subject.options | weights | {input_name(layer): x})
        except ValueError:
            continue
        if judge({"value": result}, {"value": (y["value"] if isinstance(y, dict) else y).numpy()}, tolerance):
            return conventions
    return ()
