"""Calls a function that may misbehave, and sorts what it returns into named arrays.

A function takes NumPy arrays. It returns its value or, to have its gradients compared, `(value, pullback)`.
`pullback(upstream)` returns the gradients of Σ upstream * value: a sequence in the order of the inputs, or a
dict by name. Where a value has several parts, `upstream` belongs to the first.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from scratchnet.arguments import refuse_masked
from scratchnet.check.precision import rounded

GRADIENT = "gradient of "
Arrays = dict[str, np.ndarray]


class Fault(Exception):
    """Something wrong with a function's result, in words that go into the report as they are."""


def upstream_for(results: Arrays, seed: int) -> np.ndarray:
    """From a stream of its own, since an upstream equal to the input can hide a fault.

    It is rounded to both half precisions, which gives every dtype the very same numbers.
    """
    upstream = np.random.default_rng(seed).spawn(1)[0].standard_normal(first_part(results).shape)
    return rounded(rounded(upstream, "float16"), "bfloat16")


def run_reference(reference: Callable[..., Any], inputs: Arrays, seed: int) -> Arrays:
    """The reference's results for the same numbers in float64. A dict that it returns names the parts."""
    widened = [x.astype(np.float64 if x.dtype.kind == "f" else x.dtype) for x in inputs.values()]
    value, pullback = split_pullback(reference(*widened))
    if not isinstance(value, Mapping):
        value = numbered_parts(value if isinstance(value, tuple) else [value])
    results = {name: np.asanyarray(part).copy() for name, part in value.items()}
    if pullback is None:
        return results
    upstream = upstream_for(results, seed).astype(first_part(results).dtype)
    return results | _name_gradients(pullback(upstream), inputs)


def observe(
    function: Callable[..., Any], inputs: Arrays, expected: Arrays, upstream: np.ndarray | None
) -> tuple[Arrays, list[str]]:
    """The results of `function`, named like those `expected`, and what went wrong on the way.

    Without an `upstream`, or with a value of another shape, there are no gradients.
    """
    originals = {name: x.copy() for name, x in inputs.items()}
    results: Arrays = {}
    faults = []
    try:
        with np.errstate(all="ignore"):  # an overflow that matters shows in the results
            value, pullback = split_pullback(function(*inputs.values()))
            results = name_parts(value, values_of(expected))
            first = results.get(next(iter(expected)))
            if pullback and upstream is not None and first is not None and first.shape == upstream.shape:
                results |= _name_gradients(pullback(upstream.astype(first.dtype)), inputs)
                if gradients_of(expected) and not gradients_of(results):
                    raise Fault("its pullback returned no gradient")
    except Fault as fault:
        faults.append(str(fault))
    except Exception as error:
        faults.append(f"it raised {type(error).__name__}: {error}")

    for name, changed in _restore(inputs, originals).items():
        if not is_running_statistic(name):
            faults.append(f"it changed {name}")
        elif name in expected:
            results.setdefault(name, changed)
    return results, faults


def _restore(inputs: Arrays, originals: Arrays) -> Arrays:
    """Put back the inputs that were changed, and return what they had become."""
    changed = {}
    for name, x in inputs.items():
        if x.shape != originals[name].shape or x.tobytes() != originals[name].tobytes():
            changed[name] = x.copy()
            if x.shape != originals[name].shape:
                x.resize(originals[name].shape, refcheck=False)
            x[...] = originals[name]
    return changed


def is_running_statistic(name: str) -> bool:
    """Batch norm is meant to update these in place."""
    return name.endswith(("running_mean", "running_var"))


def split_pullback(output: Any) -> tuple[Any, Any]:
    """The value, and the pullback or None."""
    has_pullback = isinstance(output, tuple) and len(output) == 2 and callable(output[1])
    return output if has_pullback else (output, None)


def values_of(results: Arrays) -> Arrays:
    return {name: array for name, array in results.items() if not name.startswith(GRADIENT)}


def gradients_of(results: Arrays) -> Arrays:
    return {name: array for name, array in results.items() if name.startswith(GRADIENT)}


def first_part(output: Any) -> Any:
    if isinstance(output, Mapping):
        return next(iter(output.values()))
    return first_part(output[0]) if isinstance(output, tuple | list) else output


def numbered_parts(parts: Iterable[Any]) -> dict[str, Any]:
    """Names for outputs that have none."""
    return {f"output {k}" if k else "value": part for k, part in enumerate(parts)}


def name_parts(value: Any, expected: Arrays) -> Arrays:
    """Several parts come as a dict, as nested tuples in order, or stacked in one array."""
    if value is None:
        raise Fault("it returned None")
    if isinstance(value, Mapping):
        if not value or value.keys() - expected.keys():
            raise Fault(f"it returned {list(value)}, where the names are {', '.join(expected)}")
        return {name: as_array(part) for name, part in value.items()}
    names, shape, parts = list(expected), first_part(expected).shape, list(arrays_in(value))
    if len(names) == 1:
        if len({part.shape for part in parts}) > 1:
            raise Fault(f"it returned {len(parts)} arrays, not only the {names[0]}")
        return {names[0]: as_array(value)}
    if len(parts) == 1 and parts[0].shape in ((len(names), *shape), (*shape, len(names))):
        parts = list(parts[0] if parts[0].shape[1:] == shape else np.moveaxis(parts[0], -1, 0))
    # A tensor op may leave out what follows its "value", such as batch norm's running statistics.
    if len(parts) != len(names) and not (len(parts) == 1 and names[0] == "value"):
        found = f"shape {parts[0].shape}" if len(parts) == 1 else f"{len(parts)} arrays"
        raise Fault(f"it returned {found}, not these {len(names)}: {', '.join(names)}")
    return {name: np.asarray(part) for name, part in zip(names, parts, strict=False)}


def arrays_in(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from arrays_in(item)
    else:
        yield as_array(value)


def as_array(value: Any) -> np.ndarray:
    """A NumPy copy of an array of any framework, on any device. bfloat16 becomes float32."""
    refuse_masked("an array", value)
    is_bfloat16 = "bfloat16" in str(getattr(value, "dtype", ""))
    if hasattr(value, "cpu"):  # PyTorch's
        value = value.detach().cpu()
        value = (value.float() if is_bfloat16 else value).numpy()
    return np.array(value, np.float32 if is_bfloat16 else None)


def shaped_like(x: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """`x` in the expected shape, if only axes of length 1 tell them apart. MATLAB adds and drops those."""
    return x.reshape(expected.shape) if x.squeeze().shape == expected.squeeze().shape else x


def _name_gradients(gradients: Any, inputs: Arrays) -> Arrays:
    if not isinstance(gradients, Mapping):
        gradients = gradients if isinstance(gradients, tuple | list) else [gradients]
        gradients = {f"input {index}": gradient for index, gradient in enumerate(gradients)}
    names = {f"input {index}": name for index, name in enumerate(inputs)}
    return {GRADIENT + names.get(key, key): as_array(g) for key, g in gradients.items() if g is not None}
