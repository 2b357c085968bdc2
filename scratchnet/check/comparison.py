"""Runs two functions on one input, and reports how far apart they are.

Both take NumPy arrays. Each returns an array or, to have its gradients compared too, `(array, pullback)`.
`pullback(upstream)` returns the gradients of Σ upstream * array: a sequence, or a dict by name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2}
ROUNDING = 1e-10  # a gradient this much smaller than the others is one that cancels to 0
Results = dict[str, np.ndarray]


@dataclass
class Report:
    """`errors` has the relative error of the "value" and of each gradient. It is true without `faults`."""

    tolerance: float
    errors: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.faults

    def __repr__(self) -> str:
        """What pytest prints when `assert compare(...)` fails."""
        return "; ".join(self.faults) or f"agrees to {max(self.errors.values(), default=0):.1e}"


def relative_error(result: Any, expected: Any, scale: float | None = None) -> float:
    """max |result - expected| / max |expected|. Infinite unless NaN and inf stand in the same places."""
    result, expected = np.asarray(result, np.float64), np.asarray(expected, np.float64)
    finite = np.isfinite(expected)
    if (
        not np.array_equal(result[~finite], expected[~finite], equal_nan=True)
        or np.isnan(result[finite]).any()
    ):
        return np.inf
    difference = np.abs(result[finite] - expected[finite]).max(initial=0)
    return float(difference / (scale or _largest(expected) or 1))


def compare(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Sequence[np.ndarray],
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Compare `function(*inputs)` with `reference`, which gets the same numbers as float64.

    The narrowest float dtype of the inputs sets the default tolerance, and results must have that dtype.
    If `function` raises or changes its input, that is reported, and `inputs` are put back as they were.
    """
    floats = [x.dtype for x in inputs if x.dtype.kind == "f"]
    dtype = min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float64))
    report = Report(TOLERANCES[dtype.name] if tolerance is None else tolerance)
    expected = _results(reference, [_widened(x) for x in inputs], seed)
    originals = [x.copy() for x in inputs]
    try:
        results = _results(function, inputs, seed, expected["value"].shape)
    except Exception as error:
        report.faults.append(f"it raised {type(error).__name__}: {error}")
    else:
        _judge(results, expected, dtype if floats else None, report)

    for index, (x, original) in enumerate(zip(inputs, originals, strict=True)):
        if x.tobytes() != original.tobytes():
            report.faults.append(f"it changed input {index}")
            x[...] = original
    return report


def _judge(results: Results, expected: Results, dtype: np.dtype | None, report: Report) -> None:
    largest_gradient = max([0, *[_largest(array) for name, array in expected.items() if name != "value"]])
    if len(results) > 1 and len(expected) > 1 and results.keys() != expected.keys():
        report.faults.append(f"only one side gives the {', '.join(sorted(results.keys() ^ expected.keys()))}")
    for name in [name for name in results if name in expected]:
        result, wanted = results[name], expected[name]
        if result.shape != wanted.shape:
            report.faults.append(f"the {name} has shape {result.shape}, not {wanted.shape}")
            continue
        if dtype is not None and wanted.dtype.kind == "f" and result.dtype != dtype:
            report.faults.append(f"the {name} is {result.dtype}, not {dtype}")
        cancels = name != "value" and _largest(wanted) < ROUNDING * largest_gradient
        error = report.errors[name] = relative_error(result, wanted, largest_gradient if cancels else None)
        if error == np.inf:
            report.faults.append(f"the {name} differs in where it is NaN or infinite")
        elif error > report.tolerance:
            report.faults.append(f"the {name} is off by {error:.1e}, over {report.tolerance:.0e}")


def _results(function: Any, inputs: Sequence[np.ndarray], seed: int, shape: Any = None) -> Results:
    """The value and the gradients, by name. A value that is not of the expected `shape` gets no gradients."""
    output = function(*inputs)
    value, pullback = output if isinstance(output, tuple) and callable(output[-1]) else (output, None)
    value = np.array(value)
    if pullback is None or shape not in (None, value.shape):
        return {"value": value}
    # A stream of its own, since an upstream equal to the input can hide a fault. Rounding it to float16 gives
    # every dtype the very same numbers.
    upstream = np.random.default_rng(seed).spawn(1)[0].standard_normal(value.shape).astype(np.float16)
    gradients = pullback(upstream.astype(value.dtype))
    if not isinstance(gradients, Mapping):
        gradients = {f"input {index}": gradient for index, gradient in enumerate(gradients)}
    return {"value": value} | {f"gradient of {name}": np.asarray(g) for name, g in gradients.items()}


def _widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64 if x.dtype.kind == "f" else x.dtype)


def _largest(array: np.ndarray) -> float:
    values = np.asarray(array, np.float64)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
