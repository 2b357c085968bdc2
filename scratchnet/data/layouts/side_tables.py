"""Side tables, such as patients.csv, which add patient ids or labels to the scans that a layout has found.

If their ids were overlooked, one patient's slices could lie on both sides of a split, which is data leakage.
So a table that may hold ids, but cannot be matched with the scans, stops the run.
"""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.formats import is_2d_image
from scratchnet.data.formats.tables import Entry, Table, column_key, is_table
from scratchnet.data.layouts.folders import sounds_like_a_class
from scratchnet.data.layouts.index import (
    Chosen,
    Finder,
    cell_of,
    cells_of,
    fold_in,
    is_own_manifest,
    open_index,
    whole_number_in,
)
from scratchnet.data.layouts.paths import Folder, paths_down_to
from scratchnet.data.layouts.patients import is_patient_id, rows_of_patients, without_visit
from scratchnet.data.manifest import NONE, Row, unquoted
from scratchnet.data.names import meaning
from scratchnet.data.sequences import sequence_named

MOST_DEEP_TABLES = 20  # if more lie in subfolders, each describes one scan, and they are not read
LEVELS_UP = 2  # how far above an input its data set's index.csv is looked for
PROSE = re.compile(r"(read.?me|licen[cs]e)[^/]*\.txt$", re.IGNORECASE)
# The headers of unknown columns: about a person, about some id, and about something else.
PERSON = re.compile(
    r"(patient|person|subject|individual)s?(id|ref|key|code|no|nr|num|number|$)|mrn|hospital(id|no|number)"
)
ANY_ID = re.compile(r"(ids?|identifier|name|code|key|nr|no|num|number)$")
NO_IDS = re.compile(
    r"^age|age$|sex|gender|site|cent(re|er)|hospital|institut|scanner|vendor|manufact|source|dataset|width"
    r"|height|size|shape|rows|columns|pixels|area|plane|view|orient|date|year|days|note|comment|descr|slice"
    r"|frame|visit|session|grade|type|class|label|diagnos|categor|stage|locat|side|^[xy](min|max|\d)?$"
)
Match = tuple[Row, Entry, str]  # a scan, a line that lists it, and the name of that line's table


def open_side_tables(folder: Folder, chosen: Chosen) -> dict[str, Table]:
    """The tables in a folder, by their paths, without draft manifests. One that is unreadable is an error."""
    files = [file for file in folder.files if is_table(file) and not PROSE.search(file)]
    deep = {file for file in files if file.count("/") > (0 if file.lower().endswith(".txt") else 1)}
    files = [file for file in files if file not in deep or len(deep) <= MOST_DEEP_TABLES]
    tables = ((file, open_index(folder.path(file), chosen)) for file in files)
    return {
        file: table for file, table in tables if not is_own_manifest(table) or file.lower() == "index.csv"
    }


def add_side_tables(folder: Folder, rows: list[Row], tables: dict[str, Table], chosen: Chosen) -> None:
    """Give the rows the patients, labels, folds, sequences and slice numbers that the tables list."""
    if not tables:
        return
    find, matches = Finder(folder), list[Match]()
    doubts: list[str] = []  # each reason to fear that an id was not matched with its scan
    has_ids = any(cells_of(table, "patient") for table in tables.values())
    for name, table in tables.items():
        if name in folder.ignored:  # such as the scans.tsv of a BIDS subject
            continue
        if "image" in table.columns:
            own = list(_match_images(rows, name, table, find, doubts))
        elif not (own := _match_patients(rows, name, table)):
            doubts += _unrecognised_columns(rows, table, find)
        if own and "patient" not in chosen and (cells_of(table, "patient") or not has_ids):
            refuse_unread_ids(table)
        if cells_of(table, "mask") and chosen.get("label") != "" and not any(row.masks for row in rows):
            folder.notes.append(f"Took no masks from {name}; for those, give that table as --data.")
        matches += own
    given = _add_patients(folder, rows, matches)
    is_incomplete = 0 < given < len(rows) or not all(row.patient for row in rows)
    if doubts and is_incomplete and chosen.get("patient") != "":
        raise AmbiguousError(doubts[0], "patient")
    if "label" in chosen or not any(row.label for row in rows):
        _add_labels(folder, rows, matches)
    else:
        _compare_labels(folder, rows, matches)
    for row, entry, _ in matches:
        if "image" in entry:
            _add_details(row, entry)


def _match_images(
    rows: list[Row], name: str, table: Table, find: Finder, doubts: list[str]
) -> Iterator[Match]:
    """Each line of a table of scans, with the scans at or below its path."""
    below = defaultdict(list)
    for row in rows:
        for path in paths_down_to(row.image):
            below[path].append(row)
    home, has_ids = posixpath.dirname(name), bool(cells_of(table, "patient"))
    for line, entry in table.entries.items():
        if has_ids and not cell_of(entry, "patient") and entry["patient"] != NONE:
            doubts.append(f"{table.path}, line {line}: the patient is missing ('{entry['patient']}')")
        try:
            path = (home and find.path(f"{home}/{entry['image']}")) or find.image(entry)
            yield from ((row, entry, name) for row in below[path])
        except InputError as error:
            if cell_of(entry, "patient"):
                doubts.append(f"{table.path}, line {line}: {error}, and some scans are not listed")


def _match_patients(rows: list[Row], name: str, table: Table) -> list[Match]:
    """Each line of a table of patients, with that patient's scans."""
    found = rows_of_patients(rows, cells_of(table, "patient")) if table.entries else {}
    lines = ((entry, meaning(cell_of(entry, "patient"))) for entry in table.entries.values())
    return [(row, entry, name) for entry, patient in lines for row in found.get(patient, [])]


def _unrecognised_columns(rows: list[Row], table: Table, find: Finder) -> Iterator[str]:
    """A doubt for each column with an unknown header that lists the scans, or folders taken for classes."""
    odd_classes = {label for label in {row.label for row in rows} if not sounds_like_a_class(label)}
    for column, cells in table.others.items():
        names = {cell for cell in cells if cell and ("patient" in table.columns or not cell.isdecimal())}
        if sum(any(map(is_2d_image, find.fitting(name))) for name in names) > max(len(names) / 2, 1):
            yield f"{table.path}: its column '{column}' lists scans; head it 'image', and the ids 'patient'"
        elif len(names & odd_classes) > 1 and all(cells.count(name) == 1 for name in odd_classes & names):
            advice = "if they are patients, name it with --patient-column, or else give --patient-column none"
            yield f"{table.path}: a column lists the folders; {advice}"


def refuse_unread_ids(table: Table) -> None:
    """Stop at an unknown column that may hold patient ids, because its values each go with several scans."""
    patients = cells_of(table, "patient")
    if "image" not in table.columns or len(patients) not in (0, len(table.entries)):
        return  # its patient column repeats, as ids do
    images, own = [entry["image"] for entry in table.entries.values()], table.columns.get("patient", "none")
    for name, cells in table.others.items():
        scans_of = Counter(cell for cell, _ in set(zip(cells, images, strict=True)) if unquoted(cell))
        if len(scans_of) < 2 or max(scans_of.values()) < 2:
            continue
        if PERSON.search(column_key(name)) or (not patients and _look_like_ids(column_key(name), scans_of)):
            advice = f"give --patient-column '{name}', or --patient-column {own}"
            raise AmbiguousError(
                f"{table.path}: the column '{name}' may hold patient ids; {advice}", "patient"
            )


def _look_like_ids(header: str, values: Collection[str]) -> bool:
    if all(map(is_patient_id, values)):
        return True
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values)
    if has_fractions or NO_IDS.search(re.sub(r"(source|visit|session)(?=id$)", "", header)):
        return False
    return bool(ANY_ID.search(header)) or all(re.search(r".\d", one) for one in values) or len(values) > 3


def _values(matches: list[Match], column: str) -> dict[Row, tuple[str, str]]:
    """Each scan's value in that column, and the table that it is from. Lines that disagree stop the run."""
    values: dict[Row, tuple[str, str]] = {}
    for row, entry, name in matches:
        if cell := cell_of(entry, column):
            first, first_name = values.setdefault(row, (cell, name))
            if first != cell and meaning(first) != meaning(cell):
                both = " and ".join(dict.fromkeys([first_name, name]))
                raise AmbiguousError(
                    f"{both}: {row.shown_as} has two {column}s, '{first}' and '{cell}'", column
                )
    return values


def _add_patients(folder: Folder, rows: list[Row], matches: list[Match]) -> int:
    """Give the rows their listed ids, and return how many got one.

    A table of scans overrules a patient folder's name, also for the scans in it that the table leaves out.
    """
    ids = _values([match for match in matches if "image" in match[1]], "patient")
    of_folder = {row.patient: source for row, source in ids.items() if row.patient}
    ids = {row: of_folder[row.patient] for row in rows if row.patient in of_folder} | ids
    for row, entry, name in matches:
        if "image" not in entry and _overrules(patient := cell_of(entry, "patient"), row.patient):
            ids.setdefault(row, (without_visit(patient), name))
    for row, (patient, _) in ids.items():
        row.patient = patient
    _note_use(folder, "patient ids", ids, sum(not row.patient for row in rows))
    return len(ids)


def _overrules(listed: str, folder: str) -> bool:
    """Whether a listed id is a better one than a folder's name, which may be that of a site or a year.

    It is not if it is a visit of that patient, or a small number, which may be that of a series.
    """
    return not folder or not (
        meaning(listed).startswith(meaning(folder)) or re.fullmatch(r"[1-9]\d{0,2}", listed)
    )


def _add_labels(folder: Folder, rows: list[Row], matches: list[Match]) -> None:
    if labels := _values(matches, "label"):
        for row in rows:
            row.label = labels[row][0] if row in labels else ""
        _note_use(folder, "labels", labels, len(rows) - len(labels))


def _compare_labels(folder: Folder, rows: list[Row], matches: list[Match]) -> None:
    """Stop if a table contradicts the class folders, or suggests that they are patients."""
    classes = {meaning(row.label) for row in rows} - {""}
    advice = "choose with --label-column NAME or none"
    pairs, tables = set(), set()  # each class with each label of another kind, and the tables that have those
    for row, entry, name in matches:
        label = meaning(cell_of(entry, "label"))
        if label in classes and row.label and label != meaning(row.label):
            cause = f"{name} calls {row.shown_as} '{entry['label']}', but its folder says '{row.label}'"
            raise AmbiguousError(f"{cause}; {advice}", "label")
        if label and label not in classes:
            pairs.add((row.label, label))
            tables.add(name)
    folders, labels = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    is_recoding = len(pairs) == len(folders) == len(labels)  # as 0 and 1 are for no/ and yes/
    if not is_recoding and not any(map(sounds_like_a_class, classes)):
        cause = f"{min(folders)}/ may be a patient and no class, as {min(tables)} gives other labels"
        raise AmbiguousError(f"{cause}; {advice}", "patient")
    for name in sorted(tables):
        folder.notes.append(f"The labels in {name} are not the classes; --label-column would make them so.")


def _add_details(row: Row, entry: Entry) -> None:
    """The fold, sequence and slice number of a scan's line, unless a published layout has given them."""
    row.fold = row.fold or fold_in(cell_of(entry, "fold"))
    if row.channel is None:
        row.sequence = sequence_named(cell_of(entry, "sequence")) or row.sequence
    if is_2d_image(row.image) and row.slice is None:
        row.slice = whole_number_in(cell_of(entry, "slice"))


def _note_use(folder: Folder, what: str, values: dict[Row, tuple[str, str]], lacking: int) -> None:
    if names := sorted({name for _, name in values.values()}):
        folder.used.update(names)
        rest = f" Scans without: {lacking}." if lacking else ""
        folder.notes.append(f"Took {what} from {' and '.join(names)}.{rest}")


def add_enclosing_index(inputs: list[tuple[Folder, list[Row]]], chosen: Chosen) -> None:
    """For inference on a part of a data set, such as one patient's images: add what its index.csv says."""
    asked: dict[Path, list[tuple[Folder, Row]]] = defaultdict(list)
    for folder, rows in inputs:
        root = Path(os.path.abspath(folder.root))
        indexes = filter(os.path.isfile, (home / "index.csv" for home in (root, *root.parents[:LEVELS_UP])))
        if not any(map(is_table, folder.used)) and (nearest := next(indexes, None)):
            asked[nearest] += [(folder, row) for row in rows if is_2d_image(row.image) and not row.line]
    for index, own in asked.items():
        entries = _entries_by_path(index, chosen) if len(own) > 1 else {}  # one image takes part in no vote
        listed = [(row, entry) for _, row in own if (entry := entries.get(os.path.abspath(row.path())))]
        for row, entry in listed:
            if patient := cell_of(entry, "patient"):  # two data sets may use one id
                row.patient = patient if len(asked) == 1 else f"{index.parent.as_posix()}/{patient}"
            _add_details(row, entry)
        if listed:
            own[0][0].notes.append(f"Took what {index} says of {len(listed)} of the images.")


def _entries_by_path(index: Path, chosen: Chosen) -> dict[str, Entry]:
    """Empty if the table cannot be read: the user did not name it, and it may be about something else."""
    try:
        entries = [entry for entry in open_index(str(index), chosen).entries.values() if "image" in entry]
    except InputError:
        return {}
    homes = index.parent / "images", index.parent
    return {os.path.abspath(home / one["image"].replace("\\", "/")): one for home in homes for one in entries}
