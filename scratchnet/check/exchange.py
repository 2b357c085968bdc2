"""Cases in .npz and .mat files, for a function in another language.

A file is flat, and its names are legal in MATLAB. For case 1 of a convolution it has `case01_x`,
`case01_weight`, `case01_bias`, `case01_upstream`, `case01_expected_value`, `case01_expected_gradient_of_x`
and so on. Results come back as `case01_value` and, if there are any, `case01_gradient_of_x` and so on.
"""

import json
import os
import re
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from scratchnet.check.draws import Case, Size
from scratchnet.check.running import GRADIENT, Arrays, Fault, draw_upstream, name_parts, values_of
from scratchnet.check.subject import Subject
from scratchnet.check.trial import Trial
from scratchnet.check.verdict import Verdict

FORMAT = 1
File = str | os.PathLike[str]


def export_cases(
    path: File,
    reference: Any,
    /,
    *,
    dtype: Any = None,
    skip: Collection[str] = (),
    seed: int = 0,
    **options: Any,
) -> None:
    """Write the cases of `verify`, with their float64 results, to a new .npz or .mat file."""
    path, subject = _checked(path), Subject(reference, dtype, seed, options)
    if subject.name.lower() == "dropout":
        raise ValueError("dropout is random, so it has no results to write")
    cases = [case for case in subject.cases(skip) if case.kind != "column-major"]  # a file has no strides
    arrays: Arrays = {}
    for number, case in enumerate(cases, start=1):
        expected = subject.expected(case)
        contents = case.inputs | {f"expected {name}": x for name, x in expected.items()}
        if len(values_of(expected)) < len(expected):
            first = next(iter(expected.values()))
            contents["upstream"] = subject.cast(draw_upstream(first.shape, seed))
        arrays |= {_variable(number, name): x for name, x in contents.items()}
    header = {"format": FORMAT, **_identity(subject), "dtype": subject.dtype, "seed": seed}
    header["cases"] = [
        {
            "kind": c.kind,
            "size": c.size,
            "inputs": {name: [x.dtype.name, x.shape] for name, x in c.inputs.items()},
        }
        for c in cases
    ]
    contents = {"header": np.array(json.dumps(header)), "count": np.array(len(cases))} | arrays
    with path.open("xb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, allow_pickle=False, **contents)
        else:  # MATLAB's files have no half precision
            scipy.io.savemat(file, {k: x.astype("f4") if x.dtype == "f2" else x for k, x in contents.items()})


def verify_saved(
    results: File,
    cases: File,
    reference: Any,
    /,
    *,
    conventions: Sequence[str] = (),
    tolerance: float | None = None,
    **options: Any,
) -> Verdict:
    """`verify` for the `results` of the file `cases`, which was written with `reference` and `options`."""
    given = _read(cases)
    try:
        header = json.loads(given["header"].item())
        version = header["format"]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{cases} was not written by export_cases; the results come first") from None
    if version > FORMAT:
        raise ValueError(f"{cases} has format {version}, which needs a newer scratchnet")
    subject = Subject(reference, header["dtype"], header["seed"], options)
    if (written := {key: header[key] for key in ("reference", "options")}) != _identity(subject):
        raise ValueError(f"{cases} was written for {written}, not for {_identity(subject)}")

    numbers = {}
    for number, entry in enumerate(header["cases"], start=1):
        inputs = {
            name: given[_variable(number, name)].astype(dtype, order="C").reshape(shape)
            for name, (dtype, shape) in entry["inputs"].items()
        }
        numbers[Case(entry["kind"], inputs, Size(*entry["size"]))] = number
    verdict = _SavedTrial(_read(results), numbers, subject, conventions, tolerance).verdict(list(numbers))
    if not any(outcome.results for outcome in verdict.outcomes) and "was saved" in verdict.faults[0]:
        raise ValueError(f"{results} holds no results: they have names such as {_variable(1, 'value')}")
    return verdict


class _SavedTrial(Trial):
    """Looks results up. They may have any dtype, and axes of length 1 may come and go, as in MATLAB."""

    def __init__(self, saved: Arrays, numbers: dict[Case, int], subject: Subject, *settings: Any) -> None:
        super().__init__(print, subject, *settings)
        self.saved, self.numbers, self.keeps_dtype = saved, numbers, False

    def observe(
        self, case: Case, inputs: Arrays, expected: Arrays, upstream: Any
    ) -> tuple[Arrays, list[str]]:
        names = {name: _variable(self.numbers[case], name) for name in ("value", *expected)}
        results = {name: self.saved[variable] for name, variable in names.items() if variable in self.saved}
        if "value" in results and "value" not in expected:  # all parts in one array
            try:
                results = name_parts(
                    results["value"].squeeze(), {k: x.squeeze() for k, x in expected.items()}
                )
            except Fault as fault:
                return {}, [str(fault)]
        for name, x in results.items():
            if x.squeeze().shape == expected[name].squeeze().shape:
                results[name] = x.reshape(expected[name].shape)
        missing = all(name.startswith(GRADIENT) for name in results)
        return results, [f"no {names['value']} was saved"] * missing

    def shrink(self, failure: Any, extra: Any) -> Any:
        return failure


def _identity(subject: Subject) -> dict[str, Any]:
    """What tells one reference from another, as it reads back from JSON."""
    options = json.dumps(subject.given, default=lambda x: x.tolist() if hasattr(x, "tolist") else repr(x))
    return {"reference": subject.name, "options": json.loads(options)}


def _variable(number: int, name: str) -> str:
    return f"case{number:02}_" + re.sub(r"\W", "_", name)


def _checked(path: File) -> Path:
    if Path(path).suffix.lower() not in (".npz", ".mat"):
        raise ValueError(f"{path}: the name must end in .npz or .mat")
    return Path(path)


def _read(path: File) -> Arrays:
    with _checked(path).open("rb") as file:
        try:
            if Path(path).suffix.lower() == ".npz":
                return dict(np.load(file, allow_pickle=False).items())
            return {name: x for name, x in scipy.io.loadmat(file).items() if not name.startswith("__")}
        except NotImplementedError:
            raise ValueError(f"{path} is in MATLAB's format 7.3: save it with '-v7'") from None
        except (
            ValueError,
            OSError,
            EOFError,
            LookupError,
            AttributeError,
            TypeError,
            zipfile.BadZipFile,
            scipy.io.matlab.MatReadError,
        ) as error:
            raise ValueError(
                f"{path} is damaged, or is no {Path(path).suffix} file of arrays: {error}"
            ) from None
