"""The folder that a run writes to. No other run's results are overwritten, and no file is left half done."""

import csv
import io
import itertools
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scratchnet.data import InputError

MARKER = "run.json"  # says which run a folder belongs to


def check_folder(out: Path | None, run: dict[str, Any]) -> None:
    """Refuse `out` unless it is new, empty, or holds a run that agrees with `run` in all that that gives."""
    if out is None:
        return
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {out}: {nearest} is not a folder that can be written to")
    if not out.exists() or all(entry.name.startswith(".") for entry in out.iterdir()):
        return
    try:
        earlier = dict(json.loads((out / MARKER).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(f"--out {out}: holds other files; choose a new or empty folder") from None
    for key, value in json.loads(json.dumps(run)).items():
        if earlier.get(key) != value:
            raise InputError(f"--out {out}: holds a run that differs in its {key}; choose another folder")


def claim_folder(out: Path | None, run: dict[str, Any]) -> Path:
    """Mark `out`, or a new folder under runs/, as belonging to `run`."""
    check_folder(out, run)
    folder = out or _new_folder(f"{run['pipeline']}-{time.strftime('%Y%m%d-%H%M%S')}")
    folder.mkdir(parents=True, exist_ok=True)
    write_files(folder, {MARKER: json_text(run)})
    return folder


def _new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
            break
        except FileExistsError:  # another run began in the same second
            continue
    return folder


def write_files(folder: Path, files: Mapping[str, str | Callable[[BinaryIO], None]]) -> None:
    """Write each text, or call each writer, into a draft. They take their names once all are whole."""
    drafts = {name: folder / f".{name}.{os.getpid()}.draft" for name in files}
    try:
        for name, content in files.items():
            with drafts[name].open("wb") as file:
                if isinstance(content, str):
                    file.write(content.encode(errors="backslashreplace"))
                else:
                    content(file)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def json_text(value: Any) -> str:
    """Strict JSON, in which an undefined score is null."""

    def defined(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: defined(inner) for key, inner in item.items()}
        return None if isinstance(item, float) and math.isnan(item) else item

    return json.dumps(defined(value), indent=2, allow_nan=False) + "\n"


def predictions_csv(
    columns: Mapping[str, Iterable[Any]], probabilities: np.ndarray, classes: list[str]
) -> str:
    """`columns`, then the predicted class and a `p_CLASS` column for each class."""
    predicted = np.array(classes)[probabilities.argmax(axis=1)]
    texts: list[Sequence[str]] = [
        [as_text(str(cell)) for cell in column] for column in (*columns.values(), predicted)
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*columns, "predicted", *(f"p_{name}" for name in classes)])
    writer.writerows(zip(*texts, *probabilities.T.tolist(), strict=True))
    return text.getvalue()


def as_text(cell: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run as a formula. Numbers such as -1 stay."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return f"'{cell}" if is_formula else cell
