"""Tables beside the folders, such as patients.csv, which add patients or labels to the scans that are found.

Were their ids overlooked, one patient's slices could lie on both sides of a split: data leakage.
"""

import itertools
import os
import posixpath
import re
from collections import defaultdict
from pathlib import Path

from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.formats import is_picture
from scratchnet.data.formats.tables import Entry, Table, is_table
from scratchnet.data.layouts.folders import sounds_like_a_class
from scratchnet.data.layouts.index import (
    Chosen,
    Finder,
    cells_of,
    fold_in,
    open_index,
    refuse_unread_ids,
    rows_of_patients,
    whole_number_in,
)
from scratchnet.data.layouts.paths import Folder
from scratchnet.data.layouts.patients import without_visit
from scratchnet.data.manifest import NONE, Row, unquoted
from scratchnet.data.names import meaning
from scratchnet.data.sequences import sequence_named

MOST_DEEP_TABLES = 20
PROSE = re.compile(r"(read.?me|licen[cs]e)[^/]*\.txt$", re.IGNORECASE)
Match = tuple[Row, Entry, str]  # a scan, a line that lists it, and that table's name


def open_side_tables(folder: Folder, chosen: Chosen) -> dict[str, Table]:
    """One that cannot be read is an error. Where many lie deep, they each describe one scan, and are left."""
    files = [file for file in folder.files if is_table(file) and not PROSE.search(file)]
    deep = {file for file in files if file.count("/") > (0 if file.lower().endswith(".txt") else 1)}
    found = {}
    for file in files:
        if file not in deep or len(deep) <= MOST_DEEP_TABLES:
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
        if name in folder.passed_over:  # such as the scans.tsv of a BIDS subject
            continue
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
    odd_classes = {row.label for row in rows if not sounds_like_a_class(row.label)}
    for column, cells in table.others.items():
        names = {cell for cell in cells if cell and ("patient" in table.columns or not cell.isdecimal())}
        found = [name for name in names if any(map(is_picture, find.fitting(name)))]
        if len(found) > max(len(names) / 2, 1):
            doubts.append(
                f"{table.path}: its column '{column}' lists scans; head it 'image', and the ids 'patient'"
            )
        elif len(names & odd_classes) > 1 and all(cells.count(name) == 1 for name in odd_classes & names):
            advice = "if they are patients, name it with --patient-column, or else give --patient-column none"
            doubts.append(f"{table.path}: a column lists the folders; {advice}")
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
        if "image" not in entry and _overrules(patient := unquoted(entry["patient"]), row.patient):
            ids.setdefault(row, (without_visit(patient), name))
    for row, (patient, _) in ids.items():
        row.patient = patient
    _note_use(folder, "patient ids", ids, sum(not row.patient for row in rows))
    return len(ids)


def _overrules(listed: str, folder: str) -> bool:
    """Whether a listed id is a better one than a folder's name, which may be a site's or a year's.

    It is not if it is a visit of that patient, or a small number, which may be that of a series.
    """
    is_visit = meaning(listed).startswith(meaning(folder))
    return not folder or not (is_visit or re.fullmatch(r"[1-9]\d{0,2}", listed))


def _add_labels(folder: Folder, rows: list[Row], matches: list[Match], is_chosen: bool) -> None:
    """Classes that the layout gives stay, unless --label-column chose others."""
    classes = {meaning(row.label) for row in rows} - {""}
    if is_chosen or not classes:
        labels = _values(matches, "label")
        for row in rows if labels else []:
            row.label = labels[row][0] if row in labels else ""
        _note_use(folder, "labels", labels, len(rows) - len(labels))
        return
    others, pairs = {}, set()
    for row, entry, name in matches:
        label = meaning(unquoted(entry.get("label", "")))
        if label in classes and row.label and label != meaning(row.label):
            cause = f"{name} calls {row.shown_as} '{entry['label']}', but its folder says '{row.label}'"
            raise AmbiguousError(f"{cause}; choose with --label-column NAME or none", "label")
        if label and label not in classes:
            pairs.add((row.label, label))
            others[name] = f"The labels in {name} are not the classes; --label-column would make them so."
    folders, labels_there = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    is_recoding = len(pairs) == len(folders) == len(labels_there)  # as 0 and 1 are for no/ and yes/
    if not is_recoding and not any(map(sounds_like_a_class, classes)):
        cause = f"{min(folders)}/ may be a patient and no class, as {min(others)} gives other labels"
        raise AmbiguousError(f"{cause}; choose with --label-column NAME or none", "patient")
    folder.notes.extend(others.values())


def _note_use(folder: Folder, what: str, values: dict[Row, tuple[str, str]], lacking: int) -> None:
    if names := sorted({name for _, name in values.values()}):
        folder.used.update(names)
        rest = f" Scans without: {lacking}." if lacking else ""
        folder.notes.append(f"Took {what} from {' and '.join(names)}.{rest}")


LEVELS_UP = 2


def add_enclosing_index(inputs: list[tuple[Folder, list[Row]]], chosen: Chosen) -> None:
    """Give pictures that have no table of their own the patient, slice and sequence that it lists."""
    asked: dict[Path, list[tuple[Folder, Row]]] = defaultdict(list)
    for folder, rows in inputs:
        if not any(map(is_table, folder.used)) and (index := _nearest_index(folder)):
            asked[index] += [(folder, row) for row in rows if is_picture(row.image) and not row.line]
    for index, pictures in asked.items():
        if len(pictures) < 2:  # one picture has no neighbours, and takes part in no vote
            continue
        entries = _entries_by_path(index, chosen)
        listed = [
            (row, entries[path]) for _, row in pictures if (path := os.path.abspath(row.path())) in entries
        ]
        for row, entry in listed:
            if patient := unquoted(entry.get("patient", "")):  # two data sets may use one id
                row.patient = patient if len(asked) == 1 else f"{index.parent.as_posix()}/{patient}"
            if row.channel is None:  # or a published layout has told both already
                row.slice = whole_number_in(entry.get("slice", ""))
                row.sequence = sequence_named(entry.get("sequence", "")) or row.sequence
        if listed:
            pictures[0][0].notes.append(f"Took what {index} says of {len(listed)} of the pictures.")


def _nearest_index(folder: Folder) -> Path | None:
    root = Path(os.path.abspath(folder.root))
    candidates = (home / "index.csv" for home in (root, *root.parents[:LEVELS_UP]))
    return next(filter(os.path.isfile, candidates), None)


def _entries_by_path(index: Path, chosen: Chosen) -> dict[str, Entry]:
    """Empty if it cannot be read: nobody named this table, and it may be about something else."""
    try:
        entries = open_index(str(index), chosen).entries.values()
    except InputError:
        return {}
    return {
        os.path.abspath(home / entry["image"].replace("\\", "/")): entry
        for home in (index.parent / "images", index.parent)
        for entry in entries
        if "image" in entry
    }
