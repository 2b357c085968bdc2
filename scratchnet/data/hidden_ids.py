"""Patient ids that neither folders nor index.csv give: those in another table, or in the pictures' names.

Were they overlooked, one patient's slices could lie on both sides of a split.
"""

import contextlib
import posixpath
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import is_hidden
from scratchnet.data.index import Row, read_index
from scratchnet.data.listed import Finder
from scratchnet.data.names import BEFORE_SLICE, is_missing, meaning, stem_of
from scratchnet.data.volume import Volume


def tables_of_scans(root: Path, files: list[str]) -> dict[str, dict[str, Row]]:
    """The tables at the top of a folder, each with its rows by the file or folder that they list."""
    names = [file for file in files if file.lower().endswith((".csv", ".tsv"))]
    tables: dict[str, dict[str, Row]] = {name: {} for name in names if not ("/" in name or is_hidden(name))}
    find = Finder(root, files if tables else [])
    for name, listed in tables.items():
        with contextlib.suppress(InputError):  # a table, or a row, may be about something else
            for row in read_index(root / name).values():
                with contextlib.suppress(InputError):
                    listed[find.scan_of(row)] = row
    return {name: listed for name, listed in tables.items() if listed}


def with_ids_from_tables(
    scans: list[Scan], tables: dict[str, dict[str, Row]]
) -> tuple[list[Scan], list[str]]:
    """A table's id overrules a folder's name, also for the scans there that it does not list. With a note."""
    ids: dict[str, tuple[str, str]] = {}
    for name, rows in tables.items():
        for path, row in rows.items():
            if "image" in row and not is_missing(patient := row.get("patient", "")):
                first_patient, first_name = ids.setdefault(path, (patient, name))
                if meaning(first_patient) != meaning(patient):
                    raise InputError(f"{first_name} and {name} give {path} different patients")
    found = {s: ids.get(s.file) or ids.get(posixpath.dirname(s.file)) for s in scans}
    of_folder = {scan.patient: source for scan, source in found.items() if scan.patient and source}
    found = {scan: source or of_folder.get(scan.patient) for scan, source in found.items()}
    if not (used := sorted({source[1] for source in found.values() if source})):
        return scans, []
    named = [replace(scan, patient=source[0]) if source else scan for scan, source in found.items()]
    return named, [f"Took patient ids from {' and '.join(used)}."]


def with_ids_from_names(scans: list[Scan]) -> tuple[list[Scan], list[str]]:
    """Only if every picture without a patient is named like `P07_slice3`, and the ids look like patients'.

    They must repeat, or they may number the pictures; and outnumber the classes, or they may name those.
    """
    unknown = [scan for scan in scans if not scan.patient and not isinstance(scan.source, Volume)]
    ids = {scan: found[0] for scan in unknown if (found := BEFORE_SLICE.match(stem_of(scan.file)))}
    classes = {scan.label for scan in unknown}
    if not len(classes) < len(set(ids.values())) < len(ids) == len(unknown):
        return scans, []
    note = f"Took patient ids from the pictures' names, such as {ids[unknown[0]]} from {unknown[0].file}."
    return [replace(scan, patient=ids.get(scan, scan.patient)) for scan in scans], [note]
