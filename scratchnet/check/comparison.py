"""Says how far apart two functions are on one input. Every other check ends in `judge`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scratchnet.arguments import positive_number, refuse_masked
from scratchnet.check.precision import narrowest
from scratchnet.check.running import GRADIENT, Arrays, gradients_of, observe, run_reference, upstream_for

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2}  # where the sums' length is not known
ROUNDING = 1e-10  # a gradient this much smaller than the others is one that cancels to 0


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
        return "; ".join(self.faults) or f"agrees to {self.error:.1e}"

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=0)


def relative_error(result: Any, expected: Any, scale: float | None = None) -> float:
    """max |result - expected| / max |expected|. Infinite unless NaN and inf stand in the same places."""
    refuse_masked("relative_error: an array", (result, expected))
    result, expected = np.asarray(result, np.float64), np.asarray(expected, np.float64)
    finite = np.isfinite(expected)
    same_specials = np.array_equal(result[~finite], expected[~finite], equal_nan=True)
    if not same_specials or np.isnan(result[finite]).any():
        return np.inf
    difference = np.abs(result[finite] - expected[finite]).max(initial=0)
    return float(difference / (scale or largest(expected) or 1))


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
    refuse_masked("compare: an input", inputs)
    named = {f"input {index}": x for index, x in enumerate(inputs)}
    expected = run_reference(reference, named, seed)
    results, faults = observe(function, named, expected, upstream_for(expected, seed))
    theirs, ours = gradients_of(results).keys(), gradients_of(expected).keys()
    if ours and theirs and ours != theirs:
        faults.append(f"only one side gives the {', '.join(sorted(ours ^ theirs))}")

    precision = narrowest(inputs)
    dtype = np.dtype(precision) if any(x.dtype.kind == "f" for x in inputs) else None
    report = judge(results, expected, TOLERANCES[precision] if tolerance is None else tolerance, dtype)
    report.faults += faults
    return report


def judge(
    results: Arrays,
    expected: Arrays,
    tolerance: float,
    dtype: np.dtype | None = None,
    floors: Mapping[str, float] | None = None,
) -> Report:
    """Compare the arrays that both have, but for elements that are masked in `expected`.

    An error is measured against the largest expected value, or against its floor if that is more. Results
    must have `dtype`, unless only one of it and the expected array is a float.
    """
    report = Report(tolerance)
    steepest = max(map(largest, gradients_of(expected).values()), default=0)
    for name in [name for name in results if name in expected]:
        result, wanted = results[name], np.ma.getdata(expected[name])
        if result.shape != wanted.shape:
            report.faults.append(f"the {name} has shape {result.shape}, not {wanted.shape}")
            continue
        if result.dtype.kind not in "biuf":
            report.faults.append(f"the {name} is {result.dtype}, not real numbers")
            continue
        if dtype is not None and result.dtype != dtype and (wanted.dtype.kind == "f") == (dtype.kind == "f"):
            report.faults.append(f"the {name} is {result.dtype}, not {dtype}")
        if np.ma.is_masked(expected[name]):
            result = np.where(np.ma.getmask(expected[name]), wanted, result)

        scale = max(largest(wanted), (floors or {}).get(name, 0))
        cancels = name.startswith(GRADIENT) and scale < ROUNDING * steepest
        error = report.errors[name] = relative_error(result, wanted, steepest if cancels else scale)
        if error == np.inf:
            report.faults.append(f"the {name} {_not_finite(result, wanted)}")
        elif error > tolerance:
            report.faults.append(f"the {name} is off by {error:.1e}, over {tolerance:.1e}")
    return report


def check_tolerance(tolerance: float | None) -> float | None:
    """A user's own limit, where None leaves it to the rule."""
    if tolerance is not None and tolerance != 0:
        positive_number("tolerance", tolerance)
    return tolerance


def largest(array: Any) -> float:
    """Of the finite magnitudes."""
    values = np.asarray(array, np.float64)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _not_finite(result: np.ndarray, wanted: np.ndarray) -> str:
    if (np.isnan(result) & ~np.isnan(wanted)).any():
        return "is NaN where the reference is not"
    if (np.isinf(result) & np.isfinite(wanted)).any():
        return "is infinite where the reference is not"
    return "lacks a NaN or infinity of the reference"
