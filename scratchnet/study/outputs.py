"""The folder that a run writes to. No other run's results are overwritten, and no file is left half done."""

import contextlib
import csv
import hashlib
import io
import itertools
import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError
from scratchnet.data.manifest import as_text
from scratchnet.data.names import is_hidden
from scratchnet.study.locks import LOCK, try_to_lock
from scratchnet.writing import DRAFTS, write_files

NOTICE = "For study, not diagnosis."
MARKER = "run.json"  # says which run a folder belongs to
CHECKPOINTS = "checkpoints"
ADDITIONS = ("compare", "external")  # a run may gain these later, since they take nothing from its results
Columns = Mapping[str, Iterable[Any]]


def check_folder(out: Path | None, run: dict[str, Any]) -> None:
    """Refuse `out` unless it is new, empty, or holds a run that agrees with `run` in all that both give.

    That run must have ended.
    """
    if out is None:
        return
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {out}: {nearest} is not a folder that can be written to")
    if (out / LOCK).exists():
        _lock(out)
    if not out.exists() or all(is_hidden(entry.name) for entry in out.iterdir()):
        return
    try:
        earlier = {"pipeline": None, **json.loads((out / MARKER).read_bytes())}
    except (OSError, ValueError, TypeError):
        raise InputError(f"--out {out}: holds other files; choose a new or empty folder") from None
    for key, value in json.loads(json.dumps(run)).items():
        is_added = key in ADDITIONS and not earlier.get(key)
        if earlier.get(key, value) != value and not is_added:
            raise InputError(f"--out {out}: holds a run that differs in its {key}; choose another folder")


def claim_folder(out: Path | None, run: dict[str, Any]) -> Path:
    """Mark `out` as belonging to `run`. Without it, take the folder where `run` broke off, or a new one.

    No other run can take the folder until this command ends.
    """
    if out:
        check_folder(out, run)
        out.mkdir(parents=True, exist_ok=True)
        _lock(out)
        check_folder(out, run)  # another run may have come and gone in between
    folder = out or _unfinished(run) or _new_folder(f"{run['pipeline']}-{time.strftime('%Y%m%d-%H%M%S')}")
    for draft in folder.rglob(DRAFTS):  # of a run that was killed
        draft.unlink()
    write_files(folder, {MARKER: json_text(run)})
    return folder


def _lock(out: Path) -> None:
    if not try_to_lock(out):
        raise InputError(
            f"--out {out}: another run is still using it; wait for that, or choose another folder"
        )


@contextlib.contextmanager
def freeing_on_failure(folder: Path) -> Iterator[None]:
    """A run that is refused before it has saved anything leaves its folder free for the mended command."""
    try:
        yield
    except InputError:
        if {entry.name for entry in folder.iterdir()} - {LOCK} == {MARKER}:
            (folder / MARKER).unlink()
        raise


def _unfinished(run: dict[str, Any]) -> Path | None:
    for checkpoints in sorted(Path("runs").glob(f"{run['pipeline']}-*/{CHECKPOINTS}"), reverse=True):
        folder, marker = checkpoints.parent, checkpoints.with_name(MARKER)
        is_same = marker.exists() and marker.read_text() == json_text(run)
        if is_same and not (folder / "model.npz").exists() and try_to_lock(folder):
            print(f"Resuming the run in {folder}")
            return folder
    return None


def _new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:  # another run began in the same second
            continue
        if try_to_lock(folder):
            break
    return folder


def dataset_digest(dataset: Dataset, contents: np.ndarray) -> str:
    """Tells one data set from another, wherever its folder has been moved."""
    return digest([(s.file, s.label, s.patient, s.fold) for s in dataset.scans], contents)


def digest(*parts: object) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode())
    return checksum.hexdigest()[:16]


def json_text(value: Any) -> str:
    """Strict JSON, in which an undefined score is null."""

    def defined(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: defined(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [defined(inner) for inner in item]
        return None if isinstance(item, float) and math.isnan(item) else item

    return json.dumps(defined(value), indent=2, allow_nan=False) + "\n"


def predictions_csv(
    before: Columns, labels: np.ndarray, probabilities: np.ndarray, classes: list[str], after: Columns
) -> str:
    """The predicted class and a `p_CLASS` column for each class, between the columns `before` and `after`."""
    predicted = {"predicted": labels.tolist()} if classes else {}
    each = {f"p_{name}": column for name, column in zip(classes, probabilities.T.tolist(), strict=True)}
    return csv_text({**before, **predicted, **each, **after})


def csv_text(columns: Columns) -> str:
    """None and NaN become empty cells."""
    text = io.StringIO()
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        cells = (as_text(cell) if isinstance(cell, str) else cell if cell == cell else None for cell in row)
        csv.writer(text).writerow(cells)
    return text.getvalue()
