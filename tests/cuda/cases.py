"""Finds the cases that every CUDA check runs.

A case is a function `case_NAME(device, large)` in a file `tests/cuda/cases_*.py`. It calls the public API on
seeded input, tiny unless `large`, and returns NumPy arrays: one, or a list. It must not branch on them.
A file may also hold `CASES`, a dict of such functions by name.
"""

import importlib
from pathlib import Path

import numpy as np


def all_cases():
    cases = {}
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        names = vars(importlib.import_module(f"tests.cuda.{path.stem}"))
        cases |= {
            name.removeprefix("case_"): case for name, case in names.items() if name.startswith("case_")
        }
        cases |= names.get("CASES", {})
    return cases


def assert_same(on_cuda, on_cpu):
    """Integers are equal; floats differ by at most 1e-4 (float32) or 1e-9 of the array's largest value."""
    if isinstance(on_cpu, list | tuple):
        for pair in zip(on_cuda, on_cpu, strict=True):
            assert_same(*pair)
    elif on_cpu.dtype.kind == "f":
        scale = np.abs(on_cpu[np.isfinite(on_cpu)]).max(initial=0)
        tolerance = 1e-4 if on_cpu.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(on_cuda, on_cpu, rtol=0, atol=tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(on_cuda, on_cpu, strict=True)
