"""Finds the cases that every CUDA check runs.

A case is a function `case_NAME(device, large)` in a file `tests/cuda/cases_*.py`. It calls the public API on
seeded input, tiny unless `large`, and returns NumPy arrays: one, or a list. It must not branch on them.
A file may also hold `CASES`, a dict of such functions by name.
"""

from pathlib import Path

from tests.common import cases_of


def all_cases():
    cases = {}
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        cases |= cases_of(f"tests.cuda.{path.stem}")
    return cases
