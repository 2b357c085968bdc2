"""Finding modules and cases, and comparing the results of one case that was run in two ways."""

import importlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def modules_that_say(text):
    """The names of the source's modules that hold `text`."""
    return sorted(
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for package in ("scratchnet", "features", "optim")
        for path in (ROOT / package).rglob("*.py")
        if text in path.read_text(encoding="utf-8")
    )


def cases_of(module):
    """A module's functions `case_NAME`, and the entries of its dict `CASES`, by name."""
    names = vars(importlib.import_module(module))
    found = {name.removeprefix("case_"): case for name, case in names.items() if name.startswith("case_")}
    return found | names.get("CASES", {})


def assert_same(found, expected, tolerance=None):
    """Integers are equal; floats differ by at most 1e-4 (float32) or 1e-9 of the array's largest value."""
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind == "f":
        tolerance = tolerance or (1e-4 if expected.dtype == np.float32 else 1e-9)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
