"""How files become a data set.

1. A layout or a table gives a row for each picture, volume and series.    sources.py
2. Each row gets its patient.                                              layouts/patients.py
3. One MRI sequence is chosen. These rows are the manifest.                modality.py, manifest.py
4. The rows are opened, and volumes cut into slices.                       opening.py
5. The slices to learn from are chosen.                                    targets.py
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from scratchnet.data.dataset import Dataset, open_rows, phantom_rows
from scratchnet.data.errors import InputError, NoLayoutError, drafting
from scratchnet.data.formats import is_picture, is_volume
from scratchnet.data.formats.tables import is_table
from scratchnet.data.layouts import labelled_manifest, unlabelled_manifest
from scratchnet.data.layouts.index import Chosen
from scratchnet.data.layouts.paths import UNREAD_SUFFIXES, Folder, is_mask
from scratchnet.data.layouts.patients import join_by_identity, name_volumes
from scratchnet.data.layouts.published import download_figshare, without_copies_of_flair
from scratchnet.data.layouts.scans import declare_tumour_labels
from scratchnet.data.manifest import PHANTOM, Row
from scratchnet.data.names import PARTS, one_spelling, plain, some_of
from scratchnet.data.selection import check_choice, checked_modality, choose_sequence, choose_slices

TABLE_NAME = re.compile(r"\.(csv|tsv|xls\w?|ods)$|^(?!dataset_description)[^/]*\.json$", re.IGNORECASE)


def load_dataset(
    data: str | os.PathLike[str],
    *,
    modality: str = "flair",
    target: str | None = "label",
    slices_per_patient: int | None = None,
    patient_column: str | None = None,
    label_column: str | None = None,
) -> Dataset:
    """The scans in a folder, a table or a Figshare zip; "phantoms"; or "figshare", a download.

    `modality` chooses among a patient's MRI sequences. `target` is "label", for the slices that show the
    tumour, "presence", for tumour against none, or None, for every slice as it is. `patient_column` and
    `label_column` name a table's columns, or are "none". Images stay on disk until they are asked for.
    """
    modality = checked_modality(modality)
    check_choice(target, slices_per_patient)
    if data == "figshare" and not os.path.exists(data):
        data = download_figshare()
    if data == "phantoms":
        dataset = _dataset("", phantom_rows(), [], modality, is_labelled=True)
    else:
        dataset = _load(Path(data).expanduser(), modality, _chosen(patient_column, label_column))
    return choose_slices(dataset, target, slices_per_patient)


def load_any(data: str | os.PathLike[str], **options: Any) -> Dataset:
    """A data set, as `load_dataset` gives it; or else every slice of one file, or of a folder of such."""
    try:
        return load_dataset(data, **options)
    except NoLayoutError:
        found = find_scans(
            [data], modality=options.get("modality", "flair"), patient_column=options.get("patient_column")
        )
    found = replace(found, name=Path(data).resolve().name)
    return choose_slices(found, options.get("target", "label"), options.get("slices_per_patient"))


def find_scans(
    paths: Iterable[str | os.PathLike[str]],
    *,
    modality: str | None = "flair",
    patient_column: str | None = None,
) -> Dataset:
    """Every slice, unlabelled, of the files named, of those that a table lists, and of the scans in folders.

    `modality=None` takes the one MRI sequence that each patient has, and refuses a patient with several.
    """
    modality = None if modality is None else checked_modality(modality)
    folders, rows = unlabelled_manifest(
        [Path(path).expanduser() for path in paths], _chosen(patient_column, "none")
    )
    return _dataset("", rows, folders, modality, is_labelled=False)


def _chosen(patient_column: str | None, label_column: str | None) -> Chosen:
    given = {"patient": patient_column, "label": label_column}
    return {name: "" if column.lower() == "none" else column for name, column in given.items() if column}


def _load(path: Path, modality: str, chosen: Chosen) -> Dataset:
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if path.is_file() and not is_table(path.name) and path.suffix.lower() != ".zip":
        raise NoLayoutError(f"{path}: expected a folder of scans or its index.csv, not one file")
    folder, rows = labelled_manifest(path, chosen)
    named = (path.parent if is_table(path.name) and path.is_file() else path).resolve()
    name = f"{named.parent.name}/{named.name}" if plain(named.name) in PARTS else named.name
    return _dataset(name, rows, [folder], modality, is_labelled=True)


def _dataset(
    name: str, rows: list[Row], folders: list[Folder], modality: str | None, is_labelled: bool
) -> Dataset:
    notes = [note for folder in folders for note in folder.notes]
    paired = {row.path(mask) for row in rows for mask in row.masks}
    name_volumes(rows)
    join_by_identity(rows)
    spellings = one_spelling([row.label for row in rows]), one_spelling([row.patient for row in rows])
    for row, label, patient in zip(rows, *spellings, strict=True):
        row.label, row.patient = label, patient
    with drafting(rows):
        rows = choose_sequence(rows, modality, notes, take_lone=not is_labelled)
    rows = without_copies_of_flair(rows, notes)
    with drafting(rows):
        declare_tumour_labels(rows)
        scans = open_rows(rows)

    if not any(row.masks for row in rows):  # then those of the other sequences must be named too
        paired.clear()
    used = {row.path(file) for row in rows for file in (row.image, *row.masks)}
    used.update(path for row in rows if row.series for path in row.series.files)
    skipped = []
    for folder in folders:
        unused = [file for file in folder.files if file not in folder.used and folder.path(file) not in used]
        skipped += unused + folder.hidden
        if is_labelled:
            notes += _on_unused([file for file in unused if folder.path(file) not in paired])
    sequences = {row.sequence for row in rows}
    synthetic = any(row.image.startswith(PHANTOM) for row in rows)
    return Dataset(
        "synthetic phantoms" if synthetic else name,
        scans,
        skipped,
        synthetic,
        modality=sequences.pop() if len(sequences) == 1 else "",
        notes=notes + _on_rows(rows),
        manifest=rows,
    )


def _on_rows(rows: list[Row]) -> list[str]:
    notes = []
    if (single := sum(min(row.series.stored_shape) == 1 for row in rows if row.series)) > 1:
        notes.append(f"Read {single} DICOM files as single pictures, since they form no evenly spaced stack.")
    if any(row.label in ("grade_1", "grade_2") and row.patient.startswith("TCGA") for row in rows):
        notes.append("TCGA's grade_1 and grade_2 are the source's own codes, not WHO grades.")
    return notes


def _on_unused(files: list[str]) -> list[str]:
    """Name the files that could hold ids, labels or masks, but were not read."""
    kinds = {
        "Took nothing from the tables": list(filter(TABLE_NAME.search, files)),
        "Paired no scan with the masks": [f for f in files if (is_picture(f) or is_volume(f)) and is_mask(f)],
        "Cannot read": [file for file in files if file.lower().endswith(UNREAD_SUFFIXES)],
    }
    return [f"{what} {some_of(found)}." for what, found in kinds.items() if found]
