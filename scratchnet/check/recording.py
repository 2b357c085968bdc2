"""Collects a PyTorch module's activations, under the names that `verify_network` takes."""

import threading
from collections import Counter
from typing import Any


def record_activations(module: Any, *inputs: Any) -> dict[str, Any]:
    """Run a PyTorch module, and return a copy of each layer's output, which no in-place op can spoil."""
    activations: dict[str, Any] = {}
    runs: Counter[str] = Counter()
    caller = threading.get_ident()

    def keep(name: str, output: Any) -> None:
        if threading.get_ident() != caller:  # hooks also fire when another thread runs the module
            return
        outputs = output if isinstance(output, tuple) else [output]
        parts = [x.detach().clone() for x in outputs if hasattr(x, "detach")]
        if parts:
            activations[numbered(name, runs)] = parts[0] if len(parts) == 1 else tuple(parts)

    hooks = [
        layer.register_forward_hook(lambda layer, inputs, output, name=name: keep(name, output))
        for name, layer in module.named_modules()
    ]
    try:
        module(*inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return activations


def numbered(name: str, runs: Counter[str]) -> str:
    """A layer's name at its first run, then "name#2" and so on."""
    runs[name] += 1
    return name if runs[name] == 1 else f"{name}#{runs[name]}"
