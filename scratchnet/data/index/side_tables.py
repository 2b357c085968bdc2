"""Tables beside the folders, such as patients.csv, which add patients or labels to the scans that are found.

Were their ids overlooked, one patient's slices could lie on both sides of a split: data leakage.
"""

import itertools
import posixpath
from collections import defaultdict

from scratchnet.data import tables
from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.files import Folder
from scratchnet.data.formats import is_picture
from scratchnet.data.index.columns import (
    Chosen,
    Finder,
    cells_of,
    fold_in,
    open_index,
    refuse_unread_ids,
    rows_of_patients,
    whole_number_in,
)
from scratchnet.data.layouts.patients import without_visit
from scratchnet.data.manifest import NONE, Row, unquoted
from scratchnet.data.names import meaning
from scratchnet.data.sequences import sequence_named
from scratchnet.data.tables import Entry, Table

Match = tuple[Row, Entry, str]  # a scan, a line that lists it, and that table's name


def open_side_tables(folder: Folder, chosen: Chosen) -> dict[str, Table]:
    """Those at the top or one folder down. One that cannot be read is an error."""
    found = {}
    for file in folder.files:
        deepest = 0 if file.lower().endswith(".txt") else 1  # Excel's Unicode text, or any other
        if tables.is_table(file) and file.count("/") <= deepest:
            table = open_index(folder.path(file), chosen)
            if "shown_as" not in table.columns or file.lower() == "index.csv":  # and so is no draft
                found[file] = table
    return found


def add_side_tables(folder: Folder, rows: list[Row], found: dict[str, Table], chosen: Chosen) -> None:
    if not found:
        return
    find, matches, doubts = Finder(folder), list[Match](), list[str]()
    has_ids = any(cells_of(table, "patient") for table in found.values())
    for name, table in found.items():
        match = _match_images if "image" in table.columns else _match_patients
        own = match(rows, name, table, find, doubts)
        if own and "patient" not in chosen and (cells_of(table, "patient") or not has_ids):
            refuse_unread_ids(table)
        if cells_of(table, "mask") and chosen.get("label") != "" and not any(row.masks for row in rows):
            folder.notes.append(f"Took no masks from {name}; for those, give that table as --data.")
        matches += own
    given = _add_patients(folder, rows, matches)
    is_incomplete = 0 < given < len(rows) or not all(row.patient for row in rows)
    if doubts and is_incomplete and chosen.get("patient") != "":
        raise AmbiguousError(doubts[0], "patient")
    _add_labels(folder, rows, matches, is_chosen="label" in chosen)
    for row, entry, _ in matches:
        if "image" in entry:
            row.fold = row.fold or fold_in(entry.get("fold", ""))
            row.sequence = (row.channel is None and sequence_named(entry.get("sequence", ""))) or row.sequence
            if is_picture(row.image) and row.slice is None:
                row.slice = whole_number_in(entry.get("slice", ""))


def _match_images(rows: list[Row], name: str, table: Table, find: Finder, doubts: list[str]) -> list[Match]:
    """`doubts` gains each reason to fear that an id was not matched with its scan."""
    below = defaultdict(list)
    for row in rows:
        for path in itertools.accumulate(row.image.split("/"), posixpath.join):
            below[path].append(row)
    matches, home = [], posixpath.dirname(name)
    has_ids = bool(cells_of(table, "patient"))
    for line, entry in table.entries.items():
        if has_ids and not unquoted(entry["patient"]) and entry["patient"] != NONE:
            doubts.append(f"{table.path}, line {line}: the patient is missing ('{entry['patient']}')")
        try:
            path = (home and find.path(f"{home}/{entry['image']}")) or find.image(entry)
            matches += [(row, entry, name) for row in below.get(path, [])]
        except InputError as error:
            if unquoted(entry.get("patient", "")):
                doubts.append(f"{table.path}, line {line}: {error}, and some scans are not listed")
    return matches


def _match_patients(rows: list[Row], name: str, table: Table, find: Finder, doubts: list[str]) -> list[Match]:
    of_patient = rows_of_patients(rows, cells_of(table, "patient")) if table.entries else {}
    if of_patient:
        patients = [(unquoted(entry["patient"]), entry) for entry in table.entries.values()]
        return [(row, entry, name) for patient, entry in patients for row in of_patient.get(patient, [])]
    for column, cells in table.others.items():
        names = {cell for cell in cells if cell and ("patient" in table.columns or not cell.isdecimal())}
        found = [name for name in names if any(map(is_picture, find.fitting(name)))]
        if len(found) > max(len(names) / 2, 1):
            doubts.append(
                f"{table.path}: its column '{column}' lists scans; head it 'image', and the ids 'patient'"
            )
    return []


def _values(matches: list[Match], column: str) -> dict[Row, tuple[str, str]]:
    """Each scan's cell of that column, and the table that it is from."""
    values: dict[Row, tuple[str, str]] = {}
    for row, entry, name in matches:
        if cell := unquoted(entry.get(column, "")):
            first, first_name = values.setdefault(row, (cell, name))
            if first != cell and meaning(first) != meaning(cell):
                both = " and ".join(dict.fromkeys([first_name, name]))
                raise AmbiguousError(
                    f"{both}: {row.shown_as} has two {column}s, '{first}' and '{cell}'", column
                )
    return values


def _add_patients(folder: Folder, rows: list[Row], matches: list[Match]) -> int:
    """A table of scans overrules a folder's name, also for the scans there that it does not list.

    Returns how many scans got their patient from a table.
    """
    ids = _values([match for match in matches if "image" in match[1]], "patient")
    of_folder = {row.patient: source for row, source in ids.items() if row.patient}
    ids = {row: of_folder[row.patient] for row in rows if row.patient in of_folder} | ids
    for row, entry, name in matches:
        if "image" not in entry and not row.patient:
            ids.setdefault(row, (without_visit(unquoted(entry["patient"])), name))
    for row, (patient, _) in ids.items():
        row.patient = patient
    _note_use(folder, "patient ids", ids, sum(not row.patient for row in rows))
    return len(ids)


def _add_labels(folder: Folder, rows: list[Row], matches: list[Match], is_chosen: bool) -> None:
    """Classes that the layout gives stay, unless --label-column chose others."""
    classes = {meaning(row.label) for row in rows} - {""}
    if is_chosen or not classes:
        labels = _values(matches, "label")
        for row in rows if labels else []:
            row.label = labels[row][0] if row in labels else ""
        _note_use(folder, "labels", labels, len(rows) - len(labels))
        return
    others = {}
    for row, entry, name in matches:
        label = meaning(unquoted(entry.get("label", "")))
        if label in classes and row.label and label != meaning(row.label):
            cause = f"{name} calls {row.shown_as} '{entry['label']}', but its folder says '{row.label}'"
            raise AmbiguousError(f"{cause}; choose with --label-column NAME or none", "label")
        if label and label not in classes:
            others[name] = f"The labels in {name} are not the classes; --label-column would make them so."
    folder.notes.extend(others.values())


def _note_use(folder: Folder, what: str, values: dict[Row, tuple[str, str]], lacking: int) -> None:
    if names := sorted({name for _, name in values.values()}):
        folder.used.update(names)
        rest = f" Scans without: {lacking}." if lacking else ""
        folder.notes.append(f"Took {what} from {' and '.join(names)}.{rest}")
